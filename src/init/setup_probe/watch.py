"""Notices which files the project's own code reads and writes, and keeps it from building or downloading."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from .callers import Callers
from .gpu import Gpu
from .report import Report, Severity, distinct

BUILD_SYSTEMS = re.compile(
    r"[gc]?make|ninja|meson|cargo|go|configure|autogen\.sh|autoreconf|bazel(isk)?|scons|pip[\d.]*|uv|conda|npm|yarn"
)
DOWNLOADERS = re.compile(r"curl|wget|twine|pip[\d.]*|uv|conda|npm|yarn|sudo|apt(-get)?|brew")
OWN_METADATA = re.compile(r"PKG-INFO$|\.egg-info/")
MAX_TEXT_SIZE = 1 << 22
# The options of setup.py that setuptools itself takes.
STANDARD_OPTIONS = re.compile(r"--(help.*|version|name|inplace|force|quiet|verbose|user|dry-run|plat-name|build-.*)")


class ActionRefused(BaseException):
    """The project began real work. It is no Exception, so that the project does not catch it."""


class CommandLine(list):  # type: ignore[type-arg]
    """A `sys.argv` that records the options that are looked for in it."""

    def __init__(self, words: list[str], callers: Callers, options: list[str]) -> None:
        super().__init__(words)
        self.callers = callers
        self.options = options

    def __contains__(self, word: object) -> bool:
        if isinstance(word, str) and word[:2] == "--" and not STANDARD_OPTIONS.fullmatch(word) and self.callers.frame():
            self.options.append(word)
        return super().__contains__(word)


class Watch:
    """Records, from its creation on, what the manifest cannot know that the script depends on."""

    def __init__(self, report: Report, callers: Callers, gpu: Gpu, *, is_offline: bool) -> None:
        self.report = report
        self.callers = callers
        self.gpu = gpu
        self.is_offline = is_offline
        """A branch that the user did not choose may not download, install or upload."""
        self.has_downloaded = False
        self.is_restricted = False
        self.read: list[str] = []
        self.written: list[str] = []
        self.being_copied: str | None = None
        """The file that is opened next, and from which the script then takes no value."""
        self.options: list[str] = []
        """The options of its own that the script looked for on its command line."""
        sys.argv = CommandLine(["setup.py", "bdist_wheel"], callers, self.options)
        sys.addaudithook(self.audit)

    def restrict(self) -> None:
        """From here on, the project's commands may neither start another build system nor download."""
        self.is_restricted = self.is_offline = True

    def audit(self, event: str, args: tuple[Any, ...]) -> None:
        """The hook for `sys.addaudithook`."""
        if event == "open" and not isinstance(args[0], int):
            path = os.path.abspath(os.fsdecode(args[0]))
            is_write = args[2] & (os.O_WRONLY | os.O_RDWR)
            if is_write:
                self.written.append(path)
            elif path != self.being_copied:
                self.read.append(path)
            self.being_copied = None
            if not is_write:
                self.notice_read(path)
        elif event == "shutil.copyfile":
            self.being_copied = os.path.abspath(os.fsdecode(args[0]))
        elif event in ("subprocess.Popen", "os.system"):
            for words in commands_in(args[1] if event == "subprocess.Popen" else args):
                self.check_command(words)
        elif event in ("socket.connect", "socket.getaddrinfo"):
            self.check_download("uses the network")

    def check_command(self, words: list[str]) -> None:
        if "--version" in words or "--prefix" in words:
            return
        program = os.path.basename(words[2] if words[1:2] == ["-m"] and words[2:] else words[0])
        if self.is_restricted and "build_ext" in words:
            raise ActionRefused(f"runs {program} with build_ext")
        if self.is_restricted and BUILD_SYSTEMS.fullmatch(program):
            raise ActionRefused(f"runs {program}")
        if DOWNLOADERS.fullmatch(program) or (program == "git" and {"clone", "push"} & set(words)):
            self.check_download(f"runs {program}")

    def check_download(self, action: str) -> None:
        if self.is_offline:
            raise ActionRefused(action)
        self.has_downloaded = True

    def notice_read(self, path: str) -> None:
        self.gpu.notice_open(path)
        line = self.callers.line() if path in ("/proc/cpuinfo", "/etc/os-release") else None
        if line:
            self.report.note(Severity.STALE, f"{line} reads {path}, and the manifest keeps this machine's case")

    def in_project(self, paths: list[str]) -> list[str]:
        """The files among `paths` that are the project's, relative to its directory."""
        relative = (self.callers.project_file(path) for path in distinct(paths) if os.path.isfile(path))
        return [path for path in relative if path]

    def texts_read(self) -> dict[str, str]:
        """The text of each small file of the project that was read, apart from setuptools' own, by its path."""
        passed_over = {"setup.py", "setup.cfg", "pyproject.toml", *self.in_project(self.written)}
        return {
            path: (self.report.root / path).read_text("utf-8-sig", "replace")
            for path in self.in_project(self.read)
            if path not in passed_over and not OWN_METADATA.search(path) and os.path.getsize(path) < MAX_TEXT_SIZE
        }

    def first_line_with(self, pattern: re.Pattern[str]) -> list[str]:
        """The place of the first match in the Python code that the project has run, if there is one."""
        for path in self.in_project(self.read):
            text = (self.report.root / path).read_text("utf-8", "replace") if path.endswith(".py") else ""
            found = pattern.search(text)
            if found:
                number = text.count("\n", 0, found.start()) + 1
                return [f"{path}:{number}"]
        return []

    def add_notes(self) -> None:
        if self.options:
            self.report.note(
                Severity.CHECK,
                f"setup.py takes {', '.join(distinct(self.options))} on its command line, and was converted without; "
                "a feature can stand for an option",
            )


def commands_in(command: Any) -> list[list[str]]:
    """The words of a command, or those of each command of a line for the shell."""
    words = [os.fsdecode(word) for word in command]
    if words[1:2] == ["-c"] and words[0].endswith("sh"):
        words = words[2:3]
    commands = [part.split() for part in re.split(r"[;&|\n]", words[0])] if len(words) == 1 else [words]
    return [words for words in commands if words]
