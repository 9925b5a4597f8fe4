"""Shows the project another computer of the same kind, with another size, name, user and compiler."""

from __future__ import annotations

import getpass
import os
import platform
import re
import shlex
import socket
import subprocess
import sysconfig
from typing import Any, Callable

from .callers import Callers
from .reads import Reads
from .request import Request

NAMES_A_COMPILER = re.compile(r"""["'][^"'\s]*\b(clang|gcc|g\+\+)[^"'\s]*["']""", re.I)
# The drivers for C and C++ of each family of compilers, and the first line of their `--version`.
GCC = ("gcc", "g++", "gcc (GCC) 14.2.0")
CLANG = ("clang", "clang++", "clang version 18.1.8")


def disguise_host(request: Request, callers: Callers, reads: Reads) -> None:
    def answer(other: Callable[[Any], Any]) -> Callable[..., Any]:
        def give(real: Any, *_: Any) -> Any:
            reads.host_facts.append(callers.line_behind_libraries() or "setup.py")
            return other(real) if request.doubt == "other-host" else real

        return give

    def other_name(real: str) -> str:
        return f"other-{real}"

    facts: list[tuple[Any, str, Callable[[Any], Any]]] = [
        (os, "cpu_count", other_count),
        (os, "process_cpu_count", other_count),
        (os, "sched_getaffinity", lambda real: set(range(other_count(len(real))))),
        (os, "sysconf", lambda real: real * 16),
        (os, "getlogin", other_name),
        (getpass, "getuser", other_name),
        (socket, "gethostname", other_name),
        (platform, "node", other_name),
        (platform, "release", lambda _: "3.10.0"),
    ]
    for module, name, other in facts:
        if hasattr(module, name):
            callers.disguise_function(module, name, answer(other))
    if request.doubt == "other-compiler":
        rename_compiler(request, callers)


def other_count(processors: int) -> int:
    """A count on the other side of any likely threshold."""
    return 1 if processors > 8 else 256


def rename_compiler(request: Request, callers: Callers) -> None:
    """Has gcc pass for clang, or clang for gcc."""
    real = {name: os.environ.get(name) or sysconfig.get_config_var(name) for name in ("CC", "CXX")}
    version = subprocess.run([*shlex.split(real["CC"]), "--version"], capture_output=True, check=False).stdout
    *drivers, banner = GCC if b"clang" in version else CLANG
    for (variable, command), name in zip(real.items(), drivers):
        driver = request.scratch / name
        driver.write_text(f'#!/bin/sh\ncase $1 in --version|-v) echo "{banner}"; exit;; esac\nexec {command} "$@"\n')
        driver.chmod(0o755)
        os.environ[variable] = str(driver)

    def config_variable(value: Any, name: str = "") -> Any:
        return os.environ[name] if name in real else value

    callers.disguise_function(sysconfig, "get_config_var", config_variable)
    callers.disguise_function(platform, "python_compiler", lambda _: banner.replace("clang", "Clang"))
