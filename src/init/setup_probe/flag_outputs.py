"""Follows the output of programs such as pg_config into the manifest, which then runs them itself.

In a second run, each prints markers: a flag of every kind that it may print on some machine, or a path. Those that
arrive in a table show what the script keeps of the output, even of one that is empty here.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import markers
from .report import Report, distinct

MARKER = "xbuildout"
PKG_CONFIG = re.compile(r"(.*-)?(pkg-config|pkgconf)")
MPI_WRAPPER = re.compile(r"mpi(cc|cxx|c\+\+|CC|icc)(\.\w+)?")
# The kinds of flag, by how they begin. OTHER stands for all the rest.
OTHER = "-f"
COMPILE_KINDS = ("-I", "-D", OTHER)
LINK_KINDS = ("-L", "-l", OTHER)
NAME_OF_KIND = {"-I": "include", "-D": "define", "-L": "libdir", "-l": "library", OTHER: "other"}
COMPILE_KEYS = ("include-dirs", "defines", "cflags", "cxxflags", "nvccflags")
LINK_KEYS = ("library-dirs", "libraries", "ldflags")
TABLES_WITH_FLAGS = ("extension", "library", "executable")


@dataclass
class Query:
    """One command whose output is flags or a path."""

    words: list[str]
    output: str
    marked: str = ""
    """What it prints in place of `output`."""
    kinds: dict[str, str] = field(default_factory=dict)
    """The name that the marker of each kind of flag holds."""

    def call(self, report: Report) -> str:
        """The expression that runs it."""
        program, *arguments = self.words
        name = os.path.basename(program)
        on_path = shutil.which(name)
        if program == sys.executable:
            first = "python.executable"
        elif "/" not in program or (on_path and os.path.samefile(on_path, program)):
            first = markers.jinja_string(name)
        else:
            inside = report.relative(program)
            first = markers.jinja_string(f"./{inside}" if inside else program)
        return f"run({', '.join([first, *(markers.jinja_string(word) for word in arguments)])})"

    def libraries(self) -> list[str]:
        """The names in `uses` that give the same flags."""
        name = os.path.basename(self.words[0])
        if MPI_WRAPPER.fullmatch(name):
            return ["mpi"]
        if not PKG_CONFIG.fullmatch(name) or "--static" in self.words:
            return []
        without_versions = re.sub(r"\s*[<>=!]+\s*\S+", "", " ".join(it for it in self.words[1:] if it[:1] != "-"))
        return without_versions.split()


def kind_of(flag: str) -> str:
    return flag[:2] if flag[:2] in NAME_OF_KIND else OTHER


def kinds_printed(words: list[str], output: str) -> list[str]:
    """The kinds of flag that the command may print. Empty if it does not print flags."""
    printed = output.split()
    options = " ".join(word for word in words[1:] if word.startswith("-")).lower()
    kinds = [kind_of(word) for word in printed if word.startswith("-")]
    name = os.path.basename(words[0])
    has_flags = any(re.match(r"-[IDLl].|-pthread|-Wl,|-std=|-isystem", word) for word in printed)
    if len(output.strip().splitlines()) > 1 or not (has_flags or (not printed and re.search("config|pkgconf", name))):
        return []
    if "only" not in options:
        kinds += COMPILE_KINDS if re.search(r"c(pp|xx)?flags|compile", options) else []
        kinds += LINK_KINDS if re.search(r"libs|ldflags|link", options) else []
    return distinct(kinds)


def is_path(output: str) -> bool:
    """Whether `output` is one path. Scripts split a list of them, in ways that one marker would not show."""
    path = output.strip()
    return path.startswith("/") and (os.path.exists(path) or not re.search(r"[\s:;]", path))


class FlagOutputs:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.queries: dict[tuple[str, ...], Query] = {}
        self.real_flags: dict[str, list[str]] = {}
        """The flags that each marker stands for."""

    def marked_output(self, words: list[str], output: str) -> str:
        """What the command is to print, in place of flags or a path."""
        if tuple(words) not in self.queries:
            query = Query(words, output.strip())
            name = f"{MARKER}{len(self.queries)}"
            query.marked = self.marked_path(query, name) if is_path(output) else self.marked_flags(query, name)
            self.queries[tuple(words)] = query
        return self.queries[tuple(words)].marked + "\n"

    def marked_path(self, query: Query, name: str) -> str:
        """A link to the real path, since scripts look at what is there."""
        link = self.scratch / f"{name}path" / os.path.basename(query.output.rstrip("/"))
        link.parent.mkdir()
        link.symlink_to(query.output)
        return str(link)

    def marked_flags(self, query: Query, name: str) -> str:
        printed = query.output.split()
        # A compiler's wrapper prints the compiler first.
        words = [word for word in printed[:1] if not word.startswith("-")]
        for kind in kinds_printed(query.words, query.output):
            real = [word for word in printed if word.startswith("-") and kind_of(word) == kind]
            query.kinds[kind] = value = name + NAME_OF_KIND[kind]
            if kind in ("-I", "-L"):
                directory = self.scratch / value
                value = str(directory)
                if real:
                    directory.symlink_to(real[0][2:])
                else:
                    directory.mkdir()
            words.append(kind + value)
            self.real_flags[kind + value] = real
        return " ".join(words)

    def unmarked(self, words: list[str]) -> list[str]:
        """A compiler's command with the real flags, so that a trial goes as it would without markers."""
        return [flag for word in words for flag in self.real_flags.get(word, [word])]

    def replace_markers(self, report: Report) -> None:
        """Writes `uses` or `run(...)` wherever a marker has ended up."""
        for query in self.queries.values():
            if query.kinds:
                for table in (table for kind in TABLES_WITH_FLAGS for table in report.tool.get(kind, [])):
                    replace_flags(table, query, report)
            report.tool = replace_text(report.tool, query.marked, f"{{{{ {query.call(report)} }}}}")
        markers.drop_notes_on(report, MARKER)
        if markers.holds([report.tool, report.project, report.new_files], MARKER):
            raise markers.MarkerLost("uses a program's output in a way that no expression follows")


