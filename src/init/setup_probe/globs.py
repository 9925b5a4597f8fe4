"""Spells lists of files with globs: where that is shorter, and where the script would take a new file too."""

from __future__ import annotations

import glob
import os
from collections import defaultdict
from functools import lru_cache
from typing import Sequence

from .changes import stamp
from .listings import words_filtered_by
from .report import Report, distinct
from .twins import is_twin, original_of, originals_matching, stranger_for, twin_of

SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx", ".S")

matches_below = lru_cache(maxsize=None)(originals_matching)


def as_globs(paths: list[str], report: Report, ending: Sequence[str] = (), *, is_data: bool = False) -> list[str]:
    """The list for `sources`, or for `from` if it `is_data`. `ending` follows the `paths`, and is spelled already."""
    files = [path for path in paths if not is_twin(path)]
    plain = [*shortened(files, report), *ending]
    used = {report.relative(path) or path: path for path in paths}
    patterns = patterns_that_match(list(used), report, is_data)
    report.listings.used.update(patterns)
    if files != paths:
        followed = following_script(used, patterns, report, is_data)
        report.listings.lists.append((plain, [*followed, *ending]))
    note_patterns_without_twins(list(used), patterns, report)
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
        found = {os.path.abspath(path): path for path in matches(pattern, report)}
        wanted = set(map(os.path.abspath, group))
        exceptions = [path for absolute, path in found.items() if absolute not in wanted]
        is_much_shorter = len(group) > 2 + 4 * len(exceptions)
        if is_much_shorter and wanted <= set(found) and can_be_exceptions(exceptions, report):
            result += with_exceptions(pattern, exceptions, report)
        else:
            result += map(report.path, group)
    return result


def patterns_that_match(paths: list[str], report: Report, is_data: bool) -> dict[str, str]:
    """The script's patterns that match any of `paths`, each with its line. A last `*` also gets each suffix."""
    suffixes = distinct([*([""] if is_data else []), *(os.path.splitext(path)[1] for path in paths)])
    originals = set(map(original_of, paths))
    found: dict[str, str] = {}
    for listed, line in report.listings.seen.items():
        for pattern in [listed + suffix for suffix in suffixes] if listed.endswith("*") else [listed]:
            if originals.intersection(matches(pattern, report)):
                found.setdefault(pattern, line)
    return found


def following_script(used: dict[str, str], patterns: dict[str, str], report: Report, is_data: bool) -> list[str]:
    """The list with each pattern of which the script has taken the twins. `used` are the paths, by their plain form."""
    listings = report.listings
    unexplained = set(filter(is_twin, used))
    rest = {plain: path for plain, path in used.items() if not is_twin(path)}
    globs = []
    for pattern, line in patterns.items():
        twins = unexplained.intersection(map(twin_of, matches(pattern, report)))
        stranger = stranger_for(pattern)
        if not twins or (stranger and stranger not in used and any(os.path.splitext(it)[1] for it in twins)):
            continue
        taken = [path for path in matches(pattern, report) if path in rest]
        left = [path for path in matches(pattern, report) if path not in used]
        # In `from`, a file keeps its path below the first wildcard.
        would_move = is_data and glob.has_magic(os.path.dirname(pattern))
        if not used.keys() & set(map(original_of, twins)):
            listings.one_table_each[pattern] = line
        # Where the script passes over twins, it goes by a rule that exceptions for today's files do not say.
        elif set(map(twin_of, [*taken, *left])) <= twins and not would_move and can_be_exceptions(left, report):
            globs += with_exceptions(pattern, left, report)
            rest = {plain: path for plain, path in rest.items() if plain not in taken}
        else:
            # Narrower patterns may follow, but none that reaches a new directory.
            if "**" in pattern:
                listings.unfollowed[pattern] = line
            continue
        unexplained -= twins
        if any(not any(word in path for path in left) for word in words_filtered_by(line)):
            listings.unfollowed[pattern] = line
    for pattern, line in patterns.items():
        if unexplained.intersection(map(twin_of, matches(pattern, report))):
            listings.unfollowed[pattern] = line
            break
    return [*globs, *shortened(list(rest.values()), report)]


def note_patterns_without_twins(paths: list[str], patterns: dict[str, str], report: Report) -> None:
    """Those are patterns like `op[0-9].c`, and patterns for sources that match nothing yet."""
    listings = report.listings
    for pattern, line in patterns.items():
        if "*" not in pattern:
            listings.unfollowed[pattern] = line
    directories = set(map(os.path.dirname, paths))
    for pattern, line in listings.seen.items():
        if (
            pattern.endswith(SOURCE_SUFFIXES)
            and os.path.dirname(pattern) in directories
            and not matches(pattern, report)
        ):
            listings.unfollowed[pattern] = line


def with_exceptions(pattern: str, exceptions: list[str], report: Report) -> list[str]:
    return [report.path(pattern), *("!" + report.path(path) for path in exceptions)]


def matches(pattern: str, report: Report) -> list[str]:
    """What the manifest's `pattern` would match. The copy lacks environments, and has what the script has written."""
    return matches_below(pattern, report.checkout)


def can_be_exceptions(paths: list[str], report: Report) -> bool:
    """An exception has to exist in every checkout, and a file that the script writes anew does not."""
    return all(stamp(report.root / path) in (None, stamp(report.checkout / path)) for path in paths)
