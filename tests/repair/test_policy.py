"""The tag is the best that is true, and a refusal says why."""

import importlib.resources
import json
import struct
import sys
from pathlib import Path

import pytest

from support import frameworks, installs, projects, wheels
from support.commands import run
from support.repairs import auditwheel, copies, platforms, write_wheel

NEEDS_2_25 = "#include <sys/random.h>\nint answer(void) { char it; return getrandom(&it, 1, 0); }"

LIBRARIES = {
    "GLIBC": "libc.so.6",
    "GLIBCXX": "libstdc++.so.6",
    "CXXABI": "libstdc++.so.6",
    "GCC": "libgcc_s.so.1",
    "LIBATOMIC": "libatomic.so.1",
    "ZLIB": "libz.so.1",
}


def test_a_refusal_names_the_file_the_symbol_and_the_best_tag(harness):
    library = harness.library("libnew.so", NEEDS_2_25)
    error = harness.run_repair(
        harness.wheel(harness.plugin("", library)), "--plat", "manylinux2014_x86_64", status=1
    ).stderr
    assert f"{library} needs GLIBC_2.25 (getrandom)" in error
    assert "the best tag within reach is manylinux_2_26_x86_64" in error


def test_a_false_tag_goes_and_a_true_one_stays(harness):
    tag = "py3-none-manylinux2014_x86_64.manylinux_2_25_x86_64.manylinux_2_31_x86_64"
    report = harness.report(harness.wheel(harness.plugin(NEEDS_2_25), tag=tag))
    assert report["tags"] == [f"manylinux_2_{level}_x86_64" for level in (25, 26, 31)]
    assert "manylinux2014_x86_64 is not true" in report["warnings"][0]


def test_unversioned_symbols_count_unless_something_provides_them(harness):
    source = "extern char __libc_single_threaded; int answer(void) { return __libc_single_threaded; }"
    wheel = harness.wheel(harness.plugin(source, "-nostdlib"))
    report = harness.report(wheel)
    assert report["tags"] == ["manylinux_2_34_x86_64"] and "__libc_single_threaded" in report["warnings"][0]
    assert "unversioned" in harness.run_repair(wheel, "--plat", "manylinux_2_28", status=1).stderr

    own = harness.library("libown.so", "char __libc_single_threaded;", "-nostdlib")
    assert "manylinux_2_5_x86_64" in harness.report(harness.wheel(harness.plugin(source, "-nostdlib", own)))["tags"]
    weak = source.replace("extern", "__attribute__((weak)) extern")
    assert "manylinux_2_5_x86_64" in harness.report(harness.wheel(harness.plugin(weak, "-nostdlib")))["tags"]


def test_a_later_instruction_set_is_refused_unless_allowed(harness):
    wheel = harness.wheel(harness.plugin("", "-Wl,-z,x86-64-v3"))
    assert "demo/plugin.so needs an x86-64-v3 processor" in harness.run_repair(wheel, status=1).stderr
    assert auditwheel(wheel, harness.root / "oracle", status=2) is None
    assert "manylinux1_x86_64" in platforms(harness.repair(wheel, "--disable-isa-ext-check"))


def test_packed_relocations_need_a_loader_that_knows_them(harness):
    plugin = harness.plugin("static int x; int *p = &x;", "-fuse-ld=lld", "-Wl,--pack-dyn-relocs=relr")
    assert harness.report(harness.wheel(plugin))["tags"] == ["manylinux_2_36_x86_64"]


def test_zlibs_private_symbols_need_a_copy_of_zlib(harness):
    zlib = harness.library("libz.so.1", "void zcfree(void) {}")
    wheel = harness.wheel(harness.plugin("void zcfree(void); void answer(void) { zcfree(); }", zlib))
    error = harness.run_repair(wheel, status=1).stderr
    assert "zcfree" in error and "--include libz.so.1" in error
    assert copies(harness.repair(wheel, "--include", "libz.so.1")) == ["libz.so.1"]


def test_a_wheel_that_claims_to_be_pure_gets_its_platform(harness):
    repaired = harness.repair(harness.wheel(harness.plugin(), tag="py3-none-any"))
    assert platforms(repaired) == {"manylinux1_x86_64", "manylinux_2_5_x86_64"}
    assert wheels.metadata(repaired, "WHEEL")["Root-Is-Purelib"] == "false"