def replace_text(tool: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    rewritten: dict[str, Any] = markers.rewrite(tool, lambda text: text.replace(old, new))
    return rewritten


def replace_flags(table: dict[str, Any], query: Query, report: Report) -> None:
    compiled = take_markers(table, COMPILE_KEYS, query)
    linked = take_markers(table, LINK_KEYS, query)
    if query.libraries():
        if compiled or linked:
            table["uses"] = distinct([*table.get("uses", []), *query.libraries()])
        return
    for keys, kinds in [(compile_flag_keys(table), compiled), (["ldflags"], linked)]:
        for key in keys if kinds else []:
            table.setdefault(key, []).extend(expressions(query.call(report), kinds, list(query.kinds)))


def take_markers(table: dict[str, Any], keys: tuple[str, ...], query: Query) -> list[str]:
    """Removes the markers of `query` from these keys of `table`, and returns their kinds."""
    found = []
    for key in (key for key in keys if key in table):
        kept = []
        for word in table[key]:
            kinds = [kind for kind, name in query.kinds.items() if name in word]
            found += kinds
            kept += [] if kinds else [word]
        table[key] = {name: table[key][name] for name in kept} if key == "defines" else kept
        if not kept:
            del table[key]
    return distinct(found)


def compile_flag_keys(table: dict[str, Any]) -> list[str]:
    suffixes = {os.path.splitext(source)[1] for source in table.get("sources", [])}
    has_cxx = table.get("language") == "c++" or bool(suffixes & {".cc", ".cpp", ".cxx", ".c++", ".C", ".cu"})
    wanted = {"cflags": ".c" in suffixes or not has_cxx, "cxxflags": has_cxx}
    return [key for key, is_wanted in wanted.items() if is_wanted]


def expressions(call: str, kept: list[str], printed: list[str]) -> list[str]:
    """The expressions for the flags of the kinds `kept`, of a program that prints those `printed`."""
    if OTHER in kept or set(kept) == set(printed):
        rejected = "".join(f" | reject('startingwith', '{kind}')" for kind in printed if kind not in kept)
        return [f"{{{{ {call} | split{rejected}{' | list' if rejected else ''} }}}}"]
    return [f"{{{{ {call} | split | select('startingwith', '{kind}') | list }}}}" for kind in kept]
