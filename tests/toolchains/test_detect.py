"""Pythons, compilers and generators, and the cache of what was detected."""

import os
import shutil
import time

import pytest

from support import installs, projects
from support.commands import clean_env, run
from support.toolchains import distribution, project_using, script

PATH = clean_env()["PATH"]


def detect(xbuild, *args, **options):
    return xbuild("detect", "--json", *args, **options).json


def settle():
    """Answers about files that changed in the last instants are not cached."""
    time.sleep(0.05)


def test_the_table_says_what_was_found_and_why(xbuild, build_python):
    report = xbuild("detect").stdout
    assert f"{build_python}3 (python3 on PATH)" in report
    assert all(f"\n{name} " in report for name in ("c++", "swig", "protoc", "cython", "cmake", "numpy", "mpi"))
    assert "Missing: a CUDA toolkit" in report and "--fetch" in report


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


def test_a_pyenv_shim_follows_the_version_file(xbuild, make_venv, tmp_path):
    root, calls = tmp_path / "pyenv", tmp_path / "calls"
    (root / "versions").mkdir(parents=True)
    for name in ("one", "two"):
        (root / "versions" / name).symlink_to(make_venv().prefix)
    which = f'echo >> {calls}; echo "$PYENV_ROOT/versions/$(cat .python-version)/bin/$2"'
    script(root / "libexec/pyenv", which)
    script(root / "shims/python3", "exit 1")
    for name in ("one", "one", "two"):
        if name == "two" or not calls.exists():
            (tmp_path / ".python-version").write_text(name)
        settle()
        (python,) = detect(xbuild, env={"PATH": f"{root}/shims:/usr/bin:/bin"})["python"]
        assert python["executable"] == str(root / "versions" / name / "bin/python3")
    assert calls.read_text() == "\n\n"


def test_a_compiler_is_known_by_all_of_its_parts(xbuild):
    compiler = detect(xbuild, env={"CXX": "g++"})["compilers"]["c++"]
    assert (compiler["family"], compiler["tool"]["origin"]["reason"]) == ("gcc", "CXX")
    assert compiler["tool"]["version"] == run("g++", "-dumpfullversion").stdout.strip()
    parts = {os.path.basename(file).split("-")[-1] for file in compiler["tool"]["files"]}
    assert {"cc1plus", "as"} <= parts and parts & {"ld", "ld.bfd"}
    assert "/usr/include" in compiler["include_dirs"]


def test_a_launcher_is_told_apart_from_the_compiler(xbuild, tmp_path):
    (tmp_path / "mask").mkdir()
    (tmp_path / "mask/gcc").symlink_to(shutil.which("ccache"))
    for env in ({"CC": "ccache gcc"}, {"CC": "gcc", "PATH": f"{tmp_path}/mask:{PATH}"}):
        compiler = detect(xbuild, env=env)["compilers"]["c"]
        assert [os.path.basename(word) for word in compiler["launcher"]] == ["ccache"]
        assert compiler["tool"]["path"] == shutil.which("gcc")


def test_a_cross_compiler_brings_its_target_and_its_utilities(xbuild):
    compiler = detect(xbuild, env={"CC": "aarch64-linux-gnu-gcc"})["compilers"]["c"]
    assert compiler["target"] == {"os": "linux", "arch": "aarch64"}
    assert "aarch64" in compiler["ar"]["path"] and "aarch64" in compiler["strip"]["path"]


@pytest.mark.heavy
def test_zig_is_clang_and_builds_for_what_it_is_told(xbuild):
    python = installs.venv("zig", ["ziglang==0.17.1"]) / "bin/python"
    compiler = detect(xbuild, env={"CC": f"{python} -m ziglang cc -target aarch64-macos"})["compilers"]["c"]
    assert (compiler["family"], compiler["target"]) == ("clang", {"os": "macos", "arch": "aarch64"})
    assert compiler["ar"]["args"] == ["-m", "ziglang", "ar"]
    assert any(file.endswith("ziglang/zig") for file in compiler["tool"]["files"])


