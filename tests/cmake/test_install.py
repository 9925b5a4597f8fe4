"""Where a CMake project's files go: into the wheel, and never over the user's own."""

import re

import pytest

from support import REPO, projects, wheels
from support.builds import checked_wheel
from support.cmake import call, cmake_release, failure
from support.commands import run

INSTALL_NOTE = "install(FILES note.txt DESTINATION share)"
NOTE = {"note.txt": "from the project"}


@pytest.fixture
def outside(tmp_path):
    """A directory of the user's, which has to stay as it is."""
    directory = projects.write_files(tmp_path / "outside", {"share/note.txt": "the user's"})
    before = projects.snapshot(directory)
    yield directory
    assert projects.snapshot(directory) == before


def recipe(marker):
    """The tables of the example in docs/cmake.md that holds `marker`."""
    examples = re.findall(r"```toml\n(.*?)```", (REPO / "docs/cmake.md").read_text(), re.DOTALL)
    (example,) = (example for example in examples if marker in example)
    return projects.DEMO_MANIFEST + example


@pytest.mark.parametrize(
    "setting",
    [
        'defines = { CMAKE_INSTALL_PREFIX = "OUTSIDE" }',
        'defines = { "CMAKE_STAGING_PREFIX:PATH" = "OUTSIDE" }',
        'args = ["-D", "CMAKE_INSTALL_PREFIX:PATH=OUTSIDE"]',
        'args = ["--install-prefix", "OUTSIDE"]',
        'env = { CMAKE_ARGS = "-DCMAKE_INSTALL_PREFIX=OUTSIDE" }',
    ],
)
def test_an_install_prefix_in_the_table_is_ignored_with_a_warning(xbuild, cmake_project, outside, setting):
    project = cmake_project(INSTALL_NOTE, f'dest = "demo"\n{setting}'.replace("OUTSIDE", str(outside)), files=NOTE)
    result = xbuild("wheel", project)
    assert f"_PREFIX={outside} is ignored" in result.stderr
    assert wheels.payload(xbuild.cwd / result.lines[0]) == ["demo/__init__.py", "demo/share/note.txt"]


@pytest.mark.parametrize("storage", ["", 'CACHE PATH "" FORCE'])
def test_a_prefix_that_the_cmakelists_sets_stands_for_dest(xbuild, cmake_project, outside, storage):
    rules = f"""
        set(CMAKE_INSTALL_PREFIX {outside} {storage})
        {INSTALL_NOTE}
        install(FILES note.txt DESTINATION ${{CMAKE_INSTALL_PREFIX}}/absolute)
    """
    wheel = xbuild.wheel(cmake_project(rules, files=NOTE))
    assert wheels.payload(wheel) == ["demo/__init__.py", "demo/absolute/note.txt", "demo/share/note.txt"]


def test_a_prefix_inside_the_wheel_is_obeyed(xbuild, cmake_project):
    rules = f"set(CMAKE_INSTALL_PREFIX ${{SKBUILD_PLATLIB_DIR}}/other)\n{INSTALL_NOTE}"
    assert "other/share/note.txt" in wheels.payload(xbuild.wheel(cmake_project(rules, files=NOTE)))


def test_a_prefix_in_the_build_tree_can_be_collected_from(xbuild, cmake_project):
    table = """
        defines = { CMAKE_INSTALL_PREFIX = "{{ dirs.cmake }}/prefix" }
        targets = ["install"]
        collect = { "prefix/share/*" = "demo" }
    """
    assert "demo/note.txt" in wheels.payload(xbuild.wheel(cmake_project(INSTALL_NOTE, table, files=NOTE)))


def test_destdir_does_not_lead_outside(xbuild, cmake_project, outside):
    project = cmake_project(INSTALL_NOTE, f'dest = "demo"\nenv = {{ DESTDIR = "{outside}" }}', files=NOTE)
    assert "demo/share/note.txt" in wheels.payload(xbuild.wheel(project))


