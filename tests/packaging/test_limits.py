"""Input past a limit of docs/limits.md is refused under a cap on time and memory."""

import struct

from support.commands import run
from support.repairs import write_wheel


def refusal(xbuild, wheel):
    capped = ["prlimit", "--cpu=5", f"--data={200 << 20}"]
    return run(*capped, xbuild.path, "inspect", wheel, env=xbuild.env, status=1).stderr


def test_too_many_members(xbuild, tmp_path):
    wheel, count = write_wheel(tmp_path, {"a": ""}), 250_001
    members, header, rest = wheel.read_bytes().partition(b"PK\1\2")
    directory = (header + rest.partition(header)[0]) * count
    end = struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, count, count, len(directory), len(members))
    end += struct.pack("<4sIQI", b"PK\6\7", 0, len(members + directory), 1)
    wheel.write_bytes(members + directory + end + b"PK\5\6" + bytes(4) + b"\xff" * 12 + bytes(2))
    assert "the limit is 250000" in refusal(xbuild, wheel)


def test_too_much_to_unpack(xbuild, tmp_path):
    wheel = write_wheel(tmp_path, {f"a{number}": bytes(12345) for number in range(17)})
    wheel.write_bytes(wheel.read_bytes().replace(struct.pack("<I", 12345), struct.pack("<I", 4000 << 20)))
    assert "the limit is 64 GiB" in refusal(xbuild, wheel)


def test_too_long_a_path(xbuild, tmp_path):
    assert "limit of 1024 bytes" in refusal(xbuild, write_wheel(tmp_path, {"a/" * 512 + "a": ""}))


def test_too_much_metadata(xbuild, tmp_path):
    wheel = write_wheel(tmp_path, {}, metadata="\n" * (64 << 20))
    assert "METADATA is larger than the limit of 64 MiB" in refusal(xbuild, wheel)


def test_too_long_a_computed_list(xbuild, make_project):
    items = "range(60000) | list"
    manifest = f'[project]\nname = "a"\nversion = "1"\n[tool.xbuild]\nexclude = "{{{{ {items} + {items} }}}}"'
    assert "more than 100000 items" in xbuild("configure", make_project({"pyproject.toml": manifest}), status=2).stderr
