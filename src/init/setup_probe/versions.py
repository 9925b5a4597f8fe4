"""Where the version comes from, so that the manifest follows it instead of freezing today's."""

from __future__ import annotations

import re
import sys
from typing import Any

from .intercept import SetupCall
from .metadata import lines_of
from .report import Report, Severity, literal, path_in_wheel

TEMPLATE_NAME = "_version.py.in"
SCM_TEMPLATE = """\
__version__ = version = {{ project.version | quote }}
__version_tuple__ = version_tuple = ({{ project.major }}, {{ project.minor }}, {{ project.patch }})
__commit_id__ = commit_id = {{ project.git_hash | quote }} or None
"""
VERSIONEER_TEMPLATE = """\
def get_versions():
    return {
        "version": {{ project.version | quote }},
        "full-revisionid": {{ project.git_hash | quote }} or None,
        "dirty": {{ "dirty" in project.version }},
        "error": None,
        "date": None,
    }
"""


def describe(call: SetupCall, texts: dict[str, str], report: Report) -> None:
    """Sets [tool.xbuild.version]. `texts` holds the files that setup.py read."""
    scm = scm_settings(call, report)
    versioneer: Any = sys.modules.get("versioneer")
    if scm is not None:
        report.tool["version"] = {"git": True}
        if "fallback_version" in scm:
            report.tool["version"]["default"] = scm["fallback_version"]
        if not any("template" in key for key in scm):
            add_template(scm.get("version_file") or scm.get("write_to"), SCM_TEMPLATE, report)
    elif versioneer:
        report.tool["version"] = {"git": True}
        add_template(versioneer.get_config_from_root(str(report.root)).versionfile_source, VERSIONEER_TEMPLATE, report)
    else:
        find_in_files(report.project["version"], texts, report)


def scm_settings(call: SetupCall, report: Report) -> dict[str, Any] | None:
    """The settings of setuptools-scm, or None if it is not in use. Of pyproject.toml's, only strings are read."""
    pyproject = report.root / "pyproject.toml"
    text = pyproject.read_text("utf-8") if pyproject.exists() else ""
    section = re.search(r"^\[tool\.setuptools.scm\](.*?)(^\[|\Z)", text, re.M | re.S)
    argument = call.arguments.get("use_scm_version")
    if not section and not argument:
        return None
    in_file = dict(re.findall(r"^(\w+)\s*=\s*[\"']([^\"']*)", section[1] if section else "", re.M))
    return {**in_file, **(argument if isinstance(argument, dict) else {})}


def add_template(module: str | None, text: str, report: Report) -> None:
    """Adds a template with `text` that generates `module`, the file in which the old tool kept the version."""
    path = report.relative(module) if module else None
    if not path or not path.endswith(".py") or (report.root / TEMPLATE_NAME).exists():
        return
    for package in report.tool["packages"]:
        output = path_in_wheel(path, package)
        if output:
            report.add_table("template", {"input": TEMPLATE_NAME, "output": output})
            report.new_files[TEMPLATE_NAME] = text
            report.replaced.append(path)


def pattern_that_finds(version: str, text: str) -> str | None:
    """A regular expression whose first match in `text` is `version`, made from a line like `__version__ = "1.0"`."""
    for before_quote in re.findall(rf"^([^\n\"']*version[^\n\"']*)[\"']{re.escape(version)}[\"']", text, re.I | re.M):
        # re.escape would also escape spaces, which are to match loosely.
        escaped = re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", before_quote)
        start = re.sub(r"\s+", r"\\s*", escaped)
        pattern = rf"^{start}.([0-9][\w.!+-]*)"
        if re.findall(pattern, text, re.M)[:1] == [version]:
            return pattern
    return None


def find_in_files(version: str, texts: dict[str, str], report: Report) -> None:
    """Makes the manifest read the version from the first of `texts` that states it."""
    for path, text in texts.items():
        if lines_of(text)[:1] in ([version], ["v" + version]):
            report.tool["version"] = {"file": literal(path)}
            return
        pattern = pattern_that_finds(version, text)
        if pattern:
            report.tool["version"] = {"file": literal(path), "pattern": pattern}
            return

    settings = [report.root / name for name in ("setup.py", "setup.cfg", "pyproject.toml")]
    if not any(version.encode() in path.read_bytes() for path in settings if path.exists()):
        report.note(
            Severity.CHECK, f"the version was computed, and is now fixed at {version}; see [tool.xbuild.version]"
        )
