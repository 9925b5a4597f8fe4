"""`xbuild inspect`."""

import io
import zipfile

import pytest

from support import wheels
from support.repairs import write_wheel

NEEDS_2_25 = "#include <sys/random.h>\nint answer(void) { char it; return getrandom(&it, 1, 0); }"


def inspect(harness, wheel):
    (found,) = harness.xbuild("inspect", "--json", wheel, env=harness.env).json
    return found


def test_it_shows_the_tags_the_libraries_and_the_floor(harness):
    plugin = harness.plugin(NEEDS_2_25, harness.library("libfoo.so.1"), harness.library("libcuda.so.1"))
    wheel = harness.wheel(
        plugin, files={"demo/noise": bytes(n * n * n % 251 for n in range(500)) + plugin.read_bytes()}
    )
    before = inspect(harness, wheel)
    assert (before["true_tag"], before["repaired_tag"]) == ("linux_x86_64", "manylinux_2_26_x86_64")
    assert [library["name"] for library in before["to_copy"]] == ["libfoo.so.1"]
    assert [member["path"] for member in before["largest"][:2]] == ["demo/noise", "demo/plugin.so"]
    text = harness.xbuild("inspect", wheel, env=harness.env).stdout
    for part in ("demo/plugin.so needs GLIBC_2.25 (getrandom)", "libcuda.so.1", "the tag linux_x86_64 is not portable"):
        assert part in text
    after = inspect(harness, harness.repair(wheel))
    assert (after["true_tag"], after["to_copy"], after["pypi_rejects"]) == ("manylinux_2_26_x86_64", [], [])


def test_a_missing_library_and_a_false_tag_are_findings_and_not_errors(harness):
    plugin = harness.plugin("", harness.library("libgone.so", directory="gone"))
    found = inspect(harness, harness.wheel(plugin, tag="py3-none-manylinux2014_x86_64"))
    assert found["true_tag"] == "linux_x86_64" and "manylinux2014_x86_64 is not true" in found["warnings"][0]
    assert {"name": "libgone.so", "reason": "not-found"}.items() <= found["left_outside"][-1].items()


def test_what_pypi_would_reject(harness):
    metadata = f"Summary: {'x' * 513}\nRequires-Dist: a @ https://example.org/a.whl\nLicense-File: COPYING\n"
    wheel = harness.wheel(name="My_Demo", version="1.0+cu130", tag="py3-none-any", metadata=metadata)

    class Pipe(io.BytesIO):
        def seek(self, *_):
            raise OSError

    with zipfile.ZipFile(stream := Pipe(), "w") as archive:
        archive.comment = b"a comment"
        for name in wheels.members(wheel):
            archive.writestr(name, wheels.read(wheel, name))
    wheel.write_bytes(stream.getvalue() + b"more")
    rejects = inspect(harness, wheel)["pypi_rejects"]
    causes = [
        "local label",
        "my_demo",
        "by URL",
        "summary",
        "COPYING",
        "data descriptors",
        "comments",
        "after the archive",
    ]
    assert len(rejects) == len(causes) and all(cause in it for cause, it in zip(causes, rejects, strict=True))


def test_a_wheel_for_another_system_is_still_described(harness):
    found = inspect(harness, harness.wheel(tag="py3-none-win_amd64"))
    assert (found["tags"], found["true_tag"], found["pypi_rejects"]) == (["py3-none-win_amd64"], None, [])


def test_inspect_knows_pypis_limits_on_size_labels_and_classifiers(xbuild, tmp_path):
    metadata = f"Classifier: Private :: Mine\nProject-URL: {'x' * 33}, https://example.org\n"
    wheel = write_wheel(tmp_path, {"demo/zeros": bytes(101 << 20)}, tag="py3-none-any", metadata=metadata)
    stored = xbuild("repair", wheel, "--allow-pure-python-wheel", "--local-version=a", "-z0").lines[0]
    (found,) = xbuild("inspect", "--json", stored).json
    causes = ["local label", "Private :: Mine", "over 32 characters", "over 100 MiB"]
    assert all(cause in it for cause, it in zip(causes, found["pypi_rejects"], strict=True))


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        ("Project-URL: Home, example.org/demo", "`example.org/demo` does not begin with https://"),
        ("Project-URL: Source, git+https://example.org/demo", "does not begin with https://"),
        ("Home-page: www.example.org", "does not begin with https://"),
        ("Project-URL: https://example.org", "has no label"),
        ("Project-URL: A, https://example.org\nProject-URL: A, https://example.com", "two links"),
        ("Project-URL: Bugs, https://example.org?label[]=bug", "square bracket"),
        ("Project-URL: Home, https://[2001:db8::1]/a#[b]", None),
        ("Dynamic: Version", "may not be dynamic"),
        ("Import-Name: demo", "needs Metadata-Version 2.5"),
        ("Project-URL: Home, HTTPS://example.org/a,b", None),
        ("Author-email: me@localhost", "`me@localhost` is not an email address"),
        ('Maintainer-email: "Demo, Inc." <me@box.local>', "`me@box.local` is not an email address"),
        ("Author-email: a..b@example.org", "not an email address"),
        ("Author-email: me@10.0.0.1", "not an email address"),
        ("Author-email: me at example.org", "not an email address"),
        ('Author-email: "Demo, Inc." <é+tag@mail.example.org>', None),
        ("Author-email: A <a@example.org>, b@example.org", None),
        ("Description-Content-Type: text/html", "readme's type"),
        ("Description-Content-Type: text/markdown; variant=Original", "readme's type"),
        ("Description-Content-Type: text/markdown; charset=UTF-8; variant=GFM", None),
        ("Provides-Dist: a @ https://example.org/a.whl", "by URL"),
        ("Requires-Python: three", "Requires-Python"),
        ("Requires-Dist: a===foo; sys.platform == 'linux'", None),
        ("License-Expression: BSD", "not an SPDX"),
        ("License-Expression: DocumentRef-a:LicenseRef-b", "neither a listed licence"),
        ("License-Expression: NOASSERTION", "neither a listed licence"),
        ("License-Expression: MIT\nLicense: MIT", "both a License and"),
    ],
)
def test_inspect_knows_pypis_rules_for_each_field(harness, field, cause):
    rejects = inspect(harness, harness.wheel(tag="py3-none-any", metadata=f"{field}\n"))["pypi_rejects"]
    assert [cause in it for it in rejects] == ([True] if cause else []), rejects


def test_inspect_knows_pypis_rules_for_scripts_and_macos_tags(harness):
    entry_points = "[console_scripts]\na+b = m:f\né-1.x_y = m:f\n[plugins]\nc+d = m\n"
    wheel = harness.wheel(tag="py3-none-macosx_11_3_arm64", files={"demo-1.0.dist-info/entry_points.txt": entry_points})
    tag, script = inspect(harness, wheel)["pypi_rejects"]
    assert "point release" in tag and "the script `a+b`" in script


@pytest.mark.parametrize(("size", "is_refused"), [(60 << 20, False), (65 << 20, True)])
def test_inspect_knows_pypis_limit_on_compression(harness, size, is_refused):
    wheel = harness.wheel(tag="py3-none-any", files={"demo/zeros": bytes(size)})
    assert ["50 times" in it for it in inspect(harness, wheel)["pypi_rejects"]] == [True] * is_refused
