"""The most downloaded native setuptools projects of PyPI convert with no edits, and match their published wheels.

RELEASES goes down the ranking of downloads, and takes each project that setuptools builds with native code on Linux.
It passes over those that need Rust, and those that take many minutes to build: grpcio, pyarrow, lxml, grpcio-tools,
PyNaCl, mypy and Cython. Those after pycryptodome are chosen by name from further down.
"""

import re
import shutil
import sys
import tomllib
import zipfile
from dataclasses import dataclass, field

import pytest

from support import installs, projects, published, wheels
from support.builds import UNOPTIMISED
from support.commands import run

pytestmark = pytest.mark.heavy

# The libraries that pillow and google-crc32c build on, from conda-forge.
LIBRARIES = ["freetype", "lcms2", "libavif", "libcrc32c", "libjpeg-turbo", "libwebp", "zlib"]


@dataclass
class Release:
    name: str
    version: str
    env: dict = field(default_factory=dict)
    """What the project sets for its own releases. `{libraries}` is the prefix of LIBRARIES."""
    is_built_by_setup_py: bool = True
    """Otherwise the published wheel comes from another build system, and setup.py's own wheel is compared."""
    known_differences: tuple = ()
    """The members and fields in which the published wheel is not what the sdist describes."""
    also_needs: tuple = ()
    """What its extensions need to be imported, beyond its dependencies."""
    leftovers: tuple = ()
    """The generated files in the sdist, which `init` asks the user to delete."""
    told_differences: tuple = ()
    """A part of each difference that `init` finds between the old build and the new."""


FINDS_LIBRARIES = {"PKG_CONFIG_PATH": "{libraries}/lib/pkgconfig", "LD_LIBRARY_PATH": "{libraries}/lib"}
WITH_AVX2 = ["Cipher/_Salsa20", "Cipher/_chacha20", "Hash/_k12", "Hash/_keccak", "PublicKey/_mldsa", "PublicKey/_mlkem"]
RELEASES = [
    Release("charset-normalizer", "3.5.2", {"CHARSET_NORMALIZER_USE_CYTHON": "1"}),
    Release("pyyaml", "6.0.3"),
    Release("cffi", "2.1.1"),
    Release("protobuf", "7.36.2", is_built_by_setup_py=False),
    Release("markupsafe", "3.0.4"),
    Release("aiohttp", "3.14.5"),
    Release("yarl", "1.25.1"),
    Release("multidict", "7.2.1"),
    Release("propcache", "0.5.4"),
    Release("frozenlist", "1.8.0"),
    Release("pillow", "13.0.0", FINDS_LIBRARIES),
    Release("greenlet", "3.5.6", also_needs=("psutil", "objgraph")),
    Release("wrapt", "2.5.2"),
    Release("websockets", "17.4"),
    # It sets Cython's option clear_to_none, which has no flag.
    Release("sqlalchemy", "2.1.9", told_differences=("writes other code",)),
    # One line of this file differs between the sdist and the published wheel.
    Release("psutil", "7.2.2", known_differences=("psutil/__init__.py",)),
    Release("regex", "2026.11.15"),
    Release("coverage", "7.17.3"),
    Release("msgpack", "1.2.4"),
    Release("psycopg2-binary", "2.9.13"),
    # Its own build compiles the C in the sdist, which an older Cython wrote.
    Release("httptools", "0.9.0", told_differences=("the old build compiles what Cython",)),
    Release("fonttools", "4.68.0", {"FONTTOOLS_WITH_CYTHON": "1"}, told_differences=("has the source that Cython",)),
    # Its `readme` names a missing file, so the published wheel has none. `init` mends that, and says so.
    Release(
        "kiwisolver",
        "1.5.1",
        known_differences=("Description", "Description-Content-Type"),
        leftovers=("py/src/version.h",),
        told_differences=("the old build writes this anew", "in the long description"),
    ),
    Release("google-crc32c", "1.9.0", {"CRC32C_INSTALL_PREFIX": "{libraries}", **FINDS_LIBRARIES}),
    Release("xxhash", "4.1.0"),
    Release("zstandard", "0.25.0", also_needs=("cffi",)),
    Release("tornado", "6.6.1"),
    Release("librt", "0.16.0", also_needs=("mypy-extensions",)),
    Release("tree-sitter", "0.26.1"),
    # The published wheel lacks the modules that setup.py adds if the compiler passes its trial of AVX2.
    Release("pycryptodome", "4.4.0", known_differences=tuple(f"Crypto/{it}_avx2_bmi2.abi3.so" for it in WITH_AVX2)),
    Release("zope-interface", "8.7"),
    Release("simplejson", "4.3.0"),
    Release("pybase64", "1.6.0"),
    Release("setproctitle", "1.3.8"),
    Release("mmh3", "5.3.2"),
    Release("bitarray", "3.13.0"),
    Release("hiredis", "3.5.0"),
    Release("ciso8601", "2.4.1"),
]


