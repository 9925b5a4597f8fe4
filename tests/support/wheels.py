"""Facts about built wheels and binaries, read with tools other than xbuild."""

import email
import re
import zipfile
from pathlib import Path

from . import installs
from .commands import run


def members(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return archive.namelist()


def payload(wheel):
    """The sorted members outside `.dist-info`."""
    return sorted(name for name in members(wheel) if ".dist-info/" not in name)


def read(wheel, name):
    with zipfile.ZipFile(wheel) as archive:
        return archive.read(name)


def metadata(wheel, name="METADATA"):
    """A file of `.dist-info` that is in the format of an email's headers."""
    (member,) = (member for member in members(wheel) if member.endswith(f".dist-info/{name}"))
    return email.message_from_string(read(wheel, member).decode())


def unpack(wheel, directory):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(directory)
    return Path(directory)


def dynamic(binary, tag):
    """The values of one tag of an ELF file's dynamic section: NEEDED, SONAME, RPATH or RUNPATH."""
    return re.findall(rf"\({tag}\).*?\[(.*)\]", run("readelf", "--dynamic", "--wide", binary).stdout)


def search_path(binary):
    return [entry for tag in ("RPATH", "RUNPATH") for value in dynamic(binary, tag) for entry in value.split(":")]


def gpu_code(binary):
    """What cuobjdump finds: a set such as {"sm_80", "sm_90a", "compute_90"}, where `compute` is PTX."""
    listing = run(installs.cuda13() / "bin/cuobjdump", "--list-elf", "--list-ptx", binary, status=None).stdout
    found = re.findall(r"\.sm_(\w+)\.(cubin|ptx)$", listing, re.MULTILINE)
    return {f"{'sm' if kind == 'cubin' else 'compute'}_{arch}" for arch, kind in found}
