"""Ways in which other tools' wheels have gone wrong, and rules of the specifications, that no other file checks."""

import csv
import gzip
import itertools
import os
import shutil
import tarfile
import zipfile

import pytest

from support import calc, installs, wheels
from support.commands import run
from support.repairs import call, measure, record_hash, stems, write_wheel

HEAD = '[project]\nname = "demo"\nversion = "1"\n'
PLAIN = {"pyproject.toml": HEAD, "demo/__init__.py": ""}
ANSWER = "int which(void); int answer(void) { return which(); }"
WHICH = "int which(void) { return %d; }"


def test_jobs_keep_to_the_processors_that_affinity_allows(xbuild, tmp_path):
    project, log = calc.create(tmp_path / "calc"), tmp_path / "jobs"
    compiler = calc.compiler_wrapper(tmp_path / "cc", before=f"echo 1 >> {log}; sleep 0.2", after=f"echo -1 >> {log}")
    one = min(os.sched_getaffinity(0))
    run("taskset", "--cpu-list", one, xbuild.path, "build", project, env=xbuild.env | {"CC": compiler})
    assert list(itertools.accumulate(map(int, log.read_text().split()))) == [1, 0] * 3


def test_a_binary_that_lacks_an_architecture_that_was_asked_for_is_refused(xbuild, make_project, tmp_path, cuda13):
    table = '[[tool.xbuild.library]]\nname = "k"\nkind = "shared"\ndest = "demo"\nsources = ["k.cu"]\n'
    project = make_project(PLAIN | {"pyproject.toml": HEAD + table, "k.cu": "__global__ void k(int *x) { *x = 1; }"})
    (swap := tmp_path / "swap").write_text('#!/bin/bash\nset -- "${@//sm_90/sm_80}"\nexec "${@//ute_90/ute_80}"\n')
    swap.chmod(0o755)
    result = xbuild("wheel", project, f"--cuda={cuda13}", "--cuda-archs=9.0", "--launcher", swap, status=1)
    assert "demo/libk.so has no code for sm_90" in result.stderr and not list(project.glob("dist/*"))


def test_abi3_sets_the_macro_and_refuses_a_module_for_one_python(xbuild, shop, tmp_path):
    guard = {"native/guard.c": "#if Py_LIMITED_API != 0x03090000\n#error\n#endif\n"}
    manifest = '[tool.xbuild]\nabi3 = "3.9"\n'
    xbuild.wheel(calc.create(tmp_path / "calc", guard, manifest))
    name = "_old.cpython-310-x86_64-linux-gnu.so"
    old = shop.link(name, "void PyInit__old(void) {}", "-shared")
    manifest += f'[[tool.xbuild.files]]\nfrom = "{name}"\ndest = "calc"\n'
    project = calc.create(tmp_path / "calc", {name: old.read_bytes()}, manifest)
    assert f"calc/{name} loads in one Python only" in xbuild("wheel", project, status=1).stderr


def test_uv_does_not_reinstall_a_wheel_whose_tags_were_changed(shop, venv):
    wheel = shop.wheel(shop.plugin(), tag="cp27-cp27m-linux_x86_64")
    repaired = shop.repair(wheel.rename(wheel.with_name("demo-1.0-py3-none-linux_x86_64.whl")))
    install = [installs.uv(), "pip", "install", "--python", venv.python, "--no-index", "-f", repaired.parent, "demo"]
    assert ["+ demo==1.0" in run(*install).stderr for _ in range(2)] == [True, False]
    run(installs.uv(), "pip", "check", "--python", venv.python)


def test_built_and_repaired_archives_hold_only_what_pypi_accepts(xbuild, shop, make_project):
    project = make_project(PLAIN | {"demo/sub/data, é.txt": "text"})
    (project / "demo/empty").mkdir()
    foreign = shop.wheel(shop.plugin(), files={"demo/": ""})
    with zipfile.ZipFile(foreign, "a") as archive:
        archive.comment = b"a comment"
    for wheel in (xbuild.wheel(project), shop.repair(foreign)):
        with zipfile.ZipFile(wheel) as archive:
            infos, names = archive.infolist(), archive.namelist()
            rows = list(csv.reader(archive.read(names[-1]).decode().splitlines()))
            files = [[name, record_hash(data := archive.read(name)), str(len(data))] for name in names[:-1]]
        assert rows == [*files, [names[-1], "", ""]] and len(set(names)) == len(names)
        kinds = {(it.is_dir(), it.flag_bits & 0x08, it.comment, it.compress_type) for it in infos}
        assert kinds == {(False, 0, b"", zipfile.ZIP_DEFLATED)}
        assert infos[0].header_offset == 0 and wheel.read_bytes()[-22:].startswith(b"PK\x05\x06")


