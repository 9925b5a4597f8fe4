"""pip, uv and build as users run them, with the binary under test as their backend."""

from pathlib import Path

from . import REPO, installs
from .commands import XBUILD, run

BUILD_SYSTEM = """
[build-system]
requires = ["xbuild-wheel"]
build-backend = "xbuild_wheel"
"""


def package_xbuild(xbuild):
    """The wheel of xbuild-wheel, alone in a directory."""
    places = ["--build-dir", xbuild.cwd / "xbuild-build", "--out", xbuild.cwd / "links"]
    return xbuild.wheel(REPO, *places, env={"XBUILD_BINARY": XBUILD})


class Frontends:
    """Each finds xbuild-wheel in `links`, and shares the cache of `xbuild`. Methods take the keywords of `run`."""

    def __init__(self, xbuild, links):
        self.cwd = xbuild.cwd
        self.env = xbuild.env | {"PIP_FIND_LINKS": links, "UV_FIND_LINKS": links}

    def run(self, *command, env=None, **options):
        return run(*command, cwd=self.cwd, env=self.env | (env or {}), **options)

    def pip(self, venv, *args, **options):
        return self.run(installs.tool("pip"), "--python", venv.python, "install", "--no-compile", *args, **options)

    def uv_pip(self, venv, *args, **options):
        return self.run(installs.uv(), "pip", "install", "--python", venv.python, *args, **options)

    def build(self, project, *args, **options):
        """Makes an sdist and a wheel from it, unless `args` say otherwise, and returns the wheel."""
        out = self.cwd / "from-build"
        self.run(installs.tool("pyproject-build"), "--installer=uv", "--outdir", out, *args, project, **options)
        return _only_wheel(out)

    def uv_build(self, project, *args, **options):
        out = self.cwd / "from-uv"
        self.run(installs.uv(), "build", "--python", installs.BASE_PYTHON, "--out-dir", out, *args, project, **options)
        return _only_wheel(out)


def _only_wheel(directory):
    (wheel,) = Path(directory).glob("*.whl")
    return wheel
