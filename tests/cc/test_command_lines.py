"""A miss and a hit of `xbuild cc` have the effects of the plain command, in this checkout and in another."""

import os
import pty
import shutil
import subprocess

import pytest

from support.commands import clean_env, run
from support.toolchains import script

FILES = {
    "src/a.c": """
        #include <stdio.h>
        #include "near.h"
        #include "../include/up.h"
        #include <far $#.h>
        #include <vendor.h>
        int answer(void) { int unused; return NEAR + UP + FAR + VENDOR; }
    """,
    "src/b.cc": '#include <cstddef>\n#include "near.h"\nnamespace { int f() { return NEAR; } }\nint g = f();',
    "src/c.S": '#include "near.h"\n.long NEAR',
    "src/bad.c": "int f(void) { return missing; }",
    "src/near.h": "#define NEAR 1\n#ifndef __ASSEMBLER__\nstatic int unused(void) { return 0; }\n#endif",
    "include/up.h": "#pragma once\n#define UP 2",
    "include/far $#.h": '#include "up.h"\n#define FAR 3',
    "include/forced.h": "int forced = 5;",
    "vendor/vendor.h": "#define VENDOR 4",
    "out/.keep": "",
    "flags.rsp": "-O1 '-DTEXT=\"a b\"' @more.rsp",
    "more.rsp": "-Wall\r\n-c",
}
SEARCH = "-I{0}/include -isystem {0}/vendor"

# `{0}` is the checkout. Each is cached, and shared with another checkout.
SHARED = [
    "-c {0}/src/a.c",
    "-c src/a.c -o out/a.o -O2 -Wall -fPIC -std=c11 -D A=1 -UB -pthread",
    "-c {0}/src/a.c -oout/a.o -Wall -fdiagnostics-color=always",
    "-c {0}/src/a.c -o out/a.c.o -MD",
    "-c ./src/a.c -o ./out/a.o -MMD -MP",
    "-c {0}/src/a.c -o {0}/out/a.o -MD -MP -MT 'out/a $(b).o' -MF {0}/out/a.dep",
    "-c {0}/src/a.c -MMD -MQ 'a $.o' -MT ./b -MQ c -MT " + "long" * 20 + " -MFout/x.d",
    "-c {0}/src/a.c -o out/z.o -Wp,-MD,out/w.d",
    "-c {0}/src/a.c -o out/z.o -Wp,-MMD,out/w.d -MT z -Wp,-D_FORTIFY_SOURCE=2 -O1",
    "-c {0}/src/a.c -MD -include {0}/include/forced.h -iquote {0}/vendor/ -idirafter {0}/missing",
    "-c {0}/src/a.c -MD -include forced.h -I. -I/usr/include",
    "-c {0}/src/a.c -g -ffile-prefix-map={0}=.",
    "-c {0}/src/a.c -g -g0",
    "-c {0}/src/a.c -march=native",
    "@flags.rsp {0}/src/a.c -MD",
    "-c {0}/src/b.cc -MD -std=c++17",
    "-x c++ -c {0}/src/a.c",
    "-c {0}/src/c.S -MD",
]
# Each is cached, but its object names the checkout.
LOCAL = [
    "-c src/a.c -g",
    "-c {0}/src/a.c -g -fmacro-prefix-map={0}=.",
    "-c {0}/src/a.c -g -gz -O2",
    "-c {0}/src/a.c -fsanitize=address",
    "-c {0}/src/c.S -g",
]
UNCACHED = [
    "-c src/bad.c",
    "-c src/missing.c",
    "-c src/a.c -o missing/a.o",
    "-c src/a.c -o /dev/null",
    "-c src/a.c -fno-such-flag",
    "-c src/a.c -MF a.d",
    "-c src/a.c -Iflags.rsp",
    "-c src/a.c --coverage -frandom-seed=1",
    "-c src/a.c -g -gsplit-dwarf",
    "-c src/a.c -fstack-usage",
    "-c src/a.c src/b.cc",
    "-c -x c -",
    "-E src/a.c",
    "-S src/a.c",
    "-MM src/a.c",
    "-shared -fPIC src/a.c",
    "--version",
]
CLANG = ["-c src/bad.c", "-c src/a.c -g -grecord-gcc-switches", "-c src/a.c -MJ a.json"]

compilers = pytest.mark.parametrize("compiler", ["gcc", "clang"])


def command(compiler, flags, checkout):
    return f"{compiler} {flags} {SEARCH}".format(f"'{checkout}'")


@pytest.fixture
def checkouts(make_project):
    return make_project(FILES, "one"), make_project(FILES, "another checkout with a longer name")


@compilers
@pytest.mark.parametrize("flags", SHARED + LOCAL)
def test_a_cached_command_has_the_plain_ones_effects(cc, checkouts, compiler, flags):
    first, second = checkouts
    assert cc.checked(command(compiler, flags, first), first, times=2) == "ran cached", cc.reason
    assert cc.checked(command(compiler, flags, second), second) == ("cached" if flags in SHARED else "ran")


