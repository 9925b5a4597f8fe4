"""`xbuild index`: the site, as installers and browsers read it."""

import gzip
import hashlib
import io
import json
import os
import re
import shlex
import tarfile
import zipfile

import pytest

from support import installs, wheels
from support.commands import run
from support.repairs import measure
from support.sites import ONLY_THE_SITE, serving

SUMMARY = "Adds <script>document.body.remove()</script> & more"


def write_wheel(directory, version, name="My.Demo", requires_python=">=3.8,<4", code=""):
    stem = f"{name.lower().replace('.', '_')}-{version}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nSummary: {SUMMARY}\n"
    directory.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(directory / f"{stem}-py3-none-any.whl", "w") as archive:
        archive.writestr("demo.py", f"version = {version!r}\n{code}")
        archive.writestr(f"{stem}.dist-info/METADATA", f"{metadata}Requires-Python: {requires_python}\n")
        archive.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{stem}.dist-info/RECORD", "")
    return directory / f"{stem}-py3-none-any.whl"


def write_sdist(directory, version):
    text = f"Metadata-Version: 2.2\nName: My.Demo\nVersion: {version}\nRequires-Python: >=3.9\n".encode()
    with tarfile.open(directory / f"my_demo-{version}.tar.gz", "w:gz") as archive:
        entry = tarfile.TarInfo(f"my_demo-{version}/PKG-INFO")
        entry.size = len(text)
        archive.addfile(entry, io.BytesIO(text))


@pytest.fixture(scope="module")
def site(module_xbuild):
    dist = module_xbuild.cwd / "dist"
    for version in ["1.0", "1.0+cu92", "0.9+cu128", "1.0+cu128", "1.1.dev2+g0123abcde.dirty.cu128"]:
        write_wheel(dist, version)
    write_wheel(dist, "0.8+cu128", requires_python="<3")
    write_sdist(dist, "1.0")
    assert module_xbuild("index", "dist", "-o", "site").lines == ["site/cpu", "site/cu128", "site/cu92"]
    return module_xbuild.cwd / "site"


def listed(site, label):
    return json.loads((site / label / "my-demo/index.json").read_text())


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_installer_gets_the_variant_of_the_index_it_is_given(site, make_venv, installer):
    with serving(site) as (url, requests):
        for label, version in [("cu128", "1.0+cu128"), ("cpu", "1.0")]:
            venv = make_venv().install(
                "my.demo", "--index-url", f"{url}/{label}/", installer=installer, env=ONLY_THE_SITE
            )
            assert venv.run("import demo; print(demo.version)") == version
    assert "/cu128/my-demo/my_demo-1.0%2Bcu128-py3-none-any.whl.metadata" in requests


def test_requires_python_spares_the_download(site, venv):
    with serving(site) as (url, requests):
        venv.install("my-demo==0.8", "-i", f"{url}/cu128/", installer="pip", env=ONLY_THE_SITE, status=1)
    assert requests == ["/cu128/my-demo/"]


def test_json_and_html_describe_the_files_that_are_there(site):
    project = listed(site, "cu128")
    assert project["versions"] == ["0.8+cu128", "0.9+cu128", "1.0+cu128", "1.1.dev2+g0123abcde.dirty.cu128"]
    page = (site / "cu128/my-demo/index.html").read_text()
    for file in project["files"]:
        wheel = site / "cu128/my-demo" / file["filename"]
        metadata = wheel.with_suffix(".whl.metadata").read_bytes()
        assert metadata == wheels.read(wheel, file["filename"].split("-py3")[0] + ".dist-info/METADATA")
        assert file["hashes"] == {"sha256": hashlib.sha256(wheel.read_bytes()).hexdigest()}
        assert file["core-metadata"] == {"sha256": hashlib.sha256(metadata).hexdigest()}
        assert file["size"] == wheel.stat().st_size
        assert "+" not in file["url"]
        assert f'href="{file["url"]}#sha256={file["hashes"]["sha256"]}"' in page
    assert 'data-requires-python="&gt;=3.8,&lt;4"' in page
    assert json.loads((site / "cu128/index.json").read_text())["projects"] == [{"name": "my-demo"}]


