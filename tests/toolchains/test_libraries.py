"""What `uses` finds through pkg-config, MPI's wrappers and the target Python."""

import time

import pytest

from support import installs, projects, wheels
from support.commands import run
from support.toolchains import call, distribution, project_using, script, shared_library

MPI_SOURCE = "#include <mpi.h>\nint ask(void) { return answer() + FROM_WRAPPER; }"


def library(xbuild, project, name, *args, **options):
    return xbuild("detect", project, "--json", *args, **options).json["libraries"][name]


@pytest.fixture
def prefix(tmp_path):
    """A library whose `.pc` file requires another."""
    root = tmp_path / "my prefix"
    shared_library(root / "lib/libanswer.so")
    escaped = str(root).replace(" ", r"\ ")
    header = f"prefix={escaped}\nName: n\nDescription: d\nVersion: 1.2\n"
    files = {
        "lib/pkgconfig/my-answer.pc": header
        + "Requires: inner\nCflags: -I${prefix}/include\nLibs: -L${prefix}/lib -lanswer",
        "lib/pkgconfig/inner.pc": header + "Cflags: -DINNER=1\n",
        "include/answer.h": "int answer(void);",
    }
    return projects.write_files(root, files)


@pytest.fixture
def mpi(tmp_path):
    shared_library(tmp_path / "mpi/lib/libmpi.so")
    return projects.write_files(tmp_path / "mpi", {"include/mpi.h": '#define MPICH_VERSION "4.2.1"\nint answer(void);'})


def test_a_pkg_config_library_in_another_prefix_is_found_at_run_time(xbuild, make_project, prefix, venv):
    project = project_using(
        make_project, ["my-answer"], "#include <answer.h>\nint ask(void) { return answer() + INNER; }"
    )
    venv.install(xbuild.wheel(project, env={"CMAKE_PREFIX_PATH": prefix}))
    assert call(venv, "ask") == 43


def test_an_edit_to_a_required_pc_file_is_seen_at_once(xbuild, make_project, prefix):
    project, env = project_using(make_project, ["my-answer"]), {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    time.sleep(0.05)
    assert library(xbuild, project, "my-answer", env=env)["compile_flags"] == ["-DINNER=1"]
    projects.edit(prefix / "lib/pkgconfig/inner.pc", "INNER=1", "INNER=2")
    assert library(xbuild, project, "my-answer", env=env)["compile_flags"] == ["-DINNER=2"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("my-answer >= 2", "1.2"),
        ("glog", "did you mean `libglog`?"),
        ("pybind", "did you mean `pybind11`?"),
        ("--help", "--help.pc on PKG_CONFIG_PATH"),
        ("python:absent", "pip install absent"),
        ("python:json", "has no get_include()"),
    ],
)
def test_a_name_that_cannot_be_used_gets_a_remedy(xbuild, make_project, prefix, name, words):
    result = xbuild("build", project_using(make_project, [name]), env={"CMAKE_PREFIX_PATH": prefix}, status=None)
    assert result.returncode != 0 and words in result.stderr


def test_get_include_is_asked_again_when_the_module_changes(xbuild, make_project, venv, tmp_path):
    project = project_using(make_project, ["python:helper"])
    # The project's own module of that name must not be the one that is imported.
    projects.write_files(tmp_path, {"helper.py": "raise SystemExit(1)"})
    distribution(venv.site_packages, "helper", "3.1+x", {"helper/__init__.py": "from ._paths import get_include"})
    for place in ("/one", "/two"):
        projects.write_files(venv.site_packages, {"helper/_paths.py": f"get_include = lambda: {place!r}"})
        time.sleep(0.05)
        found = library(xbuild, project, "python:helper", "--python", venv.python)
        assert (found["include_dirs"], found["version"]) == ([place], "3.1")