@pytest.mark.parametrize(("compiler", "flags"), [*(("gcc", it) for it in UNCACHED), *(("clang", it) for it in CLANG)])
def test_any_other_command_just_runs(cc, make_project, compiler, flags):
    project = make_project(FILES)
    assert cc.checked(command(compiler, flags, project), project) == "uncached"


@compilers
def test_a_hit_names_its_own_outputs(cc, checkouts, compiler):
    project = checkouts[0]
    outcomes = [
        cc.checked(command(compiler, f"-c src/a.c -MD -o '{name}'", project), project)
        for name in ["a.o", "out/" + "b" * 70 + ".o", "./out/c $#.o"]
    ]
    assert outcomes == ["ran", "cached", "cached"]


def test_a_response_file_counts_by_its_content(cc, checkouts):
    project = checkouts[0]
    words = command("gcc", "@flags.rsp src/a.c", project)
    assert cc.checked(words, project) == "ran"
    (project / "more.rsp").write_text("-c -Danswer=other")
    assert cc.checked(words, project) == "ran"
    (project / "more.rsp").write_text("@flags.rsp")
    assert cc.checked(words, project) == "uncached"


def test_a_wrapper_script_is_not_trusted(cc, checkouts, tmp_path):
    project = checkouts[0]
    wrapper = script(tmp_path / "bin/gcc", 'exec /usr/bin/gcc $EXTRA "$@"')
    for extra in ["-O0", "-O2"]:
        assert cc.checked(command(wrapper, "-c src/a.c", project), project, {"EXTRA": extra}) == "uncached"
    assert "script" in cc.reason


def test_a_variable_that_asks_for_a_depfile_gets_one(cc, checkouts):
    project = checkouts[0]
    words = command("gcc", "-c src/a.c", project)
    assert cc.checked(words, project) == "ran"
    assert cc.checked(words, project, {"DEPENDENCIES_OUTPUT": "a.deps"}) == "uncached"


def on_a_terminal(words, cwd, env):
    """What a command prints when its standard error is a terminal."""
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        subprocess.run(words, cwd=cwd, env=clean_env(env), stdin=subprocess.DEVNULL, stderr=theirs, check=True)
        os.write(theirs, b"end")
        printed = b""
        while not printed.endswith(b"end"):
            printed += terminal.read(4096)
    os.close(theirs)
    return printed


@compilers
def test_warnings_have_colour_on_a_terminal_and_none_elsewhere(cc, checkouts, compiler):
    project = checkouts[0]
    env = {"TERM": "xterm"}
    words = [compiler, "-Wall", "-c", "src/a.c", "-Iinclude", "-Ivendor"]
    expected = on_a_terminal(words, project, env)
    assert b"\x1b[" in expected
    assert [on_a_terminal([*cc.words, *words], project, cc.env | env) for _ in range(2)] == [expected] * 2
    assert cc.outcomes() == ["cached", "ran"]
    (project / "a.o").unlink()
    assert cc.checked(words, project, env) == "ran"


def test_warnings_are_in_the_locales_quotes(cc, checkouts):
    project = checkouts[0]
    words = command("gcc", "-Wall -c src/a.c", project)
    assert [cc.checked(words, project, {"LC_ALL": name}) for name in ["C", "C.UTF-8", "C"]] == ["ran", "ran", "cached"]


def test_a_missing_compiler_gives_a_shells_status(xbuild):
    result = xbuild("cc", "no-such-gcc", "-c", "a.c", status=127)
    assert "cannot run no-such-gcc" in result.stderr


def test_flags_before_the_compiler_are_xbuilds_and_the_rest_are_its(xbuild, make_project):
    project = make_project({"a.c": "int a;"})
    assert xbuild("cc", "--json", "gcc", "-c", "a.c", cwd=project).json["outcome"] == "ran"
    assert xbuild("cc", "-v", "gcc", "-c", "a.c", cwd=project).stderr == "xbuild cc: cached\n"
    assert xbuild("cc", "-q", "gcc", "--help").stdout == run("gcc", "--help").stdout


def test_a_changed_compiler_is_seen_and_a_moved_one_is_not(cc, make_project, tmp_path):
    project = make_project({"a.c": "int a;"})
    for name in "xy":
        (tmp_path / name).mkdir()
        shutil.copy(shutil.which("as"), tmp_path / name)
    x, y = (f"gcc -B {tmp_path / name} -c a.c" for name in "xy")
    assert [cc(x, project), cc(y, project)] == ["ran", "cached"]
    with (tmp_path / "y/as").open("ab") as file:
        file.write(b"\0")
    assert [cc(x, project), cc(y, project)] == ["cached", "ran"]
