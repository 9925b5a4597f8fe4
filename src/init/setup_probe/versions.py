"""Where the version comes from, so that the manifest follows it instead of freezing today's."""

from __future__ import annotations

import configparser
import re
import runpy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .generated import Generated
from .intercept import SetupCall
from .metadata import lines_of
from .report import Report, Severity, literal

TEMPLATE_NAME = "_version.py.in"
SCM_TEMPLATE = Path(__file__).with_name("scm_version.py.in")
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
# The variables in which a module may give the version that it computes.
VERSION_VARIABLE = re.compile(r"^(\w*version\w*)\b.*=", re.I | re.M)
DOCUMENT_SUFFIXES = (".md", ".rst")


@dataclass
class VersionModule:
    """The module in which the old tool kept the version, and which a template now generates."""

    path: str
    """In the project."""
    template: str
    member: str | None = None
    """Its path in the wheel, once that is known."""

    def add_template(self, shipped: dict[str, str], listed: dict[str, str], report: Report) -> None:
        """Some tools write the module only into the built package, so its path may be all that tells its member."""
        members = [member for member in shipped if listed.get(member) == self.path]
        members += [member for member in shipped if "/" in member and f"/{self.path}".endswith(f"/{member}")]
        if members:
            self.member = members[0]
            name = report.add_file(TEMPLATE_NAME, self.template)
            report.add_table("template", {"input": name, "output": literal(self.member)})


def describe(call: SetupCall, texts: dict[str, str], generated: Generated, report: Report) -> VersionModule | None:
    """Sets [tool.xbuild.version]. `texts` holds the files that setup.py read."""
    script = read(report.root / "setup.py")
    scm = scm_settings(call, script, report)
    versioneer = versioneer_settings(report) if re.search(r"\bversioneer\.get_version", script) else None
    if scm is not None:
        return describe_scm(scm, generated, report)
    if versioneer is not None:
        return describe_versioneer(versioneer, report)
    find_in_files(report.project["version"], texts, report)
    return None


