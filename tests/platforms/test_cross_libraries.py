"""`libraries` in a cross build: one that the platform lacks is refused early, and no other is."""

import pytest

from support import wheels
from support.commands import run
from support.projects import DEMO_FILES, DEMO_MANIFEST
from support.toolchains import script

CC = "aarch64-linux-gnu-gcc"
ARM_GCC = {"CC": CC, "CXX": "aarch64-linux-gnu-g++"}
ANSWER = "int answer(void) { return 42; }"
USES_ANSWER = "int answer(void);\nint twice(void) { return 2 * answer(); }"


def project_files(settings, source="int unused;"):
    """A shared library `demo`, whose table ends in `settings`."""
    table = f'[[tool.xbuild.library]]\nname = "demo"\nkind = "shared"\nsources = ["demo.c"]\n{settings}\n'
    return DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + table, "demo.c": source}


def answer_library(path, compiler=CC):
    """Builds `answer` into a shared library or an archive, according to the name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    compiled = path.with_name("an_object_with_a_long_name.o")
    run(compiler, "-c", "-fPIC", "-xc", "-", "-o", compiled, input=ANSWER)
    if path.suffix == ".a":
        run("ar", "rcs", path, compiled)
    else:
        run(compiler, "-shared", compiled, "-o", path)


def needed_by_demo(wheel, tmp_path):
    return wheels.dynamic(wheels.unpack(wheel, tmp_path / "unpacked") / "demo/libdemo.so", "NEEDED")


def needed_after_build(xbuild, project, env):
    """For a library in the project's directories, to which an unrepaired wheel may not lead."""
    xbuild("build", project, env=env)
    return {name for path in project.glob("build/**/libdemo.so") for name in wheels.dynamic(path, "NEEDED")}


def test_a_library_that_only_this_machine_has_is_refused_before_anything_compiles(xbuild, make_project):
    project = make_project(project_files('libraries = ["m", "yaml"]'))
    error = xbuild("wheel", project, env=ARM_GCC, status=1).stderr
    assert "cannot find the library `yaml` for aarch64 Linux" in error
    assert "this machine's copy cannot be linked" in error
    assert "pyproject.toml:4" in error and "[[tool.xbuild.library]]" in error
    assert "`library-dirs`" in error and "`uses`" in error and ".pc file" in error
    assert list(project.rglob("*.o")) == []
    assert xbuild.wheel(project).name.endswith("-linux_x86_64.whl")


def test_the_error_points_at_the_static_library_that_asks(xbuild, make_project):
    inner = '[[tool.xbuild.library]]\nname = "inner"\nkind = "static"\nsources = ["demo.c"]\nlibraries = ["yaml"]'
    project = make_project(project_files(f'uses = ["inner"]\n{inner}'))
    error = xbuild("wheel", project, env=ARM_GCC, status=1).stderr
    assert "`yaml` for aarch64 Linux" in error and "pyproject.toml:9" in error


def test_the_compilers_own_libraries_are_found(xbuild, make_project, tmp_path):
    source = "#include <math.h>\ndouble wave(double x) { return sin(x); }"
    project = make_project(project_files('libraries = ["m", "pthread", "gcc", ":libm.so.6"]', source))
    wheel = xbuild.wheel(project, env=ARM_GCC)
    assert wheel.name.endswith("-linux_aarch64.whl")
    assert "libm.so.6" in needed_by_demo(wheel, tmp_path)


@pytest.mark.parametrize("name", ["libanswer.so", "libanswer.a"])
def test_only_a_file_for_the_platform_counts(xbuild, make_project, name):
    project = make_project(project_files('libraries = ["answer"]\nlibrary-dirs = ["vendor"]', USES_ANSWER))
    answer_library(project / "vendor" / name, "cc")
    assert f"vendor/{name} is for x86_64" in xbuild("build", project, env=ARM_GCC, status=1).stderr
    answer_library(project / "vendor" / name)
    xbuild("build", project, env=ARM_GCC)


@pytest.mark.parametrize(
    ("settings", "ldflags"),
    [
        ('ldflags = ["-L", "vendor"]', ""),
        ('ldflags = ["-Wl,-L,vendor"]', ""),
        ('ldflags = ["-Bvendor"]', ""),
        ("", "-Lvendor"),
        ("", "@vendor/flags"),
    ],
)
def test_a_directory_in_the_linkers_flags_counts(xbuild, make_project, settings, ldflags):
    files = project_files(f'libraries = ["answer"]\n{settings}', USES_ANSWER) | {"vendor/flags": "-Lvendor"}
    project = make_project(files)
    answer_library(project / "vendor/libanswer.so")
    assert "libanswer.so" in needed_after_build(xbuild, project, ARM_GCC | {"LDFLAGS": ldflags})


def test_a_wrapper_script_may_add_a_directory(xbuild, make_project, tmp_path):
    answer_library(tmp_path / "lib/libanswer.so")
    wrapper = script(tmp_path / "wrapped-cc", f'exec {CC} -L{tmp_path}/lib "$@"')
    project = make_project(project_files('libraries = ["answer"]', USES_ANSWER))
    assert "libanswer.so" in needed_by_demo(xbuild.wheel(project, env={"CC": wrapper}), tmp_path)


def test_a_library_that_a_command_will_build_is_not_refused(xbuild, make_project):
    settings = f"""
        libraries = ["answer"]
        library-dirs = ["{{{{ dirs.build }}}}/made"]
        [[tool.xbuild.command]]
        run = ["{CC}", "-shared", "-fPIC", "answer.c", "-o", "{{{{ dirs.build }}}}/made/libanswer.so"]
        outputs = ["{{{{ dirs.build }}}}/made/libanswer.so"]
    """
    project = make_project(project_files(settings, USES_ANSWER) | {"answer.c": ANSWER})
    assert "libanswer.so" in needed_after_build(xbuild, project, ARM_GCC)


def test_a_library_that_cmake_will_build_is_not_refused(xbuild, make_project, tmp_path):
    settings = """
        uses = ["vendored"]
        libraries = ["answer"]
        [[tool.xbuild.cmake]]
        name = "vendored"
        source = "vendor"
        dest = "demo"
    """
    cmake_lists = """
        cmake_minimum_required(VERSION 3.20...4.5)
        project(answer C)
        add_library(answer SHARED answer.c)
        install(TARGETS answer)
    """
    files = project_files(settings, USES_ANSWER) | {"vendor/CMakeLists.txt": cmake_lists, "vendor/answer.c": ANSWER}
    needed = needed_by_demo(xbuild.wheel(make_project(files), env=ARM_GCC), tmp_path)
    assert "$ORIGIN/../demo/lib/libanswer.so" in needed
