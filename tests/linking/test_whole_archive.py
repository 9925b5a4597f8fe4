"""`whole-archive`: objects that nothing refers to reach the binary, and reach it once."""

import pytest

from support import wheels
from support.builds import checked_wheel
from support.commands import run
from support.cuda import KERNEL
from support.odd_projects import ODD_NAME
from support.projects import DEMO_FILES, DEMO_MANIFEST, edit
from support.toolchains import call, shared_library

TABLES = """
[tool.xbuild]
defaults.library-dirs = ["lib"]
library = [
  { name = "ops", kind = "static", sources = ["op.c"] },
  { name = "unasked", kind = "static", sources = ["unasked.c"] },
  { name = "all", kind = "static", sources = ["a.c"], uses = ["ops"], libraries = ["outer"], whole-archive = ["ops"] },
  { name = "demo", sources = ["demo.c"], uses = ["all", "unasked"], libraries = ["outer"], whole-archive = ["outer"] },
  { name = "user", sources = ["user.c"], uses = ["demo"] },
]
"""


def adding(amount):
    return f"extern int total; __attribute__((constructor)) static void add(void) {{ total += {amount}; }}"


def build_outer(project, amount):
    run("cc", "-c", "-fPIC", "-xc", "-", "-o", project / "lib/outer.o", input=adding(amount))
    run("ar", "rcs", project / "lib/libouter.a", project / "lib/outer.o")


@pytest.fixture
def project(make_project):
    files = {
        "pyproject.toml": DEMO_MANIFEST + TABLES,
        "op.c": adding(40),
        "unasked.c": adding(100),
        "a.c": "int unused;",
        "demo.c": "int total; int answer(void) { return total; }",
        "user.c": "int answer(void); int again(void) { return answer(); }",
    }
    project = make_project(DEMO_FILES | files, ODD_NAME)
    shared_library(project / "lib/libouter.so", "int decoy;")
    build_outer(project, 2)
    return project


@pytest.mark.parametrize(
    "linker", ["bfd", *(pytest.param(it, marks=pytest.mark.heavy) for it in ("gold", "lld", "mold"))]
)
def test_code_that_registers_itself_is_linked_once(xbuild, project, make_venv, linker):
    env = {"LDFLAGS": f"-fuse-ld={linker}"}
    venv = make_venv().install(checked_wheel(xbuild, project, env=env))
    assert venv.run("import ctypes, demo; print(ctypes.CDLL(demo.__path__[0] + '/libuser.so').again())") == "42"

    build_outer(project, 3)
    assert call(make_venv().install(xbuild.wheel(project, env=env)), "answer") == 43


def test_a_bracket_in_ldflags_still_holds_for_every_library(xbuild, project, venv):
    edit(
        project / "pyproject.toml",
        '["outer"] },\n  { name = "user"',
        '["outer"], ldflags = ["-Wl,--whole-archive"] },\n  { name = "user"',
    )
    assert call(venv.install(xbuild.wheel(project)), "answer") == 142


@pytest.mark.parametrize(("name", "problem"), [("demo", "is a shared library"), ("z", "not a static library that")])
def test_only_a_static_library_of_the_link_can_be_named(xbuild, project, name, problem):
    edit(project / "pyproject.toml", 'uses = ["demo"]', f'uses = ["demo"], whole-archive = ["{name}"]')
    error = xbuild("configure", project, status=2).stderr
    assert problem in error and "pyproject.toml:12:" in error


@pytest.mark.heavy
def test_relocatable_kernels_that_nothing_calls_are_linked(xbuild, make_project, cuda13, venv):
    tables = """
[tool.xbuild]
library = [
  { name = "kernels", kind = "static", sources = ["k.cu", "value.cu", "alone.cu"], rdc = true },
  { name = "demo", sources = ["demo.c"], uses = ["kernels"], whole-archive = ["kernels"] },
]
"""
    files = {
        "pyproject.toml": DEMO_MANIFEST + tables,
        "k.cu": "__device__ int value();\n" + KERNEL.replace("= 1", "= value()") + 'extern "C" int one() { return 1; }',
        "value.cu": "__device__ int value() { return 1; }",
        "alone.cu": "__device__ int never_called() { return 2; }",
        "demo.c": "int unused;",
    }
    wheel = xbuild.wheel(make_project(DEMO_FILES | files), f"--cuda={cuda13}", "--cuda-archs=9.0")
    assert call(venv.install(wheel), "one") == 1
    assert wheels.gpu_code(venv.site_packages / "demo/libdemo.so") == {"sm_90"}
