"""Bad input gets a clear error, and nothing is changed or left behind."""

import struct
import zipfile

import pytest

from support import projects, wheels
from support.repairs import measure, write_wheel


def refusal(harness, *args, status=1):
    before = projects.snapshot(harness.root, outputs=())
    result = harness.run_repair(*args, status=status)
    assert projects.snapshot(harness.root, outputs=()) == before and result.stdout == ""
    return result.stderr


def test_a_truncated_wheel(harness):
    wheel = harness.wheel(harness.plugin())
    wheel.write_bytes(wheel.read_bytes()[:-100])
    assert f"{wheel} is not a valid wheel: it is truncated" in refusal(harness, wheel)


def test_a_member_that_record_does_not_match(harness):
    wheel = harness.wheel(harness.plugin())
    contents = {name: wheels.read(wheel, name) for name in wheels.members(wheel)} | {"demo/__init__.py": b"edited"}
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    assert "demo/__init__.py does not match its hash" in refusal(harness, wheel)


@pytest.mark.parametrize("name", ["../outside.txt", "demo/../../outside.txt"])
def test_a_member_that_escapes(harness, name):
    assert "escapes the directory" in refusal(harness, harness.wheel(harness.plugin(), files={name: "text"}))


@pytest.mark.parametrize("flag", ["--lib-dir=../libs", "--lib-dir=demo/../../libs", "--lib-sdir=/../../libs"])
def test_copies_cannot_be_sent_outside(harness, flag):
    wheel = harness.wheel(harness.plugin("", harness.library("libfoo.so")))
    assert "lies outside" in refusal(harness, wheel, flag, status=2)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda elf: elf[:40], "truncated"),
        (lambda elf: elf[:-9], "truncated"),
        (lambda elf: elf[:4] + b"\x07" + elf[5:], "word size"),
        (lambda elf: elf[:56] + struct.pack("<H", 0xFFFF) + elf[58:], "limit"),
        (lambda elf: elf[:32] + struct.pack("<Q", 2**64 - 8) + elf[40:], "truncated"),
    ],
)
def test_a_malformed_elf_file_is_named(harness, damage, cause):
    plugin = harness.plugin()
    wheel = harness.wheel(plugin, files={"demo/bad.so": damage(plugin.read_bytes())})
    error = refusal(harness, wheel)
    assert "demo/bad.so is a malformed ELF file" in error and cause in error
    assert "demo/bad.so" in wheels.members(harness.repair(wheel, "--exclude", "demo/bad.so"))


def test_a_library_on_the_path_that_is_no_library(harness):
    library = harness.library("libfoo.so")
    wheel = harness.wheel(harness.plugin("", library))
    library.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert f"{library} is a malformed ELF file" in refusal(harness, wheel)


def test_a_pure_wheel_passes_only_when_allowed(harness):
    wheel = harness.wheel(tag="py3-none-any")
    assert "--allow-pure-python-wheel" in refusal(harness, wheel)
    assert "no ELF library" in refusal(harness, harness.wheel(), "--allow-pure-python-wheel")
    assert harness.repair(wheel, "--allow-pure-python-wheel").read_bytes() == wheel.read_bytes()


def test_a_wheel_for_another_system(harness):
    plugin = harness.plugin()
    assert "delocate" in refusal(harness, harness.wheel(plugin, tag="py3-none-macosx_11_0_arm64"))
    assert "none of its binaries is for aarch64" in refusal(
        harness, harness.wheel(plugin, tag="py3-none-linux_aarch64")
    )
    assert "x86_64 and aarch64" in refusal(harness, harness.wheel(plugin), "--plat=manylinux2014_aarch64", status=2)
    assert "there is no file" in refusal(harness, "dist/absent-1-py3-none-any.whl", status=2)


def test_the_input_is_never_overwritten(harness):
    wheel = harness.wheel(harness.plugin("", harness.library("libfoo.so")))
    assert "would overwrite" in refusal(harness, wheel, "--no-update-tags", "-w", wheel.parent, status=2)


def test_two_inputs_do_not_share_one_output(harness):
    files = {"demo/plugin.so": harness.plugin()}
    first, second = (write_wheel(harness.root / name, files | {"demo/name": name}) for name in ("first", "second"))
    result = harness.run_repair(first, second, status=2)
    assert "would overwrite" in result.stderr and wheels.read(result.lines[0], "demo/name") == b"first"


@pytest.mark.heavy
def test_memory_does_not_grow_with_the_library(harness):
    library = harness.library("libbig.so", "const char zeros[400 << 20] = {1};")
    wheel = harness.wheel(harness.plugin("", library))
    for target in (harness.root / "copied", harness.root / "patched again"):
        flags = ["-w", target, "--add-rpath", f"$ORIGIN/{target.name}"]
        assert measure(harness.xbuild.path, "repair", wheel, *flags, env=harness.env)[2] < 150 << 20
        (wheel,) = target.iterdir()


def test_a_copy_does_not_replace_a_member(harness):
    harness.library("libfoo.so")
    wheel = harness.wheel(harness.plugin(), files={"demo.libs/libfoo.so": "INPUT(libfoo.so.1)"})
    assert "would replace demo.libs/libfoo.so" in refusal(harness, wheel, "--include", "libfoo.so")


def test_wheels_past_the_limits_are_refused(harness):
    entries = ":".join(f"$ORIGIN/{number}" for number in range(9000))
    (options := harness.work / "options").write_text(f"-rpath={entries}")
    plugin = harness.plugin("", f"-Wl,@{options}")
    assert "over 262144" in refusal(harness, harness.wheel(files={f"demo/{number}.so": plugin for number in range(32)}))
    assert "the limit is 20000" in refusal(
        harness, harness.wheel(files={f"demo/{it}": b"\x7fELF" for it in range(20001)})
    )


@pytest.mark.parametrize(
    ("name", "method", "cause"),
    [("demo/a\x1b.py", zipfile.ZIP_DEFLATED, "control character"), ("demo/a.py", zipfile.ZIP_BZIP2, "another method")],
)
def test_an_odd_name_or_compression_method_is_refused(harness, name, method, cause):
    wheel = harness.wheel()
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr(name, "pass", method)
    assert cause in harness.xbuild("inspect", wheel, status=1).stderr
