"""Builds where the usual directories are missing or cannot be written, as in a container or a build farm."""

import os
import pwd

import pytest

from support import calc, projects
from support.commands import run


def test_without_home_the_cache_is_in_the_users_home_directory(xbuild, tmp_path, venv):
    env = {"HOME": None, "XDG_CACHE_HOME": None, "XBUILD_CACHE_DIR": None}
    assert xbuild("cache", "dir", env=env).lines == [os.path.join(pwd.getpwuid(os.getuid()).pw_dir, ".cache/xbuild")]
    assert calc.answer(venv, xbuild.wheel(calc.create(tmp_path / "calc"), "--no-cache", env=env)) == 42


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_missing_tmpdir_is_named_and_passed_over(xbuild, tmp_path, venv, compiler):
    env = {"TMPDIR": tmp_path / "gone", "CC": compiler}
    result = xbuild("wheel", calc.create(tmp_path / "calc"), "--repair", "--test", env=env)
    assert f"TMPDIR is {tmp_path}/gone, which cannot be written" in result.stderr
    assert calc.answer(venv, result.lines[0]) == 42


def test_a_read_only_source_tree_builds_into_other_directories(xbuild, tmp_path, venv):
    project = calc.create(tmp_path / "calc")
    sources = projects.snapshot(project, outputs=())
    # Permissions hold for root only once it has given up the capability to override them.
    bound = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    run("chmod", "-R", "a-w", project)
    try:
        refusal = run(*bound, xbuild.path, "wheel", project, env=xbuild.env, status=1).stderr
        elsewhere = ["--build-dir", tmp_path / "build", "-o", tmp_path / "out"]
        (wheel,) = run(*bound, xbuild.path, "wheel", project, *elsewhere, env=xbuild.env).lines
    finally:
        run("chmod", "-R", "u+w", project)
    assert "Permission denied" in refusal and "--build-dir and -o" in refusal
    assert calc.answer(venv, wheel) == 42
    assert projects.snapshot(project, outputs=()) == sources
