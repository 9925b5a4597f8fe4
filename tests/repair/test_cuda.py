"""NVIDIA's libraries, copied or required, and the GPU code that `inspect` finds."""

import shutil

import pytest

from support import installs, wheels
from support.commands import run
from support.repairs import call, copies, stems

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
def test_nvrtc_compiles_a_kernel_whether_copied_or_required(shop, make_venv, requirement, name):
    nvrtc = from_pypi(requirement, name)
    shutil.copytree(nvrtc.parent, shop.lib, dirs_exist_ok=True)
    wheel = shop.wheel(shop.plugin(COMPILE_A_KERNEL, f"-l:{name}"))
    bundled = shop.repair(wheel)
    shop.tear_down()
    assert len(copies(bundled)) == 2 and call(make_venv().install(bundled)) == 42
    depending = shop.repair(wheel, "--nvidia=depend", "-w", "depend", env={"LD_LIBRARY_PATH": nvrtc.parent})
    assert copies(depending) == [] and call(make_venv().install(depending, requirement)) == 42


def test_nvrtcs_builtins_come_along_under_their_own_name(shop, venv):
    for version in ("13.0", "13.1"):
        shop.library(f"libnvrtc-builtins.so.{version}")
    shop.library("libnvrtc.so.13", opens("libnvrtc-builtins.so.13.0"))
    repaired = shop.repair(shop.wheel(shop.plugin("", "-l:libnvrtc.so.13")))
    shop.tear_down()
    assert len(copies(repaired)) == 2 and call(venv.install(repaired)) == 1
    (nvrtc,) = (path for path in (venv.site_packages / "demo.libs").iterdir() if "builtins" not in path.name)
    assert call(venv, nvrtc) == 1


@pytest.fixture
def cudnn_wheel(shop):
    shop.library("libcublasLt.so.13", directory="cublas")
    shop.library("libcudnn_engines.so.9", opens("libcublasLt.so.13"), "-Wl,-rpath,$ORIGIN/../cublas")
    shop.library("libcudnn_graph.so.9")
    shop.library("libcudnn_ops.so.9", "", "-l:libcudnn_graph.so.9")
    shop.library("libcudnn_ops_infer.so.8")
    shop.library("libcudnn.so.9", opens("libcudnn_graph.so.9", "libcudnn_ops.so.9"))
    return shop.wheel(shop.plugin("", "-l:libcudnn.so.9", "-l:libcudnn_graph.so.9"))


def test_cudnn_comes_as_a_whole_family(shop, venv, cudnn_wheel):
    repaired = shop.repair(cudnn_wheel)
    shop.tear_down()
    assert stems(repaired) == ["libcublasLt", "libcudnn", "libcudnn_engines", "libcudnn_graph", "libcudnn_ops"]
    assert (call(venv.install(repaired)), call(venv, "demo.libs/libcudnn_engines.so.9")) == (2, 1)


def test_cudnn_is_never_completed_from_another_installation(shop, cudnn_wheel):
    (other := shop.work / "other").mkdir()
    (shop.lib / "libcudnn_ops.so.9").rename(other / "libcudnn_ops.so.9")
    shop.env = {"LD_LIBRARY_PATH": f"{shop.lib}:{other}"}
    assert (
        f"opens libcudnn_ops.so.9 at run time, but it is not in {shop.lib}"
        in shop.try_repair(cudnn_wheel, status=1).stderr
    )
    assert copies(shop.repair(cudnn_wheel, "--exclude", "libcudnn.so.9")) == []


@pytest.mark.heavy
def test_the_real_cudnn_finds_its_parts(shop, venv):
    cudnn = from_pypi("nvidia-cudnn-cu13==9.29.0.40", "libcudnn.so.9")
    source = "int cudnnGraphVersionCheck(void), cudnnOpsVersionCheck(void);"
    source += "int answer(void) { return 42 + cudnnGraphVersionCheck() + cudnnOpsVersionCheck(); }"
    report = shop.report(shop.wheel(shop.plugin(source, cudnn)), "-z1", env={"LD_LIBRARY_PATH": cudnn.parent})
    assert len(report["copied"]) == len(list(cudnn.parent.glob("libcudnn*")))
    assert any("opens libcublasLt.so.13" in warning for warning in report["warnings"])
    assert call(venv.install(report["output"])) == 42


