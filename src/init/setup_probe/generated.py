"""The tables that generate what the script wrote, so that the manifest works without the script's leftovers.

Only a file that the build goes on to use gets a table: a source, a header that one includes, or a file of the wheel.
"""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

from . import cffi_modules
from .build_command import BUILD_BASE
from .changes import Changes, Run
from .includes import Include, text_of
from .protos import Protos
from .report import Report, Severity, escape_braces, literal

GENERATED = "{{ dirs.generated }}"
DEFINE = re.compile(r"\s*#\s*define\s+(\w+)(?:\s+(.*?))?\s*")
COMMENT = re.compile(r"/\*.*?\*/|^\s*//[^\n]*", re.S | re.M)
IMPORT_OF_SETUPTOOLS = re.compile(r"^\s*(import|from) (setuptools|distutils)\b", re.M)
SHELL_OPERATORS = ("<", ">", ">>", "|", "&&", "||", ";")


class Generated:
    """Paths are from the project's directory. A file's `place` is its path below `dirs.generated`."""

    def __init__(self, changes: Changes, report: Report) -> None:
        self.changes = changes
        self.report = report
        self.protos = Protos(changes, report)
        self.places: dict[str, str] = {}
        """The place of each file that has a table."""
        self.also_written: set[str] = set()
        """The files that a tool generates, and left alone this time because they were up to date."""

    def holds(self, path: str) -> bool:
        return path in self.also_written or self.changes.is_written(path)

    def has_any(self) -> bool:
        """Whether the run may have written anything. This spares most projects a search of their headers."""
        return bool(self.also_written or self.changes.runs or self.changes.written_by_python)

    def source(self, path: str) -> str:
        """How `sources` names a generated source."""
        original = self.changes.copied_from(path)
        if original and Path(original).suffix == Path(path).suffix:
            return literal(original)
        return f"{GENERATED}/{literal(self.place_of(path, os.path.basename(path)))}"

    def include_dir(self, include: Include) -> str | None:
        """Generates an included file. Returns the directory to search for it, unless that is searched anyway."""
        self.note_leftover(include.path)
        if self.protos.add_header(include):
            return None
        name = os.path.normpath(include.name)
        ups = Path(name).parts.count("..")
        place = self.place_of(include.path, without_build_dir(include.path) if ups else name)
        if place == name:
            return None
        # For `../x.h`, the directory of the including file stands in the same relation to the place.
        below = Path(name).parts[ups:]
        directory = Path(place).parts[: -len(below)]
        if Path(place).parts[-len(below) :] != below or ups:
            self.report.note(
                Severity.WRONG,
                f'setup.py wrote {include.path}, which is included as "{include.name}": '
                f'it is now generated elsewhere, so include it as "{place}"',
            )
            return None
        return "/".join([GENERATED, *map(literal, directory)])

    def add_member(self, member: str, path: str) -> None:
        """Generates the file of the wheel whose text is at `path`."""
        if self.protos.add_module(member, path):
            self.note_leftover(self.report.relative(self.changes.first_name(path)) or path, is_shipped=True)
            return
        place = self.add_command(path, member)
        if place is None:
            self.add_template(path, {"output": literal(member)})
            return
        self.note_leftover(self.report.relative(self.changes.first_name(path)) or path, is_shipped=True)
        dest = literal(os.path.dirname(member) or ".")
        self.report.add_table("files", {"from": [f"{GENERATED}/{literal(place)}"], "dest": dest})

    def place_of(self, path: str, wanted: str) -> str:
        """Adds the table for a file if it has none yet, at the `wanted` place if that is free."""
        if path not in self.places:
            place = without_build_dir(path) if wanted in self.places.values() else wanted
            if self.add_command(path, place) is None:
                self.places[path] = place
                if not self.add_header(path, place):
                    self.add_template(path, {"path": literal(place)})
        return self.places[path]

    def add_command(self, path: str, place: str) -> str | None:
        """Adds a `command` for a file that a program made, or that is a copy. Returns the file's place."""
        if path in self.places:
            return None
        first = self.changes.first_name(path)
        output = f"{GENERATED}/{literal(place)}"
        original = self.changes.copied_from(path)
        words = ["cp", literal(original)] if original else cffi_modules.command_for(path, self.changes, self.report)
        if words:
            self.add_command_table([*words, output], [output])
            self.places[path] = place
            return place

        if first in self.changes.written_by_python:
            return None
        for run in reversed(self.changes.runs):
            if first in map(run.path_in, run.words[1:]) and self.can_repeat(run) and self.is_output_of(first, run):
                self.add_run(run, first, path, place)
                return place
        return None

    def can_repeat(self, run: Run) -> bool:
        """A `command` runs in the project's directory, and with no shell."""
        return Path(run.directory) == self.report.root and not any(word in SHELL_OPERATORS for word in run.words)

    def is_output_of(self, file: str, run: Run) -> bool:
        """Whether the argument that names the absolute path `file` is one that `run` writes."""
        path = self.report.relative(file)
        if path is None or os.path.isdir(file):
            return False
        is_new = file not in run.existing and (os.path.exists(file) or file in self.changes.earlier_names.values())
        return is_new or (path in self.changes.original and self.changes.is_written(path))

    def add_run(self, run: Run, first: str, path: str, place: str) -> None:
        """Repeats `run` with its outputs below `dirs.generated`. The one that it named `first` becomes `path`."""
        words = ["{{ python.executable }}" if run.words[0] == sys.executable else self.portable(run.words[0])]
        outputs = []
        for word in run.words[1:]:
            file = run.path_in(word)
            if not self.is_output_of(file, run):
                words.append(self.portable(word))
                continue
            # The outputs of one program often include each other by their bare names.
            own_place = place if file == first else os.path.join(os.path.dirname(place), os.path.basename(file))
            self.places[path if file == first else os.path.relpath(file, self.report.root)] = own_place
            outputs.append(f"{GENERATED}/{literal(own_place)}")
            option, equals, _ = word.rpartition("=")
            words.append(literal(option + equals) + outputs[-1])
        self.add_command_table(words, outputs)
        self.report.converted_programs.append(os.path.basename(run.words[0]))

    def add_command_table(self, words: list[str], outputs: list[str]) -> None:
        self.report.add_table("command", {"run": words, "outputs": outputs})
        if any(word.endswith(".py") and IMPORT_OF_SETUPTOOLS.search(text_of(word)) for word in words):
            self.report.requires.append("setuptools")

    def portable(self, word: str) -> str:
        return literal(word).replace(f"{self.report.root}/", "")

    def add_header(self, path: str, place: str) -> bool:
        """Adds a `header` table, if the file does nothing but define macros."""
        text = (self.report.root / path).read_text("utf-8", "replace")
        lines = [
            line.strip() for line in COMMENT.sub("", text).splitlines() if line.strip() not in ("", "#pragma once")
        ]
        guard = re.fullmatch(r"#\s*ifndef\s+(\w+)", lines[0]) if len(lines) > 2 else None
        if guard and lines[1].split()[-1] == guard[1] and re.match(r"#\s*endif", lines[-1]):
            lines = lines[2:-1]
        defines = [DEFINE.fullmatch(line) for line in lines if not line.endswith("\\")]
        # A comment's marks may have been part of a string.
        has_lost_text = any(line not in text for line in lines)
        if not lines or len(defines) < len(lines) or not all(defines) or has_lost_text:
            return False
        values = {define[1]: literal(define[2] or "") for define in defines if define}
        self.report.add_table("header", {"path": literal(place), "defines": values})
        return True

    def add_template(self, path: str, destination: dict[str, str]) -> None:
        shown = without_build_dir(path)
        try:
            text = (self.report.root / path).read_bytes().decode("utf-8")
        except UnicodeDecodeError:
            self.report.note(Severity.WRONG, f"setup.py made {shown}, which is not text: make it with a `command`")
            return
        name = self.report.add_file(f"{os.path.basename(path)}.in", following_version(escape_braces(text), self.report))
        self.report.add_table("template", {"input": literal(name), **destination})
        if path not in self.also_written:
            self.report.note(
                Severity.STALE,
                f"setup.py wrote {shown}, whose text is now fixed in the template {name}: "
                "if it depends on other files, have a `command` write it",
            )

    def note_leftover(self, path: str, *, is_shipped: bool = False) -> None:
        """Asks the user to delete an earlier run's copy of a generated file, which would be used in its place."""
        if path not in self.changes.original:
            return
        now = (self.report.root / path).read_bytes()
        is_up_to_date = not self.changes.is_written(path) or self.changes.overwritten.get(path) == now
        self.report.note(
            # xbuild refuses to build while two files have the same place in the wheel.
            Severity.STALE if is_up_to_date and not is_shipped else Severity.WRONG,
            f"{path} is left from an earlier build, and would hide the generated file: delete it",
        )


