"""Repaired wheels work once the libraries that they were linked against are gone."""

import json
import sys
import zipfile

import pytest

from support import installs, wheels
from support.commands import run
from support.repairs import auditwheel, call_answer, copies, copy_stems, patchelf, platforms, record_hash

PRINT_ANSWER = '#include <stdio.h>\nint middle(void); int main(int n, char **v) { printf("%d %s", middle(), v[n-1]); }'
ANSWER = "int middle(void); int answer(void) { return middle(); }"


def chain(harness, *flags):
    """libmiddle needs libbottom, and both have versioned symbols. `middle()` is 42."""
    bottom = "__thread int forty = 40; char zeros[99999]; int bottom(void) { return forty + zeros[99998]; }"
    harness.library("libbottom.so.1", bottom, harness.versioned("BOTTOM_1"), *flags)
    middle = "int bottom(void); int middle(void) { return bottom() + 2; }"
    return harness.library("libmiddle.so.2", middle, harness.versioned("MIDDLE_2"), "-l:libbottom.so.1", *flags)


def binaries(root):
    return [path for path in root.rglob("*") if path.is_file() and path.read_bytes()[:4] == b"\x7fELF"]


def as_is_and_stripped(root, strippers=("strip", "llvm-strip")):
    """Yields once for the files as they are, and once after each stripper has been over them."""
    yield
    originals = {path: path.read_bytes() for path in binaries(root)}
    for stripper in strippers:
        for path, content in originals.items():
            path.write_bytes(content)
        assert run(stripper, *originals).stderr == ""
        yield


def repair_like_auditwheel(harness, wheel):
    repaired = harness.repair(wheel)
    expected = auditwheel(wheel, harness.root / "oracle", env=harness.env)
    assert (platforms(repaired), copies(repaired)) == (platforms(expected), copies(expected))
    return repaired


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_a_chain_with_versioned_symbols_and_programs_that_use_it(harness, venv, linker):
    flag = f"-fuse-ld={linker}"
    chain(harness, flag)
    programs = [
        harness.link(f"out/{kind}", PRINT_ANSWER, f"-{kind}", flag, "-l:libmiddle.so.2") for kind in ("pie", "no-pie")
    ]
    wheel = harness.wheel(harness.extension("int middle(void);", "middle()", flag, "-l:libmiddle.so.2"), *programs)
    repaired = repair_like_auditwheel(harness, wheel)
    harness.remove_work_dir()
    venv.install(repaired)
    assert copy_stems(repaired) == ["libbottom", "libmiddle"]
    for library in (venv.site_packages / "demo.libs").iterdir():
        assert wheels.dynamic(library, "SONAME") == [library.name]
    for _ in as_is_and_stripped(venv.site_packages):
        assert venv.run("import demo._core as core; print(core.answer)") == "42"
        assert [run(venv.site_packages / "demo" / it.name, "x").stdout for it in programs] == ["42 x"] * 2


def test_files_that_patchelf_has_edited(harness, venv):
    middle = chain(harness)
    plugin = harness.plugin(ANSWER, "-l:libmiddle.so.2")
    program = harness.link("out/program", PRINT_ANSWER, "-no-pie", "-l:libmiddle.so.2")
    for path in (middle, plugin, program):
        run(patchelf(), "--set-rpath", f"{harness.lib}:/a/long{'/path' * 30}", path)
    repaired = repair_like_auditwheel(harness, harness.wheel(plugin, program))
    harness.remove_work_dir()
    venv.install(repaired)
    # GNU strip cannot lay out an executable that patchelf has edited.
    (venv.site_packages / "demo/program").rename(program := venv.site_packages.parent / "program")
    for _ in as_is_and_stripped(venv.site_packages):
        assert call_answer(venv) == 42
    assert run(program.rename(venv.site_packages / "demo/program"), "x").stdout == "42 x"


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]], ids=["with a note", "without"])
def test_files_without_section_headers(harness, venv, flags):
    chain(harness, *flags)
    plugin = harness.plugin(ANSWER, "-l:libmiddle.so.2", *flags)
    program = harness.link("out/program", PRINT_ANSWER, "-no-pie", "-l:libmiddle.so.2", *flags)
    run("llvm-objcopy", "--remove-section=.note.ABI-tag", program)
    run("llvm-strip", "--strip-sections", *binaries(harness.work))
    repaired = harness.repair(harness.wheel(plugin, program))
    harness.remove_work_dir()
    assert call_answer(venv.install(repaired)) == 42
    assert run(venv.site_packages / "demo/program", "x").stdout == "42 x"