@pytest.mark.parametrize(
    ("installed", "name", "required"),
    [
        ("nvidia-cuda-runtime==13.0.96", "libcudart.so.13", "nvidia-cuda-runtime>=13.0,<14"),
        ("nvidia-cuda-runtime-cu12==12.9.79", "libcudart.so.12", "nvidia-cuda-runtime-cu12>=12.9,<13"),
        ("nvidia-cuda-runtime-cu11==11.8.89", "libcudart.so.11.0", "nvidia-cuda-runtime-cu11>=11.8,<12"),
    ],
)
def test_pip_installs_what_a_depending_wheel_needs(shop, venv, installed, name, required):
    runtime = from_pypi(installed, name)
    wheel = shop.wheel(shop.plugin(NAME_AN_ERROR, runtime, f"-Wl,-rpath,{runtime.parent}"))
    repaired = shop.repair(wheel, "--nvidia", "depend")
    assert copies(repaired) == [] and wheels.metadata(repaired).get_all("Requires-Dist") == [required]
    assert shop.repair(repaired, "--nvidia", "depend", "-w", "twice").read_bytes() == repaired.read_bytes()
    venv.install(repaired, installer="pip")
    assert str(venv.site_packages) in next(
        it for it in run("ldd", venv.site_packages / "demo/plugin.so").lines if name in it
    )
    assert call(venv) == len("cudaSuccess")


def test_a_soname_that_fits_several_cudas_needs_evidence(shop):
    curand = shop.library("libcurand.so.10")
    curand.symlink_to(curand.rename(shop.lib / "libcurand.so.10.3.7.77"))
    alone = shop.plugin("", curand).read_bytes()

    def required(wheel, *flags):
        return shop.report(wheel, "--nvidia=depend", *flags)["requirements"]

    wheel = shop.wheel(files={"demo/plugin.so": alone})
    assert "--cuda-major" in shop.try_repair(wheel, "--nvidia=depend", status=1).stderr
    assert (
        required(wheel, "--cuda-major=12")
        == required(wheel, "--local-version=cu126")
        == ["nvidia-curand-cu12>=10.3.7,<11"]
    )
    cufft, nccl = (shop.library(name, directory="gone") for name in ("libcufft.so.12", "libnccl.so.2"))
    assert required(shop.wheel(shop.plugin("", cufft, nccl))) == ["nvidia-cufft>=12,<13", "nvidia-nccl-cu13>=2,<3"]
    mixed = shop.wheel(shop.plugin("", cufft, shop.library("libcublas.so.11")))
    assert "libcublas.so.11, libcufft.so.12" in shop.try_repair(mixed, "--nvidia=depend", status=1).stderr


def test_inspect_reads_the_gpu_code_that_cuobjdump_sees(shop, cuda13):
    (source := shop.work / "k.cu").write_text("__global__ void fill(int *x) { *x = 1; }")
    codes = ["-gencode=arch=compute_80,code=[sm_80,compute_80]", "-gencode=arch=compute_90a,code=sm_90a"]
    run(cuda13 / "bin/nvcc", *codes, "-Xcompiler=-fPIC", "-c", source, "-o", shop.work / "k.o")
    plugin = shop.plugin("", shop.work / "k.o")
    wheel = shop.wheel(plugin)
    (found,) = shop.xbuild("inspect", "--json", wheel).json
    assert {code["name"] for code in found["gpu_code"]} == wheels.gpu_code(plugin) == {"sm_80", "sm_90a", "compute_80"}
    run("objcopy", "-Obinary", "-j.nv_fatbin", plugin, section := shop.work / "fatbin")
    assert sum(code["size"] for code in found["gpu_code"]) == section.stat().st_size - 16
    assert "sm_90a      machine code" in shop.xbuild("inspect", wheel).stdout

    start, content = plugin.read_bytes().index(section.read_bytes()), bytearray(plugin.read_bytes())
    content[start + 24 : start + 32] = b"\xff" * 8
    error = shop.xbuild("inspect", shop.wheel(files={"demo/plugin.so": bytes(content)}), status=1).stderr
    assert "demo/plugin.so" in error and "impossible size" in error
