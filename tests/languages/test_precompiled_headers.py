"""Headers that many C++ sources begin with are compiled once, and the wheel means what it would without that."""

import json
import os
import shutil
from pathlib import Path

import pytest

from support import calc, installs
from support.commands import run
from support.projects import edit, write_files

OPENING = '// A part.\n#include <cassert>\n#include <utility>\n#include "common.h"\n#include <extra.h>\n'
COMMON = "#pragma once\n#define BASE 1\ntemplate <class T> T keep(T x) { __builtin_puts(__FILE__); return x; }\n"
LABEL = "<cassert> and 3 more"


def create(root, count=3, manifest="precompile = true\n", files=None, value="BASE + EXTRA"):
    """Each of `count` sources adds `value` to the 40 of left.c."""
    adder = f"extern int sum;\n[[gnu::constructor]] static void add() {{ if (sum < 0) keep(0); sum += {value}; }}\n"
    own = {
        "pyproject.toml": calc.MANIFEST.replace('"native/*.c"', '"native/*.c", "native/*.cc"') + manifest,
        "native/right.c": "int sum; int right(void) { return sum; }",
        "native/common.h": COMMON,
        "include/extra.h": "#ifndef EXTRA\n#define EXTRA 10\n#endif\n",
    }
    return calc.create(root, own | {f"native/p{n}.cc": OPENING + adder for n in range(count)} | (files or {}))


@pytest.fixture
def project(tmp_path):
    return create(tmp_path / "calc")


def precompiles(result):
    return [(step["label"], step["outcome"]) for step in result.json["steps"] if step["kind"] == "precompile"]


def precompiled_files(project):
    return list(project.glob("build/xbuild/*/precompiled/*/*.gch/*"))


def loaded_by(project):
    """The sources for which gcc says that it read the precompiled headers."""
    return sorted(path.name[:-4] for path in project.glob("build/**/*.o.d") if "xbuild-once.h" in path.read_text())


@pytest.mark.parametrize(("name", "manifest"), [("calc", 'cxxflags = ["-g"]'), ("my calc, é=$x", "")])
def test_eight_sources_share_their_headers_unasked_and_give_the_same_wheel(xbuild, tmp_path, venv, name, manifest):
    project = create(tmp_path / name, 8, manifest)
    saved_on_windows = b"\xef\xbb\xbf" + (project / "native/p0.cc").read_bytes().replace(b"\n", b"\r\n")
    write_files(project, {"native/p0.cc": saved_on_windows})
    result = xbuild("wheel", project, "--json")
    assert precompiles(result) == [(LABEL, "ran")]
    assert loaded_by(project) == [f"p{n}.cc" for n in range(8)]
    wheel = Path(result.json["wheels"][0]["path"])
    assert calc.answer(venv, wheel) == 40 + 8 * 11
    assert "precompiled" not in Path(result.json["compile_commands"]).read_text()

    with_them = wheel.read_bytes()
    edit(project / "pyproject.toml", "include-dirs", "precompile = false\ninclude-dirs")
    result = xbuild("wheel", project, "--json")
    assert (precompiles(result), precompiled_files(project), len(calc.labels(result))) == ([], [], 8)
    assert wheel.read_bytes() == with_them


@pytest.mark.parametrize(
    ("count", "manifest", "flags"),
    [
        (7, "", []),
        (2, "precompile = true", []),
        (3, "precompile = true", ["--launcher", "env"]),
        (3, 'precompile = true\ncxxflags = ["-Wp,-include,include/left.h"]', []),
        (3, 'precompile = true\ncxxflags = ["-fsanitize=undefined"]', []),
        (3, 'precompile = true\nfiles."native/p0.cc".defines = { EXTRA = 5 }', []),
    ],
)
def test_too_few_sources_with_the_same_flags_or_a_launcher_mean_none(xbuild, tmp_path, count, manifest, flags):
    result = xbuild("build", create(tmp_path / "calc", count, manifest), "--dry-run", "--json", *flags)
    assert precompiles(result) == []
    assert len(calc.labels(result, "pending")) == 3 + count


