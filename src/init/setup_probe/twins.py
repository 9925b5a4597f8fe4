"""Files that stand for those which the project will add. A twin lies beside its original, and is named after it."""

from __future__ import annotations

import glob
import os
import shutil
from pathlib import Path

MARKER = "xbuildtwin"


def twin_of(path: str) -> str:
    """The name starts and ends like the original's, so that it matches `op_*.c` or `*_op.c` if that does."""
    directory, name = os.path.split(path)
    return os.path.join(directory, os.path.splitext(name)[0] + MARKER + name)


def original_of(path: str) -> str:
    directory, name = os.path.split(path)
    return os.path.join(directory, name.rpartition(MARKER)[2])


def is_twin(path: str) -> bool:
    return MARKER in os.path.basename(path)


def add_twins(patterns: list[str]) -> None:
    """Gives a twin to each file that the patterns match."""
    for path in {path for pattern in patterns for path in glob.glob(pattern, recursive=True)}:
        # A link may lead out of the copy.
        if os.path.isfile(path) and Path.cwd() in Path(twin_of(path)).resolve().parents:
            # protoc refuses a second definition of a message.
            shutil.copyfile(os.devnull if path.endswith(".proto") else path, twin_of(path))
