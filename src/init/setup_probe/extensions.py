"""The manifest's tables for extensions, libraries and CMake projects."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import Any

from . import nvcc, torch_extensions
from .build_command import Build, Module, declared_link
from .compiled import Binary
from .generated import Generated
from .intercept import SetupCall
from .recorder import Link
from .report import Report, Severity, literal, path_in_wheel


def describe(call: SetupCall, build: Build, generated: Generated, report: Report) -> None:
    distribution = call.distribution
    add_abi3(distribution, report)
    own_libraries = []
    for name, build_info in distribution.libraries or []:
        keys = Binary(name, generated, report).describe(static_library_link(build_info, distribution), [])
        report.add_table("library", {"name": name, "kind": "static", **keys})
        own_libraries.append(name)
    for path, link in build.other_binaries.items():
        add_shared_library(path, link, own_libraries, generated, report)

    # An extension with no sources is the usual stand-in for a CMake build.
    stand_ins = [module for module in build.modules if not module.link.compiles]
    if "cmake_source_dir" in call.arguments or (stand_ins and runs_cmake(build, report)):
        add_cmake(call.arguments, report)
    else:
        for command, reason in build.failures.items():
            report.note(
                Severity.WRONG,
                f"{command} was not followed to its end ({reason}), so what it builds or adds from there on is "
                "missing: that work belongs in a `command`, `cmake` or `files` table",
            )
        for module in stand_ins:
            report.note(
                Severity.WRONG, f"{module.name} has no sources: build it with a `command`, and ship it with `files`"
            )
    for module in build.modules:
        if module.link.compiles:
            add_extension(module, own_libraries, generated, report)
    nvcc.share_architectures(report)
    torch_extensions.adopt_stable_abi(report)


def add_extension(module: Module, own_libraries: list[str], generated: Generated, report: Report) -> None:
    """As in setuptools, an extension is linked with all of the project's `own_libraries`."""
    extension = module.extension
    binary = Binary(module.name, generated, report)
    binary.table.uses += getattr(extension, "xbuild_uses", [])
    binary.table.rdc = getattr(extension, "xbuild_rdc", False)
    keys = binary.describe(module.link, own_libraries, is_cxx=extension.language == "c++")
    if binary.defines_module():
        report.add_table("extension", {"name": module.name, **keys})
        return

    # Code that opens a file by its name needs that name kept.
    package, _, stem = module.name.rpartition(".")
    has_plain_name = module.file_name is not None and module.file_name.count(".") == 1
    if has_plain_name and stem.startswith("lib"):
        report.add_table("library", {"name": stem[3:], "dest": package.replace(".", "/") or ".", **keys})
        return
    report.add_table("extension", {"name": module.name, "ctypes": True, **keys})
    if has_plain_name:
        report.note(
            Severity.WRONG,
            f"{module.name} was named {module.file_name}, and now ends as a module does: "
            "change the code that opens it, or make it a `library`",
        )


def add_shared_library(path: Path, link: Link, own_libraries: list[str], generated: Generated, report: Report) -> None:
    """Adds what a custom command links by its own means, to `path` in the wheel."""
    name = re.fullmatch(r"lib(.+)\.(so|dylib)", path.name)
    if name is None:
        report.note(Severity.WRONG, f"the build links {path}, which was left out: add a `library` or an `executable`")
        return
    keys = Binary(name[1], generated, report).describe(link, own_libraries)
    report.add_table("library", {"name": name[1], "dest": literal(str(path.parent)), **keys})


def static_library_link(build_info: dict[str, Any], distribution: Any) -> Link:
    extension: Any = sys.modules["setuptools"].Extension(
        "library",
        [os.fspath(source) for source in build_info.get("sources", [])],
        include_dirs=[*(build_info.get("include_dirs") or []), *(distribution.include_dirs or [])],
        define_macros=list(build_info.get("macros") or []),
        extra_compile_args=list(build_info.get("cflags") or []),
    )
    return declared_link(extension)


def add_abi3(distribution: Any, report: Report) -> None:
    _origin, limited_api = distribution.get_option_dict("bdist_wheel").get("py_limited_api", ("", ""))
    if not limited_api and "get_tag" in vars(distribution.cmdclass.get("bdist_wheel", object)):
        limited_api = custom_abi3_tag(distribution, report)
    tag = re.fullmatch(r"cp3(\d+)", str(limited_api))
    if tag:
        report.tool["abi3"] = f"3.{tag[1]}"


def custom_abi3_tag(distribution: Any, report: Report) -> str | None:
    """The Python tag, if the project's own bdist_wheel claims the stable ABI."""
    try:
        command = distribution.get_command_obj("bdist_wheel")
        command.ensure_finalized()
        python, abi, _platform = command.get_tag()
    except Exception as error:
        report.note(
            Severity.CHECK, f"bdist_wheel did not tell its tags ({error}): set `abi3` if the wheel had that tag"
        )
        return None
    return str(python) if abi == "abi3" else None


def runs_cmake(build: Build, report: Report) -> bool:
    """A CMakeLists.txt alone does not tell, since it may serve another kind of build."""
    has_lists = any(report.root.glob("CMakeLists.txt")) or any(report.root.glob("*/CMakeLists.txt"))
    return has_lists and any("cmake" in reason.lower() for reason in build.failures.values())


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
