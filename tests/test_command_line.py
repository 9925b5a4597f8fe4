import tomllib

from support import REPO


def test_the_version_is_the_crates(xbuild):
    version = tomllib.loads((REPO / "Cargo.toml").read_text())["package"]["version"]
    assert xbuild("--version").stdout == f"xbuild {version}\n"


def test_a_mistyped_command_is_bad_usage_and_prints_no_result(xbuild):
    result = xbuild("completion", status=2)
    assert result.stdout == ""
    assert "completions" in result.stderr