@pytest.mark.parametrize(
    "rule",
    [
        "install(FILES note.txt DESTINATION OUTSIDE/share)",
        "install(FILES note.txt DESTINATION ../../../../../../../../outside/share)",
        'install(CODE "file(INSTALL ${CMAKE_SOURCE_DIR}/note.txt DESTINATION OUTSIDE/share)")',
        "install(FILES note.txt DESTINATION ${CMAKE_SOURCE_DIR}/docs)",
    ],
)
def test_a_destination_outside_the_wheel_is_refused(xbuild, cmake_project, outside, rule):
    project = cmake_project(rule.replace("OUTSIDE", str(outside)), files=NOTE)
    assert "outside the wheel" in failure(xbuild, project)
    assert not (project / "docs").exists()


@pytest.mark.heavy
def test_a_cmake_that_does_not_list_its_rules_is_kept_inside_too(xbuild, cmake_project, outside):
    project = cmake_project(f"install(FILES note.txt DESTINATION {outside}/share)", files=NOTE)
    assert "outside the wheel" in failure(xbuild, project, env=cmake_release("3.18.4.post1"))


def test_install_code_finds_the_installed_files_with_or_without_destdir(xbuild, cmake_project):
    rules = f"""
        {INSTALL_NOTE}
        install(CODE [[
          file(READ ${{CMAKE_INSTALL_PREFIX}}/share/note.txt text)
          file(WRITE $ENV{{DESTDIR}}${{CMAKE_INSTALL_PREFIX}}/copy.txt ${{text}})
        ]])
    """
    assert wheels.read(xbuild.wheel(cmake_project(rules, files=NOTE)), "demo/copy.txt") == b"from the project"


def test_an_external_project_installs_only_inside_the_project(xbuild, cmake_project, outside):
    rules = f"""
        include(ExternalProject)
        ExternalProject_Add(a SOURCE_DIR ${{CMAKE_SOURCE_DIR}}/dep CMAKE_ARGS -DCMAKE_INSTALL_PREFIX={outside})
        ExternalProject_Add(b SOURCE_DIR ${{CMAKE_SOURCE_DIR}}/dep CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=<INSTALL_DIR>)
        install(FILES ${{CMAKE_BINARY_DIR}}/b-prefix/share/note.txt DESTINATION .)
    """
    dependency = f"cmake_minimum_required(VERSION 3.18)\nproject(dep NONE)\n{INSTALL_NOTE}"
    result = xbuild("wheel", cmake_project(rules, files={"dep/CMakeLists.txt": dependency, "dep/note.txt": "dep"}))
    assert f"{outside}/share/note.txt was not installed" in result.stderr
    assert wheels.payload(xbuild.cwd / result.lines[0]) == ["demo/__init__.py", "demo/note.txt"]


def test_an_old_copy_of_what_was_not_installed_is_not_shipped(xbuild, cmake_project, outside):
    rules = f"""
        include(ExternalProject)
        ExternalProject_Add(a SOURCE_DIR ${{CMAKE_SOURCE_DIR}}/dep CMAKE_ARGS -DCMAKE_INSTALL_PREFIX={outside})
        install(FILES {outside}/share/note.txt DESTINATION .)
    """
    dependency = f"cmake_minimum_required(VERSION 3.18)\nproject(dep NONE)\n{INSTALL_NOTE}"
    project = cmake_project(rules, files={"dep/CMakeLists.txt": dependency, "dep/note.txt": "dep"})
    assert f"an old copy of {outside}/share/note.txt" in failure(xbuild, project)


def test_the_install_target_overwrites_no_source(xbuild, cmake_project):
    rules = f"set(CMAKE_INSTALL_PREFIX ${{CMAKE_SOURCE_DIR}}/demo)\n{INSTALL_NOTE}"
    project = cmake_project(rules, 'dest = "demo"\ntargets = ["install"]', files=NOTE)
    before = projects.snapshot(project)
    assert wheels.read(xbuild.wheel(project), "demo/share/note.txt") == b"from the project"
    assert projects.snapshot(project) == before


