"""`xbuild check` on needed libraries, their versions, and what is mapped."""

import struct

import pytest

from support.loading import PYTHON_TAG, TAG, assert_loads, findings, only_finding, proven_error, really_imports
from support.repairs import write_wheel

HELPER = "int helper(void) { return 7; }"
MANYLINUX = f"{PYTHON_TAG}-{PYTHON_TAG}-manylinux_2_28_x86_64"


def module_needing(harness, name, *flags):
    return harness.extension("int helper(void);", "helper()", f"-l:{name}", *flags)


def test_a_member_that_no_run_path_leads_to_is_an_error(xbuild, harness):
    library = harness.library("libone.so", HELPER)
    wheel = harness.wheel(module_needing(harness, "libone.so"), library, tag=TAG)
    assert "needs libone.so, and no run path leads to demo/libone.so" in proven_error(xbuild, wheel)


def test_it_is_a_warning_if_the_package_opens_libraries_itself(xbuild, harness):
    library = harness.library("libone.so", HELPER)
    files = {"demo/__init__.py": "import ctypes; ctypes.CDLL(__path__[0] + '/libone.so')"}
    wheel = harness.wheel(module_needing(harness, "libone.so"), library, files=files, tag=TAG)
    assert really_imports(wheel)
    assert "no run path" in only_finding(xbuild, wheel, "warning")


@pytest.mark.parametrize(("tags", "is_inherited"), [("--disable-new-dtags", True), ("--enable-new-dtags", False)])
def test_an_rpath_is_inherited_and_a_runpath_is_not(xbuild, harness, tags, is_inherited):
    inner = harness.library("libinner.so", "int inner(void) { return 1; }")
    outer = harness.library("libouter.so", "int inner(void);\nint helper(void) { return inner(); }", "-l:libinner.so")
    module = module_needing(harness, "libouter.so", f"-Wl,-rpath,$ORIGIN,{tags}")
    wheel = harness.wheel(module, inner, outer, tag=TAG)
    if is_inherited:
        assert_loads(xbuild, wheel)
    else:
        assert "demo/libouter.so needs libinner.so" in proven_error(xbuild, wheel)


def test_a_library_that_is_not_here_is_said_and_is_no_failure(xbuild, harness):
    harness.library("libvendor.so.3", HELPER)
    wheel = harness.wheel(module_needing(harness, "libvendor.so.3"), tag=TAG)
    assert "libvendor.so.3, which is neither in the wheel nor" in only_finding(xbuild, wheel, "unknown")
    assert findings(xbuild, wheel, loads=True, env=harness.env) == []


def test_a_missing_driver_excuses_only_its_own_symbols(xbuild, harness):
    harness.library("libcuda.so.1", "int cuInit(int flags) { return 0; }")
    module = harness.extension("int cuInit(int), forgotten(void);", "cuInit(0) + forgotten()", "-l:libcuda.so.1")
    found = findings(xbuild, harness.wheel(module, tag=TAG), loads=False)
    assert [finding["symbols"] for finding in found if finding["severity"] == "error"] == [["forgotten"]]


def test_a_repairs_copy_that_was_removed_is_an_error(xbuild, harness):
    harness.library("libone-0a1b2c3d.so.1", HELPER)
    module = module_needing(harness, "libone-0a1b2c3d.so.1", "-Wl,-rpath,$ORIGIN/../demo.libs")
    assert "no longer in the wheel" in proven_error(xbuild, harness.wheel(module, tag=MANYLINUX))


def test_a_library_that_is_needed_by_its_path_must_be_there(xbuild, harness):
    library = harness.link("lib/libone.so", HELPER, "-shared", "-Wl,-soname,$ORIGIN/../demo/libone.so")
    module = module_needing(harness, "libone.so")
    assert_loads(xbuild, harness.wheel(module, library, tag=TAG))
    assert "the wheel has no such file" in proven_error(xbuild, harness.wheel(module, tag=TAG))


def test_a_link_that_became_a_text_file_is_an_error(xbuild, harness):
    harness.library("libone.so.1", HELPER)
    module = module_needing(harness, "libone.so.1", "-Wl,-rpath,$ORIGIN")
    wheel = harness.wheel(module, files={"demo/libone.so.1": "libone.so.1.2"}, tag=TAG)
    assert "demo/libone.so.1 is not a shared library" in proven_error(xbuild, wheel)


