"""Bad input gets a clear error, and nothing is changed or left behind."""

import struct
import zipfile

import pytest

from support import projects, wheels
from support.repairs import measure, write_wheel


def refusal(shop, *args, status=1):
    before = projects.snapshot(shop.root, outputs=())
    result = shop.try_repair(*args, status=status)
    assert projects.snapshot(shop.root, outputs=()) == before and result.stdout == ""
    return result.stderr


def test_a_truncated_wheel(shop):
    wheel = shop.wheel(shop.plugin())
    wheel.write_bytes(wheel.read_bytes()[:-100])
    assert f"{wheel} is not a valid wheel: it is truncated" in refusal(shop, wheel)


def test_a_member_that_record_does_not_match(shop):
    wheel = shop.wheel(shop.plugin())
    contents = {name: wheels.read(wheel, name) for name in wheels.members(wheel)} | {"demo/__init__.py": b"edited"}
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    assert "demo/__init__.py does not match its hash" in refusal(shop, wheel)


@pytest.mark.parametrize("name", ["../outside.txt", "demo/../../outside.txt"])
def test_a_member_that_escapes(shop, name):
    assert "escapes the directory" in refusal(shop, shop.wheel(shop.plugin(), files={name: "text"}))


@pytest.mark.parametrize("flag", ["--lib-dir=../libs", "--lib-dir=demo/../../libs", "--lib-sdir=/../../libs"])
def test_copies_cannot_be_sent_outside(shop, flag):
    wheel = shop.wheel(shop.plugin("", shop.library("libfoo.so")))
    assert "lies outside" in refusal(shop, wheel, flag, status=2)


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
def test_a_malformed_elf_file_is_named(shop, damage, cause):
    plugin = shop.plugin()
    wheel = shop.wheel(plugin, files={"demo/bad.so": damage(plugin.read_bytes())})
    error = refusal(shop, wheel)
    assert "demo/bad.so is a malformed ELF file" in error and cause in error
    assert "demo/bad.so" in wheels.members(shop.repair(wheel, "--exclude", "demo/bad.so"))


def test_a_library_on_the_path_that_is_no_library(shop):
    library = shop.library("libfoo.so")
    wheel = shop.wheel(shop.plugin("", library))
    library.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert f"{library} is a malformed ELF file" in refusal(shop, wheel)


def test_a_pure_wheel_passes_only_when_allowed(shop):
    wheel = shop.wheel(tag="py3-none-any")
    assert "--allow-pure-python-wheel" in refusal(shop, wheel)
    assert "no ELF library" in refusal(shop, shop.wheel(), "--allow-pure-python-wheel")
    assert shop.repair(wheel, "--allow-pure-python-wheel").read_bytes() == wheel.read_bytes()


def test_a_wheel_for_another_system(shop):
    plugin = shop.plugin()
    assert "delocate" in refusal(shop, shop.wheel(plugin, tag="py3-none-macosx_11_0_arm64"))
    assert "none of its binaries is for aarch64" in refusal(shop, shop.wheel(plugin, tag="py3-none-linux_aarch64"))
    assert "x86_64 and aarch64" in refusal(shop, shop.wheel(plugin), "--plat=manylinux2014_aarch64", status=2)
    assert "there is no file" in refusal(shop, "dist/absent-1-py3-none-any.whl", status=2)


def test_the_input_is_never_overwritten(shop):
    wheel = shop.wheel(shop.plugin("", shop.library("libfoo.so")))
    assert "would overwrite" in refusal(shop, wheel, "--no-update-tags", "-w", wheel.parent, status=2)


def test_two_inputs_do_not_share_one_output(shop):
    files = {"demo/plugin.so": shop.plugin()}
    first, second = (write_wheel(shop.root / name, files | {"demo/name": name}) for name in ("first", "second"))
    result = shop.try_repair(first, second, status=2)
    assert "would overwrite" in result.stderr and wheels.read(result.lines[0], "demo/name") == b"first"


@pytest.mark.heavy
def test_memory_does_not_grow_with_the_library(shop):
    library = shop.library("libbig.so", "const char zeros[400 << 20] = {1};")
    wheel = shop.wheel(shop.plugin("", library))
    for target in (shop.root / "copied", shop.root / "patched again"):
        flags = ["-w", target, "--add-rpath", f"$ORIGIN/{target.name}"]
        assert measure(shop.xbuild.path, "repair", wheel, *flags, env=shop.env)[2] < 150 << 20
        (wheel,) = target.iterdir()


def test_a_copy_does_not_replace_a_member(shop):
    shop.library("libfoo.so")
    wheel = shop.wheel(shop.plugin(), files={"demo.libs/libfoo.so": "INPUT(libfoo.so.1)"})
    assert "would replace demo.libs/libfoo.so" in refusal(shop, wheel, "--include", "libfoo.so")


def test_wheels_past_the_limits_are_refused(shop):
    entries = ":".join(f"$ORIGIN/{number}" for number in range(9000))
    (options := shop.work / "options").write_text(f"-rpath={entries}")
    plugin = shop.plugin("", f"-Wl,@{options}")
    assert "over 262144" in refusal(shop, shop.wheel(files={f"demo/{number}.so": plugin for number in range(32)}))
    assert "the limit is 20000" in refusal(shop, shop.wheel(files={f"demo/{it}": b"\x7fELF" for it in range(20001)}))


@pytest.mark.parametrize(
    ("name", "method", "cause"),
    [("demo/a\x1b.py", zipfile.ZIP_DEFLATED, "control character"), ("demo/a.py", zipfile.ZIP_BZIP2, "another method")],
)
def test_an_odd_name_or_compression_method_is_refused(shop, name, method, cause):
    wheel = shop.wheel()
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr(name, "pass", method)
    assert cause in shop.xbuild("inspect", wheel, status=1).stderr
