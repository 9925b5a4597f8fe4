"""Commands that use what has been built: generators of the project's own, and stub generators."""

import re
import shutil

import pytest

from support import calc, installs, pins, wheels
from support.builds import UNOPTIMISED, checked_wheel, rebuilt_wheel, steps_run
from support.docs import code_blocks
from support.frontends import BUILD_SYSTEM
from support.generators import GENERATOR_FILES, GENERATOR_TABLES
from support.odd_projects import table
from support.projects import DEMO_MANIFEST, edit, write_files
from support.sdists import make_sdist, unpack

PYBIND11_HOW_TO, NANOBIND_HOW_TO, MYPY_HOW_TO = code_blocks("how-to.md", "Type stubs")


def test_a_built_generator_decides_the_sources_and_its_extension_is_imported(xbuild, venv, tmp_path):
    project = calc.create(tmp_path / "a calc", GENERATOR_FILES, GENERATOR_TABLES)

    def check(wheel, expected):
        assert calc.answer(venv, wheel) == expected
        assert wheels.read(wheel, "calc/seen.txt").decode() == f"{expected} of 1.0"

    wheel = checked_wheel(xbuild, project)
    check(wheel, 42)
    assert not [name for name in wheels.payload(wheel) if "make-terms" in name]

    edit(project / "terms.txt", "40", "30 20")
    result = xbuild("build", project, "--json")
    assert [name.rpartition("/")[2] for name in calc.labels(result)] == ["term20.c", "term30.c", "left.c"]
    labels = [(step["kind"], step["label"]) for step in result.json["steps"]]
    assert len(labels) == len(set(labels))
    check(rebuilt_wheel(xbuild, project), 52)

    # The generator's shared library changes, and the generator itself does not.
    edit(project / "tools/scale.c", "* 1", "* 2")
    wheel = xbuild.wheel(project)
    check(wheel, 102)
    unpacked = unpack(make_sdist(xbuild, project), tmp_path / "unpacked")
    assert xbuild.wheel(unpacked, "--no-cache").read_bytes() == wheel.read_bytes()

    # Python code does not reach the generator, but does reach the command that imports it.
    edit(project / "calc/__init__.py", "import answer", "import answer as total\nanswer = lambda: -total()")
    assert steps_run(xbuild, project) == ["seen.txt", "the packages for seen.txt"]
    check(xbuild.wheel(project), -102)


def test_a_command_imports_this_build_and_not_the_editable_install(xbuild, venv, tmp_path):
    project = calc.create(tmp_path / "calc", GENERATOR_FILES, GENERATOR_TABLES)
    venv.install(xbuild.wheel(project, "--editable", "--python", venv.python))
    edit(project / "terms.txt", "40", "50")
    xbuild("build", project, "--python", venv.python)
    assert venv.run("import calc; print(open(calc.__path__[0] + '/seen.txt').read())") == "52 of 1.0"
    assert not (project / "calc/seen.txt").exists()


def test_a_failing_generator_stops_what_needs_it_and_is_tried_again(xbuild, tmp_path):
    project = calc.create(tmp_path / "calc", GENERATOR_FILES, GENERATOR_TABLES)
    assert "terms/*.c" in xbuild("build", project, "--dry-run").stdout
    shutil.move(project / "terms.txt", tmp_path)
    result = xbuild("build", project, "--json", "--keep-going", status=1)
    assert calc.labels(result, "failed", "generate") == ["terms"]
    shutil.move(tmp_path / "terms.txt", project)
    assert "seen.txt" in steps_run(xbuild, project)


def test_a_target_cannot_need_the_output_of_a_command_that_uses_it(xbuild, tmp_path):
    project = calc.create(tmp_path / "calc", GENERATOR_FILES, GENERATOR_TABLES)
    xbuild("build", project)

    # The header of the last build is there, so this compiles.
    edit(project / "tools/make_terms.c", "#include <stdio.h>", "#include <stdio.h>\n#include <terms/sum.h>")
    for _ in range(2):
        assert "`make-terms` reads" in xbuild("build", project, status=2).stderr

    edit(project / "pyproject.toml", '"tools/make_terms.c"', '"tools/make_terms.c", "{{ dirs.generated }}/terms/*.c"')
    error = xbuild("configure", project, status=2).stderr
    assert "which needs its output" in error and "pyproject.toml:" in error

    edit(project / "pyproject.toml", 'uses = ["make-terms"]', 'uses = ["make-term"]')
    assert "`make-terms`?" in xbuild("configure", project, status=2).stderr


def test_a_command_reads_a_library_and_what_cmake_installed_from_the_staged_tree(xbuild, cmake_project):
    listing = "{{ dirs.build }}/listing.txt"
    script = 'cd "$0" && find . -type f | sort > "$1"'
    tables = (
        table("library", name="one", sources=["one.c"], dest="demo")
        + table("library", name="unused", sources=["one.c"], dest="demo")
        + table(
            "command", uses=["one", "native"], run=["sh", "-c", script, "{{ dirs.staged }}", listing], outputs=[listing]
        )
        + table("files", **{"from": [listing, "one.c"], "dest": "demo"})
    )
    project = cmake_project("install(FILES one.c DESTINATION demo RENAME installed.c)", files={"one.c": "int one;"})
    write_files(project, {"pyproject.toml": (project / "pyproject.toml").read_text() + "\n" + tables})
    wheel = xbuild.wheel(project)
    staged = {line.removeprefix("./") for line in wheels.read(wheel, "demo/listing.txt").decode().splitlines()}
    assert set(wheels.payload(wheel)) - staged == {"demo/listing.txt", "demo/libunused.so"}
    assert staged - set(wheels.payload(wheel)) == {"demo-1.2.3rc1.dist-info/METADATA"}


