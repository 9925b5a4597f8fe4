"""What `check` prints, what it does with damaged input, and the findings in `repair` and `inspect`."""

import random

import pytest

from support.loading import TAG, findings, only_finding


@pytest.fixture
def broken(harness):
    return harness.wheel(harness.extension("int absent(void);", "absent()"), tag=TAG)


def test_each_wheel_gets_a_verdict_and_nothing_is_written(xbuild, harness, broken):
    good = harness.wheel(harness.extension("", "1"), version="2", tag=TAG)
    before = set(xbuild.cwd.rglob("*"))
    result = xbuild("check", broken, good, status=1)
    assert result.lines[0] == f"{broken}: will not load"
    assert result.lines[1].startswith("  error: demo/_core.so uses `absent`")
    assert result.lines[-1] == f"{good}: will load"
    assert "1 of 2 wheels will not load" in result.stderr
    assert set(xbuild.cwd.rglob("*")) == before


def test_no_code_of_the_wheel_runs(xbuild, harness, tmp_path):
    start = f'__attribute__((constructor)) void start(void) {{ fopen("{tmp_path}/ran", "w"); }}'
    files = {"demo/__init__.py": f"open('{tmp_path}/ran', 'w')"}
    assert findings(xbuild, harness.wheel(harness.extension(start, "1"), files=files, tag=TAG), loads=True) == []
    assert not (tmp_path / "ran").exists()


def test_without_the_wheels_python_its_symbols_are_unknown(xbuild, harness):
    wheel = harness.wheel(harness.extension("", "1"), tag="cp399-cp399-linux_x86_64")
    assert "Python 3.99 supplies were not checked" in only_finding(xbuild, wheel, "unknown")


def test_a_wheel_for_another_system_is_not_judged(xbuild, harness):
    assert "only Linux" in only_finding(xbuild, harness.wheel(tag="py3-none-win_amd64"), "unknown")


def test_repair_and_inspect_report_findings_and_keep_their_status(xbuild, harness, broken):
    for command in ("repair", "inspect"):
        result = xbuild(command, broken)
        assert "demo/_core.so uses `absent`" in result.stdout + result.stderr
        (report,) = xbuild(command, broken, "--json").json
        assert report["findings"][0]["symbols"] == ["absent"]


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 not an archive", None])
def test_a_file_that_is_no_wheel_is_named(xbuild, tmp_path, content):
    path = tmp_path / f"demo-1-{TAG}.whl"
    if content is not None:
        path.write_bytes(content)
    result = xbuild("check", path, status=None)
    assert result.returncode in (1, 2) and path.name in result.stderr


def test_a_truncated_module_is_an_error(xbuild, harness):
    files = {"demo/_core.so": harness.extension("", "1").read_bytes()[:5000]}
    assert "demo/_core.so is a malformed ELF file" in only_finding(xbuild, harness.wheel(files=files, tag=TAG), "error")


def test_damage_anywhere_in_a_modules_tables_gives_a_verdict_or_names_the_file(xbuild, harness):
    harness.library("libone.so", "int helper(void) { return 1; }", harness.versioned("ONE_1"))
    original = harness.extension("int helper(void);", "helper()", "-l:libone.so", harness.versioned("V")).read_bytes()
    chance = random.Random(12)
    statuses = set()
    for _ in range(60):
        data = bytearray(original)
        for _ in range(chance.choice([1, 4, 30])):
            data[chance.randrange(4, 2000)] = chance.choice([0, 255, chance.randrange(256)])
        wheel = harness.wheel(files={"demo/_core.abi3.so": bytes(data)}, tag="cp39-abi3-linux_x86_64")
        result = xbuild("check", wheel, env=harness.env, status=None, timeout=60)
        statuses.add(result.returncode)
        assert result.returncode == 0 or "_core.abi3.so" in result.stdout + result.stderr
    assert statuses == {0, 1}


def test_a_bad_pattern_and_several_pythons_are_usage_errors(xbuild, broken):
    assert "`a[`" in xbuild("check", broken, "--allow-undefined", "a[", status=2).stderr
    assert "one Python" in xbuild("check", broken, "--python", "all", status=2).stderr
