"""Which Python is chosen, and what is learnt of it."""

import os

import pytest

from support import installs, projects
from support.commands import clean_env, run
from support.toolchains import detect, distribution

PATH = clean_env()["PATH"]


def test_a_python_is_described_as_it_describes_itself(xbuild, build_python):
    code = "import sysconfig as s; print(s.get_config_var('EXT_SUFFIX'), s.get_path('include'), s.get_path('purelib'))"
    suffix, include, site = run(build_python, "-c", code).stdout.split()
    (python,) = detect(xbuild)["python"]
    assert (python["ext_suffix"], python["include_dirs"][0]) == (suffix, include)
    assert [entry["path"] for entry in python["site_dirs"]] == [os.path.realpath(site)]


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX"])
def test_the_active_environment_wins_over_path(xbuild, venv, variable):
    (python,) = detect(xbuild, env={variable: venv.prefix})["python"]
    assert (python["prefix"], python["origin"]["reason"]) == (str(venv.prefix), variable)


def test_python_is_a_path_an_environment_a_command_or_a_version(xbuild, venv):
    version = venv.run("import sys; print('%d.%d' % sys.version_info[:2])")
    for spelling in (venv.python, venv.prefix, "python3", version):
        (python,) = detect(xbuild, "--python", spelling, env={"PATH": f"{venv.bin}:{PATH}"})["python"]
        assert python["prefix"] == str(venv.prefix)


def test_a_free_threaded_python_is_chosen_only_by_its_own_name(xbuild):
    env = {"PATH": f"{PATH}:{installs.python('3.13t').parent}"}
    (python,) = detect(xbuild, "--python", "3.13t", env=env)["python"]
    assert (python["free_threaded"], python["interpreter_tag"], python["abi_tag"]) == (True, "cp313", "cp313t")
    tags = [python["abi_tag"] for python in detect(xbuild, "--python", "all", env=env)["python"]]
    assert "cp313t" in tags and len(tags) == len(set(tags)) > 1
    plain = xbuild("detect", "--json", "--python", "3.13", env=env, status=None).json["python"]
    assert not any(python["free_threaded"] for python in plain)


def test_a_python_that_is_not_there_is_refused_with_those_that_are(xbuild):
    assert "Found: 3." in xbuild("detect", "--python", "3.99", status=1).stderr
    assert "no such program" in xbuild("detect", "--python", "./nothing", status=2).stderr
    assert "does not answer as Python" in xbuild("detect", "--python", "/bin/true", status=1).stderr


def test_missing_python_headers_are_named_before_compiling(xbuild, venv, copy_fixture):
    hide = "import sysconfig as s; s.get_path = lambda name: '/no/include'; s.get_config_vars().pop('INCLUDEPY')\n"
    projects.write_files(venv.site_packages, {"hide.pth": hide})
    error = xbuild("build", copy_fixture("saxpy"), "--cpu", "--python", venv.python, status=1).stderr
    assert "has no Python.h in /no/include" in error and "-dev" in error


def test_an_isolated_build_environment_comes_first_and_is_marked(xbuild, tmp_path):
    overlay = tmp_path / "pip-build-env-x1/overlay"
    distribution(overlay, "numpy", "1.0", {"numpy/__init__.py": "", "numpy/core/include/a.h": ""})
    hook = f"import sys; sys.path.insert(1, {str(overlay)!r}); print('noise')"
    projects.write_files(tmp_path, {"pip-build-env-x1/site/sitecustomize.py": hook})
    report = detect(xbuild, env={"PYTHONPATH": tmp_path / "pip-build-env-x1/site"})
    assert {"path": str(overlay), "is_temporary": True} in report["python"][0]["site_dirs"]
    assert report["libraries"]["numpy"]["include_dirs"] == [str(overlay / "numpy/core/include")]
