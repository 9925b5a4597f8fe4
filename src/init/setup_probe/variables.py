"""Decides which environment variables the project sees, and finds out what it does with their values."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from . import markers
from .callers import Callers
from .gpu import TOOLKIT_VARIABLES
from .reads import Reads, VariableRead
from .report import Report
from .request import Request

# The variables that xbuild honours too, or that do not choose what is built. The project sees them as they are.
UNREMARKABLE = re.compile(
    r"CC|CXX|CPP|AR|LD|LDSHARED|NVCC|CUDACXX|CUDAHOSTCXX|(C|CXX|CPP|LD|ARCH)FLAGS|MPI(CC|CXX)|PROTOC|SWIG"
    r"|PATH|HOME|PWD|USER|SHELL|TERM|LANG|LC_\w+|TMP(DIR)?|TEMP|XDG_\w+|NO_COLOR|SOURCE_DATE_EPOCH|PYTHON(PATH|HOME)"
    r"|(LD_|DYLD_)?LIBRARY_PATH|CPATH|C(PLUS)?_INCLUDE_PATH|PKG_CONFIG\w*|MACOSX_DEPLOYMENT_TARGET|SDKROOT|GIT_\w+"
    r"|MAX_JOBS|CMAKE_BUILD_PARALLEL_LEVEL|CMAKE_GENERATOR|TORCH_CUDA_ARCH_LIST|CUDAARCHS|(SETUPTOOLS|DISTUTILS)_\w+"
)
MARKER = "xbuildvar"
# The marker for a variable that is named like a version. `MARKED_VERSION` in init/survey/answer.rs is the same.
VERSION_MARKER = "97.98.99"
NUMBER_MARKER = 7340033
# What a script may split a value at, with the filter that does the same. A marker has each of them.
SPLITS = {" ": "split", ":": "split(':')", ",": "split(',')"}


class Spy(str):
    """A variable's value, which records what the project compares it with."""

    read: VariableRead
    callers: Callers
    number: int | None
    is_item = False
    """Whether it is one of the items that the value was split into."""

    def like(self, text: str) -> Spy:
        spy = Spy(text)
        vars(spy).update(vars(self))
        return spy

    def record(self, words: Any, *, is_part: bool = False) -> None:
        # Items that are compared with other than a word are flags or paths, which the script passes on.
        words = [word for word in words if type(word) is str and (word.isidentifier() or not self.is_item)]
        # distutils' strtobool compares on the project's behalf.
        if words and (self.callers.frame() or sys._getframe(2).f_code.co_name == "strtobool"):
            self.read.compared += [word for word in words if word not in self.read.compared]
            self.read.is_searched |= is_part or self.is_item

    def __eq__(self, other: object) -> bool:
        self.record([other])
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        self.record([other])
        return super().__ne__(other)

    def __hash__(self) -> int:
        # A look-up in a set or a dictionary shows no keys, so the constants on the caller's line are taken.
        frame = self.callers.frame()
        if frame:
            self.record(words_on_line(frame))
        return super().__hash__()

    def startswith(self, prefix: Any, *bounds: Any) -> bool:
        self.record(prefix if isinstance(prefix, tuple) else [prefix], is_part=True)
        return super().startswith(prefix, *bounds)

    def endswith(self, suffix: Any, *bounds: Any) -> bool:
        suffixes = suffix if isinstance(suffix, tuple) else [suffix]
        self.record(filter(str.isalnum, suffixes), is_part=True)
        return super().endswith(suffix, *bounds)

    def split(self, *args: Any, **keywords: Any) -> list[Any]:
        items = [self.like(text) for text in super().split(*args, **keywords)]
        for item in items:
            item.is_item = True
        return items

    def __contains__(self, part: Any) -> bool:
        self.record([part] if part.isalnum() else [], is_part=True)
        return super().__contains__(part)

    def lower(self) -> Spy:
        self.read.ignores_case = True
        return self.like(super().lower())

    casefold = lower

    def upper(self) -> Spy:
        self.read.ignores_case = True
        return self.like(super().upper())

    def strip(self, characters: str | None = None) -> Spy:
        return self.like(super().strip(characters))

    def __str__(self) -> str:
        return self

    def __int__(self) -> int:
        # A part of the value, such as one of a version, does not make the variable a number.
        if self.is_item:
            return int(super().__str__())
        self.read.is_number = True
        return self.number or int(super().__str__())

    def __deepcopy__(self, _: Any) -> Spy:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (super().__str__(),)


