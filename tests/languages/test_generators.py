"""SWIG, protoc, Cython and commands, in the cases that the fixtures do not reach."""

import pytest

from support import pins, projects, wheels
from support.builds import steps_run

HEAD = '[project]\nname = "demo"\nversion = "1"\n'
ODD_NAME = "a project, é's"


def swig_project(make_project, extension="demo._calc", module="%module calc"):
    return make_project(
        {
            "pyproject.toml": f'{HEAD}[[tool.xbuild.extension]]\nname = "{extension}"\nsources = ["my api/calc.i"]\n',
            "demo/__init__.py": "",
            "my api/calc.i": f'{module}\n%{{\n#include "my limits.h"\n%}}\n%include "my limits.h"\n',
            "my api/my limits.h": "#define LIMIT 1\nstatic int twice(int new) { return 2 * new; }\n",
        },
        ODD_NAME,
    )


def test_swig_wraps_c_on_a_clean_checkout_and_follows_included_headers(xbuild, make_project, make_venv):
    project = swig_project(make_project)
    code = "from demo import calc; print(calc.twice(calc.LIMIT))"
    assert make_venv().install(xbuild.wheel(project)).run(code) == "2"
    projects.edit(project / "my api/my limits.h", "LIMIT 1", "LIMIT 21")
    assert make_venv().install(xbuild.wheel(project)).run(code) == "42"


def test_a_swig_binary_gets_the_underscore_that_its_init_function_has(xbuild, make_project, venv):
    wheel = xbuild.wheel(swig_project(make_project, extension="demo.calc"))
    assert venv.install(wheel).run("from demo import calc, _calc; print(calc.twice(2))") == "4"


def test_the_proxy_finds_a_binary_whose_name_is_not_the_modules(xbuild, make_project, venv):
    wheel = xbuild.wheel(swig_project(make_project, module='%module(docstring="Sums.") other'))
    assert venv.install(wheel).run("from demo import other; print(other.twice(2))") == "4"


def proto_project(make_project, dependencies="[]"):
    table = '[[tool.xbuild.proto]]\nname = "m"\nroot = "proto"\nsources = ["proto/**/*.proto"]\npython = "demo.wire"\n'
    return make_project(
        {
            "pyproject.toml": f"{HEAD}dependencies = {dependencies}\n{table}",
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


def test_cython_makes_cpp_under_the_extensions_full_name(xbuild, make_project, make_venv):
    table = 'name = "demo.deep.count"\nsources = ["native code/counter.pyx"]\ninclude-dirs = ["inc"]'
    project = make_project(
        {
            "pyproject.toml": f"{HEAD}[[tool.xbuild.extension]]\n{table}\n",
            "demo/__init__.py": "",
            "demo/deep/__init__.py": "",
            "inc/start.pxi": "cdef int start = 1\n",
            "native code/local.h": "#define STEP 10\n",
            "native code/counter.pyx": """
                # distutils: language = c++
                from libcpp.vector cimport vector
                include "start.pxi"
                cdef extern from "local.h":
                    int STEP
                cdef class Counter:
                    cdef vector[int] items
                    def add(self):
                        self.items.push_back(STEP)
                        return start + self.items.back()
            """,
        },
        ODD_NAME,
    )
    code = "from demo.deep.count import Counter; print(Counter.__module__, Counter().add())"
    env = {"CXXFLAGS": "-O0"}
    assert make_venv().install(xbuild.wheel(project, env=env)).run(code) == "demo.deep.count 11"
    projects.edit(project / "inc/start.pxi", "1", "2")
    assert make_venv().install(xbuild.wheel(project, env=env)).run(code) == "demo.deep.count 12"


def command_project(make_project, script):
    tables = """
[[tool.xbuild.command]]
run = ["{{ python.executable }}", "gen.py", "{{ dirs.generated }}/table.c", "$(not a shell); 'x'"]
inputs = ["gen.py"]
outputs = ["{{ dirs.generated }}/table.c"]

[[tool.xbuild.library]]
name = "table"
kind = "shared"
dest = "demo"
sources = ["{{ dirs.generated }}/table.c"]
"""
    return make_project({"pyproject.toml": HEAD + tables, "demo/__init__.py": "", "gen.py": script})


def test_a_commands_output_is_compiled_and_its_arguments_meet_no_shell(xbuild, make_project):
    script = """import sys; open(sys.argv[1], "w").write(f'const char *text = "{sys.argv[2]}";')"""
    project = command_project(make_project, script)
    assert b"$(not a shell); 'x'" in wheels.read(xbuild.wheel(project), "demo/libtable.so")
    assert steps_run(xbuild, project) == []


def test_a_command_that_does_not_write_its_output_fails(xbuild, make_project):
    assert "table.c" in xbuild("build", command_project(make_project, "pass"), status=1).stderr