def test_they_are_made_only_when_a_source_has_to_be_compiled(xbuild, project, tmp_path, venv):
    pythons = ["--python", installs.BASE_PYTHON, "--python", installs.python("3.13")]
    result = xbuild("wheel", project, *pythons, "--json")
    assert precompiles(result) == [(LABEL, "ran")]
    assert calc.labels(result).count("native/p0.cc") == 1
    assert not [path for path in xbuild.cache.rglob("*") if path.stat().st_size > 1 << 20]
    assert precompiles(xbuild("build", project, *pythons, "--json")) == []

    clone = create(tmp_path / "clone")
    result = xbuild("wheel", clone, "--json")
    assert (calc.labels(result), precompiled_files(clone)) == ([], [])
    for outcome, answer in [("ran", 74), ("fresh", 75)]:
        edit(clone / "native/p1.cc", "sum +=", "sum += 1 +")
        result = xbuild("wheel", clone, "--json")
        assert (precompiles(result), calc.labels(result)) == ([(LABEL, outcome)], ["native/p1.cc"])
        assert calc.answer(venv, result.json["wheels"][0]["path"]) == answer


def test_an_edited_or_newly_hidden_header_is_seen(xbuild, project, venv):
    xbuild("build", project)
    edit(project / "native/common.h", "BASE 1", "BASE 2")
    assert f"precompile {LABEL}: native/common.h changed" in xbuild("build", project, "--explain").stderr
    assert calc.answer(venv, xbuild.wheel(project)) == 40 + 3 * 12
    write_files(project, {"first/extra.h": "#define EXTRA 20\n"})
    assert calc.answer(venv, xbuild.wheel(project)) == 40 + 3 * 22
    (project / "native/common.h").rename(project / "include/common.h")
    edit(project / "include/common.h", "BASE 2", "BASE 3")
    assert calc.answer(venv, xbuild.wheel(project)) == 40 + 3 * 23
    write_files(project, {"native/common.h": COMMON})
    assert calc.answer(venv, xbuild.wheel(project)) == 40 + 3 * 21
    assert len(loaded_by(project)) == 3
    assert len(precompiled_files(project)) == 1


def test_a_source_that_begins_differently_leaves_the_others_alone(xbuild, tmp_path, venv):
    project = create(tmp_path / "calc", 4)
    xbuild("build", project)
    edit(project / "native/p2.cc", "#include <extra.h>", "#define EXTRA 100\n#include <extra.h>")
    assert calc.labels(xbuild("build", project, "--json")) == ["native/p2.cc"]
    assert calc.answer(venv, xbuild.wheel(project)) == 40 + 3 * 11 + 101


@pytest.mark.parametrize(
    ("extra", "value", "why"),
    [
        ("static const int EXTRA = 10;", "EXTRA", "including them again adds `static const int EXTRA = 10;`"),
        (
            "#pragma once\n#undef assert\n#define assert(x) x",
            "assert(10)",
            "including them again changes the macro assert",
        ),
        ("#pragma once\n#pragma pack(1)", "[] { struct S { char c; long l; }; return sizeof(S) + 1; }()", "pack(1)"),
        ("#pragma once\nconst char BASE_FILE[] = __BASE_FILE__;", "sizeof BASE_FILE - 3", "__BASE_FILE__"),
        ('#pragma push_macro("BASE")', "10", "include/extra.h may push or pop a macro again"),
    ],
)
def test_headers_that_would_mean_something_else_are_not_precompiled(xbuild, tmp_path, venv, extra, value, why):
    project = create(tmp_path / "calc", files={"include/extra.h": extra + "\n"}, value=value)
    result = xbuild("wheel", project)
    assert "each source reads these headers itself, since" in result.stderr and why in result.stderr
    assert (calc.answer(venv, result.lines[0]), precompiled_files(project)) == (70, [])