def mapped(venv, name):
    """Imports the extension, and returns its answer and where the libraries called `name` came from."""
    code = """
        import sys, demo._core as core
        print(core.answer, *{line.split("/")[-2] for line in open("/proc/self/maps") if sys.argv[1] in line})
    """
    return venv.run(code, name)


def test_openblas_with_gfortran(harness, venv):
    declarations = "#include <cblas.h>\nstatic double x[] = {1, 2, 3}, y[] = {3, 6, 9};"
    repaired = repair_like_auditwheel(
        harness, harness.wheel(harness.extension(declarations, "cblas_ddot(3, x, 1, y, 1)", "-lopenblas"))
    )
    assert "libgfortran" in copy_stems(repaired)
    venv.install(repaired)
    for _ in as_is_and_stripped(venv.site_packages):
        assert mapped(venv, "libopenblas") == mapped(venv, "libgfortran") == "42 demo.libs"
    sbom = json.loads(wheels.read(repaired, "demo-1.0.dist-info/sboms/xbuild.cdx.json"))
    assert sbom["bomFormat"] == "CycloneDX"
    assert sorted(sbom["dependencies"][0]["dependsOn"]) == [f"demo.libs/{name}" for name in copies(repaired)]
    (gfortran,) = (component for component in sbom["components"] if component["name"] == "libgfortran5")
    assert gfortran["version"] == run("dpkg-query", "--show", "--showformat=${Version}", "libgfortran5").stdout
    assert gfortran["purl"].startswith("pkg:deb/") and "/usr/lib" not in json.dumps(sbom)


def test_protobuf(harness, venv):
    declarations = """#include <google/protobuf/wrappers.pb.h>
        static int parse() { google::protobuf::Int32Value it; it.ParseFromString("\\x08\\x2a"); return it.value(); }"""
    extension = harness.extension(declarations, "parse()", "-lprotobuf", "-lstdc++", language="c++")
    venv.install(repair_like_auditwheel(harness, harness.wheel(extension)))
    for _ in as_is_and_stripped(venv.site_packages):
        assert mapped(venv, "libprotobuf") == "42 demo.libs"


@pytest.mark.parametrize(
    ("architecture", "triple", "package", "emulator"),
    [
        ("aarch64", "aarch64-linux-gnu", "arm64", "qemu-aarch64"),
        pytest.param("s390x", "s390x-linux-gnu", "s390x", "qemu-s390x", marks=pytest.mark.heavy),
        pytest.param("armv7l", "arm-linux-gnueabihf", "armhf", "qemu-arm", marks=pytest.mark.heavy),
        pytest.param("i686", "i686-linux-gnu", "i386", "qemu-i386", marks=pytest.mark.heavy),
    ],
)
def test_another_architecture_runs_under_qemu(harness, architecture, triple, package, emulator):
    installs.debian([f"gcc-{triple}", f"libc6-dev-{package}-cross"])
    # The loader passes over a library of the same name for this machine.
    decoy = harness.library("libmiddle.so.2", directory="native")
    harness.compiler = [f"{triple}-gcc"]
    chain(harness)
    harness.env = {"LD_LIBRARY_PATH": f"{decoy.parent}:{harness.lib}"}
    program = harness.link("out/program", PRINT_ANSWER, "-no-pie", "-l:libmiddle.so.2")
    repaired = harness.repair(harness.wheel(program, tag=f"py3-none-linux_{architecture}"))
    assert platforms(repaired) == {f"manylinux_2_34_{architecture}"}
    harness.remove_work_dir()
    root = harness.unpacked(repaired)
    (root / "demo/program").chmod(0o755)
    libc = ["-L", f"/usr/{triple}", "-E", f"LD_LIBRARY_PATH=/usr/{triple}/lib"]
    for _ in as_is_and_stripped(root, [f"{triple}-strip"]):
        assert run(emulator, *libc, root / "demo/program", "x").stdout == "42 x"


