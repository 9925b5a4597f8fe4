"""Sources, tables and values that depend on the wheel's GPU architectures."""

import ctypes
import json
import shlex
import zipfile

import pytest

from support import sdists, wheels
from support.cuda import detected_toolkit, nvcc_line
from support.projects import edit

HOPPER = """
    __global__ void fence() { asm volatile("wgmma.fence.sync.aligned;"); }
    extern "C" int on_hopper(void) { return 90; }
"""
CHOICE = """
    int on_hopper(void);
    int best(void) {
    #ifdef HAVE_HOPPER
        return on_hopper();
    #else
        return 0;
    #endif
    }
"""


@pytest.fixture
def attention(library):
    """A kernel for every GPU, one for Hopper alone, and C code that calls the second if it is there."""
    keys = """
        if.true.sources = ["choice.c", "hopper/*"]
        files."hopper/*".only-archs = "9.0a"
        defines.HAVE_HOPPER = "{{ cuda and deps.cuda.archs | only_archs('9.0a') | bool }}"
    """
    return library(keys, {"hopper/fence.cu": HOPPER, "hopper/host.c": "int on_host;", "choice.c": CHOICE})


def gencodes(line):
    return [word.removeprefix("-gencode=arch=") for word in shlex.split(line) if "code=" in word]


def test_a_hopper_kernel_is_built_only_for_a_wheel_with_hopper(xbuild, attention, cuda13, tmp_path):
    sdist = sdists.make_sdist(xbuild, attention, env={"TORCH_CUDA_ARCH_LIST": "8.0"})
    project = sdists.unpack(sdist, tmp_path / "sdist")
    for archs, code, best in [("8.0;9.0+PTX", {"sm_80", "sm_90", "sm_90a", "compute_90"}, 90), ("8.0", {"sm_80"}, 0)]:
        result = xbuild("wheel", project, f"--cuda={cuda13}", "--cuda-archs", archs)
        binary = wheels.unpack(result.lines[0], tmp_path / str(best)) / "demo/libk.so"
        assert wheels.gpu_code(binary) == code and "warning" not in result.stderr
        assert ctypes.CDLL(binary).best() == best and hasattr(ctypes.CDLL(binary), "on_host") == bool(best)
        with zipfile.ZipFile(result.lines[0]) as wheel:
            assert json.loads(wheel.read("demo-1+cu130.dist-info/xbuild.json"))["cuda_archs"] == archs

    edit(project / "choice.c", "#ifdef HAVE_HOPPER", "#if 1")
    finding = xbuild("wheel", project, f"--cuda={cuda13}", "--cuda-archs=8.0").stderr
    assert "hopper/fence.cu seems to define it, and is left out because its `only-archs`" in finding


def test_without_cuda_every_file_with_only_archs_is_left_out(xbuild, attention, tmp_path):
    binary = ctypes.CDLL(wheels.unpack(xbuild.wheel(attention, "--cpu"), tmp_path / "unpacked") / "demo/libk.so")
    assert binary.best() == 0 and not hasattr(binary, "on_host")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ('files."k.cu".only-archs = ">=8.6"', ["compute_90,code=[sm_90,compute_90]"]),
        ('files."k.cu".only-archs = [">=8.0,<9.0", "9.0a"]', ["compute_80,code=sm_80", "compute_90a,code=sm_90a"]),
        ('files."*".archs = "8.6"\nfiles."k.cu".only-archs = "8.0"', ["compute_80,code=sm_80"]),
        ('files."*".only-archs = "12.0"\nfiles."k.cu".archs = "8.6"', ["compute_86,code=sm_86"]),
        ('files."k.cu" = { only-archs = ["7.5"], if.cuda.only-archs = ["8.0"] }', ["compute_80,code=sm_80"]),
        ('nvccflags = ["-arch=sm_86"]\nfiles."k.cu".only-archs = "Ampere"', ["compute_80,code=sm_80"]),
    ],
)
def test_a_file_gets_what_it_names_of_the_wheels_list(module_xbuild, library, cuda13, keys, expected):
    line = nvcc_line(module_xbuild, library(keys), f"--cuda={cuda13}", "--cuda-archs=7.5;8.0;9.0+PTX")
    assert gencodes(line) == expected


