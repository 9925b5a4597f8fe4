"""Wheels past the limits of plain ZIP, with pip and uv as their readers."""

import hashlib
import itertools
import os
import random
import shutil
import zipfile

import pytest

from support import installs
from support.commands import run

pytestmark = pytest.mark.heavy

MANIFEST = '[project]\nname = "big"\nversion = "1"\n'
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)
"""


def within_150_mib(xbuild, *args):
    """Runs xbuild, checks its peak memory, and returns the path that it printed."""
    path, peak = run(installs.BASE_PYTHON, "-c", PEAK, xbuild.path, *args, env=xbuild.env).lines
    assert int(peak) < 150
    return path


def installed_by_each(make_venv, wheel):
    for installer in ("pip", "uv"):
        venv = make_venv().install("--no-cache", wheel, installer=installer)
        yield venv.site_packages / "big"
        shutil.rmtree(venv.prefix)


def test_a_member_over_4_gib_and_those_that_lie_beyond_it(xbuild, make_project, make_venv):
    project = make_project({"pyproject.toml": MANIFEST, "big/__init__.py": "", "big/z.py": "beyond = True\n"})
    block, expected = random.Random(1).randbytes(1 << 20), hashlib.sha256()
    with open(project / "big/noise.bin", "wb") as noise:
        for _ in range(4100):
            noise.write(block)
            expected.update(block)
    wheel = within_150_mib(xbuild, "wheel", project, "--no-cache", "-j", "64")
    (project / "big/noise.bin").unlink()
    with zipfile.ZipFile(wheel) as archive:
        assert archive.getinfo("big/z.py").header_offset > 1 << 32
        assert not any(member.flag_bits & 0x08 for member in archive.infolist())
    for package in installed_by_each(make_venv, wheel):
        assert (package / "z.py").read_text() == "beyond = True\n"
        with open(package / "noise.bin", "rb") as noise:
            assert hashlib.file_digest(noise, "sha256").digest() == expected.digest()


def test_70_000_members_are_written_and_read_back(xbuild, make_project, make_venv, tmp_path):
    files = {f"big/{number // 1000}/{number}.txt": str(number) for number in range(70_000)}
    project = make_project({"pyproject.toml": MANIFEST} | files)
    wheel = within_150_mib(xbuild, "wheel", project)
    labelled = within_150_mib(xbuild, "repair", wheel, "--allow-pure-python-wheel", "--local-version=a", "-w", tmp_path)
    for package in installed_by_each(make_venv, labelled):
        assert sum(1 for _ in package.rglob("*.txt")) == 70_000
        assert (package / "69/69999.txt").read_text() == "69999"


def test_a_wheel_above_4_gib_is_repacked_for_pip_and_uv(xbuild, tmp_path, make_venv):
    size, wheel = 4100 << 20, tmp_path / "big-1-py3-none-any.whl"
    small = {
        "big/z.py": "beyond = True\n",
        "big-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: big\nVersion: 1\n",
        "big-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    # Level 0 keeps the packed size, and so the later offsets, above 4 GiB too.
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED, compresslevel=0) as archive:
        with archive.open("big/a.bin", "w", force_zip64=True) as member:
            member.writelines(itertools.repeat(bytes(1 << 20), size >> 20))
        for name, text in small.items():
            archive.writestr(name, text)
        archive.writestr("big-1.dist-info/RECORD", "".join(f"{name},,\n" for name in archive.namelist()))
    (repacked,) = xbuild("repair", wheel, "--allow-pure-python-wheel", "--local-version=a").lines
    wheel.unlink()
    with zipfile.ZipFile(repacked) as archive:
        assert archive.getinfo("big/z.py").header_offset > 1 << 32
    for installer in ("pip", "uv"):
        venv = make_venv().install("--no-cache", repacked, installer=installer)
        assert (venv.site_packages / "big/a.bin").stat().st_size == size
        assert venv.run("from big.z import beyond; print(beyond)") == "True"
        shutil.rmtree(venv.prefix)
    os.unlink(repacked)
