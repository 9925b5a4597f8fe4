"""`wheel --repair`, and the search paths of a wheel that is not repaired."""

import shutil

from support import installs, projects, wheels
from support.repairs import EXTENSION, call_answer, copy_stems

ANSWER = "int which(void); int answer(void) { return which(); }"
WHICH = "int which(void) { return %d; }"
MANIFEST = '[project]\nname = "demo"\nversion = "1.0"\n'
IMPORT = "import demo._core as core; print(core.answer)"


def project_with(harness, tables, files=None):
    files = {"pyproject.toml": MANIFEST + tables, "src/demo/__init__.py": ""} | (files or {})
    return projects.write_files(harness.root / "project", files)


def extension_project(harness, more=""):
    harness.library("libfoo.so.1", WHICH % 1)
    table = f"""
        [[tool.xbuild.extension]]
        name = "demo._core"
        sources = ["core.c"]
        library-dirs = ["{harness.lib}"]
        libraries = [":libfoo.so.1"]
    """
    return project_with(harness, table + more, {"core.c": EXTENSION % ("int which(void);", "which()")})


def prebuilt_project(harness):
    return project_with(harness, '[[tool.xbuild.files]]\nfrom = "out"\ndest = "demo"')


def test_repairing_in_the_same_pass_is_repeatable_and_never_stale(harness, xbuild, make_venv):
    project = extension_project(harness)
    first = xbuild.wheel(project, "--repair").read_bytes()
    assert harness.repair(xbuild.wheel(project)).read_bytes() == first
    (again,) = xbuild("wheel", project, "--repair", "--json").json["wheels"]
    assert again["up_to_date"] and len(again["repair"]["copied"]) == 1

    harness.library("libfoo.so.1", WHICH % 2)
    changed = xbuild.wheel(project, "--repair")
    assert changed.read_bytes() == xbuild.wheel(project, "--repair", "--no-cache", "-o", "clean").read_bytes()
    harness.remove_work_dir()
    assert copy_stems(changed) == ["libfoo"] and make_venv().install(changed).run(IMPORT) == "2"


def test_the_manifest_holds_the_options(harness, xbuild):
    table = '[tool.xbuild.repair]\nlib-dir = "demo/lib"\nplat = "manylinux_2_28"\nonly-plat = true\nlocal-version = "x"'
    project = extension_project(harness, table)
    wheel = xbuild.wheel(project, "--repair")
    assert wheel.name.startswith("demo-1.0+x-") and wheel.name.endswith("-manylinux_2_28_x86_64.whl")
    assert any(name.startswith("demo/lib/libfoo-") for name in wheels.members(wheel))
    projects.edit(project / "pyproject.toml", "2_28", "2_29")
    error = xbuild("wheel", project, "--repair", status=2).stderr
    assert "not a known platform" in error and "pyproject.toml:" in error


def test_a_pure_project_needs_no_repair(harness, xbuild):
    assert xbuild.wheel(project_with(harness, ""), "--repair").name == "demo-1.0-py3-none-any.whl"


def test_an_unrepaired_wheel_outlives_its_source_tree(harness, xbuild, make_venv):
    project, building = prebuilt_project(harness), make_venv()
    own = harness.library("libown.so", "int own(void) { return 30; }", directory=project / "out/lib")
    system = harness.library("libsystem.so", "int outer(void) { return 10; }")
    sibling = harness.library(
        "libsibling.so", "int other(void) { return 2; }", directory=building.site_packages / "other"
    )
    source = "int own(void), outer(void), other(void); int answer(void) { return own() + outer() + other(); }"
    rpath = f"-Wl,-rpath,{own.parent}::{harness.lib}:{sibling.parent}"
    harness.link(project / "out/plugin.so", source, "-shared", own, system, sibling, rpath)
    right = harness.link(project / "out/right.so", "", "-shared", own, "-Wl,-rpath,$ORIGIN/lib")
    wheel = xbuild.wheel(project, "--python", building.python, "-o", "wheels")
    assert wheels.read(wheel, "demo/right.so") == right.read_bytes()

    using = make_venv().install(wheel)
    shutil.move(sibling.parent, using.site_packages)
    shutil.rmtree(project)
    assert call_answer(using) == 42
    assert wheels.search_path(using.site_packages / "demo/plugin.so") == [
        str(harness.lib),
        "$ORIGIN/../other",
        "$ORIGIN/lib",
    ]


def test_a_library_left_in_the_source_tree_is_an_error_unless_repaired(harness, xbuild, venv):
    project = prebuilt_project(harness)
    library = harness.library("libleft.so", WHICH % 42, directory=project / "vendor")
    harness.link(project / "out/plugin.so", ANSWER, "-shared", library, f"-Wl,-rpath,{library.parent}")
    assert f"demo/plugin.so needs libleft.so, which is only at {library}" in xbuild("wheel", project, status=1).stderr
    wheel = xbuild.wheel(project, "--repair", "-o", "wheels")
    shutil.rmtree(project)
    assert call_answer(venv.install(wheel)) == 42


def test_repair_finds_nvidias_wheels_in_the_active_environment(harness):
    runtime = installs.cuda13() / "lib/libcudart.so.13"
    wheel = harness.wheel(harness.plugin("", runtime, "-Wl,-rpath,$ORIGIN/../nvidia/cu13/lib"))
    (copy,) = harness.report(wheel, env={"VIRTUAL_ENV": installs.cuda13_env()})["copied"]
    assert (copy["source"], copy["package"]["name"]) == (str(runtime), "nvidia-cuda-runtime")
