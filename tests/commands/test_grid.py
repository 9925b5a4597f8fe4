"""Several Pythons and CUDA versions from one command."""

import re

import pytest

from support import calc, installs, wheels
from support.projects import edit, write_files


@pytest.fixture(scope="module")
def other_python():
    return installs.python("3.13")


def test_each_thing_is_compiled_once_for_the_whole_grid(xbuild, tmp_path, make_venv, other_python, cuda12, cuda13):
    files = {"native/k.cu": "__global__ void k(int *x) { *x = 1; }"}
    project = calc.create(tmp_path / "calc", files, 'libraries = ["yaml"]\nldflags = ["-Wl,--no-as-needed,-lyaml"]')
    edit(project / "pyproject.toml", '"native/*.c"', '"native/*.c", "native/*.cu"')
    pythons = ["--python", installs.BASE_PYTHON, "--python", other_python]
    cudas = ["--cpu", f"--cuda={cuda12}", f"--cuda={cuda13}", "--cuda-archs=8.0"]
    result = xbuild("wheel", project, *pythons, *cudas, "--repair", "--json", "--no-cache")

    once_per_python, once_per_toolkit = ["native/module.c"] * 2, ["native/k.cu"] * 2
    assert calc.labels(result) == sorted(["native/left.c", "native/right.c", *once_per_python, *once_per_toolkit])
    built = [wheel["path"] for wheel in result.json["wheels"]]
    assert [re.search(r"calc-(.*?)-", wheel)[1] for wheel in built] == ["1.0", "1.0+cu129", "1.0+cu130"] * 2
    for wheel, python in zip(built, [installs.BASE_PYTHON] * 3 + [other_python] * 3, strict=True):
        assert "manylinux" in wheel
        assert any("libyaml" in name for name in wheels.members(wheel))
        assert calc.answer(make_venv(python), wheel) == 42
        assert re.search(rf"{re.escape(wheel.rpartition('/')[2])} +[\d.]+ \w+ +written", result.stderr)


def test_a_failing_variant_is_named_and_the_others_get_their_wheels(xbuild, tmp_path, other_python, venv):
    project = calc.create(tmp_path / "calc")
    edit(
        project / "native/module.c", "int left", "#if PY_MINOR_VERSION == 13\n#error not for this one\n#endif\nint left"
    )
    pythons = ["--python", other_python, "--python", installs.BASE_PYTHON]
    result = xbuild("wheel", project, *pythons, "--cpu", "--cuda=99.0", status=1)
    (wheel,) = result.lines
    assert calc.answer(venv, wheel) == 42
    assert "#error not for this one" in result.stderr
    assert re.search(r"error: cp313-cpu: native/module.c failed .*\n  \$ .* -c native/module.c", result.stderr)
    assert "3 of 4 variants failed" in result.stderr


def test_two_wheels_with_one_name_are_refused_before_compiling(xbuild, tmp_path, cuda13):
    project = calc.create(tmp_path / "calc")
    result = xbuild("wheel", project, "--cpu", f"--cuda={cuda13}", "--no-local-version", status=2)
    assert "the same file name" in result.stderr
    assert not (project / "build").exists()


def test_one_abi3_wheel_serves_every_python(xbuild, tmp_path, other_python, make_venv):
    project = calc.create(tmp_path / "calc", manifest='[tool.xbuild]\nabi3 = "3.9"')
    wheel = xbuild.wheel(project, "--python", installs.BASE_PYTHON, "--python", other_python)
    assert "-cp39-abi3-" in wheel.name
    assert "calc/_core.abi3.so" in wheels.members(wheel)
    assert calc.answer(make_venv(other_python), wheel) == 42


def test_abi3_is_built_with_the_oldest_python_that_it_applies_to(xbuild, tmp_path, other_python):
    def variants(manifest):
        project = calc.create(tmp_path / "calc", manifest=f"[tool.xbuild]\n{manifest}")
        result = xbuild("configure", project, "--python", other_python, "--python", installs.BASE_PYTHON, "--json")
        return [variant["name"] == "cp313-cpu" for variant in result.json["variants"]]

    assert variants('abi3 = "3.9"') == [False]
    assert variants('if."python.minor >= 13".abi3 = "3.13"') == [True, False]


def test_pure_wheels_that_differ_by_python_cannot_share_a_name(xbuild, tmp_path, other_python):
    manifest = """
        project = { name = "a", version = "1" }
        tool.xbuild.template = [{ input = "a.in", output = "a.py" }]
    """
    project = write_files(tmp_path / "a", {"pyproject.toml": manifest, "a.in": "x = 1"})
    pythons = ["--python", other_python, "--python", installs.BASE_PYTHON]
    assert xbuild.wheel(project, *pythons).name == "a-1-py3-none-any.whl"
    write_files(project, {"a.in": "x = {{ python.minor }}"})
    assert "the same file name" in xbuild("wheel", project, *pythons, status=1).stderr


def test_free_threaded_python_gets_its_own_tag_and_no_abi3(xbuild, tmp_path, make_venv):
    python, project = installs.python("3.13t"), calc.create(tmp_path / "calc")
    wheel = xbuild.wheel(project, "--python", python)
    assert "-cp313-cp313t-" in wheel.name
    assert calc.answer(make_venv(python), wheel) == 42
    calc.create(project, manifest='[tool.xbuild]\nabi3 = "3.9"')
    result = xbuild("wheel", project, "--python", python)
    assert "free-threaded" in result.stderr and result.lines[0].endswith(wheel.name)
    assert calc.answer(make_venv(python), wheel) == 42


def test_a_python_older_than_abi3_gets_an_ordinary_wheel(xbuild, tmp_path, other_python, venv):
    project = calc.create(tmp_path / "calc", manifest='[tool.xbuild]\nabi3 = "3.13"')
    result = xbuild("wheel", project, "--python", installs.BASE_PYTHON, "--python", other_python)
    ordinary, stable = result.lines
    assert 'is older than abi3 = "3.13", so it gets an ordinary wheel' in result.stderr
    assert "-cp313-abi3-" in stable and not any("abi3" in name for name in wheels.members(ordinary))
    assert calc.answer(venv, ordinary) == 42
