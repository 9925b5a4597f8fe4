"""NVIDIA's libraries, copied or required, and the GPU code that `inspect` finds."""

import shutil

import pytest

from support import installs, wheels
from support.commands import run
from support.repairs import call_answer, copies, copy_stems

COMPILE_A_KERNEL = """
    #include <string.h>
    int nvrtcCreateProgram(), nvrtcCompileProgram(), nvrtcGetPTX();
    int answer(void) {
        static char ptx[1 << 16];
        void *program;
        nvrtcCreateProgram(&program, "extern \\"C\\" __global__ void fill(int *x) { *x = 1; }", "k.cu", 0, NULL, NULL);
        int error = nvrtcCompileProgram(program, 0, NULL);
        return error ? error : nvrtcGetPTX(program, ptx) + (strstr(ptx, ".entry fill") ? 42 : 0);
    }
"""
NAME_AN_ERROR = (
    "#include <string.h>\nchar *cudaGetErrorName(int); int answer(void) { return strlen(cudaGetErrorName(0)); }"
)


def from_pypi(requirement, name):
    site = installs.site_packages(installs.venv("nvidia", ["--no-deps", requirement]))
    return next(site.glob(f"nvidia/*/lib/{name}"))


def opens(*names):
    """C code whose `answer` is how many of these libraries it can open."""
    calls = " + ".join(f'!!dlopen("{name}", RTLD_NOW)' for name in names)
    return f"#include <dlfcn.h>\nint answer(void) {{ return {calls}; }}"


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("requirement", "name"),
    [("nvidia-cuda-nvrtc==13.0.88", "libnvrtc.so.13"), ("nvidia-cuda-nvrtc-cu11==11.8.89", "libnvrtc.so.11.2")],
)
def test_nvrtc_compiles_a_kernel_whether_copied_or_required(harness, make_venv, requirement, name):
    nvrtc = from_pypi(requirement, name)
    shutil.copytree(nvrtc.parent, harness.lib, dirs_exist_ok=True)
    wheel = harness.wheel(harness.plugin(COMPILE_A_KERNEL, f"-l:{name}"))
    bundled = harness.repair(wheel)
    harness.remove_work_dir()
    assert len(copies(bundled)) == 2 and call_answer(make_venv().install(bundled)) == 42
    depending = harness.repair(wheel, "--nvidia=depend", "-w", "depend", env={"LD_LIBRARY_PATH": nvrtc.parent})
    assert copies(depending) == [] and call_answer(make_venv().install(depending, requirement)) == 42


def test_nvrtcs_builtins_come_along_under_their_own_name(harness, venv):
    for version in ("13.0", "13.1"):
        harness.library(f"libnvrtc-builtins.so.{version}")
    harness.library("libnvrtc.so.13", opens("libnvrtc-builtins.so.13.0"))
    repaired = harness.repair(harness.wheel(harness.plugin("", "-l:libnvrtc.so.13")))
    harness.remove_work_dir()
    assert len(copies(repaired)) == 2 and call_answer(venv.install(repaired)) == 1
    (nvrtc,) = (path for path in (venv.site_packages / "demo.libs").iterdir() if "builtins" not in path.name)
    assert call_answer(venv, nvrtc) == 1


@pytest.fixture
def cudnn_wheel(harness):
    harness.library("libcublasLt.so.13", directory="cublas")
    harness.library("libcudnn_engines.so.9", opens("libcublasLt.so.13"), "-Wl,-rpath,$ORIGIN/../cublas")
    harness.library("libcudnn_graph.so.9")
    harness.library("libcudnn_ops.so.9", "", "-l:libcudnn_graph.so.9")
    harness.library("libcudnn_ops_infer.so.8")
    harness.library("libcudnn.so.9", opens("libcudnn_graph.so.9", "libcudnn_ops.so.9"))
    return harness.wheel(harness.plugin("", "-l:libcudnn.so.9", "-l:libcudnn_graph.so.9"))


def test_cudnn_comes_as_a_whole_family(harness, venv, cudnn_wheel):
    repaired = harness.repair(cudnn_wheel)
    harness.remove_work_dir()
    assert copy_stems(repaired) == ["libcublasLt", "libcudnn", "libcudnn_engines", "libcudnn_graph", "libcudnn_ops"]
    assert (call_answer(venv.install(repaired)), call_answer(venv, "demo.libs/libcudnn_engines.so.9")) == (2, 1)


def test_cudnn_is_never_completed_from_another_installation(harness, cudnn_wheel):
    (other := harness.work / "other").mkdir()
    (harness.lib / "libcudnn_ops.so.9").rename(other / "libcudnn_ops.so.9")
    harness.env = {"LD_LIBRARY_PATH": f"{harness.lib}:{other}"}
    assert (
        f"opens libcudnn_ops.so.9 at run time, but it is not in {harness.lib}"
        in harness.run_repair(cudnn_wheel, status=1).stderr
    )
    assert copies(harness.repair(cudnn_wheel, "--exclude", "libcudnn.so.9")) == []


