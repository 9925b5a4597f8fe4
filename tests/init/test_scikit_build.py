"""`xbuild init` on projects of scikit-build-core, with that backend as the oracle, and on those of other backends."""

import shutil
import tomllib

import pytest

from support import backends, installs, pins, projects, wheels
from support.commands import run
from support.projects import commit_all, edit, git, snapshot
from support.sdists import make_sdist, names

BUILD_SYSTEM = '[build-system]\nrequires = ["scikit-build-core"]\nbuild-backend = "scikit_build_core.build"\n'
SETTINGS = r"""
[project]
name = "demo"
license = "MIT"
dependencies = ["six"]
dynamic = ["version", "description", "optional-dependencies", "keywords"]

[[tool.dynamic-metadata]]
provider = "scikit_build_core.metadata.regex"
field = "version"
input = "native/version.h"
regex = '(?s)MAJOR (?P<major>\d+).*MINOR (?P<minor>\d+).*DEV (?P<dev>\d+)'
result = "{major}.{minor}.dev{dev}"
remove = '\.dev0'

[[tool.dynamic-metadata]]
provider = "scikit_build_core.metadata.template"
field = "optional-dependencies"
result = { all = ["{project[name]}-data=={project[version]}"] }

[[tool.dynamic-metadata]]
provider = "scikit_build_core.metadata.regex"
field = "description"
input = "native/version.h"
regex = '(?<=// )(?P<value>.*)'

[[tool.dynamic-metadata]]
provider = { path = "tools", module = "words" }

[tool.scikit-build]
experimental = true
build.targets = ["stamp"]
install.components = ["python"]
env = { TONE = "plain", LOUD = { env = "VOLUME", force = true } }
sdist = { exclude = ["*.bak", "/python/demo/drafts"], include = ["keep.bak"] }
cmake.source-dir = "native"
cmake.args = ["-DARG=base"]
cmake.build-type = "MinSizeRel"

[tool.scikit-build.cmake.define]
SWITCH = true
LIST = ["a;b", "{{c}}"]
SAME = { env = "SAME" }
OTHER = { env = "DEMO_OTHER", default = "it's" }
FLAG = { env = "DEMO_FLAG", default = false }

[tool.scikit-build.wheel]
packages = { demo = "python/demo", "acme/plugin" = "extra/plugin" }
exclude = ["**.pyx", "/tests", "demo/lib/*.a"]
install-dir = "demo"
license-files = ["legal/*", "NOTHING*"]
build-tag = "7"
force-include = { "tools/run" = "${SKBUILD_SCRIPTS_DIR}/run" }

[[tool.scikit-build.generate]]
path = "demo/_version.py"
template = 'about = {"$name": "${version}", "cost": "$$1 {#"}'

[[tool.scikit-build.generate]]
path = "sub/version.cmake"
template-path = "native/version.cmake.in"
location = "build"

[[tool.scikit-build.overrides]]
if.any.env = { MODE = "^(fast|quick)$", HURRY = true }
cmake.args = ["-DFAST=1"]
inherit.cmake.define = "append"
cmake.define.SWITCH = false

[[tool.scikit-build.overrides]]
if = { env.MODE = "bare", platform-system = "linux", python-version = ">=3.9" }
cmake.define = { ONLY = "1" }
wheel.exclude = ["*.txt"]
inherit.wheel.exclude = "append"
"""
FILES = {
    "pyproject.toml": BUILD_SYSTEM + SETTINGS,
    "native/CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.15)
        project(demo NONE)
        include(${CMAKE_BINARY_DIR}/sub/version.cmake)
        foreach(name ARG FAST ONLY SWITCH LIST SAME OTHER FLAG GENERATED CMAKE_BUILD_TYPE)
          string(APPEND seen "${name}=${${name}}\\n")
        endforeach()
        file(WRITE ${CMAKE_BINARY_DIR}/seen "${seen}$ENV{TONE} $ENV{LOUD}")
        add_custom_target(stamp ${CMAKE_COMMAND} -E touch stamp.a stamp.txt)
        install(FILES ${CMAKE_BINARY_DIR}/seen DESTINATION . COMPONENT python)
        install(FILES ${CMAKE_BINARY_DIR}/stamp.a ${CMAKE_BINARY_DIR}/stamp.txt DESTINATION lib COMPONENT python)
        install(FILES version.h DESTINATION include)
    """,
    "native/version.h": "// A demo\n#define MAJOR 2\n#define MINOR 5\n#define DEV 0\n",
    "native/version.cmake.in": "set(GENERATED $version)\n",
    "tools/words.py": """
        def dynamic_metadata(settings, project):
            open("leftover", "w").close()
            return {"keywords": ["a", "b"]}
    """,
    "tools/run": "#!python\n",
    "legal/terms": "MIT\n",
    "extra/plugin/__init__.py": "",
    **{
        f"python/demo/{name}": ""
        for name in ["__init__.py", "a.pyx", "old.bak", "keep.bak", "drafts/a.py", "tests/a.py", "sub/tests/a.py"]
    },
}
VARIABLES = [
    {},
    {"MODE": "quick", "SAME": "s", "DEMO_OTHER": "o", "DEMO_FLAG": "yes", "TONE": "t", "VOLUME": "11", "LOUD": "0"},
    pytest.param({"MODE": "barely", "HURRY": "1"}, marks=pytest.mark.heavy),
]


def contents(wheel):
    """The wheel's name less its tags, its files outside `.dist-info`, its licence files, and its metadata."""
    fields = ["Summary", "Keywords", "Requires-Dist", "Provides-Extra", "License-Expression"]
    metadata = wheels.metadata(wheel)
    return (
        wheel.name.split("-")[:3],
        {name: wheels.read(wheel, name) for name in wheels.payload(wheel)},
        [name for name in wheels.members(wheel) if "/licenses/" in name],
        {field: [value.replace("'", '"') for value in metadata.get_all(field)] for field in fields},
    )


def built_by_its_backend(project, env):
    shutil.rmtree(project / "dist", ignore_errors=True)
    run(backends.python(), "-c", "import scikit_build_core.build as b; b.build_wheel('dist')", cwd=project, env=env)
    return next(project.glob("dist/*.whl"))


@pytest.fixture(scope="module")
def converted(module_xbuild, tmp_path_factory):
    """The project as it was, the project after `init`, and what that printed."""
    old, new = (projects.write_files(tmp_path_factory.mktemp(name), FILES) for name in ("old", "new"))
    result = module_xbuild("init", new, "--python", backends.python(), "--no-compare", "--json")
    return old, new, result.json


def test_only_what_is_frozen_is_noted(converted):
    _, new, result = converted
    assert [note.split()[0] for note in result["not_converted"]] == ["`description`", "`keywords`"]
    assert set(snapshot(new)) == {*FILES, "_version.py.in", "version.cmake.in"}


@pytest.mark.parametrize("env", VARIABLES, ids=["plain", "quick", "bare"])
def test_the_wheel_is_that_of_scikit_build_core(module_xbuild, converted, env):
    old, new, _ = converted
    assert contents(module_xbuild.wheel(new, env=env)) == contents(built_by_its_backend(old, env))


def test_the_next_release_and_its_sdist_follow_the_sources(xbuild, converted, tmp_path):
    project = shutil.copytree(converted[1], tmp_path / "next")
    edit(project / "native/version.h", "DEV 0", "DEV 3")
    wheel = xbuild.wheel(project)
    assert b"GENERATED=2.5.dev3" in wheels.read(wheel, "demo/seen")
    assert wheels.metadata(wheel).get_all("Requires-Dist")[1].startswith("demo-data==2.5.dev3")
    in_package = {name for name in names(make_sdist(xbuild, project)) if name.endswith(".bak") or "drafts" in name}
    assert in_package == {"python/demo/keep.bak"}


def test_excludes_hold_under_an_override_and_spare_the_files_that_init_adds(xbuild, make_project):
    settings = """
        [project]
        name = "demo"
        version = "1"
        [tool.scikit-build]
        wheel = { cmake = false, packages = ["./src/demo/"], exclude = ["/tests"] }
        sdist.exclude = ["*.in", "src/demo/drafts"]
        generate = [{ path = "demo/_version.py", template = "version = '$version'" }]
        overrides = [{ if.env.FULL = true, wheel.exclude = ["*.txt"] }]
    """
    files = {f"src/demo/{name}": "" for name in ["__init__.py", "tests/a.py", "drafts/a.py"]}
    project = make_project(files | {"pyproject.toml": BUILD_SYSTEM + settings})
    xbuild("init", project, "--no-compare")
    assert sorted(wheels.payload(xbuild.wheel(project))) == ["demo/__init__.py", "demo/_version.py"]
    assert "_version.py.in" in names(make_sdist(xbuild, project))


def test_a_requirement_is_listed_once_for_each_marker(xbuild, make_project):
    settings = """
        [project]
        name = "demo"
        version = "1"
        [tool.scikit-build]
        cmake.version = ">=3.25"
        overrides = [{ if.platform-system = "darwin", cmake.version = ">=3.29" }]
    """
    project = make_project({"pyproject.toml": BUILD_SYSTEM + settings, "CMakeLists.txt": ""})
    xbuild("init", project, "--no-compare")
    requires = tomllib.loads((project / "pyproject.toml").read_text())["build-system"]["requires"]
    assert requires == ["xbuild-wheel", "cmake>=3.29 ; sys_platform == 'darwin'", "cmake>=3.25"]


def test_a_module_with_its_version_from_git_works(xbuild, make_project, venv):
    settings = """
        [project]
        name = "demo"
        dynamic = ["version"]
        [tool.scikit-build]
        minimum-version = "0.5"
        cmake = { minimum-version = "3.18", targets = ["_core"], define.VALUE = "7" }
        metadata.version.provider = "scikit_build_core.metadata.setuptools_scm"
        [tool.setuptools_scm]
        write_to = "demo/_version.py"
    """
    files = backends.FILES["scikit-build-core"] | {"pyproject.toml": BUILD_SYSTEM + settings, "setup.py": "1 / 0"}
    project = make_project(files)
    commit_all(project)
    git(project, "tag", "v1.0")
    assert xbuild("init", project, "--no-compare", "--json").json["not_converted"] == []
    commit_all(project)
    git(project, "tag", "v1.1")
    venv.install(xbuild.wheel(project))
    assert venv.run("import demo._version; print(demo.answer(), demo._version.version)") == "7 1.1"


@pytest.mark.parametrize(
    ("backend", "more", "files"),
    [
        ("mesonpy", backends.PROJECT, {"meson.build": "", "setup.py": ""}),
        ("maturin", "", {"Cargo.toml": ""}),
        ("hatchling.build", backends.PROJECT + "[tool.hatch.build.targets.wheel.hooks.mypyc]\n", {}),
        ("pdm.backend", backends.PROJECT, {"CMakeLists.txt": "", "pdm_build.py": ""}),
    ],
)
def test_another_backends_build_is_left_alone(xbuild, make_project, backend, more, files):
    project = make_project({"pyproject.toml": backends.pyproject(backend, ["any"], more), **files})
    before = snapshot(project)
    stderr = xbuild("init", project, status=2).stderr
    assert backend in stderr and "xbuild wheel" in stderr and "own-backend.md" in stderr
    assert snapshot(project) == before


def test_a_pure_project_of_another_backend_is_converted(xbuild, make_project):
    pyproject = backends.pyproject("hatchling.build", ["hatchling"], backends.PROJECT)
    project = make_project({"pyproject.toml": pyproject, "hatch.toml": "[envs.test]\n", "demo/__init__.py": ""})
    xbuild("init", project, "--no-compare")
    assert tomllib.loads((project / "pyproject.toml").read_text())["build-system"]["build-backend"] == "xbuild_wheel"
    assert wheels.payload(xbuild.wheel(project)) == ["demo/__init__.py"]


def test_the_script_of_a_backend_that_wraps_setuptools_is_converted(xbuild, make_project):
    script = "from setuptools import setup\nsetup(name='demo', version='1', packages=['demo'])\n"
    pyproject = backends.pyproject("pbr.build", ["pbr"], "")
    project = make_project({"pyproject.toml": pyproject, "setup.py": script, "demo/__init__.py": ""})
    xbuild("init", project, "--python", backends.python(), "--no-compare")
    assert wheels.payload(xbuild.wheel(project)) == ["demo/__init__.py"]


@pytest.mark.heavy
def test_a_readme_of_several_pieces_goes_to_a_file(xbuild, make_project):
    settings = r"""
        [project]
        name = "demo"
        version = "1"
        dynamic = ["readme"]
        [tool.scikit-build]
        wheel.cmake = false
        metadata.readme.provider = "scikit_build_core.metadata.fancy_pypi_readme"
        [tool.hatch.metadata.hooks.fancy-pypi-readme]
        content-type = "text/markdown"
        fragments = [{ text = "# Demo\n" }, { path = "README.md", start-after = "<!-- start -->" }]
        substitutions = [{ pattern = '\]\((?!http)', replacement = "](https://example.org/" }]
    """
    files = {"demo/__init__.py": "", "README.md": "badges<!-- start -->[a](a.md)\n"}
    project = make_project(files | {"pyproject.toml": BUILD_SYSTEM + settings})
    (note,) = xbuild("init", project, "--fetch", "--no-compare", "--json").json["not_converted"]
    assert "fixed in README-pypi.md" in note
    assert wheels.metadata(xbuild.wheel(project)).get_payload() == "# Demo\n[a](https://example.org/a.md)\n"


@pytest.mark.heavy
def test_levenshtein_converts_and_passes_its_own_tests(xbuild, venv, tmp_path):
    project = projects.copy_sdist("levenshtein", "0.28.0", tmp_path)
    result = xbuild("init", project, "--fetch", "--json").json
    assert (result["not_converted"], result["verdict"]) == ([], "same")
    wheel = xbuild.wheel(project, "--fetch")
    assert not [name for name in wheels.payload(wheel) if name.endswith((".pyx", ".cxx", ".cpp", ".txt"))]
    venv.install(wheel, "rapidfuzz", pins.PYTEST)
    tests = shutil.copytree(project / "tests", tmp_path / "run")
    assert " passed" in run(venv.python, "-m", "pytest", "-q", cwd=tests).stdout


@pytest.mark.heavy
def test_pyzmq_converts_and_sends_a_message(xbuild, venv, tmp_path):
    # Without it, pyzmq would download libzmq.
    installs.debian(["libzmq3-dev"])
    project = projects.copy_sdist("pyzmq", "27.3.0", tmp_path)
    assert xbuild("init", project, "--fetch", "--json").json["verdict"] == "same"
    wheel = xbuild.wheel(project, "--fetch")
    assert "licenses/LICENSE.tornado.txt" in wheels.metadata(wheel).get_all("License-File")
    exchange = """if True:
        import zmq
        context = zmq.Context()
        first, second = context.socket(zmq.PAIR), context.socket(zmq.PAIR)
        first.bind("inproc://test")
        second.connect("inproc://test")
        first.send(b"hello")
        print(second.recv(), zmq.backend.Socket.__module__)
    """
    assert venv.install(wheel).run(exchange) == "b'hello' zmq.backend.cython._zmq"