def test_a_staged_package_reads_its_version_from_the_metadata(xbuild, tmp_path):
    files = {"about.py.in": "from importlib.metadata import version\nVERSION = version('calc')"}
    project = calc.create(tmp_path / "calc", GENERATOR_FILES | files, GENERATOR_TABLES)
    assert wheels.read(xbuild.wheel(project), "calc/seen.txt") == b"42 of 1.0"
    edit(project / "pyproject.toml", '"1.0"', '"1.1"')
    assert wheels.read(xbuild.wheel(project), "calc/seen.txt") == b"42 of 1.1"


def test_a_files_key_has_to_match_once_the_generator_has_run(xbuild, tmp_path):
    project = calc.create(tmp_path / "calc", GENERATOR_FILES, 'files."term40.c".cflags = ["-O0"]' + GENERATOR_TABLES)
    xbuild("build", project)
    edit(project / "terms.txt", "40", "50")
    for _ in range(2):
        assert "`term40.c` matches no file" in xbuild("build", project, status=2).stderr


PYBIND11_MODULE = """
#include <pybind11/pybind11.h>
PYBIND11_MODULE(_core, m) { m.def("twice", [](int x) { return 2 * x; }, pybind11::arg("x")); }
"""
NANOBIND_MODULE = """
#include <nanobind/nanobind.h>
NB_MODULE(_core, m) { m.def("twice", [](int x) { return 2 * x; }, nanobind::arg("x")); }
"""
PLAIN_MODULE = """
#include <Python.h>
static PyObject *twice(PyObject *self, PyObject *x) { return PyNumber_Add(x, x); }
static PyMethodDef methods[] = {{"twice", twice, METH_O, "twice(x: int) -> int"}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core", 0, -1, methods};
PyMODINIT_FUNC PyInit__core(void) { return PyModule_Create(&definition); }
"""


@pytest.mark.parametrize(
    ("tables", "source"),
    [
        pytest.param(MYPY_HOW_TO, {"native/m.c": PLAIN_MODULE}, id="mypy"),
        pytest.param(PYBIND11_HOW_TO, {"native/m.cc": PYBIND11_MODULE}, id="pybind11", marks=pytest.mark.heavy),
        pytest.param(NANOBIND_HOW_TO, {"native/m.cc": NANOBIND_MODULE}, id="nanobind", marks=pytest.mark.heavy),
    ],
)
def test_the_how_to_ships_stubs(xbuild, make_project, venv, tables, source):
    package = {"demo/__init__.py": "from ._core import twice as twice\n", "demo/py.typed": ""}
    project = make_project({"pyproject.toml": DEMO_MANIFEST + tables} | package | source)
    prefix = installs.tools_env() if "native/m.c" in source else installs.venv("stubgen", pins.STUBGEN)
    venv.install(checked_wheel(xbuild, project, "--python", prefix / "bin/python", env=UNOPTIMISED))
    assert venv.run("import demo; print(demo.twice(21))") == "42"
    stub = (venv.site_packages / "demo/_core.pyi").read_text()
    assert "def twice(x: " in stub and ") -> int:" in stub


@pytest.mark.heavy
def test_the_stub_generator_comes_from_pips_isolated_environment(frontends, make_project, venv):
    build_system = BUILD_SYSTEM.replace('"]', '", "' + '", "'.join(pins.STUBGEN) + '"]')
    manifest = build_system + DEMO_MANIFEST + PYBIND11_HOW_TO
    project = make_project({"pyproject.toml": manifest, "demo/__init__.py": "", "native/m.cc": PYBIND11_MODULE})
    frontends.pip(venv, project, env=UNOPTIMISED)
    assert "def twice(x: " in (venv.site_packages / "demo/_core.pyi").read_text()


@pytest.mark.heavy
def test_each_python_of_a_grid_settles_a_chain_of_globs(xbuild, tmp_path):
    """The first generator writes sources of a second, which writes those of a library."""
    more = "{{ dirs.generated }}/more"
    tables = (
        table("executable", name="print-sum", sources=["tools/print.c", "{{ dirs.generated }}/terms/*.c"], ship=False)
        + table(
            "command",
            uses=["print-sum"],
            run=["sh", "-c", 'print-sum > "$0"/sum$(print-sum | wc -c).c', more],
            outputs=[f"{more}/"],
        )
        + table("library", name="more", sources=[f"{more}/*"])
    )
    source = '#include <stdio.h>\n#include <terms/sum.h>\nint main(void) { printf("char *s = \\"sum %d\\";", SUM); }'
    project = calc.create(tmp_path / "calc", GENERATOR_FILES | {"tools/print.c": source}, GENERATOR_TABLES + tables)
    pythons = ["--python", installs.python("3.8"), "--python", installs.python("3.12")]
    for terms, total in [("40", 40), ("70 80", 150), ("5", 5)]:
        write_files(project, {"terms.txt": terms})
        built = xbuild("wheel", project, *pythons).lines
        assert len(built) == 2
        for wheel in built:
            assert re.findall(rb"sum \d+", wheels.read(tmp_path / wheel, "calc/libmore.so")) == [b"sum %d" % total]
            assert wheels.read(tmp_path / wheel, "calc/seen.txt").startswith(b"%d " % (total + 2))
    assert steps_run(xbuild, project, *pythons) == []
