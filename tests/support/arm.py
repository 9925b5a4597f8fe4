"""Wheels for aarch64, installed and run in a real Arm Python under qemu-user."""

import textwrap

from . import installs
from .commands import run

VERSION = "3.12"
# Debian's libc6-arm64-cross, for wheels that Debian's cross compiler built.
DEBIAN_SYSROOT = "/usr/aarch64-linux-gnu"


def fetched_sysroot(xbuild, level="2_28"):
    """The glibc that `--arch aarch64 --fetch` compiled against. Running on it proves the manylinux tag."""
    (sysroot,) = xbuild.cache.glob(f"tools/manylinux/{level}-gcc*-aarch64/*/sysroot")
    return sysroot


def emulate(sysroot, *command, site=None):
    """What an Arm program prints. With qemu's default processor, numpy computes wrongly."""
    variables = [f"LD_LIBRARY_PATH={installs.arm_python() / 'lib'}", *([f"PYTHONPATH={site}"] if site else [])]
    options = [word for variable in variables for word in ("-E", variable)]
    return run("qemu-aarch64", "-cpu", "neoverse-n1", "-L", sysroot, *options, *command, cwd="/").stdout.strip()


class ArmEnvironment:
    """An empty directory of packages for the Arm Python."""

    def __init__(self, site, sysroot):
        self.site = site
        self.sysroot = sysroot

    def install(self, *requirements):
        """uv refuses a wheel whose tags do not fit that Python and glibc 2.28."""
        platform = ["--python-platform=aarch64-manylinux_2_28", f"--python-version={VERSION}"]
        run(installs.uv(), "pip", "install", *platform, "--target", self.site, *requirements)
        return self

    def run(self, code):
        python = installs.arm_python() / f"bin/python{VERSION}"
        check = "import platform; assert platform.machine() == 'aarch64'\n"
        return emulate(self.sysroot, python, "-B", "-s", "-c", check + textwrap.dedent(code), site=self.site)
