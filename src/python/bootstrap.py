"""The backend of xbuild's own distribution: cargo compiles the program, which then packages itself."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys

import xbuild_wheel
from xbuild_wheel._settings import ConfigSettings


def build_wheel(
    wheel_directory: str, config_settings: ConfigSettings | None = None, metadata_directory: str | None = None
) -> str:
    _provide_binary()
    return xbuild_wheel.build_wheel(wheel_directory, config_settings)


def build_sdist(sdist_directory: str, config_settings: ConfigSettings | None = None) -> str:
    _provide_binary()
    return xbuild_wheel.build_sdist(sdist_directory)


def _provide_binary() -> None:
    """Leaves its path in XBUILD_BINARY, which the hooks and pyproject.toml both read."""
    if os.environ.get("XBUILD_BINARY"):
        return
    if not shutil.which("cargo"):
        sys.exit(
            "error: building xbuild needs cargo, which is not on PATH\nhint: install Rust, as https://rustup.rs says"
        )
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        sys.exit(done.returncode)
    executables = (json.loads(line).get("executable") for line in done.stdout.splitlines())
    os.environ["XBUILD_BINARY"] = next(filter(None, executables))