def test_a_musl_program_gets_a_musllinux_tag(harness):
    harness.compiler = ["musl-gcc"]
    chain(harness)
    wheel = harness.wheel(harness.link("out/program", PRINT_ANSWER, "-l:libmiddle.so.2"))
    assert "cannot repair" in harness.run_repair(wheel, "--plat=manylinux_2_28_x86_64", status=1).stderr
    assert platforms(harness.repair(wheel, "--plat=musllinux_1_1_x86_64")) == {"musllinux_1_1_x86_64"}
    repaired = harness.repair(wheel)
    harness.remove_work_dir()
    assert (platforms(repaired), copy_stems(repaired)) == ({"musllinux_1_2_x86_64"}, ["libbottom", "libmiddle"])
    (program := harness.unpacked(repaired) / "demo/program").chmod(0o755)
    assert run(program, "x").stdout == "42 x"


def test_strip_comes_before_patching(harness, venv):
    chain(harness, "-g")
    wheel = harness.wheel(harness.plugin(ANSWER, "-g", "-l:libmiddle.so.2"))
    repaired = harness.repair(wheel, "--strip")
    assert harness.repair(repaired, "--strip", "-w", "again").read_bytes() == repaired.read_bytes()
    harness.remove_work_dir()
    venv.install(repaired)
    for path in binaries(venv.site_packages):
        listing = run("readelf", "--all", "--wide", path)
        assert listing.stderr == "" and ".symtab" not in listing.stdout and ".debug" not in listing.stdout
    for _ in as_is_and_stripped(venv.site_packages):
        assert call_answer(venv) == 42


def test_a_symbol_that_shares_its_bytes_with_the_search_path_survives(harness, venv):
    chain(harness)
    plugin = harness.plugin(f"{ANSWER} int lib(void) {{ return 7; }}", "-l:libmiddle.so.2", f"-Wl,-rpath,{harness.lib}")
    assert "\0lib\0" not in run("objcopy", "-Obinary", "-j.dynstr", plugin, "/dev/stdout").stdout
    venv.install(harness.repair(harness.wheel(plugin)))
    assert (
        venv.run("import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).lib())", venv.site_packages / "demo/plugin.so")
        == "7"
    )


def test_a_helper_in_the_wheel_is_patched_and_keeps_its_name(harness, venv):
    helper = chain(harness)
    # The search path leads to the build tree's copy of the helper, and not to the wheel's.
    plugin = harness.plugin(ANSWER, "-l:libmiddle.so.2", f"-Wl,-rpath,{harness.lib}")
    repaired = harness.repair(harness.wheel(plugin, files={"demo-1.0.data/platlib/demo/deep/libmiddle.so.2": helper}))
    harness.remove_work_dir()
    assert copy_stems(repaired) == ["libbottom"]
    assert call_answer(venv.install(repaired)) == 42
    assert wheels.search_path(venv.site_packages / "demo/plugin.so") == ["$ORIGIN/deep"]


