"""Clean environments to install wheels into."""

import textwrap
from pathlib import Path

from . import installs
from .commands import run


class Venv:
    """An empty virtual environment. It holds no pip: installers act on it from outside."""

    def __init__(self, prefix, python=installs.BASE_PYTHON):
        run(installs.uv(), "venv", "--no-project", "--python", python, prefix)
        self.prefix = Path(prefix)
        self.bin = self.prefix / "bin"
        self.python = self.bin / "python"
        self.site_packages = installs.site_packages(prefix)

    def install(self, *args, installer="uv", **options):
        """Runs `uv pip install` or `pip install`, and returns the environment."""
        command = {
            "uv": [installs.uv(), "pip", "install", "--python", self.python],
            "pip": [installs.tool("pip"), "--python", self.python, "install", "--no-compile"],
        }
        run(*command[installer], *args, **options)
        return self

    def run(self, code, *args, **options):
        """Runs Python code, away from any source tree, and returns what it printed."""
        return run(self.python, "-I", "-c", textwrap.dedent(code), *args, **options).stdout.strip()