def auditwheels_levels():
    text = (importlib.resources.files("auditwheel") / "policy/manylinux-policy.json").read_text()
    return sorted((level for level in json.loads(text) if level["priority"]), key=lambda level: -level["priority"])


# How the ELF header tells each architecture: word size, byte order, machine and flags.
HEADERS = {
    "aarch64": (64, "<", 183, 0),
    "armv7l": (32, "<", 40, 0x5000400),
    "i686": (32, "<", 3, 0),
    "loongarch64": (64, "<", 258, 0),
    "ppc64": (64, ">", 21, 0),
    "ppc64le": (64, "<", 21, 0),
    "riscv64": (64, "<", 243, 0),
    "s390x": (64, ">", 22, 0),
    "x86_64": (64, "<", 62, 0),
}


@pytest.mark.parametrize("architecture", HEADERS)
def test_every_version_and_library_has_auditwheels_level(harness, architecture):
    first_level = {}
    for level in auditwheels_levels():
        if versions := level["symbol_versions"].get(architecture):
            needs = [(LIBRARIES[family], f"{family}_{it}") for family, numbers in versions.items() for it in numbers]
            for need in [*needs, *((library, "ANY") for library in level["lib_whitelist"])]:
                first_level.setdefault(need, f"{level['name']}_{architecture}")
    tag = f"py3-none-linux_{architecture}"
    paths = [
        write_wheel(harness.root, {"a.so": needing(*need, *HEADERS[architecture])}, version=number, tag=tag)
        for number, need in enumerate(first_level)
    ]
    found = [wheel["true_tag"] for wheel in harness.xbuild("inspect", "--json", *paths).json]
    assert dict(zip(first_level, found, strict=True)) == first_level


