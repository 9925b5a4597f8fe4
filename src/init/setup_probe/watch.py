"""Notices what the project's own code reads, writes and runs."""

from __future__ import annotations

import ast
import os
import re
import sys
from pathlib import Path
from typing import Any

from .report import Report, distinct

# Programs that only answer questions, as when a command tries a flag.
PROBES = re.compile(r"(^|-)(g?cc|[cg]\+\+|clang(\+\+)?|ld|config|pkgconf|git|uname|ldconfig|which)(-[\d.]+)?$")
LARGEST_TEXT = 1 << 22
PLATFORM_FACTS = {
    "sys.platform",
    "sys.version_info",
    "sys.maxsize",
    "os.name",
    "os.uname",
    "platform.architecture",
    "platform.machine",
    "platform.processor",
    "platform.system",
}


class Refused(BaseException):
    """A custom command began real work. It is no Exception, so that the command does not catch it."""


class Watch:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.read: list[str] = []
        self.written: list[str] = []
        self.programs: list[str] = []
        self.variables: dict[str, str] = {}
        self.is_restricted = False
        sys.addaudithook(self.audit)
        self.watch_variables()

    def restrict(self) -> None:
        """From here on, the project's commands may probe the compiler, but neither build nor download."""
        self.is_restricted = True

    def audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(args[0], int):
            is_write = args[2] & (os.O_WRONLY | os.O_RDWR)
            (self.written if is_write else self.read).append(os.path.abspath(os.fsdecode(args[0])))
        elif event in ("subprocess.Popen", "os.system"):
            words = [os.fsdecode(word) for word in (args[1] if event == "subprocess.Popen" else args)]
            words = words[2:] if words[1:2] == ["-c"] and words[0].endswith("sh") else words
            program = os.path.basename((words[0].split() or [""])[0])
            if self.is_restricted and not PROBES.search(program):
                raise Refused(f"runs {program}")
            if self.caller() and (not PROBES.search(program) or program.endswith("config")):
                self.programs.append(program)
        elif event in ("socket.connect", "socket.getaddrinfo") and self.is_restricted:
            raise Refused("uses the network")

    def caller(self) -> str | None:
        """The line of the project that is calling into the standard library, unless some other package is."""
        frame = sys._getframe(2)
        while frame.f_back and is_standard_library(frame.f_code.co_filename):
            if frame.f_globals.get("__name__") not in ("os", "subprocess", "collections.abc", "_collections_abc"):
                return None
            frame = frame.f_back
        file = self.report.relative(frame.f_code.co_filename)
        return file and f"{file}:{frame.f_lineno}"

    def watch_variables(self) -> None:
        environ: Any = type(os.environ)
        get_item, iterate = environ.__getitem__, environ.__iter__
        copying: set[str | None] = set()

        # A line that goes through all the variables depends on none in particular.
        def watched_iterate(mapping: object) -> object:
            copying.add(self.caller())
            return iterate(mapping)

        def watched_get_item(mapping: object, name: str) -> object:
            line = self.caller()
            if line and line not in copying:
                self.variables.setdefault(name, line)
            return get_item(mapping, name)

        environ.__getitem__, environ.__iter__ = watched_get_item, watched_iterate

    def in_project(self, paths: list[str]) -> list[str]:
        relative = (self.report.relative(path) for path in distinct(paths) if os.path.isfile(path))
        return [path for path in relative if path]

    def texts_read(self) -> dict[str, str]:
        """The project's small files that were read, apart from setuptools' own."""
        passed_over = {"setup.py", "setup.cfg", "pyproject.toml", *self.in_project(self.written)}
        return {
            path: (self.report.root / path).read_text("utf-8-sig", "replace")
            for path in self.in_project(self.read)
            if path not in passed_over and not path.endswith("PKG-INFO") and os.path.getsize(path) < LARGEST_TEXT
        }

    def notes(self) -> list[str]:
        notes = [
            f"{line} reads ${name}, which is {'set' if name in set(os.environ) else 'not set'} now: "
            "only this case was converted; a feature with `env` can express the other"
            for name, line in list(self.variables.items())
            if name not in ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "PATH", "HOME")
        ]
        notes += [
            f"setup.py wrote {path}, which nothing will update: generate it with a `template`, `header` or `command`"
            for path in self.in_project(self.written)
            if path not in self.report.replaced
        ]
        return notes + [f"setup.py runs {name}: its answer is now fixed in the manifest" for name in self.programs]


def is_standard_library(file: str) -> bool:
    return file.startswith("<") or (file.startswith(os.path.dirname(os.__file__)) and "-packages" not in file)


def branch_notes(script: Path) -> list[str]:
    if not script.exists():
        return []
    lines: dict[str, list[int]] = {"the platform or Python version": [], "its command line": []}
    for node in ast.walk(ast.parse(script.read_bytes())):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            name = f"{node.value.id}.{node.attr}"
            if name in PLATFORM_FACTS or name == "sys.argv":
                lines["its command line" if name == "sys.argv" else "the platform or Python version"].append(
                    node.lineno
                )
    return [
        f"setup.py looks at {what} (line {', '.join(map(str, sorted(set(found))))}): "
        "only this run's case was converted; `when` and `if` can express the others"
        for what, found in lines.items()
        if found
    ]
