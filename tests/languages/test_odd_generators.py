"""SWIG, protoc, Cython, commands and CMake never give a stale result, however files are named, saved or hidden."""

import json
import os
import re
import shutil
import textwrap

import pytest

from support import installs, wheels
from support.builds import QUICKLY, steps_run
from support.commands import run
from support.projects import edit, write_files

HEAD = '[project]\nname = "demo"\nversion = "1"\n'
ODD = "a  b,c'é#(x)\":$$y"
# CMake cannot write a double quote or a dollar sign into its own scripts.
ODD_FOR_CMAKE = "a b,c'é&(x)"


def from_windows(text):
    return textwrap.dedent(text).lstrip("\n").replace("\n", "\r\n").encode("utf-8-sig")


def table(kind, /, **keys):
    lines = [f"{key.replace('_', '-')} = {json.dumps(value)}\n" for key, value in keys.items()]
    return f"[[tool.xbuild.{kind}]]\n" + "".join(lines)


class Demo:
    """A project with an odd name, whose build directory is outside it and has one too."""

    def __init__(self, xbuild, tables, files, odd=ODD):
        files = {"pyproject.toml": HEAD + tables, "demo/__init__.py": ""} | files
        self.xbuild, self.root = xbuild, write_files(xbuild.cwd / f"project {odd}", files)
        self.flags = ["--build-dir", xbuild.cwd / f"build {odd}"]

    def value(self, code):
        """Builds the wheel, and returns what `code` prints with it."""
        self.wheel = self.xbuild.wheel(self.root, *self.flags, env=QUICKLY)
        shutil.rmtree(self.xbuild.cwd / "unpacked", ignore_errors=True)
        unpacked = wheels.unpack(self.wheel, self.xbuild.cwd / "unpacked")
        return run(installs.build_env() / "bin/python", "-c", code, cwd=unpacked).stdout.strip()

    def steps_run(self):
        return steps_run(self.xbuild, self.root, *self.flags, env=QUICKLY)


def test_swig_follows_included_inserted_and_shadowing_files(xbuild):
    late = ODD.replace('"', "")
    files = {
        f"api {ODD_FOR_CMAKE}/é, 'calc'.i": from_windows("""
            %module calc
            %include "outer.i"
            %pythoncode "more.py"
        """),
        f"api {ODD_FOR_CMAKE}/inner.i": "#define INNER 10\n",
        f"{late}/outer.i": from_windows('#define OUTER 1\n%include "inner.i"\n'),
        f"{late}/more.py": "MORE = 100\n",
    }
    extension = table("extension", name="demo._calc", sources=["api*/*calc*.i"], include_dirs=["early", late])
    demo = Demo(xbuild, extension, files | {"early/unused.i": ""})
    code = "from demo import calc; print(calc.OUTER + calc.INNER + calc.MORE)"
    assert demo.value(code) == "111" and demo.steps_run() == []
    edit(demo.root / f"{late}/more.py", "100", "200")
    assert demo.value(code) == "211"
    edit(demo.root / f"{late}/outer.i", "OUTER 1", "OUTER 2")
    assert demo.value(code) == "212"
    write_files(demo.root, {f"{late}/inner.i": "#define INNER 20\n"})
    assert demo.value(code) == "222"
    write_files(demo.root, {"early/outer.i": "#define OUTER 3\n#define INNER 30\n"})
    assert demo.value(code) == "233"


