"""Tells which files the script and its commands have written, and by what means."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .recorder import words_of
from .report import Report

# The audit event for a program that runs inside Python. Its argument is the command.
RUN_EVENT = "xbuild.run"


@dataclass
class Run:
    """A program that was started."""

    words: list[str]
    directory: str
    existing: set[str]
    """The absolute paths among its arguments that existed before it ran."""

    def path_in(self, word: str) -> str:
        """The absolute path that an argument such as `out.c` or `--output=out.c` would name."""
        return os.path.normpath(os.path.join(self.directory, word.rpartition("=")[2]))


class Changes:
    """Must be made before the script runs. Paths are from the project's directory, unless they are absolute."""

    def __init__(self, report: Report) -> None:
        self.report = report
        files, links = files_and_links_below(report.root)
        self.original = {path: stamp(report.root / path) for path in files}
        """The files that the project had."""
        self.directory_links = tuple(f"{link}/" for link in links)
        """Those that the project had. `original` lacks the paths through them."""
        self.runs: list[Run] = []
        self.written_by_python: set[str] = set()
        self.earlier_names: dict[str, str] = {}
        """For each file that is a copy, or has been renamed, the absolute path that it came from."""
        self.overwritten: dict[str, bytes] = {}
        """What the project's files held before Python code wrote to them."""
        sys.addaudithook(self.audit)

    def audit(self, event: str, args: tuple[Any, ...]) -> None:
        """The hook for `sys.addaudithook`."""
        if event == "open" and not isinstance(args[0], int) and args[2] & (os.O_WRONLY | os.O_RDWR):
            path = absolute(args[0])
            self.keep_original(path)
            self.written_by_python.add(path)
        elif event in ("os.rename", "shutil.copyfile"):
            self.keep_original(absolute(args[1]))
            self.earlier_names[absolute(args[1])] = absolute(args[0])
        elif event == "subprocess.Popen":
            self.add_run(words_of(args[1]), args[2])
        elif event in ("os.system", RUN_EVENT):
            self.add_run(words_of(args[0]), None)

    def keep_original(self, path: str) -> None:
        relative = os.path.relpath(path, self.report.root)
        if relative in self.original and stamp(Path(path)) == self.original[relative]:
            self.overwritten[relative] = Path(path).read_bytes()

    def add_run(self, words: list[str], directory: Any) -> None:
        run = Run(words, absolute(directory or "."), set())
        run.existing = set(filter(os.path.exists, map(run.path_in, words)))
        if words:
            self.runs.append(run)

    def is_written(self, path: str) -> bool:
        if path.startswith(self.directory_links):
            behind_link = self.report.relative(os.path.realpath(self.report.root / path))
            return behind_link is not None and self.is_written(behind_link)
        now = stamp(self.report.root / path)
        return now is not None and now != self.original.get(path)

    def names_of(self, path: str) -> list[str]:
        """The absolute paths that the content of a file has had through copying and renaming, the latest first."""
        content = (self.report.root / path).read_bytes()
        names = [absolute(self.report.root / path)]
        while names[-1] in self.earlier_names:
            earlier = self.earlier_names[names[-1]]
            # A copy may have been edited since.
            if earlier in names or (os.path.isfile(earlier) and Path(earlier).read_bytes() != content):
                break
            names.append(earlier)
        return names

    def first_name(self, path: str) -> str:
        return self.names_of(path)[-1]

    def copied_from(self, path: str) -> str | None:
        """The file of the project that `path` is a mere copy of."""
        first = self.report.relative(self.first_name(path))
        return first if first in self.original and first != path and not self.is_written(first) else None


def files_below(directory: Path) -> list[str]:
    return files_and_links_below(directory)[0]


def files_and_links_below(directory: Path) -> tuple[list[str], list[str]]:
    """The files, and the links to directories, which are not followed."""
    files, links = [], []
    for parent, subdirectories, names in os.walk(directory, followlinks=False):
        relative = os.path.relpath(parent, directory)
        prefix = "" if relative == "." else f"{relative}/"
        files += [prefix + name for name in names]
        links += [prefix + name for name in subdirectories if os.path.islink(os.path.join(parent, name))]
        subdirectories[:] = [name for name in subdirectories if name not in (".git", "__pycache__")]
    return sorted(files), links


def stamp(path: Path) -> tuple[int, int] | None:
    """What changes when a file is written, or None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))
