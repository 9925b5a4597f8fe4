"""Runs setup.py up to its call of setup(), with Cython and torch describing extensions instead of preparing them."""

from __future__ import annotations

import copy
import importlib
import importlib.abc
import importlib.machinery
import os
import runpy
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Dict

from . import cffi_modules, cython, in_tree_backend, protos, torch_extensions
from .report import Report, Severity
from .request import Request

# Arguments of setup() that are converted, or that mean nothing to a wheel.
HANDLED_ARGUMENTS = """
    author author_email classifiers cmdclass data_files description download_url entry_points exclude_package_data
    ext_modules ext_package extras_require headers include_dirs include_package_data install_requires keywords libraries
    license license_expression license_file license_files long_description long_description_content_type maintainer
    maintainer_email name options package_data package_dir packages platforms project_urls provides py_modules
    python_requires script_args script_name scripts setup_requires test_loader test_runner test_suite tests_require url
    use_scm_version version zip_safe command_options cmake_args cmake_install_dir cmake_source_dir cffi_modules
    distclass has_ext_modules
"""
# The commands that have a part in making a wheel, and whose work is not seen by running `build`.
UNSEEN_COMMANDS = ("install", "bdist_wheel", "build_scripts")
# Packages whose commands do nothing that xbuild does not do too.
KNOWN_COMMAND_PACKAGES = ("Cython", "distutils", "pybind11", "setuptools", "versioneer", "wheel")

# The patch for each module, by its name.
Patches = Dict[str, Callable[[Any], None]]


@dataclass
class SetupCall:
    """What setup.py passed to setup()."""

    arguments: dict[str, Any]
    distribution: Any
    """The setuptools Distribution for the arguments, which has read setup.cfg and pyproject.toml too."""


class SetupReached(BaseException):
    """Ends the script at setup(). It is no Exception, so that few scripts that would try again catch it."""


first_call: SetupCall | None = None
"""A later call is the script's fallback for a build that has failed, and usually has no extensions."""


def run_setup_script(report: Report, request: Request, more_patches: list[Patches]) -> SetupCall:
    root = report.root
    finders = sys.meta_path
    finders.insert(finders.index(importlib.machinery.PathFinder), PatchingFinder([PATCHES, *more_patches]))
    # The standard library's distutils, which setuptools before 60 prefers, may start compilers where none can see it.
    os.environ.setdefault("SETUPTOOLS_USE_DISTUTILS", "local")
    setuptools: Any = importlib.import_module("setuptools")
    core: Any = importlib.import_module("distutils.core")
    setuptools.setup = core.setup = lambda **arguments: end_script(arguments, root)
    sys.path[:0] = [str(root / directory) for directory in import_directories(request)]

    try:
        if request.backend and request.backend_path:
            in_tree_backend.build_wheel(request.backend, request.scratch, report)
        elif (root / "setup.py").exists():
            runpy.run_path(str(root / "setup.py"), run_name="__main__")
        else:
            setuptools.setup()
    except (SetupReached, Exception, SystemExit):
        if first_call is None:
            raise
    if first_call is None:
        raise RuntimeError("setup.py ended without calling setup()")
    os.chdir(root)
    return first_call


def end_script(arguments: dict[str, Any], root: Path) -> None:
    """Stands in for setup(). The distribution is made here, while all that the caller has patched is in force."""
    global first_call
    if first_call:
        raise SetupReached
    # A backend may work in a temporary copy of its own.
    os.chdir(root)
    setuptools: Any = importlib.import_module("setuptools")
    attributes = {key: value for key, value in arguments.items() if key != "distclass"}
    distribution = arguments.get("distclass", setuptools.Distribution)({"script_name": "setup.py", **attributes})
    distribution.parse_config_files()
    if hasattr(distribution, "set_defaults"):
        distribution.set_defaults()
    if distribution.metadata.long_description:
        distribution.metadata.long_description = distribution.metadata.get_long_description()
    # The fallback may empty the script's own list.
    distribution.ext_modules = copy.copy(distribution.ext_modules)
    first_call = SetupCall(arguments, distribution)
    raise SetupReached


def import_directories(request: Request) -> list[str]:
    """The project's directories that its backend imports from. Only setuptools' legacy backend adds the script's."""
    is_legacy = not request.backend or request.backend.endswith(":__legacy__")
    return ["."] if is_legacy else request.backend_path


def note_unconverted(call: SetupCall, report: Report) -> None:
    """Notes the arguments and the custom commands that the manifest does not carry over."""
    for key, value in call.arguments.items():
        if value and key not in HANDLED_ARGUMENTS.split():
            report.note(Severity.CHECK, f"setup({key}=...) has no counterpart")

    for name, command in call.distribution.cmdclass.items():
        # A bdist_wheel that only chooses the tags is converted.
        only_tags = name == "bdist_wheel" and "run" not in vars(command)
        if name.startswith(UNSEEN_COMMANDS) and not only_tags and is_custom_command(name, command, call, report):
            report.note(
                Severity.CHECK,
                f"the custom command {name} ({getattr(command, '__name__', command)}) was not converted: "
                "what it adds to the wheel belongs in a `command` or `files` table",
            )


def is_custom_command(name: str, command: Any, call: SetupCall, report: Report) -> bool:
    """Whether the project chose `command`, and it may do work that xbuild does not know of."""
    module = getattr(command, "__module__", "")
    if module.partition(".")[0] in (__package__, *KNOWN_COMMAND_PACKAGES):
        return False
    # Plug-ins add commands of their own, which are not the project's.
    file = getattr(sys.modules.get(module), "__file__", None)
    return name in (call.arguments.get("cmdclass") or {}) or bool(file and report.relative(file))


def patch_scikit_build(module: Any) -> None:
    """Intercepts scikit-build's setup(), which would run CMake before it calls that of setuptools."""

    def setup(**arguments: Any) -> None:
        end_script({"cmake_source_dir": ".", **arguments}, Path.cwd())

    module.setup = setup


PATCHES: Patches = {
    **cffi_modules.PATCHES,
    **protos.PATCHES,
    **cython.PATCHES,
    "skbuild": patch_scikit_build,
    **torch_extensions.PATCHES,
}


class PatchingFinder(importlib.abc.MetaPathFinder):
    """Patches a module as it is imported, since importing it just in case would be slow."""

    def __init__(self, tables: list[Patches]) -> None:
        self.tables = tables

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        patches = [table[name] for table in self.tables if name in table]
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if patches else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            for patch in patches:
                patch(module)

        spec.loader.exec_module = execute_and_patch
        found: importlib.machinery.ModuleSpec = spec
        return found
