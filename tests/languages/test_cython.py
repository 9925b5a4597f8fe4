"""Cython sources: module names, C++, and what regenerates them."""

from support import projects
from support.builds import UNOPTIMISED
from support.flags import compiling, linking, planned_commands
from support.odd_projects import ODD, ODD_NAME, OddProject, from_windows, table
from support.projects import DEMO_MANIFEST, edit, write_files


def test_cython_makes_cpp_under_the_extensions_full_name(xbuild, make_project, make_venv):
    table = 'name = "demo.deep.count"\nsources = ["native code/counter.pyx"]\ninclude-dirs = ["inc"]'
    project = make_project(
        {
            "pyproject.toml": f"{DEMO_MANIFEST}[[tool.xbuild.extension]]\n{table}\n",
            "demo/__init__.py": "",
            "demo/deep/__init__.py": "",
            "inc/start.pxi": "cdef int start = 1\n",
            "native code/local.h": "#define STEP 10\n",
            "native code/counter.pyx": """
                # distutils: language = c++
                from libcpp.vector cimport vector
                include "start.pxi"
                cdef extern from "local.h":
                    int STEP
                cdef class Counter:
                    cdef vector[int] items
                    def add(self):
                        self.items.push_back(STEP)
                        return start + self.items.back()
            """,
        },
        ODD_NAME,
    )
    code = "from demo.deep.count import Counter; print(Counter.__module__, Counter().add())"
    env = {"CXXFLAGS": "-O0"}
    assert make_venv().install(xbuild.wheel(project, env=env)).run(code) == "demo.deep.count 11"
    projects.edit(project / "inc/start.pxi", "1", "2")
    assert make_venv().install(xbuild.wheel(project, env=env)).run(code) == "demo.deep.count 12"


def why_stale(demo):
    steps = demo.xbuild("build", demo.root, *demo.flags, "--dry-run", "--json", env=UNOPTIMISED).json["steps"]
    return [step["reason"] for step in steps if step["outcome"] != "fresh"]


def test_cython_follows_every_kind_of_cimport_and_include(xbuild):
    files = {
        "demo/calc.pyx": from_windows("""
            from . cimport near
            from demo cimport far
            include "é, x.pxi"
            total = near.VALUE + far.VALUE + included
        """),
        "demo/near.pxd": from_windows("cdef enum:\n    VALUE = 1\n"),
        "demo/far.pxd": "cdef enum:\n    VALUE = 10\n",
        f"{ODD}/é, x.pxi": from_windows("included = 100\n"),
    }
    demo = OddProject(
        xbuild, table("extension", name="demo.calc", sources=["demo/calc.pyx"], include_dirs=[ODD]), files
    )
    code = "from demo.calc import total; print(total)"
    assert demo.value(code) == "111" and demo.steps_run() == []
    for name in ["demo/near.pxd", "demo/far.pxd", f"{ODD}/é, x.pxi"]:
        edit(demo.root / name, "= 1", "= 2")
        assert f"{name} changed" in why_stale(demo)
        edit(demo.root / name, "= 2", "= 1")
    edit(demo.root / "demo/near.pxd", "= 1", "= 2")
    assert demo.value(code) == "112"


def test_cython_sees_a_file_that_hides_another(xbuild):
    files = {
        "native/deep/__init__.py": "",
        "native/deep/calc.pyx": 'cimport libc.limits, values, other.names\ninclude "x.pxi"\n',
        "late/values/__init__.pxd": "",
        "late/other/names.pxd": "",
        "late/x.pxi": "",
    }
    extension = table("extension", name="demo.calc", sources=["native/deep/calc.pyx"], include_dirs=["late"])
    demo = OddProject(xbuild, extension, files)
    assert demo.steps_run() != [] and why_stale(demo) == []
    for shadow in ["values.pxd", "late/libc/limits.pxd", "native/other/names.pxd", "native/deep/x.pxi"]:
        write_files(demo.root, {shadow: ""})
        assert why_stale(demo) != [], shadow
        (demo.root / shadow).unlink()
    assert why_stale(demo) == []


