"""`xbuild wheel --test` for another processor, under qemu-user."""

import pytest

from support import arm, calc, pins
from support.projects import edit

FLAGS = ["--test", "--arch=aarch64", f"--python={arm.VERSION}", "--fetch"]
TABLE = '[tool.xbuild.test]\ncommand = ["python", "{{ dirs.source }}/check.py"]\n'


def test_the_tests_run_in_an_arm_python(arm_xbuild, tmp_path):
    check = """
        import platform, subprocess, sys, calc
        subprocess.run([sys.executable, "-c", "import calc"], check=True)
        assert calc.answer() == 42, "wrong sum"
        print("ran on", platform.machine(), *platform.libc_ver(), subprocess.getoutput("tool"))
    """
    tool = '[[tool.xbuild.executable]]\nname = "tool"\nsources = ["tool.c"]\nscript = true\n'
    files = {"check.py": check, "tool.c": '#include <stdio.h>\nint main(void) { puts("with its tool"); }'}
    project = calc.create(tmp_path / "calc", files, tool + TABLE)
    # Plain `char` is unsigned on Arm, so this sum is right only on x86-64.
    edit(project / "include/left.h", "40", "(41 + (char)-1)")
    assert "wrong sum" in arm_xbuild("wheel", project, *FLAGS, status=1).stderr
    assert not (project / "dist").exists()

    edit(project / "include/left.h", "(char)", "(signed char)")
    result = arm_xbuild("wheel", project, *FLAGS)
    assert "ran on aarch64 glibc 2.28 with its tool" in result.stderr
    assert result.lines[0].endswith("aarch64.whl")


@pytest.mark.heavy
def test_the_requirements_are_the_processors_own(arm_xbuild, tmp_path):
    check = "import numpy; ones = numpy.ones((99, 99)); print('sum', (ones @ ones).sum())"
    requires = f"requires = [\"{pins.NUMPY}; platform_machine == 'aarch64'\"]"
    project = calc.create(tmp_path / "calc", {"check.py": check}, TABLE + requires)
    assert f"sum {99**3}.0" in arm_xbuild("wheel", project, *FLAGS).stderr


def test_a_missing_emulator_is_named_before_anything_compiles(arm_xbuild, tmp_path, build_python):
    project = calc.create(tmp_path / "calc")
    result = arm_xbuild("wheel", project, *FLAGS, env={"PATH": build_python.parent}, status=1)
    assert "needs qemu-aarch64" in result.stderr and not (project / "build").exists()
