"""Recognises the directories that xbuild supplies, by itself or through `uses`."""

from __future__ import annotations

import os
import sys
import sysconfig
from pathlib import Path

from .gpu import USUAL_TOOLKIT
from .report import Report

# Each package that `uses` knows, by its directory in site-packages.
KNOWN_PACKAGES = {
    "jaxlib": "jax",
    "mpi4py": "mpi4py",
    "nanobind": "nanobind",
    "numpy": "numpy",
    "pybind11": "pybind11",
    "tensorflow": "tensorflow",
    "torch": "torch",
}


def installed_package(path: str, report: Report) -> str | None:
    """The top-level package that `path` lies in, if it is not the project's. It need not have been imported."""
    if report.relative(path) is not None:
        return None
    for spelling in (Path(os.path.abspath(path)), Path(path).resolve()):
        for parent in spelling.parents:
            is_site = parent.name in ("site-packages", "dist-packages") or str(parent) in sys.path
            if is_site:
                return spelling.relative_to(parent).parts[0]
    return None


def use_for(path: str, report: Report) -> str | None:
    """The name in `uses` that stands for the package around `path`. The package becomes a build requirement."""
    package = installed_package(path, report)
    if package in KNOWN_PACKAGES:
        report.requires.append(KNOWN_PACKAGES[package])
        return KNOWN_PACKAGES[package]
    # Looking in __dict__ keeps a lazy module from loading.
    if package and "get_include" in getattr(sys.modules.get(package), "__dict__", {}):
        report.requires.append(package)
        return f"python:{package}"
    return None


def is_searched_anyway(directory: str, report: Report) -> bool:
    """Whether `directory` is Python's, the CUDA toolkit's, or one that compilers and linkers search by default."""
    path = Path(os.path.abspath(directory))
    python = [*sysconfig.get_paths().values(), *map(sysconfig.get_config_var, ("LIBDIR", "LIBPL", "INCLUDEDIR"))]
    python += [f"{prefix}/{name}" for prefix in (sys.prefix, sys.exec_prefix) for name in ("include", "lib")]
    system = [
        f"{prefix}/{name}"
        for prefix in ("", "/usr", "/usr/local")
        for kind in ("include", "lib", "lib64")
        for name in (kind, f"{kind}/{sysconfig.get_config_var('MULTIARCH')}")
    ]
    if str(path) in python + system or installed_package(directory, report) == "nvidia":
        return True
    if USUAL_TOOLKIT.match(str(path)):
        return True
    # The system's own directories hold much besides a toolkit.
    return any((parent / "bin/nvcc").exists() for parent in path.parents if parent not in (Path("/usr"), Path("/")))