def test_protoc_follows_imported_and_shadowing_files(xbuild):
    root = ODD.replace(":", "")
    files = {
        f"{root}/a.proto": from_windows("""
            syntax = "proto2";
            import "b.proto";
            import "google/protobuf/empty.proto";
            message A { optional B b = 1; optional google.protobuf.Empty empty = 2; }
        """),
        f"{root}/b.proto": 'syntax = "proto2"; message B { optional int32 x = 1 [default = 1]; }',
        f"{root}/é, c.proto": 'syntax = "proto2"; import "b.proto"; message C { optional B b = 1; }',
    }
    demo = Demo(xbuild, table("proto", root=root, sources=[f"{root}/*.proto"], python="demo"), files)
    code = "from demo.a_pb2 import A; print(A().b.x, __import__('demo.é, c_pb2', fromlist='C').C().b.x)"
    assert demo.value(code) == "1 1" and demo.steps_run() == []
    edit(demo.root / root / "b.proto", "default = 1", "default = 2")
    assert len(demo.steps_run()) == 3 and demo.value(code) == "2 2"
    write_files(demo.root, {f"{root}/google/protobuf/empty.proto": 'syntax = "proto2";'})
    assert '"google.protobuf.Empty" is not defined' in xbuild("build", demo.root, *demo.flags, status=1).stderr


@pytest.mark.parametrize(
    ("tables", "file", "status", "cause"),
    [
        (table("proto", root="a:b", sources=["a:b/*"], python="demo"), "a:b/a.proto", 2, "splits paths at a colon"),
        (table("proto", sources=["*.proto"], python="demo"), "it's.proto", 2, "does not escape the quote"),
        (table("extension", name="demo._a", sources=["*/a.i"]), 'a"b/a.i', 1, "because of the double quote"),
    ],
    ids=["protoc's root", "protoc's source", "swig"],
)
def test_a_name_that_the_tool_cannot_take_is_explained(xbuild, tables, file, status, cause):
    demo = Demo(xbuild, tables, {file: "%module a"})
    assert cause in xbuild("build", demo.root, status=status).stderr


def test_cython_follows_every_kind_of_cimport_and_include(xbuild):
    files = {
        "demo/calc.pyx": from_windows("""
            from . cimport near
            from demo cimport far
            include "é, x.pxi"
            total = near.VALUE + far.VALUE + included
        """),
        "demo/near.pxd": from_windows("cdef enum:\n    VALUE = 1\n"),
        "demo/far.pxd": "cdef enum:\n    VALUE = 10\n",
        f"{ODD}/é, x.pxi": from_windows("included = 100\n"),
    }
    demo = Demo(xbuild, table("extension", name="demo.calc", sources=["demo/calc.pyx"], include_dirs=[ODD]), files)
    code = "from demo.calc import total; print(total)"
    assert demo.value(code) == "111" and demo.steps_run() == []
    for name in ["demo/near.pxd", "demo/far.pxd", f"{ODD}/é, x.pxi"]:
        edit(demo.root / name, "= 1", "= 2")
        assert f"{name} changed" in why_stale(demo)
        edit(demo.root / name, "= 2", "= 1")
    edit(demo.root / "demo/near.pxd", "= 1", "= 2")
    assert demo.value(code) == "112"


def why_stale(demo):
    steps = demo.xbuild("build", demo.root, *demo.flags, "--dry-run", "--json", env=QUICKLY).json["steps"]
    return [step["reason"] for step in steps if step["outcome"] != "fresh"]


def test_cython_sees_a_file_that_hides_another(xbuild):
    files = {
        "native/deep/__init__.py": "",
        "native/deep/calc.pyx": 'cimport libc.limits, values, other.names\ninclude "x.pxi"\n',
        "late/values/__init__.pxd": "",
        "late/other/names.pxd": "",
        "late/x.pxi": "",
    }
    extension = table("extension", name="demo.calc", sources=["native/deep/calc.pyx"], include_dirs=["late"])
    demo = Demo(xbuild, extension, files)
    assert demo.steps_run() != [] and why_stale(demo) == []
    for shadow in ["values.pxd", "late/libc/limits.pxd", "native/other/names.pxd", "native/deep/x.pxi"]:
        write_files(demo.root, {shadow: ""})
        assert why_stale(demo) != [], shadow
        (demo.root / shadow).unlink()
    assert why_stale(demo) == []


