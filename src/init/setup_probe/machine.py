"""Shows the project another system, processor or version of Python, and notices whether it looks."""

from __future__ import annotations

import functools
import importlib
import os
import platform
import re
import sys
import sysconfig
from pathlib import Path
from typing import Any, Callable, Iterator

from .callers import Callers
from .reads import Reads
from .request import Request

MACOS_VERSION = "14.0"
# This is settled on import, before the version is disguised.
UNAME_HAS_PROCESSOR = sys.version_info < (3, 9)
# The variables of sysconfig that spell out the system and the processor.
TRIPLE_VARIABLES = ("HOST_GNU_TYPE", "BUILD_GNU_TYPE", "MULTIARCH")
MENTIONS_PYTHON_VERSION = re.compile(r"version_info|python_?version|py_?ver|hexversion|minor", re.I)


class Machine:
    """The system and the processor that the project is told of."""

    def __init__(self, request: Request, callers: Callers, reads: Reads) -> None:
        self.callers = callers
        self.reads = reads
        self.real_arch = "aarch64" if platform.machine() == "arm64" else platform.machine()
        self.is_real = not request.os and not request.arch
        self.is_macos = request.os == "macos" if request.os else sys.platform == "darwin"
        self.arch = request.arch or self.real_arch
        self.system = "Darwin" if self.is_macos else "Linux"
        self.processor = "arm64" if self.is_macos and self.arch == "aarch64" else self.arch

    def answer(self, value: Any, *, os: bool = False, arch: bool = False) -> Callable[..., Any]:
        """An answer that gives `value` under a disguise, and tells of these facts."""

        def give(real: Any, *_: Any) -> Any:
            # The name of an Arm processor depends on the system.
            self.reads.os |= os or (arch and self.arch == "aarch64")
            self.reads.arch |= arch
            return real if self.is_real else value

        return give

    def disguise(self) -> None:
        replace = self.callers.disguise_function
        self.callers.disguise_attribute(sys, "platform", self.answer(self.system.lower(), os=True))
        replace(platform, "system", self.answer(self.system, os=True))
        replace(platform, "machine", self.answer(self.processor, arch=True))
        on_macos = "arm" if self.arch == "aarch64" else "i386"
        replace(platform, "processor", self.answer(on_macos if self.is_macos else self.arch, os=True, arch=True))
        mac_version = (MACOS_VERSION, ("", "", ""), self.processor) if self.is_macos else ("", ("", "", ""), "")
        replace(platform, "mac_ver", self.answer(mac_version, os=True))
        replace(platform, "libc_ver", self.answer(("", "") if self.is_macos else ("glibc", "2.28"), os=True))
        description = f"macOS-{MACOS_VERSION}" if self.is_macos else "Linux-6.1"
        replace(platform, "platform", self.answer(f"{description}-{self.processor}", os=True, arch=True))
        replace(platform, "uname", self.uname)
        replace(os, "uname", self.uname)

        tag = f"macosx-{MACOS_VERSION}-{self.processor}" if self.is_macos else f"linux-{self.arch}"
        self.platform_tag = self.answer(tag, os=True, arch=True)
        replace(sysconfig, "get_platform", self.platform_tag)
        replace(sysconfig, "get_config_var", self.config_variable)

    def disguise_distutils(self) -> None:
        """Disguises what can be imported only after setuptools."""
        self.callers.disguise_function(importlib.import_module("distutils.util"), "get_platform", self.platform_tag)
        config = importlib.import_module("distutils.sysconfig")
        self.callers.disguise_function(config, "get_config_var", self.config_variable)
        command: Any = importlib.import_module("distutils.command.build_ext").build_ext
        command.plat_name = self.callers.disguised_property("plat_name", self.platform_tag)

    def uname(self, real: Any) -> Any:
        self.reads.os = self.reads.arch = True
        if self.is_real:
            return real
        fields = (self.system, real[1], real[2], real[3], self.processor)
        if isinstance(real, os.uname_result):
            return os.uname_result(fields)
        return type(real)(*fields, *([self.processor] if UNAME_HAS_PROCESSOR else []))

    def config_variable(self, real: Any, name: str = "") -> Any:
        if name in TRIPLE_VARIABLES:
            triple = f"{self.arch}-apple-darwin" if self.is_macos else f"{self.arch}-linux-gnu"
            return self.answer(triple, os=True, arch=True)(real)
        if name == "MACHDEP":
            return self.answer(self.system.lower(), os=True)(real)
        if name == "MACOSX_DEPLOYMENT_TARGET":
            return self.answer("11.0" if self.is_macos else real, os=True)(real)
        return real

    def output_of_uname(self, options: list[str]) -> str | None:
        """What the program `uname` prints with these options. None if that is what it really prints."""
        letters = "".join(option.lstrip("-")[:1] if option[:2] == "--" else option[1:] for option in options) or "s"
        tells_os = bool(set(letters) & set("aksor"))
        tells_arch = bool(set(letters) & set("ampi"))
        words = [*([self.system] if tells_os else []), *([self.processor] if tells_arch else [])]
        output: str | None = self.answer(" ".join(words) + "\n" if words else None, os=tells_os, arch=tells_arch)(None)
        return output


