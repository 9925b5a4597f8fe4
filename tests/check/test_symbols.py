"""`xbuild check` on imports, in wheels that another tool made. The real loader confirms each verdict."""

import sysconfig

import pytest

from support.loading import PYTHON_TAG, TAG, assert_loads, findings, only_finding, proven_error, really_imports
from support.repairs import EXTENSION, write_wheel

ORIGIN = "-Wl,-rpath,$ORIGIN"
USES_HELPER = ("int helper(void);", "helper()")
HELPER = "int helper(void) { return 7; }"


def with_library(harness, source, declarations, answer, *flags, library_flags=(), language="c", library_language="c"):
    library = harness.library("libone.so", source, *library_flags, language=library_language)
    module = harness.extension(declarations, answer, "-l:libone.so", ORIGIN, *flags, language=language)
    return harness.wheel(module, library, tag=TAG)


def test_a_symbol_from_a_library_of_the_wheel_resolves(xbuild, harness):
    assert_loads(xbuild, with_library(harness, HELPER, *USES_HELPER))


def test_an_undefined_symbol_is_named_demangled(xbuild, harness):
    module = harness.extension("namespace geo { int area(double, int); }", "geo::area(1, 2)", language="c++")
    wheel = harness.wheel(module, tag=TAG)
    assert "demo/_core.so uses `geo::area(double, int)`" in proven_error(xbuild, wheel)
    assert findings(xbuild, wheel, loads=False)[0]["symbols"] == ["_ZN3geo4areaEdi"]


def test_a_library_of_this_machine_that_has_the_symbol_is_named(xbuild, harness):
    module = harness.extension("long yaml_get_version_string(void);", "yaml_get_version_string()")
    assert 'add "yaml"' in proven_error(xbuild, harness.wheel(module, tag=TAG))


def test_a_member_that_has_the_symbol_and_is_not_linked_is_named(xbuild, harness):
    wheel = harness.wheel(harness.extension(*USES_HELPER), harness.library("libone.so", HELPER), tag=TAG)
    assert "demo/libone.so defines it, and is not linked in" in proven_error(xbuild, wheel)


@pytest.mark.parametrize("abi", [0, 1])
def test_the_other_string_abi_is_recognised(xbuild, harness, abi):
    library = "#include <string>\nint count(const std::string &text) { return text.size(); }"
    wheel = with_library(
        harness,
        library,
        "#include <string>\nint count(const std::string &);",
        'count("abc")',
        f"-D_GLIBCXX_USE_CXX11_ABI={1 - abi}",
        "-lstdc++",
        library_flags=[f"-D_GLIBCXX_USE_CXX11_ABI={abi}", "-lstdc++"],
        language="c++",
        library_language="c++",
    )
    error = proven_error(xbuild, wheel)
    assert "demo/libone.so has it for the other C++ string ABI" in error
    assert f"-D_GLIBCXX_USE_CXX11_ABI={abi}" in error


@pytest.mark.parametrize(("user", "definer", "kind"), [("c++", "c", "a C function"), ("c", "c++", "a C++ function")])
def test_a_missing_extern_c_is_recognised_on_either_side(xbuild, harness, user, definer, kind):
    wheel = with_library(harness, HELPER, *USES_HELPER, language=user, library_language=definer)
    assert f'defines it as {kind}; declare it `extern "C"`' in proven_error(xbuild, wheel)


def test_another_signature_is_shown(xbuild, harness):
    languages = {"language": "c++", "library_language": "c++"}
    wheel = with_library(harness, "int helper(long x) { return x; }", "int helper(int);", "helper(1)", **languages)
    assert "has `helper(long)`" in proven_error(xbuild, wheel)


def test_a_class_without_its_first_virtual_function_is_explained(xbuild, harness):
    module = harness.extension("struct Shape { virtual int sides(); } shape;", "1", language="c++")
    assert "first virtual function" in proven_error(xbuild, harness.wheel(module, tag=TAG))


