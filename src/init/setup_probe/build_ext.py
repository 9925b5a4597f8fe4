"""Runs build_ext without compiling, to see each extension with the flags that the command gives it."""

from __future__ import annotations

import copy
import importlib
import sys
from pathlib import Path
from typing import Any

from .report import Report, Severity
from .watch import ActionRefused


def prepared_extensions(distribution: Any, scratch: Path, report: Report) -> list[Any]:
    """The extensions as they stand when build_ext, the project's own if it has one, is about to compile them."""
    if not distribution.ext_modules:
        return []
    declared = list(distribution.ext_modules)
    prepared: list[Any] = []
    record_instead_of_building(prepared)
    keep_objects_in(scratch)
    distribution.get_option_dict("build")["build_base"] = ("xbuild", str(scratch))
    distribution.get_option_dict("build_ext").update(inplace=("xbuild", "0"), parallel=("xbuild", 0))
    distribution.libraries = None

    why_incomplete: str | None
    try:
        distribution.run_command("build_ext")
    except ActionRefused as action:
        why_incomplete = f"it {action}"
    except (Exception, SystemExit) as error:
        why_incomplete = f"{type(error).__name__}: {error}"
    else:
        why_incomplete = None if prepared else "it compiles by its own means"

    # An extension that the command never reached is taken as setup() declared it.
    for extension in declared:
        if any(extension.name == other.name for other in prepared):
            continue
        if why_incomplete:
            report.note(
                Severity.CHECK,
                f"build_ext was not followed to its end ({why_incomplete}), so flags that it adds may be missing",
            )
        elif extension.sources:
            report.note(
                Severity.CHECK, f"build_ext skips the extension {extension.name} on this machine, so it was left out"
            )
            continue
        prepared.append(extension)
    return prepared


def record_instead_of_building(prepared: list[Any]) -> None:
    """Makes every build_ext add each extension to `prepared`, with the command's own settings folded in."""

    def build_extension(command: Any, extension: Any) -> None:
        compiler = command.compiler
        extension = copy.copy(extension)
        extension.include_dirs = [*extension.include_dirs, *compiler.include_dirs]
        extension.library_dirs = [*extension.library_dirs, *compiler.library_dirs]
        extension.libraries = [*extension.libraries, *compiler.libraries]
        extension.define_macros = [*compiler.macros, *extension.define_macros]
        extension.swig_opts = [*command.swig_opts, *extension.swig_opts]
        prepared.append(extension)

    modules: list[Any] = [
        importlib.import_module("distutils.command.build_ext"),
        importlib.import_module("setuptools.command.build_ext"),
        # Cython's command matters only if something has imported it.
        sys.modules.get("Cython.Distutils.build_ext"),
    ]
    for module in filter(None, modules):
        module.build_ext.build_extension = build_extension


def keep_objects_in(scratch: Path) -> None:
    """Sends object files to `scratch`. A command that tries a flag would leave them in the project."""
    module: Any = importlib.import_module("distutils.ccompiler")
    compile_sources = module.CCompiler.compile

    def redirected(
        compiler: Any, sources: list[str], output_dir: str | None = None, *args: Any, **keywords: Any
    ) -> Any:
        return compile_sources(compiler, sources, output_dir or str(scratch), *args, **keywords)

    module.CCompiler.compile = redirected