@pytest.mark.heavy
def test_the_real_cudnn_finds_its_parts(harness, venv):
    cudnn = from_pypi("nvidia-cudnn-cu13==9.29.0.40", "libcudnn.so.9")
    source = "int cudnnGraphVersionCheck(void), cudnnOpsVersionCheck(void);"
    source += "int answer(void) { return 42 + cudnnGraphVersionCheck() + cudnnOpsVersionCheck(); }"
    report = harness.report(harness.wheel(harness.plugin(source, cudnn)), "-z1", env={"LD_LIBRARY_PATH": cudnn.parent})
    assert len(report["copied"]) == len(list(cudnn.parent.glob("libcudnn*")))
    assert any("opens libcublasLt.so.13" in warning for warning in report["warnings"])
    assert call_answer(venv.install(report["output"])) == 42


@pytest.mark.parametrize(
    ("installed", "name", "required"),
    [
        ("nvidia-cuda-runtime==13.0.96", "libcudart.so.13", "nvidia-cuda-runtime>=13.0,<14"),
        ("nvidia-cuda-runtime-cu12==12.9.79", "libcudart.so.12", "nvidia-cuda-runtime-cu12>=12.9,<13"),
        ("nvidia-cuda-runtime-cu11==11.8.89", "libcudart.so.11.0", "nvidia-cuda-runtime-cu11>=11.8,<12"),
    ],
)
def test_pip_installs_what_a_depending_wheel_needs(harness, venv, installed, name, required):
    runtime = from_pypi(installed, name)
    wheel = harness.wheel(harness.plugin(NAME_AN_ERROR, runtime, f"-Wl,-rpath,{runtime.parent}"))
    repaired = harness.repair(wheel, "--nvidia", "depend")
    assert copies(repaired) == [] and wheels.metadata(repaired).get_all("Requires-Dist") == [required]
    assert harness.repair(repaired, "--nvidia", "depend", "-w", "twice").read_bytes() == repaired.read_bytes()
    venv.install(repaired, installer="pip")
    assert str(venv.site_packages) in next(
        it for it in run("ldd", venv.site_packages / "demo/plugin.so").lines if name in it
    )
    assert call_answer(venv) == len("cudaSuccess")


def test_a_soname_that_fits_several_cudas_needs_evidence(harness):
    curand = harness.library("libcurand.so.10")
    curand.symlink_to(curand.rename(harness.lib / "libcurand.so.10.3.7.77"))
    alone = harness.plugin("", curand).read_bytes()

    def required(wheel, *flags):
        return harness.report(wheel, "--nvidia=depend", *flags)["requirements"]

    wheel = harness.wheel(files={"demo/plugin.so": alone})
    assert "--cuda-major" in harness.run_repair(wheel, "--nvidia=depend", status=1).stderr
    assert (
        required(wheel, "--cuda-major=12")
        == required(wheel, "--local-version=cu126")
        == ["nvidia-curand-cu12>=10.3.7,<11"]
    )
    cufft, nccl = (harness.library(name, directory="gone") for name in ("libcufft.so.12", "libnccl.so.2"))
    assert required(harness.wheel(harness.plugin("", cufft, nccl))) == [
        "nvidia-cufft>=12,<13",
        "nvidia-nccl-cu13>=2,<3",
    ]
    mixed = harness.wheel(harness.plugin("", cufft, harness.library("libcublas.so.11")))
    assert "libcublas.so.11, libcufft.so.12" in harness.run_repair(mixed, "--nvidia=depend", status=1).stderr


def test_inspect_reads_the_gpu_code_that_cuobjdump_sees(harness, cuda13):
    (source := harness.work / "k.cu").write_text("__global__ void fill(int *x) { *x = 1; }")
    codes = ["-gencode=arch=compute_80,code=[sm_80,compute_80]", "-gencode=arch=compute_90a,code=sm_90a"]
    run(cuda13 / "bin/nvcc", *codes, "-Xcompiler=-fPIC", "-c", source, "-o", harness.work / "k.o")
    plugin = harness.plugin("", harness.work / "k.o")
    wheel = harness.wheel(plugin)
    (found,) = harness.xbuild("inspect", "--json", wheel).json
    assert {code["name"] for code in found["gpu_code"]} == wheels.gpu_code(plugin) == {"sm_80", "sm_90a", "compute_80"}
    run("objcopy", "-Obinary", "-j.nv_fatbin", plugin, section := harness.work / "fatbin")
    assert sum(code["size"] for code in found["gpu_code"]) == section.stat().st_size - 16
    assert "sm_90a      machine code" in harness.xbuild("inspect", wheel).stdout

    start, content = plugin.read_bytes().index(section.read_bytes()), bytearray(plugin.read_bytes())
    content[start + 24 : start + 32] = b"\xff" * 8
    error = harness.xbuild("inspect", harness.wheel(files={"demo/plugin.so": bytes(content)}), status=1).stderr
    assert "demo/plugin.so" in error and "impossible size" in error