def needing(library, version, bits, order, machine, flags):
    """A library with no code, which needs one version of another."""
    word = "Q" if bits == 64 else "I"

    def pack(layout, *values):
        return struct.pack(order + layout.replace("W", word), *values)

    def segment(kind, start, size):
        place = (start, start, start, size, size)
        return pack("II6W", kind, 4, *place, 8) if bits == 64 else pack("8I", kind, *place, 4, 8)

    strings = f"\0{library}\0{version}\0".encode()
    needs = pack("HHIII", 1, 1, 1, 16, 0) + pack("IHHII", 0, 0, 2, len(library) + 2, 0)
    dynamic = pack("10W", 1, 1, 5, 512, 10, len(strings), 0x6FFFFFFE, 384, 0, 0)
    ident = b"\x7fELF" + bytes([bits // 32, "_<>".index(order), 1]) + bytes(9)
    header = ident + pack("HHIWWWIHHHHHH", 3, machine, 1, 0, 64, 0, flags, 64, len(segment(0, 0, 0)), 2, 0, 0, 0)
    front = header.ljust(64, b"\0") + segment(1, 0, 512 + len(strings)) + segment(2, 256, len(dynamic))
    return front.ljust(256, b"\0") + dynamic.ljust(128, b"\0") + needs.ljust(128, b"\0") + strings


def pypi_wheel(requirement, platform):
    def download(directory):
        only = ["--no-deps", "--only-binary=:all:", "--python-version=3.11"]
        run(
            installs.tool("pip"),
            "download",
            *only,
            *(f"--platform={it}" for it in platform),
            "-d",
            directory,
            requirement,
        )

    return next(installs.provide("wheel", [requirement, platform], download).glob("*.whl"))


X86_64 = ["manylinux_2_28_x86_64", "manylinux_2_24_x86_64", "manylinux2014_x86_64"]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("requirement", "platform"),
    [
        ("cffi==1.17.1", X86_64),
        ("cryptography==43.0.3", X86_64),
        ("grpcio==1.67.1", X86_64),
        ("h5py==3.12.1", X86_64),
        ("lxml==5.3.0", X86_64),
        ("numpy==2.1.3", X86_64),
        ("pillow==11.0.0", X86_64),
        ("psycopg2-binary==2.9.10", X86_64),
        ("pyarrow==18.0.0", X86_64),
        ("pyyaml==6.0.2", X86_64),
        ("pyzmq==26.2.0", X86_64),
        ("ruff==0.7.4", X86_64),
        ("scipy==1.14.1", X86_64),
        ("shapely==2.0.6", ["manylinux2014_aarch64"]),
        ("markupsafe==3.0.2", ["manylinux2014_i686"]),
        ("regex==2024.11.6", ["manylinux2014_s390x"]),
        ("pillow==11.0.0", ["musllinux_1_2_x86_64"]),
    ],
)
def test_a_real_wheel_agrees_with_auditwheel(harness, requirement, platform):
    """Its tag is taken away, and its copied libraries are moved out, so that there is work to do."""
    published = pypi_wheel(requirement, platform)
    name, version, python, abi, _ = published.stem.split("-")
    root = harness.unpacked(published)
    files = {it: root / it for it in wheels.payload(published) if it[-1] != "/"}
    for member in [it for it in files if it.split("/")[0].endswith(".libs")]:
        files.pop(member).rename(harness.lib / member.split("/")[-1])
    architecture = next(it for it in HEADERS if platform[0].endswith(it))
    wheel = write_wheel(harness.root / "dist", files, name, version, f"{python}-{abi}-linux_{architecture}")
    ours, theirs = harness.repair(wheel), auditwheel(wheel, harness.root / "oracle", env=harness.env)
    assert (platforms(ours), copies(ours)) == (platforms(theirs), copies(theirs))
    assert len(copies(ours)) == len(copies(published))
    harness.remove_work_dir()
    if platform is X86_64 and sys.version_info[:2] == (3, 11):
        load = "import ctypes, os, sys; [ctypes.CDLL(path, os.RTLD_NOW) for path in sys.argv[1:]]"
        root = harness.unpacked(ours)
        run(sys.executable, "-c", load, *root.rglob("*.so"), *root.rglob("*.so.*"))


FRAMEWORKS = {"tfop": frameworks.tensorflow, "torchop": frameworks.torch}


@pytest.mark.heavy
@pytest.mark.parametrize("name", sorted(path.parent.name for path in projects.FIXTURES.glob("*/pyproject.toml")))
def test_a_fixture_agrees_with_auditwheel(harness, copy_fixture, name):
    """auditwheel is told what xbuild leaves outside by default."""
    python = ["--python", FRAMEWORKS[name]()] if name in FRAMEWORKS else []
    wheel = harness.xbuild.wheel(copy_fixture(name), "--cpu", *python)
    report = harness.report(wheel)
    outside = [f"--exclude={it['name']}" for it in report["left_outside"] if it["reason"] != "system"]
    ours, theirs = Path(report["output"]), auditwheel(wheel, harness.root / "oracle", *outside)
    assert (platforms(ours), copies(ours)) == (platforms(theirs), copies(theirs))


def test_uv_does_not_reinstall_a_wheel_whose_tags_were_changed(harness, venv):
    wheel = harness.wheel(harness.plugin(), tag="cp27-cp27m-linux_x86_64")
    repaired = harness.repair(wheel.rename(wheel.with_name("demo-1.0-py3-none-linux_x86_64.whl")))
    install = [installs.uv(), "pip", "install", "--python", venv.python, "--no-index", "-f", repaired.parent, "demo"]
    assert ["+ demo==1.0" in run(*install).stderr for _ in range(2)] == [True, False]
    run(installs.uv(), "pip", "check", "--python", venv.python)


def test_one_new_symbol_sets_the_tag_among_many_that_the_wheel_provides(harness):
    roots = "canonicalize fmaxmag fminmag fromfp fromfpx getpayload llogb roundeven setpayload setpayloadsig totalorder"
    names = [f"{root}{kind}" for root in [*roots.split(), "ufromfp", "ufromfpx"] for kind in ("", "f", "l")]
    flags = ["-nostdlib", "-fno-builtin"]
    source = "".join(f"void {name}(void); void *use_{name} = {name};" for name in names)
    for missing in names[::4]:
        own = harness.library("libown.so", "".join(f"void {it}(void) {{}}" for it in names if it != missing), *flags)
        (floor,) = harness.report(harness.wheel(harness.plugin(source, own, *flags)))["floor"]
        assert (floor["symbols"], floor["tag"]) == ([missing], "manylinux_2_26_x86_64")