def test_inspect_knows_pypis_limits_on_size_labels_and_classifiers(xbuild, tmp_path):
    metadata = f"Classifier: Private :: Mine\nProject-URL: {'x' * 33}, https://example.org\n"
    wheel = write_wheel(tmp_path, {"demo/zeros": bytes(101 << 20)}, tag="py3-none-any", metadata=metadata)
    stored = xbuild("repair", wheel, "--allow-pure-python-wheel", "--local-version=a", "-z0").lines[0]
    (found,) = xbuild("inspect", "--json", stored).json
    causes = ["local label", "Private :: Mine", "over 32 characters", "over 100 MiB"]
    assert all(cause in it for cause, it in zip(causes, found["pypi_rejects"], strict=True))


@pytest.mark.parametrize(
    ("name", "method", "cause"),
    [("demo/a\x1b.py", zipfile.ZIP_DEFLATED, "control character"), ("demo/a.py", zipfile.ZIP_BZIP2, "another method")],
)
def test_an_odd_name_or_compression_method_is_refused(shop, name, method, cause):
    wheel = shop.wheel()
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr(name, "pass", method)
    assert cause in shop.xbuild("inspect", wheel, status=1).stderr


@pytest.mark.heavy
def test_a_wheel_above_4_gib_is_repacked_for_pip_and_uv(xbuild, tmp_path, make_venv):
    size, wheel = 4100 << 20, tmp_path / "big-1-py3-none-any.whl"
    small = {
        "big/z.py": "beyond = True\n",
        "big-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: big\nVersion: 1\n",
        "big-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    # Level 0 keeps the packed size, and so the later offsets, above 4 GiB too.
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED, compresslevel=0) as archive:
        with archive.open("big/a.bin", "w", force_zip64=True) as member:
            member.writelines(itertools.repeat(bytes(1 << 20), size >> 20))
        for name, text in small.items():
            archive.writestr(name, text)
        archive.writestr("big-1.dist-info/RECORD", "".join(f"{name},,\n" for name in archive.namelist()))
    (repacked,) = xbuild("repair", wheel, "--allow-pure-python-wheel", "--local-version=a").lines
    wheel.unlink()
    with zipfile.ZipFile(repacked) as archive:
        assert archive.getinfo("big/z.py").header_offset > 1 << 32
    for installer in ("pip", "uv"):
        venv = make_venv().install("--no-cache", repacked, installer=installer)
        assert (venv.site_packages / "big/a.bin").stat().st_size == size
        assert venv.run("from big.z import beyond; print(beyond)") == "True"
        shutil.rmtree(venv.prefix)
    os.unlink(repacked)


def test_a_directory_among_the_scripts_is_refused(xbuild, make_project):
    table = '[[tool.xbuild.files]]\nfrom = "bin"\nscheme = "scripts"\n'
    project = make_project(PLAIN | {"pyproject.toml": HEAD + table, "bin/run": "", "bin/more/helper": ""})
    assert "bin/more/helper would be demo-1.data/scripts/more/helper" in xbuild("wheel", project, status=2).stderr


def test_a_no_break_space_in_a_requirement_is_named(xbuild, make_project):
    project = make_project(PLAIN | {"pyproject.toml": f'{HEAD}dependencies = ["numpy\u00a0>=1"]\n'})
    assert "U+00A0" in xbuild("wheel", project, status=2).stderr


def test_an_extension_module_with_a_chain_of_names_keeps_the_one_that_imports(xbuild, shop, make_project, venv):
    module = shop.extension("", "42", "-Wl,-soname,_core.so.1")
    project = make_project(PLAIN | {"demo/_core.so.1": module.read_bytes()})
    (project / "demo/_core.so").symlink_to("_core.so.1")
    wheel = xbuild.wheel(project)
    assert wheels.payload(wheel) == ["demo/__init__.py", "demo/_core.so"]
    assert venv.install(wheel).run("from demo._core import answer; print(answer)") == "42"


