"""Which platform a wheel is for without `--arch`, and that tools and binaries are held against it."""

import sys

import pytest

from support import arm, installs, wheels
from support.commands import run
from support.projects import DEMO_FILES, DEMO_MANIFEST
from support.toolchains import script

ARM_GCC = {"CC": "aarch64-linux-gnu-gcc"}
TAG = f"cpython-{sys.version_info.major}{sys.version_info.minor}"
MODULE = """
    #include <Python.h>
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "m"};
    PyMODINIT_FUNC PyInit_m(void) { return PyModule_Create(&module); }
"""


def module_project(source="m.c", settings="", extra=""):
    table = f'[[tool.xbuild.extension]]\nname = "demo.m"\nsources = ["{source}"]\n{settings}\n'
    return DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + extra + table, source: MODULE}


def library_project():
    table = '[[tool.xbuild.library]]\nname = "one"\nkind = "shared"\nsources = ["l.c"]\n'
    return DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + table, "l.c": "int one(void) { return 1; }"}


def test_a_cross_compiler_in_cc_chooses_the_platform(xbuild, make_project):
    wheel = xbuild.wheel(make_project(module_project()), env=ARM_GCC)
    assert wheel.name.endswith("-linux_aarch64.whl")
    assert f"demo/m.{TAG}-aarch64-linux-gnu.so" in wheels.payload(wheel)


def test_compilers_that_disagree_are_an_error(xbuild, make_project):
    result = xbuild("wheel", make_project(module_project("m.cc")), env=ARM_GCC, status=1)
    assert "(c++ on PATH) builds for x86_64 Linux, but the wheel is for aarch64 Linux" in result.stderr
    assert "set CXX" in result.stderr


def test_a_cross_compiler_in_cxx_alone_is_an_error(xbuild, make_project):
    result = xbuild("wheel", make_project(module_project("m.cc")), env={"CXX": "aarch64-linux-gnu-g++"}, status=1)
    assert "(CXX) builds for aarch64 Linux, but the wheel is for x86_64 Linux" in result.stderr


def test_a_host_compiler_for_nvcc_that_disagrees_is_an_error(xbuild, copy_fixture, cuda13):
    env = {"CUDAHOSTCXX": "aarch64-linux-gnu-g++"}
    result = xbuild("wheel", copy_fixture("saxpy"), f"--cuda={cuda13}", env=env, status=1)
    assert "(CUDAHOSTCXX) builds for aarch64 Linux" in result.stderr


@pytest.mark.parametrize(
    "triple",
    ["x86_64-w64-windows-gnu", "mips64el-linux-gnuabi64", "aarch64-linux-android", "x86_64-linux-gnux32", "wasm32"],
)
def test_a_compiler_for_a_platform_without_wheels_is_refused_by_name(xbuild, make_project, triple):
    result = xbuild("wheel", make_project(library_project()), env={"CC": f"clang --target={triple}"}, status=1)
    assert triple in result.stderr and "which xbuild makes no wheels for" in result.stderr


def test_a_compiler_for_riscv_is_known(xbuild, make_project):
    env = {"CC": "clang --target=riscv64-linux-gnu"}
    report = xbuild("configure", make_project(library_project()), "--json", env=env).json
    assert report["variants"][0]["target"]["platform"] == {"os": "linux", "arch": "riscv64"}


@pytest.mark.parametrize(
    ("extra", "suffix"), [("", f"{TAG}-x86_64-linux-musl"), ('[tool.xbuild]\nabi3 = "3.9"\n', "abi3")]
)
def test_musl_is_part_of_the_target(xbuild, make_project, extra, suffix):
    wheel = xbuild.wheel(make_project(module_project(extra=extra)), "--repair", env={"CC": "musl-gcc"})
    assert "musllinux" in wheel.name and "manylinux" not in wheel.name
    assert f"demo/m.{suffix}.so" in wheels.payload(wheel)


def test_a_glibc_compiler_beside_a_musl_one_is_an_error(xbuild, make_project):
    result = xbuild("wheel", make_project(module_project("m.cc")), env={"CC": "musl-gcc"}, status=1)
    assert "builds for x86_64 Linux, but the wheel is for x86_64 Linux with musl" in result.stderr


def test_a_flag_that_changes_the_processor_is_caught_after_linking(xbuild, make_project):
    project = make_project(library_project())
    empty = project / "empty"
    empty.mkdir()
    (empty / "libm.so").write_text("/* empty */")
    env = {"CFLAGS": "-m32", "LDFLAGS": f"-m32 -nostdlib -L{empty}"}
    result = xbuild("wheel", project, env=env, status=1)
    assert "demo/libone.so is for i686 Linux, and the wheel is for x86_64 Linux" in result.stderr


