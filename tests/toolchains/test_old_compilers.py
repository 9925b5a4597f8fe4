"""Compilers that refuse `-ffile-prefix-map`, as gcc does before 8."""

import pytest

from support import wheels
from support.builds import steps_run
from support.projects import DEMO_FILES, DEMO_MANIFEST
from support.toolchains import script

WARNING = "does not take -ffile-prefix-map, so the wheel may name this machine's directories"
LIBRARY = f'{DEMO_MANIFEST}[[tool.xbuild.library]]\nname = "demo"\nkind = "shared"\n'
NAMES_ITS_FILE = "const char *where(void) { return __FILE__; }\n"


@pytest.fixture
def gcc7(tmp_path):
    """The variables that choose wrappers around gcc and g++, which say that they are gcc 7 and refuse the flag."""

    def wrap(compiler):
        text = f"""
            case "$*" in
                *-ffile-prefix-map*) echo "error: unrecognized command line option '-ffile-prefix-map'" >&2; exit 1 ;;
                *-dM*) {compiler} "$@" | sed 's/define __GNUC__ .*/define __GNUC__ 7/' ;;
                *) exec {compiler} "$@" ;;
            esac
        """
        return script(tmp_path / "gcc7" / compiler, text)

    return {"CC": wrap("gcc"), "CXX": wrap("g++")}


def library_in(wheel):
    return wheels.read(wheel, "demo/libdemo.so")


def test_c_and_cxx_build_with_one_warning(xbuild, make_project, gcc7):
    manifest = f'{LIBRARY}sources = ["a.c", "b.cc"]'
    project = make_project(DEMO_FILES | {"pyproject.toml": manifest, "a.c": NAMES_ITS_FILE, "b.cc": "int b;"})
    result = xbuild("wheel", project, env=gcc7)
    assert result.stderr.count(WARNING) == 1 and "gcc 7." in result.stderr
    assert b"a.c\0" in library_in(xbuild.cwd / result.lines[0])
    assert WARNING not in xbuild("build", project, "--debug", env=gcc7).stderr
    assert WARNING not in xbuild("build", project).stderr


def test_nvcc_does_not_pass_the_flag_to_such_a_host_compiler(xbuild, make_project, gcc7, cuda13):
    manifest = f'{LIBRARY}sources = ["k.cu"]'
    project = make_project(DEMO_FILES | {"pyproject.toml": manifest, "k.cu": NAMES_ITS_FILE})
    result = xbuild("wheel", project, f"--cuda={cuda13}", "--cuda-archs=9.0", env={"CUDAHOSTCXX": gcc7["CXX"]})
    assert result.stderr.count(WARNING) == 1
    assert b"k.cu\0" in library_in(xbuild.cwd / result.lines[0])


def test_debug_information_still_names_no_checkout(xbuild, make_project, gcc7):
    manifest = f'{LIBRARY}sources = ["a.c"]\ncflags = ["-g"]'
    project = make_project(DEMO_FILES | {"pyproject.toml": manifest, "a.c": NAMES_ITS_FILE})
    xbuild("build", project, env=gcc7)
    (compiled,) = project.rglob("a.c.o")
    assert b".debug_info" in compiled.read_bytes() and bytes(project) not in compiled.read_bytes()


def test_checkouts_share_an_object_that_names_neither(xbuild, make_project, gcc7):
    files = DEMO_FILES | {"pyproject.toml": f'{LIBRARY}sources = ["a.c"]', "a.c": NAMES_ITS_FILE}
    assert "a.c" in steps_run(xbuild, make_project(files, "first"), env=gcc7)
    assert steps_run(xbuild, make_project(files, "second"), env=gcc7) == []


def test_no_checkout_gets_the_path_of_another(xbuild, make_project, gcc7):
    files = {
        "pyproject.toml": f'{LIBRARY}sources = ["a.c"]',
        "a.c": "#include <where.h>",
        "include/where.h": NAMES_ITS_FILE,
    }
    for name in ("first", "second"):
        project = make_project(DEMO_FILES | files, name)
        wheel = xbuild.wheel(project, env=gcc7 | {"CPPFLAGS": f"-I{project}/include"})
        assert bytes(project / "include/where.h") in library_in(wheel)


def test_no_build_directory_gets_the_relative_path_of_another(xbuild, make_project, gcc7):
    manifest = f'{LIBRARY}sources = ["a.c"]\n[[tool.xbuild.template]]\ninput = "where.in"\npath = "where.h"'
    files = {"pyproject.toml": manifest, "a.c": "#include <where.h>", "where.in": NAMES_ITS_FILE}
    project = make_project(DEMO_FILES | files)
    for name in ("first-build", "second-build"):
        wheel = xbuild.wheel(project, "--build-dir", project / name, env=gcc7)
        assert f"{name}/".encode() in library_in(wheel)


def test_headers_are_not_precompiled_by_their_absolute_paths(xbuild, make_project, gcc7):
    sources = {f"{name}.cc": f'#include "where.h"\nconst char *{name} = where();\n' for name in "abc"}
    manifest = f'{LIBRARY}sources = ["*.cc"]\nprecompile = true'
    header = f"#pragma once\ninline {NAMES_ITS_FILE}"
    project = make_project(DEMO_FILES | sources | {"pyproject.toml": manifest, "where.h": header})
    library = library_in(xbuild.wheel(project, env=gcc7))
    assert b"where.h\0" in library and bytes(project) not in library


def test_a_cmake_project_builds_with_one_old_compiler_of_two(xbuild, make_project, gcc7):
    files = {
        "pyproject.toml": f'{DEMO_MANIFEST}[[tool.xbuild.cmake]]\nsource = "."\ndest = "demo"',
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(demo C CXX)\n"
        "add_library(demo SHARED b.cc)\ninstall(TARGETS demo DESTINATION .)",
        "b.cc": "int b;",
    }
    assert WARNING in xbuild("wheel", make_project(DEMO_FILES | files), env={"CXX": gcc7["CXX"]}).stderr
