"""What Linux can prove of a build for macOS: zig links real Mach-O files, which nothing here can run."""

import json
import struct

import pytest

from support import installs, wheels
from support.commands import run

MANIFEST = """
    [project]
    name = "demo"
    version = "1"

    [[tool.xbuild.library]]
    name = "base"
    kind = "static"
    sources = ["base.c"]

    [[tool.xbuild.library]]
    name = "answer"
    kind = "shared"
    dest = "demo/lib"
    sources = ["answer.c"]
    uses = ["base"]
    if."platform.os == 'macos'".defines = { ON_MACOS = true }

    [[tool.xbuild.extension]]
    name = "demo._core"
    sources = ["module.c"]
    uses = ["answer"]

    [[tool.xbuild.executable]]
    name = "tell"
    dest = "demo/bin"
    sources = ["tell.c"]
    uses = ["answer"]
"""
FILES = {
    "pyproject.toml": MANIFEST,
    "demo/__init__.py": "",
    "base.c": "int base(void) { return 41; }",
    "answer.c": "int base(void); int answer(void) { return base() + ON_MACOS; }",
    "tell.c": "int answer(void); int main(void) { return answer(); }",
    "module.c": """
        #include <Python.h>
        int answer(void);
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core"};
        PyMODINIT_FUNC PyInit__core(void) { return answer() ? PyModuleDef_Init(&definition) : NULL; }
    """,
}
LOAD_DYLIB, ID_DYLIB, RPATH, BUILD_VERSION, VERSION_MIN = 0xC, 0xD, 0x8000001C, 0x32, 0x24


def zig_env(arch, oldest):
    prefix = installs.venv("zig", ["ziglang==0.17.1"])
    zig = installs.site_packages(prefix) / "ziglang/zig"
    return {
        "CC": f"{zig} cc -target {arch}-macos",
        "CXX": f"{zig} c++ -target {arch}-macos",
        "MACOSX_DEPLOYMENT_TARGET": oldest,
        "ZIG_GLOBAL_CACHE_DIR": installs.HOME / "zig-cache",
    }


def load_commands(binary, kind):
    offset = 32
    for _ in range(struct.unpack_from("<I", binary, 16)[0]):
        found, size = struct.unpack_from("<II", binary, offset)
        if found == kind:
            yield binary[offset : offset + size]
        offset += size


def names(binary, kind):
    return [command[command[8] :].split(b"\0")[0].decode() for command in load_commands(binary, kind)]


def oldest_system(binary):
    fields = [command[12:16] for command in load_commands(binary, BUILD_VERSION)]
    ((_, minor, major, _),) = fields or [command[8:12] for command in load_commands(binary, VERSION_MIN)]
    return f"{major}.{minor}"


@pytest.mark.parametrize(
    ("arch", "oldest", "tag"),
    [("aarch64", "14.0", "14_0_arm64"), pytest.param("x86_64", "10.15", "10_15_x86_64", marks=pytest.mark.heavy)],
)
def test_mach_o_files_find_each_other_and_match_the_tag(xbuild, make_project, arch, oldest, tag):
    wheel = xbuild.wheel(make_project(FILES), env=zig_env(arch, oldest))
    assert wheel.name.endswith(f"-macosx_{tag}.whl")
    (module,) = (name for name in wheels.members(wheel) if name.endswith("-darwin.so"))
    module, library, program = (
        wheels.read(wheel, name) for name in (module, "demo/lib/libanswer.dylib", "demo/bin/tell")
    )
    assert [oldest_system(binary) for binary in (module, library, program)] == [oldest] * 3
    assert names(library, ID_DYLIB) == ["@rpath/libanswer.dylib"]
    assert set(names(module, LOAD_DYLIB)) == {"@rpath/libanswer.dylib", "/usr/lib/libSystem.B.dylib"}
    assert names(module, RPATH) == ["@loader_path/lib"]
    assert names(program, RPATH) == ["@loader_path/../lib"]


def test_a_prebuilt_file_that_needs_a_newer_system_than_the_tag_is_refused(xbuild, make_project):
    header = struct.pack("<8I", 0xFEEDFACF, 0x0100000C, 0, 6, 1, 24, 0, 0)
    command = struct.pack("<6I", BUILD_VERSION, 24, 1, 15 << 16 | 2 << 8, 0, 0)
    manifest = '[project]\nname = "demo"\nversion = "1"\n[[tool.xbuild.files]]\nfrom = "libnew.dylib"\ndest = "demo"\n'
    project = make_project({"pyproject.toml": manifest, "demo/__init__.py": "", "libnew.dylib": header + command})
    result = xbuild("wheel", project, env=zig_env("aarch64", "14.0"), status=1)
    assert "demo/libnew.dylib needs macOS 15.2, and the wheel is for 14.0" in result.stderr


def test_the_planned_commands_hold_nothing_of_linux(xbuild, copy_fixture):
    commands = xbuild("build", copy_fixture("saxpy"), "--cpu", "--dry-run", env=zig_env("aarch64", "10.9")).stdout
    assert "-mmacosx-version-min=11.0" in commands and "-undefined,dynamic_lookup" in commands
    assert not [flag for flag in ("$ORIGIN", "-soname", " -shared", "-Wl,-s ", "-lpython") if flag in commands]


def test_cmake_is_told_the_system_and_the_loaders_path(xbuild, copy_fixture):
    project = copy_fixture("peerlib")
    xbuild("configure", project, env=zig_env("aarch64", "13.0"))
    (job,) = project.glob("build/xbuild/*/jobs/native.json")
    defines = dict(json.loads(job.read_text())["defines"])
    assert (defines["CMAKE_OSX_DEPLOYMENT_TARGET"], defines["CMAKE_OSX_ARCHITECTURES"]) == ("13.0", "arm64")
    assert defines["CMAKE_INSTALL_RPATH"].startswith("@loader_path;")
    assert "PEERLIB_AFFINITY" not in defines


def test_cuda_is_refused(xbuild, copy_fixture, cuda13):
    result = xbuild("build", copy_fixture("saxpy"), f"--cuda={cuda13}", env=zig_env("aarch64", "13.0"), status=2)
    assert "macOS" in result.stderr and "--cpu" in result.stderr


def test_a_deployment_target_that_is_no_version_is_refused(xbuild, make_project):
    assert (
        "MACOSX_DEPLOYMENT_TARGET"
        in xbuild("build", make_project(FILES), env=zig_env("x86_64", "new"), status=2).stderr
    )


def test_archives_are_linked_whole(xbuild, make_project):
    keys = (
        'uses = ["base"]\n    libraries = ["outer"]\n    library-dirs = ["a,b"]\n    whole-archive = ["base", "outer"]'
    )
    files = {
        "pyproject.toml": MANIFEST.replace('uses = ["base"]', keys),
        "answer.c": "int answer(void) { return 42; }",
        "base.c": "int in_own_archive(void) { return 1; }",
        "a,b/outer.c": "int in_outer_archive(void) { return 2; }",
    }
    project = make_project(FILES | files)
    env = zig_env("aarch64", "14.0")
    assert "no libouter.a to link whole" in xbuild("configure", project, env=env, status=2).stderr

    zig, *compile_for_macos = env["CC"].split()
    run(zig, *compile_for_macos, "-c", "outer.c", "-o", "outer.o", cwd=project / "a,b", env=env)
    run(zig, "ar", "rcs", "libouter.a", "outer.o", cwd=project / "a,b", env=env)
    library = wheels.read(xbuild.wheel(project, env=env), "demo/lib/libanswer.dylib")
    assert b"_in_own_archive" in library and b"_in_outer_archive" in library
