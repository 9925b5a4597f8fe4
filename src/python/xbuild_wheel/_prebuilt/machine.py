"""Where a wheel will run: the Python, the platform, torch, and the NVIDIA driver. No build tool is asked."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import re
import subprocess
import sys
import sysconfig
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Tuple

from .._user_environment import site_dirs

Numbers = Tuple[int, ...]

# How pip, build and uv name their isolated environments.
_BUILD_ENVIRONMENT = r"build-env-|/builds-v\d+/"
_OLD_MANYLINUX = {"manylinux1": "manylinux_2_5", "manylinux2010": "manylinux_2_12", "manylinux2014": "manylinux_2_17"}


def numbers(version: str | None) -> Numbers:
    """The leading numbers of a version: (2, 11, 0) for `2.11.0a0+git`."""
    release = re.match(r"\d+(\.\d+)*", version or "")
    return tuple(int(part) for part in release[0].split(".")) if release else ()


def dotted(version: Numbers) -> str:
    return ".".join(map(str, version))


class Torch(NamedTuple):
    # Without its label.
    version: str
    # Empty for a build without CUDA.
    cuda: Numbers
    is_rocm: bool
    # Whether it is in the frontend's isolated build environment, which need not agree with the user's.
    is_build_requirement: bool

    def __str__(self) -> str:
        gpu = f"CUDA {dotted(self.cuda)}" if self.cuda else "ROCm" if self.is_rocm else "no CUDA"
        return f"torch {self.version} with {gpu}"


class Machine:
    def tag_rank(self, pythons: str, abis: str, platforms: str) -> Numbers | None:
        """How closely the tags of a wheel's name fit, where more is closer. `None` if they do not."""
        ranks = [
            (*python_rank, *platform_rank)
            for python in pythons.split(".")
            for abi in abis.split(".")
            if (python_rank := _python_rank(python, abi))
            for tag in platforms.split(".")
            if (platform_rank := _platform_rank(tag))
        ]
        return max(ranks, default=None)

    def describe_tags(self) -> str:
        libc = f" with glibc {dotted(_glibc())}" if _glibc() else ""
        return f"{_abi_tag()} on {_platform_tag()}{libc}"

    @cached_property
    def torch(self) -> Torch | None:
        """Read from its `version.py`, as importing torch takes seconds and needs its dependencies."""
        own = site_dirs()
        for directory in [*own, *sys.path]:
            version_file = Path(directory, "torch", "version.py")
            if version_file.is_file():
                assignments = r"""^(\w+)(?::[^=\n]*)? *= *['"]([^'"+]*)"""
                values = dict(re.findall(assignments, version_file.read_text("utf-8"), re.MULTILINE))
                version = values.get("__version__", "")
                is_isolated = directory not in own and bool(re.search(_BUILD_ENVIRONMENT, directory))
                return Torch(version, numbers(values.get("cuda"))[:2], "hip" in values, is_isolated)
        return None

    @cached_property
    def driver(self) -> Numbers:
        """The newest CUDA that the driver supports, or nothing without one. The variables are those that uv reads."""
        if forced := os.environ.get("NV_VARIANT_PROVIDER_FORCE_CUDA_DRIVER_VERSION"):
            return numbers(forced) and (*numbers(forced), 0)[:2]
        stated = re.search(r"CUDA (?:\w+ )?Version *: *(\d+\.\d+)", _nvidia_smi())
        return numbers(stated[1]) if stated else ()

    @cached_property
    def gpus(self) -> list[Numbers]:
        """The compute capability of each kind of GPU."""
        forced = os.environ.get("NV_VARIANT_PROVIDER_FORCE_SM_ARCH")
        listing = forced or _nvidia_smi("--query-gpu=compute_cap", "--format=csv,noheader")
        return sorted({numbers(gpu) for gpu in re.findall(r"^\d+\.\d+", listing, re.MULTILINE)})


def installed_version(name: str) -> str | None:
    found = importlib.metadata.distributions(name=name.replace("-", "_"), path=[*site_dirs(), *sys.path])
    return next((distribution.version for distribution in found), None)


def _nvidia_smi(*arguments: str) -> str:
    try:
        command = ["nvidia-smi", *arguments]
        return subprocess.run(command, capture_output=True, errors="replace", timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return ""


def _abi_tag() -> str:
    """Such as `cp313t` or `pypy310_pp73`."""
    parts = str(sysconfig.get_config_var("SOABI")).split("-")
    return f"cp{parts[1]}" if parts[0] == "cpython" else "_".join(parts[:2])


def _python_rank(python: str, abi: str) -> Numbers | None:
    parts = re.fullmatch(r"([a-z]+)3(\d*)", python)
    if not parts:
        return None
    kind, minor, own_minor = parts[1], int(parts[2] or 0), sys.version_info[1]
    own_kind = {"cpython": "cp", "pypy": "pp"}.get(sys.implementation.name, sys.implementation.name)
    if (kind, minor) == (own_kind, own_minor) and abi in (_abi_tag(), "none"):
        return (3, abi != "none")
    has_abi3 = own_kind == "cp" and not sysconfig.get_config_var("Py_GIL_DISABLED")
    if (kind, abi) == ("cp", "abi3") and has_abi3 and minor <= own_minor:
        return (2, minor)
    return (1, minor) if (kind, abi) == ("py", "none") and minor <= own_minor else None


def _platform_tag() -> str:
    tag = re.sub(r"[-. ]", "_", sysconfig.get_platform())
    # sysconfig names the kernel's processor, also for a 32-bit Python.
    return tag if sys.maxsize > 2**32 else tag.replace("x86_64", "i686").replace("aarch64", "armv7l")


def _glibc() -> Numbers:
    try:
        return numbers((os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2])[:2]
    except (OSError, ValueError):
        return ()


def _platform_rank(tag: str) -> Numbers | None:
    """A bare `linux_x86_64` never fits, as it says nothing of the libraries that the wheel needs."""
    if tag == "any":
        return (0, 0)
    prefix, _, rest = tag.partition("_")
    parts = re.fullmatch(r"([a-z]+)_(\d+)_(\d+)_(\w+)", f"{_OLD_MANYLINUX.get(prefix, prefix)}_{rest}")
    if not parts:
        return None
    family, level, arch = parts[1], (int(parts[2]), int(parts[3])), parts[4]
    if family == "macosx":
        fits = arch in (platform.machine(), "universal2") and level <= (*numbers(platform.mac_ver()[0]), 0)
    elif f"linux_{arch}" != _platform_tag():
        fits = False
    elif family == "musllinux":
        # musl has been at 1.2 since 2020.
        fits = "musl" in str(sysconfig.get_config_var("HOST_GNU_TYPE")) and level <= (1, 2)
    else:
        fits = family == "manylinux" and level <= _glibc()
    return level if fits else None
