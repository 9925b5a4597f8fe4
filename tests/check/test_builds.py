"""The load check as the last stage of `xbuild wheel`."""

import json

import pytest

from support import projects, wheels
from support.loading import findings, really_imports
from support.projects import DEMO_FILES, DEMO_MANIFEST
from support.repairs import EXTENSION

USES_HELPER = EXTENSION % ("int helper(void);", "helper()")
HELPER = "int helper(void) { return 7; }"


def extension(settings="", sources='"module.c"', root=""):
    table = f'[[tool.xbuild.extension]]\nname = "demo._core"\nsources = [{sources}]\n{settings}\n'
    return DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + root + table, "module.c": USES_HELPER}


def library(kind, settings=""):
    return f'[[tool.xbuild.library]]\nname = "one"\nkind = "{kind}"\nsources = ["one.c"]\n{settings}\n'


def refusal(xbuild, project, *flags):
    error = xbuild("wheel", project, *flags, status=1).stderr
    assert not list(project.glob("dist/*"))
    assert not really_imports(xbuild.wheel(project, *flags, "--no-check"))
    return error


def test_a_forgotten_library_fails_the_build_and_is_named(xbuild, make_project):
    module = EXTENSION % ("#include <yaml.h>", "yaml_get_version_string()[0]")
    project = make_project(extension() | {"module.c": module})
    error = refusal(xbuild, project)
    assert "`yaml_get_version_string` (in module.c)" in error
    assert 'add "yaml" to `libraries`' in error
    projects.edit(project / "pyproject.toml", "sources", 'libraries = ["yaml"]\nsources')
    assert really_imports(xbuild.wheel(project))


def test_a_wheel_that_skipped_the_check_does_not_pass_it_later(xbuild, make_project):
    project = make_project(extension())
    xbuild.wheel(project, "--no-check")
    for _ in range(2):
        assert "`helper`" in xbuild("wheel", project, status=1).stderr


def test_a_cuda_source_that_cpu_drops_is_named(xbuild, make_project):
    files = extension(sources='"module.cpp", "kernels/scale.cu"') | {
        "module.cpp": EXTENSION % ("namespace gpu { int scale(float *, int); }", "gpu::scale(nullptr, 0)"),
        "kernels/scale.cu": "namespace gpu {\nint scale(float *values,\n          int count)\n{ return 1; } }",
        "kernels/caller.cu": "int caller() {\n    if (scale(0, 0)) { return 1; }\n}",
    }
    error = refusal(xbuild, make_project(files), "--cpu")
    assert "`gpu::scale(float*, int)` (in module.cpp)" in error
    assert "kernels/scale.cu seems to define it, and is left out because CUDA is off" in error


def test_a_source_that_is_not_listed_is_named(xbuild, make_project):
    error = refusal(xbuild, make_project(extension() | {"native/helper.c": HELPER}))
    assert "native/helper.c seems to define it" in error


def test_a_missing_extern_c_within_one_module_is_found_in_its_objects(xbuild, make_project):
    files = extension(sources='"module.cpp", "helper.c"') | {"module.cpp": USES_HELPER, "helper.c": HELPER}
    assert "helper.c defines it as a C function" in refusal(xbuild, make_project(files))


def test_a_symbol_that_a_library_hides_is_explained(xbuild, make_project):
    files = extension('uses = ["one"]\n' + library("shared", 'cflags = ["-fvisibility=hidden"]'))
    error = refusal(xbuild, make_project(files | {"one.c": HELPER}))
    assert "one.c defines it, and demo/libone.so does not export it" in error


def test_a_target_that_is_not_used_is_named(xbuild, make_project):
    error = refusal(xbuild, make_project(extension(library("shared")) | {"one.c": HELPER}))
    assert "one.c defines it, and is not linked in" in error


def test_a_cmake_projects_module_is_checked_too(xbuild, make_project):
    cmake_lists = """
        cmake_minimum_required(VERSION 3.20...4.5)
        project(demo C)
        find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
        Python_add_library(_core MODULE WITH_SOABI module.c)
        install(TARGETS _core DESTINATION demo)
    """
    files = DEMO_FILES | {"CMakeLists.txt": cmake_lists, "module.c": USES_HELPER, "helper.c": HELPER}
    files["pyproject.toml"] += '[[tool.xbuild.cmake]]\ndest = "."\n'
    assert "helper.c seems to define it" in refusal(xbuild, make_project(files))


@pytest.mark.parametrize(
    "files",
    [
        extension('allow-undefined = ["help*"]'),
        extension(root='[tool.xbuild]\nallow-undefined = ["helper"]\n'),
        extension('uses = ["one"]\n' + library("static", 'allow-undefined = ["helper"]')) | {"one.c": "int x;"},
    ],
)
def test_allowed_symbols_may_come_from_the_process(xbuild, make_project, harness, files):
    result = xbuild("wheel", make_project(files))
    assert "warning" not in result.stderr
    (wheel,) = result.lines
    assert really_imports(wheel, env={"LD_PRELOAD": harness.library("libhost.so", HELPER)})
    assert findings(xbuild, wheel, loads=True) == []


def test_one_targets_allowance_does_not_cover_another(xbuild, make_project):
    files = extension(library("shared", 'allow-undefined = ["helper"]')) | {"one.c": "int x;"}
    assert "`helper`" in refusal(xbuild, make_project(files))


def test_a_bad_pattern_is_pointed_at(xbuild, make_project):
    error = xbuild("wheel", make_project(extension('allow-undefined = ["a["]')), status=2).stderr
    assert "pyproject.toml:7" in error and "`a[`" in error


def test_a_plain_library_still_builds_with_a_warning(xbuild, make_project):
    files = DEMO_FILES | {"one.c": "int host(void);\nint answer(void) { return host(); }"}
    files["pyproject.toml"] += library("shared")
    project = make_project(files)
    for _ in range(2):
        result = xbuild("wheel", project, "--json")
        assert "warning: demo/libone.so uses `host` (in one.c)" in result.stderr
        assert result.json["wheels"][0]["findings"][0]["severity"] == "warning"
    assert "allow_undefined" not in json.loads(
        wheels.read(result.json["wheels"][0]["path"], "demo-1.dist-info/xbuild.json")
    )


def test_a_library_of_this_machine_that_loses_a_symbol_is_noticed_without_a_relink(xbuild, make_project, harness):
    harness.library("libinner.so", HELPER)
    harness.library("libouter.so", "", "-l:libinner.so", "-Wl,-rpath,$ORIGIN")
    project = make_project(extension(f'ldflags = ["-Wl,--no-as-needed,-L{harness.lib},-louter,-rpath,{harness.lib}"]'))
    for _ in range(2):
        assert really_imports(xbuild.wheel(project))
    harness.library("libinner.so", "int renamed;")
    assert "`helper`" in xbuild("wheel", project, status=1).stderr


def test_a_repaired_wheel_is_checked_with_its_copies(xbuild, make_project, harness):
    harness.library("libone.so", "int absent(void);\nint helper(void) { return absent(); }")
    project = make_project(extension(f'libraries = ["one"]\nlibrary-dirs = ["{harness.lib}"]'))
    assert "demo.libs/libone-" in refusal(xbuild, project, "--repair")


def test_an_editable_install_is_refused_and_a_later_build_only_warns(xbuild, make_project):
    project = make_project(extension())
    assert "`helper`" in xbuild("wheel", project, "--editable", status=1).stderr
    xbuild("wheel", project, "--editable", "--no-check")
    assert "warning: the wheel will not load: demo/_core" in xbuild("build", project).stderr
