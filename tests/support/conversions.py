"""What the tests of `xbuild init` share."""

import tomllib


def module(name, answer="42"):
    """The C source of an extension whose `answer` is this expression."""
    return f"""
        #include <Python.h>
        static struct PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "{name}"}};
        PyMODINIT_FUNC PyInit_{name}(void) {{
            PyObject *module = PyModule_Create(&definition);
            PyModule_AddIntConstant(module, "answer", {answer});
            return module;
        }}
    """


def manifest(project):
    return tomllib.loads((project / "pyproject.toml").read_text())


def convert(xbuild, project, *args, **options):
    """Runs `init`, then deletes setup.py. Returns [tool.xbuild], and the text of each note with its severity."""
    result = xbuild("init", project, "--json", "--no-compare", *args, **options).json
    (project / "setup.py").unlink(missing_ok=True)
    return manifest(project)["tool"]["xbuild"], [f"{note['severity']}: {note['text']}" for note in result["notes"]]


# A project whose version comes from git, and is written to a module.
SCM_PYPROJECT = """
    [build-system]
    requires = ["setuptools", "setuptools-scm"]

    [project]
    name = "demo"
    dynamic = ["version"]

    [tool.setuptools_scm]
    version_file = "src/demo/_version.py"
"""
