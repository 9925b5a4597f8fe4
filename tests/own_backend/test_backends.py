"""Each kind of backend builds its project unchanged, with xbuild's grid, labels and checks."""

import tarfile

import pytest

from support import backends, installs, wheels
from support.backends import FILES, SOURCES, compiles, pyproject, setuptools_files
from support.builds import checked_wheel, steps_run
from support.commands import run
from support.projects import commit_all, edit, snapshot
from support.tiers import heavy
from support.toolchains import distribution

IN_TREE_BACKEND = """
    import os
    from setuptools import build_meta

    def get_requires_for_build_wheel(config_settings=None):
        return ["setuptools", *os.environ.get("DEMO_REQUIRES", "").split()]

    def build_wheel(directory, config_settings=None, metadata_directory=None):
        for name in os.environ.get("DEMO_REQUIRES", "").split():
            __import__(name)
        with open("demo/settings.py", "w") as file:
            file.write(f"settings = {config_settings!r}")
        return build_meta.build_wheel(directory)
"""
IN_TREE = setuptools_files() | {
    "tools/backend.py": IN_TREE_BACKEND,
    "pyproject.toml": pyproject("backend", [], 'backend-path = ["tools"]'),
}


@pytest.mark.parametrize("backend", FILES)
def test_a_backend_builds_through_the_cache_and_gives_the_same_bytes_anywhere(xbuild, make_project, answer, backend):
    project = make_project(FILES[backend], "one place/demo")
    checked_wheel(xbuild, project)
    wheel = xbuild.wheel(project, "--repair")
    assert wheel.name.startswith("demo-1.0-cp311-cp311-manylinux")
    assert answer(wheel) == 42
    assert compiles(xbuild.compile_log) == [("module.c", "ran"), ("value.c", "ran")]

    edit(project / "src/value.c", "42", "43")
    edited = xbuild.wheel(project, "--repair")
    assert answer(edited) == 43
    assert compiles(xbuild.compile_log) == [("module.c", "cached"), ("value.c", "ran")]

    clone = make_project(FILES[backend], "another/deeper/demo")
    edit(clone / "src/value.c", "42", "43")
    assert steps_run(xbuild, clone) == []
    assert xbuild.wheel(clone, "--repair", "--no-cache").read_bytes() == edited.read_bytes()


@pytest.mark.parametrize("backend", ["setuptools", *heavy("scikit-build-core", "meson-python")])
def test_pythons_share_what_does_not_include_python(xbuild, make_project, answer, backend):
    pythons = [backends.python(), backends.python("3.13")]
    built = xbuild("wheel", make_project(FILES[backend]), *(f"--python={it}" for it in pythons)).lines
    assert [answer(wheel, python) for wheel, python in zip(built, pythons, strict=True)] == [42, 42]
    outcomes = [outcome for source, outcome in compiles(xbuild.compile_log) if source == "value.c"]
    assert outcomes == ["cached", "ran"]


def test_an_in_tree_backend_gets_its_settings_and_its_dynamic_requirements(xbuild, make_project, venv):
    project = make_project(IN_TREE)
    env = {"DEMO_REQUIRES": "six"}
    refused = xbuild("wheel", project, env=env, status=1).stderr
    assert "requires `six`" in refused
    assert "--fetch" in refused

    settings = ["-C", "one=a b", "-C--many=1", "-C", "--many=x=y", "-C", "bare"]
    wheel = xbuild.wheel(project, "--fetch", *settings, env=env)
    printed = venv.install(wheel).run("from demo import settings; print(settings.settings)")
    assert printed == "{'one': 'a b', '--many': ['1', 'x=y'], 'bare': ''}"
    assert not (project / "demo/settings.py").exists()


def test_a_changed_setting_builds_again(xbuild, make_project, answer):
    project = make_project(FILES["scikit-build-core"])
    assert [answer(xbuild.wheel(project, f"-Ccmake.define.VALUE={it}")) for it in (7, 8)] == [7, 8]


def test_a_missing_requirement_is_refused_or_fetched(xbuild, make_project, make_venv, answer):
    project, bare = make_project(setuptools_files()), make_venv().python
    assert "requires `setuptools>=40.8.0`" in xbuild("wheel", project, "--python", bare, status=1).stderr
    assert answer(xbuild.wheel(project, "--python", bare, "--fetch")) == 42
    assert steps_run(xbuild, project, "--python", bare) == []


