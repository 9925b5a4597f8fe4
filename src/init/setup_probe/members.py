"""Which files setuptools would ship, said as briefly as `packages`, `exclude` and `files` allow."""

from __future__ import annotations

import glob
import importlib
import os
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any, Iterable

from .intercept import SetupCall
from .report import Report, Severity, literal
from .watch import ActionRefused

# The files that xbuild leaves out of a package without being asked.
LEFTOVERS = ("*.pyc", "*.pyo", "*.o", "*.cpython-*.so", "*.abi3.so", ".DS_Store")


def describe(call: SetupCall, scratch: Path, report: Report) -> None:
    distribution = call.distribution
    describe_packages(shipped_files(distribution, scratch, report), report)
    add_files(report, "scripts", [(script, "") for script in distribution.scripts or []])
    add_files(report, "headers", [(header, "") for header in distribution.headers or []])
    add_files(report, "data", data_files(distribution, report))


def describe_packages(sources: dict[str, str], report: Report) -> None:
    """Sets `packages` and `exclude` so that the wheel gets `sources`: paths in the project, by path in the wheel."""
    by_top_name: dict[str, dict[str, str]] = defaultdict(dict)
    for member, source in sorted(sources.items()):
        by_top_name[member.partition("/")[0]][member] = source

    packages = []
    exclude = []
    moved = []
    for top, members in by_top_name.items():
        parent = package_parent(members)
        in_place = set()
        for member, source in members.items():
            if parent is not None and source == parent + member:
                in_place.add(member)
            else:
                moved.append((source, os.path.dirname(member)))
        if parent is not None:
            packages.append(literal(parent + top))
            exclude += exclude_patterns(report.root / parent, top, in_place)

    report.tool["packages"] = packages
    if exclude:
        report.tool["exclude"] = exclude
    if moved:
        report.note(
            Severity.CHECK, "`package_dir` renames a directory, so its files are copied, even in an editable install"
        )
        add_files(report, "packages", moved)


def package_parent(sources: dict[str, str]) -> str | None:
    """The prefix, such as "src/" or "", that leads from the most paths in the wheel to their paths in the project."""
    parents = [source[: -len(member)] for member, source in sources.items() if f"/{source}".endswith(f"/{member}")]
    return max(parents, key=parents.count, default=None)


def shipped_files(distribution: Any, scratch: Path, report: Report) -> dict[str, str]:
    """Each file's path in the project, by its path in the wheel, according to setuptools' own commands."""
    custom_commands = distribution.cmdclass
    distribution.cmdclass = {}
    distribution.get_option_dict("egg_info")["egg_base"] = ("xbuild", str(scratch))
    # Listing the sources of extensions would start preparing them.
    extensions = distribution.ext_modules
    distribution.ext_modules = None

    module: Any = importlib.import_module("setuptools.command.build_py")
    command = module.build_py(distribution)
    command.build_lib = "/"
    command.ensure_finalized()
    members = {
        "/".join([*filter(None, package.split(".")), name + ".py"]): path
        for package, name, path in command.find_all_modules()
    }
    try:
        for _, source_dir, dest, names in command.data_files if distribution.packages else []:
            members.update({os.path.join(dest, name): os.path.join(source_dir, name) for name in names})
    except ActionRefused as refusal:
        report.note(Severity.CHECK, f"listing the packages' data files {refusal}, so they are missing: see `exclude`")

    distribution.cmdclass = custom_commands
    distribution.ext_modules = extensions
    return {
        os.path.normpath(member).lstrip("/"): report.relative(source) or source
        for member, source in members.items()
        if os.path.isfile(source) and not is_leftover(source)
    }


def is_leftover(path: str) -> bool:
    return any(PurePosixPath(path).match(pattern) for pattern in LEFTOVERS)


def exclude_patterns(parent: Path, top: str, kept: set[str]) -> list[str]:
    """Patterns for all in the package `parent / top` but `kept`: whole directories, whole suffixes or single files."""
    kept_dirs = {str(directory) for member in kept for directory in PurePosixPath(member).parents}
    kept_suffixes = {PurePosixPath(member).suffix for member in kept} | {"", ".py"}
    patterns = set()
    for directory, subdirectories, names in os.walk(parent / top):
        here = Path(directory).relative_to(parent).as_posix()
        unshipped = [name for name in subdirectories if f"{here}/{name}" not in kept_dirs]
        subdirectories[:] = [name for name in subdirectories if name not in unshipped]
        patterns |= {glob.escape(f"{here}/{name}") + "/" for name in unshipped if name != "__pycache__"}

        for name in names:
            suffix = PurePosixPath(name).suffix
            if f"{here}/{name}" not in kept and not is_leftover(name):
                patterns.add(glob.escape(f"{here}/{name}") if suffix in kept_suffixes else f"{top}/**/*{suffix}")
    return sorted(map(literal, patterns))


def data_files(distribution: Any, report: Report) -> list[tuple[str, str]]:
    """The source and the destination directory of each of setup()'s `data_files`."""
    found = []
    for item in distribution.data_files or []:
        dest, files = ("", [item]) if isinstance(item, str) else item
        if os.path.isabs(dest) or ".." in Path(dest).parts:
            report.note(Severity.CHECK, f"the data files for {dest}: a wheel cannot install outside its environment")
        else:
            found += [(file, os.fspath(dest)) for file in files]
    return found


def add_files(report: Report, scheme: str, files: Iterable[tuple[str, str]]) -> None:
    """Adds a `files` table for each destination among `files`, which are pairs of source and destination."""
    by_dest = defaultdict(list)
    for source, dest in files:
        by_dest[os.path.normpath(dest)].append(source)
    for dest, sources in by_dest.items():
        table: dict[str, Any] = {"from": as_globs(sources, report)}
        if scheme == "packages" or dest != ".":
            table["dest"] = literal(dest)
        if scheme != "packages":
            table["scheme"] = scheme
        report.add_table("files", table)


def as_globs(paths: list[str], report: Report) -> list[str]:
    """Replaces files by `directory/*.suffix`, less any exceptions, where that is much shorter."""
    groups = defaultdict(list)
    for path in paths:
        directory = os.path.dirname(report.relative(path) or path)
        suffix = os.path.splitext(path)[1]
        groups[os.path.join(glob.escape(directory), "*" + suffix)].append(path)

    result = []
    for pattern, group in groups.items():
        matches = {os.path.abspath(path): path for path in sorted(glob.glob(pattern))}
        wanted = set(map(os.path.abspath, group))
        exceptions = [path for absolute, path in matches.items() if absolute not in wanted]
        is_much_shorter = len(group) > 2 + 4 * len(exceptions)
        if is_much_shorter and wanted <= set(matches):
            result += [report.path(pattern), *("!" + report.path(path) for path in exceptions)]
        else:
            result += map(report.path, group)
    return result