def test_warnings_that_the_headers_silence_stay_silent_unless_precompiling_is_asked_for(xbuild, tmp_path, venv):
    extra = """
        #pragma once
        #pragma GCC diagnostic push
        #pragma GCC diagnostic ignored "-Wsign-compare"
        template <class T> int ten(T x, unsigned y) { return x < y ? 10 : 0; }
        #pragma GCC diagnostic pop
    """
    flags = 'cxxflags = ["-Wall", "-Werror"]'
    project = create(tmp_path / "calc", 8, flags, {"include/extra.h": extra}, "ten(1, 2)")
    assert "since" not in xbuild("build", project).stderr
    assert "gcc would forget which warnings" in xbuild("build", project, "--no-cache", "-v").stderr
    assert precompiled_files(project) == []
    edit(project / "pyproject.toml", flags, f"{flags}\nprecompile = true")
    assert calc.answer(venv, xbuild.wheel(project)) == 120
    assert len(precompiled_files(project)) == 1


def test_headers_that_do_not_compile_alone_are_left_to_the_sources(xbuild, tmp_path, venv):
    project = create(tmp_path / "calc", files={"include/extra.h": "#pragma once\nnamespace {\n"}, value="10")
    for source in project.glob("native/*.cc"):
        edit(source, "extern int sum;", "}\nextern int sum;")
    result = xbuild("wheel", project, "-v")
    assert "since precompiling them failed" in result.stderr
    assert calc.answer(venv, result.lines[0]) == 70


def test_an_error_is_shown_as_the_plain_command_gives_it(xbuild, project):
    xbuild("build", project)
    edit(project / "native/common.h", "#define BASE 1", "oops")
    errors = xbuild("build", project, "-j1", status=1).stderr.partition("(failed)")[2]
    assert "In file included from native/p" in errors and "oops" in errors
    assert "precompiled" not in errors


def test_a_source_that_fails_only_with_them_is_compiled_without(xbuild, project, tmp_path, venv):
    fails = 'case "$*" in *-fpch-deps*) exit 1 ;; esac'
    result = xbuild("wheel", project, "-v", env={"CXX": calc.compiler_wrapper(tmp_path / "c++", fails, compiler="g++")})
    assert "compiled again without its precompiled headers, since it failed with them" in result.stderr
    assert calc.answer(venv, result.lines[0]) == 73


@pytest.mark.parametrize(
    ("change", "answer"),
    [
        ("sed -i 's/BASE 1/BASE 2/' native/common.h", 76),
        ("mkdir first; echo '#define EXTRA 20' > first/extra.h", 103),
        ("sed -i '1i #define EXTRA 30' native/*.cc", 133),
        ("rm include/option.h", 43),
        ("ln -sf ../old.h include/extra.h", 163),
    ],
)
def test_a_change_after_they_were_made_reaches_the_wheel_and_poisons_nothing(xbuild, tmp_path, venv, change, answer):
    extra = "#ifndef EXTRA\n#if __has_include(<option.h>)\n#define EXTRA 10\n#else\n#define EXTRA 0\n#endif\n#endif\n"
    files = {"include/extra.h": extra, "include/option.h": "", "old.h": "#define EXTRA 40\n"}
    project = create(tmp_path / "calc", files=files | {"pending": ""})
    compiler = tmp_path / "c++"
    # In a C compile, which one job at a time puts between the precompile and the C++ sources.
    once = f"if rm pending 2>/dev/null; then {change}; sleep 0.1; fi"
    env = {"CC": calc.compiler_wrapper(compiler, once), "CFLAGS": "-O1"}
    write_files(project, {"native/long.c": "int padding;" + " " * 1_000_000})
    result = xbuild("wheel", project, "-j1", "--json", env=env)
    order = [step["label"] for step in sorted(result.json["steps"], key=lambda step: step["start"])]
    assert order[:2] == [LABEL, "native/long.c"]
    assert calc.answer(venv, result.json["wheels"][0]["path"]) == answer
    assert calc.answer(venv, xbuild.wheel(project)) == answer
    assert calc.answer(venv, xbuild.wheel(create(tmp_path / "clone", files=files))) == 73


