"""Project directories for a test to build and change."""

import hashlib
import shutil
import textwrap
from pathlib import Path

from . import REPO, installs

FIXTURES = REPO / "fixtures"
MANIFESTS = REPO / "tests/manifests"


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


def copy_fixture(name, parent):
    """Copies fixtures/<name> to <parent>/<name>."""
    leftovers = shutil.ignore_patterns("build", "dist", "__pycache__")
    return shutil.copytree(FIXTURES / name, Path(parent, name), symlinks=True, ignore=leftovers)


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
