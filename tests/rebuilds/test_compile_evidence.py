"""Compiles that read or write more than their depfile shows."""

import os
import shutil

import pytest

from support import calc, wheels
from support.builds import steps_run
from support.commands import clean_env, run
from support.projects import edit, write_files

COMPUTED = """
#define NAME "extra.h"
#if __has_include(NAME)
int right(void) { return 9; }
#else
int right(void) { return 2; }
#endif
"""
EMBEDS = r"""
#define EMBED(name) __asm__(".data\n.hidden table\ntable: .incbin \"" name "\"\n.text")
EMBED("table.bin");
extern char table[];
int right(void) { return table[0]; }
"""
FROM_FLAGS = {"native/right.c": "int right(void) { return RIGHT; }"}
FROM_SYSTEM = {"native/right.c": "#include <v.h>\nint right(void) { return V; }", "system/v.h": "#define V 2"}

# The files of a project that answers 42, its CFLAGS, and the files that make it answer 49.
CHANGES = {
    "a computed test": ({"native/right.c": COMPUTED}, "", {"include/extra.h": ""}),
    "a computed test in a define": (
        {"native/right.c": COMPUTED.replace("__has_include(NAME)", "HAVE")},
        "'-DHAVE=__has_include(NAME)'",
        {"native/extra.h": ""},
    ),
    "a computed incbin": ({"native/right.c": EMBEDS, "table.bin": b"\2"}, "", {"table.bin": b"\x09"}),
    "a nested response file": (
        FROM_FLAGS | {"outer": "@inner", "inner": "-DRIGHT=2"},
        "@outer",
        {"inner": "-DRIGHT=9"},
    ),
    "-MMD": (FROM_SYSTEM, "-MMD -MP -isystem system", {"system/v.h": "#define V 9"}),
    "-iwithprefix": (
        FROM_SYSTEM | {"early/other.h": ""},
        "-iprefix ./ -iwithprefixbefore early -iwithprefix system",
        {"early/v.h": "#define V 9"},
    ),
}


def binary(wheel):
    return wheels.read(wheel, wheels.payload(wheel)[1])


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_seen_and_a_clone_still_shares_the_result(xbuild, tmp_path, venv, name):
    files, flags, change = CHANGES[name]
    env = {"CFLAGS": flags}
    project = calc.create(tmp_path / "calc", files)
    xbuild("build", project, env=env)
    clone = calc.create(tmp_path / "deeper/clone", files)
    assert steps_run(xbuild, project, env=env) == steps_run(xbuild, clone, env=env) == []
    write_files(project, change)
    assert calc.answer(venv, xbuild.wheel(project, env=env)) == 49


def test_a_computed_test_is_answered_by_a_new_include_directory_and_never_by_guessing(xbuild, tmp_path, venv):
    project = calc.create(tmp_path / "calc", {"native/right.c": COMPUTED, "more/extra.h": ""})
    xbuild("build", project)
    edit(project / "pyproject.toml", '"first"', '"first", "more"')
    assert calc.answer(venv, xbuild.wheel(project)) == 49

    unobserved = {"XBUILD_OBSERVE": "0", "CFLAGS": "-O1"}
    xbuild("build", project, env=unobserved)
    assert calc.labels(xbuild("build", project, "--json", env=unobserved)) == ["native/right.c"]


def test_the_files_and_variables_of_a_wrapper_script_count(xbuild, tmp_path, venv):
    project = calc.create(tmp_path / "calc", FROM_FLAGS | {"value": "2"})
    env = {"CC": calc.compiler_wrapper(tmp_path / "cc", before='set -- "$@" "-DRIGHT=$(cat value)$MORE"')}
    xbuild("build", project, env=env)
    assert steps_run(xbuild, project, env=env) == []
    write_files(project, {"value": "9"})
    assert calc.answer(venv, xbuild.wheel(project, env=env)) == 49
    assert calc.answer(venv, xbuild.wheel(project, env=env | {"MORE": "+1"})) == 50

    other = write_files(tmp_path / "bin", {"cat": "#!/bin/sh\necho 20\n"})
    (other / "cat").chmod(0o755)
    assert calc.answer(venv, xbuild.wheel(project, env=env | {"PATH": f"{other}:{clean_env()['PATH']}"})) == 60
    assert "do not go through" in xbuild("build", project, "--launcher", "ccache", env=env).stderr


@pytest.mark.parametrize("way", ["CFLAGS", "C_INCLUDE_PATH"])
def test_a_system_directory_behind_a_link_that_is_pointed_elsewhere(xbuild, tmp_path, venv, way):
    write_files(tmp_path, {"1/v.h": "#define V 2", "2/v.h": "#define V 9"})
    project = calc.create(tmp_path / "calc", FROM_SYSTEM)
    link = tmp_path / "current"
    env = {way: f"-isystem {link}" if way == "CFLAGS" else link}
    for version, answer in [("1", 42), ("2", 49)]:
        link.unlink(missing_ok=True)
        link.symlink_to(version)
        assert calc.answer(venv, xbuild.wheel(project, env=env)) == answer


