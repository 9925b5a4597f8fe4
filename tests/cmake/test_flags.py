"""How flags and the libraries of `uses` reach a CMake project's compiles and links."""

import zlib

import pytest

from support import frameworks, installs, projects, wheels
from support.builds import checked_wheel
from support.cmake import call, failure, report, seen

LIBRARY = "add_library(a MODULE a.c)\ninstall(TARGETS a DESTINATION .)\n"
CXX_LIBRARY = LIBRARY.replace("a.c", "a.cpp")

# The digits of the answer: whether the code is optimised, whether it has asserts, and LEVEL.
PROFILE = """
    #ifndef __OPTIMIZE__
    #define __OPTIMIZE__ 0
    #endif
    #ifdef NDEBUG
    #define ASSERTS 0
    #else
    #define ASSERTS 1
    #endif
    #ifdef __cplusplus
    extern "C" {
    #endif
    const char *file = __FILE__;
    int answer(void) { return 100 * __OPTIMIZE__ + 10 * ASSERTS + LEVEL; }
    #ifdef __cplusplus
    }
    #endif
"""


@pytest.mark.parametrize(
    ("table", "env", "expected"),
    [
        ('cxxflags = ["-DLEVEL=1"]', {}, 101),
        ('cxxflags = ["-DLEVEL=1", "-O1"]', {"CXXFLAGS": "-O0 -UNDEBUG -ULEVEL -DLEVEL=2"}, 12),
        ('env = { CXXFLAGS = "-O0 -DLEVEL=3" }', {"CXXFLAGS": "-DLEVEL=2"}, 3),
        ('defines = { CMAKE_CXX_FLAGS = ["-DLEVEL=4", "-Wall"] }', {"CXXFLAGS": "-O0"}, 4),
        ('args = ["-DCMAKE_CXX_FLAGS:STRING=-DLEVEL=5", "-DCMAKE_CXX_FLAGS_RELEASE=-O1"]', {}, 115),
    ],
)
def test_flags_add_to_xbuilds_and_the_last_one_wins(xbuild, cmake_project, venv, table, env, expected):
    project = cmake_project(CXX_LIBRARY, f'dest = "demo"\n{table}', "CXX", {"a.cpp": PROFILE})
    wheel = xbuild.wheel(project, env=env)
    assert call(venv.install(wheel), "liba.so") == expected
    assert str(project).encode() not in wheels.read(wheel, "demo/liba.so")


def test_a_cmakelists_that_sets_its_own_flags_keeps_the_prefix_maps(xbuild, cmake_project):
    project = cmake_project(f"set(CMAKE_C_FLAGS -DLEVEL=1)\n{LIBRARY}", languages="C", files={"a.c": PROFILE})
    binary = wheels.read(xbuild.wheel(project), "demo/liba.so")
    assert b"/a.c" in binary and str(project).encode() not in binary


@pytest.mark.parametrize(
    ("rules", "table"), [('string(APPEND CMAKE_CXX_FLAGS " -std=c++17")', ""), ("", 'cxxflags = ["-std=c++17"]')]
)
def test_the_environment_does_not_undo_the_projects_standard(xbuild, cmake_project, venv, rules, table):
    source = 'extern "C" int answer() { return __cplusplus; }'
    project = cmake_project(f"{rules}\n{CXX_LIBRARY}", f'dest = "demo"\n{table}', "CXX", {"a.cpp": source})
    assert call(venv.install(xbuild.wheel(project, env={"CXXFLAGS": "-std=c++14 -O2"})), "liba.so") == 201703


def test_the_tables_flags_reach_an_external_project(xbuild, cmake_project, venv):
    rules = """
        include(ExternalProject)
        ExternalProject_Add(dep SOURCE_DIR ${CMAKE_SOURCE_DIR}/dep
          CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=${CMAKE_INSTALL_PREFIX})
    """
    files = {"dep/CMakeLists.txt": f"cmake_minimum_required(VERSION 3.18)\nproject(a C)\n{LIBRARY}", "dep/a.c": PROFILE}
    project = cmake_project(rules, 'dest = "demo"\ncflags = ["-DLEVEL=6"]', files=files)
    assert call(venv.install(xbuild.wheel(project)), "liba.so") % 10 == 6


def test_libraries_in_ldflags_follow_the_objects(xbuild, cmake_project, venv):
    table = 'dest = "demo"\nldflags = ["-Wl,--as-needed", "-lz", "-Wl,-soname,libnamed.so"]'
    source = '#include <zlib.h>\nint answer(void) { return adler32(1, (const Bytef *)"a", 1); }'
    venv.install(xbuild.wheel(cmake_project(LIBRARY, table, "C", {"a.c": source})))
    assert call(venv, "liba.so") == zlib.adler32(b"a")
    assert "libz.so.1" in wheels.dynamic(venv.site_packages / "demo/liba.so", "NEEDED")
    assert wheels.dynamic(venv.site_packages / "demo/liba.so", "SONAME") == ["libnamed.so"]


def test_nvcc_gets_the_tables_flags_and_one_level_of_optimisation(xbuild, cmake_project, cuda13, venv):
    table = 'dest = "demo"\nuses = ["openmp"]\nnvccflags = ["-DLEVEL=7", "-O0", "-Xptxas", "-O2"]'
    rules = LIBRARY.replace("a.c", "a.cu") + "set_target_properties(a PROPERTIES CUDA_SEPARABLE_COMPILATION ON)"
    project = cmake_project(rules, table, "CUDA", {"a.cu": PROFILE + "    static_assert(_OPENMP);"})
    result = xbuild("wheel", project, f"--cuda={cuda13}", "--cuda-archs", "8.0")
    assert "redefinition" not in result.stderr
    assert call(venv.install(xbuild.cwd / result.lines[0]), "liba.so") == 7


