"""What makes `xbuild cc` compile again, and what does not. Each command is held against the plain one."""

import os
import shutil

import pytest

from support.commands import run
from support.projects import write_files

compilers = pytest.mark.parametrize("compiler", ["gcc", "clang"])

USES_VALUE = "int value(void) { return VALUE; }\n"
ONE, TWO = "#define VALUE 1\n", "#define VALUE 2\n"

# The files, the flags, and the files that are written afterwards.
CHANGES = {
    "a header": ({"a.c": '#include "v.h"\n' + USES_VALUE, "v.h": ONE}, "", {"v.h": TWO}),
    "a system header under -MMD": (
        {"a.c": "#include <v.h>\n" + USES_VALUE, "s/v.h": ONE},
        "-isystem s -MMD",
        {"s/v.h": TWO},
    ),
    "a header that hides another": (
        {"a.c": "#include <d/v.h>\n" + USES_VALUE, "x/d/other.h": "", "y/d/v.h": ONE},
        "-Ix -Iy",
        {"x/d/v.h": TWO},
    ),
    "a directory that was missing": ({"a.c": "#include <v.h>\n" + USES_VALUE, "y/v.h": ONE}, "-Ix -Iy", {"x/v.h": TWO}),
    "a header beside its includer": (
        {"a.c": "#include <h.h>\n" + USES_VALUE, "x/h.h": '#include "v.h"', "y/v.h": ONE},
        "-Iy -Ix",
        {"x/v.h": TWO},
    ),
    "one of so many headers that directories are listed": (
        {"a.c": "".join(f"#include <{n}/h.h>\n" for n in range(50)), "x/7/other.h": ""}
        | {f"y/{n}/h.h": "" for n in range(50)},
        "-Ix -Iy",
        {"x/7/h.h": "int hides;"},
    ),
    "a header that hides the system's": (
        {"a.c": "#include <iso646.h>\n#ifdef VALUE\nint hidden;\n#endif"},
        "-I.",
        {"iso646.h": ONE},
    ),
    "a header named by a macro": (
        {"a.c": "#include NAME\n" + USES_VALUE, "y/v.h": ONE},
        "-Iy '-DNAME=\"v.h\"'",
        {"v.h": TWO},
    ),
    "a forced header in the working directory": ({"a.c": USES_VALUE, "y/v.h": ONE}, "-Iy -include v.h", {"v.h": TWO}),
    "a header that is tested for": ({"a.c": "#if __has_include(<v.h>)\nint found;\n#endif"}, "-Ix", {"x/v.h": ""}),
    "an embedded file": ({"a.c": r'asm(".incbin \"t.bin\"");', "t.bin": "one"}, "", {"t.bin": "two"}),
}


@pytest.mark.parametrize(("compiler", "observed"), [("gcc", False), ("gcc", True), ("clang", False)])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_seen(cc, make_project, compiler, change, observed):
    files, flags, changed = CHANGES[change]
    project = make_project(files)
    env = cc.roots_env(project, project / "build") if observed else {}
    assert cc.checked(f"{compiler} {flags} -c a.c", project, env, times=2) == "ran cached", cc.reason
    write_files(project, changed)
    assert cc.checked(f"{compiler} {flags} -c a.c", project, env) == "ran", cc.reason


def test_an_earlier_state_and_a_new_time_are_hits(cc, make_project):
    project = make_project({"a.c": '#include "v.h"\n' + USES_VALUE})
    outcomes = [cc.checked("gcc -c a.c", write_files(project, {"v.h": text})) for text in [ONE, TWO, ONE]]
    assert outcomes == ["ran", "ran", "cached"]


@compilers
def test_the_order_and_the_kind_of_directories_count(cc, make_project, compiler):
    header = "static int unused(void) { return 0; }\n"
    project = make_project({"a.c": "#include <v.h>\n" + USES_VALUE, "x/v.h": header + ONE, "y/v.h": header + TWO})
    for flags, env, outcome in [
        ("-Ix -Iy", {}, "ran"),
        ("-Iy -Ix", {}, "ran"),
        ("-Ix -Iy -isystem x", {}, "ran"),
        ("-isystem x", {}, "ran"),
        ("-Ix", {"CPATH": "y"}, "cached"),
        ("", {"CPATH": "y:x"}, "cached"),
        ("", {"C_INCLUDE_PATH": "x", "CPLUS_INCLUDE_PATH": "y"}, "cached"),
        ("", {"C_INCLUDE_PATH": "y"}, "ran"),
    ]:
        assert cc.checked(f"{compiler} -Wall -MMD {flags} -c a.c", project, env) == outcome, (flags, env)


