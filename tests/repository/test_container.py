"""The Dockerfile's command line, run in a stand-in for a manylinux image. No Docker engine is involved."""

import json
import os
import platform
import shlex

import pytest

from support import REPO, calc, installs, wheels
from support.commands import XBUILD, run

OWNER = (os.getuid() or 1234, os.getgid() or 5678)
PLAT = f"manylinux_2_28_{platform.machine()}"


def last_stage():
    """The instructions of the image that is run."""
    text = (REPO / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    return dict(line.split(" ", 1) for line in text.splitlines()[1:] if not line.startswith("#"))


def docker_run(project, *args, **options):
    """`docker run -v project:/io IMAGE args`, with this system's compiler and two Pythons in /opt/python."""
    image = last_stage()
    env = dict(word.split("=") for word in shlex.split(image["ENV"]))
    env |= {"PATH": "/usr/local/bin:/usr/bin:/bin", "AUDITWHEEL_PLAT": PLAT}
    root = ["--dev", "/dev", "--proc", "/proc", "--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc"]
    for name in ("bin", "lib", "lib64"):
        root += ["--ro-bind-try", f"/{name}", f"/{name}"]
    for scratch in ("/tmp", env["XBUILD_CACHE_DIR"]):
        root += ["--perms", "1777", "--tmpfs", scratch]
    root += ["--tmpfs", "/usr/local", "--dir", "/usr/local/bin", "--ro-bind", XBUILD, image["COPY"].split()[-1]]
    root += ["--dir", "/opt", "--dir", "/opt/python"]
    for version, tag in [("3.8", "cp38-cp38"), ("3.13", "cp313-cp313")]:
        root += ["--ro-bind", installs.python(version).parents[1], f"/opt/python/{tag}"]
    root += ["--bind", project, image["WORKDIR"], "--chdir", image["WORKDIR"], "--clearenv"]
    for name, value in env.items():
        root += ["--setenv", name, value]
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    command = [*json.loads(image["ENTRYPOINT"]), *(args or json.loads(image["CMD"]))]
    return run(*sudo, "bwrap", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", *root, *command, **options)


@pytest.fixture
def project(tmp_path):
    project = calc.create(tmp_path / "calc")
    for path in [project, *project.rglob("*")]:
        os.chown(path, *OWNER)
    return project


def test_one_run_builds_and_repairs_for_the_images_pythons_as_the_mounting_user(project, make_venv):
    built = [project / line.removeprefix("/io/") for line in docker_run(project).lines]
    assert sorted(built) == sorted((project / "wheelhouse").iterdir())
    by_python = {wheel.name.split("-")[2]: wheel for wheel in built}
    for wheel, version in [(by_python["cp38"], "3.8"), (by_python["cp313"], "3.13")]:
        assert any(tag.endswith(PLAT) for tag in wheels.metadata(wheel, "WHEEL").get_all("Tag"))
        assert calc.answer(make_venv(installs.python(version)), wheel) == 42
    assert {(path.lstat().st_uid, path.lstat().st_gid) for path in project.rglob("*")} == {OWNER}


def test_arguments_replace_the_default_command(project):
    assert docker_run(project, "sdist").lines == ["/io/dist/calc-1.0.tar.gz"]
    assert (project / "dist/calc-1.0.tar.gz").stat().st_uid == OWNER[0]
