"""Repairing an installed package, as a conda recipe does after its build."""

import os
import shutil
import sys
import zlib

import pytest

from support import installs, pins, projects, wheels
from support.commands import run
from support.docs import recipe
from support.repairs import record_hash

ONLY = ["--only", "libnvrtc*", "--only", "libnvToolsExt*", "--lib-dir", "torch/lib"]
NVRTC = """#include <dlfcn.h>
    int nvrtc(void) { return ((int (*)(void)) dlsym(dlopen("libnvrtc-builtins.so.9.0", RTLD_NOW), "builtin"))(); }"""
CALL = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).answer())"


def install_torch(harness, prefix, site):
    """A package that needs its own library, one of the prefix's, and two of a toolkit outside. It answers 42."""
    torch, cuda = site / "torch", harness.work / "cuda"
    harness.library("libnvrtc-builtins.so.9.0", "int builtin(void) { return 30; }", directory=cuda)
    nvrtc = harness.library("libnvrtc.so.9.0", NVRTC, directory=cuda)
    tools = harness.library("libnvToolsExt.so.1", "int mark(void) { return 2; }", directory=cuda)
    mkl = harness.library("libmkl.so.2", "int mkl(void) { return 10; }", directory=prefix / "lib")
    rpath = f"-Wl,-rpath,{cuda}:{prefix}/lib:{torch}/lib"
    source = "int mkl(void), mark(void); int aten(void) { return mkl() + mark(); }"
    aten = harness.library("libATen.so.1", source, mkl, tools, rpath, directory=torch / "lib")
    (torch / "lib/libATen.so").symlink_to("libATen.so.1")
    source = "int aten(void), nvrtc(void); int answer(void) { return aten() + nvrtc(); }"
    harness.link(torch / "_C.so", source, "-shared", aten, nvrtc, rpath).chmod(0o555)
    return torch


@pytest.fixture
def prefix(harness):
    return harness.root / "prefix"


@pytest.fixture
def torch(harness, prefix):
    return install_torch(harness, prefix, prefix / "lib/python3.11/site-packages")


def test_the_prefix_works_after_it_is_moved(harness, prefix, torch):
    os.link(torch / "_C.so", cached := harness.root / "package-cache.so")
    original = cached.read_bytes()
    assert harness.repair(torch, "--prefix", prefix, *ONLY) == torch
    copied = sorted(path.name for path in (torch / "lib").glob("libnv*"))
    assert [name.split("-")[0] for name in copied] == ["libnvToolsExt", "libnvrtc", "libnvrtc"]
    assert "libnvrtc-builtins.so.9.0" in copied
    assert all(wheels.dynamic(torch / "lib" / name, "SONAME") == [name] for name in copied)
    assert wheels.search_path(torch / "_C.so") == ["$ORIGIN", "$ORIGIN/lib", "$ORIGIN/../../.."]
    assert wheels.search_path(torch / "lib/libATen.so.1") == ["$ORIGIN", "$ORIGIN/../../../.."]
    assert (torch / "lib/libATen.so").is_symlink() and (torch / "_C.so").stat().st_mode & 0o777 == 0o555
    assert cached.read_bytes() == original

    once = projects.snapshot(prefix)
    assert harness.report(torch, "--prefix", prefix, *ONLY)["warnings"] == []
    assert projects.snapshot(prefix) == once
    harness.remove_work_dir()
    moved = prefix.rename(harness.root / "moved elsewhere")
    assert run(sys.executable, "-c", CALL, moved / torch.relative_to(prefix) / "_C.so").stdout == "42\n"


@pytest.mark.heavy
def test_a_real_conda_prefix_works_after_it_is_moved(harness, prefix):
    shutil.copytree(installs.python("3.12").parents[1], prefix, symlinks=True)
    torch = install_torch(harness, prefix, installs.site_packages(prefix))
    source = "const char *sqlite3_libversion(void); int answer(void) { return *sqlite3_libversion() - '0'; }"
    harness.link(torch / "_db.so", source, "-shared", prefix / "lib/libsqlite3.so", f"-Wl,-rpath,{prefix}/lib")
    harness.repair(torch, "--prefix", prefix, *ONLY)
    harness.remove_work_dir()
    moved = prefix.rename(harness.root / "moved")
    torch = moved / torch.relative_to(prefix)
    assert [run(moved / "bin/python", "-c", CALL, torch / it).stdout for it in ("_C.so", "_db.so")] == ["42\n", "3\n"]
    assert f"=> {moved}/" in next(line for line in run("ldd", torch / "_db.so").lines if "sqlite" in line)


