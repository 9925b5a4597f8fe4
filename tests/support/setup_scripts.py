"""A small setuptools project whose script a test fills in, and what `init` makes of it."""

import tomllib
from textwrap import dedent

MODULE = """
    #include <Python.h>
    #define TEXT(x) #x
    #define EXPANDED(...) TEXT((__VA_ARGS__))
    static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "demo"};
    PyMODINIT_FUNC PyInit_demo(void) {
        PyObject *module = PyModule_Create(&definition);
        PyModule_AddStringConstant(module, "macros", EXPANDED(A, B, C));
        return module;
    }
"""


def script(body, version='"1.2.3"', more=""):
    """A project whose `body` may change `macros`, `flags` and `options` for the extension `demo`."""
    text = (
        "import os, platform, subprocess, sys, sysconfig\nfrom setuptools import Extension, setup\n"
        f"macros, flags, options, extensions = {{}}, [], {{'sources': ['demo.c']}}, []\n{dedent(body)}\n"
        "demo = Extension('demo', define_macros=list(macros.items()), extra_compile_args=flags, **options)\n"
        f"setup(name='demo', version={version}, ext_modules=[demo, *extensions], py_modules=[], {more})\n"
    )
    return {"setup.py": text, "demo.c": MODULE}


class Converted:
    def __init__(self, xbuild, project, *args, **options):
        self.notes = xbuild("init", project, "--json", "--no-compare", *args, **options).json["not_converted"]
        self.manifest = tomllib.loads((project / "pyproject.toml").read_text())
        self.tool = self.manifest["tool"]["xbuild"]
        self.extensions = {table.get("name"): table for table in self.tool.get("extension", [])}
        self.demo = self.extensions.get("demo")