def test_cmake_and_the_manifest_are_told_of_the_platform_of_cc(xbuild, copy_fixture, make_project):
    assert xbuild.wheel(copy_fixture("cmakemod"), env=ARM_GCC).name.endswith("-linux_aarch64.whl")
    table = '[[tool.xbuild.cmake]]\nsource = "."\ndest = "demo"\ndefines.SUFFIX = "{{ python.ext_suffix }}"\n'
    lists = """
        cmake_minimum_required(VERSION 3.20)
        project(demo C)
        file(WRITE ${CMAKE_BINARY_DIR}/told.txt "${CMAKE_SYSTEM_PROCESSOR} ${SUFFIX}")
        install(FILES ${CMAKE_BINARY_DIR}/told.txt DESTINATION .)
    """
    project = make_project(DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + table, "CMakeLists.txt": lists})
    told = wheels.read(xbuild.wheel(project, env=ARM_GCC), "demo/told.txt").decode()
    assert told == f"aarch64 .{TAG}-aarch64-linux-gnu.so"


def test_cmake_does_not_take_this_machines_cxx_beside_a_cross_cc(xbuild, make_project):
    files = {
        "pyproject.toml": f'{DEMO_MANIFEST}[[tool.xbuild.cmake]]\nsource = "."\n',
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(demo CXX)\n",
    }
    result = xbuild("wheel", make_project(DEMO_FILES | files), env=ARM_GCC, status=1)
    assert "set-CXX-to-a-compiler-for-aarch64-linux-gnu" in result.stderr


def test_pkg_config_answers_for_the_platform_of_cc(xbuild, make_project):
    result = xbuild("wheel", make_project(module_project(settings='uses = ["yaml-0.1"]')), env=ARM_GCC, status=1)
    assert "the library `yaml-0.1` for aarch64 Linux: not found" in result.stderr


def test_a_python_for_another_processor_gets_one_line_and_the_remedy(xbuild, make_project):
    python = installs.arm_python() / "bin/python3"
    result = xbuild("wheel", make_project(module_project()), "--python", python, status=2)
    error, hint = result.stderr.splitlines()
    assert error == f"error: {python} is a program for aarch64, and this machine is x86_64"
    assert "--arch aarch64" in hint


def test_an_emulated_python_builds_with_its_cross_compiler_and_no_other(xbuild, make_project, tmp_path):
    prefix = installs.arm_python()
    emulator = f"qemu-aarch64 -L {arm.DEBIAN_SYSROOT} -E LD_LIBRARY_PATH={prefix}/lib"
    python = script(tmp_path / "armpy", f'exec {emulator} {prefix}/bin/python3 "$@"')
    project = make_project(module_project())
    refusal = xbuild("wheel", project, "--python", python, status=1).stderr
    assert "builds for x86_64 Linux, but the wheel is for aarch64 Linux" in refusal

    wheel = xbuild.wheel(project, "--python", python, env=ARM_GCC)
    environment = arm.ArmEnvironment(tmp_path / "site", arm.DEBIAN_SYSROOT).install(wheel)
    assert environment.run("from demo import m; print(m.__name__)") == "demo.m"


@pytest.mark.parametrize("name", ["m.abi3.so", "m.so"])
def test_a_prebuilt_module_for_another_processor_is_refused(xbuild, make_project, name):
    files = {"pyproject.toml": f'{DEMO_MANIFEST}[[tool.xbuild.files]]\nfrom = "{name}"\ndest = "demo"\n'}
    project = make_project(DEMO_FILES | files | {"m.c": "void *PyInit_m(void) { return 0; }"})
    run("aarch64-linux-gnu-gcc", "-shared", "m.c", "-o", name, cwd=project)
    assert "is for aarch64 Linux, and the wheel is for x86_64 Linux" in xbuild("wheel", project, status=1).stderr


def test_a_library_for_another_processor_ships_as_data(xbuild, make_project):
    project = make_project(module_project() | {"l.c": "int one(void) { return 1; }"})
    run("aarch64-linux-gnu-gcc", "-shared", "l.c", "-o", "demo/libfirmware.so", cwd=project)
    assert "demo/libfirmware.so" in wheels.payload(xbuild.wheel(project))


def test_a_project_with_nothing_to_compile_ignores_an_unusable_compiler(xbuild, make_project):
    wheel = xbuild.wheel(make_project(DEMO_FILES), env={"CC": "clang --target=x86_64-w64-windows-gnu"})
    assert wheel.name == "demo-1-py3-none-any.whl"
