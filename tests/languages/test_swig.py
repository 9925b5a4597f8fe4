"""SWIG interfaces: module names, the proxy, and what regenerates a wrapper."""

from support import projects
from support.odd_projects import ODD, ODD_FOR_CMAKE, ODD_NAME, OddProject, from_windows, table
from support.projects import DEMO_MANIFEST, edit, write_files


def swig_project(make_project, extension="demo._calc", module="%module calc"):
    tables = f'[[tool.xbuild.extension]]\nname = "{extension}"\nsources = ["my api/calc.i"]\n'
    return make_project(
        {
            "pyproject.toml": DEMO_MANIFEST + tables,
            "demo/__init__.py": "",
            "my api/calc.i": f'{module}\n%{{\n#include "my limits.h"\n%}}\n%include "my limits.h"\n',
            "my api/my limits.h": "#define LIMIT 1\nstatic int twice(int new) { return 2 * new; }\n",
        },
        ODD_NAME,
    )


def test_swig_wraps_c_on_a_clean_checkout_and_follows_included_headers(xbuild, make_project, make_venv):
    project = swig_project(make_project)
    code = "from demo import calc; print(calc.twice(calc.LIMIT))"
    assert make_venv().install(xbuild.wheel(project)).run(code) == "2"
    projects.edit(project / "my api/my limits.h", "LIMIT 1", "LIMIT 21")
    assert make_venv().install(xbuild.wheel(project)).run(code) == "42"


def test_a_swig_binary_gets_the_underscore_that_its_init_function_has(xbuild, make_project, venv):
    wheel = xbuild.wheel(swig_project(make_project, extension="demo.calc"))
    assert venv.install(wheel).run("from demo import calc, _calc; print(calc.twice(2))") == "4"


def test_the_proxy_finds_a_binary_whose_name_is_not_the_modules(xbuild, make_project, venv):
    wheel = xbuild.wheel(swig_project(make_project, module='%module(docstring="Sums.") other'))
    assert venv.install(wheel).run("from demo import other; print(other.twice(2))") == "4"


def test_swig_follows_included_inserted_and_shadowing_files(xbuild):
    late = ODD.replace('"', "")
    files = {
        f"api {ODD_FOR_CMAKE}/é, 'calc'.i": from_windows("""
            %module calc
            %include "outer.i"
            %pythoncode "more.py"
        """),
        f"api {ODD_FOR_CMAKE}/inner.i": "#define INNER 10\n",
        f"{late}/outer.i": from_windows('#define OUTER 1\n%include "inner.i"\n'),
        f"{late}/more.py": "MORE = 100\n",
    }
    extension = table("extension", name="demo._calc", sources=["api*/*calc*.i"], include_dirs=["early", late])
    demo = OddProject(xbuild, extension, files | {"early/unused.i": ""})
    code = "from demo import calc; print(calc.OUTER + calc.INNER + calc.MORE)"
    assert demo.value(code) == "111" and demo.steps_run() == []
    edit(demo.root / f"{late}/more.py", "100", "200")
    assert demo.value(code) == "211"
    edit(demo.root / f"{late}/outer.i", "OUTER 1", "OUTER 2")
    assert demo.value(code) == "212"
    write_files(demo.root, {f"{late}/inner.i": "#define INNER 20\n"})
    assert demo.value(code) == "222"
    write_files(demo.root, {"early/outer.i": "#define OUTER 3\n#define INNER 30\n"})
    assert demo.value(code) == "233"


def test_swigs_own_flag_for_cxx_gives_a_cxx_wrapper(xbuild, make_project, venv):
    extension = table("extension", name="demo._calc", sources=["calc.i"], swigflags=["-c++"])
    interface = "%module calc\n%inline %{\nclass Box { public: int size() { return 3; } };\n%}\n"
    project = make_project({"pyproject.toml": DEMO_MANIFEST + extension, "demo/__init__.py": "", "calc.i": interface})
    venv.install(xbuild.wheel(project, env={"CXXFLAGS": "-O0"}))
    assert venv.run("from demo import calc; print(calc.Box().size())") == "3"
