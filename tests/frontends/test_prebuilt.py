"""`[tool.xbuild.prebuilt]` under real installers, and when the look-up happens at all."""

import json
import shutil

import pytest

from support import calc, installs, projects, wheels
from support.frontends import BUILD_SYSTEM
from support.prebuilt import NO_COMPILER, TABLE, UnpackedSdist, make_sdist
from support.sites import MANYLINUX, ONLY_THE_SITE, calc_wheel, plain_wheel, serving, torch_files, torch_record

ANSWER = "import calc, importlib.metadata as m; print(calc.answer(), m.version('calc'))"


@pytest.fixture
def install(frontends, xbuild, backend_wheel, tmp_path):
    """`install("pip", venv)` publishes `dist`, and installs calc by name from `links`, with no compiler."""
    (tmp_path / "links").mkdir(exist_ok=True)

    def call(installer, venv, *args, **options):
        xbuild("index", "dist", "-o", "site")
        links = ["--no-index", "-f", backend_wheel.parent, "-f", tmp_path / "links", "-f", tmp_path / "calc/dist"]
        with serving(tmp_path / "site") as (url, requests):
            env = ONLY_THE_SITE | NO_COMPILER | {"CALC_INDEX": url}
            result = getattr(frontends, installer)(venv, "calc", *links, *args, env=env, **options)
        result.downloads = [path for path in requests if path.endswith(".whl")]
        return result

    return call


@pytest.fixture
def torches(tmp_path):
    """Publishes wheels for two torches, and returns a stand-in for the older one."""
    for torch, cuda in [("2.9", "12.8"), ("2.9", "13.0"), ("2.11", "13.0")]:
        label, record = f"cu{cuda.replace('.', '')}torch{torch}", torch_record(f"{torch}.0", cuda)
        calc_wheel(tmp_path / "dist", f"1.0+{label}", requires=[f"torch=={torch}.*"], cuda=cuda, torch=record)
    plain_wheel(tmp_path / "links", "torch", "2.11.0", torch_files("2.11.0+cu130", "13.0"))
    return plain_wheel(tmp_path / "links", "torch", "2.9.1", torch_files("2.9.1+cu128", "12.8"))


@pytest.mark.parametrize("installer", ["pip", "uv_pip"])
def test_a_released_wheel_is_installed_from_the_sdist_with_no_compiler(xbuild, install, venv, tmp_path, installer):
    make_sdist(xbuild)
    xbuild.wheel(tmp_path / "calc", "--repair", "--local-version=mine", "-o", "dist")
    assert len(install(installer, venv).downloads) == 1
    assert venv.run(ANSWER) == "42 1.0"


def test_pip_gets_the_wheel_for_the_torch_that_its_isolation_hides(xbuild, install, venv, torches):
    make_sdist(xbuild, 'uses = ["torch"]\n')
    result = install("pip", venv.install(torches), "-v")
    assert venv.run(ANSWER) == "1.0+cu128torch2.9 1.0"
    assert "It fits torch 2.9.1 with CUDA 12.8" in result.stdout + result.stderr
    assert (venv.site_packages / "torch-2.9.1.dist-info").exists()


def test_uv_gets_the_wheel_for_the_installed_torch_without_isolation(xbuild, install, venv, torches, backend_wheel):
    make_sdist(xbuild, 'uses = ["torch"]\n')
    venv.install(torches)
    assert "no torch is visible to the build" in install("uv_pip", venv, status=1).stderr
    install("uv_pip", venv.install(backend_wheel), "--no-build-isolation")
    assert venv.run(ANSWER) == "1.0+cu128torch2.9 1.0"


def test_uv_gets_the_wheel_for_the_locked_torch_with_match_runtime(frontends, xbuild, torches, backend_wheel, tmp_path):
    sdist = make_sdist(xbuild, 'uses = ["torch"]\n')
    xbuild("index", "dist", "-o", "site")
    manifest = """
        [project]
        name = "app"
        version = "1"
        dependencies = ["calc", "torch==2.9.1"]
        [tool.uv.extra-build-dependencies]
        calc = [{ requirement = "torch", match-runtime = true }]
    """
    app = projects.write_files(tmp_path / "app", {"pyproject.toml": manifest})
    xbuild("index", backend_wheel, torches.parent, sdist, "-o", "pypi")
    links = ["--default-index", (tmp_path / "pypi/cpu").as_uri()]
    with serving(tmp_path / "site") as (url, _):
        env = ONLY_THE_SITE | NO_COMPILER | {"CALC_INDEX": url, "UV_NO_CONFIG": None}
        command = ["run", "-v", "--project", app, "--python", installs.BASE_PYTHON, *links, "python", "-Ic", ANSWER]
        result = frontends.run(installs.uv(), *command, env=env)
    assert result.lines == ["1.0+cu128torch2.9 1.0"]
    assert "That torch is the build environment's" in result.stderr


