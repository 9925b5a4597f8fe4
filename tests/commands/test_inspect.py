"""`xbuild inspect`."""

import io
import zipfile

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
