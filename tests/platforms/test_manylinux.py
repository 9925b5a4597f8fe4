"""`--manylinux`: wheels that run under an old glibc, built without a container."""

import os
import shutil

import pytest

from support import cxx_peers, frameworks, installs, projects, wheels
from support.builds import UNOPTIMISED
from support.commands import run
from support.repairs import patchelf

CXX_MANIFEST = """
    [project]
    name = "demo"
    version = "1.0"
    [[tool.xbuild.extension]]
    name = "demo"
    sources = ["demo.cc"]
    std = "c++17"
    uses = {uses!r}
"""
CXX_SOURCE = """
    #include <Python.h>
    #include <gnu/libc-version.h>
    #include <filesystem>
    #include <memory>
    #include <sstream>
    #include <thread>

    static PyObject *report(PyObject *, PyObject *) {
        auto text = std::make_shared<std::ostringstream>();
        volatile __int128 big = 85, two = 2;
        __int128 a = big, b = two;
        try {
            std::filesystem::file_size("/no/such/file");
        } catch (const std::exception &) {
            std::thread([&] { *text << gnu_get_libc_version() << ' ' << int(a / b + a % b + EXTRA); }).join();
        }
        return PyUnicode_FromString(text->str().c_str());
    }
    static PyMethodDef methods[] = {{"report", report, METH_NOARGS, nullptr}, {}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "demo", nullptr, -1, methods};
    PyMODINIT_FUNC PyInit_demo() { return PyModule_Create(&definition); }
"""


def cxx_project(make_project, uses=(), preamble="#define EXTRA 0\n"):
    return make_project({"pyproject.toml": CXX_MANIFEST.format(uses=list(uses)), "demo.cc": preamble + CXX_SOURCE})


def old_python():
    """conda-forge builds it for glibc 2.17."""
    return installs.conda("python-for-glibc-2.17", ["python=3.11.9"]) / "bin/python"


def run_on_old_glibc(xbuild, level, wheel, code, directory):
    """Imports a wheel in a real Python that the sysroot's own loader has started."""
    (sysroot,) = xbuild.cache.glob(f"tools/manylinux/{level}-gcc12/*/sysroot")
    prefix, python = old_python().parents[1], shutil.copy(old_python(), directory.with_name("python"))
    # Given to that loader as an argument instead, a position-independent program crashes on glibc 2.17.
    run(patchelf(), "--set-interpreter", sysroot / "lib64/ld-linux-x86-64.so.2", "--remove-rpath", python)
    env = {"PYTHONHOME": prefix, "LD_LIBRARY_PATH": f"{sysroot}/lib64:{prefix}/lib"}
    return run(python, "-c", code, cwd=wheels.unpack(wheel, directory), env=env).stdout.strip()


@pytest.mark.parametrize("level", ["2_17", pytest.param("2_28", marks=pytest.mark.heavy)])
def test_cxx_for_manylinux_runs_under_that_glibcs_own_loader(module_xbuild, make_project, tmp_path, level):
    wheel = module_xbuild.wheel(cxx_project(make_project), "--manylinux", level, "--fetch", "--python", old_python())
    assert "manylinux" in wheel.name
    printed = run_on_old_glibc(module_xbuild, level, wheel, "import demo; print(demo.report())", tmp_path / "out")
    assert printed == f"{level.replace('_', '.')} 43"
    (binary,) = (tmp_path / "out").glob("*.so")
    assert wheels.search_path(binary) == [] and "libstdc++.so.6" not in wheels.dynamic(binary, "NEEDED")
    assert "GCC_7" not in run("readelf", "--version-info", binary).stdout


def project_with_peers(make_project, tables):
    return make_project(cxx_peers.FILES | {"pyproject.toml": projects.DEMO_MANIFEST + tables})


@pytest.mark.parametrize(
    ("level", "tables"),
    [
        pytest.param("2_17", cxx_peers.TABLES, id="2_17"),
        pytest.param("2_28", cxx_peers.TABLES, id="2_28", marks=pytest.mark.heavy),
        pytest.param("2_17", cxx_peers.CMAKE_TABLE, id="2_17-cmake", marks=pytest.mark.heavy),
        pytest.param("2_28", cxx_peers.CMAKE_TABLE, id="2_28-cmake", marks=pytest.mark.heavy),
    ],
)
def test_a_module_and_its_library_have_one_cxx_runtime(module_xbuild, make_project, make_venv, tmp_path, level, tables):
    flags = ["--manylinux", level, "--fetch", "--python", old_python()]
    wheel = module_xbuild.wheel(project_with_peers(make_project, tables), *flags, env=UNOPTIMISED)
    assert f"manylinux_{level}" in wheel.name or (level == "2_28" and "manylinux_2_2" in wheel.name)
    assert make_venv(old_python()).install(wheel).run(cxx_peers.CODE) == cxx_peers.EXPECTED

    # This is the libstdc++ that 2_28 promises, and the oldest that conda-forge has.
    old_runtime = installs.conda("libstdcxx-7", ["libstdcxx-ng=7.3.0"]) / "lib/libstdc++.so.6"
    code = f"import ctypes; ctypes.CDLL('{old_runtime}'); {cxx_peers.CODE}"
    assert run_on_old_glibc(module_xbuild, level, wheel, code, tmp_path / "out") == cxx_peers.EXPECTED