def test_libraries_that_are_installed_into_the_wheel_and_the_sources_ship_once(xbuild, cmake_project, venv):
    rules = """
        add_library(base SHARED base.c)
        add_library(top SHARED top.c)
        target_link_libraries(top base)
        install(TARGETS base top)
        install(FILES base.c TYPE INCLUDE)
        foreach(root ${CMAKE_CURRENT_SOURCE_DIR} ${SKBUILD_PLATLIB_DIR})
          install(TARGETS base top DESTINATION ${root}/demo/lib)
        endforeach()
        install(FILES top.c DESTINATION ${CMAKE_CURRENT_SOURCE_DIR}/demo)
    """
    files = {
        "pyproject.toml": recipe('"/include/"'),
        "base.c": "int base(void) { return 41; }",
        "top.c": "int base(void);\nint answer(void) { return base() + 1; }",
    }
    wheel = checked_wheel(xbuild, cmake_project(rules, languages="C", files=files))
    assert wheels.payload(wheel) == ["demo/__init__.py", "demo/lib/libbase.so", "demo/lib/libtop.so", "demo/top.c"]
    assert call(venv.install(wheel), "lib/libtop.so") == 42


def test_a_library_that_is_built_into_the_package_can_be_kept_in_the_build_tree(xbuild, cmake_project, venv):
    rules = """
        add_library(a SHARED a.c)
        set_target_properties(a PROPERTIES OUTPUT_NAME a_cpu LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/demo)
    """
    project = cmake_project(rules, 'collect = { "**/*.so" = "demo" }', "C", {"a.c": "int answer(void) { return 7; }"})
    assert "CMAKE_LIBRARY_OUTPUT_DIRECTORY_RELEASE" in failure(xbuild, project)

    (project / "demo/liba_cpu.so").unlink()
    (project / "pyproject.toml").write_text(recipe("OUTPUT_DIRECTORY"))
    assert call(venv.install(checked_wheel(xbuild, project)), "liba_cpu.so") == 7


COMPONENTS = """
    install(FILES note.txt DESTINATION python COMPONENT python)
    install(FILES note.txt DESTINATION extra COMPONENT extra EXCLUDE_FROM_ALL)
    install(FILES note.txt DESTINATION OUTSIDE/share COMPONENT system)
"""


def test_only_the_named_components_are_installed(xbuild, cmake_project, outside):
    table = 'dest = "demo"\ncomponents = ["python", "extra"]'
    wheel = xbuild.wheel(cmake_project(COMPONENTS.replace("OUTSIDE", str(outside)), table, files=NOTE))
    assert wheels.payload(wheel) == ["demo/__init__.py", "demo/extra/note.txt", "demo/python/note.txt"]


def test_an_unknown_component_is_refused_with_the_known_ones(xbuild, cmake_project):
    printed = failure(xbuild, cmake_project(COMPONENTS, 'components = ["python", "pyhton"]', files=NOTE))
    assert "no install component `pyhton`" in printed and "python, extra, system" in printed


def test_components_do_not_go_with_collect(xbuild, cmake_project):
    project = cmake_project("", 'components = ["a"]\ncollect = { "*" = "demo" }')
    assert "`components`" in failure(xbuild, project, status=2)


def test_a_scheme_installs_into_the_environments_prefix(xbuild, cmake_project, venv):
    rules = f"""
        add_library(base SHARED base.c)
        add_executable(tool tool.c)
        target_link_libraries(tool base)
        install(TARGETS base tool)
        {INSTALL_NOTE}
    """
    files = {"base.c": "int base(void) { return 5; }", "tool.c": "int base(void);\nint main() { return base(); }"}
    venv.install(xbuild.wheel(cmake_project(rules, 'scheme = "data"', "C", NOTE | files)))
    assert (venv.prefix / "share/note.txt").read_text() == "from the project"
    run(venv.bin / "tool", status=5)


def test_a_scheme_applies_to_what_is_collected(xbuild, cmake_project, venv):
    table = 'scheme = "scripts"\ncollect = { "tool" = "." }'
    project = cmake_project("add_executable(tool tool.c)", table, "C", {"tool.c": "int main() { return 6; }"})
    run(venv.install(xbuild.wheel(project)).bin / "tool", status=6)
