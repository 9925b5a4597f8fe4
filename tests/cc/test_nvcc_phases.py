"""`xbuild cc nvcc` runs nvcc's phases itself. Each command has the object, depfile and messages of the plain one."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.commands import run
from support.cuda import EVERY_KIND, WITH_CUB, phases
from support.projects import edit
from support.tiers import heavy

TWO_ARCHS = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=[sm_90,compute_90]"
KERNEL = """
    __global__ void fill(int *out) {
        *out = 1;
    }
    int launch() { fill<<<1, 1>>>(nullptr); return 0; }
"""
ALWAYS = {"fatbinary", "assemble"}
# With two jobs, cicc starts before cudafe++ has chosen the module id.
TWO_JOBS = {"MAX_JOBS": "2"}


def command(toolkit, flags="-arch=sm_80"):
    return f"{toolkit}/bin/nvcc --objdir-as-tempdir --frandom-seed=k -Xcompiler -fPIC -O2 -MD -c k.cu -o k.o {flags}"


# Each with the phases that are never restored. Line tables hold the source's time, and debug information its lines.
FLAGS = {
    TWO_ARCHS: ALWAYS,
    "-arch=sm_80 -rdc=true": ALWAYS,
    "-arch=sm_80 -lineinfo": ALWAYS | {"ptxas sm_80"},
    "-arch=sm_80 -G -g": {"ptxas sm_80", "fatbinary", "host code"},
    "-arch=sm_80 -dlto -rdc=true": ALWAYS,
    "-gencode arch=compute_80,code=lto_80 -rdc=true": ALWAYS,
    "-arch=sm_90a": ALWAYS,
    "-arch=sm_80 -Xfatbin -compress-all --use_fast_math --threads 2": ALWAYS,
}
CASES = [(toolkit, flags) for toolkit in ["cuda13", "cuda12"] for flags in FLAGS]


@pytest.mark.parametrize(("toolkit", "flags"), [*CASES[:3], *heavy(*CASES[3:])])
def test_the_object_is_nvccs_own(cc, make_project, request, toolkit, flags):
    project = make_project({"k.cu": EVERY_KIND})
    nvcc = command(request.getfixturevalue(toolkit), f"--extended-lambda {flags}")
    assert cc.checked(nvcc, project, TWO_JOBS) == "ran", cc.reason
    assert "cudafe++" in phases(cc.entry, "ran")
    assert not any(name.endswith("again") for name in phases(cc.entry, "ran"))

    # No phase sees a comment, so now they are all restored.
    edit(project / "k.cu", "int launches;", "int launches; // How many.")
    assert cc.checked(nvcc, project, TWO_JOBS) == "ran", cc.reason
    assert phases(cc.entry, "ran") == FLAGS[flags]


@pytest.mark.parametrize("toolkit", heavy("cuda13", "cuda12"))
def test_cub_gives_nvccs_own_object(cc, make_project, request, toolkit):
    project = make_project({"k.cu": WITH_CUB})
    nvcc = command(request.getfixturevalue(toolkit), TWO_ARCHS)
    assert cc.checked(nvcc, project, TWO_JOBS) == "ran", cc.reason
    edit(project / "k.cu", "x[threadIdx.x]", "x[threadIdx.x] + 1")
    assert cc.checked(nvcc, project, TWO_JOBS) == "ran", cc.reason
    assert "host code" in phases(cc.entry, "cached")


def test_only_what_an_edit_reaches_runs_again(cc, make_project, cuda13):
    project = make_project({"k.cu": KERNEL})
    # Without the flag, the temporary files have a directory of their own.
    nvcc = command(cuda13).replace("--objdir-as-tempdir", "")
    front_ends = {"cudafe++", "cicc compute_80"}
    cc(nvcc, project)
    (project / "k.o").unlink()

    edit(project / "k.cu", "*out = 1;", "*out = 2;\n\n out[1] = 3;")
    cc.checked(nvcc, project)
    assert phases(cc.entry, "ran") == ALWAYS | front_ends | {"ptxas sm_80"}

    edit(project / "k.cu", "return 0", "return 1")
    cc.checked(nvcc, project)
    assert phases(cc.entry, "ran") == ALWAYS | front_ends | {"host code"}


def test_a_new_architecture_reuses_the_others(cc, make_project, cuda13):
    project = make_project({"k.cu": KERNEL})
    cc(command(cuda13, "-gencode arch=compute_80,code=sm_80"), project)
    (project / "k.o").unlink()
    cc.checked(command(cuda13, TWO_ARCHS), project)
    assert phases(cc.entry, "cached") == {"cicc compute_80", "ptxas sm_80"}


@pytest.mark.parametrize(
    ("host_code", "flags"),
    [
        ("int line() { return __builtin_LINE(); }", ""),
        ("int unused(int a) { return a < 0u; }", "-Xcompiler -Wall,-Wextra -Xcudafe --diag_suppress=186"),
    ],
    ids=["builtin", "warning"],
)
def test_host_code_that_knows_its_line_is_compiled_again_when_it_moves(cc, make_project, cuda13, host_code, flags):
    project = make_project({"k.cu": KERNEL + "    " + host_code})
    nvcc = command(cuda13, f"-arch=compute_80 {flags}")
    cc(nvcc, project)
    (project / "k.o").unlink()
    edit(project / "k.cu", "*out = 1;", "*out = 1;\n out[1] = 3;")
    cc.checked(nvcc, project)
    assert "host code" in phases(cc.entry, "ran")


def test_host_code_that_knows_its_file_is_not_shared_with_another(cc, make_project, cuda13):
    source = "const char *file() { return __builtin_FILE(); }"
    project = make_project({"a/k.cu": source, "b/k.cu": source})
    for name in ["a/k", "b/k"]:
        cc.checked(command(cuda13, "-arch=compute_80").replace("k.cu -o k.o", f"{name}.cu -o {name}.o"), project)


@pytest.mark.parametrize(
    ("flags", "before", "after"),
    [("-Werror", "#pragma GCC system_header", ""), ("-Wall", "// old", "// new")],
    ids=["no longer a system header", "comment in a quoted line"],
)
def test_a_warning_of_the_host_compiler_follows_an_edit(cc, make_project, cuda13, flags, before, after):
    code = "inline int less(int a, unsigned b) { return a < b; }"
    project = make_project({"k.cu": '#include "h.h"', "h.h": f"{before}\n{code}" if after == "" else code + before})
    nvcc = command(cuda13, f"-arch=compute_80 -Xcompiler -Wsign-compare,{flags}")
    cc(nvcc, project)
    edit(project / "h.h", before, after)
    (project / "k.o").unlink()
    cc.checked(nvcc, project)


@pytest.mark.heavy
def test_line_tables_name_the_directory_as_it_is_spelled(cc, make_project, cuda13, tmp_path):
    project = make_project({"k.cu": KERNEL})
    for link in [tmp_path / "one", tmp_path / "other"]:
        link.symlink_to(project)
        cc.checked(command(cuda13, "-arch=compute_80 -lineinfo"), link, {"PWD": link})


@pytest.mark.heavy
def test_two_commands_for_one_object_do_not_spoil_the_cache(cc, make_project, cuda13):
    project = make_project({"k.cu": KERNEL.replace("return 0", "return VALUE")})
    commands = [command(cuda13, f"-arch=compute_80 -DVALUE={value}") for value in [1, 2]]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda it: run(*cc.words, *it.split(), cwd=project, env=cc.xbuild.env), commands))
    edit(project / "k.cu", "VALUE; }", "VALUE; } // Only the phases are in the cache now.")
    (project / "k.o").unlink()
    for it in commands:
        cc.checked(it, project)
        assert phases(cc.entry, "ran") == ALWAYS


def test_no_cache_drops_the_phases(cc, make_project, cuda13):
    project = make_project({"k.cu": KERNEL})
    for env in [{}, {"XBUILD_CC_NO_CACHE": "1"}, {}]:
        cc(command(cuda13), project, env)
    assert phases(cc.entry, "cached") == set()


def test_front_ends_that_choose_different_module_ids_give_nvccs_own_object(cc, make_project, cuda13):
    # The id holds the name of the first external definition.
    first = "#ifdef __CUDA_ARCH__\nint on_device() { return 1; }\n#else\nint on_host() { return 1; }\n#endif\n"
    project = make_project({"k.cu": first + EVERY_KIND})
    cc.checked(command(cuda13, f"--extended-lambda -t2 {TWO_ARCHS}"), project)
    # Whether cicc starts early depends on timing, but a result in the cache is always taken early.
    assert "cudafe++" in phases(cc.entry, "ran")
    edit(project / "k.cu", "on_host", "on_the_host")
    cc.checked(command(cuda13, f"--extended-lambda -t2 {TWO_ARCHS}"), project)
    assert any(name.endswith("again") for name in phases(cc.entry, "ran"))


@pytest.mark.parametrize(
    "fault",
    [
        "#warning careful\n__global__ void warns() { int unused; }",
        '#include "missing.h"',
        "int wrong = ;",
        "#ifdef __CUDA_ARCH__\n#error on the device\n#endif",
        '__global__ void bad() { asm("no such instruction;"); }',
        'void bad() { asm("no such instruction"); }',
    ],
    ids=["warnings", "preprocessor", "front end", "device pass", "ptxas", "assembler"],
)
def test_messages_and_status_are_nvccs_own(cc, make_project, cuda13, fault):
    project = make_project({"k.cu": f"{fault}\n{KERNEL}"})
    cc.checked(command(cuda13, "-arch=sm_80 -Xcompiler -pipe"), project, TWO_JOBS)
    assert cc.entry["phases"]


def test_the_depfile_is_nvccs_own(cc, make_project, cuda13):
    files = {
        "k.cu": """
            #ifdef __CUDA_ARCH__
            #include "the device.h"
            #else
            #include "./sys/../hôte#.h"
            #endif
            #include "pragma.h"
            #include <system.h>
            #line 40 "not listed.cu"
            int first;
            #line 1 "template.in"
            int value;
        """,
        "pragma.h": '#pragma GCC system_header\n#include "below.h"\n',
        "sys/system.h": "",
    }
    project = make_project(files | dict.fromkeys(["the device.h", "hôte#.h", "below.h"], ""))
    for flags in ["-MD -MT 'the target'", "-MMD -MP -MF other.d", "-MD --threads 2"]:
        cc.checked(command(cuda13, "-arch=compute_80 -isystem sys").replace("-MD", flags), project)
        assert cc.entry["phases"]


def test_a_command_that_is_not_understood_runs_whole_and_leaves_nothing(cc, make_project, cuda13, tmp_path):
    project = make_project({"k.cu": '#include "back\\slash.h"\n' + KERNEL, "back\\slash.h": ""})
    (tmp_path / "temporary").mkdir()
    cc([cuda13 / "bin/nvcc", "-c", "k.cu"], project, {"TMPDIR": tmp_path / "temporary"})
    assert "a header's name" in cc.entry["ran_whole"]
    assert (project / "k.o").exists()
    assert os.listdir(tmp_path / "temporary") == []


@pytest.mark.parametrize("env", [{"MAX_JOBS": "1"}, {"MAKELEVEL": "1", "MAKEFLAGS": "k"}], ids=["MAX_JOBS", "make"])
def test_a_serial_build_gets_one_phase_at_a_time(cc, make_project, cuda13, env):
    # Side by side, the device's pass would be preprocessed before cudafe++ has run.
    cc(command(cuda13, TWO_ARCHS), make_project({"k.cu": KERNEL}), env)
    assert [phase["label"] for phase in cc.entry["phases"]][:6] == [
        "preprocess compute_90",
        "preprocess host",
        "cudafe++",
        "cicc compute_90",
        "host code",
        "preprocess compute_80",
    ]
