"""`xbuild check` on whether `import` reaches each extension module."""

import pytest

from support.loading import SUFFIX, TAG, assert_loads, findings, only_finding, proven_error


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
