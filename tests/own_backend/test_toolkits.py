"""A backend finds the variant's CUDA toolkit and architectures."""

import json

import pytest

from support import backends, wheels
from support.backends import FILES, compiles, setuptools_files
from support.projects import edit
from support.tiers import heavy

KERNEL = """
    namespace {
    __global__ void fill(int *out) { *out = 1; }
    }
    extern "C" int value(void) { fill<<<1, 1>>>(nullptr); cudaGetLastError(); return CUDART_VERSION; }
"""
# As scripts do it that know only NVIDIA's installer.
BY_HAND = """
    objects, libraries, sources = [], [], glob("src/*.c")
    home = os.environ.get("CUDA_HOME", "/nowhere")
    if {condition}:
        nvcc = [f"{{home}}/bin/nvcc", "-Xcompiler=-fPIC", *{flags}]
        subprocess.check_call([*nvcc, "-c", os.path.abspath("src/kernel.cu"), "-o", "kernel.o"])
        assert os.path.exists(f"{{home}}/include/cuda_runtime.h") and os.path.exists(f"{{home}}/lib64/libcudart.so")
        objects, libraries, sources = ["kernel.o"], ["cudart_static", "stdc++"], ["src/module.c"]
"""
LINKED = 'extra_objects=objects, libraries=libraries, library_dirs=[f"{home}/lib64"]'


def by_hand(condition='os.environ.get("FORCE_CUDA") == "1"', flags=()):
    script = BY_HAND.format(condition=condition, flags=list(flags))
    return setuptools_files(script, LINKED, sources="sources") | {"src/kernel.cu": KERNEL}


def gpu_code(wheel, tmp_path):
    (module,) = wheels.unpack(wheel, tmp_path / f"unpacked-{wheel.name}").glob("demo/*.so")
    return wheels.gpu_code(module)


def test_a_grid_of_toolkits(xbuild, make_project, answer, tmp_path, cuda12, cuda13):
    project = make_project(by_hand(flags=["-arch=native"]))
    flags = ["--cpu", f"--cuda={cuda12}", f"--cuda={cuda13}", "--cuda-archs=8.0;9.0+PTX"]
    result = xbuild("wheel", project, *flags, env={"FORCE_CUDA": "1", "CUDA_HOME": cuda12})
    assert "warning" not in result.stderr
    built = [tmp_path / line for line in result.lines]
    assert [wheel.name.split("-")[1] for wheel in built] == ["1.0", "1.0+cu129", "1.0+cu130"]
    assert [answer(wheel) for wheel in built] == [42, 12090, 13000]
    assert gpu_code(built[2], tmp_path) == {"sm_80", "sm_90", "compute_90"}
    assert json.loads(wheels.read(built[2], "demo-1.0+cu130.dist-info/xbuild.json"))["cuda_archs"] == "8.0;9.0+PTX"

    compiles(xbuild.compile_log)
    clone = make_project(by_hand(flags=["-arch=native"]), "other-name")
    for more, outcomes in [([], {"cached"}), (["--no-cache"], {"cached", "uncached"})]:
        assert xbuild.wheel(clone, *flags[2:], *more).read_bytes() == built[2].read_bytes()
        assert {outcome for _, outcome in compiles(xbuild.compile_log)} <= outcomes


def test_pythons_share_a_kernel_that_reaches_the_toolkit_from_a_system_header(xbuild, make_project, cuda13):
    # So does CUB. gcc would report the toolkit's header by another path than that of the variant's link to it.
    files = {"src/kernel.cu": f'    #include "system.h"{KERNEL}'}
    files["src/system.h"] = "#pragma GCC system_header\n#include <cooperative_groups/memcpy_async.h>\n"
    pythons = [f"--python={backends.python()}", f"--python={backends.python('3.13')}"]
    xbuild("wheel", make_project(by_hand() | files), *pythons, f"--cuda={cuda13}", "--cuda-archs=8.0")
    assert compiles(xbuild.compile_log).count(("kernel.cu", "ran")) == 1


@pytest.mark.parametrize("backend", ["scikit-build-core", *heavy("meson-python")])
def test_a_build_system_finds_pips_toolkit(xbuild, make_project, answer, tmp_path, cuda13, backend):
    project = make_project(FILES[backend] | {"src/kernel.cu": KERNEL})
    if backend == "meson-python":
        edit(project / "meson.build", "'c',", "'c', 'cpp', 'cuda',")
        cudart = "dependencies: dependency('cuda', modules: ['cudart_static'], static: true), link_language: 'cpp'"
        edit(project / "meson.build", "'src/value.c'", f"'src/kernel.cu', {cudart}")
    else:
        edit(
            project / "CMakeLists.txt",
            "project(demo C)",
            "project(demo C CXX CUDA)\nfind_package(CUDAToolkit REQUIRED)",
        )
        edit(
            project / "CMakeLists.txt",
            "src/value.c)",
            "src/kernel.cu)\ntarget_link_libraries(_core PRIVATE CUDA::cudart_static)",
        )
    wheel = xbuild.wheel(project, f"--cuda={cuda13}", "--cuda-archs=8.6", "--repair")
    assert gpu_code(wheel, tmp_path) == {"sm_86"}
    assert answer(wheel) == 13000
    assert ("kernel.cu", "ran") in compiles(xbuild.compile_log)


def test_a_script_that_looks_for_a_gpu_is_told_what_to_set(xbuild, make_project, cuda13):
    project = make_project(by_hand('os.path.exists("/dev/nvidia99") or os.environ.get("DEMO_WITH_CUDA")'))
    error = xbuild("wheel", project, f"--cuda={cuda13}", status=1).stderr
    assert "no GPU code, though the project has src/kernel.cu" in error
    assert "DEMO_WITH_CUDA" in error
    assert not list(project.glob("dist/*"))


def test_architectures_that_the_script_chose_itself_draw_a_warning(xbuild, make_project, cuda13):
    project = make_project(by_hand(flags=["-gencode", "arch=compute_80,code=sm_80"]))
    result = xbuild("wheel", project, f"--cuda={cuda13}", "--cuda-archs=8.0;9.0")
    assert "no code for sm_90, because the project chose 8.0 itself" in result.stderr


@pytest.mark.heavy
def test_gpu_code_that_was_not_asked_for_is_reported(xbuild, make_project, cuda12):
    project = make_project(by_hand("True"))
    edit(project / "setup.py", 'os.environ.get("CUDA_HOME", "/nowhere")', repr(str(cuda12)))
    edit(project / "setup.py", "assert ", "# ")
    edit(project / "setup.py", "lib64", "lib")
    assert "pass --cuda to choose the toolkit" in xbuild("wheel", project).stderr
    assert "CUDA is off, and the backend found a toolkit" in xbuild("wheel", project, "--cpu", status=1).stderr
