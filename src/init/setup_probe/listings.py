"""Notices which directories the project lists, and by which patterns."""

from __future__ import annotations

import ast
import glob
import os
import re
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any

from .callers import Callers, package_of
from .report import Report

EVENTS = {"glob.glob", "pathlib.Path.glob", "pathlib.Path.rglob", "os.walk", "os.listdir", "os.scandir"}


def watch_listings(callers: Callers, report: Report) -> None:
    def audit(event: str, args: tuple[Any, ...]) -> None:
        # setuptools may list a hundred thousand times for MANIFEST.in, and a walk up the stack is slow.
        if event not in EVENTS or package_of(sys._getframe(1)) == "setuptools":
            return
        line = callers.line()
        pattern = pattern_of(event, args) if line else None
        relative = report.relative(os.path.abspath(pattern)) if pattern else None
        if relative and line:
            report.listings.seen.setdefault(relative, line)

    sys.addaudithook(audit)


def pattern_of(event: str, args: tuple[Any, ...]) -> str | None:
    """What an audit event lists, as a glob of the manifest."""
    if event == "glob.glob":
        pattern = os.fsdecode(args[0])
        parts = [part if part == "**" and args[1] else re.sub(r"\*+", "*", part) for part in pattern.split("/")]
        return "/".join(parts) if glob.has_magic(pattern) else None
    if event in ("pathlib.Path.glob", "pathlib.Path.rglob"):
        return below(args[0], f"**/{args[1]}" if event.endswith("rglob") else str(args[1]))
    if event == "os.walk":
        return below(args[0], "**/*")
    return None if isinstance(args[0], int) else below(args[0] or ".", "*")


def below(directory: Any, pattern: str) -> str:
    return os.path.join(glob.escape(os.path.relpath(os.fsdecode(directory) or ".")), pattern)


@lru_cache(maxsize=None)
def words_filtered_by(line: str) -> list[str]:
    """The words in the conditions of the statement at `line`, such as `test_`. They may match no file yet."""
    file, _, number = line.rpartition(":")
    if not os.path.isfile(file):
        return []
    statements = [
        node
        for node in ast.walk(ast.parse(Path(file).read_bytes()))
        if isinstance(node, ast.stmt) and node.lineno <= int(number) <= (node.end_lineno or 0)
    ]
    conditions: list[ast.AST] = []
    # The walk reaches the innermost statement last.
    for node in ast.walk(statements[-1]) if statements else []:
        if isinstance(node, ast.comprehension):
            conditions += node.ifs
        elif isinstance(node, ast.If) and names_in(node.test) & loop_variables(statements[-1]):
            conditions.append(node.test)
        elif isinstance(node, ast.keyword) and node.arg == "exclude":
            conditions.append(node.value)
    constants = (node.value for it in conditions for node in ast.walk(it) if isinstance(node, ast.Constant))
    names = (os.path.basename(text).partition(".")[0] for text in constants if isinstance(text, str))
    return [word for name in names for word in re.findall(r"\w+", name)]


def names_in(node: ast.AST) -> set[str]:
    return {it.id for it in ast.walk(node) if isinstance(it, ast.Name)}


def loop_variables(statement: ast.AST) -> set[str]:
    return {name for node in ast.walk(statement) if isinstance(node, ast.For) for name in names_in(node.target)}
