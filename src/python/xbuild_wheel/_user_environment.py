"""The environment that pip installs into, which its isolation hides from a build."""

from __future__ import annotations

import functools
import json
import os
import subprocess
import sys

_PIPS_DIRECTORY = "pip-build-env-"
_PRINT_PATH = "import json, sys; print(); print(json.dumps(sys.path))"


@functools.lru_cache(maxsize=None)
def site_dirs() -> list[str]:
    """The directories that the user's Python imports from. Empty unless pip is isolating the build."""
    python = _users_python()
    if python is None:
        return []
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    done = subprocess.run([python, "-B", "-c", _PRINT_PATH], env=env, stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        return []
    return [entry for entry in json.loads(done.stdout.splitlines()[-1]) if os.path.isdir(entry)]


def _users_python() -> str | None:
    # By default pip runs the user's own interpreter, with a start-up hook that changes its path.
    if _PIPS_DIRECTORY in os.environ.get("PYTHONPATH", ""):
        return sys.executable
    if _PIPS_DIRECTORY not in sys.prefix:
        return None
    # Under `venv-isolation`, the environment records the Python that made it.
    with open(os.path.join(sys.prefix, "pyvenv.cfg"), encoding="utf-8") as file:
        for line in file:
            if line.startswith("command = "):
                return line[len("command = ") :].partition(" -m venv")[0]
    return None
