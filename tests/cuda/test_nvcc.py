"""How nvcc is run: its host compiler, its flags and the device link."""

import pytest

from support import installs, projects, wheels
from support.builds import checked_wheel
from support.commands import run
from support.cuda import KERNEL, nvcc_line
from support.toolchains import script


def call(venv, wheel, function):
    library = venv.install(wheel).site_packages / "demo/libk.so"
    return venv.run(f"import ctypes, os; print(ctypes.CDLL('{library}', os.RTLD_NOW).{function}())")


def test_relocatable_device_code_is_device_linked(xbuild, library, cuda13, venv):
    files = {
        "k.cu": "__device__ int value();\n" + KERNEL.replace("= 1", "= value()") + 'extern "C" int one() { return 1; }',
        "value.cu": "__device__ int value() { return 1; }",
    }
    wheel = xbuild.wheel(library("rdc = true", files), f"--cuda={cuda13}", "--cuda-archs", "9.0")
    assert call(venv, wheel, "one") == "1"
    assert wheels.gpu_code(venv.site_packages / "demo/libk.so") == {"sm_90"}


def test_the_host_flags_of_mpi_and_openmp_reach_nvcc_wrapped(xbuild, library, cuda13, venv, tmp_path):
    flags = f"-pthread -DFROM_WRAPPER=3 -Wa,--noexecstack,--warn $(mpicc --showme:compile) -Wl,-rpath,{tmp_path} -lmpi"
    wrapper = (
        projects.write_files(tmp_path, {"mympicc": f'#!/bin/sh\n[ "$1" = -show ] && echo gcc {flags}\n'}) / "mympicc"
    )
    wrapper.chmod(0o755)
    source = """
        #include <mpi.h>
        #if !defined(_OPENMP) || !defined(_REENTRANT)
        #error "a host flag is lost"
        #endif
        extern "C" int started() { int flag; MPI_Initialized(&flag); return flag + FROM_WRAPPER; }
    """
    project = library('uses = ["mpi", "openmp"]', {"k.cu": source})
    wheel = xbuild.wheel(project, f"--cuda={cuda13}", "--cuda-archs", "8.0", env={"MPICC": wrapper})
    assert call(venv, wheel, "started") == "3"
    assert str(tmp_path) in wheels.search_path(venv.site_packages / "demo/libk.so")


def test_a_host_compiler_that_is_too_new_is_named_before_compiling(xbuild, library, cuda12, tmp_path):
    script = '#!/bin/sh\nexec g++ -w -U__GNUC__ -D__GNUC__=99 "$@"\n'
    compiler = projects.write_files(tmp_path, {"future++": script}) / "future++"
    compiler.chmod(0o755)
    project = library()
    result = xbuild("build", project, f"--cuda={cuda12}", env={"CUDAHOSTCXX": compiler}, status=1)
    assert "future++" in result.stderr and "14" in result.stderr and "CUDAHOSTCXX" in result.stderr
    assert "host_config.h:" not in result.stderr
    line = nvcc_line(xbuild, project, f"--cuda={cuda12}", env={"CXX": compiler, "CUDAHOSTCXX": "/usr/bin/g++"})
    assert "/usr/bin/g++" in line and "future++" not in line


def test_compress_mode_reports_the_driver_that_it_needs(xbuild, library, cuda12):
    project = library('nvccflags = ["--compress-mode=size"]')
    assert "12.4" in xbuild("build", project, f"--cuda={cuda12}", "--cuda-archs", "8.0").stderr


@pytest.mark.heavy
def test_compress_mode_is_not_passed_to_an_nvcc_that_lacks_it(xbuild, library):
    toolkit = installs.conda("cuda12.0", ["cuda-nvcc-impl", "cuda-version=12.0"])
    project = library('nvccflags = ["--compress-mode=size"]')
    assert "12.8" in xbuild("build", project, f"--cuda={toolkit}", "--cuda-archs", "8.0", status=None).stderr


def test_a_host_compiler_that_is_too_new_is_reported_with_one_that_would_do(xbuild, cuda12, tmp_path):
    env = {"CXX": script(tmp_path / "future++", 'exec g++ -w -U__GNUC__ -D__GNUC__=99 "$@"')}
    error = xbuild("detect", f"--cuda={cuda12}", env=env, status=1).stderr
    assert "accepts gcc up to 14" in error and "set CUDAHOSTCXX=/usr/bin/g++" in error
    xbuild("detect", f"--cuda={cuda12}", env=env | {"CUDAFLAGS": "-allow-unsupported-compiler"})


@pytest.mark.parametrize(
    ("toolkit", "keys"),
    [
        ("cuda13", 'rdc = true\nnvccflags = ["-dlto"]'),
        ("cuda12", 'nvccflags = ["--dlink-time-opt", "-arch=sm_90"]'),
    ],
)
def test_device_code_is_optimised_across_files(xbuild, library, cuda13, venv, request, toolkit, keys):
    files = {
        "k.cu": "__device__ int value();\n" + KERNEL.replace("= 1", "= value()") + 'extern "C" int one() { return 1; }',
        "value.cu": "__device__ int value() { return 1; }",
    }
    args = (f"--cuda={request.getfixturevalue(toolkit)}", "--cuda-archs", "9.0+PTX")
    assert call(venv, checked_wheel(xbuild, library(keys, files), *args), "one") == "1"
    binary = venv.site_packages / "demo/libk.so"
    assert wheels.gpu_code(binary) == {"sm_90"}
    machine_code = run(cuda13 / "bin/cuobjdump", "--dump-sass", "--function", "_Z4fillPi", binary).stdout
    assert "_Z4fillPi" in machine_code and "CALL" not in machine_code


def test_link_time_optimisation_of_ptx_alone_is_refused(xbuild, library, cuda13):
    project = library('nvccflags = ["-dlto"]')
    result = xbuild("build", project, f"--cuda={cuda13}", env={"CUDAARCHS": "90-virtual"}, status=2)
    assert "PTX alone" in result.stderr


def test_a_draft_standard_reaches_nvcc_by_its_year_whatever_the_environment_says(xbuild, library, cuda13, venv):
    project = library('std = "gnu++2a"', {"k.cu": 'extern "C" int year() { return __cplusplus / 100; }'})
    env = {"CUDAFLAGS": "--std c++14 -Xcompiler -fPIE"}
    wheel = xbuild.wheel(project, f"--cuda={cuda13}", "--cuda-archs", "8.0", env=env)
    assert call(venv, wheel, "year") == "2020"


def test_a_c_or_cxx_file_goes_to_nvcc_only_with_cuda_on(xbuild, library, cuda13, make_venv):
    kernel = f"#ifdef __CUDACC__\n{KERNEL}\n#endif\n"
    files = {
        "k.cpp": kernel + 'extern "C" int by_nvcc(); extern "C" int one() { return by_nvcc(); }',
        "which.c": """
            #ifdef __CUDACC__
            extern "C" int by_nvcc() { return 1; }
            #else
            int by_nvcc(void) { return 0; }
            #endif
        """,
    }
    project = library('files."*".language = "cuda"', files)
    projects.edit(project / "pyproject.toml", '"*.cu"', '"k.cpp", "which.c"')
    venv = make_venv()
    assert call(venv, checked_wheel(xbuild, project, f"--cuda={cuda13}", "--cuda-archs=9.0"), "one") == "1"
    assert wheels.gpu_code(venv.site_packages / "demo/libk.so") == {"sm_90"}
    assert call(make_venv(), xbuild.wheel(project, "--cpu"), "one") == "0"
