"""Records the commands that would compile and link extensions, in place of running them.

A custom build_ext may swap the compiler or change flags file by file, so only the commands tell what it builds.
"""

from __future__ import annotations

import os
import shlex
import subprocess
import sysconfig
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Iterator

# Where setuptools gets the words that all commands of a kind begin with.
PYTHON_SETTINGS = ("CC", "CXX", "CFLAGS", "CCSHARED", "LDSHARED", "LDCXXSHARED")
USER_SETTINGS = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LDSHARED", "LDCXXSHARED")
COMPILE_ONLY_FLAGS = ("-c", "-dc", "--compile", "--device-c")


@dataclass
class Compile:
    """What the project chose for one source. Python's and the user's own settings are left out."""

    source: str
    flags: list[str]
    compiler: str | None = None
    """The program's name, unless it is the usual one."""


@dataclass
class Link:
    """What one binary is made of."""

    compiles: list[Compile]
    flags: list[str]
    swig_flags: list[str] = field(default_factory=list)


class Recorder:
    """Must be made before the script runs, which may change the variables that it reads."""

    def __init__(self) -> None:
        values = [sysconfig.get_config_var(name) for name in PYTHON_SETTINGS]
        values += [os.environ.get(name) for name in USER_SETTINGS]
        self.usual_words = {word for value in values for word in shlex.split(value or "")}
        self.links: dict[str, Link] = {}
        """Each object, archive and binary that would have been written, by its absolute path."""
        self.interfaces: dict[str, tuple[str, list[str]]] = {}
        """SWIG's input and flags, by the absolute path of the wrapper that it would have written."""

    @contextmanager
    def recording(self, is_source: Callable[[str], bool]) -> Iterator[None]:
        """Records the commands that build on the sources. Others, such as a test of the compiler, are run."""
        module: Any = subprocess
        real_popen = module.Popen
        recorder = self

        class Popen(real_popen):  # type: ignore[misc, valid-type]
            def __new__(cls, args: Any, *_more: Any, **_keywords: Any) -> Any:
                is_recorded = recorder.record(words_of(args), is_source)
                return Succeeded(args) if is_recorded else super().__new__(cls)

        module.Popen = Popen
        try:
            yield
        finally:
            module.Popen = real_popen

    def record(self, words: list[str], is_source: Callable[[str], bool]) -> bool:
        """Records a command and creates its output empty, if it is one of the build's."""
        output, arguments = split_output(words)
        if output is None:
            return False
        files = [word for word in arguments if not word.startswith("-")]
        inputs = [word for word in files if os.path.abspath(word) in self.links]
        others = [word for word in files if word not in inputs]
        sources = [word for word in others if os.path.abspath(word) in self.interfaces or is_source(word)]
        flags = [word for word in arguments if word not in sources and word not in inputs]
        program = None if words[0] in self.usual_words else os.path.basename(words[0])

        if sources and "-python" in flags:
            self.interfaces[os.path.abspath(output)] = (sources[0], [flag for flag in flags if flag != "-python"])
            return True
        if not inputs and not (sources and any(flag in ("-shared", *COMPILE_ONLY_FLAGS) for flag in flags)):
            return False

        link = Link([], [])
        if sources:
            own_flags = self.own_compile_flags(flags)
            link.compiles += [Compile(source, own_flags, program) for source in sources]
        for path in inputs:
            link.compiles += self.links[os.path.abspath(path)].compiles
        if not any(flag in COMPILE_ONLY_FLAGS for flag in flags):
            link.flags = self.own_link_flags(flags, link.compiles)
        self.links[os.path.abspath(output)] = link
        Path(output).parent.mkdir(parents=True, exist_ok=True)
        Path(output).touch()
        return True

    def own_compile_flags(self, flags: list[str]) -> list[str]:
        """The usual words stand before `-c`. The same word after it is the project's choice."""
        end = next((index for index, flag in enumerate(flags) if flag in COMPILE_ONLY_FLAGS), len(flags))
        own = [flag for flag in flags[:end] if flag not in self.usual_words] + flags[end + 1 :]
        if "-dc" in flags or "--device-c" in flags:
            own.append("-rdc=true")
        return [flag for flag in own if flag != "-shared"]

    def own_link_flags(self, flags: list[str], compiles: list[Compile]) -> list[str]:
        """setuptools repeats $CFLAGS in the link, where these kinds of flag mean nothing."""
        repeated = {
            flag
            for compile_ in compiles
            for flag in compile_.flags
            if flag.startswith(("-D", "-U", "-I", "-O", "-std=", "-W")) and not flag.startswith("-Wl,")
        }
        start = next((index for index, flag in enumerate(flags) if flag not in self.usual_words), len(flags))
        return [
            flag
            for flag in flags[start:]
            if flag not in repeated and flag != "-shared" and (flag.startswith("-l") or flag not in self.usual_words)
        ]

    def finished(self, output: str) -> Link:
        """The link that makes `output`, with SWIG's inputs in place of its wrappers."""
        link = self.links[output]
        finished = Link([], link.flags)
        for compile_ in link.compiles:
            source, swig_flags = self.interfaces.get(os.path.abspath(compile_.source), (compile_.source, []))
            finished.compiles.append(Compile(source, compile_.flags, compile_.compiler))
            finished.swig_flags = swig_flags or finished.swig_flags
        return finished


class Succeeded:
    """Stands in for the process of a recorded command."""

    returncode = 0

    def __init__(self, args: Any) -> None:
        self.args = args

    def __enter__(self) -> Succeeded:
        return self

    def __exit__(self, *_details: Any) -> None:
        pass

    def wait(self, timeout: float | None = None) -> int:
        return 0

    def poll(self) -> int:
        return 0

    def communicate(self, *_args: Any, **_keywords: Any) -> tuple[bytes, bytes]:
        return b"", b""


def words_of(command: Any) -> list[str]:
    """The words of a command as `subprocess` takes it, looking through any `sh -c`."""
    if isinstance(command, (str, bytes, os.PathLike)):
        try:
            return shlex.split(os.fsdecode(command))
        except ValueError:
            return []
    words = [os.fsdecode(word) for word in command]
    is_shell = len(words) == 3 and words[0].endswith("sh") and words[1] == "-c"
    return words_of(words[2]) if is_shell else words


def split_output(words: list[str]) -> tuple[str | None, list[str]]:
    """The file after `-o`, and the other arguments."""
    if "-o" not in words[1:-1]:
        return None, []
    index = words.index("-o", 1)
    return words[index + 1], words[1:index] + words[index + 2 :]
