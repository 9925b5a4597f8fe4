"""How the manifest that `xbuild init` writes reads."""

import tomllib

import pytest

from support import projects, wheels

MODULE = """
    #include <Python.h>
    static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "NAME"};
    PyMODINIT_FUNC PyInit_NAME(void) {
        PyObject *module = PyModule_Create(&definition);
        PyModule_AddIntConstant(module, "answer", SHARED_BY_ALL_EXTENSIONS + EXTRA);
        return module;
    }
"""
SCRIPT = """
    from glob import glob
    from pathlib import Path
    from setuptools import Extension, setup

    def extension(name, source, extra):
        macros = [("SHARED_BY_ALL_EXTENSIONS", "40"), ("PY_SSIZE_T_CLEAN", None), ("EXTRA", str(extra))]
        return Extension(name, [source], define_macros=macros)

    alike = [extension(f"demo.ops.{Path(path).stem}", path, 0) for path in sorted(glob("ops/*.c"))]
    others = [extension(f"demo.other{number}", f"src/source{number}.c", number) for number in range(OTHERS)]
    setup(name="demo", version="1", packages=["demo", "demo.ops"], ext_modules=alike + others)
"""


def convert(xbuild, make_project, alike, others):
    """Converts a project with these numbers of extensions, and returns it."""
    files = {"setup.py": SCRIPT.replace("OTHERS", str(others)), "demo/__init__.py": "", "demo/ops/__init__.py": ""}
    files |= {f"ops/op{number}.c": MODULE.replace("NAME", f"op{number}") for number in range(alike)}
    files |= {f"src/source{number}.c": MODULE.replace("NAME", f"other{number}") for number in range(others)}
    project = make_project(files)
    xbuild("init", project, "--no-compare")
    return project


def tables(project):
    text = (project / "pyproject.toml").read_text()
    return text[text.index("[tool.xbuild") :]


def test_many_extensions_say_their_defines_once(xbuild, make_project):
    text = tables(convert(xbuild, make_project, alike=32, others=32))
    assert text.count("SHARED_BY_ALL_EXTENSIONS") == 1
    assert '    { name = "demo.ops.*", each = ["ops/*.c"], defines = { EXTRA = "0" } },' in text.splitlines()
    assert len(text.splitlines()) < 45


def test_the_shortened_manifest_builds_each_extension_with_its_own_settings(xbuild, make_project, venv):
    project = convert(xbuild, make_project, alike=3, others=4)
    assert "defaults" in tomllib.loads(tables(project))["tool"]["xbuild"]
    wheel = xbuild.wheel(project)
    assert sum(name.endswith(".so") for name in wheels.payload(wheel)) == 7
    code = "from demo import other3; from demo.ops import op2; print(other3.answer, op2.answer)"
    assert venv.install(wheel).run(code) == "43 40"


@pytest.mark.heavy
def test_the_tables_of_pycryptodome_are_short(xbuild, tmp_path):
    project = projects.copy_sdist("pycryptodome", "4.8.1", tmp_path)
    xbuild("init", project, "--fetch", "--no-compare")
    lines = tables(project).splitlines()
    assert len(lines) < 150
    # An expression, as for the version, is one string and cannot be wrapped.
    assert max(len(line) for line in lines if "{{" not in line) <= 120
