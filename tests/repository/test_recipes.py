"""The recipes of docs/releasing.md, run as they are written."""

import re
import shlex
import tomllib
import zlib

from support import REPO, calc, installs, pins
from support.commands import run
from support.frontends import BUILD_SYSTEM


def recipe(heading):
    section = (REPO / "docs/releasing.md").read_text().partition(f"## {heading}\n")[2]
    return re.search(r"```\w+\n(.*?)```", section, re.DOTALL)[1]


def test_cibuildwheels_settings_and_repair_command_give_a_labelled_portable_wheel(frontends, xbuild, tmp_path, cuda13):
    options = tomllib.loads(recipe("With cibuildwheel"))["tool"]["cibuildwheel"]["linux"]
    settings = [f"-C{key}={value}" for key, value in options["config-settings"].items()]
    project = calc.create(tmp_path / "calc", manifest=BUILD_SYSTEM)
    wheel = frontends.build(project, "--wheel", *settings, env={"CUDA_HOME": cuda13})
    command = shlex.split(options["repair-wheel-command"].format(wheel=wheel, dest_dir="repaired"))
    xbuild(*command[1:])
    (repaired,) = (tmp_path / "repaired").iterdir()
    assert repaired.name.startswith("calc-1.0+cu130-") and "manylinux" in repaired.name


def test_the_conda_script_leaves_a_prefix_that_can_be_moved(xbuild, copy_fixture, venv, tmp_path):
    venv.install(pins.PIP)
    run("cp", "-a", f"{installs.conda('zlib', ['zlib=1.3.1'])}/.", venv.prefix)
    env = xbuild.env | {"PYTHON": venv.python, "PREFIX": venv.prefix, "SP_DIR": venv.site_packages, "CPU_COUNT": 2}
    env |= {"PKG_VERSION": "0.4.1", "CMAKE_PREFIX_PATH": venv.prefix, "PATH": f"{xbuild.path.parent}:/usr/bin:/bin"}
    run("sh", "-c", recipe("In a conda recipe"), cwd=copy_fixture("layered"), env=env)

    moved = venv.prefix.rename(tmp_path / "moved")
    code = "import layered; print(layered.checksum('a'), layered.zlib_version())"
    assert run(moved / "bin/python", "-I", "-c", code).lines == [f"{zlib.crc32(b'a')} 1.3.1"]
