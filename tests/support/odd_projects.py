"""Projects whose paths hold blanks, quotes and accents, and whose files are saved as on Windows."""

import json
import shutil
import textwrap

from . import installs, wheels
from .builds import UNOPTIMISED, steps_run
from .commands import run
from .projects import DEMO_MANIFEST, write_files

ODD = "a  b,c'é#(x)\":$$y"
# CMake cannot write a double quote or a dollar sign into its own scripts.
ODD_FOR_CMAKE = "a b,c'é&(x)"
# Milder than either, for the directory of a project.
ODD_NAME = "a project, é's"


def from_windows(text):
    """`text` with a byte order mark and CRLF line ends."""
    return textwrap.dedent(text).lstrip("\n").replace("\n", "\r\n").encode("utf-8-sig")


def table(kind, /, **keys):
    """One `[[tool.xbuild.<kind>]]` table, as TOML."""
    lines = [f"{key.replace('_', '-')} = {json.dumps(value)}\n" for key, value in keys.items()]
    return f"[[tool.xbuild.{kind}]]\n" + "".join(lines)


class OddProject:
    """A project with an odd name, whose build directory is outside it and has one too."""

    def __init__(self, xbuild, tables, files, odd=ODD):
        files = {"pyproject.toml": DEMO_MANIFEST + tables, "demo/__init__.py": ""} | files
        self.xbuild, self.root = xbuild, write_files(xbuild.cwd / f"project {odd}", files)
        self.flags = ["--build-dir", xbuild.cwd / f"build {odd}"]

    def value(self, code):
        """Builds the wheel, and returns what `code` prints with it."""
        self.wheel = self.xbuild.wheel(self.root, *self.flags, env=UNOPTIMISED)
        shutil.rmtree(self.xbuild.cwd / "unpacked", ignore_errors=True)
        unpacked = wheels.unpack(self.wheel, self.xbuild.cwd / "unpacked")
        return run(installs.build_env() / "bin/python", "-c", code, cwd=unpacked).stdout.strip()

    def steps_run(self):
        return steps_run(self.xbuild, self.root, *self.flags, env=UNOPTIMISED)
