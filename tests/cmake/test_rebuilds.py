"""A kept CMake build tree saves work, and never changes the result."""

import contextlib
import ctypes
import itertools
import json
import os
import shutil
import signal
import subprocess
import textwrap
import time

import pytest

from support import projects, wheels
from support.builds import steps_run
from support.commands import clean_env
from support.odd_projects import ODD_FOR_CMAKE, OddProject, from_windows, table
from support.projects import edit

FILES = {
    "pyproject.toml": """
        [project]
        name = "demo"
        version = "1"

        [[tool.xbuild.cmake]]
        name = "native"
        source = "."
        collect = { "libdemo*" = "demo" }
        defines = { BONUS = 0 }
    """,
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        project(demo C)
        set(BONUS 5000 CACHE STRING "")
        set(FACTOR 1 CACHE STRING "")
        file(GLOB sources src/*.c)
        file(STRINGS late/value.h major REGEX "major")
        string(REGEX MATCH "[0-9]+" major "${major}")
        add_custom_command(OUTPUT made.h COMMAND sh ${CMAKE_SOURCE_DIR}/make.sh ${CMAKE_SOURCE_DIR} VERBATIM)
        add_library(demo SHARED ${sources} made.h)
        set_target_properties(demo PROPERTIES VERSION ${major})
        target_include_directories(demo PRIVATE early late ${CMAKE_BINARY_DIR} $ENV{OUTSIDE_DIR})
        target_compile_definitions(demo PRIVATE BONUS=${BONUS} FACTOR=${FACTOR})
    """,
    "make.sh": 'cp "$1/made.txt" made.h\n',
    "made.txt": "#define MADE 0\n",
    "late/value.h": "// major 1\n#define VALUE 10\n",
    "early/unused.h": "",
    "src/answer.c": """
        #include <made.h>
        #include <value.h>
        #if __has_include(<optional.h>)
        #include <optional.h>
        #else
        #define OPTIONAL 0
        #endif
        __attribute__((weak)) extern int extra;
        int answer(void) { return FACTOR * VALUE + BONUS + MADE + OPTIONAL + (&extra ? extra : 0); }
    """,
    "src/other.c": "int other(void) { return 0; }\n",
    "demo/__init__.py": "",
}
CALL = "import ctypes; print(ctypes.CDLL('demo/libdemo.so').answer())"


class Demo:
    def __init__(self, xbuild, root):
        self.xbuild, self.root, self.env = xbuild, root, {}
        self.numbers = itertools.count()
        self.log = xbuild.cwd / "compiles.log"

    def answer(self):
        self.log.write_text("")
        self.wheel = self.xbuild.wheel(self.root, env=self.env | {"XBUILD_CC_LOG": self.log})
        (library,) = wheels.unpack(self.wheel, self.xbuild.cwd / f"unpacked{next(self.numbers)}").glob("demo/libdemo*")
        return ctypes.CDLL(library).answer()

    def edit(self, name, old, new):
        projects.edit(self.root / name, old, new)

    def edit_keeping_time(self, name, old, new):
        before = (self.root / name).stat()
        self.edit(name, old, new)
        os.utime(self.root / name, ns=(before.st_atime_ns, before.st_mtime_ns))

    def compiled(self):
        """The project's sources that the last build really compiled."""
        misses = [entry for entry in map(json.loads, self.log.read_text().splitlines()) if entry["outcome"] != "cached"]
        return sorted(name for name in ("answer.c", "other.c") if any(f"src/{name}" in str(it) for it in misses))

    def configured_at(self):
        (path,) = self.root.glob("build/**/build/CMakeCache.txt")
        return path.stat().st_mtime_ns


def path_without_ninja(directory):
    directory.mkdir()
    for name in os.listdir("/usr/bin"):
        if not name.startswith(("ninja", "python")):
            (directory / name).symlink_to(f"/usr/bin/{name}")
    (directory / "python3").symlink_to(os.path.realpath(shutil.which("python3", path=clean_env()["PATH"])))
    return directory


@pytest.fixture(params=["ninja", "make"])
def demo(request, xbuild, make_project, tmp_path):
    demo = Demo(xbuild, make_project(FILES))
    if request.param == "make":
        demo.env["PATH"] = path_without_ninja(tmp_path / "bin")
    assert demo.answer() == 10
    assert any(demo.root.glob("build/**/build.ninja")) == (request.param == "ninja")
    return demo


def kill_session(leader):
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(pid) == leader:
                os.kill(pid, signal.SIGKILL)


with_ninja = pytest.mark.parametrize("demo", ["ninja"], indirect=True)


def test_an_edit_recompiles_only_what_reads_it_whatever_its_time(demo):
    assert demo.compiled() == ["answer.c", "other.c"]
    (demo.root / "demo/__init__.py").write_text("# A module.\n")
    assert (demo.answer(), demo.compiled()) == (10, [])
    demo.edit("late/value.h", "10", "11")
    assert (demo.answer(), demo.compiled()) == (11, ["answer.c"])
    demo.edit_keeping_time("late/value.h", "11", "12")
    assert demo.answer() == 12


def test_an_edit_of_a_source_does_not_configure_again(demo):
    configured = demo.configured_at()
    for old, new, answer in [("return FACTOR", "return 1 + FACTOR", 11), ("return 1", "return 2", 12)]:
        demo.edit("src/answer.c", old, new)
        assert (demo.answer(), demo.compiled(), demo.configured_at()) == (answer, ["answer.c"], configured)


@with_ninja
def test_without_observing_every_build_configures_afresh_and_compiles_only_what_changed(demo):
    demo.env["XBUILD_OBSERVE"] = "0"
    demo.answer()
    configured = demo.configured_at()
    assert (demo.answer(), demo.compiled()) == (10, [])
    assert demo.configured_at() != configured
    demo.edit("made.txt", "0", "7")
    assert (demo.answer(), demo.compiled()) == (17, ["answer.c"])


def test_an_added_file_is_seen_by_a_glob_a_probe_and_the_include_path(demo):
    projects.write_files(demo.root, {"src/extra.c": "int extra = 100;\n"})
    assert demo.answer() == 110
    projects.write_files(demo.root, {"early/value.h": "#define VALUE 20\n"})
    assert demo.answer() == 120
    projects.write_files(demo.root, {"late/optional.h": "#define OPTIONAL 3\n"})
    assert demo.answer() == 123
    (demo.root / "src/extra.c").unlink()
    (demo.root / "early/value.h").unlink()
    assert demo.answer() == 13


@with_ninja
def test_no_cached_variable_outlives_its_definition(demo):
    demo.edit("CMakeLists.txt", "FACTOR 1", "FACTOR 2")
    assert demo.answer() == 20
    demo.edit("pyproject.toml", "defines = { BONUS = 0 }", "")
    assert demo.answer() == 5020
    demo.env["CFLAGS"] = "-UBONUS -DBONUS=7"
    assert demo.answer() == 27


def test_an_undeclared_input_of_a_custom_command_is_seen(demo):
    demo.edit("made.txt", "0", "4")
    assert demo.answer() == 14


def test_the_library_of_an_earlier_version_is_not_collected(demo):
    demo.edit("late/value.h", "major 1", "major 2")
    assert demo.answer() == 10
    assert wheels.payload(demo.wheel) == ["demo/__init__.py", "demo/libdemo.so.2"]


@with_ninja
def test_a_header_outside_the_project_is_tracked(demo, tmp_path):
    outside = projects.write_files(tmp_path / "outside", {"optional.h": "#define OPTIONAL 1\n"})
    demo.env["OUTSIDE_DIR"] = outside
    assert demo.answer() == 11
    demo.edit_keeping_time(outside / "optional.h", "1", "2")
    assert demo.answer() == 12


@with_ninja
def test_a_moved_project_builds(demo, tmp_path):
    demo.root = demo.root.rename(tmp_path / "moved, é")
    demo.edit("late/value.h", "10", "11")
    assert demo.answer() == 11


@with_ninja
def test_a_compiler_that_changes_in_place_recompiles(demo, tmp_path):
    compiler = tmp_path / "mycc"
    demo.env["CC"] = compiler
    for bonus in (1, 2):
        compiler.write_text(f'#!/bin/sh\nexec gcc "$@" -w -UBONUS -DBONUS={bonus}\n')
        compiler.chmod(0o755)
        assert demo.answer() == 10 + bonus


@with_ninja
@pytest.mark.parametrize("event", ["edit", "kill"])
def test_an_edit_or_a_kill_during_the_build_leaves_nothing_stale(demo, tmp_path, event):
    reached, proceed = tmp_path / "reached", tmp_path / "proceed"
    (tmp_path / "pause.sh").write_text(f"touch {reached}; while [ ! -e {proceed} ]; do sleep 0.02; done")
    with (demo.root / "CMakeLists.txt").open("a") as rules:
        rules.write(f"add_custom_command(TARGET demo POST_BUILD COMMAND sh {tmp_path}/pause.sh)\n")
    command = [demo.xbuild.path, "build", demo.root]
    with subprocess.Popen(command, env=clean_env(demo.xbuild.env), start_new_session=True) as build:
        while not reached.exists():
            assert build.poll() is None
            time.sleep(0.02)
        if event == "kill":
            (compiled,) = demo.root.glob("build/**/answer.c.o")
            compiled.write_bytes(b"half an obj")
            kill_session(build.pid)
        else:
            demo.edit_keeping_time("late/value.h", "10", "11")
        proceed.touch()
    assert demo.answer() == (10 if event == "kill" else 11)


@with_ninja
def test_a_project_that_rewrites_a_source_whenever_it_is_configured_builds_and_settles(demo):
    writes = 'file(WRITE ${CMAKE_SOURCE_DIR}/src/extra.c "int extra = 5;")\nfile(GLOB'
    demo.edit("CMakeLists.txt", "file(GLOB", writes)
    assert [demo.answer(), demo.answer()] == [15, 15]
    assert steps_run(demo.xbuild, demo.root) == []


def cmake_demo(xbuild, rules, files, odd=ODD_FOR_CMAKE):
    rules = f"cmake_minimum_required(VERSION 3.18)\nproject(demo C)\n{textwrap.dedent(rules)}"
    files = {"native/CMakeLists.txt": from_windows(rules)} | files
    return OddProject(xbuild, table("cmake", source="native", dest="demo"), files, odd)


def test_cmake_follows_a_header_outside_its_source_directory(xbuild):
    rules = f"""
        add_library(demo SHARED "é, 'a'.c")
        target_include_directories(demo PRIVATE "../include {ODD_FOR_CMAKE}")
        install(TARGETS demo DESTINATION .)
    """
    header = f"include {ODD_FOR_CMAKE}/value.h"
    source = from_windows("#include <value.h>\nint answer(void) { return VALUE; }\n")
    demo = cmake_demo(xbuild, rules, {"native/é, 'a'.c": source, header: from_windows("#define VALUE 1\n")})
    assert demo.value(CALL) == "1" and demo.steps_run() == []
    edit(demo.root / header, "1", "2")
    assert demo.value(CALL) == "2"


def test_what_cmake_copies_into_its_build_tree_follows_the_original(xbuild):
    rules = """
        file(COPY extra value.h DESTINATION .)
        add_library(demo SHARED a.c)
        target_include_directories(demo PRIVATE ${CMAKE_BINARY_DIR})
        install(TARGETS demo DESTINATION .)
        install(DIRECTORY ${CMAKE_BINARY_DIR}/extra DESTINATION .)
        install(FILES a.c DESTINATION ${SKBUILD_NULL_DIR})
    """
    files = {
        "native/a.c": "#include <value.h>\nint answer(void) { return VALUE; }",
        "native/value.h": "#define VALUE 1",
    }
    files |= {"native/extra/__init__.py": "", "native/extra/old.py": ""}
    demo = cmake_demo(xbuild, rules, files, "plain")
    assert demo.value(CALL) == "1"
    (demo.root / "native/extra/old.py").rename(demo.root / "native/extra/new.py")
    assert demo.value(CALL) == "1"
    shipped = ["demo/__init__.py", "demo/extra/__init__.py", "demo/extra/new.py", "demo/libdemo.so"]
    assert wheels.payload(demo.wheel) == shipped
    edit(demo.root / "native/value.h", "1", "2")
    os.utime(demo.root / "native/value.h", (1e9, 1e9))
    assert demo.value(CALL) == "2"


def test_a_header_behind_a_link_in_the_build_tree_counts_and_a_glob_of_the_project_settles(xbuild, make_project):
    rules = """
        cmake_minimum_required(VERSION 3.18)
        project(demo C)
        file(GLOB_RECURSE headers *.h)
        file(CREATE_LINK ${CMAKE_SOURCE_DIR}/late ${CMAKE_BINARY_DIR}/linked SYMBOLIC)
        add_library(demo SHARED a.c)
        target_include_directories(demo PRIVATE ${CMAKE_BINARY_DIR})
    """
    source = "#include <linked/value.h>\nconst char text[] = VALUE;"
    project = make_project(FILES | {"CMakeLists.txt": rules, "a.c": source})
    for value in ("first value", "second value"):
        (project / "late/value.h").write_text(f'#define VALUE "{value}"')
        assert value.encode() in wheels.read(xbuild.wheel(project), "demo/libdemo.so")
        assert [step["reason"] for step in xbuild("wheel", project, "--json").json["steps"]] == [None]


def test_a_new_header_that_is_tested_for_through_a_macro_counts(xbuild, make_project):
    source = """
        #define NAME <fresh.h>
        #if __has_include(NAME)
        const char text[] = "it was found";
        #endif
    """
    project = make_project(FILES | {"src/probe.c": source})
    assert b"it was found" not in wheels.read(xbuild.wheel(project), "demo/libdemo.so.1")
    (project / "early/fresh.h").touch()
    assert b"it was found" in wheels.read(xbuild.wheel(project), "demo/libdemo.so.1")
