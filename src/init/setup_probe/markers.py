"""Helpers for markers: words that the project is fed, so as to see where in the manifest they end up."""

from __future__ import annotations

import json
from typing import Any, Callable

from .report import Report, Severity


class MarkerLost(Exception):
    """The project changed a marker in a way that no expression follows."""


def rewrite(value: Any, text: Callable[[str], str], items: Callable[[list[Any]], list[Any]] = list) -> Any:
    """`value` with `items` applied to each of its lists, and then `text` to each of its strings."""
    if isinstance(value, dict):
        return {key: rewrite(item, text, items) for key, item in value.items()}
    if isinstance(value, list):
        return [rewrite(item, text, items) for item in items(value)]
    return text(value) if isinstance(value, str) else value


def holds(value: Any, marker: str) -> bool:
    """Whether a key or a string of `value` has `marker`, in upper or lower case."""
    return marker in json.dumps(value).lower()


def drop_notes_on(report: Report, marker: str) -> None:
    """A marker looks like a path of this machine, which the expression that replaces it is not."""
    report.notes = [(level, text) for level, text in report.notes if marker not in text or level == Severity.WRONG]


def jinja_string(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
