"""Which GPU architectures are built, and which are refused."""

import shlex

import pytest

from support import wheels
from support.commands import clean_env
from support.cuda import detected_toolkit, nvcc_line
from support.projects import DEMO_FILES, DEMO_MANIFEST
from support.toolchains import project_using, script

PATH = clean_env()["PATH"]


@pytest.mark.parametrize(
    ("args", "env", "expected"),
    [
        ((), {}, "7.5;8.0;9.0;10.0;12.0+PTX"),
        ((), {"CUDAARCHS": "86;90a-real"}, "8.6+PTX;9.0a"),
        ((), {"CUDAARCHS": "86", "TORCH_CUDA_ARCH_LIST": "8.6 9.0a"}, "8.6;9.0a"),
        (("--cuda-archs", "Ampere"), {"TORCH_CUDA_ARCH_LIST": "7.0"}, "8.0;8.6+PTX"),
    ],
)
def test_each_source_of_architectures_keeps_its_meaning(module_xbuild, cuda13, args, env, expected):
    assert detected_toolkit(module_xbuild, f"--cuda={cuda13}", *args, env=env)["architectures"]["list"] == expected


def test_an_architecture_that_nvcc_lacks_is_a_conflict(xbuild, cuda13):
    env = {"CUDA_HOME": cuda13, "TORCH_CUDA_ARCH_LIST": "7.0;8.0"}
    assert "cannot build `7.0`, which TORCH_CUDA_ARCH_LIST names" in xbuild("detect", env=env).stdout
    assert "7.5, 8.0" in xbuild("detect", "--cuda", env=env, status=2).stderr


def test_the_manifests_architectures_are_reported_and_checked(xbuild, make_project, cuda12, cuda13):
    table = """
        [tool.xbuild.features]
        modern = {}
        [tool.xbuild.cuda]
        archs = ["7.0"]
        if."modern and deps.cuda.major >= 13".archs = ["9.0"]
    """
    project, env = project_using(make_project, [], extra=table), {"CUDA_HOME": cuda13}
    chosen = detected_toolkit(xbuild, project, f"--cuda={cuda12}", "--feature", "modern")["architectures"]
    assert (chosen["list"], chosen["origin"]["reason"]) == ("7.0", "tool.xbuild.cuda.archs")
    assert detected_toolkit(xbuild, project, "--feature", "modern", env=env)["architectures"]["list"] == "9.0"
    conflict = "cannot build `7.0`, which tool.xbuild.cuda.archs names"
    assert conflict in xbuild("detect", project, env=env).stdout
    assert conflict in xbuild("detect", project, "--cuda", env=env, status=2).stderr


def test_native_asks_the_driver(xbuild, cuda13, tmp_path):
    args, env = (f"--cuda={cuda13}", "--cuda-archs", "native"), {"PATH": f"{tmp_path}:{PATH}"}
    script(tmp_path / "nvidia-smi", "echo '9.0, 580.65.06, NVIDIA H100'; echo '8.6, 580.65.06, NVIDIA A10'")
    report = xbuild("detect", "--json", *args, env=env).json
    assert report["cuda"][0]["architectures"]["list"] == "8.6;9.0"
    assert report["gpus"][0] == {"name": "NVIDIA H100", "compute_capability": "9.0", "driver": "580.65.06"}
    script(tmp_path / "nvidia-smi", "exit 9")
    assert "no GPU is visible" in xbuild("detect", *args, env=env, status=1).stderr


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


def test_a_binary_that_lacks_an_architecture_that_was_asked_for_is_refused(xbuild, make_project, tmp_path, cuda13):
    table = '[[tool.xbuild.library]]\nname = "k"\nkind = "shared"\ndest = "demo"\nsources = ["k.cu"]\n'
    project = make_project(
        DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + table, "k.cu": "__global__ void k(int *x) { *x = 1; }"}
    )
    (swap := tmp_path / "swap").write_text('#!/bin/bash\nset -- "${@//sm_90/sm_80}"\nexec "${@//ute_90/ute_80}"\n')
    swap.chmod(0o755)
    result = xbuild("wheel", project, f"--cuda={cuda13}", "--cuda-archs=9.0", "--launcher", swap, status=1)
    assert "demo/libk.so has no code for sm_90" in result.stderr and not list(project.glob("dist/*"))


def test_gencode_in_the_manifest_replaces_the_list(xbuild, library, cuda13, tmp_path):
    hopper_only = '__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }'
    project = library('nvccflags = ["-gencode", "arch=compute_90a,code=sm_90a"]', {"k.cu": hopper_only})
    result = xbuild("wheel", project, f"--cuda={cuda13}")
    assert "`archs`" in result.stderr
    assert wheels.gpu_code(wheels.unpack(result.lines[0], tmp_path / "unpacked") / "demo/libk.so") == {"sm_90a"}


@pytest.mark.parametrize(
    ("keys", "variable", "expected"),
    [
        ('nvccflags = ["-arch=sm_86"]', "", ["compute_86,code=[sm_86,compute_86]"]),
        ('nvccflags = ["--gpu-architecture", "compute_80", "-code=sm_86"]', "", ["compute_80,code=sm_86"]),
        ('nvccflags = ["-arch=sm_86"]\nfiles."k.cu".archs = "9.0a"', "-arch=sm_75", ["compute_90a,code=sm_90a"]),
        (
            'nvccflags = ["-arch=sm_86"]\nfiles."k.cu".nvccflags = ["-arch=compute_90"]',
            "",
            ["compute_90,code=compute_90"],
        ),
        ('nvccflags = ["-Xptxas", "-arch=sm_80"]', "", ["compute_80,code=sm_80"]),
        ("", "--generate-code=arch=compute_90,code=sm_90", ["compute_80,code=sm_80", "compute_90,code=sm_90"]),
    ],
)
def test_the_nearest_setting_chooses_a_files_architectures(module_xbuild, library, cuda13, keys, variable, expected):
    line = nvcc_line(module_xbuild, library(keys), f"--cuda={cuda13}", "--cuda-archs=8.0", env={"CUDAFLAGS": variable})
    assert [word.removeprefix("-gencode=arch=") for word in shlex.split(line) if "code=" in word] == expected


def test_a_gencode_that_names_no_architecture_is_refused(xbuild, library, cuda13):
    result = xbuild("build", library('nvccflags = ["-gencode", "90"]'), f"--cuda={cuda13}", status=2)
    assert "`-gencode 90`" in result.stderr and "`archs`" in result.stderr and "pyproject.toml" in result.stderr
