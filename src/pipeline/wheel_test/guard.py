"""Runs as each Python of the test environment starts, and lets only the wheel answer for the wheel's packages.

Leaving the source tree off `sys.path` is not enough: Python adds a script's directory, and pytest adds the project's
root or its `pythonpath` setting. So the finders of all other directories are made not to see those packages.
"""

from __future__ import annotations

import json
import os
import sys
from importlib import machinery
from types import ModuleType

SITE = os.path.dirname(os.path.realpath(__file__))

with open(os.path.join(SITE, "_xbuild_guard.json"), encoding="utf-8") as file:
    SETTINGS = json.load(file)


def is_in_source_tree(directory: str) -> bool:
    roots = [SETTINGS["source"], *SETTINGS["package_parents"]]
    return any(os.path.commonpath([root, directory]) == root for root in roots)


def is_standard_library(directory: str) -> bool:
    return directory == os.path.dirname(os.__file__) or os.path.basename(directory) == "lib-dynload"


def may_answer(directory: str, module: str) -> bool:
    # The standard library hides a package of the same name for the wheel's users too.
    if is_standard_library(directory):
        return True
    if module in SETTINGS["packages"]:
        return os.path.realpath(directory) == SITE
    if module in SETTINGS["namespaces"]:
        # Other distributions may have their own parts of a namespace package.
        real = os.path.realpath(directory)
        return real == SITE or not is_in_source_tree(real)
    return True


class GuardedFinder(machinery.FileFinder):
    def find_spec(self, fullname: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        return super().find_spec(fullname, target) if may_answer(self.path, fullname) else None


sys.path_hooks.insert(
    0,
    GuardedFinder.path_hook(
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    ),
)
sys.path_importer_cache.clear()

# A `.pth` file of the user's environment may name the source tree, which has modules that the wheel may lack.
sys.path[:] = [
    entry for entry in sys.path if os.path.realpath(entry) not in (SETTINGS["source"], *SETTINGS["package_parents"])
]

if SETTINGS["is_emulated"]:
    # `venv` links to this program, and only the environment's own `python` knows how to start the emulator.
    sys._base_executable = sys.executable  # type: ignore[attr-defined]