def test_a_lone_link_to_a_library_elsewhere_keeps_its_name(xbuild, shop, make_project):
    project = make_project(PLAIN)
    (project / "demo/libfoo.so").symlink_to(shop.library("libfoo.so.1"))
    assert wheels.payload(xbuild.wheel(project)) == ["demo/__init__.py", "demo/libfoo.so"]


def test_a_wrapper_that_is_named_like_its_library_gets_a_copy_of_it(shop, venv):
    library = shop.library("libfoo.so", WHICH % 42)
    repaired = shop.repair(shop.wheel(shop.link("out/libfoo.so", ANSWER, "-shared", library)))
    shop.tear_down()
    assert stems(repaired) == ["libfoo"] and call(venv.install(repaired), "demo/libfoo.so") == 42


def test_a_name_that_starts_with_origin_leads_where_it_says(shop, xbuild, make_project, make_venv):
    far = shop.link("far/libwhich.so", WHICH % 42, "-shared", "-Wl,-soname,$ORIGIN/far/libwhich.so")
    near, plugin = shop.library("libwhich.so", WHICH % 1), shop.plugin(ANSWER, far, "-Wl,-rpath,$ORIGIN")
    files = {"demo/plugin.so": plugin, "demo/libwhich.so": near, "demo/far/libwhich.so": far}
    built = xbuild.wheel(make_project(PLAIN | {name: path.read_bytes() for name, path in files.items()}))
    assert call(make_venv().install(built)) == 42
    assert call(make_venv().install(shop.repair(built))) == 42


def test_a_name_that_starts_with_origin_still_reaches_another_distribution(shop, venv):
    library = shop.link("libwhich.so", WHICH % 42, "-shared", "-Wl,-soname,$ORIGIN/../other/libwhich.so")
    other = write_wheel(shop.root, {"other/libwhich.so": library}, name="other")
    repaired = shop.repair(shop.wheel(shop.plugin(ANSWER, library)), "--exclude", "libwhich.so")
    assert call(venv.install(repaired, other)) == 42


def test_a_link_that_changes_an_installed_librarys_origin_draws_a_warning(shop):
    package = shop.root / "site/demo"
    shop.link(package / "lib/_core.so", "", "-shared", shop.library("libfoo.so.1"))
    (package / "lib/beside.so").symlink_to("_core.so")
    (package / "_core.so").symlink_to("lib/_core.so")
    (warning,) = shop.report(package)["warnings"]
    assert "demo/lib/_core.so" in warning and "through demo/_core.so" in warning


def test_an_sdists_extended_header_is_not_held_in_memory(xbuild, tmp_path):
    text, sdist = b"Metadata-Version: 2.2\nName: demo\nVersion: 1\n", tmp_path / "demo-1.tar.gz"
    extension, info = tarfile.TarInfo("extension"), tarfile.TarInfo("demo-1/PKG-INFO")
    extension.type, extension.size, info.size = tarfile.XHDTYPE, 200 << 20, len(text)
    with gzip.open(sdist, "wb", compresslevel=1) as stream:
        stream.writelines([extension.tobuf(), bytes(extension.size), info.tobuf(), text.ljust(1536, b"\0")])
    assert measure(xbuild.path, "index", sdist, "-o", tmp_path / "site")[2] < 100 << 20


def test_one_new_symbol_sets_the_tag_among_many_that_the_wheel_provides(shop):
    roots = "canonicalize fmaxmag fminmag fromfp fromfpx getpayload llogb roundeven setpayload setpayloadsig totalorder"
    names = [f"{root}{kind}" for root in [*roots.split(), "ufromfp", "ufromfpx"] for kind in ("", "f", "l")]
    flags = ["-nostdlib", "-fno-builtin"]
    source = "".join(f"void {name}(void); void *use_{name} = {name};" for name in names)
    for missing in names[::4]:
        own = shop.library("libown.so", "".join(f"void {it}(void) {{}}" for it in names if it != missing), *flags)
        (floor,) = shop.report(shop.wheel(shop.plugin(source, own, *flags)))["floor"]
        assert (floor["symbols"], floor["tag"]) == ([missing], "manylinux_2_26_x86_64")
