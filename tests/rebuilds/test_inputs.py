"""What makes a step run again, and what does not."""

import os
import shutil

import pytest

from support import calc, wheels
from support.commands import run
from support.projects import edit, snapshot, write_files


@pytest.fixture
def project(tmp_path):
    return calc.create(tmp_path / "calc")


def rebuilt(xbuild, project, *args, **options):
    return calc.labels(xbuild("build", project, "--json", *args, **options))


def test_no_change_runs_nothing_and_leaves_the_wheel_and_the_sources_alone(xbuild, project):
    before = snapshot(project)
    wheel = xbuild.wheel(project)
    written = wheel.stat()
    result = xbuild("wheel", project, "--json").json
    assert {step["outcome"] for step in result["steps"]} == {"fresh"}
    assert result["wheels"][0]["up_to_date"]
    assert (wheel.stat().st_ino, wheel.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)
    assert snapshot(project) == before


def test_a_header_edit_recompiles_only_its_users_and_says_why(xbuild, project, venv):
    xbuild("build", project)
    edit(project / "include/left.h", "40", "50")
    preview = xbuild("build", project, "--dry-run", "--explain")
    assert "compile native/left.c: include/left.h changed" in preview.stderr
    assert [" -c native/left.c " in line for line in preview.lines] == [True, False]
    assert rebuilt(xbuild, project) == ["native/left.c"]
    assert calc.answer(venv, xbuild.wheel(project)) == 52


def test_times_alone_decide_nothing(xbuild, project, venv):
    xbuild("build", project)
    header = project / "include/left.h"
    os.utime(header, (2e9, 2e9))
    assert rebuilt(xbuild, project) == []
    edit(header, "40", "41")
    os.utime(header, (2e9, 2e9))
    assert calc.answer(venv, xbuild.wheel(project)) == 43


@pytest.mark.parametrize("shadow", ["first/left.h", "native/left.h"])
def test_a_new_header_that_hides_another_is_used(xbuild, project, venv, shadow):
    xbuild("build", project)
    write_files(project, {shadow: "#define LEFT 70\n"})
    assert rebuilt(xbuild, project) == ["native/left.c"]
    assert calc.answer(venv, xbuild.wheel(project)) == 72


def test_files_that_dependency_lists_leave_out_are_tracked(xbuild, tmp_path, venv):
    right = r"""
        #if __has_include("extra.h")
        #define EXTRA 100
        #else
        #define EXTRA 0
        #endif
        __asm__(".data\n.hidden table\ntable: .incbin \"table.bin\"\n.text");
        extern char table[];
        int right(void) { return EXTRA + table[0]; }
    """
    files = {"native/right.c": right, "table.bin": b"\1", "exports.map": "{ global: PyInit*; local: *; };"}
    project = calc.create(tmp_path / "calc", files, 'ldflags = ["-Wl,--version-script=exports.map"]')
    xbuild("build", project)
    write_files(project, {"include/extra.h": ""})
    assert calc.answer(venv, xbuild.wheel(project)) == 141
    write_files(project, {"table.bin": b"\5"})
    assert calc.answer(venv, xbuild.wheel(project)) == 145
    edit(project / "exports.map", "PyInit*", "nothing")
    assert "does not export PyInit__core" in xbuild("wheel", project, status=1).stderr


def test_a_header_that_gcc_takes_for_its_copy_is_tracked(xbuild, tmp_path, venv):
    files = {
        "native/right.c": '#include <sub/right.h>\n#include "copy.h"\nint right(void) { return RIGHT; }\n',
        **dict.fromkeys(["include/sub/right.h", "native/copy.h"], "#pragma once\n#undef RIGHT\n#define RIGHT 2\n"),
    }
    project = calc.create(tmp_path / "calc", files)
    for name in files:
        os.utime(project / name, (1e9, 1e9))
    xbuild("build", project)
    edit(project / "native/copy.h", "2", "3")
    assert calc.answer(venv, xbuild.wheel(project)) == 43


def test_what_the_assembler_includes_is_tracked(xbuild, tmp_path, venv):
    files = {
        "native/right.c": "extern int value; int right(void) { return value; }",
        "native/value.s": '.include "outer.inc"\n.section .note.GNU-stack,""\n',
        "outer.inc": '.data\n.globl value\nvalue:\n.include "inner.inc"\n',
        "inner.inc": ".long 1\n",
    }
    project = calc.create(tmp_path / "calc", files)
    edit(project / "pyproject.toml", '"native/*.c"', '"native/*.[cs]"')
    xbuild("build", project)
    edit(project / "inner.inc", "1", "5")
    assert calc.answer(venv, xbuild.wheel(project)) == 45