def without_build_dir(path: str) -> str:
    """`path` less the directory of setuptools' build, whose name depends on the machine."""
    return re.sub(rf"^{BUILD_BASE}/[^/]+/", "", path)


def following_version(template: str, report: Report) -> str:
    """`template` with an expression wherever a line names the version, or a part of it, and gives today's."""
    version = report.project["version"]
    numbers = re.findall(r"\d+", re.split(r"[^\d.]", version)[0])[:3]
    parts = [f"{{{{ project.{name} }}}}" for name in ("major", "minor", "patch")][: len(numbers)]
    as_text = re.compile(rf"(?<![\w.]){re.escape(version)}(?![\w.])")
    as_tuple = re.compile(r"(?<=[(\[{])" + r",\s*".join(numbers) + r"(?=[,)\]}])")
    lines = []
    for line in template.splitlines(keepends=True):
        if "version" in line.lower() and len(numbers) > 1:
            line = as_tuple.sub(", ".join(parts), as_text.sub("{{ project.version }}", line))
        for name, number, part in zip(("major", "minor", "(?:patch|micro)"), numbers, parts):
            line = re.sub(rf"(?i)^([^\d]*{name}\w*[\s=:]+){number}(?![\w.])", rf"\1{part}", line)
        lines.append(line)
    return "".join(lines)