def test_a_compiler_in_a_directory_with_spaces_is_found(xbuild, tmp_path):
    wrapper = script(tmp_path / "my tools/cc", 'exec gcc "$@"')
    for value in (wrapper, f"'{wrapper}' -m64"):
        assert detect(xbuild, env={"CC": value})["compilers"]["c"]["tool"]["path"] == str(wrapper)


@pytest.mark.parametrize(("value", "words"), [("no-such-cc", "CC names `no-such-cc`"), ("false", "does not work")])
def test_a_bad_compiler_is_an_error_and_never_replaced(xbuild, value, words):
    assert words in xbuild("detect", env={"CC": value}, status=1).stderr


def test_a_variable_chooses_a_generator_and_a_broken_one_on_path_is_passed_over(xbuild, tmp_path):
    protoc = script(tmp_path / "protoc-new", "echo libprotoc 29.3")
    broken = script(tmp_path / "bin/swig", "exit 3")
    report = detect(xbuild, env={"PROTOC": protoc, "PATH": f"{broken.parent}:{PATH}"})
    assert report["programs"]["protoc"]["version"] == "29.3"
    assert [place["path"] for place in report["programs"]["swig"]["origin"]["passed_over"]] == [str(broken)]
    (conflict,) = report["conflicts"]
    assert "protoc 29.3" in conflict["message"] and "libprotobuf" in conflict["message"]


def test_a_warm_run_starts_no_process(xbuild, make_project, cuda13, tmp_path):
    project = project_using(make_project, ["openblas", "python:numpy", "mpi", "openmp", "protobuf", "cudart", "absent"])
    # Where there is a GPU, the report asks the driver each time.
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in ("cc", "c++", "gcc", "as", "ld", "mpicc", "pkg-config", "protoc", "swig", "cmake", "ninja"):
        (tools / name).symlink_to(shutil.which(name))
    env = {"CUDA_HOME": cuda13, "PATH": f"{installs.build_env()}/bin:{tools}"}
    cold = detect(xbuild, project, env=env)
    assert {"openblas", "python:numpy", "mpi", "openmp", "protobuf"} <= set(cold["libraries"])
    # The loader writes one such file for each process.
    warm = detect(xbuild, project, env=env | {"LD_DEBUG": "statistics", "LD_DEBUG_OUTPUT": tmp_path / "process"})
    assert warm == cold
    assert len(list(tmp_path.glob("process.*"))) == 1


def test_a_replaced_compiler_is_seen_at_once(xbuild, tmp_path):
    link = tmp_path / "cc"
    for name, arch in (("gcc", "x86_64"), ("aarch64-linux-gnu-gcc", "aarch64")):
        link.unlink(missing_ok=True)
        link.symlink_to(shutil.which(name))
        assert detect(xbuild, env={"CC": link})["compilers"]["c"]["target"]["arch"] == arch


def test_what_a_script_runs_is_never_taken_from_the_cache(xbuild, tmp_path):
    wrapper = script(tmp_path / "cc", 'exec "$REAL" "$@"')
    settle()
    for name, arch in (("gcc", "x86_64"), ("aarch64-linux-gnu-gcc", "aarch64")):
        assert detect(xbuild, env={"CC": wrapper, "REAL": name})["compilers"]["c"]["target"]["arch"] == arch


def test_an_edited_pth_file_is_seen_at_once(xbuild, venv, tmp_path):
    for version in ("1.0", "2.0"):
        site = distribution(tmp_path / version, "mpi4py", version, {"mpi4py/__init__.py": "", "mpi4py/include/a.h": ""})
        (venv.site_packages / "extra.pth").write_text(str(site))
        settle()
        assert detect(xbuild, "--python", venv.python)["libraries"]["mpi4py"]["version"] == version
