"""An sdist holds all that some variant's build reads, or the command fails."""

import shutil

import pytest

from support import calc, installs, wheels
from support.commands import run
from support.frontends import BUILD_SYSTEM
from support.projects import commit_all, git, write_files
from support.sdists import make_sdist, names, unpack

NO_TOOLS = {"PATH": "/nowhere"}
PROJECT = """
[project]
name = "calc"
dynamic = ["version"]
readme = "../README.md"
license-files = ["LICENSE"]

[tool.xbuild.version]
git = true
"""
EXTENSION = """
[[tool.xbuild.extension]]
name = "calc._core"
sources = ["module.c", "../cpp/*.c"]
include-dirs = ["{{ dirs.source }}/../include"]
ldflags = ["-Wl,--version-script=../cpp/api.map"]
"""
MONOREPO = {
    "README.md": "Text\n",
    "pyproject.toml": "[tool.ruff]\n",
    "cpp/left.c": '#include "../common/left.h"\nint left(void) { return LEFT; }\n',
    "cpp/right.c": calc.FILES["native/right.c"],
    "cpp/api.map": "{ global: PyInit_*; local: *; };\n",
    "common/left.h": "#define LEFT 40\n",
    "include/sub/right.h": '#include "two"\n#define RIGHT TWO\n',
    "include/sub/two": "#define TWO 2\n",
    "java/Main.java": "",
    "bindings py/LICENSE": "Terms\n",
    "bindings py/module.c": calc.MODULE,
    "bindings py/calc/__init__.py": calc.FILES["calc/__init__.py"],
}


def monorepo(root, tables=EXTENSION, files=None):
    write_files(root, MONOREPO | {"bindings py/pyproject.toml": BUILD_SYSTEM + PROJECT + tables} | (files or {}))
    commit_all(root)
    git(root, "tag", "v1.2.3")
    return root / "bindings py"


def test_a_monorepos_sdist_builds_with_every_frontend(xbuild, frontends, venv, tmp_path):
    sdist = make_sdist(xbuild, monorepo(tmp_path / "repo"), "--out", tmp_path / "out")
    shutil.rmtree(tmp_path / "repo")
    added = {"PKG-INFO", "LICENSE", "bindings py/PKG-INFO", "bindings py/pyproject.toml"}
    assert set(names(sdist)) == set(MONOREPO) - {"java/Main.java"} | added
    run(installs.tool("twine"), "check", "--strict", sdist)

    top = unpack(sdist, tmp_path / "unpacked")
    assert make_sdist(xbuild, top).read_bytes() == sdist.read_bytes()
    wheel = xbuild.wheel(top, "--out", top / "wheels")
    assert wheel.parent == top / "wheels" and wheel.name.startswith("calc-1.2.3-")
    assert calc.answer(venv, wheel) == 42
    assert calc.answer(venv, frontends.uv_build(sdist, "--wheel")) == 42
    frontends.pip(venv, "--force-reinstall", "--no-cache-dir", sdist)
    assert venv.run("import calc; print(calc.answer())") == "42"


