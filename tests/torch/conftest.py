import pytest

from support import small_torch


@pytest.fixture(scope="session")
def torch_wheels(tmp_path_factory):
    """A directory with the wheels of `support.small_torch`."""
    return small_torch.write_wheels(tmp_path_factory.mktemp("torch-wheels"))


@pytest.fixture
def xbuild(xbuild, torch_wheels):
    """`xbuild` whose installers find those wheels."""
    xbuild.env |= {"PIP_FIND_LINKS": torch_wheels, "UV_FIND_LINKS": torch_wheels}
    return xbuild


@pytest.fixture
def torch_venv(make_venv, torch_wheels):
    """`torch_venv("7.11")` returns a new environment with that torch."""
    return lambda release, *python: make_venv(*python).install(f"--find-links={torch_wheels}", f"torch=={release}.*")


@pytest.fixture
def answer(torch_venv):
    """`answer(wheel, "7.11")` is what the wheel of `small_torch.project_files` computes in that torch."""

    def compute(wheel, release, *python):
        return int(torch_venv(release, *python).install("--no-deps", wheel).run("import demo; print(demo.answer())"))

    return compute
