"""What CMake is told, and what the user is told when it fails."""

import re

import pytest

from support import installs, projects, wheels
from support.cmake import cmake_release, failure, report, seen


def test_defines_arguments_and_variables_arrive_as_written(xbuild, cmake_project):
    table = """
        dest = "demo"
        defines = { FLAG = true, OFF_FLAG = false, LIST = ["a", "b c"], TEXT = "é $HOME 'x'" }
        args = ["-DARGUMENT=1"]
        env = { SET = "by the table" }
        pass-env = ["PASSED", "UNSET"]
    """
    project = cmake_project(report("FLAG", "OFF_FLAG", "LIST", "TEXT", "ARGUMENT", "PASSED", "UNSET", "SET"), table)
    projects.edit(project / "CMakeLists.txt", "${SET}", "$ENV{SET}")
    expected = ["ON", "OFF", "a;b c", "é $HOME 'x'", "1", "yes", "", "by the table"]
    assert seen(xbuild.wheel(project, env={"PASSED": "yes"})) == expected


def test_the_variables_of_scikit_build_core_are_set(xbuild, cmake_project, build_python):
    names = ["SKBUILD", "SKBUILD_PROJECT_VERSION", "SKBUILD_PROJECT_VERSION_FULL", "SKBUILD_STATE", "CMAKE_BUILD_TYPE"]
    project = cmake_project(f"find_package(Python3 REQUIRED)\n{report(*names, 'Python3_EXECUTABLE')}")
    *values, python = seen(xbuild.wheel(project))
    assert values == ["2", "1.2.3", "1.2.3rc1", "wheel", "Release"]
    assert python.startswith(str(build_python))


def test_the_project_name_keeps_its_case(xbuild, make_project):
    files = {
        "pyproject.toml": '[project]\nname = "My.Pkg"\nversion = "1"\n[tool.xbuild]\npackages = ["My_Pkg"]\n'
        "[[tool.xbuild.cmake]]",
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.18)\nproject(${SKBUILD_PROJECT_NAME} NONE)\n"
        "install(FILES a.txt DESTINATION ${SKBUILD_PROJECT_NAME})",
        "My_Pkg/__init__.py": "",
        "a.txt": "",
    }
    assert wheels.payload(xbuild.wheel(make_project(files))) == ["My_Pkg/__init__.py", "My_Pkg/a.txt"]


def test_the_variable_cmake_args_has_the_last_word(xbuild, cmake_project):
    table = 'dest = "demo"\ndefines = { FAST = false }\nargs = ["-DTEXT=a"]'
    project = cmake_project(report("FAST", "TEXT", "CMAKE_GENERATOR", "CMAKE_BUILD_TYPE"), table)
    assert seen(xbuild.wheel(project)) == ["OFF", "a", "Ninja", "Release"]
    env = {"CMAKE_ARGS": "-DFAST=ON -D 'TEXT=b c' -G 'Unix Makefiles' -DCMAKE_BUILD_TYPE=MinSizeRel"}
    assert seen(xbuild.wheel(project, env=env)) == ["ON", "b c", "Unix Makefiles", "MinSizeRel"]
    assert seen(xbuild.wheel(project, "--debug", env=env))[-1] == "Debug"


def test_a_prefix_path_of_the_users_comes_before_site_packages(xbuild, cmake_project):
    project = cmake_project(report("CMAKE_PREFIX_PATH"), 'dest = "demo"\ndefines = { CMAKE_PREFIX_PATH = "/opt/a" }')
    first, second, *_ = seen(xbuild.wheel(project))[0].split(";")
    assert first == "/opt/a" and second.endswith("site-packages")


def test_packages_of_the_target_python_are_found(xbuild, cmake_project):
    rules = """
        find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
        find_package(pybind11 CONFIG REQUIRED)
        find_package(nanobind CONFIG REQUIRED)
    """
    directories = seen(xbuild.wheel(cmake_project(rules + report("pybind11_DIR", "nanobind_DIR"), languages="CXX")))
    assert len(directories) == 2 and all(path.startswith(str(installs.build_env())) for path in directories)


def test_an_entry_point_adds_to_cmakes_search_paths(xbuild, cmake_project, venv):
    projects.write_files(
        venv.site_packages,
        {
            "kit-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: kit\nVersion: 1\n",
            "kit-1.dist-info/entry_points.txt": "[cmake.prefix]\nany = kit.deep\n[cmake.module]\nany = kit.modules\n",
            "kit/__init__.py": "",
            "kit/deep/lib/cmake/Gear/GearConfig.cmake": "set(GEAR found)\n",
            "kit/modules/Lever.cmake": "set(LEVER included)\n",
        },
    )
    project = cmake_project(f"find_package(Gear CONFIG REQUIRED)\ninclude(Lever)\n{report('GEAR', 'LEVER')}")
    assert seen(xbuild.wheel(project, "--python", venv.python)) == ["found", "included"]


