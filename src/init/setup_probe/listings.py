"""Notices which directories the project lists, and by which patterns."""

from __future__ import annotations

import glob
import os
import sys
from typing import Any

from .callers import Callers
from .report import Report


def watch_listings(callers: Callers, report: Report) -> None:
    def audit(event: str, args: tuple[Any, ...]) -> None:
        pattern = pattern_of(event, args)
        line = callers.line() if pattern else None
        relative = report.relative(os.path.abspath(pattern)) if pattern and line else None
        if relative and line:
            report.listings.seen.setdefault(relative, line)

    sys.addaudithook(audit)


def pattern_of(event: str, args: tuple[Any, ...]) -> str | None:
    """What an audit event lists, as a glob of the manifest."""
    if event == "glob.glob":
        pattern = os.fsdecode(args[0])
        return None if not glob.has_magic(pattern) else pattern if args[1] else pattern.replace("**", "*")
    if event in ("pathlib.Path.glob", "pathlib.Path.rglob"):
        return below(args[0], f"**/{args[1]}" if event.endswith("rglob") else str(args[1]))
    if event == "os.walk":
        return below(args[0], "**/*")
    if event in ("os.listdir", "os.scandir") and not isinstance(args[0], int):
        return below(args[0] or ".", "*")
    return None


def below(directory: Any, pattern: str) -> str:
    return os.path.join(glob.escape(os.path.relpath(os.fsdecode(directory) or ".")), pattern)
