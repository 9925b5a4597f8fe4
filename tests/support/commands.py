"""Runs programs in an environment that holds nothing of the developer's own build settings."""

import json
import os
import shlex
import subprocess
from pathlib import Path

from . import REPO, installs

TARGET = REPO / os.environ.get("CARGO_TARGET_DIR", "target")
XBUILD = Path(os.environ.get("XBUILD_BINARY") or TARGET / "debug/xbuild").absolute()

# Only what installers need to reach their indexes and caches is passed on.
_KEPT = ("HOME", "USER", "TMPDIR", "XDG_CACHE_HOME")
_KEPT_PREFIXES = ("PIP_", "UV_", "SSL_", "MAMBA_", "CARGO_", "RUSTUP_")
_KEPT_SUFFIXES = ("_PROXY", "_proxy", "_CA_BUNDLE")


def clean_env(changes=None):
    """The scrubbed environment, whose `python3` is the build environment's. A change to None unsets a variable."""
    env = {
        name: value
        for name, value in os.environ.items()
        if name in _KEPT or name.startswith(_KEPT_PREFIXES) or name.endswith(_KEPT_SUFFIXES)
    }
    path = [entry for entry in os.environ["PATH"].split(os.pathsep) if not Path(entry, "nvcc").exists()]
    env |= {"PATH": os.pathsep.join([str(installs.build_env() / "bin"), *path]), "LANG": "C.UTF-8"}
    env |= changes or {}
    return {name: str(value) for name, value in env.items() if value is not None}


class Result(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def lines(self):
        return self.stdout.splitlines()


def run(*command, cwd=None, env=None, status=0, input=None, timeout=1200):
    """Runs a program in `clean_env(env)`, and fails the test unless it exits with `status` (None accepts any)."""
    command = [str(word) for word in command]
    done = subprocess.run(
        command,
        cwd=cwd,
        env=clean_env(env),
        input=input or "",
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
        check=False,
    )
    if status is not None and done.returncode != status:
        raise AssertionError(
            f"`{shlex.join(command)}` exited with {done.returncode}, not {status}\n{done.stdout}{done.stderr}"
        )
    return Result(command, done.returncode, done.stdout, done.stderr)


class Xbuild:
    """The binary under test, with a cache of its own. Methods take the keywords of `run`."""

    path = XBUILD

    def __init__(self, cache, cwd):
        self.cache = cache
        self.cwd = cwd
        self.env = {"XBUILD_CACHE_DIR": cache}

    def __call__(self, *args, cwd=None, env=None, **options):
        result = run(self.path, *args, cwd=cwd or self.cwd, env=self.env | (env or {}), **options)
        assert "panicked at" not in result.stderr, result.stderr
        return result

    def wheel(self, project, *args, **options):
        """Builds one wheel, and returns its path."""
        (path,) = self("wheel", project, *args, **options).lines
        return Path(options.get("cwd") or self.cwd, path)
