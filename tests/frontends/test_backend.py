"""The PEP 517 backend, through real frontends and by calling its hooks."""

import json
import shlex
import tarfile
import tomllib

import pytest

from support import REPO, calc, installs, projects, wheels
from support.commands import XBUILD, run
from support.docs import recipe
from support.frontends import BUILD_SYSTEM

ANSWER = "import calc, importlib.metadata as m; print(calc.answer(), m.version('calc'))"
FEATURES = """
if.double.defines = { DOUBLE = true }

[tool.xbuild.features]
double = {}
other = {}
"""
DOUBLING = {"include/left.h": "#ifdef DOUBLE\n#define LEFT 82\n#else\n#define LEFT 40\n#endif\n"}


@pytest.fixture
def project(tmp_path):
    return calc.create(tmp_path / "calc é", DOUBLING, FEATURES + BUILD_SYSTEM)


@pytest.fixture
def hook(xbuild, project):
    """Calls a hook in the project's directory, as a frontend does, and returns the process."""

    def call(name, *args, python=installs.BASE_PYTHON, env=None, **options):
        code = f"import json, sys, xbuild_wheel; print(xbuild_wheel.{name}(*json.loads(sys.argv[1])))"
        env = xbuild.env | {"PYTHONPATH": REPO / "src/python", "XBUILD_BINARY": XBUILD} | (env or {})
        return run(python, "-B", "-c", code, json.dumps(args, default=str), cwd=project, env=env, **options)

    return call


@pytest.mark.parametrize("installer", ["pip", "uv_pip"])
def test_an_installer_builds_with_config_settings_and_adds_no_label(frontends, project, venv, cuda13, installer):
    getattr(frontends, installer)(venv, project, "-C", f"cuda={cuda13}", "-C", "feature=double", "-C", "feature=other")
    assert venv.run(ANSWER) == "84 1.0"
    variant = json.loads((venv.site_packages / "calc-1.0.dist-info/xbuild.json").read_text())
    assert variant["features"] == {"cuda": True, "double": True, "other": True}


@pytest.mark.parametrize("frontend", ["build", "uv_build"])
def test_a_wheel_built_through_the_sdist_equals_the_direct_one(frontends, xbuild, project, cuda13, frontend):
    built = getattr(frontends, frontend)(project, f"-Ccuda={cuda13}")
    direct = xbuild.wheel(project, f"--cuda={cuda13}", "--no-local-version", "--no-cache")
    assert (built.name, built.read_bytes()) == (direct.name, direct.read_bytes())


@pytest.mark.parametrize(("setting", "version"), [("auto", "1.0+cu130"), ("Night-1", "1.0+night.1")])
def test_a_label_comes_on_request(frontends, project, cuda13, setting, version):
    wheel = frontends.uv_build(project, "--wheel", f"-Ccuda={cuda13}", f"-Clocal-version={setting}")
    assert wheels.metadata(wheel)["Version"] == version


def test_isolated_builds_hit_the_cache_with_headers_from_their_temporary_environment(
    frontends, xbuild, make_project, make_venv, backend_wheel, tmp_path
):
    headers = {
        "pyproject.toml": '[project]\nname = "left-headers"\nversion = "1"\n',
        "left_headers/__init__.py": "import os\ndef get_include(): return os.path.dirname(__file__)\n",
        "left_headers/left.h": "#define LEFT 50\n",
    }
    xbuild.wheel(make_project(headers), "--out", backend_wheel.parent)
    manifest = 'uses = ["python:left_headers"]\n' + BUILD_SYSTEM.replace('"]', '", "left-headers"]', 1)
    log = tmp_path / "compiled"
    env = {"CC": calc.compiler_wrapper(tmp_path / "cc", before=f"echo >> {log}")}
    for installer in (frontends.pip, frontends.uv_pip):
        clone = calc.create(tmp_path / installer.__name__, manifest=manifest)
        (clone / "include/left.h").unlink()
        venv = make_venv()
        installer(venv, clone, env=env)
        assert venv.run(ANSWER) == "52 1.0"
        assert log.read_text() == "\n" * 3


def test_a_compilers_diagnostics_reach_the_installers_user(frontends, project, venv):
    projects.edit(project / "native/left.c", "return LEFT", "return undeclared_name")
    message = frontends.uv_pip(venv, project, status=1).stderr
    assert "native/left.c" in message and "undeclared_name" in message and "Traceback" not in message


