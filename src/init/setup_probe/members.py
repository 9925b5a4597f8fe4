"""Which files setuptools would ship, said as briefly as `packages`, `exclude` and `files` allow."""

from __future__ import annotations

import filecmp
import glob
import importlib
import os
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any, Iterable

from .build_command import Build
from .changes import files_below
from .generated import Generated
from .globs import as_globs
from .intercept import SetupCall
from .report import Report, Severity, literal
from .versions import VersionModule

# The files that xbuild leaves out of a package without being asked.
LEFTOVERS = ("*.pyc", "*.pyo", "*.cpython-*.so", "*.abi3.so", ".DS_Store")
# It leaves out these too, but a project may mean to ship them.
OBJECT_SUFFIX = ".o"


def describe(
    call: SetupCall, build: Build, version_module: VersionModule | None, generated: Generated, report: Report
) -> None:
    distribution = call.distribution
    listed = listed_files(distribution, build, report)
    shipped = built_files(build, listed, report) if build.has_packages else listed
    if version_module:
        version_module.add_template(shipped, listed, report)
    note_foreign_modules(build, generated, report)

    copied = {}
    for member, path in shipped.items():
        original = generated.changes.copied_from(path) if generated.holds(path) else path
        if version_module and member == version_module.member:
            continue
        if original and os.path.basename(original) == os.path.basename(member):
            copied[member] = original
            if original != path:
                generated.note_leftover(path, is_shipped=True)
        else:
            generated.add_member(member, path)

    made = {*shipped, *(module.name.replace(".", "/") for module in build.modules)} - set(copied)
    describe_packages(copied, made, list(generated.changes.original), report)
    add_files(report, "scripts", [(script, "") for script in distribution.scripts or []])
    add_files(report, "headers", [(header, "") for header in distribution.headers or []])
    add_files(report, "data", data_files(distribution, report))


def describe_packages(sources: dict[str, str], made: set[str], project_files: list[str], report: Report) -> None:
    """Sets `packages` and `exclude` so that the wheel gets `sources`: paths in the project, by path in the wheel.

    No pattern may keep out what is `made` by other tables.
    """
    by_top_name: dict[str, dict[str, str]] = defaultdict(dict)
    for member, source in sorted(sources.items()):
        by_top_name[member.partition("/")[0]][member] = source

    packages = []
    exclude = []
    moved = []
    for top, members in by_top_name.items():
        # A package is a directory or a module. A data file at the top of the wheel is neither.
        parent = package_parent(members) if top not in members or top.endswith(".py") else None
        in_place = set()
        for member, source in members.items():
            if parent is not None and source == parent + member and not member.endswith(OBJECT_SUFFIX):
                in_place.add(member)
            else:
                moved.append((source, os.path.dirname(member)))
        if parent is not None:
            packages.append(literal(parent + top))
            present = [path[len(parent) :] for path in project_files if path.startswith(f"{parent}{top}/")]
            exclude += exclude_patterns(present, top, {*members, *made})

    report.tool["packages"] = packages
    if exclude:
        report.tool["exclude"] = exclude
    add_files(report, "packages", moved)


def package_parent(sources: dict[str, str]) -> str | None:
    """The prefix, such as "src/" or "", that leads from the most paths in the wheel to their paths in the project."""
    parents = [source[: -len(member)] for member, source in sources.items() if f"/{source}".endswith(f"/{member}")]
    return max(parents, key=parents.count, default=None)


