"""The build backend of xbuild (PEP 517 and 660). Each hook runs the `xbuild` command, which does the work."""

from __future__ import annotations

import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile

from . import _user_environment
from ._prebuilt import Prebuilt
from ._settings import ConfigSettings, flags_for

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]


def get_requires_for_build_wheel(config_settings: ConfigSettings | None = None) -> list[str]:
    """Asks for torch if the project needs one, and the user is seen to have none. Anything else would be a guess."""
    names_torch = any(flag.startswith("--torch=") for flag in flags_for(config_settings))
    if names_torch or not _user_environment.site_dirs():
        return []
    return _run(["__requires", *_python_flags(), *_manifest_flags(config_settings)]).splitlines()


get_requires_for_build_editable = get_requires_for_build_wheel


def get_requires_for_build_sdist(config_settings: ConfigSettings | None = None) -> list[str]:
    """Needs nothing, but reports a mistyped setting before any work is done."""
    flags_for(config_settings)
    return []


def build_sdist(sdist_directory: str, config_settings: ConfigSettings | None = None) -> str:
    """An sdist serves every variant, so no setting but `manifest` changes it."""
    return _xbuild("sdist", sdist_directory, _manifest_flags(config_settings))


def build_wheel(
    wheel_directory: str, config_settings: ConfigSettings | None = None, metadata_directory: str | None = None
) -> str:
    prebuilt = Prebuilt(config_settings, _run).for_wheel(wheel_directory, metadata_directory is not None)
    return prebuilt or _xbuild("wheel", wheel_directory, _wheel_flags(config_settings))


def build_editable(
    wheel_directory: str, config_settings: ConfigSettings | None = None, metadata_directory: str | None = None
) -> str:
    return _xbuild("wheel", wheel_directory, _editable_flags(config_settings))


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: ConfigSettings | None = None) -> str:
    if prebuilt := Prebuilt(config_settings, _run).for_metadata():
        return _extract_metadata(str(prebuilt), metadata_directory)
    return _prepare_metadata(metadata_directory, _wheel_flags(config_settings))


def prepare_metadata_for_build_editable(metadata_directory: str, config_settings: ConfigSettings | None = None) -> str:
    return _prepare_metadata(metadata_directory, _editable_flags(config_settings))


def _wheel_flags(config_settings: ConfigSettings | None) -> list[str]:
    return [*_python_flags(), *flags_for(config_settings)]


def _manifest_flags(config_settings: ConfigSettings | None) -> list[str]:
    return [flag for flag in flags_for(config_settings) if flag.startswith("--manifest=")]


def _python_flags() -> list[str]:
    return [f"--python={sys.executable}", *(f"--user-site={site}" for site in _user_environment.site_dirs())]


def _editable_flags(config_settings: ConfigSettings | None) -> list[str]:
    flags = _wheel_flags(config_settings)
    if _repairs(flags):
        sys.exit("error: an editable install stays on this machine, so it takes neither `repair` nor `manylinux`")
    if "--test" in flags:
        sys.exit("error: `test` is for a wheel's own files, and an editable install uses the source tree's")
    return ["--editable", *flags]


def _repairs(flags: list[str]) -> bool:
    return any(flag.partition("=")[0] in ("--repair", "--manylinux") for flag in flags)


def _names_arch(flags: list[str]) -> bool:
    return any(flag.startswith("--arch=") for flag in flags)


def _prepare_metadata(directory: str, flags: list[str]) -> str:
    flags = [flag for flag in flags if flag != "--test"]
    # Repair may add requirements, which only the finished binaries tell. Another processor implies repair.
    flags = flags if _repairs(flags) or _names_arch(flags) else ["--metadata-only", *flags]
    with tempfile.TemporaryDirectory() as out:
        return _extract_metadata(os.path.join(out, _xbuild("wheel", out, flags)), directory)


def _extract_metadata(path: str, directory: str) -> str:
    with zipfile.ZipFile(path) as wheel:
        dist_info = wheel.namelist()[-1].partition("/")[0]
        names = {name for name in wheel.namelist() if name.startswith(f"{dist_info}/")}
        wheel.extractall(directory, names - {f"{dist_info}/RECORD", f"{dist_info}/WHEEL"})
    return dist_info


def _xbuild(command: str, out: str, flags: list[str]) -> str:
    """Runs a command that writes one file into `out`, and returns that file's name."""
    return os.path.basename(_run([command, f"--out={os.path.abspath(out)}", *flags]))


def _run(arguments: list[str]) -> str:
    """Runs xbuild, and returns its result."""
    # Open descriptors are passed on, because make's jobserver may be among them.
    done = subprocess.run([_binary(), *arguments], stdout=subprocess.PIPE, close_fds=False, check=False)
    if done.returncode != 0:
        sys.exit(done.returncode if done.returncode > 0 else f"error: xbuild was ended by signal {-done.returncode}")
    return os.fsdecode(done.stdout).strip()


def _binary() -> str:
    """The one installed with this package comes before PATH, where Mono has a program of the same name."""
    if given := os.environ.get("XBUILD_BINARY"):
        return shutil.which(given) or sys.exit(f"error: XBUILD_BINARY is {given}, which is not a program")
    site = os.path.dirname(os.path.dirname(__file__))
    distributions = importlib.metadata.distributions(name="xbuild_wheel", path=[site])
    recorded = [str(file.locate()) for found in distributions for file in found.files or [] if file.name == "xbuild"]
    # `pip install --target` moves scripts after it has recorded them.
    for candidate in [*recorded, os.path.join(site, "bin", "xbuild"), "xbuild"]:
        if binary := shutil.which(candidate):
            return binary
    sys.exit("error: cannot find the xbuild program\nhint: reinstall xbuild-wheel, or set XBUILD_BINARY to its path")
