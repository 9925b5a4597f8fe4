"""Runs `xbuild cc`, and holds it against the plain command."""

import json
import shlex
from pathlib import Path
from typing import NamedTuple

from .commands import run


class Effects(NamedTuple):
    status: int
    stdout: str
    stderr: str
    files: dict


class CompilerCache:
    """`xbuild cc` with a cache of its own. A command is a list of words, or text that is split as by a shell."""

    def __init__(self, xbuild):
        self.xbuild = xbuild
        self.log = xbuild.cwd / "cc.log"
        self.env = xbuild.env | {"XBUILD_CC_LOG": self.log}
        self.words = [xbuild.path, "cc"]
        self.entry = None
        self.reason = None

    def entries(self):
        """What became of each command since the last call."""
        lines = self.log.read_text().splitlines()
        self.log.unlink()
        return [json.loads(line) for line in lines]

    def outcomes(self):
        """The outcome of each compile since the last call, in alphabetical order."""
        return sorted(entry["outcome"] for entry in self.entries() if "-c" in entry["command"].split())

    def __call__(self, command, cwd, env=None, **options):
        """Runs the command, and returns "cached", "ran" or "uncached"."""
        run(*self.words, *_words(command), cwd=cwd, env=self.env | (env or {}), **options)
        return self._outcome()

    def checked(self, command, cwd, env=None, times=1):
        """Like a call, but fails unless the command has the effects of the plain one. It leaves no output behind.

        With `times`, it returns the outcomes of that many runs, with blanks between them.
        """
        expected = effects(_words(command), cwd, env)
        outcomes = []
        for _ in range(times):
            found = effects([*self.words, *_words(command)], cwd, self.env | (env or {}))
            outcomes.append(self._outcome())
            assert found == expected, outcomes
        return " ".join(outcomes)

    @staticmethod
    def roots_env(source, build, **others):
        """The variable by which one of xbuild's own builds gives its roots."""
        named = [[f"<{name}>", str(path)] for name, path in ({"build": build, "source": source} | others).items()]
        return {"XBUILD_CC_ROOTS": json.dumps({"source": str(source), "build": str(build), "named": named})}

    def _outcome(self):
        self.entry = self.entries()[0]
        self.reason = self.entry["reason"]
        return self.entry["outcome"]


def effects(words, cwd, env):
    """Runs a command, and takes away the files that it makes below `cwd`."""
    before = set(Path(cwd).rglob("*"))
    result = run(*words, cwd=cwd, env=env, status=None)
    files = {}
    for path in sorted(set(Path(cwd).rglob("*")) - before):
        if b".cudafe1.cpp" in path.read_bytes() and "--objdir-as-tempdir" not in words:
            # A symbol names a temporary file, which nvcc names after its process.
            run("strip", "--strip-unneeded", path)
        # nvcc forgets to remove this temporary file.
        if path.suffix != ".ltoir":
            files[str(path.relative_to(cwd))] = (path.read_bytes(), path.stat().st_mode)
        path.unlink()
    return Effects(result.returncode, result.stdout, result.stderr, files)


def _words(command):
    return shlex.split(command) if isinstance(command, str) else command
