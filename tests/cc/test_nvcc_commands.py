"""nvcc through `xbuild cc`. Each command is held against the plain one."""

import pytest

from support.projects import write_files

KERNEL = "#include <h.cuh>\n__global__ void k(int *x) { int unused; *x = value(); }\n"
HEADER = "__device__ inline int value() { return 1; }\n"
# Only the GPU's code, which is compressed, has the name of this function.
INTERNAL = "namespace { __device__ __noinline__ int value() { return clock(); } }\n"


@pytest.fixture
def nvcc(cuda13):
    return cuda13 / "bin/nvcc"


def checkouts(make_project, header):
    for name in ["one", "the other"]:
        checkout = make_project({"k.cu": KERNEL, "include/h.cuh": header, "out/.keep": ""}, name)
        yield write_files(checkout, {"dirs.rsp": f'-I"{checkout}/first" -I"{checkout}/include"'})


def test_cmakes_command_is_shared_and_sees_a_header_that_hides_another(cc, make_project, nvcc):
    def command(checkout):
        flags = "-forward-unknown-to-host-compiler --options-file dirs.rsp -O3 -DNDEBUG -std=c++17 -fPIC"
        flags += " --generate-code=arch=compute_80,code=[compute_80,sm_80] -Xcompiler=-fvisibility=hidden"
        return f"{nvcc} {flags} -MD -MT out/k.cu.o -MF out/k.cu.o.d -x cu -c '{checkout}/k.cu' -o out/k.cu.o"

    first, second = checkouts(make_project, HEADER)
    assert cc.checked(command(first), first, times=2) == "ran cached", cc.reason
    assert cc.checked(command(second), second) == "cached"
    write_files(second, {"first/h.cuh": HEADER.replace("1", "2")})
    assert cc.checked(command(second), second) == "ran"


def test_torchs_command_sees_a_system_header_of_the_hosts_pass(cc, make_project, nvcc):
    project = make_project({"k.cu": "#ifndef __CUDA_ARCH__\n#include <h.h>\n#endif", "s/h.h": "int one;"})
    command = [nvcc, "--generate-nonsystem-dependencies-with-compile", "--dependency-output", "k.o.d", "-MP"]
    command += ["-isystem", "s", "-c", "-c", "k.cu", "-o", "k.o", "--expt-relaxed-constexpr", "--compiler-options"]
    command += ["'-fPIC'", '-DPYBIND11_COMPILER_TYPE="_gcc"', "-gencode=arch=compute_80,code=sm_80", "-ccbin", "g++"]
    assert cc.checked(command, project, times=2) == "ran cached", cc.reason
    write_files(project, {"s/h.h": "int two;"})
    assert cc(command, project) == "ran"


@pytest.mark.parametrize(
    ("toolkit", "header"),
    [("cuda13", INTERNAL), ("cuda12", INTERNAL), ("cuda13", HEADER.replace("1", "sizeof __FILE__"))],
    ids=["path hash under zstd", "path hash under LZ4", "length of a path"],
)
def test_gpu_code_that_depends_on_the_directory_is_not_shared(cc, make_project, request, toolkit, header):
    nvcc = request.getfixturevalue(toolkit) / "bin/nvcc"
    for checkout in checkouts(make_project, header):
        assert cc([nvcc, "-arch=compute_80", f"-I{checkout}/include", "-c", "k.cu"], checkout) == "ran", cc.reason


def test_cuda_12s_objects_are_shared_too(cc, make_project, cuda12):
    command = [cuda12 / "bin/nvcc", "-arch=compute_80", "-Iinclude", "-c", "k.cu"]
    assert [cc(command, checkout) for checkout in checkouts(make_project, HEADER)] == ["ran", "cached"]


def test_flags_in_variables_count(cc, make_project, nvcc):
    project = make_project({"k.cu": "int value = VALUE;"})
    command = [nvcc, "-c", "k.cu"]
    assert cc(command, project, {"NVCC_APPEND_FLAGS": "-DVALUE=1"}) == "ran"
    assert cc(command, project, {"NVCC_PREPEND_FLAGS": "-DVALUE=2"}) == "ran"
    assert cc([*command, "--dryrun"], project, {"PTXAS_FLAGS": "-O0"}) == "uncached"
    assert cc.reason == "PTXAS_FLAGS is set"
