"""What the conversion has found so far."""

from __future__ import annotations

import itertools
import os
import re
from dataclasses import asdict, dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, Iterable, TypeVar

T = TypeVar("T")


class Severity(str, Enum):
    """As `Severity` in init/note.rs."""

    WRONG = "wrong"
    STALE = "stale"
    CHECK = "check"


@dataclass
class Listings:
    """The patterns by which the script lists the project's files, each with its line. See `globs`."""

    seen: dict[str, str] = field(default_factory=dict)
    used: dict[str, str] = field(default_factory=dict)
    """Those that match a file which some table names. The rest is known only in a run with twins."""
    one_table_each: dict[str, str] = field(default_factory=dict)
    """Those of which a new file would get a table of its own."""
    unfollowed: dict[str, str] = field(default_factory=dict)
    """Those of whose files the script picks some by a rule."""
    lists: list[tuple[list[str], list[str]]] = field(default_factory=list)
    """Each list that a new file would join, and that list with the script's patterns."""


class Report:
    """The manifest that is being put together, and the notes that go with it."""

    def __init__(self, root: Path, checkout: Path) -> None:
        self.root = root
        self.checkout = checkout
        """The user's own project, of which `root` is a copy."""
        self.project: dict[str, Any] = {}
        """The fields of [project]."""
        self.tool: dict[str, Any] = {}
        """The fields of [tool.xbuild]."""
        self.requires: list[str] = []
        """The build requirements that the project turned out to have."""
        self.wanted_requirements: list[str] = []
        """What the script should be run with, beyond [build-system].requires. It is run again if they are fetched."""
        self.new_files: dict[str, str] = {}
        """The files to add to the project, with their text."""
        self.converted_programs: list[str] = []
        """The names of the programs whose runs became tables."""
        self.listings = Listings()
        self.notes: list[tuple[Severity, str]] = []
        """What could not be carried over."""

    def note(self, severity: Severity, text: str) -> None:
        self.notes.append((severity, text))

    def relative(self, path: str | os.PathLike[str]) -> str | None:
        """The path from the project's directory, or None if it lies outside it or in an environment within it."""
        absolute = Path(os.path.abspath(self.root / path))
        if self.root not in (absolute, *absolute.parents):
            return None
        relative = absolute.relative_to(self.root)
        in_environment = any((self.root / parent / "pyvenv.cfg").exists() for parent in relative.parents)
        if in_environment or "site-packages" in relative.parts:
            return None
        return relative.as_posix()

    def path(self, path: str | os.PathLike[str]) -> str:
        """A path as the manifest should spell it. One that only this machine has also gets a note."""
        inside = self.relative(path)
        if inside is None and os.path.isabs(path):
            self.note(
                Severity.STALE, f"{path} is a path on this machine; `uses` with a pkg-config name would be portable"
            )
        return literal(inside or os.fspath(path))

    def add_table(self, kind: str, table: dict[str, Any]) -> None:
        """Adds a [[tool.xbuild.KIND]] table."""
        self.tool.setdefault(kind, []).append(without_empty(table))

    def add_file(self, name: str, text: str) -> str:
        """Adds a file to the project's directory, and returns its name, which has a number if `name` is taken."""
        stem, dot, suffixes = name.partition(".")
        names = (f"{stem}{number if number > 1 else ''}{dot}{suffixes}" for number in itertools.count(1))
        # The script may have removed one of the user's files from the copy.
        taken = {*self.new_files, *os.listdir(self.root), *os.listdir(self.checkout)}
        free = next(name for name in names if name.lower() not in map(str.lower, taken))
        self.new_files[free] = text
        return free

    def as_json(self) -> dict[str, Any]:
        """The report in the form of `ProposedManifest`, in init/mod.rs."""
        return {
            "project": self.project,
            "tool": self.tool,
            "requires": distinct(self.requires),
            "new_files": self.new_files,
            "listings": asdict(self.listings),
            "notes": [{"severity": severity, "text": text} for severity, text in distinct(self.notes)],
        }


def literal(text: str) -> str:
    """`text`, escaped so that the manifest does not read its braces as an expression."""
    return escape_braces(text) if "{{" in text or "%}" in text else text


def escape_braces(text: str) -> str:
    """`text` as a template that renders to it."""
    return re.sub(r"\{[{%#]", lambda braces: "{{ '" + braces[0] + "' }}", text)


def path_in_wheel(path: str, package: str) -> str | None:
    """Where the wheel has `path`, if it lies in `package`. Both are relative to the project's directory."""
    if not f"{path}/".startswith(f"{package}/"):
        return None
    return os.path.relpath(path, os.path.dirname(package) or ".")


def distinct(items: Iterable[T]) -> list[T]:
    """Each of `items` once, in their order."""
    return list(dict.fromkeys(items))


def without_empty(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value}
