"""`xbuild init` on scripts that write files: the manifest generates them, and needs none of the script's leftovers."""

import pytest

from support import installs, pins, wheels
from support.builds import UNOPTIMISED
from support.conversions import convert, module
from support.projects import commit_all, edit, git, snapshot, write_files

WRITER = {
    "setup.py": """
        import os, shutil, subprocess, sys
        from setuptools import Extension, setup
        from setuptools.command.build_py import build_py

        def write(path, text):
            with open(path, "w") as file:
                file.write(text)

        class WithFacts(build_py):
            def run(self):
                super().run()
                write(os.path.join(self.build_lib, "demo/facts.py"), f"VERSION = '{VERSION}'\\nSCALE = '1.5'\\n")

        VERSION = "1.5"
        write("include/config.h", "#ifndef CONFIG_H\\n#define CONFIG_H\\n#define TEN 10\\n#define EMPTY\\n#endif\\n")
        write("src/grid.tmp", '#include "grid.h"\\nint grid[1][2] = {{0, SEVEN}};\\n')
        os.rename("src/grid.tmp", "src/grid.c")
        subprocess.check_call([sys.executable, "gen.py", "table.txt", "--output=src/table.tmp"])
        os.replace("src/table.tmp", "src/table.c")
        shutil.copy("include/posix.h", "include/system.h")
        write("demo.pth", "import sys; sys.demo = 'hooked'\\n")
        write("unused.log", "")
        sources = ["src/core.c", "src/grid.c", "src/table.c"]
        setup(
            name="demo", version=VERSION, packages=["demo"], package_data={"demo": ["../demo.pth", "../plain.pth"]},
            ext_modules=[Extension("demo._core", sources, include_dirs=["include"])], cmdclass={"build_py": WithFacts},
        )
    """,
    "gen.py": """
        import sys
        open(sys.argv[2].partition("=")[2], "w").write(f"int table = {open(sys.argv[1]).read()};")
    """,
    "table.txt": "20",
    "plain.pth": "# nothing\n",
    "demo/__init__.py": "",
    "include/posix.h": "static const int five = 5;\n",
    "src/grid.h": "#define SEVEN 7\n",
    "src/core.c": '#include "config.h"\n#include <system.h>\nextern int grid[1][2], table;\n'
    + module("_core", "TEN EMPTY + grid[0][1] + table + five"),
}


def test_what_the_script_writes_is_generated_by_the_manifest(xbuild, make_project, venv):
    project = make_project(WRITER)
    tool, notes = convert(xbuild, project)
    templates = {"grid.c.in", "demo.pth.in", "facts.py.in"}
    assert set(snapshot(project)) == {*WRITER, "pyproject.toml", *templates} - {"setup.py"}
    assert tool["header"] == [{"path": "config.h", "defines": {"TEN": "10", "EMPTY": ""}}]
    assert len(notes) == 3 and all(note.startswith("stale: setup.py wrote") for note in notes)

    wheel = xbuild.wheel(project)
    assert [name for name in wheels.payload(wheel) if name.endswith(".pth")] == ["demo.pth", "plain.pth"]
    code = "import sys; from demo import _core, facts; print(_core.answer, facts.VERSION, facts.SCALE, sys.demo)"
    assert venv.install(wheel).run(code) == "42 1.5 1.5 hooked"

    write_files(project, {"table.txt": "120", "include/posix.h": "static const int five = 1005;\n"})
    edit(project / "pyproject.toml", 'version = "1.5"', 'version = "1.6"')
    assert venv.install(xbuild.wheel(project)).run(code) == "1142 1.6 1.5 hooked"


@pytest.mark.parametrize("leftover", ["#define ANSWER 42\n", "#define ANSWER 0 /* by hand */\n"], ids=["same", "other"])
def test_an_earlier_runs_header_stays_and_the_user_is_asked_to_delete_it(xbuild, make_project, leftover):
    script = """
        from setuptools import Extension, setup
        with open("config.h", "w") as file:
            file.write("#define ANSWER 42\\n")
        setup(name="demo", version="1", ext_modules=[Extension("a", ["a.c"])])
    """
    source = '#include "config.h"\n' + module("a", "ANSWER")
    project = make_project({"setup.py": script, "a.c": source, "config.h": leftover})
    _, notes = convert(xbuild, project)
    assert (project / "config.h").read_text() == leftover
    severity = "wrong" if "by hand" in leftover else "stale"
    assert notes == [
        f"{severity}: config.h is left from an earlier build, and would hide the generated file: delete it"
    ]


SINGA_LIKE = {
    "setup.py": """
        import os, shutil, subprocess
        from setuptools import Extension, setup
        from setuptools.command.build_ext import build_ext

        wrap = Extension("demo._wrap", [])

        class FillsIn(build_ext):
            def finalize_options(self):
                self.swig_cpp = True
                super().finalize_options()
                self.swig_opts = ["-outdir", f"{self.build_lib}/demo/"]

            def build_extensions(self):
                subprocess.run("protoc --proto_path=src/proto --cpp_out=src/proto src/proto/core.proto", shell=True)
                os.makedirs("include/demo/proto")
                shutil.copyfile("src/proto/core.pb.h", "include/demo/proto/core.pb.h")
                with open("src/api/config.i", "w") as file:
                    file.write("#define USE_PYTHON 1\\n")
                wrap.sources = ["src/size.cc", "src/proto/core.pb.cc", "src/api/wrap.i"]
                wrap.include_dirs = ["include", "/usr/include"]
                wrap.libraries = ["protobuf"]
                wrap.extra_compile_args = {"gcc": ["-std=c++14", "-g"]}
                compile_file = self.compiler._compile
                self.compiler._compile = lambda a, b, c, d, flags, e: compile_file(a, b, c, d, flags["gcc"], e)
                super().build_extensions()

        subprocess.check_call(["protoc", "-I", "src/proto", "--python_out", "python/demo", "core.proto"])
        setup(
            name="demo", version="1", packages=["demo"], package_dir={"": "python"}, ext_modules=[wrap],
            cmdclass={"build_ext": FillsIn},
        )
    """,
    "CMakeLists.txt": "message(FATAL_ERROR unused)\n",
    "python/demo/__init__.py": "",
    "include/demo/size.h": "int size(int n);\n",
    "src/proto/core.proto": 'syntax = "proto3";\nmessage Shape { int32 n = 1; }\n',
    "src/size.cc": """
        #include "demo/proto/core.pb.h"
        int size(int n) { Shape shape; shape.set_n(n); return shape.ByteSizeLong(); }
    """,
    "src/api/wrap.i": """
        %module wrap
        %include "config.i"
        %{
        #include "demo/size.h"
        %}
        int size(int n);
    """,
}


