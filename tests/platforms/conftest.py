import pytest

from support import arm, installs
from support.commands import Xbuild
from support.projects import DEMO_FILES, write_files


@pytest.fixture(scope="session")
def arm_tools(tmp_path_factory):
    """The directory of fetched tools that `arm_xbuild` shares, with a compiler and a Python for aarch64."""
    directory = tmp_path_factory.mktemp("arm")
    xbuild = Xbuild(directory / "xbuild-cache", cwd=write_files(directory / "demo", DEMO_FILES))
    xbuild("detect", "--arch=aarch64", f"--python={arm.VERSION}", "--cpu", "--fetch")
    return xbuild.cache / "tools"


@pytest.fixture
def arm_xbuild(xbuild, arm_tools):
    """`xbuild` with no cached results, which has fetched the tools for aarch64 before."""
    xbuild.cache.mkdir()
    (xbuild.cache / "tools").symlink_to(arm_tools)
    return xbuild


@pytest.fixture
def arm_env(arm_xbuild, tmp_path):
    """`arm_env.install(wheel).run("import demo")`, on glibc 2.28."""
    return arm.ArmEnvironment(tmp_path / "arm-site", arm.fetched_sysroot(arm_xbuild))


@pytest.fixture(scope="session")
def arm_zlib():
    """A prefix with zlib for aarch64."""
    return installs.conda("arm-zlib", ["--platform=linux-aarch64", "zlib=1.3.1"])
