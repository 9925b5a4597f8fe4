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
QUERY_PROGRAMS = re.compile(r"(^|-)(g?cc|[cg]\+\+|clang(\+\+)?|ld|config|pkgconf|git|uname|ldconfig|which)(-[\d.]+)?$")
MAX_TEXT_SIZE = 1 << 22
# The variables that xbuild honours too, or that do not choose what is built.
UNREMARKABLE_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "PATH", "HOME")
# The modules that a project's read of a variable, or its start of a program, passes through.
PASS_THROUGH_MODULES = ("os", "subprocess", "collections.abc", "_collections_abc")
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


class ActionRefused(BaseException):
    """A custom command began real work. It is no Exception, so that the command does not catch it."""


class Watch:
    """Records, from its creation on, what the manifest cannot know that the script depends on."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.read: list[str] = []
        self.written: list[str] = []
        self.programs: list[str] = []
        """The programs that the project ran, and whose output may have shaped the build."""
        self.variables: dict[str, str] = {}
        """Each environment variable that the project read, with the first line that did."""
        self.is_restricted = False
        sys.addaudithook(self.audit)
        self.watch_variables()

    def restrict(self) -> None:
        """From here on, the project's commands may probe the compiler, but neither build nor download."""
        self.is_restricted = True

    def audit(self, event: str, args: tuple[Any, ...]) -> None:
        """The hook for `sys.addaudithook`."""
        if event == "open" and not isinstance(args[0], int):
            is_write = args[2] & (os.O_WRONLY | os.O_RDWR)
            paths = self.written if is_write else self.read
            paths.append(os.path.abspath(os.fsdecode(args[0])))
        elif event in ("subprocess.Popen", "os.system"):
            program = program_name(args[1] if event == "subprocess.Popen" else args)
            is_query = QUERY_PROGRAMS.search(program)
            if self.is_restricted and not is_query:
                raise ActionRefused(f"runs {program}")
            if self.caller() and (not is_query or program.endswith("config")):
                self.programs.append(program)
        elif event in ("socket.connect", "socket.getaddrinfo") and self.is_restricted:
            raise ActionRefused("uses the network")

    def caller(self) -> str | None:
        """The line of the project that is calling into the standard library, unless some other package is.

        This must be called directly from a hook, since it skips its own frame and the hook's.
        """
        frame = sys._getframe(2)
        while frame.f_back and is_standard_library(frame.f_code.co_filename):
            if frame.f_globals.get("__name__") not in PASS_THROUGH_MODULES:
                return None
            frame = frame.f_back
        file = self.report.relative(frame.f_code.co_filename)
        return file and f"{file}:{frame.f_lineno}"

    def watch_variables(self) -> None:
        """Hooks `os.environ`, whose reads raise no audit event."""
        environ: Any = type(os.environ)
        get_item = environ.__getitem__
        iterate = environ.__iter__
        iterating_lines: set[str | None] = set()

        # A line that goes through all the variables depends on none in particular.
        def watched_iterate(mapping: object) -> object:
            iterating_lines.add(self.caller())
            return iterate(mapping)

        def watched_get_item(mapping: object, name: str) -> object:
            line = self.caller()
            if line and line not in iterating_lines:
                self.variables.setdefault(name, line)
            return get_item(mapping, name)

        environ.__getitem__ = watched_get_item
        environ.__iter__ = watched_iterate

    def in_project(self, paths: list[str]) -> list[str]:
        """The files among `paths` that are the project's, relative to its directory."""
        relative = (self.report.relative(path) for path in distinct(paths) if os.path.isfile(path))
        return [path for path in relative if path]

    def texts_read(self) -> dict[str, str]:
        """The text of each small file of the project that was read, apart from setuptools' own, by its path."""
        passed_over = {"setup.py", "setup.cfg", "pyproject.toml", *self.in_project(self.written)}
        return {
            path: (self.report.root / path).read_text("utf-8-sig", "replace")
            for path in self.in_project(self.read)
            if path not in passed_over and not path.endswith("PKG-INFO") and os.path.getsize(path) < MAX_TEXT_SIZE
        }

    def notes(self) -> list[str]:
        notes = [
            f"{line} reads ${name}, which is {'set' if name in set(os.environ) else 'not set'} now: "
            "only this case was converted; a feature with `env` can express the other"
            for name, line in list(self.variables.items())
            if name not in UNREMARKABLE_VARIABLES
        ]
        notes += [
            f"setup.py wrote {path}, which nothing will update: generate it with a `template`, `header` or `command`"
            for path in self.in_project(self.written)
            if path not in self.report.replaced
        ]
        return notes + [f"setup.py runs {name}: its answer is now fixed in the manifest" for name in self.programs]


def program_name(command: Any) -> str:
    """The name of the program that a list of words runs, looking through any `sh -c`."""
    words = [os.fsdecode(word) for word in command]
    if words[1:2] == ["-c"] and words[0].endswith("sh"):
        words = words[2:]
    first_words = words[0].split()
    return os.path.basename(first_words[0]) if first_words else ""


def is_standard_library(file: str) -> bool:
    return file.startswith("<") or (file.startswith(os.path.dirname(os.__file__)) and "-packages" not in file)


def branch_notes(script: Path) -> list[str]:
    """Notes for the lines of `script` that may make it act otherwise on another machine, or for another command."""
    if not script.exists():
        return []
    tree = ast.parse(script.read_bytes())
    notes = []
    for subject, names in [("the platform or Python version", PLATFORM_FACTS), ("its command line", {"sys.argv"})]:
        lines = ", ".join(map(str, lines_that_mention(tree, names)))
        if lines:
            notes.append(
                f"setup.py looks at {subject} (line {lines}): "
                "only this run's case was converted; `when` and `if` can express the others"
            )
    return notes


def lines_that_mention(tree: ast.AST, names: set[str]) -> list[int]:
    """The numbers of the lines that hold one of `names`, each of which is like `module.attribute`."""
    return sorted(
        {
            node.lineno
            for node in ast.walk(tree)
            if isinstance(node, ast.Attribute)
            and isinstance(node.value, ast.Name)
            and f"{node.value.id}.{node.attr}" in names
        }
    )
