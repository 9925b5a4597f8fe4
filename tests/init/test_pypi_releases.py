"""`xbuild init`, then `xbuild wheel` with no edits between, on releases from PyPI. Each must pass its own tests."""

import re
import shutil
from dataclasses import dataclass

import pytest

from support import pins, projects
from support.commands import run


@dataclass
class Release:
    name: str
    version: str
    extension: str
    """Imported first, since some projects fall back to plain Python."""
    tests: str
    """pytest's arguments. The first is a path in the sdist, or --pyargs."""


QUICK = {
    "c-in-src-layout-with-data": Release("markupsafe", "3.0.3", "markupsafe._speedups", "tests"),
    "c-with-tests-in-the-package": Release("simplejson", "3.20.2", "simplejson._speedups", "--pyargs simplejson"),
}
SLOW = {
    "c-with-version-in-a-header": Release(
        "bitarray", "3.12.3", "bitarray._util", "--pyargs bitarray.test_bitarray bitarray.test_util"
    ),
    "c-in-a-renamed-directory": Release("regex", "2025.9.18", "regex._regex", "--pyargs regex -k RegexTests"),
    "c-and-c++-as-a-top-level-module": Release("ujson", "5.11.0", "ujson", "tests"),
    "c++-with-a-plug-in-command": Release("kiwisolver", "1.5.1", "kiwisolver._cext", "py/tests"),
    "cython-with-a-system-library": Release("pyyaml", "6.0.3", "yaml._yaml", "tests"),
    "cython-with-numpy": Release("cftime", "1.6.4.post1", "cftime._cftime", "test"),
    "pybind11": Release("mapbox-earcut", "1.0.2", "mapbox_earcut", "tests"),
}


@pytest.mark.parametrize(
    "release",
    [pytest.param(release, id=kind) for kind, release in QUICK.items()]
    + [pytest.param(release, id=kind, marks=pytest.mark.heavy) for kind, release in SLOW.items()],
)
def test_a_converted_release_passes_its_own_tests(xbuild, venv, tmp_path, release):
    project = projects.copy_sdist(release.name, release.version, tmp_path)
    xbuild("init", project, "--fetch")
    venv.install(xbuild.wheel(project, "--fetch"), pins.PYTEST)
    assert venv.run(f"import {release.extension} as m; print(m.__file__)").endswith(".so")

    # The tests run away from the sources, so that they can import only what was installed.
    workplace = tmp_path / "run"
    workplace.mkdir()
    arguments = release.tests.split()
    if arguments[0] != "--pyargs":
        shutil.copytree(project / arguments[0], workplace / arguments[0])
    assert re.search(r"\d+ passed", run(venv.python, "-m", "pytest", "-q", *arguments, cwd=workplace).stdout)