def listed_files(distribution: Any, build: Build, report: Report) -> dict[str, str]:
    """Each file's path in the project, by its path in the wheel, as setuptools' own build_py lists them."""
    if not distribution.has_pure_modules():
        return {}
    command = distribution.get_command_obj("build_py")
    if not build.has_packages:
        # The project's commands did not get this far, and preparing the extensions may be what stopped them.
        distribution.cmdclass = {}
        distribution.ext_modules = None
        for name in ("egg_info", "build_py"):
            distribution.command_obj.pop(name, None)
        module: Any = importlib.import_module("setuptools.command.build_py")
        command = module.build_py(distribution)
        command.ensure_finalized()

    members = {
        "/".join([*filter(None, package.split(".")), name + ".py"]): path
        for package, name, path in command.find_all_modules()
    }
    for _, source_dir, dest, names in command.data_files if distribution.packages else []:
        directory = os.path.relpath(dest, command.build_lib)
        members.update({os.path.join(directory, name): os.path.join(source_dir, name) for name in names})
    return {
        os.path.normpath(member): report.relative(source) or source
        for member, source in members.items()
        if os.path.isfile(source) and not is_leftover(source)
    }


def built_files(build: Build, listed: dict[str, str], report: Report) -> dict[str, str]:
    """What the commands really put in the wheel: a `listed` file where that was copied, and else the built one."""
    members = {}
    for member in files_below(build.lib_dir):
        path = build.lib_dir / member
        if path not in build.recorded and not is_leftover(member):
            is_copy = member in listed and filecmp.cmp(path, listed[member])
            members[member] = listed[member] if is_copy else os.path.relpath(path, report.root)
    return members


def note_foreign_modules(build: Build, generated: Generated, report: Report) -> None:
    """Notes the extensions that were built without setuptools' compiler. xbuild takes them for leftovers."""
    recorded = {path.name for path in build.recorded}
    for path in files_below(report.root):
        name = os.path.basename(path)
        if name.endswith(".so") and is_leftover(name) and name not in recorded and generated.holds(path):
            report.note(
                Severity.WRONG,
                f"the module {name.partition('.')[0]} is built outside build_ext, and was left out: add an `extension`",
            )


def is_leftover(path: str) -> bool:
    return any(PurePosixPath(path).match(pattern) for pattern in LEFTOVERS)


def exclude_patterns(present: list[str], top: str, kept: set[str]) -> list[str]:
    """Patterns for all that is `present` in the package `top` but `kept`: directories, whole suffixes or files."""
    kept = {member for member in kept if member.startswith(f"{top}/")}
    kept_dirs = {directory for member in kept for directory in PurePosixPath(member).parents}
    kept_suffixes = {PurePosixPath(member).suffix for member in kept} | {"", ".py", ".so"}
    patterns = set()
    for member in present:
        if member in kept or is_leftover(member) or member.endswith(OBJECT_SUFFIX):
            continue
        path = PurePosixPath(member)
        unshipped = [directory for directory in path.parents if directory not in kept_dirs]
        if unshipped:
            patterns.add(glob.escape(str(unshipped[-1])) + "/")
        else:
            patterns.add(glob.escape(member) if path.suffix in kept_suffixes else f"{top}/**/*{path.suffix}")
    return sorted(map(literal, patterns))


def data_files(distribution: Any, report: Report) -> list[tuple[str, str]]:
    """The source and the destination directory of each of setup()'s `data_files`."""
    found = []
    for item in distribution.data_files or []:
        dest, files = ("", [item]) if isinstance(item, str) else item
        if os.path.isabs(dest) or ".." in Path(dest).parts:
            report.note(Severity.WRONG, f"the data files for {dest}: a wheel cannot install outside its environment")
        else:
            found += [(file, os.fspath(dest)) for file in files]
    return found


def add_files(report: Report, scheme: str, files: Iterable[tuple[str, str]]) -> None:
    """Adds a `files` table for each destination among `files`, which are pairs of source and destination."""
    by_dest = defaultdict(list)
    for source, dest in files:
        by_dest[os.path.normpath(dest)].append(source)
    for dest, sources in by_dest.items():
        table: dict[str, Any] = {"from": as_globs(sources, report, is_data=True)}
        if scheme == "packages" or dest != ".":
            table["dest"] = literal(dest)
        if scheme != "packages":
            table["scheme"] = scheme
        report.add_table("files", table)