def test_distutils_comments_apply_from_the_module_and_what_it_imports(xbuild):
    files = {
        "demo/calc.pyx": "# coding: latin-1\n# é\n".encode("latin-1")
        + b'# distutils: sources = "native code/one.c"\r\n# distutils: define_macros = ONE=1\r\n'
        + b"from libcpp.vector cimport vector\nfrom demo.zip cimport checks\n"
        + b"cdef vector[int] items = [checks.one(), checks.adler32(0, NULL, 0)]\ntotal = sum(items)\n",
        "demo/calc.pxd": from_windows("# distutils: language = c++\n"),
        "demo/zip/__init__.pxd": "",
        "demo/zip/checks.pxd": """
            # distutils: libraries = z
            cdef extern from "checks.h":
                int one()
                int adler32(int, unsigned char *, int)
        """,
        "demo/zip/checks.h": '#include <zlib.h>\nextern "C" int one();\n',
        "native code/one.c": "int one(void) { return ONE; }\n",
    }
    demo = OddProject(xbuild, table("extension", name="demo.calc", sources=["demo/calc.pyx"]), files)
    assert demo.value("from demo.calc import total; print(total)") == "2" and demo.steps_run() == []


def test_the_manifest_wins_over_distutils_comments_and_nothing_is_added_twice(xbuild, make_project):
    source = """
        # distutils: sources = one.c gone.c
        # distutils: define_macros = SIZE=1
        # distutils: extra_compile_args = -std=c99 -include a.h
        # distutils: extra_link_args = -Wl,--version-script=exports.map
        # distutils: libraries = GSL_LIBRARIES
        # distutils: colour = blue
    """
    keys = {"std": "c11", "cflags": ["-include", "b.h"], "ldflags": ["-Wl,--version-script=exports.map"]}
    extension = table("extension", name="demo.m", sources=["m.pyx", "one.c"], **keys) + "defines = { SIZE = 2 }"
    project = make_project({"pyproject.toml": DEMO_MANIFEST + extension, "m.pyx": source, "one.c": ""})
    commands = planned_commands(xbuild, project)
    one = " ".join(compiling(commands, "one.c"))
    assert "-DSIZE=2 -include a.h -include b.h" in one and "-std=c11" in one and "c99" not in one
    assert " ".join(linking(commands)).count("exports.map") == 1 and "-lGSL_LIBRARIES" not in linking(commands)
    warnings = xbuild("configure", project).stderr
    assert all(word in warnings for word in ("m.pyx", "gone.c", "GSL_LIBRARIES", "colour"))


def test_signed_arithmetic_wraps_as_under_cythonize(xbuild, make_project, venv):
    extension = table("extension", name="wraps", sources=["wraps.pyx"])
    source = "def grows(int x):\n    cdef int more = x + <int>1\n    return more > x\n"
    project = make_project({"pyproject.toml": DEMO_MANIFEST + extension, "wraps.pyx": source})
    assert venv.install(xbuild.wheel(project)).run("import wraps; print(wraps.grows(2**31 - 1))") == "False"


def test_a_static_library_whose_only_cxx_is_cython_gets_the_cxx_runtime(xbuild, make_project, venv):
    tables = table("extension", name="outer", sources=["outer.c"], uses=["inner"])
    tables += table("library", name="inner", kind="static", sources=["inner.pyx"])
    files = {
        "inner.pyx": "# distutils: language = c++\nfrom libcpp.vector cimport vector\nitems = <vector[int]>[1, 2]\n",
        "outer.c": "void *PyInit_inner(void); void *PyInit_outer(void) { return PyInit_inner(); }",
    }
    project = make_project(files | {"pyproject.toml": DEMO_MANIFEST + tables})
    assert venv.install(xbuild.wheel(project)).run("import outer; print(outer.items)") == "[1, 2]"
