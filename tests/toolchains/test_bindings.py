"""Modules of nanobind and pybind11: what they share, and what they declare."""

import pytest

from support import installs, pins, wheels
from support.builds import UNOPTIMISED, checked_wheel
from support.flags import compiling, planned_commands
from support.odd_projects import table
from support.projects import DEMO_FILES, DEMO_MANIFEST, edit

HEADER = """
    #include <nanobind/nanobind.h>
    namespace nb = nanobind;
    struct Config { int count = 0; static Config &get() { static Config config; return config; } };
"""


def module(name, body, before=""):
    return f'#include "common.h"\n{before}\nNB_MODULE({name}, m) {{ {body} }}\n'


def project_of(make_project, tables, files):
    return make_project(DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + "".join(tables), "common.h": HEADER} | files)


def test_two_modules_do_not_share_a_static_local(xbuild, make_project, venv):
    body = 'm.def("own", [] { return ++Config::get().count; }); m.def("in_archive", in_archive);'
    files = {f"{name}.cc": module(name, body, "int in_archive();") for name in "ab"}
    files["archive.cc"] = "inline int &count() { static int it; return it; }\nint in_archive() { return ++count(); }"
    tables = [table("library", name="archive", kind="static", sources=["archive.cc"])]
    tables += [table("extension", name=f"demo.{it}", sources=[f"{it}.cc"], uses=["archive", "nanobind"]) for it in "ab"]
    venv.install(xbuild.wheel(project_of(make_project, tables, files), env=UNOPTIMISED))
    code = "from demo import a, b; print(a.own(), a.own(), b.own(), a.in_archive(), b.in_archive())"
    assert venv.run(code) == "1 2 1 1 1"


@pytest.mark.parametrize("release", ["3", pytest.param("2", marks=pytest.mark.heavy)])
def test_shared_libraries_and_their_module_bind_with_one_runtime(xbuild, make_project, build_python, venv, release):
    python = build_python if release == "3" else installs.venv("nanobind2", ["nanobind==2.9.2"]) / "bin/python"
    register = "if (!nb::register_module(m)) throw nb::python_error();" if release == "3" else ""
    files = {
        "types.cc": f"""
            #include "common.h"
            NB_EXPORT void bind_types(nb::module_ &m) {{
                {register}
                nb::class_<Config>(m, "Config").def_rw("count", &Config::count);
            }}
        """,
        "steps.cc": f"""
            #include "common.h"
            NB_EXPORT void bind_steps(nb::module_ &m) {{
                {register}
                m.def("step", [] {{ ++Config::get().count; }});
            }}
        """,
        "m.cc": module(
            "m",
            'bind_types(m); bind_steps(m); m.def("config", Config::get, nb::rv_policy::reference);',
            "void bind_types(nb::module_ &), bind_steps(nb::module_ &);",
        ),
    }
    tables = [table("library", name=name, sources=[f"{name}.cc"], uses=["nanobind"]) for name in ("types", "steps")]
    tables.append(table("extension", name="demo.m", sources=["m.cc"], uses=["types", "steps", "nanobind"]))
    wheel = checked_wheel(xbuild, project_of(make_project, tables, files), "--python", python, env=UNOPTIMISED)
    assert "demo/libnanobind-demo.so" in wheels.payload(wheel)
    assert venv.install(wheel).run("from demo import m; m.step(); m.step(); print(m.config().count)") == "2"


def test_a_shared_library_that_does_not_register_with_nanobind_draws_a_warning(xbuild, make_project):
    tables = [table("library", name=name, sources=[f"{name}.cc"], uses=["nanobind"]) for name in ("right", "wrong")]
    project = project_of(make_project, tables, {"right.cc": "nb::register_module(m);", "wrong.cc": ""})
    (warning,) = (line for line in xbuild("configure", project).stderr.splitlines() if "register_module" in line)
    assert "`wrong`" in warning


@pytest.mark.heavy
def test_only_the_manifest_declares_a_module_safe_without_the_gil(xbuild, make_project, make_venv):
    free_threaded = installs.python("3.13t")
    tools = [pin for pin in pins.BUILD if pin.startswith(("nanobind", "cython"))]
    python = installs.venv("build3.13t", ["--compile-bytecode", *tools], free_threaded) / "bin/python"
    tables = [
        "[tool.xbuild]\n",
        table("extension", name="demo.bound", sources=["bound.cc"], uses=["nanobind"]),
        table("extension", name="demo.translated", sources=["translated.pyx"]),
    ]
    project = project_of(make_project, tables, {"bound.cc": module("bound", ""), "translated.pyx": ""})

    def gil_after_imports():
        venv = make_venv(free_threaded).install(xbuild.wheel(project, "--python", python, env=UNOPTIMISED))
        return [venv.run(f"import sys, demo.{it}; print(sys._is_gil_enabled())") for it in ("bound", "translated")]

    assert gil_after_imports() == ["True", "True"]
    edit(project / "pyproject.toml", "[tool.xbuild]\n", "[tool.xbuild]\nfree-threaded = true\n")
    assert gil_after_imports() == ["False", "False"]


def test_only_code_that_is_private_to_modules_is_hidden(xbuild, make_project):
    tables = [
        table("library", name="private", kind="static", sources=["private.cc"]),
        table("library", name="both", kind="static", sources=["both.cc"]),
        table("library", name="shared", sources=["shared.cc"], uses=["both", "pybind11"]),
        table("extension", name="demo.a", sources=["a.cc", "plain.c"], uses=["private", "both", "pybind11"]),
        table("extension", name="demo.b", sources=["b.cc"], uses=["shared"]),
    ]
    names = ["private.cc", "both.cc", "shared.cc", "a.cc", "plain.c", "b.cc"]
    commands = planned_commands(xbuild, project_of(make_project, tables, dict.fromkeys(names, "")))
    assert [name for name in names if "-fvisibility=hidden" in compiling(commands, name)] == ["private.cc", "a.cc"]
