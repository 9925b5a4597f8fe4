"""Compares two generated Python modules: `compare_modules.py OLD NEW`.

It prints the names whose values differ as JSON, each with both values, or `null` if only the text can tell.
"""

from __future__ import annotations

import ast
import inspect
import json
import os
import re
import sys
from typing import Any

PLAIN_TYPES = (str, bytes, int, float, tuple, list, dict, set, frozenset, type(None))


def parse(path: str) -> ast.Module:
    with open(path, "rb") as file:
        tree = ast.parse(file.read())
    if ast.get_docstring(tree) is not None:
        del tree.body[0]
    return tree


def values_of(tree: ast.Module, path: str) -> dict[str, str]:
    """What a module offers. A function without parameters counts by its result, and others by their code."""
    names: dict[str, Any] = {"__name__": "compared", "__file__": os.path.basename(path)}
    given = {*names, "__builtins__", "__annotations__", "__all__", "TYPE_CHECKING"}
    exec(compile(tree, path, "exec", dont_inherit=True), names)

    definitions = {it.name: it for it in ast.walk(tree) if isinstance(it, (ast.FunctionDef, ast.ClassDef))}
    used_within = {it.id for node in definitions.values() for it in ast.walk(node) if isinstance(it, ast.Name)}
    values = {}
    for name in sorted(names.keys() - given):
        value = names[name]
        if name in definitions and inspect.isfunction(value) and not inspect.signature(value).parameters:
            result = value()
            items = result.items() if isinstance(result, dict) else ()
            values.update({f"{name}()[{key!r}]": repr(it) for key, it in items} or {f"{name}()": repr(result)})
        elif name in definitions:
            values[name] = ast.dump(definitions[name])
        elif isinstance(value, PLAIN_TYPES) and (name not in used_within or "version__" in name):
            values[name] = repr(value)
    return values


def changes(old_path: str, new_path: str) -> list[tuple[str, str, str | None]] | None:
    old_tree, new_tree = parse(old_path), parse(new_path)
    if ast.dump(old_tree) == ast.dump(new_tree):
        return []
    # A module that holds the version is there for its values. Any other may have effects too.
    if not re.search(r"(?<![a-z])version", os.path.basename(new_path).lower()):
        return None
    old, new = values_of(old_tree, old_path), values_of(new_tree, new_path)
    return [(name, value, new.get(name)) for name, value in old.items() if new.get(name) != value]


print(json.dumps(changes(*sys.argv[1:])))