class WatchedPattern:
    """Passes for a compiled regular expression, and records the variables that it is applied to."""

    __class__ = re.Pattern  # type: ignore[assignment]

    def __init__(self, pattern: re.Pattern[Any]) -> None:
        self.real = pattern

    def __eq__(self, other: object) -> bool:
        return bool(self.real == getattr(other, "real", other))

    def __hash__(self) -> int:
        return hash(self.real)

    def __reduce_ex__(self, _: Any) -> tuple[Any, ...]:
        return re.compile, (self.real.pattern, self.real.flags)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.real, name)

        def test(text: Any, *args: Any, **keywords: Any) -> Any:
            if isinstance(text, Spy):
                text.read.is_matched = True
            return member(text, *args, **keywords)

        return test if name in ("match", "fullmatch", "search", "findall", "finditer") else member


def watch_patterns(callers: Callers) -> None:
    """Hooks the function through which all of `re` compiles."""
    module: Any = re
    compile_pattern = module._compile

    def disguised(pattern: Any, flags: int) -> Any:
        compiled = compile_pattern(pattern, flags)
        is_for_project = type(compiled) is re.Pattern and callers.frame(("re", "fnmatch"))
        return WatchedPattern(compiled) if is_for_project else compiled

    module._compile = disguised


def words_on_line(frame: Any) -> list[str]:
    """The strings that the line of `frame` spells out, and those in the sets and dictionaries that it names."""
    with open(frame.f_code.co_filename, encoding="utf-8", errors="replace") as file:
        line = "".join(file.readlines()[frame.f_lineno - 1 : frame.f_lineno])
    words = [word for braces in re.findall(r"\{.*?\}", line) for word in re.findall(r"[\"']([\w.+-]*)[\"']", braces)]
    for name in re.findall(r"\w+", line):
        value = frame.f_locals.get(name, frame.f_globals.get(name))
        if isinstance(value, (set, frozenset, dict)):
            words += sorted(word for word in value if type(word) is str)
    return words


