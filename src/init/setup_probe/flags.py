"""Sorts the compiler and linker flags of an extension or a library into the manifest's keys."""

from __future__ import annotations

import os
import sys
import sysconfig
from pathlib import Path
from typing import Any, Callable

from . import nvcc
from .members import as_globs
from .report import Report, Severity, distinct, literal, without_empty

# Each package that `uses` knows, by its directory in site-packages.
KNOWN_PACKAGES = {
    "jaxlib": "jax",
    "mpi4py": "mpi4py",
    "nanobind": "nanobind",
    "numpy": "numpy",
    "pybind11": "pybind11",
    "tensorflow": "tensorflow",
    "torch": "torch",
}
# What `uses` calls each of NVIDIA's libraries, by the name that is linked.
CUDA_LIBRARIES = {
    **{name: name for name in ["cublas", "cudart", "cudnn", "cufft", "cupti", "curand", "cusolver", "cusparse"]},
    **{"cuda": "cuda-driver", "cudart_static": "cudart", "nccl": "nccl", "nvrtc": "nvrtc"},
}
CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C", ".cu")
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".pxd", ".pxi")
# The sources that Cython and SWIG generate code from.
GENERATOR_SUFFIXES = (".pyx", ".i")
# Flags that xbuild chooses itself. pybind11 adds -g0, which would defeat --debug.
DROPPED_FLAGS = ("-g0", "-fPIC", "-O3")
LIST_KEYS = ("include-dirs", "library-dirs", "libraries", "cflags", "cxxflags", "nvccflags", "ldflags")
RPATH_FLAG = "-Wl,-rpath,"