def test_metadata_is_prepared_without_compiling_and_is_the_wheels(hook, project, tmp_path, cuda13):
    projects.edit(project / "pyproject.toml", 'version = "1.0"', 'version = "1.0"\ndynamic = ["dependencies"]')
    with open(project / "pyproject.toml", "a") as manifest:
        manifest.write('[tool.xbuild.metadata]\nif.cuda.dependencies = ["cupy-cuda{{ deps.cuda.major }}x"]\n')
    settings = {"cuda": cuda13, "local-version": "auto"}
    assert hook("prepare_metadata_for_build_wheel", tmp_path, settings).lines == ["calc-1.0+cu130.dist-info"]
    assert not list(project.rglob("*.o"))
    prepared = (tmp_path / "calc-1.0+cu130.dist-info/METADATA").read_bytes()
    assert b"Requires-Dist: cupy-cuda13x" in prepared
    (name,) = hook("build_wheel", tmp_path, settings).lines
    assert wheels.read(tmp_path / name, "calc-1.0+cu130.dist-info/METADATA") == prepared


def test_the_repair_setting_gives_a_portable_wheel(hook, tmp_path):
    assert hook("prepare_metadata_for_build_wheel", tmp_path, {"repair": "true"}).lines == ["calc-1.0.dist-info"]
    assert "manylinux" in hook("build_wheel", tmp_path, {"repair": "true", "cuda": "OFF", "jobs": "1"}).stdout


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cdua": "13.0"}, "did you mean `cuda`?"),
        ({"cpu": "perhaps"}, "set it to true or false"),
        ({"cpu": "true", "cuda": "13.0"}, "both `cpu` and `cuda`"),
        ({"cuda": ["12.9", "13.0"]}, "one wheel at a time"),
        ({"feature": "double,tripple"}, "--feature tripple"),
    ],
)
def test_a_bad_setting_is_explained(hook, tmp_path, settings, message):
    result = hook("build_wheel", tmp_path, settings, status=2)
    assert message in result.stderr and "Traceback" not in result.stderr


def test_the_backend_runs_its_own_binary_and_not_one_on_path(project, backend_wheel, xbuild, tmp_path, venv):
    impostor = projects.write_files(tmp_path / "bin", {"xbuild": "#!/bin/sh\nexit 9\n"})
    (impostor / "xbuild").chmod(0o755)
    venv.install(backend_wheel)
    code = "import xbuild_wheel; print(xbuild_wheel.build_sdist('out'))"
    name = venv.run(code, cwd=project, env=xbuild.env | {"PATH": impostor})
    with tarfile.open(project / "out" / name) as sdist:
        assert "calc-1.0/native/left.c" in sdist.getnames()


def test_the_backend_runs_on_the_oldest_python(hook, tmp_path):
    assert "-cp38-cp38-" in hook("build_wheel", tmp_path, python=installs.python("3.8")).stdout


@pytest.mark.heavy
def test_the_wheel_tells_its_variant_when_an_installers_cache_hands_out_an_earlier_one(
    frontends, xbuild, project, make_venv, tmp_path
):
    xbuild("sdist", project, "--out", tmp_path / "sdists")
    (sdist,) = (tmp_path / "sdists").iterdir()

    def doubles(installer, *args):
        venv = make_venv()
        caches = {"PIP_CACHE_DIR": tmp_path / "pip", "UV_CACHE_DIR": tmp_path / "uv"}
        installer(venv, f"calc @ {sdist.as_uri()}", *args, env=caches)
        variant = json.loads((venv.site_packages / "calc-1.0.dist-info/xbuild.json").read_text())
        assert venv.run(ANSWER) == ("84 1.0" if variant["features"]["double"] else "42 1.0")
        return variant["features"]["double"]

    asks = ["-Cfeature=double"]
    assert [doubles(frontends.pip, *args) for args in ([], asks, [*asks, "--no-cache-dir"])] == [False, False, True]
    assert [doubles(frontends.uv_pip, *args) for args in ([], asks)] == [False, True]


def test_cibuildwheels_settings_and_repair_command_give_a_labelled_portable_wheel(frontends, xbuild, tmp_path, cuda13):
    options = tomllib.loads(recipe("With cibuildwheel"))["tool"]["cibuildwheel"]["linux"]
    settings = [f"-C{key}={value}" for key, value in options["config-settings"].items()]
    project = calc.create(tmp_path / "calc", manifest=BUILD_SYSTEM)
    wheel = frontends.build(project, "--wheel", *settings, env={"CUDA_HOME": cuda13})
    command = shlex.split(options["repair-wheel-command"].format(wheel=wheel, dest_dir="repaired"))
    xbuild(*command[1:])
    (repaired,) = (tmp_path / "repaired").iterdir()
    assert repaired.name.startswith("calc-1.0+cu130-") and "manylinux" in repaired.name
