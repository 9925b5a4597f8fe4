"""The manifest's tables for extensions, static libraries and CMake projects."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import Any

from . import nvcc, torch_extensions
from .build_ext import prepared_extensions
from .flags import CompiledTable
from .intercept import SetupCall
from .report import Report, Severity, literal, path_in_wheel


def describe(call: SetupCall, scratch: Path, report: Report) -> None:
    distribution = call.distribution
    add_abi3(distribution, report)
    own_libraries = []
    for name, build_info in distribution.libraries or []:
        report.add_table("library", {"name": name, "kind": "static", **library_table(build_info, report)})
        own_libraries.append(name)

    has_cmake = "cmake_source_dir" in call.arguments
    for extension in prepared_extensions(distribution, scratch, report):
        name = ".".join(filter(None, [distribution.ext_package, extension.name.replace("/", ".")]))
        sources = [os.fspath(source) for source in extension.sources]
        if any(source.endswith(".py") for source in sources):
            report.note(Severity.CHECK, f"{name} stays plain Python: xbuild compiles only .pyx files with Cython")
        elif sources:
            report.add_table("extension", {"name": name, **extension_table(extension, own_libraries, report)})
        elif (report.root / "CMakeLists.txt").exists():
            # An extension with no sources is the usual stand-in for a CMake build.
            has_cmake = True
        else:
            report.note(Severity.CHECK, f"{name} has no sources: build it with a `command`, and ship it with `files`")
    if has_cmake:
        add_cmake(call.arguments, report)
    nvcc.share_architectures(report)
    torch_extensions.adopt_stable_abi(report)


def add_abi3(distribution: Any, report: Report) -> None:
    _origin, limited_api = distribution.get_option_dict("bdist_wheel").get("py_limited_api", ("", ""))
    tag = re.fullmatch(r"cp3(\d+)", str(limited_api))
    if tag:
        report.tool["abi3"] = f"3.{tag[1]}"


def add_cmake(arguments: dict[str, Any], report: Report) -> None:
    """Adds a `cmake` table, with whatever scikit-build's settings among the `arguments` of setup() say."""
    # xbuild itself tells CMake where the Python and its packages are.
    args = [portable_cmake_arg(arg, report) for arg in arguments.get("cmake_args") or [] if not names_sys_path(arg)]
    source = report.path(arguments.get("cmake_source_dir") or ".")
    dest = report.path(arguments.get("cmake_install_dir") or ".")
    for package in report.tool["packages"]:
        dest = path_in_wheel(dest, package) or dest
    report.add_table("cmake", {"source": source, "args": args, "dest": dest})
    report.note(Severity.CHECK, "the `cmake` table is a start: check its `defines`, and its `dest` or `collect`")


def names_sys_path(arg: str) -> bool:
    """Whether `arg` holds a directory that Python imports from, other than the project's."""
    return any(directory and directory in arg for directory in sys.path[1:])


def portable_cmake_arg(arg: str, report: Report) -> str:
    arg = literal(arg).replace(sys.executable, "{{ python.executable }}")
    return arg.replace(str(report.root), "{{ dirs.source }}")


def library_table(build_info: dict[str, Any], report: Report) -> dict[str, Any]:
    table = CompiledTable(report, build_info.get("sources", []))
    table.add_include_dirs(build_info.get("include_dirs") or [])
    table.add_macros(build_info.get("macros") or [])
    table.add_compile_flags(build_info.get("cflags") or [])
    return table.finish()


def extension_table(extension: Any, own_libraries: list[str], report: Report) -> dict[str, Any]:
    """The keys for one extension. As in setuptools, it is linked with all of the project's `own_libraries`."""
    table = CompiledTable(report, extension.sources)
    table.uses += [*own_libraries, *getattr(extension, "xbuild_uses", [])]
    table.rdc = getattr(extension, "xbuild_rdc", False)
    table.is_cxx |= extension.language == "c++" or "-c++" in extension.swig_opts

    # setuptools generates code beside its source, where quoted includes then find their headers.
    generated_in = [os.path.dirname(source) or "." for source in table.generator_inputs]
    table.add_include_dirs(generated_in + extension.include_dirs)
    table.add_macros([*extension.define_macros, *((name,) for name in extension.undef_macros)])
    table.add_compile_flags(extension.extra_compile_args or [])

    table.add_link_flags([f"-L{directory}" for directory in extension.library_dirs])
    table.add_link_flags([f"-l{name}" for name in extension.libraries if name not in own_libraries])
    table.add_link_flags([f"-Wl,-rpath,{directory}" for directory in extension.runtime_library_dirs])
    table.add_link_flags([*map(os.fspath, extension.extra_objects), *(extension.extra_link_args or [])])

    if table.has_source(".i"):
        table.lists["swigflags"] = [table.portable(flag) for flag in extension.swig_opts if flag != "-c++"]
    if table.has_source(".pyx"):
        table.lists["cythonflags"] = cython_flags(extension, report)
        report.requires.append("cython")
    if extension.optional:
        report.note(
            Severity.CHECK, f"{extension.name} was optional, and now must compile; a feature can make it a choice"
        )
    return table.finish()


def cython_flags(extension: Any, report: Report) -> list[str]:
    flags = []
    for option, attribute in [("-X", "cython_directives"), ("-E", "cython_compile_time_env")]:
        settings = getattr(extension, attribute, None) or {}
        flags += [f"{option}{name}={value}" for name, value in settings.items()]
    for directory in getattr(extension, "cython_include_dirs", None) or []:
        in_project = report.relative(directory)
        if in_project:
            flags.append(f"-I{in_project}")
    return [literal(flag) for flag in flags]
