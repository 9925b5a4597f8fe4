"""The table for one binary, from the commands that would have compiled and linked it."""

from __future__ import annotations

import os
import re
from typing import Any

from . import cython, directories, includes
from .flags import CompiledTable, Source, in_pairs, shared_by
from .generated import Generated
from .globs import as_globs
from .recorder import Compile, Link
from .report import Report, Severity, distinct, literal

CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C")
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".pxd", ".pxi")
# The sources that Cython and SWIG generate code from.
GENERATOR_SUFFIXES = (".pyx", ".py", ".i")
# The files that tell those which headers the generated code is to include.
DECLARATION_SUFFIXES = (".pyx", ".pxd", ".pxi", ".i")
MPI_WRAPPER = re.compile(r"mpi(i?cc|i?cxx|c\+\+|CC|icpc|icx|icpx)([.-].*)?")
CXX_COMPILER = re.compile(r"(.*-)?(g|c|clang)\+\+(-[\d.]+)?")
USUAL_COMPILER = re.compile(r"(.*-)?(g?cc|[cg]\+\+|nvcc)")


class Binary:
    """An extension or a library, on its way to a table."""

    def __init__(self, name: str, generated: Generated, report: Report) -> None:
        self.name = name
        self.generated = generated
        self.report = report
        self.table = CompiledTable(report, [])
        self.sources: list[Source] = []
        self.inputs: list[str] = []
        """The files that the build compiles or translates, as it names them."""
        self.generated_sources: list[str] = []
        """As the manifest names them."""
        self.include_dirs: list[str] = []
        """Where the build looks for headers, as it names them."""

    def describe(self, link: Link, own_libraries: list[str], is_cxx: bool = False) -> dict[str, Any]:
        """The table's keys. `is_cxx` tells that the project asks for C++, which no source may show."""
        table = self.table
        table.uses += own_libraries
        writes_cxx = "-c++" in link.swig_flags or is_cxx
        for compile_ in link.compiles:
            if not compile_.source.endswith(HEADER_SUFFIXES):
                self.add_compile(compile_, writes_cxx)
        table.add_compile_flags(self.sources)
        table.add_link_flags(link.flags, own_libraries)
        self.add_swig_flags(link.swig_flags)
        self.add_generated_headers()
        if any(proto.get("name") in table.uses for proto in self.generated.protos.tables.values()):
            table.lists["libraries"] = [name for name in table.lists["libraries"] if name != "protobuf"]

        languages = {source.language for source in self.sources if source.path.endswith(GENERATOR_SUFFIXES)}
        has_cxx_source = any(source.path.endswith((*CXX_SUFFIXES, ".cu")) for source in self.sources)
        keys: dict[str, Any] = {"sources": as_globs(table.sources, self.report, self.generated_sources)}
        # The manifest's default for generated code follows the other sources.
        if languages and ("c++" in languages) != has_cxx_source:
            keys["language"] = "c++" if "c++" in languages else "c"
        if is_cxx and not has_cxx_source and "c++" not in languages:
            table.lists["libraries"].append("stdc++")
        return {**keys, **table.finish()}

    def defines_module(self) -> bool:
        if any(path.endswith(GENERATOR_SUFFIXES) for path in self.inputs):
            return True
        macros = [flag[0] for flag in shared_by(self.sources) if flag[0].startswith("-D")]
        return includes.defines_module(self.inputs, self.include_dirs, macros, self.report)

    def add_compile(self, compile_: Compile, writes_cxx: bool) -> None:
        flags = in_pairs(compile_.flags)
        self.include_dirs = distinct([*self.include_dirs, *(flag[0][2:] for flag in flags if flag[0][:2] == "-I")])
        path = self.translated_from(compile_.source)
        language = language_of(compile_, writes_cxx)
        self.add_compiler(compile_.compiler)

        # xbuild compiles the sources that come with nanobind itself.
        if directories.use_for(path, self.report) == "nanobind":
            self.table.uses.append("nanobind")
            return
        if path.endswith(GENERATOR_SUFFIXES) and self.includes_from(os.path.dirname(path)):
            self.table.add_directory("include-dirs", os.path.dirname(path) or ".")
        spelled = self.add_source(path)
        if spelled is None:
            return
        self.sources.append(Source(spelled, language, flags))
        if language == "cuda" and not path.endswith(".cu"):
            self.table.settings_for(spelled)["language"] = "cuda"
        elif language == "c++" and path.endswith(".c"):
            self.report.note(
                Severity.WRONG, f"{self.name}: {path} was compiled as C++, and is now C: rename it to end in .cc"
            )

    def includes_from(self, directory: str) -> bool:
        """setuptools generates code beside its source, where quoted includes then find their headers."""
        declarations = (path for path in self.generated.changes.original if path.endswith(DECLARATION_SUFFIXES))
        names = {name for path in declarations for name in includes.names_included_by(path)}
        return any(os.path.isfile(os.path.join(directory, name)) for name in names)

    def add_source(self, path: str) -> str | None:
        """Returns how the manifest spells it, or None for protoc's code, which comes through `uses`."""
        relative = self.report.relative(path)
        if relative is None or not self.generated.holds(relative):
            self.inputs.append(path)
            self.table.sources.append(path)
            return self.report.path(path)
        proto = self.generated.protos.add_source(relative)
        if proto:
            self.table.uses.append(proto)
            return None
        self.inputs.append(path)
        self.generated_sources.append(self.generated.source(relative))
        # The source no longer lies beside the headers that it includes.
        if any(not self.generated.holds(it.path) for it in includes.reached_from([path], [], self.report)):
            self.table.add_directory("include-dirs", os.path.dirname(path) or ".")
        return self.generated_sources[-1]

    def translated_from(self, path: str) -> str:
        """The Cython file that stands for the C file `path`, or else `path`."""
        translation = cython.translations.get(os.path.normpath(path))
        source = cython.source_of(path)
        if translation is None and source and os.path.exists(path):
            self.report.note(
                Severity.STALE,
                "`sources` has C that Cython generated earlier, so an edit of the .pyx file beside it has no effect: "
                "name that file instead, with the `cythonflags` that it needs",
            )
            return path
        if translation is None and source:
            self.report.note(
                Severity.CHECK, f"{path} does not exist, so {source} stands in: add the `cythonflags` that it needs"
            )
        if translation is None and (source or path.endswith((".pyx", ".py"))):
            translation = cython.Translation(source or path)
        if translation is None:
            return path

        searched = {os.path.abspath(directory) for directory in [".", *self.include_dirs]}
        in_project = [
            self.report.relative(it) for it in translation.include_dirs if os.path.abspath(it) not in searched
        ]
        flags = [*translation.flags, *(f"-I{directory}" for directory in in_project if directory)]
        self.table.lists["cythonflags"] = distinct(map(literal, flags))
        self.report.requires.append("cython")
        for option in translation.lost_options:
            self.report.note(
                Severity.CHECK, f"setup.py sets Cython's option {option}, which has no flag: its default now applies"
            )
        return translation.source

    def add_compiler(self, program: str | None) -> None:
        if program and MPI_WRAPPER.fullmatch(program):
            self.table.uses.append("mpi")
        elif program and not USUAL_COMPILER.fullmatch(program):
            self.report.note(
                Severity.CHECK, f"setup.py compiles with {program}, and a manifest names no compiler: set CC and CXX"
            )

    def add_swig_flags(self, flags: list[str]) -> None:
        if not any(path.endswith(".i") for path in self.inputs):
            return
        kept = []
        remaining = iter(flags)
        for flag in remaining:
            # xbuild puts the proxy module beside the extension.
            if flag == "-outdir":
                next(remaining, None)
            elif flag != "-c++":
                kept.append(self.table.portable(flag))
        self.table.lists["swigflags"] = kept
        self.include_dirs += [flag[2:] for flag in flags if flag.startswith("-I")]

    def add_generated_headers(self) -> None:
        if not self.generated.has_any():
            return
        for include in includes.reached_from(self.inputs, self.include_dirs, self.report):
            directory = self.generated.include_dir(include) if self.generated.holds(include.path) else None
            if directory:
                self.table.lists["include-dirs"].append(directory)


def language_of(compile_: Compile, writes_cxx: bool) -> str:
    path = compile_.source
    if path.endswith(".cu") or compile_.compiler == "nvcc":
        return "cuda"
    if path.endswith(GENERATOR_SUFFIXES):
        return "c++" if writes_cxx else "c"
    return "c++" if path.endswith(CXX_SUFFIXES) or CXX_COMPILER.fullmatch(compile_.compiler or "") else "c"