def read(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def tool_table(name: str, report: Report) -> dict[str, str] | None:
    """The strings in a [tool.*] table of pyproject.toml, whose `name` is a pattern. Not every Python has tomllib."""
    section = re.search(rf"^\s*\[tool\.{name}\](.*?)(^\s*\[|\Z)", read(report.root / "pyproject.toml"), re.M | re.S)
    return dict(re.findall(r"^\s*(\w+)\s*=\s*[\"']([^\"']*)", section[1], re.M)) if section else None


def scm_settings(call: SetupCall, script: str, report: Report) -> dict[str, Any] | None:
    """The settings of setuptools-scm, or None if it is not in use."""
    in_file = tool_table("setuptools.scm", report)
    argument = call.arguments.get("use_scm_version")
    is_called = re.search(r"\bsetuptools_scm\b", script) and "get_version(" in script
    is_implied = re.search(r"setuptools.scm\[[^]]*simple", read(report.root / "pyproject.toml"))
    if in_file is None and not (argument or is_called or is_implied):
        return None
    given = argument() if callable(argument) else argument
    return {**(in_file or {}), **(given if isinstance(given, dict) else {})}


def describe_scm(settings: dict[str, Any], generated: Generated, report: Report) -> VersionModule | None:
    report.tool["version"] = {"git": True}
    if "fallback_version" in settings:
        report.tool["version"]["default"] = settings["fallback_version"]
    file = settings.get("version_file") or settings.get("write_to")
    path = report.relative(file) if file else None
    if path and path.endswith(".py") and not any("template" in key for key in settings):
        return VersionModule(path, SCM_TEMPLATE.read_text("utf-8"))
    if path:
        generated.also_written.add(path)
    return None


def versioneer_settings(report: Report) -> dict[str, str]:
    """The module cannot be asked: its get_cmdclass() takes it out of `sys.modules`."""
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(read(report.root / "setup.cfg"))
    return tool_table("versioneer", report) or (dict(parser["versioneer"]) if "versioneer" in parser else {})


def describe_versioneer(settings: dict[str, str], report: Report) -> VersionModule | None:
    report.tool["version"] = {"git": True}
    prefix = settings.get("tag_prefix", "").strip("'\"")
    if prefix not in ("", "v"):
        report.tool["version"]["tag-prefix"] = literal(prefix)
    path = report.relative(settings["versionfile_source"]) if "versionfile_source" in settings else None
    return VersionModule(path, VERSIONEER_TEMPLATE) if path else None


def find_in_files(version: str, texts: dict[str, str], report: Report) -> None:
    """Makes the manifest read the version from the first of `texts` that states it, or that computes it."""
    code = {path: text for path, text in texts.items() if not path.endswith(DOCUMENT_SUFFIXES)}
    settings = [read(report.root / name) for name in ("setup.py", "setup.cfg", "pyproject.toml")]
    is_stated = any(re.search(rf"(?<![\w.]){re.escape(version)}(?![\w.])", text) for text in settings)
    for find in [stated_in] if is_stated else [stated_in, computed_by, tuple_in, parts_in]:
        for path, text in code.items():
            source = find(path, text, version)
            if source:
                report.tool["version"] = source
                return
    if not is_stated and version != "0.0.0":
        report.note(
            Severity.STALE, f"the version was computed, and is now fixed at {version}: see [tool.xbuild.version]"
        )


def stated_in(path: str, text: str, version: str) -> dict[str, str] | None:
    if lines_of(text)[:1] in ([version], ["v" + version]):
        return {"file": literal(path)}
    pattern = pattern_that_finds(version, text)
    return {"file": literal(path), "pattern": pattern} if pattern else None


def computed_by(path: str, text: str, version: str) -> dict[str, str] | None:
    """Has the manifest run a module that gives the version by itself, as setup.py did."""
    assigned = VERSION_VARIABLE.findall(text)
    if not path.endswith(".py") or not assigned or re.search(r"['\"\\]", path):
        return None
    try:
        variables = runpy.run_path(path)
    except (Exception, SystemExit):
        return None
    for name in assigned:
        if variables.get(name) == version:
            code = f'import runpy; print(runpy.run_path("{path}")["{name}"])'
            return {"default": f"{{{{ run('python3', '-c', '{code}', any_platform=true) }}}}"}
    return None


def tuple_in(path: str, text: str, version: str) -> dict[str, str] | None:
    """Finds a version that is written like `version_info = (1, 2, 3)`. A longer tuple will then be an error."""
    numbers = version.split(".")
    items = r",\s*".join([r"\W?(\w+)\W?"] * len(numbers))
    for start in re.findall(r"^(\w*version\w*)\b[^\n(]*=", text, re.I | re.M):
        pattern = rf"^{start}\b.*=\s*\({items}\)"
        found = re.search(pattern, text, re.M)
        if found and list(found.groups()) == numbers:
            return {"file": literal(path), "pattern": pattern, "format": joining(len(numbers))}
    return None


def joining(count: int) -> str:
    """The `format` that puts dots between this many groups."""
    return ".".join(f"{{{group + 1}}}" for group in range(count))


def parts_in(path: str, text: str, version: str) -> dict[str, str] | None:
    """Finds a version whose numbers have a line each, as in `#define DEMO_VERSION_MAJOR 1`."""
    numbers = version.split(".")
    groups = []
    for number, word in zip(numbers, ("major", "minor", "(?:patch|micro|release|revision|bugfix)")):
        line = re.search(rf"^([^\n\d]*{word}[^\n\d]*){re.escape(number)}\b", text, re.I | re.M)
        if line is None:
            return None
        groups.append(rf"^{loosely(line[1])}(\d+)")
    pattern = r"[\s\S]*?".join(groups)
    found = re.search(pattern, text, re.M)
    if len(numbers) < 2 or found is None or list(found.groups()) != numbers:
        return None
    return {"file": literal(path), "pattern": pattern, "format": joining(len(numbers))}


def pattern_that_finds(version: str, text: str) -> str | None:
    """A regular expression whose first match in `text` is `version`, made from a line like `__version__ = "1.0"`."""
    for before_quote in re.findall(rf"^([^\n\"']*version[^\n\"']*)[\"']{re.escape(version)}[\"']", text, re.I | re.M):
        pattern = rf"^{loosely(before_quote)}.([0-9][\w.!+-]*)"
        if re.findall(pattern, text, re.M)[:1] == [version]:
            return pattern
    return None


def loosely(text: str) -> str:
    """A regular expression for `text`, in which spaces may come and go. re.escape would escape those too."""
    return re.sub(r"\s+", r"\\s*", re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", text))
