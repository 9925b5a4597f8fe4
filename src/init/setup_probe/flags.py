"""Sorts the compiler and linker flags of an extension or a library into the manifest's keys."""

from __future__ import annotations

import glob
import os
import re
from dataclasses import dataclass
from typing import Any, Tuple

from . import directories, nvcc
from .build_command import BUILD_BASE
from .report import Report, Severity, distinct, literal, without_empty

# What `uses` calls each of NVIDIA's libraries, by the name that is linked.
CUDA_LIBRARIES = {
    **{name: name for name in ["cublas", "cudart", "cudnn", "cufft", "cupti", "curand", "cusolver", "cusparse"]},
    **{"cuda": "cuda-driver", "cudart_static": "cudart", "nccl": "nccl", "nvrtc": "nvrtc"},
}
FLAGS_KEYS = {"c": "cflags", "c++": "cxxflags", "cuda": "nvccflags"}
LIST_KEYS = ("include-dirs", "library-dirs", "libraries", "whole-archive", *FLAGS_KEYS.values(), "ldflags")
# Flags that xbuild chooses itself. Debug information is a choice of its command line.
DROPPED = re.compile(r"-g[0-3]?|-fPIC|-O3|-pthread|-s|-Wl,(-s|--strip-all|--enable-new-dtags)|-x ?cu")
DROPPED_FOR_NVCC = re.compile(r"""(-Xcompiler|--compiler-options)[ =]['"]?-fPIC['"]?|-x ?cu""")
# The options whose value may be the next word, and is then joined to them.
JOINED_OPTIONS = ("-D", "-U", "-I", "-L", "-l")
# The options whose value is the next word.
SEPARATE_OPTIONS = """
    -include -imacros -isystem -iquote -idirafter -isysroot -x -framework -mllvm -Xclang -Xlinker -Xpreprocessor
    -arch -ccbin -code -gencode -maxrregcount -t -Xcompiler -Xcudafe -Xfatbin -Xptxas --compiler-options
    --generate-code --gpu-architecture --threads
"""
RPATH = re.compile(r"-Wl,(?:--enable-new-dtags,)?(?:-rpath[,=]|-R,?)([^,]+)")
# The linker's options that act on the libraries after them, each with the option that ends that.
BRACKETS = {
    "--whole-archive": "--no-whole-archive",
    "--start-group": "--end-group",
    "--no-as-needed": "--as-needed",
    "-Bstatic": "-Bdynamic",
}

# An option with its value, such as ("-O2",) or ("-include", "config.h").
Flag = Tuple[str, ...]


@dataclass
class Source:
    path: str
    """As the manifest spells it."""
    language: str
    """What compiles it, or the code that is generated from it: "c", "c++" or "cuda"."""
    flags: list[Flag]


