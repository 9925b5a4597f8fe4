"""The smallest CUDA project, from sources to a checked answer."""

import functools

import pytest

from support import gpu, installs, projects, wheels
from support.builds import checked_wheel, steps_run
from support.commands import run

ARCHS = "8.0;9.0a;12.0+PTX"
VARIANTS = {"cpu": ("1.0", 0), "cuda13": ("1.0+cu130", 13000), "cuda12": ("1.0+cu129", 12090)}
TOOLKITS = ["cuda13", "cuda12"]


@pytest.fixture(scope="module")
def build(module_xbuild):
    project = projects.copy_fixture("saxpy", module_xbuild.cwd)

    @functools.cache
    def build(variant):
        flags = ["--cpu"] if variant == "cpu" else [f"--cuda={getattr(installs, variant)()}", "--cuda-archs", ARCHS]
        return checked_wheel(module_xbuild, project, *flags)

    return build


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_wheel_installs_and_computes(build, venv, variant, installer):
    version, cuda_version = VARIANTS[variant]
    assert build(variant).name.startswith(f"saxpy-{version}-cp3")
    venv.install(build(variant), installer=installer)
    printed = venv.run("import saxpy as s; print(s.__version__, s.cuda_version, s.saxpy(2, [1, 2], [10, 20]))")
    assert printed == f"{version} {cuda_version} [12.0, 24.0]"


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_metadata_passes_twine(build, variant):
    assert "PASSED" in run(installs.tool("twine"), "check", "--strict", build(variant)).stdout


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_binary_holds_exactly_the_architectures_asked_for(build, variant, tmp_path):
    (binary,) = wheels.unpack(build(variant), tmp_path).glob("saxpy/*.so")
    assert wheels.gpu_code(binary) == (set() if variant == "cpu" else {"sm_80", "sm_90a", "sm_120", "compute_120"})


@pytest.mark.parametrize("variant", TOOLKITS)
def test_the_kernel_gives_the_right_answer(build, venv, variant):
    venv.install(build(variant))
    launch = "import saxpy; print(saxpy.saxpy(2, range(1000), [1] * 1000, 'cuda') == list(range(1, 2000, 2)))"
    if not gpu.has_gpu():
        # The call gets as far as CUDA's runtime, which then finds no driver or device.
        assert "RuntimeError: cudaError" in run(venv.python, "-c", launch, status=1).stderr
    gpu.require_gpu()
    assert venv.run(launch) == "True"


def test_editing_a_header_recompiles_only_its_users(xbuild, copy_fixture):
    project = copy_fixture("saxpy")
    xbuild("build", project, "--cpu")
    projects.edit(project / "pyproject.toml", 'version = "1.0"', 'version = "1.1"')
    compiled = [label for label in steps_run(xbuild, project, "--cpu") if ".cc" in label]
    assert len(compiled) == 1 and "module.cc" in compiled[0]
    projects.edit(project / "native/saxpy.h", "int built_cuda", "int unused();\nint built_cuda")
    assert len([label for label in steps_run(xbuild, project, "--cpu") if ".cc" in label]) == 2


@pytest.mark.parametrize("source", ["module.cc", "kernel.cu"])
def test_clangd_accepts_the_compile_commands(xbuild, copy_fixture, cuda13, source):
    project = copy_fixture("saxpy")
    xbuild("configure", project, f"--cuda={cuda13}")
    check = ["clangd", "--compile-commands-dir=build/xbuild", "--tweaks=", f"--check=native/{source}"]
    assert "All checks completed, 0 errors" in run(*check, cwd=project).stderr
    projects.edit(project / "native" / source, '#include "saxpy.h"', '#include "saxpy.h"\nint wrong = missing;')
    assert "undeclared identifier 'missing'" in run(*check, cwd=project, status=None).stderr