@pytest.mark.heavy
def test_an_extension_that_build_ext_fills_in_with_protocs_code(xbuild, make_project, venv):
    project = make_project(SINGA_LIKE)
    tool, notes = convert(xbuild, project)
    assert set(snapshot(project)) == {*SINGA_LIKE, "pyproject.toml"} - {"setup.py"}
    assert notes == [] and "cmake" not in tool
    (proto,) = tool["proto"]
    assert (proto["root"], proto["cpp"], proto["python"]) == ("src/proto", "demo/proto", "demo")
    venv.install(xbuild.wheel(project, env=UNOPTIMISED), pins.PROTOBUF)
    code = "from demo import core_pb2, wrap; print(wrap.size(300), core_pb2.Shape(n=300).ByteSize(), wrap.USE_PYTHON)"
    assert venv.run(code) == "3 3 1"


@pytest.mark.heavy
def test_grpc_services_from_two_roots_follow_their_files(xbuild, make_project, venv):
    script = """
        from glob import glob
        from grpc_tools import protoc
        from setuptools import setup
        files = glob("api/demo/*.proto") + ["common/demo/text.proto"]
        assert protoc.main(["", "-Iapi", "-Icommon", "--python_out=.", "--grpc_python_out=.", *files]) == 0
        setup(name="demo", version="1", packages=["demo"])
    """
    service = 'syntax = "proto3";\nimport "demo/text.proto";\nservice {} {{ rpc Say(Text) returns (Text); }}\n'
    files = {
        "pyproject.toml": f'[build-system]\nrequires = ["setuptools", "{pins.GRPCIO_TOOLS}"]\n',
        "api/demo/echo.proto": service.format("Echo"),
        "common/demo/text.proto": 'syntax = "proto3";\nmessage Text { string words = 1; }\n',
    }
    project = make_project({"setup.py": script, "demo/__init__.py": "", **files})
    assert convert(xbuild, project, "--fetch")[1] == []
    write_files(project, {"api/demo/shout.proto": service.format("Shout")})
    venv.install(xbuild.wheel(project, "--fetch"), pins.GRPCIO, "protobuf")
    code = "from demo import echo_pb2_grpc as a, shout_pb2_grpc as b; print(a.EchoStub.__name__, b.ShoutStub.__name__)"
    assert venv.run(code) == "EchoStub ShoutStub"


@pytest.mark.heavy
def test_a_cffi_module_is_generated_from_its_build_script(xbuild, make_project, venv):
    script = """
        from setuptools import setup
        setup(name="demo", version="1", packages=["demo"], cffi_modules=["make.py:builder"], install_requires=["cffi"])
    """
    make = """
        import cffi
        builder = cffi.FFI()
        builder.cdef("int answer(void);")
        builder.set_source("demo._core", "static int answer(void) { return 42; }")
    """
    requires = '[build-system]\nrequires = ["setuptools", "cffi"]\n'
    project = make_project({"setup.py": script, "make.py": make, "pyproject.toml": requires, "demo/__init__.py": ""})
    assert xbuild("init", project, "--fetch", "--dry-run", "--json").json["differences"] == []
    assert convert(xbuild, project, "--fetch")[1] == []
    edit(project / "make.py", "42", "43")
    venv.install(xbuild.wheel(project, "--fetch"))
    assert venv.run("from demo._core import lib; print(lib.answer())") == "43"


@pytest.mark.heavy
def test_versioneer_with_its_commands_becomes_a_git_version(xbuild, make_project, venv):
    script = """
        import versioneer
        from setuptools import setup
        setup(name="demo", version=versioneer.get_version(), cmdclass=versioneer.get_cmdclass(), packages=["demo"])
    """
    settings = """
        [versioneer]
        VCS = git
        style = pep440
        versionfile_source = demo/_version.py
        versionfile_build = demo/_version.py
        tag_prefix = rel-
    """
    package = {"demo/__init__.py": "from ._version import get_versions\n", "demo/_version.py": "# asks git\n"}
    project = make_project({"setup.py": script, "setup.cfg": settings, **package})
    commit_all(project)
    git(project, "tag", "rel-1.0")
    python = installs.venv("versioneer", ["versioneer==0.29", "setuptools==84.2.1"]) / "bin/python"
    tool, notes = convert(xbuild, project, "--python", python)
    assert (tool["version"], notes) == ({"git": True, "tag-prefix": "rel-"}, [])
    commit_all(project)
    git(project, "tag", "rel-1.1")
    assert venv.install(xbuild.wheel(project)).run("import demo; print(demo.get_versions()['version'])") == "1.1"
