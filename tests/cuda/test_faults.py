"""Ways in which CUDA builds go wrong elsewhere, tried with the real nvcc."""

import pytest

from support import installs, projects, wheels

KERNEL = """
    __global__ void fill(int *out) { *out = 1; }
    extern "C" int launch(void) { fill<<<1, 1>>>(nullptr); return cudaGetLastError(); }
"""


@pytest.fixture
def library(make_project):
    def make(keys="", files=None):
        table = f'[[tool.xbuild.library]]\nname = "k"\nkind = "shared"\ndest = "demo"\nsources = ["*.cu"]\n{keys}\n'
        manifest = f'[project]\nname = "demo"\nversion = "1"\n{table}'
        return make_project({"pyproject.toml": manifest, "demo/__init__.py": "", "k.cu": KERNEL} | (files or {}))

    return make


def nvcc_line(xbuild, project, *args, **options):
    (line,) = (
        line
        for line in xbuild("build", project, "--dry-run", *args, **options).lines
        if "k.cu " in f"{line} " and "bin/nvcc" in line
    )
    return line


def call(venv, wheel, function):
    library = venv.install(wheel).site_packages / "demo/libk.so"
    return venv.run(f"import ctypes, os; print(ctypes.CDLL('{library}', os.RTLD_NOW).{function}())")


def test_with_no_gpu_and_no_list_the_default_suits_the_toolkit(xbuild, library, cuda13):
    line = nvcc_line(xbuild, library(), f"--cuda={cuda13}")
    assert "sm_75" in line and "sm_70" not in line and "compute_120" in line


def test_an_unknown_entry_in_the_list_is_refused(xbuild, library, cuda13):
    result = xbuild("build", library(), f"--cuda={cuda13}", env={"TORCH_CUDA_ARCH_LIST": "8.0;8.x"}, status=None)
    assert result.returncode != 0 and "8.x" in result.stderr


def test_architectures_are_those_that_the_chosen_nvcc_has(xbuild, library, cuda12, cuda13):
    project = library()
    assert "sm_101" in nvcc_line(xbuild, project, f"--cuda={cuda12}", "--cuda-archs", "10.1")
    for dropped in ("10.1", "7.0"):
        result = xbuild("build", project, f"--cuda={cuda13}", "--cuda-archs", dropped, status=None)
        assert result.returncode != 0 and dropped in result.stderr and "13.0" in result.stderr
    assert not list(project.glob("build/**/*.o"))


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
