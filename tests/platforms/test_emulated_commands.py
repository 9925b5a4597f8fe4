"""Commands that run what was built for another processor, under qemu-user."""

import pytest

from support import arm, calc, installs, pins, wheels
from support.builds import UNOPTIMISED
from support.docs import code_blocks
from support.generators import GENERATOR_FILES, GENERATOR_TABLES
from support.projects import DEMO_FILES, DEMO_MANIFEST, edit

FLAGS = ["--arch=aarch64", f"--python={arm.VERSION}", "--fetch"]


def test_a_generator_and_an_import_see_the_wheels_processor(arm_xbuild, arm_env, tmp_path):
    project = calc.create(tmp_path / "calc", GENERATOR_FILES, GENERATOR_TABLES)
    # Plain `char` is unsigned on Arm.
    edit(project / "tools/scale.c", "term * 1", "term + (char)-1")
    wheel = arm_xbuild.wheel(project, *FLAGS)
    assert wheels.read(wheel, "calc/seen.txt") == b"297 of 1.0"
    assert arm_env.install(wheel).run("import calc; print(calc.answer())") == "297"

    edit(project / "pyproject.toml", 'run = ["make-terms",', 'run = ["env", "make-terms",')
    assert "`env` is a program of this machine" in arm_xbuild("configure", project, *FLAGS, status=1).stderr


@pytest.mark.heavy
@pytest.mark.parametrize("tables", code_blocks("how-to.md", "Type stubs")[:2], ids=["pybind11", "nanobind"])
def test_the_stub_generators_of_the_how_to_import_an_arm_module(arm_xbuild, make_project, tables):
    python = installs.venv("stubgen-for-arm", pins.STUBGEN, installs.python(arm.VERSION)) / "bin/python"
    source = 'extern "C" int left() { return 1; }\nextern "C" int right() { return 2; }\n#include "module.h"'
    module = calc.MODULE.replace("int left(void), right(void);", "")
    files = {"pyproject.toml": DEMO_MANIFEST + tables, "native/m.cc": source, "native/module.h": module}
    project = make_project(DEMO_FILES | files)
    wheel = arm_xbuild.wheel(project, "--arch=aarch64", "--python", python, "--fetch", env=UNOPTIMISED)
    assert wheel.name.endswith("aarch64.whl") and b"answer" in wheels.read(wheel, "demo/_core.pyi")