def test_a_list_can_be_given_as_one_command_line(xbuild, cmake_project, venv):
    table = """
        dest = "demo"
        defines = { OPTIONS = "{{ (deps.numpy.cxxflags + ['-DANSWER=(1 + 2)']) | shell }}" }
    """
    rules = LIBRARY + "set_target_properties(a PROPERTIES COMPILE_FLAGS ${OPTIONS})"
    source = "#include <numpy/numpyconfig.h>\nint answer(void) { return ANSWER; }"
    assert call(venv.install(xbuild.wheel(cmake_project(rules, table, "C", {"a.c": source}))), "liba.so") == 3


def test_a_used_library_is_found_and_reaches_only_the_binaries_that_call_it(xbuild, cmake_project, venv):
    prefix = installs.conda("zlib", ["zlib=1.3.1"])
    rules = """
        find_package(ZLIB REQUIRED)
        add_library(a MODULE a.c)
        add_library(b MODULE b.c)
        install(TARGETS a b DESTINATION .)
        include(CheckCSourceCompiles)
        check_c_source_compiles("#include <zlib.h>\nchar a[ZLIB_VERNUM == 0x1310 ? 1 : -1]; int main() {}"
          SEES_HEADER)
    """
    files = {
        "a.c": "#include <zlib.h>\nint answer(void) { return ZLIB_VER_MINOR * 10 + zlibVersion()[2] - '0'; }",
        "b.c": "int b;",
    }
    project = cmake_project(
        rules + report("ZLIB_INCLUDE_DIR", "SEES_HEADER"), 'dest = "demo"\nuses = ["zlib"]', "C", files
    )
    wheel = checked_wheel(xbuild, project, env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"})
    assert seen(wheel) == [str(prefix / "include"), "1"]
    assert call(venv.install(wheel), "liba.so") == 33
    assert wheels.search_path(venv.site_packages / "demo/liba.so") == [str(prefix / "lib")]
    assert "libz.so.1" not in wheels.dynamic(venv.site_packages / "demo/libb.so", "NEEDED")


def test_a_cmake_project_builds_on_the_projects_other_tables(xbuild, cmake_project, venv):
    table = """
        dest = "demo"
        uses = ["second", "fixed", "shared"]
        [[tool.xbuild.cmake]]
        name = "second"
        source = "second"
        dest = "demo/second"
        [[tool.xbuild.library]]
        name = "fixed"
        sources = ["fixed.c"]
        include-dirs = ["include"]
        [[tool.xbuild.library]]
        name = "shared"
        kind = "shared"
        dest = "demo/deep"
        sources = ["shared.c"]
    """
    files = {
        "a.c": '#include "fixed.h"\nint answer(void) { return fixed() + shared() + second(); }',
        "include/fixed.h": "int fixed(void), shared(void), second(void);",
        "fixed.c": "int fixed(void) { return 100; }",
        "shared.c": "int shared(void) { return 20; }",
        "second/b.c": "int second(void) { return 3; }",
        "second/CMakeLists.txt": "cmake_minimum_required(VERSION 3.18)\nproject(b C)\n"
        "add_library(b SHARED b.c)\ninstall(TARGETS b)",
    }
    project = cmake_project(LIBRARY + "find_library(B b REQUIRED)\ntarget_link_libraries(a ${B})", table, "C", files)
    assert call(venv.install(checked_wheel(xbuild, project)), "liba.so") == 123
    assert all(entry.startswith("$ORIGIN") for entry in wheels.search_path(venv.site_packages / "demo/liba.so"))

    projects.edit(project / "fixed.c", "100", "200")
    assert call(venv.install("--reinstall", xbuild.wheel(project)), "liba.so") == 223


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('uses = ["a"]\n[[tool.xbuild.library]]\nname = "a"\nsources = ["a.c"]\nuses = ["native"]', "uses itself"),
        ('uses = ["a"]\n[[tool.xbuild.extension]]\nname = "a"\nsources = ["a.c"]', "is not a library"),
        ('uses = ["a"]\n[[tool.xbuild.proto]]\nname = "a"\nsources = ["a.proto"]\ncpp = ""', "proto table `a`"),
    ],
)
def test_a_table_that_cmake_cannot_use_is_refused(xbuild, cmake_project, table, message):
    project = cmake_project("", table, files={"a.c": "", "a.proto": 'syntax = "proto3";'})
    assert message in failure(xbuild, project, status=2)


@pytest.mark.heavy
def test_a_cmake_target_links_torch_through_uses(xbuild, cmake_project, venv):
    python = frameworks.torch()
    source = """
        #include <ATen/ops/ones.h>
        extern "C" int answer() { return at::ones({4}).sum().item<int>(); }
    """
    project = cmake_project(CXX_LIBRARY, 'dest = "demo"\nuses = ["torch"]', "CXX", {"a.cpp": source})
    wheel = xbuild.wheel(project, "--python", python, "--cpu")
    frameworks.link_packages(python, venv.install("--no-deps", wheel))
    assert wheels.search_path(venv.site_packages / "demo/liba.so") == ["$ORIGIN/../torch/lib"]
    assert call(venv, "liba.so") == 4