def test_a_header_that_a_command_touches_first_costs_no_second_compile(xbuild, tmp_path):
    command = """
        [[tool.xbuild.command]]
        run = ["sh", "-c", "cd native; touch common.h; sleep 0.1; touch $0", "{{ dirs.generated }}/stamp"]
        outputs = ["{{ dirs.generated }}/stamp"]
    """
    project = create(tmp_path / "calc", manifest="precompile = true" + command)
    assert "compiled again" not in xbuild("build", project, "--explain").stderr
    assert len(loaded_by(project)) == 3


def test_a_header_that_equals_a_precompiled_one_is_still_read(xbuild, tmp_path, venv):
    forward = '#pragma once\n#include "detail.h"\n'
    files = {
        "include/extra.h": forward,
        "include/detail.h": "template <class T> int pick(T) { return 10; }\n",
        "include/other/extra.h": forward,
        "include/other/detail.h": "inline int pick(int) { return 20; }\n",
    }
    project = create(tmp_path / "calc", files=files, value="pick(0)")
    os.utime(project / "include/other/extra.h", (1e9, 1e9))
    edit(project / "native/p0.cc", "extern int sum;", "extern int sum;\n#include <other/extra.h>")
    assert calc.answer(venv, xbuild.wheel(project)) == 40 + 20 + 10 + 10


def test_a_damaged_file_or_a_moved_project_gets_new_ones(xbuild, project, tmp_path, venv):
    xbuild("build", project)
    (precompiled,) = precompiled_files(project)
    precompiled.write_bytes(precompiled.read_bytes()[:1000])
    edit(project / "native/p0.cc", "sum +=", "sum += 1 +")
    assert precompiles(xbuild("build", project, "--json")) == [(LABEL, "ran")]

    moved = shutil.copytree(project, tmp_path / "moved")
    edit(moved / "native/p0.cc", "sum +=", "sum += 1 +")
    assert precompiles(xbuild("build", moved, "--json")) == [(LABEL, "ran")]
    edit(moved / "native/common.h", "BASE 1", "BASE 2")
    assert calc.answer(venv, xbuild.wheel(moved)) == 78


def test_a_dry_run_lists_commands_that_work(xbuild, project):
    steps = xbuild("build", project, "--dry-run", "--json").json["steps"]
    assert [step["kind"] for step in steps].count("precompile") == 1
    for command in (step["command"] for step in steps):
        (project / command[command.index("-o") + 1]).parent.mkdir(parents=True, exist_ok=True)
        run(*command, cwd=project)
    assert len(loaded_by(project)) == 3


def test_the_trace_shows_them_on_the_critical_path(xbuild, project):
    slow = calc.compiler_wrapper(project / "c++", "sleep 1", compiler="g++")
    xbuild("build", project, "--timings", env={"CXX": slow})
    events = json.loads((project / "build/xbuild/timings.json").read_text())["traceEvents"]
    critical = [event["cat"] for event in events if event["args"].get("on_critical_path")]
    assert critical == ["precompile", "compile", "link"]


def test_a_header_that_tests_a_computed_name_sees_the_file_appear(xbuild, tmp_path, venv):
    extra = "#define NAME <option.h>\n#if __has_include(NAME)\n#define EXTRA 10\n#else\n#define EXTRA 0\n#endif\n"
    project = create(tmp_path / "calc", files={"include/extra.h": extra})
    assert calc.answer(venv, xbuild.wheel(project)) == 43
    write_files(project, {"include/option.h": ""})
    assert calc.answer(venv, xbuild.wheel(project)) == 73
