"""Follows the `#include` lines of sources through the project, with no condition evaluated."""

from __future__ import annotations

import os
import re
import subprocess
import sysconfig
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Iterable

from .report import Report

# Includes of C and of SWIG, and the headers that Cython code declares.
INCLUDE = re.compile(r"""^\s*(?:[#%]\s*include|cdef\s+extern\s+from)\s*["'<]+([^"'<>\n]+)""", re.M)
MODULE_DEFINITION = re.compile(r"PyInit_|PyMODINIT_FUNC|PyModuleDef|\b(PYBIND11|NB|BOOST_PYTHON)_(MODULE|PLUGIN)\b")
# Another library's macro, such as `DEMO_MODULE(name)`, may define one too.
MODULE_HINT = re.compile(rf"{MODULE_DEFINITION.pattern}|\b[A-Z]\w*_MODULE\w*\s*\(")


@dataclass(frozen=True)
class Include:
    name: str
    """As the line spells it."""
    path: str
    """The file that it finds, from the project's directory."""


@lru_cache(maxsize=None)
def text_of(path: str) -> str:
    return Path(path).read_text("utf-8", "replace") if os.path.isfile(path) else ""


@lru_cache(maxsize=None)
def names_included_by(path: str) -> list[str]:
    return INCLUDE.findall(text_of(path))


def reached_from(sources: Iterable[str], include_dirs: list[str], report: Report) -> list[Include]:
    """The project's files that `sources` include, directly or not."""
    found: dict[Include, None] = {}
    waiting = list(sources)
    seen = set(waiting)
    while waiting:
        includer = waiting.pop()
        for name in names_included_by(includer):
            candidates = (os.path.join(directory, name) for directory in [os.path.dirname(includer), *include_dirs])
            file = next(filter(os.path.isfile, candidates), None)
            path = file and report.relative(file)
            if path:
                found[Include(name, path)] = None
            if path and path not in seen:
                seen.add(path)
                waiting.append(path)
    return list(found)


def defines_module(sources: list[str], include_dirs: list[str], macros: list[str], report: Report) -> bool:
    """Whether C sources may define a function for Python to import them by. If not, they are for ctypes or cffi.

    Where their text leaves a doubt, the preprocessor decides: such a library often has a dummy module for Windows.
    """
    if not all(map(os.path.isfile, sources)) or any(MODULE_DEFINITION.search(text_of(path)) for path in sources):
        return True
    flags = (*macros, *(f"-I{directory}" for directory in [*include_dirs, sysconfig.get_path("include")]))
    for source in sources:
        headers = [include.path for include in reached_from([source], include_dirs, report)]
        doubtful = [path for path in [source, *headers] if MODULE_HINT.search(text_of(path))]
        # A header that stands by itself answers for all the sources that include it, which saves most runs.
        if any(may_hold_module(path, flags) for path in doubtful) and may_hold_module(source, flags):
            return True
    return False


@lru_cache(maxsize=None)
def may_hold_module(path: str, flags: tuple[str, ...]) -> bool:
    try:
        done = subprocess.run(["cc", "-E", "-dD", *flags, "-xc", path], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return True
    return b"PyMODINIT_FUNC" in done.stdout or b"PyInit_" in done.stdout
