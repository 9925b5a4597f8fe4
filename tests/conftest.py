import collections
import itertools

import pytest

from support import cmake, installs, projects
from support.commands import Xbuild
from support.frontends import Frontends, package_xbuild
from support.repairs import RepairHarness
from support.venvs import Venv
from support.worlds import CHANGES_RUN


def pytest_addoption(parser):
    parser.addoption("--heavy", action="store_true", help="add the tests that are marked heavy")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--heavy"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("heavy")])
        items[:] = [item for item in items if not item.get_closest_marker("heavy")]


def pytest_terminal_summary(terminalreporter):
    counts = collections.Counter()
    for report in terminalreporter.getreports("passed"):
        counts[report.location[0]] += dict(report.user_properties).get(CHANGES_RUN, 0)
    for file, count in sorted((+counts).items()):
        terminalreporter.write_line(f"{file}: incremental equalled clean after each of {count} {CHANGES_RUN}")


@pytest.fixture
def xbuild(tmp_path):
    """`xbuild("build", project, env={...}, status=2)` and `xbuild.wheel(project)`, with an empty cache."""
    return Xbuild(tmp_path / "xbuild-cache", cwd=tmp_path)


@pytest.fixture(scope="module")
def module_xbuild(tmp_path_factory):
    """The same, for builds that the tests of one file share. Its `cwd` is a scratch directory."""
    directory = tmp_path_factory.mktemp("module")
    return Xbuild(directory / "xbuild-cache", cwd=directory)


@pytest.fixture
def make_project(tmp_path):
    """`make_project({"pyproject.toml": "...", "src/a.c": "..."})` writes a project and returns its directory."""
    return lambda files, name="project": projects.write_files(tmp_path / name, files)


@pytest.fixture
def cmake_project(make_project):
    """`cmake_project(rules, table, languages, files)` writes a project with one `cmake` table, named `native`."""
    return lambda *args, **options: make_project(cmake.project_files(*args, **options))


@pytest.fixture
def copy_fixture(tmp_path):
    """`copy_fixture("saxpy")` returns a private copy of fixtures/saxpy."""
    return lambda name: projects.copy_fixture(name, tmp_path)


@pytest.fixture
def harness(tmp_path, xbuild):
    """`harness.repair(harness.wheel(harness.plugin(source)))` repairs a wheel that xbuild did not build."""
    return RepairHarness(tmp_path, xbuild)


@pytest.fixture
def make_venv(tmp_path):
    """`make_venv()` or `make_venv(python)` returns a new empty `Venv`."""
    numbers = itertools.count(1)
    return lambda python=installs.BASE_PYTHON: Venv(tmp_path / f"venv{next(numbers)}", python)


@pytest.fixture
def venv(make_venv):
    """`venv.install(wheel).run("import demo; print(demo.answer())")`"""
    return make_venv()


@pytest.fixture(scope="session")
def build_python():
    """The `python3` that xbuild finds by default. It has numpy, Cython, pybind11, nanobind, mpi4py and protobuf."""
    return installs.build_env() / "bin/python"


@pytest.fixture(scope="session")
def cuda13():
    """The root of CUDA 13.0, laid out by pip."""
    return installs.cuda13()


@pytest.fixture(scope="session")
def cuda12():
    """The root of CUDA 12.9, laid out by conda."""
    return installs.cuda12()


@pytest.fixture(scope="session")
def backend_wheel(tmp_path_factory):
    """The wheel of xbuild-wheel that holds the binary under test."""
    directory = tmp_path_factory.mktemp("backend")
    return package_xbuild(Xbuild(directory / "xbuild-cache", cwd=directory))


@pytest.fixture
def frontends(xbuild, backend_wheel):
    """`frontends.pip(venv, project)`, `frontends.build(project)` and the like, in isolated build environments."""
    return Frontends(xbuild, backend_wheel.parent)
