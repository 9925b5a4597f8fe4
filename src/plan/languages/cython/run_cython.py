"""Runs Cython, and writes the files that it read to a JSON list: `run_cython.py LIST ARGUMENT...`.

Cython's own `--depfile` comes from regular expressions, which miss `from package cimport module` among others. The
declarations and packages that it looked for go to a second list, `LIST.sought`.
"""

from __future__ import annotations

import json
import os
import runpy
import sys
from typing import Any

read: set[str] = set()
written: set[str] = set()
sought: set[str] = set()
real_stat = os.stat


def note(event: str, details: tuple[Any, ...]) -> None:
    if event == "open" and not isinstance(details[0], int):
        is_import = sys._getframe(1).f_code.co_filename.startswith("<frozen importlib")
        if not is_import:
            path = os.path.join(os.getcwd(), os.fsdecode(details[0]))
            (written if details[2] & (os.O_WRONLY | os.O_RDWR) else read).add(path)


def noting_stat(path: Any, **options: Any) -> os.stat_result:
    """Stands in for `os.stat`, which raises no audit event."""
    if isinstance(path, str) and path.endswith((".pxd", ".pxi", "__init__.py")):
        sought.add(os.path.abspath(path))
    return real_stat(path, **options)


list_path = sys.argv.pop(1)
with open(list_path, "w") as listing, open(f"{list_path}.sought", "w") as sought_listing:
    sys.addaudithook(note)
    os.stat = noting_stat
    try:
        runpy.run_module("cython", run_name="__main__", alter_sys=True)
    finally:
        json.dump(sorted(sought), sought_listing)
        json.dump(sorted(read - written), listing)