class EnvironmentCopy(dict):  # type: ignore[type-arg]
    """What `os.environ.copy()` gives. Until an entry is set, reading it is reading the variable."""

    def __init__(self, variables: dict[Any, Any]) -> None:
        super().__init__(variables)
        self.original = variables

    def __getitem__(self, name: Any) -> Any:
        is_untouched = isinstance(name, str) and super().get(name) is self.original.get(name)
        # `os.environ.update(copy)` reads every entry, to put the variables back, and depends on none in particular.
        is_restoring = sys._getframe(1).f_globals.get("__name__") == "collections.abc"
        return os.environ[name] if is_untouched and not is_restoring else super().__getitem__(name)

    def __contains__(self, name: object) -> bool:
        return self.get(name) is not None

    def get(self, name: Any, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default


class Variables:
    def __init__(self, request: Request, callers: Callers, reads: Reads) -> None:
        self.callers = callers
        self.reads = reads
        self.marked = {name: marker_for(name, index, request) for index, name in enumerate(request.marked_variables)}
        self.numbers = {name: NUMBER_MARKER + index for index, name in enumerate(self.marked)}
        self.given = {**request.variables, **self.marked}
        self.written: set[str] = set()
        """The variables that something has set during the run."""

    def disguise(self) -> None:
        """Hooks `os.environ`. Whatever the user has set, the project finds only what the request gives it."""
        os.environ.update(self.given)
        if self.marked:
            watch_patterns(self.callers)
        environ: Any = type(os.environ)
        get_item, set_item, get, iterate = environ.__getitem__, environ.__setitem__, environ.get, environ.__iter__
        iterating_lines: set[str | None] = set()

        # A line that goes through all the variables depends on none in particular.
        def watched_iterate(mapping: object) -> object:
            iterating_lines.add(self.callers.line())
            return iterate(mapping)

        def watched_get_item(mapping: object, name: Any) -> object:
            line = self.callers.line()
            if not line or line in iterating_lines or not self.is_asked_about(name):
                return get_item(mapping, name)
            read = self.reads.variables.setdefault(name, VariableRead(line))
            spy = Spy(self.given[name])
            vars(spy).update(read=read, callers=self.callers, number=self.numbers.get(name))
            return spy

        def watched_set_item(mapping: object, name: Any, value: Any) -> None:
            self.written.add(name)
            set_item(mapping, name, value)

        def watched_copy(mapping: Any) -> object:
            variables = {name: get_item(mapping, name) for name in iterate(mapping)}
            return EnvironmentCopy(variables) if self.callers.line() else variables

        def get_with_default(mapping: object, key: Any, default: Any = None) -> object:
            value = get(mapping, key, default)
            if key in self.reads.variables and isinstance(default, (str, int)):
                self.reads.variables[key].default = str(default)
            return value

        environ.copy = watched_copy
        environ.__getitem__ = watched_get_item
        environ.__setitem__ = watched_set_item
        environ.__iter__ = watched_iterate
        environ.get = get_with_default

    def is_asked_about(self, name: Any) -> bool:
        if name in TOOLKIT_VARIABLES:
            self.reads.cuda = True
            return False
        if name == "USER":
            self.reads.host_facts.append(self.callers.line() or "setup.py")
        is_name = isinstance(name, str) and name.isidentifier()
        return is_name and name not in self.written and not UNREMARKABLE.fullmatch(name)

    def replace_markers(self, report: Report) -> None:
        """Writes `env.NAME` wherever a marker has ended up."""
        for name, marker in self.marked.items():
            before = report.tool
            report.tool = with_expressions(report.tool, f"env.{name}", marker, self.numbers[name])
            if name in self.reads.variables:
                self.reads.variables[name].is_copied = report.tool != before
        if self.marked:
            markers.drop_notes_on(report, MARKER)
        if markers.holds([report.tool, report.project], MARKER):
            raise markers.MarkerLost("uses the text in a way that no expression follows")


def marker_for(name: str, index: int, request: Request) -> str:
    """A value that can pass for a list of several kinds, and for a directory."""
    if "VERSION" in name.upper():
        return VERSION_MARKER
    word = f"{MARKER}{index}"
    directory = request.scratch / "".join([word, *(separator + word for separator in SPLITS)])
    for below in ("include", "lib", "lib64"):
        (directory / below).mkdir(parents=True)
    return str(directory)


def with_expressions(tool: dict[str, Any], variable: str, marker: str, number: int) -> dict[str, Any]:
    def in_text(text: str) -> str:
        return text.replace(marker, f"{{{{ {variable} }}}}").replace(str(number), f"{{{{ {variable} | int }}}}")

    def in_list(items: list[Any]) -> list[Any]:
        for separator, split in SPLITS.items():
            pieces = marker.split(separator)
            starts = [index for index in range(len(items)) if items[index : index + len(pieces)] == pieces]
            for index in reversed(starts if len(pieces) > 1 else []):
                items = [*items[:index], f"{{{{ {variable} | {split} }}}}", *items[index + len(pieces) :]]
        return items

    rewritten: dict[str, Any] = markers.rewrite(tool, in_text, in_list)
    return rewritten
