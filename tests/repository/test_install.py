"""The ways to get xbuild itself. Those that compile it in release mode are heavy."""

import platform
import shutil

import pytest

from support import REPO, calc, installs, projects, wheels
from support.commands import XBUILD, run
from support.frontends import BUILD_SYSTEM, Frontends

# Dependencies are compiled once for all these tests.
CARGO = {"CARGO_TARGET_DIR": REPO / "target/install-tests"}


@pytest.fixture
def clone(tmp_path):
    """A repository that holds the working tree as it is now."""
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=REPO).lines:
        if (REPO / name).is_file():
            (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPO / name, tmp_path / "clone" / name)
    projects.commit_all(tmp_path / "clone")
    return tmp_path / "clone"


def check_it_builds(command, xbuild, venv):
    project = calc.create(xbuild.cwd / "calc", manifest=BUILD_SYSTEM)
    (wheel,) = run(*command, "wheel", project, env=xbuild.env).lines
    assert calc.answer(venv, wheel) == 42


def test_the_wheel_holds_the_program_the_typed_backend_and_both_licences(backend_wheel, xbuild, venv):
    assert backend_wheel.name.endswith(f"-py3-none-linux_{platform.machine()}.whl")
    names = {name.rpartition("/")[2] for name in wheels.members(backend_wheel)}
    assert {"py.typed", "LICENSE-MIT", "LICENSE-APACHE"} <= names
    run(installs.tool("twine"), "check", "--strict", backend_wheel)
    check_it_builds([venv.install(backend_wheel, installer="pip").bin / "xbuild"], xbuild, venv)


def test_build_makes_an_sdist_of_xbuild_and_the_same_wheel_from_that(frontends, backend_wheel, clone):
    built = frontends.build(clone, env={"XBUILD_BINARY": XBUILD})
    assert built.read_bytes() == backend_wheel.read_bytes()


def test_a_missing_cargo_is_named(clone, tmp_path):
    code = "import sys; sys.path.insert(0, 'src/python'); import bootstrap; bootstrap.build_wheel('out')"
    assert "needs cargo" in run(installs.BASE_PYTHON, "-c", code, cwd=clone, env={"PATH": tmp_path}, status=1).stderr


@pytest.mark.heavy
def test_pip_installs_it_from_a_git_url(clone, xbuild, venv):
    venv.install(f"git+file://{clone}", installer="pip", env=CARGO | xbuild.env)
    check_it_builds([venv.bin / "xbuild"], xbuild, venv)
    Frontends(xbuild, xbuild.cwd).pip(venv, "--no-build-isolation", "--force-reinstall", xbuild.cwd / "calc")
    assert venv.run("import calc; print(calc.answer())") == "42"


@pytest.mark.heavy
def test_cargo_installs_it_from_a_git_url(clone, xbuild, venv, tmp_path):
    run("cargo", "install", "--locked", "--git", f"file://{clone}", "--root", tmp_path / "root", cwd=REPO, env=CARGO)
    check_it_builds([tmp_path / "root/bin/xbuild"], xbuild, venv)


@pytest.mark.heavy
def test_the_release_runs_under_the_loader_of_glibc_2_17(xbuild, venv, tmp_path):
    binary, wheel = run(REPO / ".ci/release.sh", tmp_path / "release", env=CARGO | xbuild.env).lines
    assert f"manylinux_2_17_{platform.machine()}" in wheel
    assert wheels.search_path(binary) == []
    assert (venv.install(wheel).bin / "xbuild").read_bytes() == (tmp_path / "release/xbuild").read_bytes()

    toolchain = CARGO["CARGO_TARGET_DIR"] / "glibc-2.17/toolchain"
    (loader,) = toolchain.glob("*/sysroot/lib64/ld-linux*")
    libraries = f"{loader.parent}:{loader.parents[1]}/usr/lib64:{toolchain}/lib"
    under_the_loader = [loader, "--inhibit-cache", "--library-path", libraries]
    assert "version 2.17" in run(*under_the_loader, loader.with_name("libc.so.6")).stdout
    loaded = [line for line in run(*under_the_loader, "--list", binary).lines if "=> /" in line]
    assert loaded and all(str(toolchain) in line for line in loaded)
    check_it_builds([*under_the_loader, binary], xbuild, venv)
