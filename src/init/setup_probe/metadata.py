"""The fields of [project]. Where setup.py read one from a file, the manifest reads that file too."""

from __future__ import annotations

import configparser
import email.utils
import fnmatch
import re
from typing import Any

from . import readme
from .intercept import SetupCall
from .report import Report, literal, without_empty

# The licence files that are found without `license-files`.
USUAL_LICENSE_FILES = ("LICEN[CS]E*", "COPYING*", "NOTICE*", "AUTHORS*")


def describe(call: SetupCall, texts: dict[str, str], report: Report) -> None:
    """Sets the fields of [project]. `texts` holds the files that setup.py read."""
    distribution = call.distribution
    fields = distribution.metadata
    urls = {"Homepage": fields.url, "Download": fields.download_url, **(fields.project_urls or {})}
    keywords = fields.keywords.split(",") if isinstance(fields.keywords, str) else fields.keywords or []
    groups = entry_points(distribution.entry_points)
    dependencies, extras = requirements(distribution)
    report.project = without_empty(
        {
            "name": fields.name or report.root.name,
            "version": str(fields.version or "0.0.0"),
            "description": " ".join((fields.description or "").split()),
            "readme": readme.describe(fields, texts, report),
            "requires-python": str(distribution.python_requires or getattr(fields, "python_requires", None) or ""),
            **licensing(fields, report),
            "authors": people(fields.author, fields.author_email),
            "maintainers": people(fields.maintainer, fields.maintainer_email),
            "keywords": [keyword.strip() for keyword in keywords if keyword.strip()],
            "classifiers": [classifier.strip() for classifier in fields.classifiers or [] if classifier.strip()],
            "dependencies": dependencies,
            "optional-dependencies": extras,
            "urls": {label.replace(",", ""): url for label, url in urls.items() if url},
            "scripts": groups.pop("console_scripts", None),
            "gui-scripts": groups.pop("gui_scripts", None),
            "entry-points": groups,
        }
    )

    for path, text in texts.items():
        if dependencies and path.endswith((".txt", ".in")) and lists_exactly(dependencies, text):
            report.tool.setdefault("metadata", {})["dependencies-file"] = literal(path)
    setup_requires = lines_of(getattr(distribution, "setup_requires", None))
    report.requires += [line for line in setup_requires if line != "setuptools"]
    report.wanted_requirements += setup_requires


def licensing(fields: Any, report: Report) -> dict[str, Any]:
    """The values of `license` and `license-files`."""
    files = list(getattr(fields, "license_files", None) or [])
    usual = {path.name for path in report.root.iterdir() if path.is_file() and is_usual_license_file(path.name)}
    expression = getattr(fields, "license_expression", None)
    text = {"text": fields.license} if fields.license and not expression else None
    if set(files) == usual:
        return {"license": expression or text}
    if text:
        # [project] may not list the files beside a licence that is free text.
        report.tool.setdefault("metadata", {})["license-files"] = [literal(path) for path in files]
        return {"license": text}
    return {"license": expression, "license-files": files}


def is_usual_license_file(path: str) -> bool:
    return any(fnmatch.fnmatch(path, pattern) for pattern in USUAL_LICENSE_FILES)


def people(names: str | None, addresses: str | None) -> list[dict[str, str]]:
    """The value of `authors` or `maintainers`. The names are paired with an address only if there is just one."""
    found = [
        without_empty({"name": name, "email": address})
        for name, address in email.utils.getaddresses([(addresses or "").replace(";", ",")])
        if "@" in address
    ]
    names = " ".join((names or "").split())
    if len(found) == 1 and "name" not in found[0]:
        return [without_empty({"name": names, **found[0]})]
    return ([{"name": names}] if names else []) + found


def entry_points(given: Any) -> dict[str, dict[str, str]]:
    """Object references by group and name, from the INI text or the dictionary of lines that setup() takes."""
    if isinstance(given, str):
        parser = configparser.ConfigParser(delimiters=("=",), interpolation=None)
        parser.optionxform = str  # type: ignore[assignment, method-assign]
        parser.read_string("\n".join(line.strip() for line in given.splitlines()))
        return {group: dict(parser[group]) for group in parser.sections()}
    groups = {}
    for group, entries in (given or {}).items():
        pairs = (line.partition("=") for line in lines_of(entries))
        groups[group] = {name.strip(): target.strip() for name, _, target in pairs}
    return without_empty(groups)


def lines_of(given: Any) -> list[str]:
    """The lines of a text or of a list, without comments and blank lines."""
    text = given if isinstance(given, str) else "\n".join(map(str, given or []))
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines())
    return [line for line in lines if line]


def requirements(distribution: Any) -> tuple[list[str], dict[str, list[str]]]:
    """The dependencies, and the optional ones by extra."""
    by_extra = {"": lines_of(distribution.install_requires)}
    for key, listed in (distribution.extras_require or {}).items():
        # An extra's name may carry a marker, as in `test:python_version < "3.9"`.
        extra, _, marker = key.partition(":")
        by_extra.setdefault(extra.strip(), []).extend(with_marker(line, marker.strip()) for line in lines_of(listed))
    return by_extra.pop(""), by_extra


def with_marker(requirement: str, marker: str) -> str:
    if not marker:
        return requirement
    name, _, own = requirement.partition(";")
    return f"{name} ; ({own.strip()}) and ({marker})" if own else f"{name} ; {marker}"


def lists_exactly(dependencies: list[str], text: str) -> bool:
    """Whether `text` is a requirements file with just these dependencies."""

    def characters(lines: list[str]) -> list[str]:
        return sorted("".join(sorted(re.sub(r"[\s'\"]", "", line))) for line in lines)

    # setuptools respaces requirements and reorders their clauses, so only their characters are compared.
    return characters(lines_of(text)) == characters(dependencies)
