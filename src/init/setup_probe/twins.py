"""Files that stand for those which the project will add. A twin lies beside its original, and is named after it."""

from __future__ import annotations

import glob
import os
import shutil
from pathlib import Path

MARKER = "xbuildtwin"
"""`TWIN_MARKER` in init/survey/listings.rs is the same."""


def twin_of(path: str) -> str:
    """The name starts and ends like the original's, so that it matches `op_*.c` or `*_op.c` if that does."""
    directory, name = os.path.split(path)
    return os.path.join(directory, os.path.splitext(name)[0] + MARKER + name)


def stranger_for(pattern: str) -> str | None:
    """For `directory/*`, a twin of no file, which a script takes only if it takes any suffix."""
    directory, name = os.path.split(pattern)
    return os.path.join(directory, f"{MARKER}.other") if name == "*" and not glob.has_magic(directory) else None


def original_of(path: str) -> str:
    directory, name = os.path.split(path)
    return os.path.join(directory, name.rpartition(MARKER)[2])


def is_twin(path: str) -> bool:
    return MARKER in os.path.basename(path)


def originals_matching(pattern: str, root: Path) -> list[str]:
    """The paths are spelled as `pattern` is, which starts at `root` unless it is absolute."""
    if "**" in pattern:
        # Unlike `glob`, pathlib does not follow links round in circles.
        paths = (path.relative_to(root) for path in root.glob(pattern))
        found = [str(path) for path in paths if not any(part[0] == "." for part in path.parts)]
    else:
        start = "" if os.path.isabs(pattern) else f"{root}/"
        found = [path[len(start) :] for path in glob.glob(glob.escape(start) + pattern)]
    return sorted(path for path in found if not is_twin(path))


def add_twins(patterns: list[str]) -> None:
    """Gives a twin to each file that the patterns match."""
    matched = (path for pattern in patterns for path in originals_matching(pattern, Path.cwd()))
    twins: dict[str, str | None] = {twin_of(path): path for path in filter(os.path.isfile, matched)}
    twins.update(dict.fromkeys(filter(None, map(stranger_for, patterns))))
    for twin, original in twins.items():
        # A link may lead out of the copy.
        if Path.cwd() not in Path(twin).resolve().parents:
            continue
        # protoc refuses a second definition of a message.
        if original and not original.endswith(".proto"):
            shutil.copyfile(original, twin)
        else:
            Path(twin).write_text("\n")
