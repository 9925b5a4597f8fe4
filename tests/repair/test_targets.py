"""The C library, processor and GPU runtime that a wheel is for."""

import pytest

from support import installs, projects, wheels
from support.commands import run
from support.repairs import auditwheel, call_answer, copies, copy_stems, platforms

MUSL_MODULE = "demo/_core.cpython-311-x86_64-linux-musl.so"
GLIBC_MODULE = "demo/_core.cpython-311-x86_64-linux-gnu.so"
TAG = "cp311-cp311-linux_x86_64"
INIT = "void *PyInit__core(void) { return 0; }"
ANSWER = "int which(void); int answer(void) { return which(); }"
WHICH = "int which(void) { return 42; }"


def module(harness, compiler, *flags):
    harness.compiler = [compiler]
    return harness.link(f"{compiler}/module.so", INIT, "-shared", *flags)


def inspection(harness, wheel):
    (found,) = harness.xbuild("inspect", "--json", wheel, env=harness.env).json
    return found


def test_the_suffix_decides_the_libc_of_a_module_that_needs_none(harness):
    bare = module(harness, "gcc", "-nostdlib")
    wheel = harness.wheel(files={MUSL_MODULE: bare}, tag=TAG)
    assert platforms(harness.repair(wheel)) == {"musllinux_1_2_x86_64"}
    assert inspection(harness, wheel)["true_tag"] == "musllinux_1_2_x86_64"
    assert "none of its binaries" in harness.run_repair(wheel, "--plat", "manylinux_2_28", status=1).stderr

    wheel = harness.wheel(files={GLIBC_MODULE: bare}, tag=TAG)
    assert platforms(harness.repair(wheel)) == platforms(auditwheel(wheel, harness.root / "oracle"))
    assert "none of its binaries" in harness.run_repair(wheel, "--plat", "musllinux_1_2", status=1).stderr


def test_a_gnu_suffix_fits_musl_before_python_3_11(harness):
    files = {GLIBC_MODULE.replace("311", "310"): module(harness, "musl-gcc")}
    wheel = harness.wheel(files=files, tag=TAG.replace("311", "310"))
    assert platforms(harness.repair(wheel)) == {"musllinux_1_2_x86_64"}


@pytest.mark.parametrize(
    ("member", "compiler", "problem"),
    [(MUSL_MODULE, "gcc", "with musl, but needs glibc"), (GLIBC_MODULE, "musl-gcc", "with glibc, but needs musl")],
)
def test_a_suffix_that_contradicts_the_needed_libc_is_refused(harness, member, compiler, problem):
    wheel = harness.wheel(files={member: module(harness, compiler)}, tag=TAG)
    message = f"{member} is named for a Python {problem}"
    assert message in harness.run_repair(wheel, status=1).stderr
    found = inspection(harness, wheel)
    assert (found["true_tag"], found["warnings"]) == ("linux_x86_64", [message])
    assert harness.report(wheel, "--exclude", member)["warnings"] == []


def test_modules_for_the_other_libc_are_named_and_left_alone(harness):
    bare = module(harness, "gcc", "-nostdlib")
    files = {GLIBC_MODULE: bare, MUSL_MODULE: bare, MUSL_MODULE.replace("_core", "_more"): bare}
    report = harness.report(harness.wheel(files=files, tag=TAG))
    assert report["tags"] == ["musllinux_1_2_x86_64"]
    assert report["warnings"] == [f"not for x86_64 with musl, and so left alone: {GLIBC_MODULE}"]


def abi3_project(harness, more=""):
    manifest = f"""
        [project]
        name = "demo"
        version = "1.0"
        [tool.xbuild]
        abi3 = "3.9"
        [[tool.xbuild.extension]]
        name = "demo._core"
        sources = ["core.c"]
        ldflags = ["-nostdlib"]
        {more}
    """
    source = f'__attribute__((visibility("default"))) {INIT}'
    files = {"pyproject.toml": manifest, "src/demo/__init__.py": "", "core.c": source}
    return projects.write_files(harness.root / "project", files)


def test_a_build_gives_its_libc_to_a_module_that_shows_none(harness, xbuild):
    wheel = xbuild.wheel(abi3_project(harness), "--repair", env={"CC": "musl-gcc"})
    assert wheel.name == "demo-1.0-cp39-abi3-musllinux_1_2_x86_64.whl"
    assert "NEEDED" not in run("readelf", "-d", harness.unpacked(wheel) / "demo/_core.abi3.so").stdout


def test_plat_cannot_give_a_built_module_another_libc(harness, xbuild):
    project = abi3_project(harness, '[tool.xbuild.repair]\nplat = "musllinux_1_2"')
    assert "cannot be for both musl and glibc" in xbuild("wheel", project, "--repair", status=2).stderr


