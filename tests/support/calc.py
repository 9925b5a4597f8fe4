"""A C project that builds in a blink, for tests of rebuilding. `calc.answer()` is the sum of its parts."""

from .projects import write_files

MANIFEST = """
[project]
name = "calc"
version = "1.0"

[[tool.xbuild.extension]]
name = "calc._core"
sources = ["native/*.c"]
include-dirs = ["first", "include"]
"""

MODULE = """
#include <Python.h>
int left(void), right(void);
static PyObject *answer(PyObject *self, PyObject *none) { return PyLong_FromLong(left() + right()); }
static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core", 0, -1, methods};
PyMODINIT_FUNC PyInit__core(void) { return PyModule_Create(&definition); }
"""

FILES = {
    "pyproject.toml": MANIFEST,
    "calc/__init__.py": "from ._core import answer\n",
    "native/module.c": MODULE,
    "native/left.c": '#include "left.h"\nint left(void) { return LEFT; }\n',
    "native/right.c": "#include <sub/right.h>\nint right(void) { return RIGHT; }\n",
    "include/left.h": "#define LEFT 40\n",
    "include/sub/right.h": "#define RIGHT 2\n",
}


def create(root, files=None, manifest=""):
    """`manifest` continues the extension's table."""
    return write_files(root, FILES | {"pyproject.toml": MANIFEST + manifest} | (files or {}))


def answer(venv, wheel):
    return int(venv.install("--reinstall", "--no-cache", wheel).run("import calc; print(calc.answer())"))


def labels(result, outcome="ran", kind="compile"):
    """The steps of a `--json` result that had this outcome."""
    return sorted(step["label"] for step in result.json["steps"] if (step["outcome"], step["kind"]) == (outcome, kind))


def compiler_wrapper(path, before="", after="", compiler="gcc"):
    """A compiler that runs shell code around each compile of the project's sources."""
    text = f"""#!/bin/sh
case "$*" in *"-c native/"*) ;; *) exec {compiler} "$@" ;; esac
{before}
{compiler} "$@" || exit
{after}
"""
    path.write_text(text)
    path.chmod(0o755)
    return path
