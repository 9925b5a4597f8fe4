"""protoc with several roots, and gRPC's services in Python and C++."""

import shutil

import pytest

from support import installs, pins, sdists, wheels
from support.builds import UNOPTIMISED, checked_wheel, steps_run
from support.commands import run
from support.odd_projects import ODD_NAME
from support.projects import DEMO_FILES, DEMO_MANIFEST, commit_all, edit
from support.toolchains import script

MANIFEST = f"""{DEMO_MANIFEST}dependencies = ["protobuf>=4.21", "grpcio"]
[[tool.xbuild.proto]]
name = "api"
root = ["api", "common"]
sources = ["api/**/*.proto"]
python = "demo.api"
[[tool.xbuild.proto]]
name = "common"
root = "common"
sources = ["common/*.proto"]
python = "demo.common"
"""
FILES = DEMO_FILES | {
    "pyproject.toml": MANIFEST,
    "common/number.proto": 'syntax = "proto3"; message Number { int32 value = 1; }',
    "api/v/1/my-calc.proto": """
        syntax = "proto3";
        import "number.proto";
        message Pair { Number a = 1; Number b = 2; }
        service Calc { rpc Add(Pair) returns (Number); }
    """,
}
SERVER = """
    #include <grpcpp/grpcpp.h>
    #include "wire/v/1/my-calc.grpc.pb.h"

    struct Adder : Calc::Service {
        grpc::Status Add(grpc::ServerContext *, const Pair *pair, Number *sum) override {
            sum->set_value(pair->a().value() + pair->b().value());
            return grpc::Status::OK;
        }
    };

    int main() {
        Adder adder;
        int port = 0;
        grpc::ServerBuilder builder;
        builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
        auto server = builder.RegisterService(&adder).BuildAndStart();
        printf("%d\\n", port);
        fflush(stdout);
        getchar();
        server->Shutdown();
    }
"""
CLIENT = """
import grpc
from importlib import import_module
calc, services = (import_module(f"demo.api.v.1.my_calc_{end}") for end in ("pb2", "pb2_grpc"))
def add(port):
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        return services.CalcStub(channel).Add(calc.Pair(a={"value": 40}, b={"value": 2}), timeout=60).value
"""


def with_services(make_project):
    project = make_project(FILES, ODD_NAME)
    edit(project / "pyproject.toml", 'name = "api"', 'name = "api"\ngrpc = true')
    return project


def test_a_file_cannot_be_imported_by_a_second_name(xbuild, make_project):
    project = make_project(FILES)
    edit(project / "pyproject.toml", 'root = "common"', 'root = [".", "common"]')
    error = xbuild("configure", project, status=2).stderr
    assert "as `number.proto`, but its code is generated as `common/number.proto`" in error

    edit(project / "pyproject.toml", '[".", "common"]', '["common", "."]')
    xbuild("configure", project)


def test_a_file_with_no_module_and_two_of_one_name_get_warnings(xbuild, make_project):
    project = make_project(FILES | {"api/number.proto": 'syntax = "proto3"; message Number {}'})
    assert "api/number.proto and common/number.proto are both `number.proto`" in xbuild("configure", project).stderr
    edit(project / "pyproject.toml", "api/**/", "api/v/**/")
    assert "imports api/number.proto, for which no `proto` table generates" in xbuild("configure", project).stderr


