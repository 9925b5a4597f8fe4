"""Project directories for a test to build and change."""

import hashlib
import shutil
import textwrap
from pathlib import Path

from . import REPO, installs
from .commands import run

FIXTURES = REPO / "fixtures"
MANIFESTS = REPO / "tests/projects/manifests"

# The smallest project: a manifest to which a test appends its tables, and an empty package.
DEMO_MANIFEST = '[project]\nname = "demo"\nversion = "1"\n'
DEMO_FILES = {"pyproject.toml": DEMO_MANIFEST, "demo/__init__.py": ""}


def write_files(root, files):
    """Writes `{relative path: text or bytes}` under `root`, and returns `root`. Text is dedented."""
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
    return Path(root)


def edit(path, old, new):
    text = path.read_text()
    assert old in text, f"{path} does not hold {old!r}"
    path.write_text(text.replace(old, new))


def git(project, *args):
    return run(
        "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *args, cwd=project
    ).stdout.strip()


def commit_all(project):
    """Makes `project` a git repository that holds all its files."""
    write_files(project, {".gitignore": "/build/\n/dist/\n"})
    git(project, "init")
    git(project, "add", "--all")
    git(project, "commit", "--message=Start")


def copy_fixture(name, parent):
    """Copies fixtures/<name> to <parent>/<name>, and does what its maintainer would before building it."""
    leftovers = shutil.ignore_patterns("build", "dist", "out", "__pycache__")
    project = shutil.copytree(FIXTURES / name, Path(parent, name), symlinks=True, ignore=leftovers)
    if name == "ranksum":
        commit_all(project)
        git(project, "tag", "v0.3.0")
    if name == "tracekit":
        run("make", "cpp", cwd=project)
        commit_all(project)
    return project


def copy_sdist(name, version, parent):
    """Unpacks a release from PyPI as <parent>/<name>."""
    return shutil.copytree(installs.sdist(name, version), Path(parent, name), symlinks=True)


def snapshot(root, outputs=("build", "dist", ".git")):
    """The content and time of each file of a source tree, to show that a build left it alone."""
    files = (path for path in Path(root).rglob("*") if path.is_file())
    return {
        str(path.relative_to(root)): (hashlib.sha256(path.read_bytes()).hexdigest(), path.stat().st_mtime_ns)
        for path in files
        if path.relative_to(root).parts[0] not in outputs
    }
