"""`defaults`, `presets` and `each`, and extensions that are Python files or that ctypes opens."""

import pytest

from support import sdists, wheels
from support.builds import UNOPTIMISED, checked_wheel, steps_run
from support.odd_projects import ODD_NAME
from support.projects import DEMO_FILES, DEMO_MANIFEST, commit_all, edit, write_files

OPEN = """
import ctypes, importlib.machinery, pathlib, demo
def opened(name):
    paths = (pathlib.Path(demo.__path__[0], name + suffix) for suffix in importlib.machinery.EXTENSION_SUFFIXES)
    return ctypes.CDLL(str(next(path for path in paths if path.exists())))
"""


def module(name):
    return f"""
        #include <Python.h>
        int base(void);
        static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "{name}"}};
        PyMODINIT_FUNC PyInit_{name}(void) {{
            PyObject *module = PyModule_Create(&definition);
            PyModule_AddIntConstant(module, "value", base() + STEP);
            return module;
        }}
    """


def project_of(make_project, tables, files):
    return make_project(DEMO_FILES | files | {"pyproject.toml": DEMO_MANIFEST + tables}, ODD_NAME)


def test_targets_share_settings_and_a_new_file_gives_a_new_extension(xbuild, make_project, make_venv, tmp_path):
    tables = """
[tool.xbuild]
library = [{ name = "base", kind = "static", sources = ["base.c"] }]
extension = [
  { name = "demo.one", sources = ["one.c"] },
  { each = ["ops/*.c"], name = "demo.ops.*", presets = ["far"] },
]
defaults = { uses = ["base"], include-dirs = ["ignored"], defines.STEP = 1 }
presets.far.if."platform.os != 'none'".defines.STEP = 2
"""
    files = {
        "base.c": '#include "base.h"\nint base(void) { return BASE; }',
        "ignored/base.h": "#define BASE 40",
        "ignored/.gitignore": "*",
        "one.c": module("one"),
        "ops/add.c": module("add"),
    }
    project = project_of(make_project, tables, files)
    commit_all(project)
    checked_wheel(xbuild, project)

    write_files(project, {"ops/sub.c": module("sub")})
    assert [label for label in steps_run(xbuild, project) if "sub" not in label] == []
    (project / "ops/add.c").unlink()
    wheel = xbuild.wheel(project)
    assert not [name for name in wheels.members(wheel) if "add" in name]
    code = "import demo.one, demo.ops.sub; print(demo.one.value, demo.ops.sub.value)"
    assert make_venv().install(wheel).run(code) == "41 42"

    unpacked = sdists.unpack(sdists.make_sdist(xbuild, project), tmp_path / "unpacked")
    assert xbuild.wheel(unpacked).read_bytes() == wheel.read_bytes()


PYTHON_FILES = {
    "demo/__init__.py": "import cython\nfrom .sub.calc import wrap\nCOMPILED = cython.compiled\n",
    "demo/sub/calc.py": "def wrap(x):\n    y = x\n    y += 1\n    return y\n",
}
DECLARATIONS = {"demo/sub/calc.pxd": "import cython\n@cython.locals(y=cython.uchar)\ncpdef wrap(int x)\n"}
EACH_PYTHON_FILE = '[[tool.xbuild.extension]]\neach = ["demo/**/*.py"]\n'


def test_python_files_are_compiled_with_their_declarations(xbuild, make_project, venv):
    project = project_of(make_project, EACH_PYTHON_FILE, PYTHON_FILES | DECLARATIONS)
    result = xbuild("wheel", project, "--test", env=UNOPTIMISED)
    assert "warning" not in result.stderr
    wheel = xbuild.cwd / result.lines[0]
    assert {"demo/__init__.py", "demo/sub/calc.py"} <= set(wheels.members(wheel))
    assert venv.install(wheel).run("import demo; print(demo.COMPILED, demo.wrap(255))") == "True 0"


@pytest.mark.heavy
def test_an_editable_install_follows_a_compiled_python_file(xbuild, frontends, make_project, venv):
    backend = '[build-system]\nrequires = ["xbuild-wheel", "cython"]\nbuild-backend = "xbuild_wheel"\n'
    project = project_of(make_project, EACH_PYTHON_FILE + backend, PYTHON_FILES)
    frontends.uv_pip(venv, "cython", "--editable", project, env=UNOPTIMISED)
    code = "import demo; print(demo.COMPILED, demo.wrap(255))"
    assert venv.run(code) == "True 256"

    write_files(project, DECLARATIONS)
    xbuild("build", project, "--python", venv.python, env=UNOPTIMISED)
    assert venv.run(code) == "True 0"

    edit(project / "pyproject.toml", "each =", 'when = "not editable"\neach =')
    xbuild("build", project, "--python", venv.python)
    assert venv.run(code) == "False 256"


