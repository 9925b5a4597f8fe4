"""Sorts nvcc's flags into the manifest's keys."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from .report import Report, distinct

if TYPE_CHECKING:
    from .flags import CompiledTable


def add_flags(table: CompiledTable, flags: list[str]) -> None:
    remaining = iter(flags)
    for flag in remaining:
        if flag.startswith("-std="):
            table.standards["c++"] = flag[len("-std=") :]
        elif flag in ("-rdc=true", "--relocatable-device-code=true"):
            table.rdc = True
        elif re.match(r"-gencode|--generate-code|-arch|--gpu-architecture", flag):
            holds_value = re.search(r"[\d=]", flag)
            add_architectures(flag if holds_value else next(remaining, ""), table.report)
        else:
            table.lists["nvccflags"].append(table.portable(flag))


def add_architectures(value: str, report: Report) -> None:
    """Adds the architectures in the value of a -gencode or an -arch to the project's list."""
    archs = report.tool.setdefault("cuda", {}).setdefault("archs", [])
    archs += re.findall(r"\b(?:native|all-major|all)$", value)
    for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d[af]?)", value.rpartition("code=")[2]):
        # -arch gives PTX along with the machine code.
        has_ptx = kind == "compute" or "code=" not in value
        archs.append(f"{major}.{minor}+PTX" if has_ptx else f"{major}.{minor}")
    archs[:] = [arch for arch in distinct(archs) if f"{arch}+PTX" not in archs]
