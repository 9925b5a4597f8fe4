"""A wheel's own symbols and libraries win over others of the same names in the process."""

import subprocess
import zipfile

import pytest

from support import calc, wheels
from support.projects import edit, write_files
from support.repairs import auditwheel
from support.toolchains import shared_library

DEBIANS_PYTHON = "/usr/bin/python3"
LIBRARY = 'uses = ["core"]\n[[tool.xbuild.library]]\nname = "core"\nsources = ["core/*"]\n'


def cxx_calc(directory, files, manifest=""):
    project = calc.create(directory, {"native/right.c": ""} | files, manifest)
    edit(project / "pyproject.toml", '"native/*.c"', '"native/*.c*"')
    return project


def test_own_definitions_win_under_a_python_that_links_zlib(xbuild, tmp_path, make_venv):
    assert "libz.so.1" in wheels.dynamic(DEBIANS_PYTHON, "NEEDED")
    files = {
        "native/own.c": "int crc32(int a, void *b, int c) { return 100; }\nint daylight = 20;",
        "native/right.c": """
            int crc32(int, void *, int), core(void);
            extern int daylight;
            int right(void) { return crc32(0, 0, 0) + daylight + core(); }
        """,
        "core/own.c": "int adler32(int a, void *b, int c) { return 3000; }",
        "core/core.c": "int adler32(int, void *, int); int core(void) { return adler32(0, 0, 0); }",
    }
    wheel = xbuild.wheel(calc.create(tmp_path / "calc", files, LIBRARY), "--python", DEBIANS_PYTHON)
    venv = make_venv(DEBIANS_PYTHON)
    assert calc.answer(venv, wheel) == 3160
    assert venv.run("import ctypes, calc; print(ctypes.CDLL(calc._core.__file__).crc32(0, None, 0))") == "100"


def test_own_cxx_definitions_win_and_allocators_do_not(xbuild, tmp_path, venv):
    rival = shared_library(tmp_path / "librival.so", "int _Z7versionv(void) { return 500; }")
    files = {
        "native/own.cc": """
            #include <cstddef>
            int version() { return 2; }
            static char pool[4096];
            static size_t used;
            extern "C" void *malloc(size_t size) { return pool + (used += 64); }
            void *operator new(size_t size) { return pool + (used += 64); }
        """,
        "native/right.cc": """
            #include <cstdlib>
            int version();
            extern "C" int right() {
                void *volatile memory = malloc(1);
                free(memory);
                int *volatile number = new int;
                delete number;
                return version();
            }
        """,
    }
    wheel = xbuild.wheel(cxx_calc(tmp_path / "calc", files))
    code = f"""
        import ctypes
        for library in ["{rival}", "libstdc++.so.6"]:
            ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
        import calc
        print(calc.answer())
    """
    assert venv.install(wheel).run(code) == "42"


def test_a_module_still_overrides_its_library_and_shares_types_and_statics_with_it(xbuild, tmp_path, venv):
    files = {
        "include/core.h": """
            struct Base { virtual ~Base() {} };
            struct Derived : Base {};
            inline int &counter() { static int count; return count; }
            int weak_hook(), plain_hook(), hooks();
            void fail();
        """,
        "core/hooks.cc": "__attribute__((weak)) int weak_hook() { return 0; }\nint plain_hook() { return 0; }",
        "core/core.cc": """
            #include "../include/core.h"
            int hooks() { return weak_hook() + plain_hook(); }
            void fail() { ++counter(); throw Derived(); }
        """,
        "native/right.cc": """
            #include "core.h"
            int weak_hook() { return 100; }
            int plain_hook() { return 1000; }
            extern "C" int right() {
                try { fail(); } catch (Base &error) { counter() += dynamic_cast<Derived *>(&error) != nullptr; }
                return counter() + hooks();
            }
        """,
    }
    assert calc.answer(venv, xbuild.wheel(cxx_calc(tmp_path / "calc", files, LIBRARY))) == 1142


def test_a_module_shares_state_with_a_library_that_is_loaded_globally_before_it(xbuild, tmp_path, venv):
    counter = "static int count; int bump(void) { return ++count; }"
    files = {
        "core/counter.c": counter,
        "core/core.c": "int bump(void); int core(void) { return bump(); }",
        "native/counter.c": counter,
        "native/right.c": "int bump(void), core(void); int right(void) { core(); return bump(); }",
        "calc/__init__.py": """
            import ctypes
            ctypes.CDLL(__path__[0] + "/libcore.so", ctypes.RTLD_GLOBAL)
            from ._core import answer
        """,
    }
    assert calc.answer(venv, xbuild.wheel(calc.create(tmp_path / "calc", files, LIBRARY))) == 42


