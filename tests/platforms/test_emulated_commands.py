"""Commands that run what was built for another processor, under qemu-user."""

from support import arm, calc, wheels
from support.generators import GENERATOR_FILES, GENERATOR_TABLES
from support.projects import edit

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