def test_a_symbol_that_this_python_lacks_is_an_error(xbuild, harness):
    wheel = harness.wheel(harness.extension("long PyInt_FromLong(long);", "PyInt_FromLong(1)"), tag=TAG)
    assert "this Python has no such symbol" in proven_error(xbuild, wheel)


def test_weak_imports_and_the_c_librarys_need_no_link(xbuild, harness):
    declarations = "__attribute__((weak)) int optional(void);\nvolatile double one = 1;"
    module = harness.extension(declarations, "optional ? optional() : (int) cbrt(one)", "-nodefaultlibs")
    assert_loads(xbuild, harness.wheel(module, tag=TAG))


def test_a_librarys_symbol_may_come_from_the_module_that_loads_it(xbuild, harness):
    library = "int callback(void);\nint helper(void) { return callback(); }"
    assert_loads(
        xbuild,
        with_library(harness, library, "int helper(void);\nint callback(void) { return 1; }", "helper()"),
    )


def test_an_undefined_symbol_in_a_library_that_a_module_needs_is_an_error(xbuild, harness):
    wheel = with_library(harness, "int absent(void);\nint helper(void) { return absent(); }", *USES_HELPER)
    assert "demo/libone.so uses `absent`" in proven_error(xbuild, wheel)


def test_in_a_plain_library_it_is_a_warning(xbuild, harness):
    plugin = harness.plugin("int host(void);\nint answer(void) { return host(); }")
    assert "demo/plugin.so uses `host`" in only_finding(xbuild, harness.wheel(plugin), "warning")


@pytest.mark.parametrize(("comment", "severity"), [("", "warning"), ("# ", "error")])
def test_in_a_package_that_loads_with_rtld_global_it_is_a_warning(xbuild, harness, comment, severity):
    init = f"import ctypes\n{comment}ctypes.CDLL(__path__[0] + '/libone.so', ctypes.RTLD_GLOBAL)\n"
    binaries = harness.extension(*USES_HELPER), harness.library("libone.so", HELPER)
    wheel = harness.wheel(*binaries, files={"demo/__init__.py": init}, tag=TAG)
    assert really_imports(wheel) == (severity == "warning")
    assert "`helper`" in only_finding(xbuild, wheel, severity)


def test_so_it_is_if_another_module_may_open_the_library(xbuild, harness):
    source = EXTENSION % ("#include <dlfcn.h>", '!dlopen("$ORIGIN/libone.so", RTLD_NOW | RTLD_GLOBAL)')
    opener = harness.link("_base.so", source.replace("_core", "_base"), "-shared", f"-I{sysconfig.get_path('include')}")
    binaries = harness.extension(*USES_HELPER), harness.library("libone.so", HELPER), opener
    wheel = harness.wheel(*binaries, files={"demo/__init__.py": "from . import _base"}, tag=TAG)
    assert really_imports(wheel)
    assert "if demo/_base.so opens it with RTLD_GLOBAL" in only_finding(xbuild, wheel, "warning")


def test_a_modules_own_dlopen_comes_too_late(xbuild, harness):
    module = harness.extension("#include <dlfcn.h>\nint helper(void);", "helper() + !dlopen(0, RTLD_NOW)")
    assert "`helper`" in proven_error(xbuild, harness.wheel(module, harness.library("libone.so", HELPER), tag=TAG))


@pytest.mark.parametrize(("library", "sharing", "severity"), [("host", "GLOBAL", "warning"), ("c10", "LOCAL", "error")])
def test_a_required_distribution_may_supply_any_number_of_symbols(xbuild, harness, venv, library, sharing, severity):
    calls = [f"host_{number}()" for number in range(40)]
    files = {
        "host/__init__.py": f"import ctypes; ctypes.CDLL(__path__[0] + '/lib{library}.so', ctypes.RTLD_{sharing})",
        f"host/lib{library}.so": harness.library("libhost.so", "".join(f"int {it} {{ return 1; }}" for it in calls)),
    }
    venv.install(write_wheel(harness.root / "host", files, "host"))
    module = harness.extension(f"int {', '.join(calls)};", " + ".join(calls))
    wheel = harness.wheel(module, files={"demo/__init__.py": "import host"}, tag=TAG, metadata="Requires-Dist: host\n")
    assert really_imports(wheel, python=venv.prefix / "bin/python") == (severity == "warning")
    found = findings(xbuild, wheel, "--python", venv.prefix, loads=severity == "warning")
    assert {finding["severity"] for finding in found} == {severity}
    assert any(f"lib{library}.so has it" in finding["hint"] for finding in found)


