"""The long description. It follows the files that it came from wherever the manifest can say how."""

from __future__ import annotations

import os
from typing import Any

from .report import Report, Severity, escape_braces, literal

SUFFIXES = {"text/markdown": ".md", "text/x-rst": ".rst", "text/plain": ".txt"}
TYPES = {**{suffix: content_type for content_type, suffix in SUFFIXES.items()}, "": "text/plain"}
# A longer text gets a file of its own.
MAX_INLINE_LINES = 15
# What stands for the version in such a file.
VERSION_MARK = "@VERSION@"


def describe(fields: Any, texts: dict[str, str], report: Report) -> str | dict[str, str] | None:
    """The value of `readme` in [project]. It is None if there is none, or if the `metadata` table gives it."""
    description = (fields.long_description or "").replace("\r\n", "\n").lstrip("\ufeff")
    if not description.strip():
        return None
    texts = {path: text for path, text in texts.items() if text.strip()}
    same = next((path for path, text in texts.items() if text.strip() == description.strip()), None)
    if same:
        return as_file(same, fields.long_description_content_type or implied_type(same) or "text/x-rst")

    content_type = fields.long_description_content_type or "text/x-rst"
    expression = as_joined_files(description, texts)
    if expression:
        report.tool.setdefault("metadata", {})["readme"] = {"text": expression, "content-type": content_type}
        return None

    origins = files_behind(description, texts, report)
    if not origins and description.count("\n") < MAX_INLINE_LINES:
        return {"text": description, "content-type": content_type}
    version = str(fields.version)
    has_version_added = bool(origins) and version in description and not any(version in it for it in origins.values())
    text = description.replace(version, VERSION_MARK) if has_version_added else description
    name = report.add_file("DESCRIPTION" + SUFFIXES.get(content_type.partition(";")[0].strip(), ".txt"), text)
    if origins:
        report.note(
            Severity.STALE,
            f"setup.py computed the long description from {', '.join(origins)}, and today's result is now in {name}: "
            f"keep that up to date, or point `readme` at {next(iter(origins))}",
        )
    if not has_version_added:
        return as_file(name, content_type)
    expression = f"{{{{ read('{name}') | replace('{VERSION_MARK}', project.public_version) }}}}"
    report.tool.setdefault("metadata", {})["readme"] = {"text": expression, "content-type": content_type}
    return None


def implied_type(path: str) -> str | None:
    return TYPES.get(os.path.splitext(path)[1].lower())


def as_file(path: str, content_type: str) -> str | dict[str, str]:
    return path if content_type == implied_type(path) else {"file": path, "content-type": content_type}


def as_joined_files(description: str, texts: dict[str, str]) -> str | None:
    """A string of the manifest that gives `description`, if that is whole files with a few lines between them."""
    found = sorted(
        (description.index(text), path)
        for path, text in texts.items()
        if text in description and text.count("\n") > 1 and "'" not in path
    )
    parts = []
    between = ""
    position = 0
    for start, path in found:
        if start >= position:
            between += description[position:start]
            parts += [escape_braces(description[position:start]), f"{{{{ read('{literal(path)}') }}}}"]
            position = start + len(texts[path])
    between += description[position:]
    if not parts or between.count("\n") >= MAX_INLINE_LINES:
        return None
    return "".join([*parts, escape_braces(description[position:])])


def files_behind(description: str, texts: dict[str, str], report: Report) -> dict[str, str]:
    """The text of each file that has given `description` a good part of its lines. A program may have read a README."""
    readmes = {
        path.name: path.read_text("utf-8-sig", "replace") for path in report.root.glob("README*") if path.is_file()
    }
    lines = {line.strip() for line in description.splitlines() if len(line.strip()) > 20}
    script = report.root / "setup.py"
    in_script = script.read_text("utf-8", "replace") if script.exists() else ""
    lines = {line for line in lines if line not in in_script}

    def has_given_lines(text: str) -> bool:
        own = {line.strip() for line in text.splitlines() if len(line.strip()) > 20}
        return len(own & lines) > min(len(own), len(lines)) / 3

    return {
        path: text for path, text in sorted({**readmes, **texts}.items(), key=readme_first) if has_given_lines(text)
    }


def readme_first(item: tuple[str, str]) -> tuple[bool, str]:
    return not os.path.basename(item[0]).upper().startswith("README"), item[0]