def test_an_sdist_is_offered_only_without_a_label(site):
    (sdist,) = (file for file in listed(site, "cpu")["files"] if file["filename"] == "my_demo-1.0.tar.gz")
    assert sdist["requires-python"] == ">=3.9"
    assert "core-metadata" not in sdist
    assert not list(site.glob("cu*/*/*.tar.gz"))


def test_the_landing_page_uses_the_given_address_and_keeps_text_as_text(xbuild, tmp_path):
    write_wheel(tmp_path / "dist", "1.0+cu130")
    xbuild("index", "dist", "-o", "site", "--url", "https://example.org/whl")
    page = (tmp_path / "site/index.html").read_text()
    assert "<script" not in page
    command = "pip install 'my-demo==1.0+cu130' --extra-index-url https://example.org/whl/cu130/"
    assert command in re.sub("<[^>]+>", "", page)


@pytest.mark.heavy
def test_the_command_that_a_browser_shows_installs_that_variant(site, venv, tmp_path):
    installs.debian(["chromium"])
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    with serving(site.parent) as (url, _):
        shown = run("chromium", *flags, "--dump-dom", f"{url}/site/").stdout
        commands = [shlex.split(re.sub("<[^>]+>", "", block)) for block in re.findall("<pre>.*?</pre>", shown)]
        assert [command[-1] for command in commands] == [f"{url}/site/{label}/" for label in ("cu128", "cu92", "cpu")]
        venv.install(*commands[1][2:], "-i", f"{url}/site/cu128/", installer="pip", env=ONLY_THE_SITE)
    assert venv.run("import demo; print(demo.version)") == "1.0+cu92"


def test_a_second_run_lists_its_inputs_and_deletes_no_wheel(xbuild, tmp_path):
    site = tmp_path / "site"
    old = write_wheel(tmp_path / "old", "1.0+cu92")
    write_wheel(tmp_path / "new", "2.0+cu130")
    xbuild("index", "old", "-o", "site")
    (site / "docs").mkdir()
    (site / "docs/index.html").write_text("mine")

    assert old.name in xbuild("index", "new", "-o", "site").stderr
    assert not list((site / "cu92").rglob("index.*"))
    assert (site / "docs/index.html").read_text() == "mine"

    assert xbuild("index", "new", "site", "-o", "site").stderr == ""
    assert [listed(site, label)["versions"] for label in ("cu92", "cu130")] == [["1.0+cu92"], ["2.0+cu130"]]


def test_a_wheel_labelled_by_renaming_is_refused_before_anything_is_written(xbuild, tmp_path):
    wheel = write_wheel(tmp_path / "dist", "1.0")
    wheel.rename(wheel.with_name("my_demo-1.0+cu130-py3-none-any.whl"))
    assert "METADATA says My.Demo 1.0" in xbuild("index", "dist", "-o", "site", status=1).stderr
    assert not (tmp_path / "site").exists()


def test_two_different_wheels_of_one_name_are_both_named(xbuild, tmp_path):
    first, second = write_wheel(tmp_path / "a", "1.0"), write_wheel(tmp_path / "b", "1.0", code="pass")
    message = xbuild("index", first, second, "-o", "site", status=1).stderr
    assert str(first) in message and str(second) in message


def test_no_wheels_is_bad_usage(xbuild, tmp_path):
    (tmp_path / "dist").mkdir()
    assert "no wheels in dist" in xbuild("index", "dist", "-o", "site", status=2).stderr
    assert "there is no gone" in xbuild("index", "gone", "-o", "site", status=2).stderr


def test_an_sdists_extended_header_is_not_held_in_memory(xbuild, tmp_path):
    text, sdist = b"Metadata-Version: 2.2\nName: demo\nVersion: 1\n", tmp_path / "demo-1.tar.gz"
    extension, info = tarfile.TarInfo("extension"), tarfile.TarInfo("demo-1/PKG-INFO")
    extension.type, extension.size, info.size = tarfile.XHDTYPE, 200 << 20, len(text)
    with gzip.open(sdist, "wb", compresslevel=1) as stream:
        stream.writelines([extension.tobuf(), bytes(extension.size), info.tobuf(), text.ljust(1536, b"\0")])
    assert measure(xbuild.path, "index", sdist, "-o", tmp_path / "site")[2] < 100 << 20
