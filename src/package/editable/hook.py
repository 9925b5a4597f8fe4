"""Leads imports to an editable install's tree of built files and links to the sources. Written by xbuild."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder


class Finder:
    """Comes before `sys.path`, where the current directory may offer the package without its native parts."""

    def __init__(self, tree: str, sources: dict[str, str]) -> None:
        self.tree = tree
        self.sources = sources

    def find_spec(self, name: str, path: list[str] | None = None, target: object = None) -> ModuleSpec | None:
        top, *below = name.split(".")
        if top not in self.sources:
            return None
        if path is None:
            self.link_neighbours(name)
            spec = PathFinder.find_spec(name, [self.tree])
            # Other distributions may add to a namespace package.
            return spec if spec and spec.loader else None
        if not self.sources[top] or PathFinder.find_spec(name, path):
            return None
        # The module is newer than the last build, so the tree has no link to it yet.
        return PathFinder.find_spec(name, [os.path.join(self.sources[top], *below[:-1])])

    def link_neighbours(self, name: str) -> None:
        """Binaries reach the libraries of torch or NVIDIA's wheels by a path relative to their own."""
        try:
            with open(os.path.join(self.tree, ".neighbours"), encoding="utf-8") as listing:
                neighbours = listing.read().splitlines()
        except FileNotFoundError:
            message = f"{name} is installed as editable, but {self.tree} is gone; run `pip install -e` again"
            raise ModuleNotFoundError(message, name=name) from None
        for neighbour in neighbours:
            link = os.path.join(self.tree, neighbour)
            places = (os.path.abspath(os.path.join(entry, neighbour)) for entry in sys.path)
            found = next((place for place in places if place != link and os.path.isdir(place)), None)
            if found and os.path.realpath(link) != os.path.realpath(found):
                pending = f"{link}.{os.getpid()}"
                os.symlink(found, pending)
                os.replace(pending, link)


def install(tree: str, sources: dict[str, str]) -> None:
    sys.meta_path.insert(0, Finder(tree, sources))  # type: ignore[arg-type]