def test_a_cmake_project_takes_what_it_names_above_it(xbuild, venv, tmp_path):
    files = {
        "cpp/CMakeLists.txt": """
            add_library(core OBJECT left.c right.c)
            target_include_directories(core PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/../include)
        """,
        "bindings py/CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.18)
            project(calc C)
            set(CMAKE_POSITION_INDEPENDENT_CODE ON)
            find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
            add_subdirectory(../cpp core)
            Python_add_library(_core MODULE WITH_SOABI module.c $<TARGET_OBJECTS:core>)
            install(TARGETS _core DESTINATION calc)
        """,
    }
    sdist = make_sdist(xbuild, monorepo(tmp_path / "repo", '[[tool.xbuild.cmake]]\ndest = "."\n', files))
    assert "java/Main.java" not in names(sdist)
    assert calc.answer(venv, xbuild.wheel(unpack(sdist, tmp_path / "unpacked"))) == 42


def test_a_directory_above_that_cmake_names_is_taken_only_within_a_repository(xbuild, tmp_path):
    files = {"bindings py/CMakeLists.txt": "set(TOP ${CMAKE_CURRENT_LIST_DIR}/..)\n"}
    project = monorepo(tmp_path / "repo", 'default = "1"\n[[tool.xbuild.cmake]]\n', files)
    result = xbuild("sdist", project, "--json")
    assert "holds all of `..`" in result.stderr and "java/Main.java" in result.json["files"]
    shutil.rmtree(tmp_path / "repo/.git")
    result = xbuild("sdist", project, "--json")
    assert "may read `..`" in result.stderr and "java/Main.java" not in result.json["files"]


def test_a_path_that_leaves_the_project_and_comes_back_still_holds(xbuild, venv, tmp_path):
    left = '#include "checkout/include/left.h"\nint left(void) { return LEFT; }\n'
    project = calc.create(tmp_path / "checkout", {"native/left.c": left}, 'cflags = ["-I", ".."]\n')
    assert calc.answer(venv, xbuild.wheel(unpack(make_sdist(xbuild, project), tmp_path / "unpacked"))) == 42


def test_a_header_that_is_reached_through_a_link_is_where_the_copy_looks(xbuild, venv, tmp_path):
    write_files(tmp_path / "repo", MONOREPO)
    tables = EXTENSION.replace("../cpp/*.c", "linked/*.c")
    (tmp_path / "repo/bindings py/linked").symlink_to("../cpp")
    sdist = make_sdist(xbuild, monorepo(tmp_path / "repo", tables))
    assert calc.answer(venv, xbuild.wheel(unpack(sdist, tmp_path / "unpacked"))) == 42


def test_ignored_sources_and_headers_are_in_it(xbuild, venv, tmp_path):
    project = calc.create(tmp_path / "calc", {".gitignore": "left.*\nunused.h\n", "include/unused.h": ""})
    result = xbuild("sdist", project, env=NO_TOOLS)
    assert "2 files that git ignores" in result.stderr
    assert calc.answer(venv, xbuild.wheel(unpack(tmp_path / result.lines[0], tmp_path / "unpacked"))) == 42


def test_the_files_of_every_variant_are_in_it(xbuild, tmp_path):
    tables = """
    if.cuda.sources = ["x/*.cu", "!x/old.cu", "{{ dirs.generated }}/made.c", "/usr/src/other.c"]
    if.debug.sources = ["x/{{ platform.arch }}.S", "{{ 'x/new.c' if deps.cuda.major >= 13 else 'x/m.pyx' }}"]
    if.debug.include-dirs = ["x/v{{ deps.cuda.major }}"]
    files."*.cu".nvccflags = ["-include", "x/first.h"]
    library-dirs = ["x/lib"]
    libraries = ["dep"]
    [[tool.xbuild.template]]
    when = "cuda"
    input = "x/t.in"
    path = "t.h"
    [[tool.xbuild.proto]]
    root = "x"
    sources = ["x/a.proto"]
    python = ""
    [[tool.xbuild.command]]
    run = ["{{ python.executable }}", "x/tool.py"]
    inputs = ["x/tables"]
    outputs = ["{{ dirs.generated }}/made.c"]
    [[tool.xbuild.files]]
    when = "platform.os == 'macos'"
    from = "x/data"
    dest = "calc"
    [tool.xbuild.metadata]
    if.cuda.dependencies-file = "x/gpu.txt"
    """
    needed = {
        "k.cu": "#ifdef NEVER\n#include <k.cuh>\n#endif\n",
        "m.pyx": "from shared cimport f\n",
        "a.proto": 'import "b.proto";\n',
        "gpu.txt": "-r base.txt\n",
    }
    empty = (
        "v13/k.cuh shared.pxd m.pxd b.proto base.txt aarch64.S new.c first.h lib/libdep.a t.in tool.py tables/a data/b"
    )
    needed |= dict.fromkeys(empty.split(), "")
    others = dict.fromkeys(["old.cu", "notes.txt", "lib/libother.a", "tables/.token"], "")
    manifest = calc.MANIFEST.replace("\n\n", '\ndynamic = ["dependencies"]\n\n') + tables
    files = {f"x/{name}": text for name, text in (needed | others).items()}
    project = calc.create(tmp_path / "calc", files | {"pyproject.toml": manifest, ".gitignore": "/x/\n"})
    held = names(make_sdist(xbuild, project, env=NO_TOOLS))
    assert [name.removeprefix("x/") for name in held if name.startswith("x/")] == sorted(needed)


def test_a_header_that_a_macro_names_brings_all_and_include_brings_the_rest(xbuild, tmp_path):
    files = {"cpp/right.c": "#include RIGHT_H\n", "include/other.h": "", "include/notes.txt": ""}
    project = monorepo(tmp_path / "repo", EXTENSION + '[tool.xbuild.sdist]\ninclude = ["../java/*"]\n', files)
    held = names(make_sdist(xbuild, project))
    assert {"include/other.h", "include/sub/two", "java/Main.java"} <= set(held) and "include/notes.txt" not in held


@pytest.mark.parametrize(
    ("keys", "exclude", "lacking"),
    [
        ('if.cuda.sources = ["gpu/*.cu"]', "", "gpu/*.cu"),
        ('[[tool.xbuild.cmake]]\nwhen = "cuda"\nsource = "gpu"', "", "gpu/CMakeLists.txt"),
        ('[[tool.xbuild.files]]\nfrom = "out/a.bin"\ndest = "calc"', "", "out/a.bin"),
        ("", "left.c", "native/left.c"),
        ("", "sub/", "include/sub/right.h"),
        ("", "calc", "calc/__init__.py"),
    ],
)
def test_it_fails_if_it_would_lack_a_file_unless_that_is_allowed(xbuild, tmp_path, keys, exclude, lacking):
    manifest = f"{keys}\n[tool.xbuild.sdist]\nexclude = {exclude.split()}\n"
    project = calc.create(tmp_path / "calc", manifest=manifest)
    assert f"would lack `{lacking}`" in xbuild("sdist", project, status=2).stderr
    assert not (project / "dist").exists()
    calc.create(project, manifest=f'{manifest}allow-missing = ["{lacking}"]\n')
    assert lacking not in names(make_sdist(xbuild, project))


def test_an_excluded_header_that_a_build_can_do_without_only_draws_a_warning(xbuild, tmp_path, venv):
    files = {
        "native/tuning.c": '#if __has_include("local.h")\n#include "local.h"\n#endif\n',
        "native/local.h": "",
    }
    project = calc.create(tmp_path / "calc", files, '[tool.xbuild.sdist]\nexclude = ["local.h"]\n')
    assert "lacks `native/local.h`" in xbuild("sdist", project).stderr
    assert calc.answer(venv, xbuild.wheel(unpack(make_sdist(xbuild, project), tmp_path / "unpacked"))) == 42


def test_files_that_the_builder_is_told_to_make_only_draw_a_warning(xbuild, tmp_path):
    table = '[[tool.xbuild.files]]\nfrom = "out"\ndest = "calc"\nhint = "run make"\n'
    assert "lacks `out`" in xbuild("sdist", calc.create(tmp_path / "calc", manifest=table)).stderr


def test_a_submodule_must_be_checked_out(xbuild, tmp_path):
    library = write_files(tmp_path / "library", {"left.h": "#define LEFT 40\n"})
    commit_all(library)
    project = monorepo(tmp_path / "repo")
    repo = project.parent
    git(repo, "rm", "-r", "common")
    for path in ("common", "java/unrelated", "bindings py/theme"):
        git(repo, "-c", "protocol.file.allow=always", "submodule", "add", library, path)
    git(repo, "commit", "--message=Add submodules")

    git(repo, "submodule", "deinit", "java/unrelated")
    assert {"common/left.h", "bindings py/theme/left.h"} <= set(names(make_sdist(xbuild, project)))
    git(repo, "submodule", "deinit", "bindings py/theme")
    assert "submodule theme is not checked out" in xbuild("sdist", project, status=1).stderr
    with open(project / "pyproject.toml", "a") as manifest:
        manifest.write('[tool.xbuild.sdist]\nexclude = ["theme/"]\n')
    xbuild("sdist", project)
    git(repo, "submodule", "deinit", "common")
    assert "submodule ../common is not checked out" in xbuild("sdist", project, status=1).stderr


def test_a_package_above_the_project_gives_the_same_wheel(xbuild, tmp_path):
    project = monorepo(tmp_path / "repo", '[tool.xbuild]\npackages = ["../shared"]\n', {"shared/__init__.py": ""})
    rebuilt = xbuild.wheel(unpack(make_sdist(xbuild, project), tmp_path / "unpacked"))
    assert wheels.payload(rebuilt) == ["shared/__init__.py"]
    assert rebuilt.read_bytes() == xbuild.wheel(project).read_bytes()


def test_a_file_in_the_place_of_the_sdists_own_manifest_is_refused(xbuild, tmp_path):
    project = monorepo(tmp_path / "repo", '[[tool.xbuild.files]]\nfrom = "../pyproject.toml"\ndest = "calc"\n')
    assert "cannot hold ../pyproject.toml" in xbuild("sdist", project, status=2).stderr