def test_other_distributions_are_those_of_the_python_that_is_named(xbuild, harness, venv):
    harness.library("libone.so", HELPER)
    module = module_needing(harness, "libone.so", "-Wl,-rpath,$ORIGIN/../other")
    wheel = harness.wheel(module, tag=MANYLINUX, metadata="Requires-Dist: other>=2\n")

    def install(version, source):
        library = harness.library("libone.so", source)
        venv.install(write_wheel(harness.root / "other", {"other/libone.so": library}, "other", version))

    install("2.0", HELPER)
    assert findings(xbuild, wheel, "--python", venv.prefix, loads=True) == []
    install("2.1", "int renamed;")
    assert "`helper`" in only_finding(xbuild, wheel, "error", "--python", venv.prefix)
    # Installing the wheel would replace this version.
    install("1.0", "int renamed;")
    assert "libone.so" in only_finding(xbuild, wheel, "unknown", "--python", venv.prefix)


def test_an_installed_copy_of_the_wheel_does_not_hide_a_lost_library(xbuild, harness, venv):
    library = harness.library("libone.so", HELPER)
    module = module_needing(harness, "libone.so", "-Wl,-rpath,$ORIGIN")
    venv.install(harness.wheel(module, library, tag=TAG))
    assert "libone.so" in only_finding(xbuild, harness.wheel(module, tag=TAG), "unknown", "--python", venv.prefix)


def test_a_library_must_define_the_versions_that_are_needed(xbuild, harness):
    harness.library("libone.so", HELPER, harness.versioned("ONE_2"))
    module = module_needing(harness, "libone.so", "-Wl,-rpath,$ORIGIN")
    wheel = harness.wheel(module, harness.library("libone.so", HELPER, harness.versioned("ONE_1")), tag=TAG)
    assert not really_imports(wheel)
    assert "needs the version ONE_2 of libone.so" in findings(xbuild, wheel, loads=False)[0]["message"]


def test_a_glibc_version_that_the_tag_does_not_promise_is_an_error(xbuild, harness):
    module = harness.extension("#include <dlfcn.h>", "(long) dlerror()")
    error = only_finding(xbuild, harness.wheel(module, tag=MANYLINUX), "error")
    assert "GLIBC_2.34" in error and "manylinux_2_28_x86_64" in error


def test_a_portable_wheel_should_not_need_libpython(xbuild, harness):
    harness.library("libpython3.so")
    wheel = harness.wheel(harness.extension("", "1", "-l:libpython3.so"), tag=MANYLINUX)
    assert "do not link libpython" in only_finding(xbuild, wheel, "warning")


def test_an_executable_stack_is_an_error(xbuild, harness):
    wheel = harness.wheel(harness.extension("", "1", "-Wl,-z,execstack"), tag=TAG)
    assert "executable stack" in only_finding(xbuild, wheel, "error")


@pytest.mark.parametrize(
    ("model", "size", "loads"),
    [("initial-exec", 2049, False), ("initial-exec", 64, True), ("global-dynamic", 9999, True)],
)
def test_static_thread_local_storage_must_fit(xbuild, harness, model, size, loads):
    wheel = harness.wheel(harness.extension(f"__thread char own[{size}];", "own[0]", f"-ftls-model={model}"), tag=TAG)
    if loads:
        assert_loads(xbuild, wheel)
    else:
        assert f"{size} bytes of static thread-local storage" in proven_error(xbuild, wheel)


def test_a_segment_that_cannot_be_mapped_is_an_error(xbuild, harness):
    data = bytearray(harness.extension("", "1").read_bytes())
    second_segments_offset = 64 + 56 + 8
    (offset,) = struct.unpack_from("<Q", data, second_segments_offset)
    struct.pack_into("<Q", data, second_segments_offset, offset + 8)
    wheel = harness.wheel(files={"demo/_core.so": bytes(data)}, tag=TAG)
    assert "not aligned" in proven_error(xbuild, wheel)


@pytest.mark.parametrize(
    ("compiler", "tag", "platform"),
    [("aarch64-linux-gnu-gcc", "linux_aarch64", "aarch64"), ("musl-gcc", "musllinux_1_2_x86_64", "musl")],
)
def test_binaries_are_held_against_the_tags_platform(xbuild, harness, compiler, tag, platform):
    harness.compiler = [compiler]
    source = 'int puts(const char *), forgotten(void);\nvoid *PyInit__core(void) { puts(""); return %s; }'
    good = harness.link("good/_core.so", source % "0", "-shared", "-w")
    assert findings(xbuild, harness.wheel(good, tag=f"py3-none-{tag}"), loads=True) == []
    assert platform in only_finding(xbuild, harness.wheel(good, tag=MANYLINUX), "error")
    bad = harness.link("bad/_core.so", source % "(void *) (long) forgotten()", "-shared", "-w")
    assert "`forgotten`" in only_finding(xbuild, harness.wheel(bad, tag=f"py3-none-{tag}"), "error")