def test_a_sanitizers_runtime_may_be_preloaded(xbuild, harness):
    module = harness.extension("void __ubsan_handle_add_overflow();", "(long) __ubsan_handle_add_overflow")
    wheel = harness.wheel(module, tag=TAG)
    assert really_imports(wheel, env={"LD_PRELOAD": "libubsan.so.1"})
    assert "LD_PRELOAD" in only_finding(xbuild, wheel, "warning")


def test_a_symbol_that_only_one_python_happens_to_have_is_a_warning(xbuild, harness):
    debian_python = "/usr/bin/python3"
    module = harness.extension("long zlibCompileFlags(void);", "zlibCompileFlags()")
    wheel = harness.wheel(module, tag="py3-none-linux_x86_64")
    assert really_imports(wheel, python=debian_python)
    assert "only because this Python" in only_finding(xbuild, wheel, "warning", "--python", debian_python)


def test_a_symbol_must_have_the_version_that_is_asked_for(xbuild, harness):
    harness.library("libone.so", HELPER, harness.versioned("ONE_2"))
    module = harness.extension(*USES_HELPER, "-l:libone.so", ORIGIN)
    script = harness.work / "both.map"
    script.write_text("ONE_1 { global: helper; }; ONE_2 { global: other; } ONE_1;")
    library = harness.library("libone.so", f"{HELPER} int other;", f"-Wl,--version-script={script}")
    assert "under another symbol version" in proven_error(xbuild, harness.wheel(module, library, tag=TAG))


@pytest.mark.parametrize("pattern", ["geo::area", "geo::*", "_ZN3geo4areaEv", "geo::area()"])
def test_allow_undefined_takes_any_spelling(xbuild, harness, pattern):
    module = harness.extension("namespace geo { int area(); }", "geo::area()", language="c++")
    assert findings(xbuild, harness.wheel(module, tag=TAG), "--allow-undefined", pattern, loads=True) == []


@pytest.mark.parametrize(("binding", "severity"), [("lazy", "warning"), ("now", "error")])
def test_a_program_fails_at_once_only_if_it_binds_at_once(xbuild, harness, binding, severity):
    source = "int absent(void);\nint main(int count, char **words) { return count > 9 && absent(); }"
    harness.library("libone.so", "int absent(void) { return 0; }")
    program = harness.link("out/tool", source, "-l:libone.so", ORIGIN, f"-Wl,-z,{binding}")
    files = {"demo-1.0.data/scripts/tool": program, "demo-1.0.data/scripts/libone.so": harness.library("libone.so")}
    assert "`absent`" in only_finding(xbuild, harness.wheel(files=files), severity)


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        ("PyRun_SimpleStringFlags(0, 0)", "is not in the stable ABI"),
        ("(long) PyType_GetName(0)", "joined the stable ABI in 3.11"),
    ],
)
def test_an_abi3_wheel_imports_only_the_stable_abi_of_its_oldest_python(xbuild, harness, call, problem):
    files = {"demo/_core.abi3.so": harness.extension("volatile int never;", f"never ? {call} : 1")}
    error = only_finding(xbuild, harness.wheel(files=files, tag="cp39-abi3-linux_x86_64"), "error")
    assert problem in error and "Python 3.9 and later" in error


def test_the_stable_abi_of_the_wheels_own_version_is_accepted(xbuild, harness):
    files = {"demo/_core.abi3.so": harness.extension("volatile int never;", "never ? (long) PyType_GetName(0) : 1")}
    assert_loads(xbuild, harness.wheel(files=files, tag=f"{PYTHON_TAG}-abi3-linux_x86_64"))
