"""Tools and environments, installed once per user and shared by every checkout.

Each lives in a directory named after its recipe, so a changed pin makes a new one. Tests must not change them.
This module uses the standard library alone, because `tests/run` imports it before anything is installed.
"""

import contextlib
import fcntl
import hashlib
import html
import os
import re
import shutil
import subprocess
import sys
import tarfile
import urllib.parse
import urllib.request
from pathlib import Path

from . import pins

USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
HOME = Path(os.environ.get("XBUILD_TESTS_HOME") or USER_CACHE / "xbuild-tests").absolute()

# The same interpreter whether or not this runs in a virtual environment.
BASE_PYTHON = os.path.realpath(sys.executable)


class InstallError(Exception):
    pass


def _run(*command):
    command = [str(word) for word in command]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise InstallError(f"`{' '.join(command)}` failed:\n{done.stdout}{done.stderr}")


@contextlib.contextmanager
def _locked(name):
    HOME.mkdir(parents=True, exist_ok=True)
    with open(HOME / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def provide(name, recipe, install):
    """The directory that `install(directory)` creates, made at most once for each `recipe`."""
    directory = HOME / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    finished = directory / ".finished"
    if not finished.exists():
        with _locked(directory.name):
            if not finished.exists():
                print(f"installing {name} in {directory}", file=sys.stderr, flush=True)
                shutil.rmtree(directory, ignore_errors=True)
                install(directory)
                finished.touch()
    return directory


def debian(packages=pins.DEBIAN):
    """Installs those of the Debian packages that are missing."""
    if not shutil.which("dpkg-query"):
        raise InstallError(f"the tests install their tools with apt, so they need Debian or Ubuntu: {packages}")

    def missing():
        query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *packages]
        states = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
        return [package for package in packages if f"{package} installed" not in states]

    if not missing():
        return
    with _locked("apt"):
        if wanted := missing():
            print(f"installing with apt: {' '.join(wanted)}", file=sys.stderr, flush=True)
            sudo = [] if os.geteuid() == 0 else ["sudo"]
            apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-o", "DPkg::Lock::Timeout=600"]
            _run(*apt, "update")
            _run(*apt, "install", "--yes", "--no-install-recommends", *wanted)


def uv():
    def install(directory):
        _run(BASE_PYTHON, "-m", "venv", directory)
        _run(directory / "bin/python", "-m", "pip", "install", pins.UV)

    return str(provide("uv", [BASE_PYTHON, pins.UV], install) / "bin/uv")


def venv(name, requirements, python=BASE_PYTHON):
    """The prefix of a virtual environment. `requirements` may hold options of `uv pip install`, such as --no-deps."""

    def install(directory):
        _run(uv(), "venv", "--no-project", "--python", python, directory)
        # A hard link's change time moves whenever uv installs the file elsewhere, which looks like an edit mid-build.
        _run(uv(), "pip", "install", "--link-mode=copy", "--python", directory / "bin/python", *requirements)

    return provide(name, [str(python), *requirements], install)


def micromamba():
    if found := shutil.which("micromamba"):
        return found
    raise InstallError(
        "the tests need micromamba on PATH, to install from conda-forge. Get it with your package manager, "
        "with `conda install -c conda-forge micromamba`, or as the Installation page of mamba's manual describes."
    )


def conda(name, specs):
    """The prefix of an environment of conda-forge's packages. `specs` may hold options, such as --platform."""

    def install(directory):
        with _locked("micromamba"):
            _run(micromamba(), "create", "--yes", "--prefix", directory, "--override-channels", "-cconda-forge", *specs)

    return provide(name, specs, install)


def python(version):
    """Another interpreter, such as "3.13", or "3.13t" for the free-threaded one."""
    free_threading = ["python-freethreading"] if version.endswith("t") else []
    return conda(f"python{version}", [f"python={version.removesuffix('t')}", *free_threading]) / "bin/python"


def arm_python():
    """The prefix of a whole Python for aarch64, which runs under qemu-user."""
    return conda("arm-python", pins.ARM_PYTHON)


def sdist(name, version):
    """The unpacked source of a release on PyPI. Nothing in it is run."""

    def install(directory):
        page = f"{os.environ.get('PIP_INDEX_URL', 'https://pypi.org/simple').rstrip('/')}/{name}/"
        with urllib.request.urlopen(page) as listing:
            links = [html.unescape(link) for link in re.findall(r'href="([^"]+)"', listing.read().decode())]
        links = [link for link in links if urllib.parse.urlsplit(link).path.endswith(f"-{version}.tar.gz")]
        if not links:
            raise InstallError(f"{page} lists no sdist of version {version}")
        url = urllib.parse.urljoin(page, links[0])
        with urllib.request.urlopen(url) as download, tarfile.open(fileobj=download, mode="r|gz") as archive:
            archive.extractall(directory, filter="data")

    (root,) = (path for path in provide(f"sdist-{name}", version, install).iterdir() if path.is_dir())
    return root


def site_packages(prefix):
    return next(path for path in Path(prefix).glob("lib/python3*/site-packages") if not path.parent.is_symlink())


def tools_env():
    return venv("tools", pins.TOOLS)


def tool(name):
    """The path of a program of the tools environment: pip, uv, twine, auditwheel, pyproject-build, ruff, ..."""
    return str(tools_env() / "bin" / name)


def build_env():
    return venv("build", pins.BUILD)


def cuda13_env():
    return venv("cuda13", pins.CUDA_13)


def cuda13():
    return site_packages(cuda13_env()) / "nvidia/cu13"


def cuda12():
    return conda("cuda12", pins.CUDA_12)


ESSENTIAL = [debian, tools_env, build_env, cuda13_env, cuda12, arm_python]
