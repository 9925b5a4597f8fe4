"""Raises the project's version in the copy, as its next release would, to see what else changes."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Callable, Iterator

from .reads import Reads

SETTINGS_FILES = ("setup.py", "pyproject.toml", "setup.cfg", "PKG-INFO")
# How a line that holds one number of the version names it.
NUMBER_NAMES = ("major", "minor", "patch|micro|release|revision|bugfix|build")
MAX_FILE_SIZE = 1 << 22
# What follows the numbers of a version that is not final.
STAGE = re.compile(r"([-._]?(alpha|beta|a|b|rc|pre|dev)[-._]?\d*)+")
NAMES_ALPHA_OR_BETA = re.compile(r"""["'](a|b|alpha|beta)["']""")


def raise_version(reads: Reads, old: str, new: str, files: list[str], place: int, stage: str) -> None:
    """Changes the release numbers `old` to `new` in one of the places that may be their source.

    Only one place changes, so that an equal number which means something else stays. `files` are those that the script
    reads. Tags are not touched, since a copy shares them with a linked worktree: `programs` changes what git prints.
    With a `stage` such as `rc1`, a final release also gets that, and a pre-release becomes final.
    """
    texts = {}
    for name in dict.fromkeys([*SETTINGS_FILES, *files]):
        path = Path(name)
        # A link may lead out of the copy.
        if path.is_file() and Path.cwd() in path.resolve().parents and path.stat().st_size < MAX_FILE_SIZE:
            texts[path] = path.read_bytes().decode("latin-1")
    edits = [(rank, path, edit) for path, text in texts.items() for rank, edit in edits_of(path, text, old, new, stage)]
    edits.sort(key=lambda edit: edit[0])

    reads.version_places = len(edits)
    os.environ.update(SETUPTOOLS_SCM_PRETEND_VERSION=new + stage, PBR_VERSION=new + stage)
    if place < len(edits):
        _, path, edit = edits[place]
        path.write_bytes(edit().encode("latin-1"))


def edits_of(path: Path, text: str, old: str, new: str, stage: str) -> Iterator[tuple[int, Callable[[], str]]]:
    """Each way to raise the version in `text`, with a rank that is lower for a likelier one."""
    old_numbers, new_numbers = old.split("."), new.split(".")

    def replacing(*spans: tuple[tuple[int, int], str]) -> Callable[[], str]:
        def edit() -> str:
            edited = text
            for (start, end), replacement in sorted(spans, reverse=True):
                edited = edited[:start] + replacement + edited[end:]
            return edited

        return edit

    as_text = r"(?<![\d.])" + r"\.".join(f"({number})" for number in old_numbers) + r"(?!\.?\d)"
    as_tuple = r"[(\[=]\s*" + r"[\"']?\s*,\s*[\"']?".join(f"({number})" for number in old_numbers) + r"\b(?!\.)"
    for match in re.finditer(f"{as_text}|{as_tuple}", text):
        spans = [match.span(group + 1) for group, number in enumerate(match.groups()) if number]
        before = text[text.rfind("\n", 0, match.start()) + 1 : match.start()]
        is_named = "version" in f"{path.name} {before}".lower()
        is_metadata = path.name == "PKG-INFO"
        changes = list(zip(spans, new_numbers))
        if stage and match[1]:
            present = STAGE.match(text, match.end())
            changes.append((present.span(), "") if present else ((match.end(), match.end()), stage))
        yield (0 if is_named else 3) + (2 if is_metadata else 0), replacing(*changes)

    named = [
        re.search(rf"(?i)(?:{names})\w*[\"']?[ \t]*(?::[ \t]*int[ \t]*)?[=: \t][ \t]*[\"']?({number})\b(?!\.)", text)
        for names, number in zip(NUMBER_NAMES, old_numbers)
    ]
    if len(named) > 1 and all(named):
        yield 1, replacing(*((found.span(1), number) for found, number in zip(named, new_numbers) if found))
