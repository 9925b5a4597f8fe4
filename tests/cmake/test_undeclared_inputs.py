"""Changes that CMake and its build tool do not notice, and that still reach the wheel."""

import os
import time
import zipfile

import pytest

from support import projects, wheels
from support.builds import rebuilt_wheel, steps_run
from support.cmake import call, report, seen, write_archive

LIBRARY = "add_library(a MODULE a.c)\ninstall(TARGETS a DESTINATION .)\n"


@pytest.fixture
def answer(xbuild, venv):
    """Rebuilds a project, and calls its library."""
    return lambda project: call(venv.install("--reinstall", "--no-cache", rebuilt_wheel(xbuild, project)), "liba.so")


def test_fetchcontent_follows_a_new_url(cmake_project, answer):
    rules = """
        cmake_policy(VERSION 3.15)
        include(FetchContent)
        FetchContent_Declare(dep URL ${CMAKE_SOURCE_DIR}/dep-1.tar.gz)
        FetchContent_MakeAvailable(dep)
    """
    project = cmake_project(rules + LIBRARY.replace("a.c", "${dep_SOURCE_DIR}/a.c"), languages="C")
    for number in (1, 2):
        write_archive(project / f"dep-{number}.tar.gz", {"dep/a.c": f"int answer(void) {{ return {number}; }}"})
    assert answer(project) == 1
    projects.edit(project / "CMakeLists.txt", "dep-1", "dep-2")
    assert answer(project) == 2


def with_source_in_subdirectory(project):
    (project / "python").mkdir()
    (project / "CMakeLists.txt").rename(project / "python/CMakeLists.txt")
    projects.edit(project / "pyproject.toml", 'source = "."', 'source = "python"')
    return project


def test_a_glob_above_the_source_directory_sees_a_new_file(cmake_project, answer):
    rules = "file(GLOB sources ../src/*.c)\n" + LIBRARY.replace("a.c", "${sources}")
    files = {"src/a.c": "__attribute__((weak)) extern int extra;\nint answer(void) { return &extra ? extra : 0; }"}
    project = with_source_in_subdirectory(cmake_project(rules, languages="C", files=files))
    assert answer(project) == 0
    projects.write_files(project, {"src/extra.c": "int extra = 5;"})
    assert answer(project) == 5


def test_an_installed_directory_above_the_source_directory_ships_a_new_file(xbuild, cmake_project):
    project = cmake_project("install(DIRECTORY ../assets DESTINATION .)", files={"assets/a.txt": ""})
    xbuild.wheel(with_source_in_subdirectory(project))
    projects.write_files(project, {"assets/b.txt": ""})
    assert "demo/assets/b.txt" in wheels.payload(rebuilt_wheel(xbuild, project))


def test_git_describe_sees_a_new_tag(xbuild, cmake_project):
    rules = """
        execute_process(COMMAND git describe --tags --always WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}
          OUTPUT_VARIABLE TAG OUTPUT_STRIP_TRAILING_WHITESPACE)
    """
    project = cmake_project(rules + report("TAG"))
    projects.commit_all(project)
    assert seen(xbuild.wheel(project)) == [projects.git(project, "rev-parse", "--short", "HEAD")]
    projects.git(project, "tag", "v1.0")
    assert seen(rebuilt_wheel(xbuild, project)) == ["v1.0"]


def test_a_check_sees_a_symbol_that_a_header_gains(cmake_project, answer):
    rules = """
        include(CheckSymbolExists)
        check_symbol_exists(FAST ${CMAKE_SOURCE_DIR}/api.h HAVE_FAST)
        add_compile_definitions(HAVE_FAST=$<BOOL:${HAVE_FAST}>)
    """
    files = {"api.h": "", "a.c": '#include "api.h"\nint answer(void) { return HAVE_FAST; }'}
    project = cmake_project(rules + LIBRARY, languages="C", files=files)
    assert answer(project) == 0
    projects.write_files(project, {"api.h": "#define FAST 1\n"})
    assert answer(project) == 1


