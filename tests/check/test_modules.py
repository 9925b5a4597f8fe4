"""`xbuild check` on whether `import` reaches each extension module."""

import pytest

from support.loading import SUFFIX, TAG, assert_loads, findings, only_finding, proven_error, really_imports


@pytest.fixture
def module(harness):
    return harness.extension("", "1")


def test_a_module_for_another_python_is_an_error(xbuild, harness, module):
    wheel = harness.wheel(files={"demo/_core.cpython-38-x86_64-linux-gnu.so": module}, tag=TAG)
    assert f"with the suffix {SUFFIX}" in proven_error(xbuild, wheel)


def test_it_may_lie_beside_the_right_one(xbuild, harness, module):
    files = {"demo/_core.cpython-38-x86_64-linux-gnu.so": module, f"demo/_core{SUFFIX}": module}
    assert_loads(xbuild, harness.wheel(files=files, tag=TAG))


@pytest.mark.parametrize(
    ("python", "suffix", "loads"),
    [("cp39", ".abi3.so", True), ("cp39", SUFFIX, False), ("cp39", ".abi3t.so", False), ("cp315", ".abi3t.so", True)],
)
def test_an_abi3_wheel_has_suffixes_that_all_its_pythons_load(xbuild, harness, module, python, suffix, loads):
    wheel = harness.wheel(files={f"demo/_core{suffix}": module}, tag=f"{python}-abi3-linux_x86_64")
    assert [finding["kind"] for finding in findings(xbuild, wheel, loads=loads)] == ([] if loads else ["module"])


def test_a_module_under_another_name_than_its_own_is_an_error(xbuild, harness, module):
    wheel = harness.wheel(files={f"demo/_other{SUFFIX}": module}, tag=TAG)
    assert "it exports PyInit__core" in only_finding(xbuild, wheel, "error")


def test_a_library_with_a_modules_suffix_is_no_error(xbuild, harness):
    wheel = harness.wheel(files={f"demo/_native{SUFFIX}": harness.plugin("int answer = 1;")}, tag=TAG)
    assert findings(xbuild, wheel, loads=True) == []


def test_a_package_of_the_same_name_hides_a_module(xbuild, harness, module):
    wheel = harness.wheel(module, files={"demo/_core/__init__.py": ""}, tag=TAG)
    assert "hidden by the package demo/_core/" in proven_error(xbuild, wheel)


def test_a_directory_that_is_no_package_does_not(xbuild, harness, module):
    assert_loads(xbuild, harness.wheel(module, files={"demo/_core/__init__.pyi": ""}, tag=TAG))


def test_a_module_apart_from_its_package_is_an_error(xbuild, harness, module):
    wheel = harness.wheel(files={"one/__init__.py": "", "acme/one/_core.so": module}, tag=TAG)
    assert "lies apart from its package, whose Python files are in one/" in only_finding(xbuild, wheel, "error")


def test_inside_its_package_it_is_not_though_another_has_its_directorys_name(xbuild, harness, module):
    wheel = harness.wheel(files={"utils/__init__.py": "", "demo/utils/_core.so": module}, tag=TAG)
    assert really_imports(wheel, "demo.utils._core")
    assert findings(xbuild, wheel, loads=True) == []


def test_a_module_that_is_named_like_a_library_draws_a_warning(xbuild, harness, module):
    wheel = harness.wheel(files={"demo/lib_core.so": module}, tag=TAG)
    assert not really_imports(wheel) and not really_imports(wheel, "demo.lib_core")
    assert "it exports PyInit__core" in only_finding(xbuild, wheel, "warning")


def test_a_library_may_have_modules_inside_it(xbuild, harness, module):
    assert findings(xbuild, harness.wheel(files={"demo/libcommon.so": module}, tag=TAG), loads=True) == []


def test_a_warning_names_a_library_that_hides_a_python_file(xbuild, harness):
    wheel = harness.wheel(harness.plugin("int answer;"), files={"demo/plugin.py": "__file__ = 'plugin.so'"}, tag=TAG)
    assert not really_imports(wheel, "demo.plugin")
    assert "in place of demo/plugin.py" in only_finding(xbuild, wheel, "warning")