def test_an_older_torch_gets_its_abi_and_standard_without_an_import(xbuild, make_project, venv):
    extension = """
        '''An example: -std=c++20'''
        COMMON_NVCC_FLAGS = [
            '-D__CUDA_NO_HALF_OPERATORS__',
            '--expt-relaxed-constexpr'
        ]
        flags = ['-std=c++14'] + ['-std=c++14'] + [getattr(torch._C, f"_PYBIND11_{name}")]
    """
    files = {
        "torch/__init__.py": "raise SystemExit(1)",
        "torch/version.py": "__version__ = '1.13.1+cpu'\ncuda = None\n",
        "torch/utils/cpp_extension.py": extension,
        "torch/lib/libc10.so": "old strings",
        "torch/lib/libtorch_python.so": "\0__pybind11_internals_v4_gcc_libstdcpp_cxxabi1011__\0",
    }
    distribution(venv.site_packages, "torch", "1.13.1", files)
    torch = library(xbuild, project_using(make_project, ["torch"]), "torch", "--python", venv.python)
    assert [torch[key] for key in ("version", "min_cxx_std", "cxx11_abi", "cuda_version")] == [
        "1.13.1",
        14,
        False,
        None,
    ]
    assert {"-D_GLIBCXX_USE_CXX11_ABI=0", '-DPYBIND11_BUILD_ABI="_cxxabi1011"'} <= set(torch["compile_flags"])
    assert torch["nvcc_flags"] == ["-D__CUDA_NO_HALF_OPERATORS__", "--expt-relaxed-constexpr"]
    assert [entry["in_site_packages"] for entry in torch["runtime_dirs"]] == ["torch/lib"]


def test_open_mpis_flags_are_those_of_its_wrapper(xbuild, make_project):
    found = library(xbuild, project_using(make_project, ["mpi"]), "mpi")
    assert found["include_dirs"] == run("mpicc", "--showme:incdirs").stdout.split()
    assert "-lmpi" in found["link_args"] and found["runtime_dirs"] == []


def test_the_mpi_that_built_mpi4py_wins_over_the_one_on_path(xbuild, make_project, venv, mpi):
    wrapper = script(mpi / "bin/mpicc", f'[ "$1" = -show ] && echo gcc -I{mpi}/include -L{mpi}/lib -lmpi')
    projects.write_files(venv.site_packages, {"mpi4py/mpi.cfg": f"[mpi]\nmpicc = {wrapper}\nmpicxx = other\n"})
    found = library(xbuild, project_using(make_project, ["mpi"]), "mpi", "--python", venv.python)
    assert (found["root"], found["version"]) == (str(mpi), "4.2.1")


@pytest.mark.parametrize("style", ["mpich", "cray", "silent", "explicit"])
def test_each_style_of_mpi_wrapper_gives_all_its_flags(xbuild, make_project, venv, mpi, style):
    compile_flags, link_flags = f"-I{mpi}/include -DFROM_WRAPPER=1", f"-L{mpi}/lib -Wl,-rpath -Wl,{mpi}/lib -lmpi"
    answers = {
        "mpich": f"-show) echo gcc -flto=auto {compile_flags} -pthread {link_flags};;",
        "cray": f"--cray-print-opts=cflags) echo {compile_flags};; --cray-print-opts=libs) echo {link_flags};;",
        "silent": f'-v) exec gcc {compile_flags} "$@" {link_flags};;',
    }
    if style == "explicit":
        env = {"MPICC": "false", "MPI_CFLAGS": compile_flags, "MPI_LDFLAGS": link_flags}
    else:
        env = {"MPICC": script(mpi / "bin/cc", f'case "$1" in {answers[style]} *) exit 1;; esac')}
    venv.install(xbuild.wheel(project_using(make_project, ["mpi"], MPI_SOURCE), env=env))
    assert call(venv, "ask") == 43
    assert wheels.search_path(venv.site_packages / "demo/libdemo.so") == [str(mpi / "lib")]


def test_a_wrapper_that_reveals_nothing_asks_for_explicit_flags(xbuild, make_project):
    assert "MPI_LDFLAGS" in xbuild("build", project_using(make_project, ["mpi"]), env={"MPICC": "gcc"}, status=1).stderr


def test_a_compiler_without_openmp_says_so(xbuild, make_project, tmp_path):
    compiler = script(tmp_path / "c++", 'case "$*" in *-fopenmp*) exit 1;; esac; exec g++ "$@"')
    error = xbuild("build", project_using(make_project, ["openmp"]), env={"CXX": compiler}, status=1).stderr
    assert f"OpenMP for {compiler}" in error and "libomp" in error


@pytest.mark.heavy
def test_the_real_mpich_builds_and_loads(xbuild, make_project, venv):
    root = installs.conda("mpich", ["mpich"])
    source = "#include <mpi.h>\nint version(void) { int major, minor; MPI_Get_version(&major, &minor); return major; }"
    venv.install(xbuild.wheel(project_using(make_project, ["mpi"], source), env={"MPICC": root / "bin/mpicc"}))
    assert call(venv, "version") >= 4