def test_relative_search_paths_stay_and_absolute_ones_go(harness):
    chain(harness)
    entries = f"$ORIGIN/../sibling/lib:{harness.lib}::.:${{ORIGIN}}/own"
    wheel = harness.wheel(harness.plugin(ANSWER, "-l:libmiddle.so.2", f"-Wl,-rpath,{entries}"))
    root = harness.unpacked(harness.repair(wheel, "--add-rpath", "/opt/mine", "--lib-dir", "demo/lib/"))
    expected = "$ORIGIN/../sibling/lib:${ORIGIN}/own:$ORIGIN/lib:/opt/mine"
    assert wheels.dynamic(root / "demo/plugin.so", "RPATH") == [expected]
    assert len(list(root.glob("demo/lib/lib*-*.so.*"))) == 2


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_script_moves_beside_the_libraries_and_leaves_a_launcher(harness, venv, installer):
    chain(harness)
    program = harness.link("out/tool", PRINT_ANSWER, "-l:libmiddle.so.2")
    plain = harness.link("out/plain", "int main(void) { return 3; }")
    repaired = harness.repair(harness.wheel(files={f"demo-1.0.data/scripts/{it.name}": it for it in (program, plain)}))
    assert wheels.read(repaired, "demo-1.0.data/scripts/plain") == plain.read_bytes()
    harness.remove_work_dir()
    venv.install(repaired, installer=installer)
    assert run(venv.bin / "tool", "two words").stdout == "42 two words"


@pytest.mark.parametrize("other_versions", [[], ["-lc"]], ids=["its only versions", "among others"])
def test_libpython_is_removed_with_its_versions(harness, venv, other_versions):
    name = f"libpython3.{sys.version_info.minor}.so.1.0"
    harness.library(name, "int Py_IsInitialized(void) { return 0; }", harness.versioned("PYTHON_3"), "-nostdlib")
    source = "int Py_IsInitialized(void), getpid(void); int answer(void) { return 41 + Py_IsInitialized()%s; }"
    plugin = harness.plugin(
        source % (" * !!getpid()" if other_versions else ""), "-nostdlib", f"-l:{name}", *other_versions
    )
    result = harness.run_repair(harness.wheel(plugin))
    assert f"warning: demo/plugin.so no longer needs {name}" in result.stderr
    harness.remove_work_dir()
    venv.install(result.lines[0])
    assert name not in run("readelf", "--dynamic", "--version-info", venv.site_packages / "demo/plugin.so").stdout
    for _ in as_is_and_stripped(venv.site_packages):
        assert call_answer(venv) == 42


def test_a_library_without_a_soname_is_needed_by_its_path(harness, venv):
    library = harness.link("elsewhere/libbare.so", "int middle(void) { return 42; }", "-shared")
    repaired = harness.repair(harness.wheel(harness.plugin(ANSWER, library)))
    harness.remove_work_dir()
    assert call_answer(venv.install(repaired)) == 42


def test_an_included_library_opens_by_name(harness, venv):
    chain(harness)
    source = """#include <dlfcn.h>
        int answer(void) { return ((int (*)(void)) dlsym(dlopen("libmiddle.so.2", RTLD_NOW), "middle"))(); }"""
    wheel = harness.wheel(harness.plugin(source))
    repaired = harness.repair(wheel, "--include", "libmiddle.so.2")
    by_path = harness.repair(wheel, "--include", "work/lib/libmiddle.so.2", "-w", "by path")
    harness.remove_work_dir()
    assert by_path.read_bytes() == repaired.read_bytes()
    assert copies(repaired)[1:] == ["libmiddle.so.2"] and call_answer(venv.install(repaired)) == 42
    assert "libmiddle.so.2" in harness.run_repair(wheel, "--include", "libmiddle.so.2", status=1).stderr


