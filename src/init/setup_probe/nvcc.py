"""Sorts nvcc's flags into the manifest's keys, and decides which GPU architectures are the whole wheel's."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

from .report import Report, distinct

if TYPE_CHECKING:
    from .flags import CompiledTable

# The short name of each option that is looked into, by its long one. All take a value.
OPTIONS = {
    "--generate-code": "-gencode",
    "--gpu-architecture": "-arch",
    "--gpu-code": "-code",
    "--relocatable-device-code": "-rdc",
    "--std": "-std",
    "--threads": "-t",
}
# torch follows this for an extension that names no architectures, so a script may set it.
TORCH_ARCHS_VARIABLE = "TORCH_CUDA_ARCH_LIST"
USERS_TORCH_ARCHS = os.environ.get(TORCH_ARCHS_VARIABLE, "")
ARCHITECTURE = re.compile(r"(sm|compute|lto)_(\d+)(\d[af]?)\b")


def add_flags(table: CompiledTable, flags: list[str]) -> None:
    """The architectures go under `archs`, until `share_architectures` finds their place."""
    archs = table.lists.setdefault("archs", [])
    values: dict[str, list[str]] = {option: [] for option in OPTIONS.values()}
    remaining = iter(flags)
    for flag in remaining:
        name, has_value, value = re.sub(r"^-t(?=\d)", "-t=", flag).partition("=")
        option = OPTIONS.get(name, name)
        if option in values:
            values[option].append(value if has_value else next(remaining, ""))
        elif flag in ("-dc", "--device-c"):
            table.rdc = True
        elif flag != "-O3":
            table.lists["nvccflags"].append(table.portable(flag))

    # `-t` is dropped, since xbuild gives nvcc the threads that the job limit has left.
    table.rdc |= values["-rdc"][-1:] == ["true"]
    table.standards.update(("c++", standard) for standard in values["-std"])
    codes = [value.rpartition("code=")[2] for value in values["-gencode"]] + values["-code"]
    if not values["-code"]:
        # By itself, -arch gives PTX along with the machine code.
        codes += [f"{value},{value.replace('sm_', 'compute_')}" for value in values["-arch"]]
        archs += [value for value in values["-arch"] if value in ("native", "all", "all-major")]
    for kind, major, minor in ARCHITECTURE.findall(",".join(codes)):
        archs.append(f"{major}.{minor}+PTX" if kind == "compute" else f"{major}.{minor}")
        if kind == "lto" and "-dlto" not in table.lists["nvccflags"]:
            table.lists["nvccflags"].append("-dlto")
    archs[:] = [arch for arch in distinct(archs) if f"{arch}+PTX" not in archs]


def share_architectures(report: Report) -> None:
    """Makes the most common list the wheel's, unless some target names none, and so has to follow the user's."""
    tables = [table for kind in ("library", "extension") for table in report.tool.get(kind, [])]
    lists = [(table, table.pop("archs", [])) for table in tables]
    lists = [(table, archs) for table, archs in lists if cuda_sources(table)]
    named = [archs for _, archs in lists]
    of_wheel = max(named, key=lambda archs: (named.count(archs), len(archs))) if named and all(named) else None
    of_script = os.environ.get(TORCH_ARCHS_VARIABLE, "")
    if of_script != USERS_TORCH_ARCHS and any("torch" in table.get("uses", []) and not it for table, it in lists):
        of_wheel = of_script.replace(";", " ").split()
    if of_wheel:
        report.tool.setdefault("cuda", {})["archs"] = of_wheel

    for table, archs in lists:
        # A kernel for `sm_90a` alone compiles for nothing else, whatever --cuda-archs asks for.
        is_specific = all(re.match(r"[\d.]+[af]", arch) for arch in archs)
        if archs and (archs != of_wheel or is_specific):
            for glob in cuda_sources(table):
                table.setdefault("files", {}).setdefault(glob, {})["archs"] = archs


def cuda_sources(table: dict[str, Any]) -> list[str]:
    """The globs for `files` that select what nvcc compiles."""
    by_suffix = ["*.cu"] if any(source.endswith(".cu") for source in table.get("sources", [])) else []
    return by_suffix + [glob for glob, keys in table.get("files", {}).items() if keys.get("language") == "cuda"]