def test_imports_are_found_in_every_root(xbuild, make_project, venv):
    outside = """
        syntax = "proto3";
        import "number.proto";
        import "acme/unit.proto";
        message Measure { Number number = 1; acme.Unit unit = 2; }
    """
    files = {
        "api/measure.proto": outside,
        "vendor/acme/unit.proto": 'syntax = "proto3"; package acme; message Unit { string name = 1; }',
        "vendor/.gitignore": "*",
    }
    project = make_project(FILES | files, ODD_NAME)
    edit(project / "pyproject.toml", '"common"]', '"common", "vendor"]')
    commit_all(project)
    wheel = checked_wheel(xbuild, project)
    assert not [name for name in wheels.members(wheel) if "unit" in name]
    assert "vendor/acme/unit.proto" in sdists.names(sdists.make_sdist(xbuild, project))

    # The code of a file that is only imported comes from another distribution.
    venv.install("--no-deps", wheel, pins.PROTOBUF)
    run("protoc", "-Ivendor", f"--python_out={venv.site_packages}", "acme/unit.proto", cwd=project)
    code = """
        from demo.api.measure_pb2 import Measure
        from demo.common.number_pb2 import Number
        measure = Measure(number=Number(value=3), unit={"name": "m"})
        print(measure.number.value, measure.unit.name)
    """
    assert venv.run(code) == "3 m"

    edit(project / "vendor/acme/unit.proto", "name", "title")
    assert [label for label in steps_run(xbuild, project) if "measure" not in label] == []
    edit(project / "vendor/acme/unit.proto", "Unit", "Renamed")
    assert '"acme.Unit" is not defined' in xbuild("build", project, status=1).stderr


@pytest.mark.parametrize(
    ("key", "plugin"), [('"python"', "grpc_python_plugin"), ('"cpp"\ncpp = ""', "grpc_cpp_plugin")]
)
def test_a_missing_plugin_is_named_with_its_remedy(xbuild, make_project, tmp_path, build_python, key, plugin):
    project = with_services(make_project)
    edit(project / "pyproject.toml", "grpc = true", f"grpc = {key}")
    (tmp_path / "bin").mkdir()
    for program in ("protoc", "cc", "c++"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    error = xbuild("configure", project, "--python", build_python, env={"PATH": tmp_path / "bin"}, status=1).stderr
    assert plugin in error and plugin.upper() in error and "protobuf-compiler-grpc" in error


@pytest.mark.heavy
def test_a_python_client_calls_a_cxx_server(xbuild, make_project, venv, tmp_path):
    installs.debian(["libgrpc++-dev", "protobuf-compiler-grpc"])
    project = with_services(make_project)
    (project / "server.cc").write_text(SERVER)
    edit(project / "pyproject.toml", "python =", 'cpp = "wire"\npython =')
    with open(project / "pyproject.toml", "a") as manifest:
        manifest.write(
            '[[tool.xbuild.executable]]\nname = "server"\nsources = ["server.cc"]\nuses = ["api", "common"]\n'
        )
    venv.install(checked_wheel(xbuild, project, env=UNOPTIMISED), pins.PROTOBUF, pins.GRPCIO)
    code = """
import demo, subprocess
with subprocess.Popen([demo.__path__[0] + "/server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
    print(add(int(server.stdout.readline())))
"""
    assert venv.run(CLIENT + code) == "42"

    for text in ("", "# edited\n"):
        plugin = script(tmp_path / "plugin", f"{text}exec grpc_cpp_plugin")
        (label,) = steps_run(xbuild, project, env=UNOPTIMISED | {"GRPC_CPP_PLUGIN": plugin})
        assert "grpc-cpp" in label


@pytest.mark.heavy
def test_grpcio_tools_generates_services_for_its_own_grpcio(xbuild, make_project, venv):
    python = installs.venv("grpcio-tools", [pins.GRPCIO_TOOLS]) / "bin/python"
    project = with_services(make_project)
    edit(project / "pyproject.toml", '"grpcio"', '"grpcio<1.60"')
    assert pins.GRPCIO.replace("==", ">=") in xbuild("wheel", project, "--python", python, status=2).stderr

    edit(project / "pyproject.toml", "grpcio<1.60", pins.GRPCIO)
    venv.install(checked_wheel(xbuild, project, "--python", python), pins.PROTOBUF)
    (project / "api/extra.v2.proto").write_text('syntax = "proto3";')
    assert "because of the dot" in xbuild("wheel", project, "--python", python, status=2).stderr
    code = """
from concurrent.futures import ThreadPoolExecutor
from demo.common.number_pb2 import Number
class Adder(services.CalcServicer):
    def Add(self, pair, context):
        return Number(value=pair.a.value + pair.b.value)
server = grpc.server(ThreadPoolExecutor(1))
services.add_CalcServicer_to_server(Adder(), server)
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(add(port))
server.stop(None).wait()
"""
    assert venv.run(CLIENT + code) == "42"