def test_repairing_twice_changes_nothing(harness):
    chain(harness)
    program = harness.link("out/tool", PRINT_ANSWER, "-l:libmiddle.so.2")
    wheel = harness.wheel(harness.plugin(ANSWER, "-l:libmiddle.so.2"), files={"demo-1.0.data/scripts/tool": program})
    flags = ["--local-version", "one", "--add-rpath", "$ORIGIN/more", "--include", "libbottom.so.1"]
    before = wheel.read_bytes()
    once = harness.repair(wheel, *flags)
    content = once.read_bytes()
    assert harness.repair(wheel, *flags, "-j1", "-w", "same").read_bytes() == content
    assert harness.repair(once, *flags, "-w", "twice").read_bytes() == content
    harness.remove_work_dir()
    assert harness.repair(once, *flags) == once
    assert (once.read_bytes(), wheel.read_bytes()) == (content, before)


def test_a_label_changes_every_name_together(harness, venv):
    wheel = harness.wheel(harness.plugin(), version="1.0+abc", files={"demo-1.0+abc.data/data/share/note": "text"})
    repaired = harness.repair(wheel, "--local-version", "CU_130")
    assert repaired.name.startswith("demo-1.0+abc.cu.130-py3-none-manylinux")
    assert wheels.metadata(repaired)["Version"] == "1.0+abc.cu.130"
    assert {tag.split("-")[2] for tag in wheels.metadata(repaired, "WHEEL").get_all("Tag")} == platforms(repaired)
    rows = [row.split(",") for row in wheels.read(repaired, "demo-1.0+abc.cu.130.dist-info/RECORD").decode().split()]
    assert [row[0] for row in rows] == wheels.members(repaired)
    assert all(digest == record_hash(wheels.read(repaired, name)) for name, digest, _ in rows[:-1])
    assert (venv.install(repaired, installer="pip").prefix / "share/note").read_text() == "text"


def test_auditwheels_flags_and_variables(harness):
    chain(harness)
    wheel = harness.wheel(harness.plugin(ANSWER, "-l:libmiddle.so.2"), files={"demo/text": "words " * 9999})
    only_auditwheels = {"LD_LIBRARY_PATH": None, "AUDITWHEEL_LD_LIBRARY_PATH": harness.lib}
    cases = [
        (["--plat", "manylinux_2_17_x86_64"], {}),
        (["--only-plat", "-L", "/inner.libs"], {"AUDITWHEEL_PLAT": "manylinux_2_28_x86_64"}),
        (["--no-update-tags", "--exclude", "libbot*"], only_auditwheels),
        (
            ["--ldpaths", f"/nowhere:{harness.lib}", "--exclude", harness.lib / "libbottom.so.1"],
            {"LD_LIBRARY_PATH": None},
        ),
    ]
    for number, (flags, env) in enumerate(cases):
        ours = harness.repair(wheel, *flags, "--wheel-dir", f"ours{number}", env=env)
        theirs = auditwheel(wheel, harness.root / f"theirs{number}", *flags, env=harness.env | env)
        assert (ours.name, wheels.payload(ours)) == (
            theirs.name,
            [it for it in wheels.payload(theirs) if it[-1] != "/"],
        )
    stored = harness.repair(wheel, env={"AUDITWHEEL_ZIP_COMPRESSION_LEVEL": "0"})
    assert zipfile.ZipFile(stored).getinfo("demo/text").compress_size > 50000
    assert "cannot find libmiddle" in harness.run_repair(wheel, "--ldpaths", "/nowhere", status=1).stderr
    assert "must be patched" in harness.run_repair(wheel, env={"AUDITWHEEL_PATCHER": "none"}, status=1).stderr
    assert "AUDITWHEEL_PLAT" in harness.run_repair(wheel, env={"AUDITWHEEL_PLAT": "manylinux9"}, status=2).stderr


def test_it_needs_no_other_program(harness):
    chain(harness)
    wheel = harness.wheel(harness.plugin(ANSWER, "-l:libmiddle.so.2"))
    bare = {"PATH": "/nowhere", "HOME": None, "XBUILD_CACHE_DIR": None}
    assert copy_stems(harness.repair(wheel, "--strip", "-w", "a dir, é", env=bare)) == ["libbottom", "libmiddle"]
