"""Spells lists of files with globs: where that is shorter, and where the script would take a new file too."""

from __future__ import annotations

import glob
import os
from collections import defaultdict
from functools import lru_cache
from typing import Sequence

from .report import Report, distinct
from .twins import is_twin, original_of, twin_of


def as_globs(paths: list[str], report: Report, ending: Sequence[str] = ()) -> list[str]:
    """The list for a key such as `sources`. `ending` follows the `paths`, and is spelled already."""
    files = [path for path in paths if not is_twin(path)]
    plain = [*shortened(files, report), *ending]
    used = {report.relative(path): path for path in paths}
    patterns = patterns_that_match([path for path in used if path], report)
    report.listings.used.update(patterns)
    if files != paths:
        followed = following_script(used, patterns, report)
        report.listings.lists.append((plain, [*followed, *ending]))
    return plain


def shortened(paths: list[str], report: Report) -> list[str]:
    """Replaces files by `directory/*.suffix`, less any exceptions, where that is much shorter."""
    groups = defaultdict(list)
    for path in paths:
        directory = os.path.dirname(report.relative(path) or path)
        suffix = os.path.splitext(path)[1]
        groups[os.path.join(glob.escape(directory), "*" + suffix)].append(path)

    result = []
    for pattern, group in groups.items():
        found = {os.path.abspath(path): path for path in matches(pattern)}
        wanted = set(map(os.path.abspath, group))
        exceptions = [path for absolute, path in found.items() if absolute not in wanted]
        is_much_shorter = len(group) > 2 + 4 * len(exceptions)
        if is_much_shorter and wanted <= set(found):
            result += with_exceptions(pattern, exceptions, report)
        else:
            result += map(report.path, group)
    return result


def patterns_that_match(paths: list[str], report: Report) -> dict[str, str]:
    """The script's patterns that match any of `paths`, each with its line. A last `*` gets the file's suffix."""
    suffixes = distinct(os.path.splitext(path)[1] for path in paths)
    originals = set(map(original_of, paths))
    found: dict[str, str] = {}
    for listed, line in report.listings.seen.items():
        for pattern in [listed + suffix for suffix in suffixes] if listed.endswith("*") else [listed]:
            if originals.intersection(matches(pattern)):
                found.setdefault(pattern, line)
    return found


def following_script(used: dict[str | None, str], patterns: dict[str, str], report: Report) -> list[str]:
    """The list with each pattern of which the script has taken the twins. `used` are the paths, by their plain form."""
    listings = report.listings
    unexplained = {path for path in used if path and is_twin(path)}
    rest = {plain: path for plain, path in used.items() if not is_twin(path)}
    globs = []
    for pattern, line in patterns.items():
        taken = [path for path in matches(pattern) if path in rest]
        left = [path for path in matches(pattern) if path not in used]
        twins = unexplained.intersection(map(twin_of, matches(pattern)))
        if twins and not taken and not used.keys() & set(map(original_of, twins)):
            listings.one_table_each[pattern] = line
            unexplained -= twins
        # Where the script passes over twins, it goes by a rule that exceptions for today's files do not say.
        elif twins and set(map(twin_of, taken)) <= twins and set(map(twin_of, left)) <= twins:
            globs += with_exceptions(pattern, left, report)
            rest = {plain: path for plain, path in rest.items() if plain not in taken}
            unexplained -= twins
    for pattern, line in patterns.items():
        if unexplained.intersection(map(twin_of, matches(pattern))):
            listings.unfollowed[pattern] = line
            break
    return [*globs, *shortened(list(rest.values()), report)]


def with_exceptions(pattern: str, exceptions: list[str], report: Report) -> list[str]:
    return [report.path(pattern), *("!" + report.path(path) for path in exceptions)]


@lru_cache(maxsize=None)
def matches(pattern: str) -> list[str]:
    """What `pattern` matches once the build has run, without the twins."""
    return sorted(path for path in glob.glob(pattern, recursive=True) if not is_twin(path))