@pytest.mark.parametrize("missing", ["libnvToolsExt.so.1", "libnvrtc-builtins.so.9.0"])
def test_a_missing_library_fails_and_changes_nothing(harness, prefix, torch, missing):
    (harness.work / "cuda" / missing).unlink()
    before = projects.snapshot(prefix)
    assert missing in harness.run_repair(torch, "--prefix", prefix, *ONLY, status=1).stderr
    assert projects.snapshot(prefix) == before


def test_a_failed_write_leaves_the_tree_as_it_was(harness, prefix, torch):
    harness.link(torch / "_big.so", "const char big[1 << 20] = {1};", "-shared")
    before = projects.snapshot(prefix), sorted(prefix.rglob("*"))
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 200; exec "$@"', "sh", harness.xbuild.path]
    assert "too large" in run(*limited, "repair", torch, "--prefix", prefix, status=1).stderr
    assert (projects.snapshot(prefix), sorted(prefix.rglob("*"))) == before


def test_copies_do_not_follow_a_link_out_of_the_package(harness, torch):
    (torch / "out").symlink_to(harness.lib)
    assert "not a directory of its own" in harness.run_repair(torch, "--lib-dir", "torch/out/libs", status=1).stderr
    assert list(harness.lib.iterdir()) == []


def test_record_follows_so_that_uninstalling_removes_the_copies(harness, venv):
    library = harness.library("libfoo.so", "int answer(void) { return 42; }")
    venv.install(harness.wheel(harness.plugin("", library)), installer="pip")
    harness.repair(venv.site_packages / "demo")
    harness.remove_work_dir()
    assert harness.report(venv.site_packages / "demo")["copied"] == []
    assert venv.run(CALL, venv.site_packages / "demo/plugin.so") == "42"
    rows = [row.split(",") for row in (venv.site_packages / "demo-1.0.dist-info/RECORD").read_text().split()]
    assert all(digest == record_hash((venv.site_packages / name).read_bytes()) for name, digest, _ in rows if digest)
    run(installs.tool("pip"), "--python", venv.python, "uninstall", "--yes", "demo")
    assert list(venv.site_packages.glob("demo*")) == []


def test_a_wheel_for_a_prefix_reaches_it_and_claims_no_portability(harness, venv):
    library = harness.library("libfoo.so", "int answer(void) { return 42; }", directory=venv.prefix / "lib")
    repaired = harness.repair(harness.wheel(harness.plugin("", library)), "--prefix", venv.prefix)
    assert repaired.name.endswith("-linux_x86_64.whl")
    assert venv.install(repaired).run(CALL, venv.site_packages / "demo/plugin.so") == "42"


def test_the_conda_script_leaves_a_prefix_that_can_be_moved(xbuild, copy_fixture, venv, tmp_path):
    venv.install(pins.PIP)
    run("cp", "-a", f"{installs.conda('zlib', ['zlib=1.3.1'])}/.", venv.prefix)
    env = xbuild.env | {"PYTHON": venv.python, "PREFIX": venv.prefix, "SP_DIR": venv.site_packages, "CPU_COUNT": 2}
    env |= {"PKG_VERSION": "0.4.1", "CMAKE_PREFIX_PATH": venv.prefix, "PATH": f"{xbuild.path.parent}:/usr/bin:/bin"}
    run("sh", "-c", recipe("In a conda recipe"), cwd=copy_fixture("layered"), env=env)

    moved = venv.prefix.rename(tmp_path / "moved")
    code = "import layered; print(layered.checksum('a'), layered.zlib_version())"
    assert run(moved / "bin/python", "-I", "-c", code).lines == [f"{zlib.crc32(b'a')} 1.3.1"]


def test_a_link_that_changes_an_installed_librarys_origin_draws_a_warning(harness):
    package = harness.root / "site/demo"
    harness.link(package / "lib/_core.so", "", "-shared", harness.library("libfoo.so.1"))
    (package / "lib/beside.so").symlink_to("_core.so")
    (package / "_core.so").symlink_to("lib/_core.so")
    (warning,) = harness.report(package)["warnings"]
    assert "demo/lib/_core.so" in warning and "through demo/_core.so" in warning
