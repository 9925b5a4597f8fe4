"""Flags that the sources need: the limited API, and what the environment cannot undo."""

import pytest

from support import calc, installs
from support.flags import compiling, planned_commands
from support.odd_projects import table
from support.projects import edit

ABI3 = '[tool.xbuild]\nabi3 = "3.9"\n'
FIRST_CHARACTER = """
    #include <Python.h>
    #ifndef PyUnicode_READ_CHAR
    #define PyUnicode_READ_CHAR PyUnicode_ReadChar
    #endif
    int first_character(PyObject *text) { return PyUnicode_READ_CHAR(text, 0); }
"""


@pytest.mark.parametrize("kind", ["static", "shared"])
def test_a_library_of_an_abi3_wheel_works_in_a_later_python(xbuild, tmp_path, make_venv, kind):
    files = {
        "text.c": FIRST_CHARACTER,
        "native/left.c": """
            #include <Python.h>
            int first_character(PyObject *);
            int left(void) { return first_character(PyUnicode_FromString("A")); }
        """,
    }
    manifest = 'uses = ["text"]\n' + table("library", name="text", kind=kind, sources=["text.c"]) + ABI3
    wheel = xbuild.wheel(calc.create(tmp_path / "calc", files, manifest))
    assert [calc.answer(venv, wheel) for venv in (make_venv(), make_venv(installs.python("3.13")))] == [67, 67]


def test_a_library_of_an_abi3_wheel_cannot_use_the_full_api(xbuild, tmp_path):
    files = {"text.cc": "#include <Python.h>\nint first(PyObject *text) { return PyUnicode_READ_CHAR(text, 0); }"}
    manifest = 'uses = ["text"]\n' + table("library", name="text", kind="static", sources=["text.cc"]) + ABI3
    assert "PyUnicode_READ_CHAR" in xbuild("wheel", calc.create(tmp_path / "calc", files, manifest), status=1).stderr


def test_code_that_only_programs_link_has_the_full_api(xbuild, tmp_path):
    manifest = table("library", name="embed", kind="static", sources=["embed.c"])
    manifest += table("executable", name="tool", sources=["tool.c"], uses=["embed"]) + ABI3
    commands = planned_commands(xbuild, calc.create(tmp_path / "calc", {"embed.c": "", "tool.c": ""}, manifest))
    limited = [it for it in ("embed.c", "tool.c", "left.c") if "-DPy_LIMITED_API=0x03090000" in compiling(commands, it)]
    assert limited == ["left.c"]


def cxx_project(tmp_path, manifest, source=""):
    project = calc.create(tmp_path / "calc", {"native/right.c": "", "native/right.cc": source}, manifest)
    edit(project / "pyproject.toml", '"native/*.c"', '"native/*.c", "native/*.cc"')
    return project


def test_condas_flags_leave_the_standard_and_the_processor_alone(xbuild, tmp_path, venv):
    source = """
        #include <optional>
        #if !defined(__SSE4_2__) || !defined(FROM_ENVIRONMENT)
        #error "a flag is lost"
        #endif
        extern "C" int right() { return std::optional<int>(__cplusplus / 100).value(); }
    """
    project = cxx_project(tmp_path, 'std = "c++17"\ncxxflags = ["-march=x86-64-v2"]', source)
    result = xbuild("wheel", project, env={"CXXFLAGS": "-std=c++14 -march=nocona -DFROM_ENVIRONMENT"})
    assert calc.answer(venv, result.lines[0]) == 40 + 2017
    assert "-std=c++14 in CXXFLAGS is left out" in result.stderr and "-march=x86-64-v2" in result.stderr


@pytest.mark.parametrize(
    ("manifest", "environment", "prefix", "last"),
    [
        ("", "-std=c++14", "-std=", "-std=c++14"),
        ('std = "c++17"', "-std=c++20", "-std=", "-std=c++20"),
        ('std = "gnu++17"', "-std=c++20", "-std=", "-std=gnu++20"),
        ('std = "c++2a"', "--std c++17", ("-std=", "--std"), "-std=c++2a"),
        ('std = "c++11"', "-ansi", ("-std=", "-ansi"), "-std=c++11"),
        ('cxxflags = ["-std=c++20"]', "-std=c++17", "-std=", "-std=c++20"),
        ('uses = ["nanobind"]', "-std=c++14", "-std=", "-std=gnu++17"),
        ("", "-march=nocona", "-march=", "-march=nocona"),
        ('cxxflags = ["-march=native"]', "-march=x86-64", "-march=", "-march=x86-64"),
        ('cxxflags = ["-march=haswell"]', "-march=native", "-march=", "-march=native"),
        ("", "-fPIE", "-fPI", "-fPIC"),
        (ABI3, "-U Py_LIMITED_API", ("-DPy_", "-U"), "-DPy_LIMITED_API=0x03090000"),
    ],
)
def test_the_environment_wins_unless_it_undoes_a_need(module_xbuild, tmp_path, manifest, environment, prefix, last):
    commands = planned_commands(module_xbuild, cxx_project(tmp_path, manifest), env={"CXXFLAGS": environment})
    assert [word for word in compiling(commands, "right.cc") if word.startswith(prefix)][-1] == last


def test_the_environment_cannot_lower_the_standard_of_c(xbuild, tmp_path, venv):
    files = {"native/right.c": "int right(void) { typeof(1) year = __STDC_VERSION__ / 100; return year; }"}
    project = calc.create(tmp_path / "calc", files, 'std = "gnu11"')
    for flag, year in [("-std=c99", 2011), ("-std=c17", 2017)]:
        assert calc.answer(venv, xbuild.wheel(project, env={"CFLAGS": flag})) == 40 + year
