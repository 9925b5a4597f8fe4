"""Paths and values with blanks, quotes, commas and accents come through every tool as they are."""

import json

import pytest

from support import calc
from support.odd_projects import OddProject, table
from support.projects import edit, write_files

ODD = "a b,c'é#(x)"
TEXT = 'it\'s "quoted", $HOME `id` \\n; é *'


def test_a_c_project_in_an_odd_directory_rebuilds_rightly_and_gives_the_same_bytes(xbuild, tmp_path, venv):
    def create(root):
        files = {f"native/{ODD} $x.c": "int unused;", f'{ODD}:"$y"/left.h': "#define LEFT 50\n"}
        project = calc.create(root, files)
        edit(project / "pyproject.toml", '"first"', json.dumps(f'{ODD}:"$y"'))
        return project

    project = create(tmp_path / f'{ODD} [1] "$z"')
    assert xbuild.wheel(project).read_bytes() == xbuild.wheel(create(tmp_path / "plain"), "--no-cache").read_bytes()
    edit(project / f'{ODD}:"$y"/left.h', "50", "60")
    assert calc.labels(xbuild("build", project, "--json")) == ["native/left.c"]
    assert calc.answer(venv, xbuild.wheel(project, "-o", tmp_path)) == 62


@pytest.mark.parametrize("toolkit", ["cuda13", "cuda12"])
def test_nvcc_gets_odd_paths_and_values_as_text(xbuild, tmp_path, venv, request, toolkit):
    manifest = f"""
        [project]
        name = "odd"
        version = "1"
        [[tool.xbuild.library]]
        name = "odd"
        kind = "shared"
        dest = "odd"
        sources = ["*/*.cu"]
        include-dirs = ["include {ODD}"]
        rdc = true
        defines = {{ TEXT = "{{{{ env.TEXT | quote }}}}", LIST = "1, 2" }}
    """
    source = """
        #include "value.h"
        static const int list[] = {LIST};
        __global__ void k(int *x) { *x = VALUE; }
        extern "C" const char *text() { return list[1] == 2 && VALUE == 2 ? TEXT : ""; }
    """
    files = {"pyproject.toml": manifest, "a b é/k 1.cu": source, f"include {ODD}/value.h": "#define VALUE 1"}
    project = write_files(tmp_path / ODD, files)
    args, env = [f"--cuda={request.getfixturevalue(toolkit)}", "--cuda-archs=8.0"], {"TEXT": TEXT}
    xbuild("build", project, *args, env=env)
    edit(project / f"include {ODD}/value.h", "1", "2")
    wheel = xbuild.wheel(project, *args, "-o", tmp_path, env=env)
    call = "import ctypes, sys; f = ctypes.CDLL(sys.argv[1]).text; f.restype = ctypes.c_char_p; print(f().decode())"
    assert venv.install(wheel).run(call, venv.site_packages / "odd/libodd.so") == TEXT

    plain = write_files(tmp_path / "plain", files | {f"include {ODD}/value.h": "#define VALUE 2"})
    assert xbuild.wheel(plain, *args, "--no-cache", env=env).read_bytes() == wheel.read_bytes()


def test_a_path_that_nvcc_would_hand_to_a_shell_is_refused(xbuild, tmp_path, cuda13):
    project = calc.create(tmp_path / "a`b", {"native/k.cu": ""})
    edit(project / "pyproject.toml", '"native/*.c"', '"native/*.cu"')
    assert "nvcc cannot work with" in xbuild("build", project, f"--cuda={cuda13}", status=2).stderr


def test_a_project_reached_through_a_link_is_the_same_project(xbuild, tmp_path):
    project = calc.create(tmp_path / "calc")
    (tmp_path / "link").symlink_to(project)
    xbuild("build", project)
    assert {step["outcome"] for step in xbuild("build", "link", "--json").json["steps"]} == {"fresh"}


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
    demo = OddProject(xbuild, tables, {file: "%module a"})
    assert cause in xbuild("build", demo.root, status=status).stderr