class CompiledTable:
    """The `extension` or `library` table that is being filled in."""

    def __init__(self, report: Report, sources: list[str]) -> None:
        self.report = report
        self.sources = sources
        self.uses: list[str] = []
        self.defines: dict[str, str | bool] = {}
        self.standards: dict[str, str] = {}
        """The value of -std, for "c" and for "c++"."""
        self.rdc = False
        self.lists: dict[str, list[str]] = {key: [] for key in LIST_KEYS}
        """The keys whose values are lists of words."""
        self.files: dict[str, dict[str, Any]] = {}
        """The keys for single sources, by glob."""

    def portable(self, flag: str) -> str:
        """`flag` as the manifest should spell it, without the project's place on this machine."""
        return literal(flag).replace(str(self.report.root), "{{ dirs.source }}")

    def is_supplied(self, directory: str) -> bool:
        """Whether the manifest need not name `directory`. This adds to `uses` whatever supplies it."""
        use = directories.use_for(directory, self.report)
        if use:
            self.uses.append(use)
        is_build_dir = (self.report.relative(directory) or "").startswith(BUILD_BASE)
        return bool(use) or is_build_dir or directories.is_searched_anyway(directory, self.report)

    def add_directory(self, key: str, directory: str) -> None:
        if not self.is_supplied(directory):
            self.lists[key].append(self.report.path(directory))

    def add_compile_flags(self, sources: list[Source]) -> None:
        """Gives each flag to the widest group of sources that all have it: the table, a language or one file."""
        everywhere = [flag for flag in shared_by(sources) if flag[0].startswith(("-D", "-U"))]
        undefined = self.add_macros(everywhere)
        for language in distinct(source.language for source in sources):
            group = [source for source in sources if source.language == language]
            shared = shared_by(group)
            self.add_language_flags(language, undefined + [flag for flag in shared if flag not in everywhere])
            for source in group:
                words = [self.portable(word) for flag in source.flags if flag not in shared for word in flag]
                if words:
                    self.settings_for(source.path)[FLAGS_KEYS[language]] = words

    def settings_for(self, source: str) -> dict[str, Any]:
        return self.files.setdefault(source if "{{" in source else glob.escape(source), {})

    def add_macros(self, flags: list[Flag]) -> list[Flag]:
        """Turns each -D into `defines`. Returns the -U flags, which have to stay flags."""
        undefined = []
        for (flag,) in flags:
            name, equals, value = flag[2:].partition("=")
            if flag.startswith("-U"):
                self.defines.pop(name, None)
                undefined.append((flag,))
            elif name != "Py_LIMITED_API" or "abi3" not in self.report.tool:
                # The compiler ends a macro at a newline.
                self.defines[name] = self.portable(value.partition("\n")[0]) if equals else True
                undefined = [other for other in undefined if other != (f"-U{name}",)]
        return list(undefined)

    def add_language_flags(self, language: str, flags: list[Flag]) -> None:
        kept: list[str] = []
        for flag in flags:
            option = flag[0]
            standard = re.fullmatch(r"--?std=(.*)", option)
            if standard:
                self.standards["c++" if "++" in option else "c"] = standard[1]
            elif option.startswith("-I"):
                self.add_directory("include-dirs", option[2:] or ".")
            elif option == "-fopenmp":
                self.uses.append("openmp")
            elif option == "-isystem" and self.is_supplied(flag[-1]):
                continue
            elif not (DROPPED_FOR_NVCC if language == "cuda" else DROPPED).fullmatch(" ".join(flag)):
                kept += flag
        if language == "cuda":
            nvcc.add_flags(self, kept)
        else:
            self.lists[FLAGS_KEYS[language]] += map(self.portable, kept)

    def add_link_flags(self, flags: list[str], own_libraries: list[str]) -> None:
        """`own_libraries` are the project's static libraries, which `uses` names already."""
        open_brackets: set[str] = set()
        for flag in in_pairs(split_brackets(flags)):
            word = flag[0]
            option = word[len("-Wl,") :]
            library = library_named(word)
            rpath = RPATH.fullmatch(word)
            if option in BRACKETS or option in BRACKETS.values():
                open_brackets = {start for start in open_brackets if BRACKETS[start] != option}
                open_brackets |= {option} & set(BRACKETS)
                self.add_bracket(word)
            elif library and library in own_libraries:
                if "--whole-archive" in open_brackets:
                    self.lists["whole-archive"].append(library)
            elif word.startswith("-L"):
                if not is_unused(word[2:], flags):
                    self.add_directory("library-dirs", word[2:])
            elif word.startswith("-l") and library in CUDA_LIBRARIES:
                self.uses.append(CUDA_LIBRARIES[library])
                self.report.tool.setdefault("features", {})["cuda"] = {"default": True}
            elif word.startswith("-l") and not open_brackets:
                self.lists["libraries"].append(literal(word[2:]))
            elif word == "-fopenmp":
                self.uses.append("openmp")
            elif not DROPPED.fullmatch(word) and not (rpath and self.is_supplied(rpath[1])):
                self.lists["ldflags"] += map(self.portable, flag)
        if self.lists["ldflags"][-1:] == ["-Wl,--whole-archive"]:
            self.lists["ldflags"].pop()

    def add_bracket(self, word: str) -> None:
        """Keeps an option of BRACKETS. A pair that is left with nothing in between goes."""
        ldflags = self.lists["ldflags"]
        if ldflags and BRACKETS.get(ldflags[-1][len("-Wl,") :]) == word[len("-Wl,") :]:
            ldflags.pop()
        else:
            ldflags.append(word)

    def finish(self) -> dict[str, Any]:
        """The table's keys, apart from `sources`. This also adds to the report what follows from the flags."""
        if "torch" in self.uses:
            self.report.requires.append("torch")
        if any(flag.endswith("=native") for flags in self.lists.values() for flag in flags):
            self.report.note(
                Severity.STALE, "a flag such as -march=native was kept, so the wheel may not run on other CPUs"
            )

        standards = list(self.standards.values())
        is_set = ("include-dirs", "library-dirs", "libraries", "whole-archive")
        lists = {key: distinct(words) if key in is_set else words for key, words in self.lists.items()}
        return without_empty(
            {
                "uses": distinct(self.uses),
                "std": standards[0] if len(standards) == 1 else standards,
                "defines": self.defines,
                **lists,
                "rdc": self.rdc,
                "files": without_empty(self.files),
            }
        )


def in_pairs(words: list[str]) -> list[Flag]:
    """Groups each option with its value."""
    flags: list[Flag] = []
    remaining = iter(words)
    for word in remaining:
        if word in JOINED_OPTIONS:
            flags.append((word + next(remaining, ""),))
        elif word in SEPARATE_OPTIONS.split():
            flags.append((word, next(remaining, "")))
        elif word:
            flags.append((word,))
    return flags


def shared_by(sources: list[Source]) -> list[Flag]:
    """The flags that all of `sources` have, in the order of the first."""
    first = sources[0].flags if sources else []
    return [flag for flag in first if all(flag in source.flags for source in sources)]


def split_brackets(flags: list[str]) -> list[str]:
    """Splits a flag such as `-Wl,--whole-archive,liba.a,--no-whole-archive`, to show what is between the options."""
    words = []
    for flag in flags:
        parts = flag.split(",")[1:] if flag.startswith("-Wl,") else []
        is_simple = all(part in BRACKETS or part in BRACKETS.values() or library_named(part) for part in parts)
        if parts and is_simple:
            words += [part if library_named(part) else f"-Wl,{part}" for part in parts]
        else:
            words.append(flag)
    return words


def is_unused(directory: str, flags: list[str]) -> bool:
    """Whether `directory` is the system's and has none of the libraries. Scripts add all that ldconfig lists."""
    if not directory.startswith(("/lib", "/usr/lib")) or not os.path.isdir(directory):
        return False
    present = {library_named(name) for name in os.listdir(directory)}
    return not any(library_named(flag) in present for flag in flags if flag.startswith("-l"))


def library_named(word: str) -> str | None:
    """The name of the library in `-lname`, `-l:libname.so.1` or `path/libname.a`."""
    if word.startswith("-l") and not word.startswith("-l:"):
        return word[2:]
    if word.startswith("-") and not word.startswith("-l:"):
        return None
    found = re.fullmatch(r"(?:-l:)?lib(.+?)\.(?:a|so[.\d]*)", os.path.basename(word))
    return found[1] if found else None
