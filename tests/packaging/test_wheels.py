"""What a wheel holds, under which names, and in what kind of archive."""

import csv
import zipfile

from support import wheels
from support.projects import DEMO_FILES, DEMO_MANIFEST, write_files
from support.repairs import record_hash


def test_built_and_repaired_archives_hold_only_what_pypi_accepts(xbuild, harness, make_project):
    project = make_project(DEMO_FILES | {"demo/sub/data, é.txt": "text"})
    (project / "demo/empty").mkdir()
    foreign = harness.wheel(harness.plugin(), files={"demo/": ""})
    with zipfile.ZipFile(foreign, "a") as archive:
        archive.comment = b"a comment"
    for wheel in (xbuild.wheel(project), harness.repair(foreign)):
        with zipfile.ZipFile(wheel) as archive:
            infos, names = archive.infolist(), archive.namelist()
            rows = list(csv.reader(archive.read(names[-1]).decode().splitlines()))
            files = [[name, record_hash(data := archive.read(name)), str(len(data))] for name in names[:-1]]
        assert rows == [*files, [names[-1], "", ""]] and len(set(names)) == len(names)
        kinds = {(it.is_dir(), it.flag_bits & 0x08, it.comment, it.compress_type) for it in infos}
        assert kinds == {(False, 0, b"", zipfile.ZIP_DEFLATED)}
        assert infos[0].header_offset == 0 and wheel.read_bytes()[-22:].startswith(b"PK\x05\x06")


def test_a_directory_among_the_scripts_is_refused(xbuild, make_project):
    table = '[[tool.xbuild.files]]\nfrom = "bin"\nscheme = "scripts"\n'
    project = make_project(DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + table, "bin/run": "", "bin/more/helper": ""})
    assert "bin/more/helper would be demo-1.data/scripts/more/helper" in xbuild("wheel", project, status=2).stderr


def test_an_extension_module_with_a_chain_of_names_keeps_the_one_that_imports(xbuild, harness, make_project, venv):
    module = harness.extension("", "42", "-Wl,-soname,_core.so.1")
    project = make_project(DEMO_FILES | {"demo/_core.so.1": module.read_bytes()})
    (project / "demo/_core.so").symlink_to("_core.so.1")
    wheel = xbuild.wheel(project)
    assert wheels.payload(wheel) == ["demo/__init__.py", "demo/_core.so"]
    assert venv.install(wheel).run("from demo._core import answer; print(answer)") == "42"


def test_a_lone_link_to_a_library_elsewhere_keeps_its_name(xbuild, harness, make_project):
    project = make_project(DEMO_FILES)
    (project / "demo/libfoo.so").symlink_to(harness.library("libfoo.so.1"))
    assert wheels.payload(xbuild.wheel(project)) == ["demo/__init__.py", "demo/libfoo.so"]


def test_a_wheel_without_native_code_is_pure(xbuild, tmp_path):
    files = {"pyproject.toml": 'project = { name = "My.Pure", version = "1+abc" }', "src/my_pure/__init__.py": ""}
    wheel = xbuild.wheel(write_files(tmp_path / "pure", files), "--local-version=Extra_1", "--build-number=7")
    assert wheel.name == "my_pure-1+abc.extra.1-7-py3-none-any.whl"
    assert wheels.metadata(wheel, "WHEEL")["Root-Is-Purelib"] == "true"
