"""Notices when the project looks for a file, a program or a library on this machine, and falsifies the result."""

from __future__ import annotations

import ctypes.util
import os
import shutil
from pathlib import Path
from typing import Any

from .callers import Callers
from .gpu import GPU_PROGRAMS, USUAL_TOOLKIT
from .reads import Reads
from .request import Request


def disguise_lookups(request: Request, callers: Callers, reads: Reads) -> None:
    def is_of_machine(path: str) -> bool:
        # `gpu` answers for CUDA.
        is_of_cuda = USUAL_TOOLKIT.match(path) or os.path.basename(path) in GPU_PROGRAMS
        return not is_of_cuda and not path.startswith(str(request.scratch))

    def doubted(real: Any, found: Any, missing: Any) -> Any:
        reads.lookups.append(callers.line() or "setup.py")
        if request.doubt == "nothing-found":
            return missing
        return real or found if request.doubt == "all-found" else real

    def exists(real: bool, path: Any = None, *_: Any) -> Any:
        text = os.fspath(path) if isinstance(path, (str, Path)) else ""
        return doubted(real, True, False) if os.path.isabs(text) and is_of_machine(text) else real

    def which(real: str | None, name: Any = "", *_: Any) -> Any:
        return doubted(real, name, None) if is_of_machine(os.fsdecode(name)) else real

    for name in ("exists", "isfile", "isdir"):
        callers.disguise_function(os.path, name, exists)
    for name in ("exists", "is_file", "is_dir"):
        callers.disguise_function(Path, name, exists)
    callers.disguise_function(shutil, "which", which)
    callers.disguise_function(ctypes.util, "find_library", which)