def test_environment_flags_follow_the_defaults_and_cause_a_rebuild(xbuild, project):
    xbuild("build", project)
    result = xbuild("build", project, "--json", "--explain", env={"CFLAGS": "-g0 -fopenmp"})
    assert len(calc.labels(result)) == 3
    command = result.json["steps"][0]["command"]
    assert command.index("-O3") < command.index("-g0")
    assert "the command changed: added -g0 -fopenmp" in result.stderr


def test_a_changed_compiler_at_the_same_path_causes_a_rebuild(xbuild, project, tmp_path):
    env = {"CC": calc.compiler_wrapper(tmp_path / "cc")}
    xbuild("build", project, env=env)
    calc.compiler_wrapper(tmp_path / "cc", before="true")
    assert "the tool cc changed" in xbuild("build", project, "--explain", env=env).stderr


def test_a_fresh_clone_elsewhere_takes_everything_from_the_cache(xbuild, project, tmp_path, make_venv):
    first = xbuild.wheel(project)
    clone = calc.create(tmp_path / "another place/deeper")
    result = xbuild("wheel", clone, "--json", "--python", make_venv().python, "--build-dir", tmp_path / "outside")
    assert {step["outcome"] for step in result.json["steps"]} == {"cached"}
    assert (clone / "dist" / first.name).read_bytes() == first.read_bytes()
    assert not (clone / "build").exists()


def test_an_output_that_names_its_directory_is_not_reused_elsewhere(xbuild, tmp_path):
    command = """
        [[tool.xbuild.command]]
        run = ["{{ python.executable }}", "where.py", "{{ dirs.build }}/where.txt"]
        outputs = ["{{ dirs.build }}/where.txt"]
        [[tool.xbuild.files]]
        from = "{{ dirs.build }}/where.txt"
        dest = "calc"
    """
    script = {"where.py": "import os, sys; open(sys.argv[1], 'w').write(os.getcwd())"}
    for name in ["one", "two"]:
        project = calc.create(tmp_path / name, script, command)
        assert wheels.read(xbuild.wheel(project), "calc/where.txt").decode() == str(project)


@pytest.mark.parametrize("builder", ["xbuild", "cmake"])
def test_a_header_beside_the_project_is_that_checkouts_own(xbuild, tmp_path, venv, builder):
    files = {"native/left.c": '#include "../../common/left.h"\nint left(void) { return LEFT; }'}
    if builder == "cmake":
        files["pyproject.toml"] = 'project = { name = "calc", version = "1" }\ntool.xbuild.cmake = [{ source = "." }]'
        files["CMakeLists.txt"] = """
            cmake_minimum_required(VERSION 3.18)
            project(calc C)
            find_package(Python COMPONENTS Interpreter Development.Module)
            Python_add_library(_core WITH_SOABI native/module.c native/left.c native/right.c)
            include_directories(include)
            install(TARGETS _core DESTINATION calc)
        """
    for value in [10, 20]:
        checkout = write_files(tmp_path / str(value), {"common/left.h": f"#define LEFT {value}"})
        assert calc.answer(venv, xbuild.wheel(calc.create(checkout / "calc", files))) == value + 2


def test_source_date_epoch_rebuilds_only_sources_that_read_the_date(xbuild, project):
    write_files(project, {"native/date.c": "const char *built = __DATE__;"})
    xbuild("build", project)
    env = {"SOURCE_DATE_EPOCH": "1700000000"}
    assert rebuilt(xbuild, project, env=env) == ["native/date.c"]
    wheel = xbuild.wheel(project, env=env)
    assert b"Nov 14 2023" in wheels.read(wheel, wheels.payload(wheel)[1])


def test_a_renamed_module_leaves_no_trace(xbuild, project):
    xbuild.wheel(project)
    edit(project / "pyproject.toml", "calc._core", "calc._new")
    edit(project / "native/module.c", "PyInit__core", "PyInit__new")
    assert [name.split(".")[0] for name in wheels.payload(xbuild.wheel(project))] == ["calc/__init__", "calc/_new"]


