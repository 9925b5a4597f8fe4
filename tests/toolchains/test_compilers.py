"""Which compilers and generators are chosen, and what is learnt of them."""

import os
import shutil

import pytest

from support import installs
from support.commands import clean_env, run
from support.toolchains import detect, script

PATH = clean_env()["PATH"]


def test_a_compiler_is_known_by_all_of_its_parts(xbuild):
    compiler = detect(xbuild, env={"CXX": "g++"})["compilers"]["c++"]
    assert (compiler["family"], compiler["tool"]["origin"]["reason"]) == ("gcc", "CXX")
    assert compiler["tool"]["version"] == run("g++", "-dumpfullversion").stdout.strip()
    parts = {os.path.basename(file).split("-")[-1] for file in compiler["tool"]["files"]}
    assert {"cc1plus", "as"} <= parts and parts & {"ld", "ld.bfd"}
    assert "/usr/include" in compiler["include_dirs"]


def test_a_launcher_is_told_apart_from_the_compiler(xbuild, tmp_path):
    (tmp_path / "mask").mkdir()
    (tmp_path / "mask/gcc").symlink_to(shutil.which("ccache"))
    for env in ({"CC": "ccache gcc"}, {"CC": "gcc", "PATH": f"{tmp_path}/mask:{PATH}"}):
        compiler = detect(xbuild, env=env)["compilers"]["c"]
        assert [os.path.basename(word) for word in compiler["launcher"]] == ["ccache"]
        assert compiler["tool"]["path"] == shutil.which("gcc")


def test_a_cross_compiler_brings_its_target_and_its_utilities(xbuild):
    compiler = detect(xbuild, env={"CC": "aarch64-linux-gnu-gcc"})["compilers"]["c"]
    assert compiler["target"] == {"os": "linux", "arch": "aarch64"}
    assert "aarch64" in compiler["ar"]["path"] and "aarch64" in compiler["strip"]["path"]


@pytest.mark.heavy
def test_zig_is_clang_and_builds_for_what_it_is_told(xbuild):
    python = installs.venv("zig", ["ziglang==0.17.1"]) / "bin/python"
    compiler = detect(xbuild, env={"CC": f"{python} -m ziglang cc -target aarch64-macos"})["compilers"]["c"]
    assert (compiler["family"], compiler["target"]) == ("clang", {"os": "macos", "arch": "aarch64"})
    assert compiler["ar"]["args"] == ["-m", "ziglang", "ar"]
    assert any(file.endswith("ziglang/zig") for file in compiler["tool"]["files"])


def test_a_compiler_in_a_directory_with_spaces_is_found(xbuild, tmp_path):
    wrapper = script(tmp_path / "my tools/cc", 'exec gcc "$@"')
    for value in (wrapper, f"'{wrapper}' -m64"):
        assert detect(xbuild, env={"CC": value})["compilers"]["c"]["tool"]["path"] == str(wrapper)


@pytest.mark.parametrize(("value", "words"), [("no-such-cc", "CC names `no-such-cc`"), ("false", "does not work")])
def test_a_bad_compiler_is_an_error_and_never_replaced(xbuild, value, words):
    assert words in xbuild("detect", env={"CC": value}, status=1).stderr


def test_a_variable_chooses_a_generator_and_a_broken_one_on_path_is_passed_over(xbuild, tmp_path):
    protoc = script(tmp_path / "protoc-new", "echo libprotoc 29.3")
    broken = script(tmp_path / "bin/swig", "exit 3")
    report = detect(xbuild, env={"PROTOC": protoc, "PATH": f"{broken.parent}:{PATH}"})
    assert report["programs"]["protoc"]["version"] == "29.3"
    assert [place["path"] for place in report["programs"]["swig"]["origin"]["passed_over"]] == [str(broken)]
    (conflict,) = report["conflicts"]
    assert "protoc 29.3" in conflict["message"] and "libprotobuf" in conflict["message"]