def test_an_external_project_follows_a_header_that_it_shares(cmake_project, answer):
    rules = """
        include(ExternalProject)
        ExternalProject_Add(dep SOURCE_DIR ${CMAKE_SOURCE_DIR}/dep BINARY_DIR dep INSTALL_COMMAND ""
          CMAKE_ARGS -DCMAKE_POSITION_INDEPENDENT_CODE=ON BUILD_BYPRODUCTS dep/libdep.a)
    """
    rules += LIBRARY + "add_dependencies(a dep)\ntarget_link_libraries(a ${CMAKE_BINARY_DIR}/dep/libdep.a)"
    files = {
        "shared.h": "#define VALUE 1\nint dep(void);\n",
        "a.c": '#include "shared.h"\nint answer(void) { return 10 * VALUE + dep(); }',
        "dep/dep.c": '#include "../shared.h"\nint dep(void) { return VALUE; }',
        "dep/CMakeLists.txt": "cmake_minimum_required(VERSION 3.18)\nproject(dep C)\nadd_library(dep STATIC dep.c)",
    }
    project = cmake_project(rules, languages="C", files=files)
    assert answer(project) == 11
    projects.edit(project / "shared.h", "1", "2")
    assert answer(project) == 22


def test_an_installed_file_follows_its_sources_permissions(xbuild, cmake_project):
    project = cmake_project("install(DIRECTORY tools DESTINATION . USE_SOURCE_PERMISSIONS)", files={"tools/a.sh": ""})
    for mode in (0o644, 0o755):
        (project / "tools/a.sh").chmod(mode)
        with zipfile.ZipFile(rebuilt_wheel(xbuild, project)) as wheel:
            assert wheel.getinfo("demo/tools/a.sh").external_attr >> 16 & 0o777 == mode


@pytest.mark.parametrize("table", ["", 'cflags = ["-DDAY=__DATE__"]'])
def test_the_date_macro_follows_source_date_epoch(xbuild, cmake_project, table):
    source = f"const char day[] = {'DAY' if table else '__DATE__'};"
    project = cmake_project(LIBRARY, f'dest = "demo"\n{table}', "C", {"a.c": source})
    for seconds, day in [(10**9, b"Sep  9 2001"), (17 * 10**8, b"Nov 14 2023")]:
        assert day in wheels.read(rebuilt_wheel(xbuild, project, env={"SOURCE_DATE_EPOCH": seconds}), "demo/liba.so")


def test_the_timestamp_macro_follows_a_touch(xbuild, cmake_project):
    project = cmake_project(LIBRARY, languages="C", files={"a.c": "const char stamp[] = __TIMESTAMP__;"})
    for seconds, year in [(10**9, b" 2001\0"), (17 * 10**8, b" 2023\0")]:
        os.utime(project / "a.c", (seconds, seconds))
        assert year in wheels.read(rebuilt_wheel(xbuild, project), "demo/liba.so")


def test_a_log_that_grows_during_the_build_has_no_effect(xbuild, cmake_project):
    rules = (
        'add_custom_target(log ALL sh -c "echo built >> build.log" WORKING_DIRECTORY ${CMAKE_SOURCE_DIR} VERBATIM)\n'
    )
    project = cmake_project(rules + report("PROJECT_NAME"), files={"build.log": ""})
    assert seen(xbuild.wheel(project)) == ["demo"]
    assert (project / "build.log").read_text() == "built\n"


def test_a_file_that_no_step_reads_causes_no_rerun(xbuild, cmake_project):
    project = cmake_project(report("PROJECT_NAME"), files={"server.log": "started\n"})
    xbuild.wheel(project)
    projects.write_files(project, {"server.log": "started\nstopped\n", "notes.txt": ""})
    assert steps_run(xbuild, project) == []


def test_a_cmakelists_dated_in_the_future_builds_and_settles(xbuild, cmake_project, answer):
    project = cmake_project(LIBRARY, languages="C", files={"a.c": "int answer(void) { return 1; }"})
    tomorrow = time.time() + 24 * 3600
    os.utime(project / "CMakeLists.txt", (tomorrow, tomorrow))
    assert answer(project) == 1
    assert steps_run(xbuild, project) == []
    projects.edit(project / "a.c", "1", "2")
    assert answer(project) == 2