@compilers
@pytest.mark.parametrize("link", ["the-current-version", "the-current-version/v.h"])
def test_a_link_that_points_elsewhere_is_seen(cc, make_project, compiler, link):
    project = make_project({"a.c": "#include <v.h>\n" + USES_VALUE, "1/v.h": ONE, "2/v.h": TWO})
    (project / link).parent.mkdir(exist_ok=True)
    for version in "12":
        (project / link).unlink(missing_ok=True)
        (project / link).symlink_to(project / link.replace("the-current-version", version))
        assert cc.checked(f"{compiler} -MD -isystem {project}/the-current-version -c a.c", project) == "ran"


@compilers
@pytest.mark.parametrize("how", ["first line", "macro", "-include v.h", "-include {}/v.h"])
def test_a_precompiled_header_is_left_to_the_compiler(cc, make_project, compiler, how):
    start = {"first line": '#include "v.h"\n', "macro": '#define NAME "v.h"\n#include NAME\n'}.get(how, "")
    project = make_project({"a.c": start + USES_VALUE, "v.h": ONE})
    command = f"{compiler} -c a.c " + ("" if start else how.format(project))
    assert cc.checked(command, project) == "ran"
    run(compiler, "v.h", "-o", "v.h.gch", cwd=project)
    assert cc.checked(command, project, times=2) == "uncached uncached"
    assert "precompiled" in cc.reason


def test_a_file_that_the_assembler_finds_through_a_macro_is_not_cached(cc, make_project):
    project = make_project({"a.c": '#define NAME "t.bin"\n' + r'asm(".incbin \"" NAME "\"");', "t.bin": "one"})
    assert cc.checked("gcc -c a.c", project) == "uncached"


@compilers
@pytest.mark.parametrize("macro", ["__DATE__", "__TIME__", "__TIMESTAMP__"])
def test_the_time_is_never_cached(cc, make_project, compiler, macro):
    project = make_project({"a.c": "const char *built = WHEN;", "b.c": f"// Not {macro}.\nint b;"})
    assert cc(f"{compiler} -DWHEN={macro} -c a.c", project) == "uncached"
    assert macro in cc.reason
    assert cc.checked(f"{compiler} -c b.c", project, times=2) == "ran cached"


def test_a_date_from_source_date_epoch_is_cached_under_it(cc, make_project):
    project = make_project({"a.c": "const char *built = __DATE__ __TIME__;"})
    outcomes = [cc.checked("gcc -c a.c", project, {"SOURCE_DATE_EPOCH": epoch}) for epoch in [5, 100000, 5]]
    assert outcomes == ["ran", "ran", "cached"]
    assert cc("gcc -c a.c", project) == "uncached"


# A header's code, and whether an object that is compiled from it is the same in any directory.
PATH_USES = {
    "#include <assert.h>\nint f(int x) { return x; }": True,
    "#define NDEBUG\n#include <assert.h>\nint f(int x) { assert(x); return x; }": True,
    "#include <assert.h>\nint f(int x) { assert(x); return x; }": False,
    "int size = sizeof __FILE__;": False,
    'auto wide = L"" __FILE__;': False,
    "int size = __builtin_strlen(__builtin_FILE());": False,
}


@compilers
@pytest.mark.parametrize("code", PATH_USES)
def test_another_environment_hits_unless_the_object_would_differ(cc, make_project, compiler, code):
    project = make_project({"a.cc": "#include <h.h>"})
    first, second = (make_project({"h.h": code}, name) for name in ["venv", "another-venv"])
    assert cc.checked(f"{compiler} -O2 -MD -I{first} -c a.cc", project) == "ran", cc.reason
    assert cc.checked(f"{compiler} -O2 -MD -I{second} -c a.cc", project) == ("cached" if PATH_USES[code] else "ran")

    outcomes = [
        cc.checked(f"{compiler} -O2 -MD -I{venv} -ffile-prefix-map={venv}={name} -c a.cc", project)
        for venv, name in [(first, "site"), (second, "site"), (second, "other")]
    ]
    if not PATH_USES[code]:
        assert outcomes == ["ran", "cached", "ran"]