def test_a_header_that_is_no_longer_generated_cannot_be_included(xbuild, tmp_path, venv):
    header = '[[tool.xbuild.header]]\npath = "sub/right.h"\ndefines = { RIGHT = 9 }\n'
    project = calc.create(tmp_path / "calc", manifest=header)
    shadowed = xbuild("build", project, status=2).stderr
    assert "include/sub/right.h would shadow the generated sub/right.h" in shadowed
    (project / "include/sub/right.h").write_text("/* From an earlier build. */\n#pragma once\n#define RIGHT 9\n")
    assert calc.answer(venv, xbuild.wheel(project)) == 49
    edit(project / "pyproject.toml", "RIGHT = 9", "RIGHT = 8")
    assert "would shadow" in xbuild("build", project, status=2).stderr
    edit(project / "pyproject.toml", "RIGHT = 8", "RIGHT = 9")
    shutil.rmtree(project / "include/sub")
    assert calc.answer(venv, xbuild.wheel(project)) == 49
    assert calc.answer(venv, xbuild.wheel(calc.create(project))) == 42


def test_sources_with_one_stem_get_objects_of_their_own(xbuild, tmp_path, venv):
    files = {
        "native/right.c": "int a(void), b(void); int right(void) { return a() + b(); }",
        "native/right.cpp": 'extern "C" int a() { return 100; }',
        "native/more/right.c": "int b(void) { return 1000; }",
    }
    project = calc.create(tmp_path / "calc", files)
    edit(project / "pyproject.toml", '"native/*.c"', '"native/**/*.c", "native/*.cpp"')
    assert calc.answer(venv, xbuild.wheel(project)) == 1140


def test_a_static_library_that_appears_earlier_in_the_search_is_linked(xbuild, tmp_path, venv):
    def archive(directory, value):
        write_files(directory, {"v.c": f"int right(void) {{ return {value}; }}"})
        run("gcc", "-fPIC", "-c", "v.c", cwd=directory)
        run("ar", "rcs", "libv.a", "v.o", cwd=directory)

    project = calc.create(tmp_path / "calc", {"native/right.c": ""}, 'library-dirs = ["a", "b"]\nlibraries = ["v"]')
    archive(project / "b", 1)
    assert calc.answer(venv, xbuild.wheel(project)) == 41
    archive(project / "a", 3)
    assert calc.answer(venv, xbuild.wheel(project)) == 43


def test_a_file_edited_while_it_compiles_does_not_poison_the_cache(xbuild, project, tmp_path, venv):
    edits_once = 'case "$*" in *left.c*) mv pending.h include/left.h 2>/dev/null ;; esac; true'
    env = {"CC": calc.compiler_wrapper(tmp_path / "cc", after=edits_once)}
    write_files(project, {"pending.h": "#define LEFT 60\n"})
    assert calc.answer(venv, xbuild.wheel(project, env=env)) == 62
    clone = calc.create(tmp_path / "clone", {"include/left.h": "#define LEFT 60\n"})
    assert calc.answer(venv, xbuild.wheel(clone, env=env)) == 62
    assert calc.answer(venv, xbuild.wheel(calc.create(clone), env=env)) == 42


def test_no_cache_runs_everything_and_stores_nothing(xbuild, project):
    assert len(rebuilt(xbuild, project, "--no-cache")) == len(rebuilt(xbuild, project, "--no-cache")) == 3
    assert not [path for path in xbuild.cache.rglob("*") if path.is_file()]


def test_the_cache_stays_within_its_size(xbuild, project):
    for value in range(6):
        xbuild.wheel(project, env={"XBUILD_CACHE_SIZE": "60K", "CFLAGS": f"-DROUND={value}"})
    assert 0 < sum(path.stat().st_size for path in xbuild.cache.rglob("*") if path.is_file()) <= 61 * 1024


def test_a_build_directory_of_another_format_is_rebuilt(xbuild, project):
    (variant,) = xbuild("build", project, "--json").json["variants"]
    write_files(variant["build_dir"], {"format": "0", "leftover": ""})
    assert {step["outcome"] for step in xbuild("build", project, "--json").json["steps"]} == {"cached"}
    assert not os.path.exists(f"{variant['build_dir']}/leftover")


def test_a_static_library_of_lto_objects_has_the_same_bytes_in_every_clean_build(xbuild, tmp_path, venv):
    library = """
        uses = ["part"]
        [[tool.xbuild.library]]
        name = "part"
        kind = "static"
        dest = "calc"
        sources = ["part.c"]
        cflags = ["-flto"]
    """
    files = {"part.c": "int part(void) { return 7; }", "include/left.h": "int part(void);\n#define LEFT part()\n"}
    one, two = (
        xbuild.wheel(calc.create(tmp_path / name, files, library), "--no-cache") for name in ["one", "deeper/two"]
    )
    assert b".gnu.lto_" in wheels.read(one, "calc/libpart.a")
    assert one.read_bytes() == two.read_bytes()
    assert calc.answer(venv, one) == 9
