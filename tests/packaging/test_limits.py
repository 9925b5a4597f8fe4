"""Input past a limit of docs/limits.md is refused under a cap on time and memory."""

import struct

import pytest

from support import wheels
from support.commands import run
from support.projects import DEMO_FILES, DEMO_MANIFEST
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


CHAINS = {
    "elif": lambda count: "{% if false %}" + "{% elif false %}" * count + "{% else %}1{% endif %}",
    "nested-elif": lambda count: ("{% if false %}" + "{% elif true %}" * (count // 20)) * 20 + "{% endif %}" * 20,
    "sum": lambda count: "{{ 1" + " + python.minor" * (count // 2) + " }}",
    "not": lambda count: "{{ " + "not " * count + "debug }}",
    "filter": lambda count: "{{ 1" + " | abs" * count + " }}",
    "else": lambda count: "{{ " + "1 if debug else " * count + "1 }}",
    "unpacking": lambda count: "{% for " + "(" * count + "a" + ")" * count + " in [] %}{% endfor %}",
}


def with_template(make_project, text):
    table = '[[tool.xbuild.template]]\ninput = "a.in"\noutput = "demo/a.txt"'
    return make_project(DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + table, "a.in": text})


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_too_long_a_chain_in_a_template(xbuild, make_project, chain):
    xbuild("configure", with_template(make_project, chain(1990)))
    refusal = xbuild("configure", with_template(make_project, chain(20_000)), status=2).stderr
    assert "the limit of 2000" in refusal and "a.in" in refusal and len(refusal) < 2000


def test_a_template_may_nest_a_list_in_a_long_loop(xbuild, make_project):
    loop = "{% set ns = namespace(x=[]) %}{% for _ in range(100000) %}{% set ns.x = [ns.x] %}{% endfor %}"
    assert wheels.read(xbuild.wheel(with_template(make_project, loop + "{{ ns.x | length }}")), "demo/a.txt") == b"1"
    assert "a.in" in xbuild("configure", with_template(make_project, loop + "{{ ns.x + 1 }}"), status=2).stderr


def test_too_long_a_chain_in_the_manifest(xbuild, make_project):
    manifest = f'{DEMO_MANIFEST}[tool.xbuild]\nif."{"not " * 20_000}debug".exclude = ["a"]'
    assert "the limit of 2000" in xbuild("configure", make_project({"pyproject.toml": manifest}), status=2).stderr


def test_long_lists_and_many_blocks_are_no_chain(xbuild, make_project):
    text = "{% if false %}{% elif true %}{% endif %}" * 3000 + "{{ [" + "1 + 1, " * 3000 + "] | sum }}"
    assert wheels.read(xbuild.wheel(with_template(make_project, text)), "demo/a.txt") == b"6000"


@pytest.mark.parametrize("command", ["wheel", "sdist"])
@pytest.mark.parametrize(("size", "what"), [(70_000_000, "README.md"), (64 << 20, "metadata")])
def test_too_large_a_readme(xbuild, make_project, command, size, what):
    files = {"pyproject.toml": f'{DEMO_MANIFEST}readme = "README.md"', "README.md": b"x" * size}
    project = make_project(DEMO_FILES | files)
    refusal = xbuild(command, project, status=2).stderr
    assert what in refusal and "limit of 64 MiB" in refusal and not (project / "dist").exists()


def test_a_file_name_that_would_be_two_lines_of_record(xbuild, make_project):
    project = make_project(DEMO_FILES | {"demo/a\u2028b.txt": ""})
    assert "a line break" in xbuild("wheel", project, status=1).stderr