def test_a_python_file_that_the_build_replaces_is_not_compiled_in_its_place(xbuild, make_project):
    tables = """
[tool.xbuild]
extension = [{ each = "demo/_*n.py" }]
template = [{ input = "version.in", output = "demo/_version.py" }]
"""
    files = {"demo/_version.py": "VERSION = 'old'", "version.in": "VERSION = '{{ project.version }}'"}
    error = xbuild("wheel", project_of(make_project, tables, files), env=UNOPTIMISED, status=2).stderr
    assert "would hide" in error and '"!demo/_version.py"' in error


def test_each_extension_gets_the_sources_that_a_command_writes(xbuild, make_project, venv):
    tables = """
[tool.xbuild]
extension = [{ each = "ops/*.c", name = "demo.*", sources = ["{{ dirs.generated }}/new/*.c"], defines.STEP = 2 }]

[[tool.xbuild.command]]
run = ["cp", "base.in", "{{ dirs.generated }}/new/base.c"]
outputs = ["{{ dirs.generated }}/new/"]
"""
    files = {"base.in": "int base(void) { return 40; }", "ops/a.c": module("a"), "ops/b.c": module("b")}
    wheel = xbuild.wheel(project_of(make_project, tables, files))
    assert venv.install(wheel).run("from demo import a, b; print(a.value, b.value)") == "42 42"


def test_an_sdist_holds_what_a_python_file_cimports(xbuild, make_project):
    files = {
        "demo/fast.py": "from cython.cimports.limits import most\n",
        "ignored/limits.pxd": "cdef int most()\n",
        "ignored/.gitignore": "*",
    }
    project = project_of(make_project, EACH_PYTHON_FILE + 'include-dirs = ["ignored"]\n', files)
    commit_all(project)
    assert "ignored/limits.pxd" in sdists.names(sdists.make_sdist(xbuild, project))


@pytest.mark.parametrize(("abi3", "suffix"), [("", "-linux-gnu.so"), ("3.9", ".abi3.so")])
def test_a_module_for_ctypes_needs_no_init_function(xbuild, make_project, venv, abi3, suffix):
    tables = f"""
[tool.xbuild]
abi3 = "{abi3}"
defaults.ctypes = true
extension = [{{ each = ["raw/*"], name = "demo.*", uses = ["pybind11"] }}]
"""
    files = {
        "raw/plain.cc": 'extern "C" int answer() { return 42; }',
        # Projects define such functions for the sake of Windows, whose linker is told to export one.
        "raw/dummy.c": "void *PyInit_dummy(void) { return 0; }",
        "raw/other.c": "void *PyInit_another(void) { return 0; }",
    }
    if abi3:
        tables = tables.replace(', uses = ["pybind11"]', "")
    (report,) = xbuild("wheel", project_of(make_project, tables, files), "--test", "--json").json["wheels"]
    wheel = xbuild.cwd / report["path"]
    assert [test["imported"] for test in report["tests"]] == [["demo"]]
    assert len([name for name in wheels.members(wheel) if name.endswith(suffix)]) == 3
    assert ("-abi3-" in wheel.name) == bool(abi3)
    assert "PyInit" not in xbuild("check", wheel).stdout
    assert venv.install(wheel).run(OPEN + "print(opened('plain').answer())") == "42"


def test_a_module_for_ctypes_that_would_not_load_is_refused(xbuild, make_project):
    table = '[[tool.xbuild.extension]]\nname = "demo.raw"\nsources = ["raw.c"]\n'
    project = project_of(make_project, table, {"raw.c": "int absent(void); int answer(void) { return absent(); }"})
    assert "ctypes = true" in xbuild("wheel", project, status=1).stderr
    edit(project / "pyproject.toml", "sources =", "ctypes = true\nsources =")
    error = xbuild("wheel", project, status=1).stderr
    assert "would not load" in error and "absent" in error


def test_modules_for_ctypes_keep_their_own_symbols(xbuild, make_project, venv):
    table = '[[tool.xbuild.extension]]\neach = "demo/*.c"\nsources = ["common.c"]\nctypes = true\n'
    files = {
        "common.c": "int getpid(void) { return -7; }",
        "demo/a.c": "int getpid(void); int answer(void) { return getpid(); }",
        "demo/b.c": "int unused;",
    }
    wheel = xbuild.wheel(project_of(make_project, table, files))
    assert venv.install(wheel).run(OPEN + "print(opened('a').answer())") == "-7"
