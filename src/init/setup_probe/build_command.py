"""Runs setuptools' `build`, with the project's own commands, to see what it would compile, link and ship."""

from __future__ import annotations

import importlib
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import cython
from .recorder import Compile, Link, Recorder
from .report import Report, Severity
from .watch import ActionRefused

# Where the build writes, in the copy of the project. An earlier build's files cannot be there.
BUILD_BASE = "build/xbuild-init"


@dataclass
class Module:
    """An extension that the build makes."""

    name: str
    extension: Any
    link: Link
    file_name: str | None = None
    """The name that the build gave its file, if it got that far."""


@dataclass
class Build:
    """What `build` did."""

    lib_dir: Path
    """The directory that becomes the wheel."""
    modules: list[Module] = field(default_factory=list)
    other_binaries: dict[Path, Link] = field(default_factory=dict)
    """What was linked into the wheel and is no extension, by its path there."""
    recorded: set[Path] = field(default_factory=set)
    """The empty files that stand for what would have been compiled and linked."""
    has_packages: bool = False
    """Whether build_py ran to its end."""
    failures: dict[str, str] = field(default_factory=dict)
    """Why a command did not run to its end, by the command's name."""


def run(distribution: Any, recorder: Recorder, report: Report) -> Build:
    distribution.get_option_dict("build")["build_base"] = ("xbuild", BUILD_BASE)
    distribution.get_option_dict("build_ext").update(inplace=("xbuild", "0"), force=("xbuild", "1"))
    distribution.ext_modules = [*(distribution.ext_modules or []), *cython.built_in_place]
    declared = list(distribution.ext_modules)
    reached = note_extensions_reached()
    skip_static_libraries()

    def is_source(word: str) -> bool:
        extensions = [*distribution.ext_modules, *(extension for _, extension, _ in reached)]
        sources = [source for extension in extensions for source in extension.sources]
        return word in sources or os.path.abspath(word) in map(os.path.abspath, sources)

    with recorder.recording(is_source):
        failures = run_commands(distribution)
    build = Build(Path(distribution.get_command_obj("build").build_lib or BUILD_BASE).resolve(), failures=failures)
    build.has_packages = bool(distribution.have_run.get("build_py"))
    build.recorded = {Path(output) for output in recorder.links}

    outputs = set()
    for name, extension, output in reached:
        if output in recorder.links:
            build.modules.append(Module(name, extension, recorder.finished(output), os.path.basename(output)))
            outputs.add(output)
        else:
            build.modules.append(Module(name, extension, declared_link(extension)))
    for output in recorder.links:
        if output not in outputs and build.lib_dir in Path(output).parents:
            build.other_binaries[Path(output).relative_to(build.lib_dir)] = recorder.finished(output)

    # The commands may have replaced an extension by a copy.
    latest = {extension.name: extension for extension in [*declared, *distribution.ext_modules]}
    for extension in latest.values():
        if not any(extension.name == module.extension.name for module in build.modules):
            add_unreached(extension, distribution, build, report)
    order = list(latest)
    build.modules.sort(key=lambda it: order.index(it.extension.name) if it.extension.name in order else len(order))
    return build


def run_commands(distribution: Any) -> dict[str, str]:
    """Runs `build`, then those of its steps that a failure kept from starting. Returns why each command failed."""
    started = set()
    failures: dict[str, str] = {}
    reported: list[BaseException] = []
    run_command = distribution.run_command

    def run_and_note(name: str) -> None:
        started.add(name)
        try:
            run_command(name)
        except (ActionRefused, Exception, SystemExit) as error:
            # The error passes through the commands that called this one.
            if error not in reported:
                reported.append(error)
                is_refusal = isinstance(error, ActionRefused)
                failures[name] = f"it {error}" if is_refusal else f"{type(error).__name__}: {error}"
            raise

    distribution.run_command = run_and_note
    for name in ("build", "build_py", "build_ext"):
        try:
            if name not in started:
                run_and_note(name)
        except (ActionRefused, Exception, SystemExit):
            continue
    return failures


def note_extensions_reached() -> list[tuple[str, Any, str]]:
    """A list that gets the full name, the object and the output of each extension that build_ext starts to compile."""
    reached = []
    base: Any = importlib.import_module("distutils.command.build_ext").build_ext
    build_extension = base.build_extension

    def noting(command: Any, extension: Any) -> None:
        name = command.get_ext_fullname(extension.name).replace("/", ".")
        reached.append((name, extension, os.path.abspath(command.get_ext_fullpath(extension.name))))
        # The stand-ins for torch's helpers leave flags by compiler, which distutils cannot read.
        if extension.sources and not hasattr(extension, "xbuild_uses"):
            build_extension(command, extension)
        else:
            extension.include_dirs = [*extension.include_dirs, *command.compiler.include_dirs]
            extension.define_macros = [*command.compiler.macros, *extension.define_macros]

    base.build_extension = noting
    return reached


def skip_static_libraries() -> None:
    """setup()'s `libraries` are converted as they are declared."""
    for name in ("distutils.command.build_clib", "setuptools.command.build_clib"):
        module: Any = importlib.import_module(name)
        module.build_clib.build_libraries = lambda _command, _libraries: None


def add_unreached(extension: Any, distribution: Any, build: Build, report: Report) -> None:
    """Accounts for an extension that setuptools' own code was never asked to compile."""
    name = ".".join(filter(None, [distribution.ext_package, extension.name.replace("/", ".")]))
    for path in list(build.other_binaries):
        if ".".join([*path.parts[:-1], path.name.partition(".")[0]]) == name:
            build.modules.append(Module(name, extension, build.other_binaries.pop(path), path.name))
            return
    if build.failures or not extension.sources:
        build.modules.append(Module(name, extension, declared_link(extension)))
    elif not build.other_binaries:
        report.note(
            Severity.STALE,
            f"build_ext skips the extension {name} on this machine, so it was left out: "
            "install what it needs and convert again, or add it under a feature",
        )


def declared_link(extension: Any) -> Link:
    """The commands that the attributes of an Extension ask for."""
    shared = [f"-I{directory or '.'}" for directory in map(str, extension.include_dirs)]
    for name, *value in [*extension.define_macros, *((name,) for name in extension.undef_macros)]:
        shared.append(f"-U{name}" if not value else f"-D{name}" if value[0] is None else f"-D{name}={value[0]}")

    extra = extension.extra_compile_args or []
    host_flags = nvcc_flags = extra
    if isinstance(extra, dict):
        host_flags = [flag for compiler, flags in extra.items() if compiler != "nvcc" for flag in flags]
        nvcc_flags = extra.get("nvcc", [])
    compiles = [
        Compile(source, [*shared, *(nvcc_flags if source.endswith(".cu") else host_flags)])
        for source in map(os.fspath, extension.sources)
    ]

    flags = [
        *map(os.fspath, extension.extra_objects),
        *(f"-L{directory}" for directory in extension.library_dirs),
        *(f"-Wl,-rpath,{directory}" for directory in extension.runtime_library_dirs),
        *(f"-l{name}" for name in extension.libraries),
        *(extension.extra_link_args or []),
    ]
    return Link(compiles, flags, list(extension.swig_opts))