def test_a_precompiled_header_of_the_users_counts(xbuild, tmp_path, venv):
    project = calc.create(tmp_path / "calc")
    xbuild("build", project)
    for value in [50, 60]:
        write_files(tmp_path, {"other.h": f"#define LEFT {value}"})
        flags = ["-O3", "-DNDEBUG", "-fPIC", "-pthread"]
        run("gcc", *flags, tmp_path / "other.h", "-o", project / "include/left.h.gch")
        assert calc.answer(venv, xbuild.wheel(project)) == value + 2


def test_the_date_in_a_define_and_the_time_of_a_file_count(xbuild, tmp_path):
    files = {"native/date.c": "const char *built = WHEN;", "native/stamp.c": "const char *saved = __TIMESTAMP__;"}
    project = calc.create(tmp_path / "calc", files)
    env = {"CFLAGS": "-DWHEN=__DATE__", "TZ": "UTC"}
    xbuild("build", project, env=env)
    env["SOURCE_DATE_EPOCH"] = "1700000000"
    assert b"Nov 14 2023" in binary(xbuild.wheel(project, env=env))
    os.utime(project / "native/stamp.c", (1e9, 1e9))
    assert calc.labels(xbuild("build", project, "--json", env=env)) == ["native/stamp.c"]
    assert b"01:46:40 2001" in binary(xbuild.wheel(project, env=env))


def test_a_new_profile_is_used(xbuild, tmp_path, venv):
    project = calc.create(tmp_path / "calc")
    generate = f"-fprofile-generate={tmp_path}/profile"
    instrumented = xbuild.wheel(project, "--out", tmp_path / "out", env={"CFLAGS": generate, "LDFLAGS": generate})
    env = {"CFLAGS": f"-fprofile-use={tmp_path}/profile -Wno-missing-profile"}
    xbuild("build", project, env=env)
    for _ in range(2):
        assert steps_run(xbuild, project, env=env) == []
        assert calc.answer(venv, instrumented) == 42
        assert len(calc.labels(xbuild("build", project, "--json", env=env))) == 3


def test_side_outputs_come_back_from_the_cache_and_go_with_their_flag(xbuild, tmp_path):
    project = calc.create(tmp_path / "calc")
    env = {"CFLAGS": "--coverage -g -gsplit-dwarf -fstack-usage", "LDFLAGS": "--coverage"}

    def beside_object():
        return sorted(path.suffix for path in project.glob("build/xbuild/*/objects/*/native/left.*"))

    xbuild("build", project, env=env)
    shutil.rmtree(project / "build")
    assert steps_run(xbuild, project, env=env) == []
    assert beside_object() == [".dwo", ".gcno", ".o", ".su"]
    xbuild("build", project)
    assert beside_object() == [".d", ".o"]


def test_nvccs_variables_and_option_files_count(xbuild, tmp_path, cuda13):
    files = {"native/k.cu": "__global__ void k(float *p) { *p = *p * p[1] + p[2]; }", "options": "-O3"}
    project = calc.create(tmp_path / "calc", files)
    edit(project / "pyproject.toml", '"native/*.c"', '"native/*.c*"')
    flags = [f"--cuda={cuda13}", "--cuda-archs=9.0"]
    env = {"PTXAS_FLAGS": "--options-file options"}
    plain = binary(xbuild.wheel(project, *flags))
    assert "native/k.cu" in steps_run(xbuild, project, *flags, env=env)
    assert steps_run(xbuild, project, *flags, env=env) == []
    write_files(project, {"options": "-O0"})
    assert binary(xbuild.wheel(project, *flags, env=env)) != plain


@pytest.mark.parametrize(
    ("module", "hidden", "shadow"),
    [
        ("lib.value", "include/lib/value.pxd", "first/lib/value/__init__.pxd"),
        ("value", "include/value/__init__.pxd", "first/value.pxd"),
    ],
)
def test_new_cython_declarations_that_hide_others_are_used(xbuild, tmp_path, venv, module, hidden, shadow):
    files = {
        "native/core.pyx": f"from {module} cimport VALUE\ndef answer():\n    return VALUE\n",
        hidden: "cdef enum:\n    VALUE = 42\n",
        "first/lib/value/other.txt": "",
    }
    project = calc.create(tmp_path / "calc", files)
    edit(project / "pyproject.toml", "native/*.c", "native/core.pyx")
    env = {"CFLAGS": "-O0"}
    xbuild("build", project, env=env)
    write_files(project, {shadow: "cdef enum:\n    VALUE = 49\n"})
    assert calc.answer(venv, xbuild.wheel(project, env=env)) == 49