@pytest.fixture(scope="module")
def python():
    """A Python with nothing installed, as a frontend gives to a build."""
    return installs.venv("bare", ["--no-deps", "packaging"]) / "bin/python"


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_the_wheel_matches_the_published_one_and_follows_the_version(module_xbuild, python, venv, tmp_path, release):
    env = {
        name: value.format(libraries=installs.conda("image-libraries", LIBRARIES)) if "{" in value else value
        for name, value in release.env.items()
    }
    project = projects.copy_sdist(release.name, release.version, tmp_path)
    own_files = set(projects.snapshot(project, outputs=()))
    result = module_xbuild("init", project, "--fetch", "--python", python, "--json", env=env).json
    assert result["not_compared"] == []
    told = [difference["text"] for difference in result["differences"]]
    assert len(told) == len(release.told_differences), told
    assert all(part in text for part, text in zip(release.told_differences, told, strict=True)), told
    assert [note for note in result["notes"] if note["severity"] == "wrong"] == []
    to_delete = [note.split()[0] for note in result["not_converted"] if "is left from an earlier build" in note]
    assert to_delete == list(release.leftovers)

    def build():
        return module_xbuild.wheel(project, "--fetch", "--python", python, env=env | UNOPTIMISED)

    (project / "setup.py").unlink(missing_ok=True)
    wheel = build()
    differences = published.differences(wheel, reference_wheel(release, tmp_path), tmp_path)
    assert list(differences) == list(release.known_differences), differences
    if release.also_needs:
        venv.install(*release.also_needs)
    check_extensions_load(wheel, venv, env)

    for path in to_delete:
        (project / path).unlink()
        own_files.discard(path)
    next_version = raise_version(project, own_files, release.version)
    wheel = build()
    assert wheels.metadata(wheel)["Version"] == next_version
    is_description_fixed = any("long description" in note for note in result["not_converted"])
    assert members_holding(release.version, wheel, with_description=not is_description_fixed) == []
    check_extensions_load(wheel, venv, env)


@pytest.mark.parametrize(
    ("name", "version", "reason"), [("uvloop", "0.23.0", "runs configure"), ("debugpy", "1.8.22", "build_ext")]
)
def test_a_project_that_starts_another_build_is_told_so(module_xbuild, python, tmp_path, name, version, reason):
    """These two belong among RELEASES by their rank. uvloop makes libuv, and debugpy runs a second setup script."""
    project = projects.copy_sdist(name, version, tmp_path)
    result = module_xbuild("init", project, "--fetch", "--python", python, "--json", "--no-compare").json
    assert any(note["severity"] == "wrong" and reason in note["text"] for note in result["notes"])


def reference_wheel(release, parent):
    if release.is_built_by_setup_py:
        return published.wheel(release.name, release.version)
    project = projects.copy_sdist(release.name, release.version, parent / "reference")
    run(installs.uv(), "build", "--wheel", "--python", sys.executable, project, env=UNOPTIMISED)
    return next(project.glob("dist/*.whl"))


def check_extensions_load(wheel, venv, env):
    venv.install("--reinstall-package", wheels.metadata(wheel)["Name"], wheel)
    modules = published.modules(wheel)
    assert modules
    code = ["import ctypes, importlib"]
    for member, name in modules.items():
        path = venv.site_packages / member
        is_imported = published.init_functions(path)
        load = f"importlib.import_module({name!r}).__file__" if is_imported else f"ctypes.CDLL({str(path)!r})._name"
        code.append(f"assert {load} == {str(path)!r}")
    venv.run("\n".join(code), env=env)


def as_text(version):
    return re.compile(rb"(?<![\d.])" + re.escape(version).encode() + rb"(?!\.?\d)")


def raise_version(project, own_files, version):
    """Makes a checkout of the next release, as its maintainer would. Nothing that `init` wrote is edited for it."""
    numbers = version.split(".")
    raised = ".".join([*numbers[:-1], str(int(numbers[-1]) + 1)])
    for metadata in project.rglob("*.egg-info"):
        shutil.rmtree(metadata)
    (project / "PKG-INFO").unlink()

    manifest = project / "pyproject.toml"
    manifest.write_text(
        re.sub(rf'(?m)^(\s*version = ["\']){re.escape(version)}', rf"\g<1>{raised}", manifest.read_text())
    )
    as_tuple = re.compile(rf"""(\("?{'"?, "?'.join(numbers[:-1])}"?, "?){numbers[-1]}\b""".encode())
    for path in (project / name for name in own_files - {manifest.name}):
        content = path.read_bytes() if path.is_file() else b""
        edited = as_text(version).sub(raised.encode(), content)
        if path.suffix == ".py":
            edited = as_tuple.sub(rb"\g<1>%d" % (int(numbers[-1]) + 1), edited)
        if edited != content:
            path.write_bytes(edited)
    if tomllib.loads(manifest.read_text())["tool"]["xbuild"].get("version", {}).get("git"):
        projects.commit_all(project)
        projects.git(project, "tag", raised)
    return raised


def members_holding(version, wheel, with_description):
    pattern = as_text(version)
    with zipfile.ZipFile(wheel) as archive:
        contents = {member: archive.read(member) for member in archive.namelist()}
    for member in contents:
        if member.endswith(".dist-info/METADATA") and not with_description:
            contents[member] = contents[member].partition(b"\n\n")[0]
    return [member for member, content in contents.items() if pattern.search(content)]