def test_a_module_shares_the_cxx_runtime_of_a_library_from_outside(module_xbuild, make_project, venv, tmp_path):
    source = 'extern "C" void fail() { throw 1; }'
    run("c++", "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "libfail.so", input=source)
    preamble = """
        #include <exception>
        extern "C" void fail();
        static int drift() { try { fail(); } catch (int) {} return std::uncaught_exceptions(); }
        #define EXTRA drift()
    """
    project = cxx_project(make_project, preamble=preamble)
    projects.edit(project / "pyproject.toml", "uses = []", f'libraries = ["fail"]\nlibrary-dirs = ["{tmp_path}"]')
    wheel = module_xbuild.wheel(project, "--manylinux", "2_17", "--fetch", env=UNOPTIMISED)
    assert venv.install(wheel).run("import demo; print(demo.report())").endswith(" 43")


def test_a_system_library_that_is_too_new_for_manylinux_is_named(module_xbuild, make_project):
    project = cxx_project(make_project, ["openblas"], "#include <cblas.h>\n#define EXTRA openblas_get_num_procs()\n")
    error = module_xbuild("wheel", project, "--manylinux", "2_17", "--fetch", status=1).stderr
    assert "libopenblas" in error and "GLIBC_2.3" in error
    assert not list(project.glob("dist/*"))


@pytest.mark.heavy
def test_openmp_for_manylinux_ships_a_runtime_that_is_old_enough(module_xbuild, make_project, tmp_path):
    project = cxx_project(make_project, ["openmp"], "#include <omp.h>\n#define EXTRA omp_get_num_threads()\n")
    wheel = module_xbuild.wheel(project, "--manylinux", "2_17", "--fetch", "--python", old_python())
    assert any("libgomp" in name for name in wheels.members(wheel))
    assert (
        run_on_old_glibc(module_xbuild, "2_17", wheel, "import demo; print(demo.report())", tmp_path / "out")
        == "2.17 44"
    )


@pytest.mark.heavy
def test_debians_python_whose_headers_need_usr_include_builds_for_manylinux(module_xbuild, make_project, make_venv):
    wheel = module_xbuild.wheel(
        cxx_project(make_project), "--manylinux", "2_17", "--fetch", "--python", "/usr/bin/python3"
    )
    glibc = os.confstr("CS_GNU_LIBC_VERSION").split()[1]
    assert make_venv("/usr/bin/python3").install(wheel).run("import demo; print(demo.report())") == f"{glibc} 43"


@pytest.mark.heavy
@pytest.mark.parametrize(("level", "cuda"), [("2_17", "12.9"), ("2_17", "13.0"), ("2_28", "13.0")])
def test_cuda_for_manylinux_runs_under_that_glibcs_own_loader(module_xbuild, tmp_path, level, cuda):
    project = projects.copy_fixture("saxpy", tmp_path)
    args = (f"--cuda={cuda}", "--cuda-archs", "8.0", "--manylinux", level, "--fetch", "--python", old_python())
    wheel = module_xbuild.wheel(project, *args)
    assert f"+cu{cuda.replace('.', '')}-" in wheel.name and "manylinux" in wheel.name
    code = """if True:
        from saxpy import _core
        try:
            print(_core.saxpy(2, [1], [1], True))
        except RuntimeError as error:
            print(error)
    """
    printed = run_on_old_glibc(module_xbuild, level, wheel, code, tmp_path / "out")
    assert printed in ("[3.0]", "cudaErrorInsufficientDriver")


@pytest.mark.heavy
def test_a_module_shares_streams_and_exceptions_with_torch(module_xbuild, make_project, tmp_path):
    source = """
        #include <ATen/core/Formatting.h>
        #include <torch/csrc/utils/pybind.h>
        #include <sstream>
        PYBIND11_MODULE(demo, module) {
            module.def("report", [](at::Tensor tensor) {
                std::ostringstream text;
                try {
                    tensor.view({7});
                } catch (const std::exception &error) {
                    text << tensor << error.what();
                }
                text << "uncaught: " << std::uncaught_exceptions();
                return text.str();
            });
        }
    """
    project = make_project({"pyproject.toml": CXX_MANIFEST.format(uses=["torch"]), "demo.cc": source})
    args = ("--manylinux", "2_28", "--fetch", "--python", frameworks.torch())
    directory = wheels.unpack(module_xbuild.wheel(project, *args, env={"CXXFLAGS": "-O0"}), tmp_path / "out")
    printed = run(
        frameworks.torch(), "-c", "import torch, demo; print(demo.report(torch.ones(2)))", cwd=directory
    ).stdout
    assert "CPUFloatType{2}" in printed and "shape '[7]' is invalid" in printed and "uncaught: 0" in printed


@pytest.mark.heavy
@pytest.mark.parametrize("uses", [["openmp", "torch"], ["torch", "openmp"]])
def test_openmp_beside_torch_is_torchs(module_xbuild, make_project, venv, uses):
    preamble = """
        #include <omp.h>
        namespace at { int get_num_threads(); }
        #define EXTRA at::get_num_threads() * 0
        extern "C" int threads() { return omp_get_max_threads(); }
    """
    args = ("--manylinux", "2_28", "--fetch", "--python", frameworks.torch())
    wheel = module_xbuild.wheel(cxx_project(make_project, uses, preamble), *args, env=UNOPTIMISED)
    assert not [name for name in wheels.members(wheel) if "libgomp" in name]
    code = """
        import ctypes, torch, demo
        torch.set_num_threads(5)
        runtimes = {line.split()[-1] for line in open("/proc/self/maps") if "libgomp" in line}
        print(ctypes.CDLL(demo.__file__).threads(), len(runtimes))
    """
    assert frameworks.link_packages(frameworks.torch(), venv.install("--no-deps", wheel)).run(code) == "5 1"
