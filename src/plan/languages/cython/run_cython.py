"""Runs Cython, and writes the files that it read to a JSON list: `run_cython.py LIST ARGUMENT...`.

Cython's own `--depfile` comes from regular expressions, which miss `from package cimport module` among others.
"""

from __future__ import annotations

import json
import os
import runpy
import sys
from typing import Any

read: set[str] = set()
written: set[str] = set()


def note(event: str, details: tuple[Any, ...]) -> None:
    if event == "open" and not isinstance(details[0], int):
        is_import = sys._getframe(1).f_code.co_filename.startswith("<frozen importlib")
        if not is_import:
            path = os.path.join(os.getcwd(), os.fsdecode(details[0]))
            (written if details[2] & (os.O_WRONLY | os.O_RDWR) else read).add(path)


with open(sys.argv.pop(1), "w") as listing:
    sys.addaudithook(note)
    try:
        runpy.run_module("cython", run_name="__main__", alter_sys=True)
    finally:
        json.dump(sorted(read - written), listing)
