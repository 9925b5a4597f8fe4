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

NAMES_A_COMPILER = re.compile(r"""^[^#\n]*["'][^"'\n]{0,12}\b(clang|gcc|g\+\+)[^"'\n]{0,12}["']""", re.I | re.M)
# The drivers for C and C++ of each family of compilers, and the first line of their `--version`.
GCC = ("gcc", "g++", "gcc (GCC) 14.2.0")
CLANG = ("clang", "clang++", "Apple clang version 16.0.0")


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
    if request.doubt == "other-host":
        os.environ["USER"] = other_name(os.environ.get("USER", ""))
    if request.doubt == "other-compiler":
        rename_compiler(request, callers)


def other_count(processors: int) -> int:
    """A count on the other side of any likely threshold."""
    return 1 if processors > 8 else 256


def rename_compiler(request: Request, callers: Callers) -> None:
    """Has gcc pass for clang, or clang for gcc."""
    config = sysconfig.get_config_vars()
    real = {name: os.environ.get(name) or config[name] for name in ("CC", "CXX")}
    version = subprocess.run([*shlex.split(real["CC"]), "--version"], capture_output=True, check=False).stdout
    *drivers, banner = GCC if b"clang" in version else CLANG
    directory = request.scratch / "compilers"
    directory.mkdir()
    for (variable, command), names in zip(real.items(), zip(drivers, ("cc", "c++"))):
        for name in names:
            lines = [
                "#!/bin/sh",
                f'case $1 in --version|-v) echo "{banner}"; exit;; esac',
                f'PATH={shlex.quote(os.environ["PATH"])} exec {command} "$@"',
            ]
            (directory / name).write_text("\n".join(lines))
            (directory / name).chmod(0o755)
        os.environ[variable] = config[variable] = names[0]
    os.environ["PATH"] = os.pathsep.join([str(directory), os.environ["PATH"]])
    callers.disguise_function(platform, "python_compiler", lambda _: banner.replace("clang", "Clang"))