TABLES = """
    [[tool.xbuild.extension]]
    name = "{name}._core"
    sources = ["module.c"]
    uses = ["core"]
    [[tool.xbuild.library]]
    name = "core"
    sources = ["core.c"]
    uses = ["base"]
    [[tool.xbuild.library]]
    name = "base"
    dest = "{name}/lib"
    sources = ["base.c"]
"""
CMAKE_TABLE = '[[tool.xbuild.cmake]]\nname = "native"\n'
CMAKE_LISTS = """
    cmake_minimum_required(VERSION 3.18)
    project(native C)
    find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
    add_library(core SHARED core.c base.c)
    Python_add_library(_core MODULE WITH_SOABI module.c)
    target_link_libraries(_core PRIVATE core)
    install(TARGETS core _core DESTINATION {name})
"""


def project_with_core(directory, name, number, tables):
    files = {
        "pyproject.toml": f'[project]\nname = "{name}"\nversion = "1"\n{tables.format(name=name)}',
        "CMakeLists.txt": CMAKE_LISTS.format(name=name),
        f"{name}/__init__.py": "from ._core import answer\n",
        "module.c": calc.MODULE,
        "core.c": f"""
            int base(void), calls;
            int left(void) {{ calls++; return 10 * {number}; }}
            int right(void) {{ return base(); }}
        """,
        "base.c": f"int base(void) {{ return {number}; }}",
    }
    return write_files(directory / name, files)


@pytest.mark.parametrize(
    ("tables", "flags"), [(TABLES, []), (TABLES, ["--repair"]), (CMAKE_TABLE, [])], ids=["plain", "repaired", "cmake"]
)
def test_two_wheels_each_get_their_own_library_of_one_name(xbuild, tmp_path, venv, tables, flags):
    for name, number in [("one", 1), ("two", 2)]:
        venv.install(xbuild.wheel(project_with_core(tmp_path, name, number, tables), *flags))
    code = """
        import ctypes, one, two
        print(one.answer(), two.answer(), two.answer())
        print(ctypes.c_int.in_dll(ctypes.CDLL(two.__path__[0] + "/libcore.so"), "calls").value)
    """
    assert venv.run(code) == "11 22 22\n2"


def test_auditwheel_and_repair_find_a_library_that_is_needed_by_its_path(xbuild, tmp_path, venv):
    venv.install(xbuild.wheel(project_with_core(tmp_path, "one", 1, TABLES)))
    wheel = xbuild.wheel(project_with_core(tmp_path, "two", 2, TABLES))
    (by_xbuild,) = xbuild("repair", wheel, "-w", tmp_path / "by-xbuild").lines
    for repaired in [auditwheel(wheel, tmp_path / "by-auditwheel"), by_xbuild]:
        assert wheels.payload(wheel) == [name for name in wheels.payload(repaired) if not name.endswith("/")]
        assert venv.install("--reinstall", repaired).run("import one, two; print(two.answer())") == "22"


def test_a_program_links_an_installed_library_without_naming_those_that_it_needs(xbuild, tmp_path):
    with zipfile.ZipFile(xbuild.wheel(project_with_core(tmp_path, "two", 2, TABLES))) as wheel:
        wheel.extractall(tmp_path / "site")
    write_files(tmp_path, {"main.c": "int right(void); int main(void) { return right(); }"})
    package = tmp_path / "site/two"
    subprocess.run(["cc", "main.c", f"-L{package}", "-lcore", f"-Wl,-rpath,{package}"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"], check=False).returncode == 2


def test_a_library_with_symbol_versions_loads(xbuild, tmp_path, venv):
    files = {"native/right.c": "", "core/core.c": "int right(void) { return 2; }", "core.map": "CORE_1 { right; };"}
    project = calc.create(tmp_path / "calc", files, f'{LIBRARY}ldflags = ["-Wl,--version-script=core.map"]')
    assert calc.answer(venv, xbuild.wheel(project)) == 42


def test_a_module_outside_any_package_gets_its_own_library_if_repaired(xbuild, tmp_path, venv):
    venv.install(xbuild.wheel(project_with_core(tmp_path, "one", 1, TABLES)))
    project = project_with_core(tmp_path, "two", 2, TABLES.replace("{name}._core", "_core"))
    assert venv.install(xbuild.wheel(project, "--repair")).run("import one, _core; print(_core.answer())") == "22"


def test_auditwheel_repairs_a_module_outside_any_package(xbuild, tmp_path, venv):
    project = project_with_core(tmp_path, "two", 2, TABLES.replace("{name}._core", "_core"))
    repaired = auditwheel(xbuild.wheel(project), tmp_path / "repaired")
    assert venv.install(repaired).run("import _core; print(_core.answer())") == "22"
