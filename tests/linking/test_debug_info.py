"""`--debug-info`: optimised binaries that a debugger can read."""

import shutil
from pathlib import Path

import pytest

from support import calc, wheels
from support.commands import run
from support.projects import DEMO_FILES, DEMO_MANIFEST, edit

BUILD_SYSTEM = '[build-system]\nrequires = ["xbuild-wheel"]\nbuild-backend = "xbuild_wheel"\n'
ONLY_IF_OPTIMISED = {"native/guard.c": "#if !defined __OPTIMIZE__ || !defined NDEBUG\n#error\n#endif\n"}


def gdb(binary, command, symbols="/nonexistent"):
    settings = ["-iex", "set debuginfod enabled off", "-iex", f"set debug-file-directory {symbols}"]
    result = run("gdb", "-batch", "-nx", *settings, "-ex", command, binary, status=None)
    return result.stdout + result.stderr


def has_symbols(binary):
    sections = run("readelf", "--sections", "--wide", binary).stdout
    return ".debug_info" in sections or ".symtab" in sections


def build_split(xbuild, project, directory, *flags):
    """The wheel, and the directory into which its archive was unpacked."""
    (wheel,) = xbuild("wheel", project, "--debug-info", "split", "--json", *flags).json["wheels"]
    assert wheel["debug_archive"] == wheel["path"].replace(".whl", ".debug.zip")
    return Path(wheel["path"]), wheels.unpack(wheel["debug_archive"], directory / "symbols")


def test_keep_puts_debug_information_in_the_wheel_and_no_directory(xbuild, tmp_path, venv):
    project = calc.create(tmp_path / "calc", ONLY_IF_OPTIMISED)
    elsewhere = shutil.copytree(project, tmp_path / "elsewhere")
    wheel = xbuild.wheel(project, "--debug-info=keep")
    assert calc.answer(venv, wheel) == 42 and list(wheel.parent.iterdir()) == [wheel]
    (binary,) = venv.site_packages.glob("calc/*.so")
    assert 'Line 2 of "native/left.c"' in gdb(binary, "info line left")
    assert xbuild.wheel(elsewhere, "--debug-info=keep", "--no-cache").read_bytes() == wheel.read_bytes()

    assert calc.answer(venv, xbuild.wheel(project)) == 42 and not has_symbols(binary)


@pytest.mark.parametrize("flags", [[], ["--repair"]])
def test_gdb_finds_the_split_archive_by_build_id(xbuild, tmp_path, venv, flags):
    files = {"native/right.c": "#include <yaml.h>\nint right(void) { return yaml_get_version_string() ? 2 : 0; }"}
    project = calc.create(tmp_path / "calc", ONLY_IF_OPTIMISED | files, 'libraries = ["yaml"]')
    wheel, symbols = build_split(xbuild, project, tmp_path, *flags)
    shutil.move(project / "build", tmp_path / "gone")
    assert calc.answer(venv, wheel) == 42
    (binary,) = venv.site_packages.glob("calc/*.so")
    assert not has_symbols(binary) and "left.c" not in gdb(binary, "info line left")
    assert 'Line 2 of "native/left.c"' in gdb(binary, "info line left", symbols)


def test_what_cmake_builds_is_split_too(xbuild, make_project, tmp_path):
    files = {
        "pyproject.toml": f'{DEMO_MANIFEST}[[tool.xbuild.cmake]]\nname = "native"\n',
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.15)
            project(demo C)
            add_library(one SHARED one.c native/guard.c)
            install(TARGETS one)
        """,
        "one.c": "int one(void) { return 1; }",
    }
    wheel, symbols = build_split(xbuild, make_project(DEMO_FILES | ONLY_IF_OPTIMISED | files), tmp_path)
    (binary,) = wheels.unpack(wheel, tmp_path / "unpacked").rglob("*.so")
    assert not has_symbols(binary) and 'one.c" starts at' in gdb(binary, "info line one", symbols)


def test_the_host_code_of_cuda_has_debug_information_and_is_reproducible(xbuild, tmp_path, cuda13):
    source = 'static __global__ void kernel() {}\nextern "C" int right() { kernel<<<1, 1>>>(); return 2; }'
    flags = ["--debug-info=keep", f"--cuda={cuda13}", "--cuda-archs=8.0", "--no-cache"]
    built = []
    for name in ["calc", "elsewhere"]:
        project = calc.create(tmp_path / name, {"native/right.c": "", "native/right.cu": source})
        edit(project / "pyproject.toml", '"native/*.c"', '"native/*.c", "native/*.cu"')
        built.append(xbuild.wheel(project, *flags))
    (binary,) = wheels.unpack(built[0], tmp_path / "unpacked").rglob("*.so")
    assert 'native/right.cu" starts at' in gdb(binary, "info line right")
    assert built[0].read_bytes() == built[1].read_bytes()


def test_the_backend_takes_the_setting(frontends, tmp_path, venv):
    project = calc.create(tmp_path / "calc", manifest=BUILD_SYSTEM)
    frontends.pip(venv, project, "-C", "debug-info=keep")
    (binary,) = venv.site_packages.glob("calc/*.so")
    assert "native/left.c" in gdb(binary, "info line left")


@pytest.mark.parametrize(
    ("manifest", "env", "flags", "warning"),
    [
        ('cflags = ["-g"]', {}, [], "-g in `calc._core`"),
        ('files."left.c".cflags = ["-ggdb3"]', {}, [], "-ggdb3 in `calc._core`"),
        ("", {"CFLAGS": "-g -O2"}, [], "-g in CFLAGS"),
        ('cflags = ["-g", "-g0"]', {}, [], None),
        ('cflags = ["-g"]', {}, ["--debug"], None),
        ('cflags = ["-g"]', {}, ["--debug-info=keep"], None),
    ],
)
def test_debug_information_that_will_be_stripped_draws_a_warning(xbuild, tmp_path, manifest, env, flags, warning):
    printed = xbuild("configure", calc.create(tmp_path / "calc", manifest=manifest), *flags, env=env).stderr
    assert (warning in printed and "--debug-info" in printed) if warning else "warning" not in printed