class VersionInfo(tuple):  # type: ignore[type-arg]
    """A `sys.version_info` that tells when more than its major version is used."""

    notice: Callable[[], None]

    def __getitem__(self, index: Any) -> Any:
        if index not in (0, slice(None, 1), slice(0, 1)):
            self.notice()
        return super().__getitem__(index)

    def __iter__(self) -> Iterator[Any]:
        self.notice()
        return super().__iter__()

    def __getattr__(self, name: str) -> Any:
        fields = ("major", "minor", "micro", "releaselevel", "serial")
        if name not in fields:
            raise AttributeError(name)
        return self[fields.index(name)]

    def compare(self, other: Any, operator: str) -> Any:
        # Every Python that xbuild builds for is later than 3.7.
        if not (isinstance(other, tuple) and tuple(other)[:2] < (3, 8)):
            self.notice()
        return getattr(tuple, operator)(self, other)

    __lt__ = functools.partialmethod(compare, operator="__lt__")
    __le__ = functools.partialmethod(compare, operator="__le__")
    __gt__ = functools.partialmethod(compare, operator="__gt__")
    __ge__ = functools.partialmethod(compare, operator="__ge__")


def disguise_python(request: Request, callers: Callers, reads: Reads) -> None:
    """Has the project see the requested version of Python."""
    minor = request.python_minor
    files_searched = set()

    def notice() -> None:
        reads.python = True
        frame = callers.frame(())
        if frame and frame.f_code.co_filename not in files_searched:
            files_searched.add(frame.f_code.co_filename)
            reads.python_minors += minors_named_in(Path(frame.f_code.co_filename))

    def answer(value: Any) -> Callable[..., Any]:
        def give(real: Any, *_: Any) -> Any:
            notice()
            return value if minor else real

        return give

    def version_info(real: Any) -> VersionInfo:
        info = VersionInfo((3, minor, 0, "final", 0) if minor else real)
        info.notice = notice
        return info

    def config_variable(real: Any, name: str = "") -> Any:
        dotted = f"3.{minor}"
        values = {"VERSION": dotted, "LDVERSION": dotted, "py_version_short": dotted, "py_version_nodot": f"3{minor}"}
        return answer(values[name])(real) if name in values else real

    callers.disguise_attribute(sys, "version_info", version_info)
    callers.disguise_attribute(sys, "hexversion", answer(0x030000F0 | (minor or 0) << 16))
    callers.disguise_attribute(sys, "version", answer(f"3.{minor}.0 {sys.version.partition(' ')[2]}"))
    callers.disguise_function(platform, "python_version", answer(f"3.{minor}.0"))
    callers.disguise_function(platform, "python_version_tuple", answer(("3", str(minor), "0")))
    callers.disguise_function(sysconfig, "get_python_version", answer(f"3.{minor}"))
    callers.disguise_function(sysconfig, "get_config_var", config_variable)


def minors_named_in(file: Path) -> list[int]:
    """The numbers that `file` may compare the minor version with: 12 for `(3, 12)`, `0x030C0000` or `minor >= 12`."""
    text = file.read_text("utf-8", "replace") if file.is_file() else ""
    numbers = re.findall(r"\(3, *(\d+)", text)
    for line in filter(MENTIONS_PYTHON_VERSION.search, text.splitlines()):
        numbers += re.findall(r"\b\d\d?\b", line)
    return [*map(int, numbers), *(int(digits, 16) for digits in re.findall(r"0x0?3([0-9a-fA-F]{2})\w{4}\b", text))]
