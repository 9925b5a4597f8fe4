"""`xbuild init` on torch extensions: the pin, the label, architectures, kernels' asserts and `python-free`."""

import tomllib

import pytest

from support import frameworks, installs, projects, small_torch, wheels
from support.commands import run
from support.venvs import Venv

PIN = "torch=={{ deps.torch.major }}.{{ deps.torch.minor }}.*"
SCRIPT = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

setup(
    name="demo", version="1.0", packages=["demo"], install_requires=["torch>=2.1"],
    ext_modules=[{}], cmdclass={{"build_ext": BuildExtension}},
)
"""
INCLUDE = "#include <torch/extension.h>\n"
FILES = {
    "demo/__init__.py": "import torch\nfrom ._core import answer\n",
    "src/module.cc": small_torch.MODULE.replace("CALL", "c10::minor()"),
    "src/helper.cc": f'{INCLUDE}extern "C" int helper(void) {{ return 100; }}\n',
    "src/kernel.cu": INCLUDE + small_torch.KERNEL.replace("*out = 1", "assert(out); *out = 1"),
    "src/other.cc": small_torch.MODULE.replace("CALL", "0").replace("_core", "_hopper").replace("helper()", "1"),
    "src/hopper.cu": small_torch.KERNEL,
}


@pytest.fixture(scope="module")
def torch_python(tmp_path_factory):
    """A Python with setuptools and the stand-in for torch."""
    found_in = small_torch.write_wheels(tmp_path_factory.mktemp("torch-wheels"))
    venv = Venv(tmp_path_factory.mktemp("torch") / "venv")
    return venv.install(f"--find-links={found_in}", "torch==7.11.*", "setuptools").python


def tables(project):
    return tomllib.loads((project / "pyproject.toml").read_text())["tool"]["xbuild"]


def convert(xbuild, make_project, python, extensions, *flags, files=()):
    project = make_project(FILES | dict(files) | {"setup.py": SCRIPT.format(extensions)})
    xbuild("init", project, "--python", python, *flags)
    return project


def test_a_wheel_gets_its_pin_its_label_and_each_kernels_architectures(
    xbuild, make_project, torch_python, cuda13, tmp_path
):
    extensions = """
        CUDAExtension(
            "demo._core", ["src/module.cc", "src/helper.cc", "src/kernel.cu"],
            extra_compile_args={"cxx": ["-DNDEBUG"], "nvcc": ["-O3", "--threads", "4"]},
        ),
        CUDAExtension(
            "demo._hopper", ["src/other.cc", "src/hopper.cu"],
            extra_compile_args={"cxx": [], "nvcc": ["-gencode", "arch=compute_90a,code=sm_90a"]},
        ),
    """
    project = convert(xbuild, make_project, torch_python, extensions, "--no-compare")
    assert "torch" not in tomllib.loads((project / "pyproject.toml").read_text())["build-system"]["requires"]

    wheel = xbuild.wheel(project, "--python", torch_python, f"--cuda={cuda13}", env={"TORCH_CUDA_ARCH_LIST": "8.0"})
    assert wheel.name.startswith("demo-1.0+cu130torch7.11-")
    assert wheels.metadata(wheel).get_all("Requires-Dist") == ["torch>=2.1", "torch==7.11.*"]
    core, hopper = sorted(wheels.unpack(wheel, tmp_path / "unpacked").glob("demo/*.so"))
    assert (wheels.gpu_code(core), wheels.gpu_code(hopper)) == ({"sm_80"}, {"sm_90a"})
    # torch gives nvcc neither Python's -DNDEBUG nor that of the C++ sources.
    assert "__assertfail" in run(cuda13 / "bin/cuobjdump", "--dump-elf", core).stdout


@pytest.mark.parametrize(
    ("flags", "archs"),
    [
        (["-gencode=arch=compute_90,code=[sm_90,compute_90]", "--gpu-architecture", "sm_80"], ["9.0+PTX", "8.0+PTX"]),
        pytest.param(["-arch=compute_80", "-code=sm_80,sm_86"], ["8.0", "8.6"], marks=pytest.mark.heavy),
    ],
)
def test_architectures_that_all_kernels_share_are_the_wheels(xbuild, make_project, torch_python, flags, archs):
    extension = f"""
        CUDAExtension(
            "demo._core", ["src/module.cc", "src/kernel.cu"], extra_compile_args={{"nvcc": {flags}, "hipcc": ["-x"]}},
            define_macros=[("TORCH_TARGET_VERSION", "0x070a000000000000")],
        )
    """
    tool = tables(convert(xbuild, make_project, torch_python, extension, "--no-compare"))
    assert tool["cuda"] == {"archs": archs}
    assert (tool["torch"], tool["metadata"]) == ({"stable-abi": "7.10"}, {"dependencies": ["torch>=7.10"]})
    assert "version" not in tool and set(tool["extension"][0]) == {"name", "sources", "uses"}


@pytest.mark.heavy
def test_a_list_that_the_script_sets_for_torch_is_the_wheels(xbuild, make_project, torch_python):
    sets_list = "__import__('os').environ.setdefault('TORCH_CUDA_ARCH_LIST', '8.0 9.0+PTX')"
    extension = f"{sets_list} and CUDAExtension('demo._core', ['src/module.cc', 'src/kernel.cu'])"
    tool = tables(convert(xbuild, make_project, torch_python, extension, "--no-compare"))
    assert tool["cuda"] == {"archs": ["8.0", "9.0+PTX"]}


def test_python_free_lists_just_the_sources_that_mean_the_same_without_python(
    xbuild, make_project, torch_python, cuda13
):
    files = {
        "src/no_torch.cc": "int no_torch;\n",
        "src/tests_macro.cc": f"{INCLUDE}#ifdef HAVE_FORK\nint can_fork;\n#endif\n",
        "src/other_variant.cc": f'{INCLUDE}#ifdef WITH_BINDINGS\n#include "bind.h"\n#endif\n',
        "src/bind.h": "void take(py::object);\n",
        # Only the compiler can tell that this comes from Python.h.
        "src/unnamed.cc": f"{INCLUDE}destructor finish;\n",
        "src/unnamed.cu": f"{INCLUDE}destructor finish_kernel;\n",
    }
    sources = ["src/module.cc", "src/helper.cc", "src/kernel.cu", *(name for name in files if name != "src/bind.h")]
    xbuild.env["CUDA_HOME"] = cuda13
    project = convert(xbuild, make_project, torch_python, f"CUDAExtension('demo._core', {sources})", files=files)
    assert sorted(tables(project)["torch"]["python-free"]) == ["src/helper.cc", "src/kernel.cu"]
    assert tables(project)["metadata"] == {"dependencies": [PIN]}

    wheel = xbuild.wheel(project, "--python", torch_python, "--cuda-archs=8.0")
    unpacked = wheels.unpack(wheel, project.parent / "unpacked")
    assert run(torch_python, "-c", "import demo; print(demo.answer())", cwd=unpacked).stdout == "111\n"


@pytest.mark.heavy
def test_a_real_script_that_asks_nvcc_for_its_version_converts(xbuild, tmp_path):
    project = projects.copy_sdist("causal-conv1d", "1.7.0", tmp_path)
    flags = ["--python", frameworks.torch(), "--fetch"]
    xbuild("init", project, *flags, "--no-compare")
    commands = xbuild("build", project, *flags, f"--cuda={installs.cuda13()}", "--dry-run").stdout
    assert "code=sm_75" in commands and "code=sm_121" in commands and "--use_fast_math" in commands
    assert not [line for line in commands.splitlines() if "code=sm_75" in line and "NDEBUG" in line]
