"""The `proto` tables for the script's runs of protoc."""

from __future__ import annotations

import os
import re
import sys
from dataclasses import dataclass
from typing import Any, Callable

from .changes import RUN_EVENT, Changes, Run
from .globs import as_globs
from .includes import Include
from .report import Report, distinct, literal

OUTPUT = re.compile(r"(.*?)((?:\.grpc)?\.pb\.(?:h|cc)|_pb2(?:_grpc)?\.py)")
OPTION = re.compile(r"(-I|--proto_path=|--\w+_out=)(.*)")


@dataclass
class Proto:
    """A `.proto` file that protoc was given."""

    path: str
    root: str
    """The directory that its name is counted from."""
    roots: list[str]
    """All the project's directories that its imports are searched in."""
    output_dirs: list[str]
    """Absolute."""
    run: Run

    @property
    def stem(self) -> str:
        return os.path.relpath(self.path, self.root)[: -len(".proto")]


class Protos:
    """Each `add_` method tells whether protoc made the file, and then adds to the table what generates it."""

    def __init__(self, changes: Changes, report: Report) -> None:
        self.changes = changes
        self.report = report
        self.tables: dict[str, dict[str, Any]] = {}
        """By their `root`."""

    def add_source(self, path: str) -> str | None:
        """Returns the name for `uses`."""
        proto = self.proto_for(path)
        if proto is None:
            return None
        table = self.table_for(proto)
        table.setdefault("cpp", "")
        if path.endswith(".grpc.pb.cc"):
            add_grpc(table, "cpp")
        name: str = table.setdefault("name", "protos" + (str(len(self.tables)) if len(self.tables) > 1 else ""))
        return name

    def add_header(self, include: Include) -> bool:
        proto = self.proto_for(include.path)
        if proto is None:
            return False
        table = self.table_for(proto)
        name = proto.stem + (".grpc.pb.h" if include.name.endswith(".grpc.pb.h") else ".pb.h")
        if include.name.endswith(f"/{name}"):
            table["cpp"] = literal(include.name[: -len(name) - 1])
        table.setdefault("cpp", "")
        return True

    def add_module(self, member: str, path: str) -> bool:
        proto = self.proto_for(path)
        if proto is None or not member.endswith(".py"):
            return False
        table = self.table_for(proto)
        depth = proto.stem.count("/") + 1
        table["python"] = ".".join(member.split("/")[:-depth])
        if member.endswith("_pb2_grpc.py"):
            add_grpc(table, "python")
        return True

    def proto_for(self, path: str) -> Proto | None:
        output = OUTPUT.fullmatch(self.changes.first_name(path))
        if output is None:
            return None
        for run in self.changes.runs:
            for proto in protos_of(run, self.report):
                if any(output[1] == os.path.join(parent, proto.stem) for parent in proto.output_dirs):
                    return proto
        return None

    def table_for(self, proto: Proto) -> dict[str, Any]:
        if proto.root not in self.tables:
            roots = [literal(root) for root in proto.roots]
            root = {} if roots == ["."] else {"root": roots[0] if len(roots) == 1 else roots}
            self.tables[proto.root] = {**root, "sources": []}
            self.report.tool.setdefault("proto", []).append(self.tables[proto.root])
        table = self.tables[proto.root]
        table["sources"].append(proto.path)
        self.report.converted_programs.append(os.path.basename(proto.run.words[0]))
        return table

    def finish(self) -> None:
        """Spells the `sources`, now that all are known."""
        for table in self.tables.values():
            table["sources"] = as_globs(distinct(table["sources"]), self.report)


def add_grpc(table: dict[str, Any], language: str) -> None:
    table["grpc"] = language if table.get("grpc", language) == language else True


def protos_of(run: Run, report: Report) -> list[Proto]:
    """The project's files that `run` compiles, if it is one of protoc."""
    if not any("protoc" in word for word in run.words[:3]):
        return []
    roots: list[str] = []
    output_dirs: list[str] = []
    files = []
    words = iter(run.words[1:])
    for word in words:
        option = OPTION.fullmatch(f"{word}=" if re.fullmatch(r"--proto_path|--\w+_out", word) else word)
        if option:
            value = (option[2] or next(words, "")).lstrip("=")
            directory = os.path.normpath(os.path.join(run.directory, value.rpartition(":")[2]))
            (output_dirs if option[1].endswith("_out=") else roots).append(directory)
        elif word.endswith(".proto"):
            files.append(word)

    protos = []
    for file in files:
        candidates = [os.path.normpath(os.path.join(parent, file)) for parent in [run.directory, *roots]]
        path = next(filter(os.path.isfile, candidates), "")
        root = next((root for root in roots or [run.directory] if path.startswith(f"{root}/")), None)
        relative_path = report.relative(path)
        relative_root = root and report.relative(root)
        if relative_path and relative_root:
            own_roots = distinct(filter(None, map(report.relative, roots or [run.directory])))
            protos.append(Proto(relative_path, relative_root, own_roots, output_dirs, run))
    return protos


def patch_grpc_tools(module: Any) -> None:
    """grpcio-tools has a protoc that runs inside Python."""
    main = module.main

    def announced(words: list[str]) -> Any:
        sys.audit(RUN_EVENT, ["protoc", *map(str, words[1:])])
        return main(words)

    module.main = announced


# The patch for each module, by its name.
PATCHES: dict[str, Callable[[Any], None]] = {"grpc_tools.protoc": patch_grpc_tools}
