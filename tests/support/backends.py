"""Small projects that their own backends build. Each has a module `demo._core` with a function `answer`."""

import json
import re
import textwrap

from . import installs, pins
from .projects import write_files

MODULE = """
    #include <Python.h>

    int value(void);
    static PyObject *answer(PyObject *self, PyObject *unused) { return PyLong_FromLong(value()); }
    static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS}, {0}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_core", 0, -1, methods};
    PyMODINIT_FUNC PyInit__core(void) { return PyModule_Create(&module); }
"""
VALUE = """
    #ifndef VALUE
    #define VALUE 42
    #endif
    const char *where = __FILE__;
    int value(void) { return VALUE; }
"""
SOURCES = {"demo/__init__.py": "from ._core import answer\n", "src/module.c": MODULE, "src/value.c": VALUE}
ANSWER = "import demo; print(demo.answer())"


def python(version=None):
    """An interpreter that has setuptools, scikit-build-core and meson-python."""
    base = installs.python(version) if version else installs.BASE_PYTHON
    return installs.venv(f"backends{version or ''}", pins.BACKENDS, base) / "bin/python"


def setup_script(before="", extension="", keywords='version="1.0"', sources='glob("src/*.c")'):
    return (
        "import os, subprocess, sys\nfrom glob import glob\nfrom setuptools import Extension, setup\n"
        f"{textwrap.dedent(before)}\n"
        f'core = Extension("demo._core", {sources}, {extension})\n'
        f'setup(name="demo", packages=["demo"], ext_modules=[core], {keywords})\n'
    )


def setuptools_files(*args, **options):
    """A project with no pyproject.toml. The arguments are those of `setup_script`."""
    return SOURCES | {"setup.py": setup_script(*args, **options)}


def pyproject(backend, requires, more=""):
    return f'[build-system]\nrequires = {requires!r}\nbuild-backend = "{backend}"\n{textwrap.dedent(more)}'


PROJECT = '[project]\nname = "demo"\nversion = "1.0"\n'
FILES = {
    "setuptools": setuptools_files(),
    "ext-modules": SOURCES
    | {
        "pyproject.toml": pyproject("setuptools.build_meta", ["setuptools"], PROJECT)
        + '[tool.setuptools]\npackages = ["demo"]\n'
        + 'ext-modules = [{ name = "demo._core", sources = ["src/module.c", "src/value.c"] }]\n'
    },
    "scikit-build-core": SOURCES
    | {
        "pyproject.toml": pyproject("scikit_build_core.build", ["scikit-build-core"], PROJECT),
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.24)
            project(demo C)
            find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
            Python_add_library(_core MODULE WITH_SOABI src/module.c src/value.c)
            if(VALUE)
              target_compile_definitions(_core PRIVATE VALUE=${VALUE})
            endif()
            install(TARGETS _core DESTINATION demo)
        """,
    },
    "meson-python": SOURCES
    | {
        "pyproject.toml": pyproject("mesonpy", ["meson-python"], PROJECT),
        "meson.build": """
            project('demo', 'c', version: '1.0')
            python = import('python').find_installation(pure: false)
            python.extension_module('_core', 'src/module.c', 'src/value.c', subdir: 'demo', install: true)
            python.install_sources('demo/__init__.py', subdir: 'demo')
        """,
    },
}


def compiles(log):
    """The outcome of each compile of a source in `src`, from a file that XBUILD_CC_LOG named. It is then emptied."""
    records = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    write_files(log.parent, {log.name: ""})
    found = ((re.search(r"\bsrc/(\w+\.c\w*)'?( |$)", record["command"]), record["outcome"]) for record in records)
    return sorted((source[1], outcome) for source, outcome in found if source)
