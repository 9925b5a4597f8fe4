"""An installer's isolated build is for the torch that the user has."""

import pytest

from support.small_torch import project_files

VERSIONS = "import torch, demo; print(torch.__version__, demo.answer())"


@pytest.fixture
def frontends(frontends, backend_wheel, torch_wheels):
    frontends.env["PIP_FIND_LINKS"] = f"{backend_wheel.parent} {torch_wheels}"
    frontends.env["UV_FIND_LINKS"] = f"{backend_wheel.parent},{torch_wheels}"
    return frontends


@pytest.mark.parametrize(
    ("requires", "flags"),
    [(["torch"], []), ([], []), (["torch"], ["--use-feature=venv-isolation"])],
    ids=["listed", "unlisted", "venv-isolation"],
)
def test_pip_builds_for_the_installed_torch(frontends, make_project, torch_venv, requires, flags):
    venv = torch_venv("7.10")
    frontends.pip(venv, make_project(project_files(requires=["xbuild-wheel", *requires])), *flags)
    assert venv.run(VERSIONS) == "7.10.1 110"
    assert (
        venv.run(
            "import ctypes, glob, sys; print(ctypes.CDLL(*glob.glob(sys.argv[1])).helper())",
            f"{venv.site_packages}/demo/*.so",
        )
        == "100"
    )


def test_without_an_installed_torch_the_backend_asks_for_one(frontends, make_project, venv):
    result = frontends.pip(venv, "-v", make_project(project_files(requires=["xbuild-wheel"])))
    assert venv.run(VERSIONS) == "7.12.0 112"
    assert "building against torch 7.12.0 from the installer's temporary environment" in result.stderr


def test_a_torch_that_the_project_does_not_accept_is_not_built_against(frontends, make_project, torch_venv):
    venv = torch_venv("7.10")
    result = frontends.pip(venv, "-v", make_project(project_files(requires=["xbuild-wheel", "torch==7.11.*"])))
    assert venv.run(VERSIONS) == "7.11.0 111"
    assert "requires `torch==7.11.*`, and that is 7.10.1" in result.stderr


def test_uv_is_told_which_torch_was_used(frontends, make_project, torch_venv, backend_wheel):
    project, venv = make_project(project_files()), torch_venv("7.10")
    assert "building against torch 7.12.0" in frontends.uv_pip(venv, "-v", "--no-cache", project).stderr
    assert venv.run(VERSIONS) == "7.12.0 112"

    venv = torch_venv("7.10").install(backend_wheel)
    frontends.uv_pip(venv, "--no-cache", "--no-build-isolation", project)
    assert venv.run(VERSIONS) == "7.10.1 110"


def test_under_uv_no_torch_is_guessed(frontends, make_project, torch_venv):
    project, venv = make_project(project_files(requires=["xbuild-wheel"])), torch_venv("7.10")
    assert "this installer hides yours" in frontends.uv_pip(venv, project, status=1).stderr
    frontends.uv_pip(venv, project, "-Ctorch=7.10", "-Cfetch=true")
    assert venv.run(VERSIONS) == "7.10.1 110"