class CompiledTable:
    """The `extension` or `library` table that is being filled in."""

    def __init__(self, report: Report, sources: list[str]) -> None:
        self.report = report
        self.sources = [path for path in map(os.fspath, sources) if not path.endswith(HEADER_SUFFIXES)]
        self.generator_inputs = [path for path in self.sources if path.endswith(GENERATOR_SUFFIXES)]
        self.is_cxx = self.has_source(CXX_SUFFIXES)
        self.uses: list[str] = []
        self.defines: dict[str, str | bool] = {}
        self.standards: dict[str, str] = {}
        """The value of -std, for "c" and for "c++"."""
        self.rdc = False
        self.lists: dict[str, list[str]] = {key: [] for key in LIST_KEYS}
        """The keys whose values are lists of words."""

    def has_source(self, suffixes: str | tuple[str, ...]) -> bool:
        return any(source.endswith(suffixes) for source in self.sources)

    def portable(self, flag: str) -> str:
        """`flag` as the manifest should spell it, without the project's place on this machine."""
        return literal(flag).replace(str(self.report.root), "{{ dirs.source }}")

    def add_directory(self, key: str, directory: str, text_for: Callable[[str], str]) -> None:
        """Adds the text for `directory` to the list `key`, unless xbuild supplies it, by itself or through `uses`."""
        path = Path(os.path.abspath(directory))
        package = package_holding(path, self.report)
        if package is not None:
            self.uses.append(KNOWN_PACKAGES.get(package, f"python:{package}"))
            self.report.requires.append(KNOWN_PACKAGES.get(package, package))
        elif not is_python_directory(path) and not is_in_cuda_toolkit(path):
            self.lists[key].append(text_for(directory))

    def add_include_dirs(self, directories: list[Any]) -> None:
        # Some scripts pass an object whose text is the path, to delay an import.
        for directory in [str(directory) or "." for directory in directories]:
            self.add_directory("include-dirs", directory, self.report.path)

    def add_macros(self, macros: list[tuple[Any, ...]]) -> None:
        """Adds macros in distutils' form: (name, value) defines one, and (name,) undefines one."""
        for name, *value in macros:
            if not value:
                self.defines.pop(name, None)
                self.add_compile_flags([f"-U{name}"])
            elif name != "Py_LIMITED_API" or "abi3" not in self.report.tool:
                self.define(name, value[0])

    def define(self, name: str, value: object) -> None:
        if "=" in name:
            name, _, value = name.partition("=")
        self.defines[name] = True if value is None else self.portable(str(value))

    def add_compile_flags(self, flags: list[str] | dict[str, list[str]]) -> None:
        """Adds a list of flags, or lists by compiler as torch takes them."""
        if isinstance(flags, dict):
            nvcc.add_flags(self, flags.get("nvcc", []))
            flags = [flag for compiler, listed in flags.items() if compiler != "nvcc" for flag in listed]
        remaining = iter(flags)
        for flag in remaining:
            if flag.startswith("-std="):
                self.standards["c++" if "++" in flag else "c"] = flag[len("-std=") :]
            elif flag.startswith("-I"):
                self.add_include_dirs([flag[2:] or next(remaining, "")])
            elif flag.startswith("-D"):
                self.add_macros([(flag[2:] or next(remaining, ""), None)])
            elif flag == "-fopenmp":
                self.uses.append("openmp")
            elif flag not in DROPPED_FLAGS:
                self.add_host_flag(flag)

    def add_host_flag(self, flag: str) -> None:
        """Adds a flag for each of C and C++ that the sources have."""
        if self.has_source(".c") or not self.is_cxx:
            self.lists["cflags"].append(self.portable(flag))
        if self.is_cxx:
            self.lists["cxxflags"].append(self.portable(flag))

    def add_link_flags(self, flags: list[str]) -> None:
        for flag in flags:
            option, value = flag[:2], flag[2:]
            if option == "-L" and value:
                self.add_directory("library-dirs", value, self.report.path)
            elif option == "-l" and value in CUDA_LIBRARIES:
                self.uses.append(CUDA_LIBRARIES[value])
                self.report.tool["features"] = {"cuda": {"default": True}}
            elif option == "-l" and value:
                self.lists["libraries"].append(literal(value))
            elif flag == "-fopenmp":
                self.uses.append("openmp")
            elif flag.startswith(RPATH_FLAG):
                self.add_directory("ldflags", flag[len(RPATH_FLAG) :], lambda path: self.portable(RPATH_FLAG + path))
            else:
                self.lists["ldflags"].append(self.portable(flag))

    def finish(self) -> dict[str, Any]:
        """The table's keys. This also adds to the report what follows from the flags as a whole."""
        # A project may ask for C++ with no source that says so: for generated code, or only for the link.
        language = None
        if self.is_cxx and not self.has_source(CXX_SUFFIXES):
            if self.generator_inputs:
                language = "c++"
            else:
                self.lists["libraries"].append("stdc++")
        if "torch" in self.uses:
            self.report.requires.append("torch")
        if any(flag.endswith("=native") for flags in self.lists.values() for flag in flags):
            self.report.note(
                Severity.CHECK, "a flag such as -march=native was kept, so the wheel may not run on other CPUs"
            )

        standards = list(self.standards.values())
        lists = {key: distinct(words) if key.endswith("-dirs") else words for key, words in self.lists.items()}
        return without_empty(
            {
                "sources": as_globs(self.sources, self.report),
                "language": language,
                "uses": distinct(self.uses),
                "std": standards[0] if len(standards) == 1 else standards,
                "defines": self.defines,
                **lists,
                "rdc": self.rdc,
            }
        )


def package_holding(path: Path, report: Report) -> str | None:
    """The name of the imported package that `path` lies in, if it is installed and `uses` can name it."""
    for name, module in list(sys.modules.items()):
        # Looking in __dict__ keeps a lazy module from loading.
        is_top_level_package = "." not in name and "__path__" in getattr(module, "__dict__", {})
        if not is_top_level_package:
            continue
        homes = [Path(home) for home in module.__path__]
        holds_it = any(home in path.parents and report.relative(home) is None for home in homes)
        if holds_it and (name in KNOWN_PACKAGES or hasattr(module, "get_include")):
            return name
    return None


def is_python_directory(path: Path) -> bool:
    known = [*sysconfig.get_paths().values(), sysconfig.get_config_var("LIBDIR"), f"{sys.exec_prefix}/include"]
    return str(path) in known


def is_in_cuda_toolkit(path: Path) -> bool:
    """Whether `path` lies under a directory with `bin/nvcc`. The system's own directories hold much else."""
    return any((parent / "bin/nvcc").exists() for parent in path.parents if parent not in (Path("/usr"), Path("/")))
