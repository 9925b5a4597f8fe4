"""Leads imports to an editable install's tree of built files and links to the sources. Written by xbuild."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder


class Finder:
    """Comes before `sys.path`, where the current directory may offer the package without its native parts."""

    def __init__(self, tree: str, sources: dict[str, str], leftovers: list[str]) -> None:
        self.tree = tree
        self.sources = sources
        self.leftovers = leftovers

    def find_spec(self, name: str, path: list[str] | None = None, target: object = None) -> ModuleSpec | None:
        top, *below = name.split(".")
        if top not in self.sources:
            return None
        if path is None:
            self.prepare(top)
            spec = PathFinder.find_spec(name, [self.tree])
            # Other distributions may add to a namespace package.
            return spec if spec and spec.loader else None
        in_tree = os.path.join(self.tree, top, *below[:-1])
        if not below or not self.sources[top]:
            # This install may add modules to a package of another distribution's.
            is_addition = below and in_tree not in path and not PathFinder.find_spec(name, path)
            return PathFinder.find_spec(name, [in_tree]) if is_addition else None

        in_sources = os.path.join(self.sources[top], *below[:-1])
        if in_tree in path:
            if PathFinder.find_spec(name, path):
                return None
        elif os.path.realpath(in_sources) not in map(os.path.realpath, path):
            return None
        # The module is newer than this process, or its package was loaded from the sources, as pytest does.
        self.prepare(top)
        return PathFinder.find_spec(name, [in_tree, in_sources])

    def prepare(self, top: str) -> None:
        self.link_neighbours(top)
        self.link_sources(os.path.join(self.tree, top), self.sources[top])

    def link_sources(self, in_tree: str, in_sources: str) -> None:
        """A directory with built files has a link for each source, and sources come and go between builds."""
        if os.path.islink(in_tree) or not os.path.isdir(in_tree) or not os.path.isdir(in_sources):
            return
        present, wanted = set(os.listdir(in_tree)), set(os.listdir(in_sources))
        for entry in present | wanted:
            link, source = os.path.join(in_tree, entry), os.path.join(in_sources, entry)
            try:
                if entry in present and entry in wanted:
                    self.link_sources(link, source)
                    continue
                if entry in wanted and not self.is_leftover(entry):
                    os.symlink(source, link)
                elif entry in present and os.path.islink(link) and os.readlink(link) == source:
                    os.unlink(link)
                else:
                    continue
            except OSError:
                # Another process was first, or the tree is read-only and `find_spec` turns to the sources.
                pass
            sys.path_importer_cache.pop(in_tree, None)

    def is_leftover(self, entry: str) -> bool:
        # This is seldom needed, and the hook is loaded whenever Python starts.
        from fnmatch import fnmatchcase

        return any(fnmatchcase(entry, pattern) for pattern in self.leftovers)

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


def install(tree: str, sources: dict[str, str], leftovers: list[str]) -> None:
    sys.meta_path.insert(0, Finder(tree, sources, leftovers))  # type: ignore[arg-type]
