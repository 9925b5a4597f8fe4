"""Sources, headers and CMake projects above the project's directory."""

import zipfile

import pytest

from support import calc
from support.builds import steps_run
from support.projects import commit_all, edit, write_files
from support.sdists import make_sdist, unpack
from support.tiers import heavy

PROJECT = '[project]\nname = "calc"\nversion = "1"\n'
EXTENSION = """
[[tool.xbuild.extension]]
name = "calc._core"
sources = ["module.c", "../../cpp/*.c"]
include-dirs = ["{{ dirs.source }}/../../include"]
"""
CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.18)
project(calc C)
find_package(Python COMPONENTS Interpreter Development.Module)
Python_add_library(_core WITH_SOABI {0}bindings/py/module.c {0}cpp/left.c {0}cpp/right.c)
target_include_directories(_core PRIVATE {0}include)
install(TARGETS _core DESTINATION calc)
"""
FILES = {
    "cpp/left.c": '#include "left.h"\nconst char *left_file = __FILE__;\nint left(void) { return LEFT; }\n',
    "cpp/right.c": '#include "../common/right.h"\nint right(void) { return RIGHT; }\n',
    "common/right.h": "const char *right_header = __FILE__;\n#define RIGHT 2\n",
    "include/left.h": "const char *left_header = __FILE__;\n#define LEFT 40\n",
    "bindings/py/module.c": calc.MODULE,
    "bindings/py/calc/__init__.py": calc.FILES["calc/__init__.py"],
}
MANIFEST = "bindings/py/pyproject.toml"
LAYOUTS = {
    "extension": {MANIFEST: PROJECT + EXTENSION},
    "cmake above": {
        MANIFEST: PROJECT + '[[tool.xbuild.cmake]]\nsource = "../.."\n',
        "CMakeLists.txt": CMAKE_LISTS.format(""),
    },
    "cmake inside": {
        MANIFEST: PROJECT + '[[tool.xbuild.cmake]]\nsource = "."\n',
        "bindings/py/CMakeLists.txt": CMAKE_LISTS.format("../../"),
    },
}


def checkout(root, files):
    return write_files(root, FILES | files) / "bindings/py"


def assert_same_from_anywhere(xbuild, tmp_path, files, *flags):
    """Builds two checkouts without the cache, and returns the wheel, which must name neither."""
    one, two = (xbuild.wheel(checkout(tmp_path / name, files), "--no-cache", *flags) for name in ["a", "b c/d"])
    with zipfile.ZipFile(one) as archive:
        assert [name for name in archive.namelist() if bytes(tmp_path) in archive.read(name)] == []
    assert one.read_bytes() == two.read_bytes()
    return one


@pytest.mark.parametrize("layout", ["extension", "cmake above", *heavy("cmake inside")])
def test_every_checkout_and_the_sdist_give_the_same_wheel(xbuild, tmp_path, layout):
    wheel = assert_same_from_anywhere(xbuild, tmp_path, LAYOUTS[layout])
    project = checkout(tmp_path / "repo", LAYOUTS[layout])
    commit_all(tmp_path / "repo")
    unpacked = unpack(make_sdist(xbuild, project), tmp_path / "unpacked")
    assert xbuild.wheel(unpacked, "--no-cache").read_bytes() == wheel.read_bytes()


@pytest.mark.parametrize("layout", ["extension", "cmake inside", *heavy("cmake above")])
def test_a_second_checkout_shares_results_and_sees_its_own_changes(xbuild, tmp_path, venv, layout):
    xbuild("build", checkout(tmp_path / "first", LAYOUTS[layout]))
    top = tmp_path / "elsewhere/second"
    project = checkout(top, LAYOUTS[layout])
    assert steps_run(xbuild, project) == []
    edit(top / "common/right.h", "2", "3")
    assert calc.answer(venv, xbuild.wheel(project)) == 43
    write_files(top, {"cpp/left.h": "#define LEFT 70\n"})
    assert calc.answer(venv, xbuild.wheel(project)) == 73


def test_debug_information_names_no_checkout(xbuild, tmp_path):
    assert_same_from_anywhere(xbuild, tmp_path, LAYOUTS["extension"], "--debug-info", "keep")


def test_generated_code_and_precompiled_headers_name_no_checkout(xbuild, tmp_path, venv):
    tables = """
        [[tool.xbuild.extension]]
        name = "calc._core"
        sources = ["../../cpp/core.pyx", "../../cpp/*.cc"]
        precompile = true
        [[tool.xbuild.extension]]
        name = "calc.wrapped"
        sources = ["../../cpp/wrapped.i"]
    """
    files = {
        MANIFEST: PROJECT + tables,
        "cpp/core.pyx": "def answer():\n    return 42\n",
        "cpp/wrapped.i": "%module wrapped\n%inline %{ const char *where(void) { return __FILE__; } %}\n",
        "cpp/all.h": "#pragma once\ninline const char *header() { return __FILE__; }\n",
        **{f"cpp/{name}.cc": f'#include "all.h"\nconst char *{name}() {{ return header(); }}\n' for name in "xyz"},
    }
    assert calc.answer(venv, assert_same_from_anywhere(xbuild, tmp_path, files, "--debug-info", "keep")) == 42


def test_cuda_sources_name_no_checkout(xbuild, tmp_path, cuda13):
    kernel = """
        #include "left.h"
        namespace { __global__ void fill(const char **name) { *name = __FILE__; } }
        extern "C" int left() { fill<<<1, 1>>>(0); return LEFT; }
    """
    manifest = PROJECT + EXTENSION.replace('"../../cpp/*.c"', '"../../cpp/right.c", "../../cpp/left.cu"')
    files = {MANIFEST: manifest, "cpp/left.cu": kernel}
    assert_same_from_anywhere(xbuild, tmp_path, files, f"--cuda={cuda13}", "--cuda-archs=9.0")
