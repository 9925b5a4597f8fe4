"""The command line itself: help, flags, the version and bad usage."""

import re
import tomllib

import pytest

from support import REPO
from support.commands import run

OUTPUT = "--json -v --verbose -q --quiet --color -h --help"
STAGES = """
    --python --arch --cuda --cpu --cuda-archs --fetch --manylinux --feature --no-feature --local-version
    --manifest --dist-name --no-dist-name
    --no-local-version --build-number --debug --debug-info -j --jobs --build-dir --launcher --no-cache --timings
    -C --config-setting --torch
"""
WHEELS = f"{STAGES} -o --out --repair --test --no-check --explain -k --keep-going"
# Scripts are written against these, so none may come or go by accident.
FLAGS = {
    "detect": STAGES,
    "configure": STAGES,
    "build": f"{STAGES} --dry-run --explain -k --keep-going --watch",
    "wheel": WHEELS,
    "release": f"{WHEELS} --list --only --site --variants",
    "repair": """
        -w --wheel-dir --plat --only-plat --no-update-tags --exclude --include --only --nvidia --cuda-major --lib-dir
        -L --lib-sdir --add-rpath --prefix --ldpaths --local-version --strip -z --zip-compression-level
        --disable-isa-ext-check --allow-pure-python-wheel --patcher -j --jobs
    """,
    "sdist": "--manifest -o --out --python --torch --fetch -C --config-setting",
    "check": "--python --allow-undefined",
    "inspect": "--exclude --ldpaths --disable-isa-ext-check",
    "index": "-o --out --url --variants",
    "cc": "--no-cache",
    "cache": "",
    "completions": "",
    "init": "--cuda --name --python --fetch --dry-run --compare --no-compare --cpu",
    "schema": "",
}


def test_help_lists_the_commands_and_has_examples(xbuild):
    listing, _, examples = xbuild("--help").stdout.partition("Examples:")
    assert re.findall(r"^  ([a-z]+)  ", listing, re.MULTILINE) == [*FLAGS, "help"]
    assert "xbuild wheel" in examples


@pytest.mark.parametrize("command", FLAGS)
def test_a_commands_help_lists_its_flags_and_has_examples(xbuild, command):
    listing, _, examples = xbuild(command, "--help").stdout.partition("Examples:")
    flags = re.findall(r"^ {2,6}(?:(-\w), )?(--[\w-]+)", listing, re.MULTILINE)
    assert {flag for pair in flags for flag in pair if flag} == set(f"{FLAGS[command]} {OUTPUT}".split())
    assert f"xbuild {command}" in examples


def test_a_result_that_cannot_be_written_is_a_failure(xbuild):
    result = run("sh", "-c", '"$0" schema > /dev/full', xbuild.path, status=1)
    assert "cannot write to standard output" in result.stderr


def test_the_version_is_the_crates(xbuild):
    version = tomllib.loads((REPO / "Cargo.toml").read_text())["package"]["version"]
    assert xbuild("--version").stdout == f"xbuild {version}\n"


def test_a_mistyped_command_is_bad_usage_and_prints_no_result(xbuild):
    result = xbuild("completion", status=2)
    assert result.stdout == ""
    assert "completions" in result.stderr