def test_requirements_with_markers_and_the_implied_one_count(xbuild, make_project, venv):
    requires = ["setuptools", "absent; python_version >= '3.8'", "other; sys_platform == 'win32'"]
    manifest = pyproject("setuptools.build_meta", requires, backends.PROJECT)
    distribution(venv.site_packages, "setuptools", "58.1.0")
    error = xbuild(
        "wheel", make_project(setuptools_files() | {"pyproject.toml": manifest}), "--python", venv.python, status=1
    ).stderr
    assert "requires `absent; python_version >= '3.8'`, `setuptools>=61` (58.1.0 is installed), which" in error


def test_a_build_hook_of_hatch_runs_once(xbuild, make_project):
    hook = """
        from hatchling.builders.hooks.plugin.interface import BuildHookInterface
        class Hook(BuildHookInterface):
            def initialize(self, version, build_data):
                open("demo/made.py", "w").close()
    """
    manifest = pyproject("hatchling.build", ["hatchling==1.27.0"], f"{backends.PROJECT}[tool.hatch.build.hooks.custom]")
    project = make_project({"pyproject.toml": manifest, "hatch_build.py": hook, "demo/__init__.py": ""})
    assert wheels.payload(checked_wheel(xbuild, project, "--fetch")) == ["demo/__init__.py", "demo/made.py"]


def test_a_mistyped_table_is_named(xbuild, make_project):
    project = make_project(setuptools_files() | {"pyproject.toml": "[tool.xbuild.tset]"})
    assert "did you mean `test`" in xbuild("wheel", project, status=2).stderr


def test_the_job_limit_reaches_the_backend(xbuild, make_project):
    check = 'assert os.environ["MAX_JOBS"] == os.environ["CMAKE_BUILD_PARALLEL_LEVEL"] == "3"'
    project = make_project(setuptools_files(check))
    xbuild.wheel(project, "-j3")
    assert steps_run(xbuild, project, "-j1") == []


def test_the_tables_for_any_backend_and_the_flags_for_names_apply(xbuild, make_project):
    tables = """
        [tool.xbuild]
        test.command = ["python", "-c", "import demo, sys; sys.exit(demo.answer() - {{ env.EXPECTED }})"]
        repair.plat = "manylinux_2_28_x86_64"
        repair.only-plat = true
    """
    project = make_project(setuptools_files() | {"pyproject.toml": tables})
    flags = ["--repair", "--test", "--local-version=mine", "--build-number=3"]
    xbuild("wheel", project, *flags, env={"EXPECTED": "1"}, status=1)
    assert not list(project.glob("dist/*"))
    wheel = xbuild.wheel(project, *flags, env={"EXPECTED": "42"})
    assert wheel.name == "demo-1.0+mine-3-cp311-cp311-manylinux_2_28_x86_64.whl"
    assert wheels.metadata(wheel)["Version"] == "1.0+mine"
    run(installs.tool("twine"), "check", wheel)


def test_an_abi3_wheel_is_written_once_from_the_oldest_python(xbuild, make_project):
    limited = 'py_limited_api=True, define_macros=[("Py_LIMITED_API", "0x03090000")]'
    options = 'version="1.0", options={"bdist_wheel": {"py_limited_api": "cp39"}}'
    project = make_project(setuptools_files(extension=limited, keywords=options))
    report = xbuild(
        "wheel", project, "--python", backends.python("3.13"), "--python", backends.python(), "--test", "--json"
    )
    (wheel,) = report.json["wheels"]
    assert wheel["path"].endswith("demo-1.0-cp39-abi3-linux_x86_64.whl")
    assert (wheel["variant"], len(wheel["tests"])) == ("cp311-cpu", 2)


def test_a_python_outside_the_scripts_range_is_refused(xbuild, make_project):
    project = make_project(setuptools_files(keywords='version="1.0", python_requires=">=3.12"'))
    assert "requires Python >=3.12" in xbuild("wheel", project, status=2).stderr


def test_debug_information_survives_a_backend_that_strips(xbuild, make_project, tmp_path):
    wheel = xbuild.wheel(make_project(FILES["scikit-build-core"]), "--debug-info=keep")
    (module,) = wheels.unpack(wheel, tmp_path / "unpacked").glob("demo/*.so")
    assert "./src/value.c" in run("readelf", "--debug-dump=info", module).stdout
    assert bytes(tmp_path) not in module.read_bytes()