def test_prebuilt_programs_may_be_for_another_libc_than_the_build(harness, xbuild):
    manifest = '[project]\nname = "demo"\nversion = "1.0"\n[[tool.xbuild.files]]\nfrom = "out"\ndest = "demo"'
    project = projects.write_files(harness.root / "project", {"pyproject.toml": manifest, "src/demo/__init__.py": ""})
    harness.compiler = ["musl-gcc"]
    harness.link(project / "out/tool", "int main(void) { return 0; }")
    assert platforms(xbuild.wheel(project, "--repair")) == {"musllinux_1_2_x86_64"}


def test_a_musl_binary_never_gets_a_glibc_library(harness):
    harness.library("libfoo.so.1", WHICH)
    harness.compiler = ["musl-gcc"]
    right = harness.library("libfoo.so.1", WHICH, directory="musl")
    wheel = harness.wheel(harness.plugin(ANSWER, right))
    assert "cannot find libfoo.so.1 for x86_64 Linux with musl" in harness.run_repair(wheel, status=1).stderr
    (copy,) = harness.report(wheel, env={"LD_LIBRARY_PATH": f"{harness.lib}:{right.parent}"})["copied"]
    assert copy["source"] == str(right)


def test_an_arm_binary_never_gets_the_hosts_library(harness):
    installs.debian(["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"])
    harness.library("libfoo.so.1", WHICH)
    harness.compiler = ["aarch64-linux-gnu-gcc"]
    # The host has libgomp.so.1 as a library, and libm.so as a linker script.
    names = ["libfoo.so.1", "libgomp.so.1", "libm.so"]
    right = [harness.library(name, WHICH, directory="arm") for name in names]
    wheel = harness.wheel(harness.plugin(ANSWER, *right), tag="py3-none-linux_aarch64")

    error = harness.run_repair(wheel, status=1).stderr
    assert all(f"{name} for aarch64 Linux, needed by demo/plugin.so" in error for name in names)
    assert str(harness.lib) not in error and "x86_64" not in error
    report = harness.report(wheel, env={"LD_LIBRARY_PATH": f"{harness.lib}:{right[0].parent}"})
    assert [copy["source"] for copy in report["copied"]] == [str(library) for library in right]


def rocm_plugin(harness, directory="lib", *flags):
    """A plugin that needs HIP's runtime, rocBLAS and a library of its own. ROCm is a stand-in."""
    llvm = harness.library("libLLVM.so.18", directory=directory)
    comgr = harness.library("libamd_comgr.so.2", "", llvm, "-Wl,-rpath,$ORIGIN", directory=directory)
    hsa = harness.library("libhsa-runtime64.so.1", directory=directory)
    hip = harness.library("libamdhip64.so.6", WHICH, comgr, hsa, "-Wl,-rpath,$ORIGIN", directory=directory)
    blas = harness.library("librocblas.so.4", "", hip, "-Wl,-rpath,$ORIGIN", directory=directory)
    return harness.plugin(ANSWER, hip, hsa, blas, harness.library("libown.so.1"), *flags)


def test_rocm_stays_outside_whether_or_not_it_is_installed(harness, venv):
    wheel = harness.wheel(rocm_plugin(harness, "rocm"))
    rocm = {"LD_LIBRARY_PATH": f"{harness.lib}:{harness.work / 'rocm'}"}
    for env in ({}, rocm):
        report = harness.report(wheel, env=env)
        outside = [library["name"] for library in report["left_outside"] if library["reason"] == "rocm"]
        assert outside == ["libamdhip64.so.6", "libhsa-runtime64.so.1", "librocblas.so.4"]
    assert "ROCm must be the user's own" in harness.run_repair(wheel, env=rocm).stderr

    repaired = harness.repair(wheel, env=rocm)
    assert copy_stems(repaired) == ["libown"] and "manylinux_2_5_x86_64" in platforms(repaired)
    assert call_answer(venv.install(repaired), env={"LD_LIBRARY_PATH": harness.work / "rocm"}) == 42
    assert "librocblas.so.4" in copies(harness.repair(wheel, "--include", "librocblas.so.4", env=rocm))


def test_rocm_from_another_wheel_is_reached_through_origin(harness, venv):
    directory = venv.site_packages / "_rocm_sdk_core/lib"
    wheel = harness.wheel(rocm_plugin(harness, directory, f"-Wl,-rpath,{directory}"))
    repaired = harness.repair(wheel, env={"VIRTUAL_ENV": venv.python.parent.parent})
    harness.remove_work_dir()
    assert call_answer(venv.install(repaired)) == 42
    assert "$ORIGIN/../_rocm_sdk_core/lib" in wheels.search_path(venv.site_packages / "demo/plugin.so")
