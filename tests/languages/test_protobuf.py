"""protoc: generated Python modules, version checks, and what regenerates them."""

import ast

import pytest

from support import calc, pins, projects, wheels
from support.builds import UNOPTIMISED, steps_run
from support.odd_projects import ODD, ODD_NAME, OddProject, from_windows, table
from support.projects import DEMO_MANIFEST, edit, write_files


def proto_project(make_project, dependencies="[]"):
    table = '[[tool.xbuild.proto]]\nname = "m"\nroot = "proto"\nsources = ["proto/**/*.proto"]\npython = "demo.wire"\n'
    return make_project(
        {
            "pyproject.toml": f"{DEMO_MANIFEST}dependencies = {dependencies}\n{table}",
            "demo/__init__.py": "",
            "proto/a.proto": 'syntax = "proto3"; message A { int32 x = 1; }',
            "proto/sub/my-b.proto": 'syntax = "proto3"; import public "a.proto"; message B { A a = 1; }',
            "proto/c.proto": """
                syntax = "proto3";
                import "sub/my-b.proto";
                import "google/protobuf/duration.proto";
                message C { B b = 1; A a = 2; google.protobuf.Duration wait = 3; }
            """,
        },
        ODD_NAME,
    )


def test_generated_python_modules_import_each_other_inside_their_package(xbuild, make_project, venv):
    wheel = xbuild.wheel(proto_project(make_project))
    code = """
        import pickle
        from demo.wire.c_pb2 import C
        from demo.wire.sub.my_b_pb2 import A
        message = pickle.loads(pickle.dumps(C(b={"a": A(x=7)}, wait={"seconds": 2})))
        print(message.b.a.x, message.wait.seconds)
    """
    assert venv.install(wheel, pins.PROTOBUF).run(code) == "7 2"
    stub = wheels.read(wheel, "demo/wire/c_pb2.pyi").decode()
    assert "from demo.wire.sub import my_b_pb2" in stub and "from demo.wire import a_pb2" in stub


def test_an_imported_proto_regenerates_what_imports_it(xbuild, make_project):
    project = proto_project(make_project)
    xbuild("build", project)
    assert steps_run(xbuild, project) == []
    projects.edit(project / "proto/a.proto", "message A", "message Renamed")
    assert '"A" is not defined' in xbuild("build", project, status=1).stderr


@pytest.mark.parametrize(("protoc", "requirement"), [("3.12.4", "protobuf>=4"), ("27.1", "protobuf<5")])
def test_protoc_is_checked_against_the_declared_runtime(xbuild, make_project, tmp_path, protoc, requirement):
    script = f'#!/bin/sh\n[ "$1" = --version ] && echo libprotoc {protoc} || exec protoc "$@"\n'
    (tmp_path / "other-protoc").write_text(script)
    (tmp_path / "other-protoc").chmod(0o755)
    project = proto_project(make_project, f'["{requirement}"]')
    result = xbuild("wheel", project, env={"PROTOC": tmp_path / "other-protoc"}, status=None)
    assert result.returncode != 0 and protoc in result.stderr and requirement in result.stderr


def test_protoc_is_checked_against_the_library(xbuild, copy_fixture, tmp_path):
    (tmp_path / "other-protoc").write_text("#!/bin/sh\necho libprotoc 27.1\n")
    (tmp_path / "other-protoc").chmod(0o755)
    result = xbuild("build", copy_fixture("minitensor"), env={"PROTOC": tmp_path / "other-protoc"}, status=1)
    assert "27.1" in result.stderr and "libprotobuf" in result.stderr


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
    demo = OddProject(xbuild, table("proto", root=root, sources=[f"{root}/*.proto"], python="demo"), files)
    code = "from demo.a_pb2 import A; print(A().b.x, __import__('demo.é, c_pb2', fromlist='C').C().b.x)"
    assert demo.value(code) == "1 1" and demo.steps_run() == []
    edit(demo.root / root / "b.proto", "default = 1", "default = 2")
    assert len(demo.steps_run()) == 3 and demo.value(code) == "2 2"
    write_files(demo.root, {f"{root}/google/protobuf/empty.proto": 'syntax = "proto2";'})
    assert '"google.protobuf.Empty" is not defined' in xbuild("build", demo.root, *demo.flags, status=1).stderr


@pytest.mark.parametrize("package", ["demo.wire", ""])
def test_a_directory_may_be_named_like_a_keyword(xbuild, make_project, venv, package):
    files = {
        "pyproject.toml": DEMO_MANIFEST + table("proto", root="proto", sources=["proto/**/*.proto"], python=package),
        "demo/__init__.py": "",
        "proto/lambda/a.proto": 'syntax = "proto3"; message A { int32 x = 1; }',
        "proto/lambda/b.proto": 'syntax = "proto3"; import public "lambda/a.proto"; message B { A a = 1; }',
        "proto/c.proto": 'syntax = "proto3"; import "lambda/b.proto"; message C { A a = 1; B b = 2; }',
    }
    wheel = xbuild.wheel(make_project(files))
    prefix = package and f"{package}."
    code = f"""
        import importlib, pickle
        from {prefix}c_pb2 import C
        b_pb2 = importlib.import_module("{prefix}lambda.b_pb2")
        print(pickle.loads(pickle.dumps(C(b=b_pb2.B(a=b_pb2.A(x=7))).b)).a.x)
    """
    assert venv.install(wheel, pins.PROTOBUF).run(code) == "7"
    stubs = [name for name in wheels.members(wheel) if name.endswith(".pyi")]
    assert len([ast.parse(wheels.read(wheel, name)) for name in stubs]) == 3


def test_two_extensions_share_the_code_of_one_table(xbuild, make_project, venv):
    source = """
        #include "outer.pb.h"
        extern "C" int left() { Outer outer; outer.mutable_inner()->set_x(NUMBER); return outer.inner().x(); }
        extern "C" int right() { return Outer::descriptor()->field_count(); }
    """
    tables = [
        table("proto", name="inner", sources=["inner.proto"], cpp=""),
        table("proto", name="outer", sources=["outer.proto"], cpp=""),
        table("library", name="helper", kind="static", sources=["second.cc"], uses=["outer", "inner"]),
        table("extension", name="demo.first._core", sources=["module.c", "first.cc"], uses=["outer", "inner"]),
        'cxxflags = ["-fvisibility=hidden"]\n',
        table("extension", name="demo.second._core", sources=["module.c"], uses=["helper"]),
    ]
    files = {
        "pyproject.toml": DEMO_MANIFEST + "".join(tables),
        "demo/__init__.py": "",
        "inner.proto": 'syntax = "proto3"; message Inner { int32 x = 1; }',
        "outer.proto": 'syntax = "proto3"; import "inner.proto"; message Outer { Inner inner = 1; }',
        "module.c": calc.MODULE,
        "first.cc": source.replace("NUMBER", "10"),
        "second.cc": source.replace("NUMBER", "20"),
    }
    wheel = xbuild.wheel(make_project(files), env=UNOPTIMISED)
    code = "import demo.second._core as b, demo.first._core as a; print(a.answer(), b.answer())"
    assert venv.install(wheel).run(code) == "11 21"
    assert "demo/first/libdemo_protos.so" in wheels.members(wheel)
