"""Makes a command's Python import the project from its staged tree. Written by xbuild.

`PYTHONPATH` is not enough. The current directory comes before it, and has the package without its native parts. So does
the import hook of an editable install, which has those of an earlier build.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder


class StagedFinder:
    def __init__(self, tree: str) -> None:
        self.tree = tree

    def find_spec(self, name: str, path: list[str] | None = None, target: object = None) -> ModuleSpec | None:
        *packages, _ = name.split(".")
        spec = PathFinder.find_spec(name, [os.path.join(self.tree, *packages)])
        # Other distributions may add to a namespace package.
        return spec if spec and spec.loader else None


def run_hidden_module() -> None:
    """Runs the `sitecustomize` that this one hides. pip isolates a build with one."""
    this = sys.modules.pop(__name__)
    sys.path.remove(os.path.dirname(os.path.abspath(__file__)))
    try:
        import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules[__name__] = this


run_hidden_module()
sys.meta_path.insert(0, StagedFinder(os.environ["XBUILD_STAGED_DIR"]))  # type: ignore[arg-type]
