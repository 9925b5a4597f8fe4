"""Notices the imports that the project can do without, and falsifies their success and the versions that they find."""

from __future__ import annotations

import ast
import importlib.abc
import importlib.machinery
import importlib.util
import os
import re
import sys
import sysconfig
from functools import lru_cache
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from .callers import Callers
from .reads import Reads
from .request import Request

IMPORT_MACHINERY = ("importlib", "_frozen_importlib", "_frozen_importlib_external")
# Packaging tools, whose work xbuild takes over, and Cython, of which `cython` tells.
TOOLS = ("setuptools", "distutils", "pkg_resources", "wheel", "packaging", "setuptools_scm", "Cython", "cython")
# The libraries whose version a script may build by, each with an old one that it is likely to accept.
OLD_VERSIONS = {"torch": "2.0.0", "numpy": "1.21.0", "tensorflow": "2.10.0", "jax": "0.4.30", "pybind11": "2.10.0"}


class Anything(str):
    """What a stand-in for a missing module gives. It passes for a version, a path, a function and a base class."""

    def __getattr__(self, name: str) -> Anything:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        return self

    def __call__(self, *_args: Any, **_keywords: Any) -> Anything:
        return self

    def __add__(self, other: Any) -> Any:
        return super().__add__(other) if isinstance(other, str) else other

    def __mro_entries__(self, _bases: Any) -> tuple[type, ...]:
        return (type("Base", (), {"user_options": []}),)


class OptionalImports(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, request: Request, callers: Callers, reads: Reads) -> None:
        self.callers = callers
        self.reads = reads
        self.doubt = request.doubt
        self.doubted = (request.doubted_line or "").rpartition(" ")[2]
        """The name of a module."""
        self.requirements = request.build_requirements
        self.installed: dict[str, str] = {}
        """The line that imports each module, by the module's name."""
        self.missing: dict[str, str] = {}

    def disguise(self) -> None:
        sys.meta_path.insert(0, self)
        find_spec = importlib.util.find_spec

        def disguised(name: str, package: str | None = None) -> importlib.machinery.ModuleSpec | None:
            try:
                return find_spec(name, package)
            except ModuleNotFoundError:
                # A finder can only raise, where this function tells of a missing module by None.
                if name == self.doubted:
                    return None
                raise

        if self.doubt == "imports-fail":
            importlib.util.find_spec = disguised

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        top = name.partition(".")[0]
        frame = self.callers.frame(IMPORT_MACHINERY) if name == top and name not in TOOLS else None
        if frame and may_be_optional(frame):
            self.record(name, self.callers.place_of(frame))
        if self.doubt == "imports-fail" and frame and name == self.doubted:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        if self.doubt == "imports-pass" and top == self.doubted:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def record(self, name: str, line: str) -> None:
        specs = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is None:
            # Such a name belongs to another system or another Python.
            if name not in getattr(sys, "stdlib_module_names", ()) and not name.startswith("_"):
                self.missing[name] = line
        elif self.is_third_party(spec):
            self.installed[name] = line

    def is_third_party(self, spec: importlib.machinery.ModuleSpec) -> bool:
        file = spec.origin or next(iter(spec.submodule_search_locations or []), "")
        is_standard = file.startswith(sysconfig.get_path("stdlib") + os.sep) and "-packages" not in file
        return os.path.isabs(file) and not is_standard and self.callers.project_file(file) is None

    def exec_module(self, module: ModuleType) -> None:
        module.__getattr__ = Anything("99.0").__getattr__  # type: ignore[method-assign]

    def disguise_version(self, library: Any) -> None:
        """Disguises one of OLD_VERSIONS, once it is imported."""

        def version(real: Any) -> Any:
            self.reads.other_queries.append(self.callers.line() or "setup.py")
            return type(real)(OLD_VERSIONS[library.__name__]) if self.doubt == "other-output" else real

        if "__version__" in vars(library):
            self.callers.disguise_attribute(library, "__version__", version)

    def add_reads(self, requires: list[str]) -> None:
        """What the manifest `requires` will be there in every build."""
        for name, line in self.installed.items():
            if not projects_behind(name) & {*self.requirements, *requires}:
                self.reads.installed_imports.append(f"{line} imports {name}")
        self.reads.missing_imports += [f"{line} imports {name}" for name, line in self.missing.items()]


def projects_behind(module: str) -> set[str]:
    """The normalised names that a requirement for `module` may have."""
    return {re.sub(r"[_.]", "-", name.lower()) for name in (module, *installed_projects().get(module, []))}


@lru_cache(maxsize=None)
def installed_projects() -> Any:
    """The projects that have each top-level module. Python 3.10 is the first to tell."""
    metadata = importlib.import_module("importlib.metadata")
    return metadata.packages_distributions() if hasattr(metadata, "packages_distributions") else {}


def may_be_optional(frame: FrameType) -> bool:
    """Whether the line of `frame` is anything but an `import` whose failure would end the script."""
    return frame.f_lineno not in lines_of_plain_imports(frame.f_code.co_filename)


@lru_cache(maxsize=None)
def lines_of_plain_imports(file: str) -> set[int]:
    def lines_below(node: ast.AST) -> set[int]:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            return {node.lineno}
        # `with suppress(ImportError)` does what `try` does, and a function may be called under either.
        guarded = node.body if isinstance(node, (ast.Try, ast.With, ast.FunctionDef)) else []
        # A handler that imports something else knows the module by another name.
        handlers = node.handlers if isinstance(node, ast.Try) else []
        if any(isinstance(handler.body[0], (ast.Import, ast.ImportFrom)) for handler in handlers):
            guarded = []
        children = (child for child in ast.iter_child_nodes(node) if child not in guarded)
        return {line for child in children for line in lines_below(child)}

    return lines_below(ast.parse(Path(file).read_bytes())) if os.path.isfile(file) else set()