def test_a_library_that_the_script_builds_beside_the_extension_is_repaired_in(xbuild, make_project, answer):
    build = 'subprocess.check_call("mkdir -p lib && cc -shared -fPIC src/value.c -o lib/libvalue.so", shell=True)'
    linked = 'libraries=["value"], library_dirs=["lib"]'
    project = make_project(setuptools_files(build, linked, sources='["src/module.c"]'))
    wheel = xbuild.wheel(project, "--repair")
    assert any(name.startswith("demo.libs/libvalue") for name in wheels.members(wheel))
    assert answer(wheel) == 42


def test_a_failure_shows_the_compilers_error_in_the_users_file_and_the_log(xbuild, make_project):
    project = make_project(FILES["scikit-build-core"] | {"src/value.c": "int value(void) { return missing; }\n"})
    error = xbuild("wheel", project, status=1).stderr
    assert f"{project}/src/value.c:1:26: error:" in error
    log = project / "build/xbuild/cp311-cpu/backend.log"
    assert str(log) in error
    assert "The C compiler identification" in log.read_text()


def test_a_failure_of_the_script_shows_its_own_frames(xbuild, make_project):
    error = xbuild("wheel", make_project(setuptools_files("import no_such_module")), status=1).stderr
    assert "No module named 'no_such_module'" in error
    assert "[build-system].requires" in error
    assert "build_meta.py" not in error


def test_a_wheel_that_would_not_load_is_refused(xbuild, make_project):
    project = make_project(setuptools_files(sources='["src/module.c"]'))
    assert "value" in xbuild("wheel", project, status=1).stderr.partition("would not load")[2]


@pytest.mark.parametrize("backend", ["setuptools", *heavy("scikit-build-core", "meson-python")])
def test_sdist_calls_the_backend(xbuild, make_project, answer, tmp_path, backend):
    project = make_project(FILES[backend])
    commit_all(project)
    before = snapshot(project)
    (path,) = xbuild("sdist", project).lines
    first = (project / path).read_bytes()
    assert (project / xbuild("sdist", project).lines[0]).read_bytes() == first
    assert snapshot(project) == before

    with tarfile.open(path) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    assert answer(xbuild.wheel(tmp_path / "unpacked/demo-1.0")) == 42


@pytest.mark.parametrize(
    ("files", "backend"),
    [
        ({"setup.py": "from setuptools import setup\nsetup()\n"}, None),
        ({"setup.py": "from setuptools import setup\nsetup(cffi_modules=[])\n"}, "setuptools.build_meta:__legacy__"),
        ({"CMakeLists.txt": ""}, None),
        ({"pyproject.toml": pyproject("flit_core.buildapi", [], backends.PROJECT)}, None),
        ({"pyproject.toml": pyproject("other", [], backends.PROJECT), "meson.build": ""}, "other"),
        ({"pyproject.toml": pyproject("xbuild_wheel", [], backends.PROJECT), "setup.py": "anything()"}, None),
    ],
)
def test_only_a_project_that_needs_its_backend_gets_it(xbuild, make_project, files, backend):
    project = make_project(SOURCES | {"pyproject.toml": backends.PROJECT} | files)
    assert xbuild("configure", project, "--json").json["variants"][0]["backend"] == backend


def test_a_manifest_that_hides_a_script_and_builds_nothing_draws_a_warning(xbuild, make_project):
    manifest = f'{backends.PROJECT}[tool.xbuild]\npackages = ["demo"]\n'
    project = make_project(setuptools_files() | {"pyproject.toml": manifest})
    assert "setup.py is not used" in xbuild("wheel", project).stderr
    assert "-C key is for a project's own backend" in xbuild("wheel", project, "-Ckey=1", status=2).stderr


def test_a_script_that_runs_xbuild_on_its_own_project_is_stopped(xbuild, make_project):
    project = make_project(setuptools_files(f"subprocess.check_call([{str(xbuild.path)!r}, 'wheel'])"))
    assert "would run that backend again" in xbuild("wheel", project, status=1).stderr


@pytest.mark.heavy
@pytest.mark.parametrize("backend", ["setuptools", "scikit-build-core", "meson-python"])
def test_manylinux_gives_the_backend_its_compiler(xbuild, make_project, answer, backend):
    wheel = xbuild.wheel(make_project(FILES[backend]), "--manylinux=2_17", "--fetch")
    assert "manylinux_2_17" in wheel.name
    assert answer(wheel) == 42
    (module,) = (name for name in wheels.members(wheel) if name.endswith(".so"))
    assert b"conda-forge gcc" in wheels.read(wheel, module)