@pytest.mark.parametrize(("installer", "is_dynamic"), [("pip", False), ("uv_pip", True), ("uv_pip", False)])
def test_what_repair_requires_is_installed_or_the_wheel_is_refused(xbuild, install, venv, installer, is_dynamic):
    project = calc.create(xbuild.cwd / "calc", manifest=BUILD_SYSTEM + TABLE)
    if is_dynamic:
        projects.edit(project / "pyproject.toml", 'version = "1.0"', 'version = "1.0"\ndynamic = ["dependencies"]')
    xbuild("sdist", project)
    calc_wheel(xbuild.cwd / "dist", "1.0+cu130", requires=["runtime>=13,<14"], cuda="13.0")
    plain_wheel(xbuild.cwd / "links", "runtime", "13.1", {"runtime.py": ""})
    if installer == "pip" or is_dynamic:
        assert len(install(installer, venv, "-C", "cuda=13").downloads) == 1
        assert venv.run(f"import runtime; {ANSWER}") == "1.0+cu130 1.0"
    else:
        message = install(installer, venv, "-C", "cuda=13", status=1).stderr
        assert "also requires runtime>=13,<14" in message and "'calc==1.0+cu130'" in message


@pytest.fixture
def sdist(xbuild):
    features = '[tool.xbuild.features]\nextra = { env = "CALC_EXTRA" }\n'
    sdist = UnpackedSdist(xbuild, 'defines = { N = "{{ env.CALC_N | default(1) }}" }\n' + features)
    calc_wheel(sdist.dist, "1.0+fast", f"cp38-abi3-{MANYLINUX}", requires=["runtime"])
    sdist.publish()
    plain_wheel(xbuild.cwd, "runtime", "1", {})
    wheels.unpack(xbuild.cwd / "runtime-1-py3-none-any.whl", xbuild.cwd / "packages")
    return sdist


def test_the_wheel_is_the_one_that_the_metadata_came_from(sdist, tmp_path):
    (name,) = sdist.hook("prepare_metadata_for_build_wheel", tmp_path).lines
    shutil.rmtree(sdist.site)
    (wheel,) = sdist.hook("build_wheel", sdist.out, None, tmp_path / name).lines
    assert wheels.read(sdist.out / wheel, f"{name}/METADATA") == (tmp_path / name / "METADATA").read_bytes()
    assert wheels.metadata(sdist.out / wheel).get_all("Requires-Dist") == ["runtime"]


def test_after_metadata_for_a_compile_the_index_is_not_asked_again(sdist, tmp_path):
    env = {"CC": None, "CXX": None}
    down = {"CALC_INDEX": (tmp_path / "gone").as_uri()}
    (name,) = sdist.hook("prepare_metadata_for_build_wheel", tmp_path, env=env | down).lines
    (wheel,) = sdist.hook("build_wheel", sdist.out, None, tmp_path / name, env=env).lines
    assert any(member.endswith(".so") for member in wheels.members(sdist.out / wheel))


def test_settings_and_variables_that_change_the_build_skip_the_look_up(sdist):
    assert sdist.taken({"jobs": "2", "prebuilt": "true", "cpu": "true"}, python=installs.python("3.8")) == "1.0+fast"
    for settings in [{"debug": "true"}, {"feature": "extra"}, {"cuda-archs": "8.0"}, {"cuda": "/opt/cuda"}]:
        assert f"the setting `{next(iter(settings))}" in sdist.why_compiled(settings)
    for variable in ["CALC_EXTRA", "CALC_N"]:
        assert f"the variable {variable} is set" in sdist.why_compiled(env={variable: "1"})
    assert "prebuilt" not in sdist.hook("build_wheel", sdist.out, {"prebuilt": "false"}, status=1).stderr
    assert "true or false" in sdist.hook("build_wheel", sdist.out, {"prebuilt": "maybe"}, status=2).stderr


def test_patched_sources_and_checkouts_are_compiled(sdist, tmp_path):
    (sdist.root / ".git").mkdir()
    assert "prebuilt wheel" not in sdist.hook("build_wheel", sdist.out, status=1).stderr
    (sdist.root / ".git").rmdir()
    projects.edit(sdist.root / "include/left.h", "40", "41")
    assert "include/left.h is not as the sdist has it" in sdist.why_compiled()
    sdist.root = tmp_path / "calc"
    assert "prebuilt wheel" not in sdist.hook("build_wheel", sdist.out, status=1).stderr


def test_a_wrong_hash_is_an_error_and_no_reason_to_compile(sdist):
    (wheel,) = sdist.site.rglob("*.whl")
    wheel.write_bytes(wheel.read_bytes().replace(b"answer", b"ANSWER"))
    message = sdist.hook("build_wheel", sdist.out, env={"CC": None, "CXX": None}, status=1).stderr
    assert (
        "wrong hash" in message
        and json.loads((sdist.site / "wheels.json").read_text())["wheels"][0]["sha256"] in message
    )
    assert not list(sdist.root.rglob("*.whl")) and not sdist.out.exists()


def test_a_bad_address_stops_the_sdist(xbuild, tmp_path):
    project = calc.create(tmp_path / "calc", manifest='[tool.xbuild.prebuilt]\nindex = "whl"\n')
    assert "`whl` is not the address of a site" in xbuild("sdist", project, status=2).stderr