def test_a_command_follows_the_files_that_it_names_even_those_of_other_commands(xbuild):
    first, second = (f"{{{{ dirs.generated }}}}/{name}" for name in (f"{ODD}.txt", "value.py"))
    tables = (
        table("command", run=["cp", first, second], outputs=[second])
        + table("command", run=["dd", f"if={ODD}/in", f"of={first}", "status=none"], outputs=[first])
        + table("files", **{"from": second, "dest": "demo"})
    )
    demo = Demo(xbuild, tables, {f"{ODD}/in": "print(1)"})
    assert demo.value("import demo.value") == "1" and demo.steps_run() == []
    edit(demo.root / ODD / "in", "1", "2")
    assert demo.value("import demo.value") == "2"


def cmake_demo(xbuild, rules, files, odd=ODD_FOR_CMAKE):
    rules = f"cmake_minimum_required(VERSION 3.18)\nproject(demo C)\n{textwrap.dedent(rules)}"
    files = {"native/CMakeLists.txt": from_windows(rules)} | files
    return Demo(xbuild, table("cmake", source="native", dest="demo"), files, odd)


CALL = "import ctypes; print(ctypes.CDLL('demo/libdemo.so').answer())"


def test_cmake_follows_a_header_outside_its_source_directory(xbuild):
    rules = f"""
        add_library(demo SHARED "é, 'a'.c")
        target_include_directories(demo PRIVATE "../include {ODD_FOR_CMAKE}")
        install(TARGETS demo DESTINATION .)
    """
    header = f"include {ODD_FOR_CMAKE}/value.h"
    source = from_windows("#include <value.h>\nint answer(void) { return VALUE; }\n")
    demo = cmake_demo(xbuild, rules, {"native/é, 'a'.c": source, header: from_windows("#define VALUE 1\n")})
    assert demo.value(CALL) == "1" and demo.steps_run() == []
    edit(demo.root / header, "1", "2")
    assert demo.value(CALL) == "2"


def test_what_cmake_copies_into_its_build_tree_follows_the_original(xbuild):
    rules = """
        file(COPY extra value.h DESTINATION .)
        add_library(demo SHARED a.c)
        target_include_directories(demo PRIVATE ${CMAKE_BINARY_DIR})
        install(TARGETS demo DESTINATION .)
        install(DIRECTORY ${CMAKE_BINARY_DIR}/extra DESTINATION .)
        install(FILES a.c DESTINATION ${SKBUILD_NULL_DIR})
    """
    files = {
        "native/a.c": "#include <value.h>\nint answer(void) { return VALUE; }",
        "native/value.h": "#define VALUE 1",
    }
    files |= {"native/extra/__init__.py": "", "native/extra/old.py": ""}
    demo = cmake_demo(xbuild, rules, files, "plain")
    assert demo.value(CALL) == "1"
    (demo.root / "native/extra/old.py").rename(demo.root / "native/extra/new.py")
    assert demo.value(CALL) == "1"
    shipped = ["demo/__init__.py", "demo/extra/__init__.py", "demo/extra/new.py", "demo/libdemo.so"]
    assert wheels.payload(demo.wheel) == shipped
    edit(demo.root / "native/value.h", "1", "2")
    os.utime(demo.root / "native/value.h", (1e9, 1e9))
    assert demo.value(CALL) == "2"


@pytest.mark.parametrize("target", ["nowhere", "link.c"], ids=["dangling", "loop"])
@pytest.mark.parametrize(
    "tables",
    [
        table("library", name="a", kind="shared", dest="demo", sources=["data/*.c"]),
        table("files", **{"from": "data", "dest": "demo"}),
        table("files", **{"from": "data/*", "dest": "demo"}),
        '[tool.xbuild]\npackages = ["data"]\n',
    ],
    ids=["sources", "directory", "glob", "package"],
)
def test_a_broken_link_is_named_with_its_cause(xbuild, tables, target):
    demo = Demo(xbuild, tables, {"data/a.c": "int a;"})
    (demo.root / "data/link.c").symlink_to(target)
    result = xbuild("wheel", demo.root, status=None)
    assert result.returncode in (1, 2) and "data/link.c" in result.stderr
    assert re.search("symbolic link|No such file", result.stderr)
    assert not list(demo.root.glob("dist/*"))