def test_directories_that_hold_nothing_for_a_source_do_not_count(cc, make_project):
    project = make_project({"plain.c": '#include "v.h"\n' + USES_VALUE, "py.c": "#include <Python.h>", "i/v.h": ONE})
    old, copy, new = (make_project({"Python.h": f"int {text};"}, name) for name, text in ["aa", "ba", "cc"])
    empty = make_project({"other.h": ""}, "empty")
    for source, outcomes in [("plain.c", ["ran", "cached", "cached"]), ("py.c", ["ran", "cached", "ran"])]:
        paths = [f"-Ii -I{old}", f"-I{empty} -Ii -I{copy}", f"-Ii -I{new}"]
        assert [cc.checked(f"gcc -MD {path} -c {source}", project) for path in paths] == outcomes


@compilers
def test_a_header_moves_with_the_directory_that_it_was_found_in(cc, make_project, compiler):
    files = {"found.c": '#include "v.h"\n' + USES_VALUE, "named.c": '#include "one/v.h"\n' + USES_VALUE}
    project = make_project(files | {"one/v.h": ONE, "two/v.h": ONE, "three/v.h": TWO})

    def outcomes(source):
        builds = [project / name for name in ["one", "two", "three"]]
        return [cc.checked(f"{compiler} -MD -I{build} -c {project / source}", build) for build in builds]

    assert outcomes("found.c") == ["ran", "cached", "ran"]
    assert outcomes("named.c") == ["ran", "cached", "cached"]


@compilers
@pytest.mark.parametrize("line", ['#include "../shared/v.h"', '#include <v.h>\n#include "../shared/v.h"'])
def test_a_header_above_a_checkout_is_that_checkouts(cc, make_project, compiler, line):
    files = {"p/a.c": f"{line}\n{USES_VALUE}", "shared/v.h": "#pragma once\n" + ONE}
    first = make_project(files, "one")
    second = make_project(files | {"shared/v.h": "#undef VALUE\n" + TWO}, "two")
    for checkout in [first, second]:
        assert cc.checked(f"{compiler} -I{first}/shared -c {checkout}/p/a.c", checkout) == "ran"


def test_a_header_that_is_named_by_its_absolute_path_stays(cc, make_project):
    first = make_project({"v.h": ONE}, "one")
    write_files(first, {"a.c": f'#include "{first}/v.h"\n{USES_VALUE}'})
    second = shutil.copytree(first, first.with_name("two"))
    assert cc.checked(f"gcc -MD -c {first}/a.c", first) == "ran"
    write_files(first, {"v.h": TWO})
    assert cc.checked(f"gcc -MD -c {second}/a.c", second) == "ran"


@compilers
def test_debug_information_names_the_directory_as_pwd_does(cc, make_project, tmp_path, compiler):
    project = make_project({"a.c": "int a;"})
    os.symlink(project, tmp_path / "link")
    outcomes = [cc.checked(f"{compiler} -g -c a.c", project, {"PWD": it}) for it in [project, tmp_path / "link", "/"]]
    assert outcomes == ["ran", "ran", "cached"]


def test_builds_with_different_roots_share_an_object_that_names_its_files(cc, make_project):
    files = {"a.c": '#include "v.h"\nconst char *a = __FILE__;', "build/v.h": "const char *v = __FILE__;"}
    outcomes = []
    for name, sites in [("one", ["a"]), ("two", ["b", "c"])]:
        source = make_project(files, name)
        roots = {f"site{index}": source.with_name(site) for index, site in enumerate(sites)}
        maps = [f"-ffile-prefix-map={path}={root}" for root, path in roots.items()]
        maps += [f"-ffile-prefix-map={source}=source", f"-ffile-prefix-map={source}/build=build"]
        env = cc.roots_env(source, source / "build", **roots)
        outcomes.append(
            cc.checked(["gcc", "-g", *maps, f"-I{source}/build", "-c", source / "a.c"], source / "build", env)
        )
    assert outcomes == ["ran", "cached"]