@pytest.mark.parametrize(
    ("args", "env", "expected"),
    [
        ((), {}, "-DARCHS=8.0_12.0"),
        ((), {"CUDAARCHS": "86;90a-real"}, "-DARCHS=8.6_9.0a"),
        (("--cuda-archs=Hopper",), {"CUDAARCHS": "86"}, "-DARCHS=9.0"),
    ],
)
def test_expressions_see_the_list_whatever_chose_it(module_xbuild, library, cuda13, args, env, expected):
    keys = """
        defines.ARCHS = "{{ deps.cuda.archs | join('_') }}"
        if."'9.0' in deps.cuda.archs".defines.HOPPER = true
        [tool.xbuild.cuda]
        if."deps.cuda.major >= 13".archs = ["7.0?", "8.0", "12.0+PTX"]
    """
    words = shlex.split(nvcc_line(module_xbuild, library(keys), f"--cuda={cuda13}", *args, env=env))
    assert expected in words and ("-DHOPPER=1" in words) == expected.endswith("=9.0")


def test_an_sdist_has_the_sources_of_every_architecture(xbuild, library):
    keys = """if.cuda.sources = ["{{ 'gen/new.cu' if deps.cuda.archs | only_archs('>=9.0') else 'gen/old.cu' }}"]"""
    project = library(keys, {".gitignore": "gen/", "gen/new.cu": "", "gen/old.cu": ""})
    assert {"gen/new.cu", "gen/old.cu"} <= set(sdists.names(sdists.make_sdist(xbuild, project)))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('files."k.cu".only-archs = "sm_90a"', "write it as 9.0a"),
        ('files."k.cu".only-archs = ">=80"', "`>=80` is not a GPU architecture"),
        ('files."k.cu" = { only-archs = "8.0", archs = "8.0" }', "remove one of the two"),
        ("""files."k.cu".only-archs = "{{ deps.cuda.archs | only_archs(8.9) }}" """, "leaves `k` no sources"),
        ('files."k.cu".only-archs = "8.9"', "`only-archs` leaves `k` no sources, since the wheel is for 7.5;8.0"),
        ("""[tool.xbuild.cuda]\nif."'9.0' in deps.cuda.archs".archs = "9.0a" """, "cannot depend on it"),
    ],
)
def test_a_fault_is_refused_with_its_place(module_xbuild, library, cuda13, keys, message):
    error = module_xbuild("configure", library(keys), f"--cuda={cuda13}", status=2).stderr
    assert message in error and "pyproject.toml" in error


def test_an_architecture_that_every_source_passes_over_draws_a_warning(xbuild, library, cuda13):
    files = {"host.cu": 'extern "C" int no_kernel(void) { return 1; }'}
    project = library('files."k.cu".only-archs = ">=8.0"\nfiles."host.cu".only-archs = "9.0a"', files)
    result = xbuild("wheel", project, f"--cuda={cuda13}", "--cuda-archs=7.5;9.0")
    assert "no code for 7.5, which no `only-archs` names" in result.stderr


def test_an_architecture_from_cudaflags_that_a_file_misses_draws_a_warning(module_xbuild, library, cuda13):
    args = ("build", library('files."k.cu".only-archs = ">=8.0"'), "--dry-run", f"--cuda={cuda13}", "--cuda-archs=8.0")
    assert "does not reach files with `only-archs`" in module_xbuild(*args, env={"CUDAFLAGS": "-arch=sm_90"}).stderr


def test_an_optional_architecture_is_built_where_the_toolkit_has_it(module_xbuild, cuda12, cuda13):
    def chosen(toolkit, archs):
        return detected_toolkit(module_xbuild, f"--cuda={toolkit}", "--cuda-archs", archs)["architectures"]["list"]

    assert chosen(cuda12, "7.0?;9.0;11.0+PTX?") == "7.0;9.0+PTX"
    assert chosen(cuda13, "7.0?;9.0;11.0+PTX?") == "9.0;11.0+PTX"
    assert "write `11.0?`" in module_xbuild("detect", f"--cuda={cuda12}", "--cuda-archs=9.0;11.0", status=2).stderr
    assert "cannot build" in module_xbuild("detect", f"--cuda={cuda12}", "--cuda-archs=11.0?", status=2).stderr