def test_only_the_named_targets_are_built(xbuild, cmake_project):
    rules = "add_library(a MODULE a.c)\nadd_library(b MODULE a.c)\nadd_library(broken MODULE broken.c)"
    table = 'targets = ["a", "b"]\ncollect = { "*.so" = "demo" }'
    project = cmake_project(rules, table, "C", {"a.c": "int a;", "broken.c": "#error"})
    assert wheels.payload(xbuild.wheel(project)) == ["demo/__init__.py", "demo/liba.so", "demo/libb.so"]


def test_exclude_filters_what_is_installed(xbuild, cmake_project):
    table = 'dest = "demo"\n[tool.xbuild]\nexclude = ["**/*.h"]'
    project = cmake_project("install(FILES a.h a.txt DESTINATION .)", table, files={"a.h": "", "a.txt": ""})
    assert wheels.payload(xbuild.wheel(project)) == ["demo/__init__.py", "demo/a.txt"]


def test_the_job_limit_is_shared(xbuild, cmake_project, tmp_path):
    script = f"mkdir {tmp_path}/busy && sleep 0.2 && rmdir {tmp_path}/busy\n"
    rules = "".join(f"add_custom_target({name} ALL sh ${{CMAKE_SOURCE_DIR}}/alone.sh)\n" for name in "abc")
    project = cmake_project(rules + report("PROJECT_NAME"), files={"alone.sh": script})
    assert seen(xbuild.wheel(project, "-j1")) == ["demo"]


def test_warnings_are_shown_and_progress_is_not(xbuild, cmake_project):
    rules = 'message(WARNING "mind the gap")\nadd_library(a MODULE a.c)\ninstall(TARGETS a DESTINATION .)'
    printed = xbuild("build", cmake_project(rules, languages="C", files={"a.c": '#warning "from C"\n'})).stderr
    assert "mind the gap" in printed and "from C" in printed
    assert not re.search(r"cargo:|running: |Building C object|-- Detecting", printed), printed


def test_a_configure_error_is_shown_whole(xbuild, cmake_project):
    printed = failure(xbuild, cmake_project('message(FATAL_ERROR "no gears")'))
    assert "CMakeLists.txt:3" in printed and "no gears" in printed and "could not configure `native`" in printed


def test_a_compile_error_is_shown_with_its_command(xbuild, cmake_project):
    project = cmake_project("add_library(a MODULE a.c)", languages="C", files={"a.c": "int a = missing;"})
    printed = failure(xbuild, project)
    assert "a.c:1:9: error" in printed and "-c " in printed


def test_a_project_that_installs_nothing_points_to_collect(xbuild, cmake_project):
    assert "collect" in failure(xbuild, cmake_project(""))


def test_a_pattern_that_collects_nothing_is_an_error(xbuild, cmake_project):
    assert "`**/*.so` in `collect` matches nothing" in failure(
        xbuild, cmake_project("", 'collect = { "**/*.so" = "." }')
    )


def test_the_stable_abi_component_names_the_cmake_that_has_it(xbuild, cmake_project):
    rules = "find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})"
    project = cmake_project(rules + "\n" + report("Python_FOUND"), 'dest = "demo"\n[tool.xbuild]\nabi3 = "3.9"', "C")
    assert "CMake 3.26" in failure(xbuild, project, env=cmake_release("3.25.2"))


@pytest.mark.heavy
@pytest.mark.parametrize("release", ["3.25.2", "3.31.6", "4.1.0", "4.1.2", "4.5.1"])
def test_a_free_threaded_python_is_found_without_its_interpreter(xbuild, copy_fixture, make_venv, release):
    python = installs.python("3.13t")
    project = copy_fixture("cmakemod")
    projects.edit(project / "CMakeLists.txt", "Interpreter Development.Module", "Development.Module")
    wheel = xbuild.wheel(project, "--python", python, env=cmake_release(release))
    assert make_venv(python).install(wheel).run("import cmakemod; print(cmakemod.cube(2))") == "8"


def test_asking_for_libpython_where_there_is_none_points_to_the_module_component(xbuild, cmake_project):
    # Hides every libpython, as in a manylinux image.
    rules = "set(CMAKE_FIND_LIBRARY_PREFIXES none)\nfind_package(Python REQUIRED COMPONENTS Interpreter Development)"
    assert "`Development.Module`" in failure(xbuild, cmake_project(rules, languages="C"))


def test_a_missing_cmake_says_which_table_needs_it(xbuild, cmake_project, tmp_path, build_python):
    for name in ("cc", "c++", "gcc", "g++"):
        (tmp_path / name).symlink_to(f"/usr/bin/{name}")
    result = xbuild("build", cmake_project(""), "--python", build_python, env={"PATH": tmp_path}, status=1)
    assert all(text in result.stderr for text in ("cmake: not found", "[[tool.xbuild.cmake]]", "install"))


def test_a_library_that_is_built_and_left_behind_is_an_error_unless_repair_copies_it(xbuild, copy_fixture, venv):
    project = copy_fixture("peerlib")
    projects.edit(project / "pyproject.toml", "**/libpeer*.so", "libpeer.so")
    assert "needs libpeer_ring.so" in failure(xbuild, project)
    assert (
        venv.install(xbuild.wheel(project, "--repair")).run("import peerlib; print(peerlib.native.peer_next(1))") == "2"
    )
