"""`--torch` as an axis of the grid."""

import json
from pathlib import Path

import pytest

from support import backends, frameworks, installs, wheels
from support.builds import UNOPTIMISED
from support.projects import DEMO_FILES
from support.small_torch import KERNEL, project_files


def versions(paths):
    return [Path(path).name.split("-")[1] for path in paths]


def names(xbuild, project, *flags):
    return [it["name"] for it in xbuild("configure", project, "--json", *flags).json["variants"]]


def test_each_torch_gets_its_wheel_and_they_share_what_does_not_include_it(xbuild, make_project, answer):
    project, flags = make_project(project_files()), ["--torch=7.10", "--torch=7.11.0"]
    assert "--fetch" in xbuild("wheel", project, *flags, status=1).stderr

    result = xbuild("wheel", project, *flags, "--fetch", "--json")
    assert "warning" not in result.stderr
    assert [it["name"] for it in result.json["variants"]] == ["cp311-cpu-torch7.10", "cp311-cpu-torch7.11"]
    built = [it["path"] for it in result.json["wheels"]]
    assert versions(built) == ["1.0+cputorch7.10", "1.0+cputorch7.11"]
    assert [answer(built[0], "7.10"), answer(built[1], "7.11")] == [110, 111]
    assert sorted(it["outcome"] for it in result.json["steps"] if it["label"] == "src/helper.cc") == ["cached", "ran"]

    record = json.loads(wheels.read(built[0], "demo-1.0+cputorch7.10.dist-info/xbuild.json"))
    assert record["torch"] == {"version": "7.10.1", "cuda": "12.9", "stable_abi": None}
    assert not list(xbuild.cache.glob("tools/**/torch_dependency*"))
    assert xbuild("wheel", project, *flags).lines == built


def test_a_torch_is_not_reused_against_a_constraint(xbuild, make_project, tmp_path):
    args = ("configure", make_project(project_files()), "--torch=7.10")
    xbuild(*args, "--fetch")
    env = {"UV_CONSTRAINT": tmp_path / "pins.txt"}
    env["UV_CONSTRAINT"].write_text("numpy<2")
    xbuild(*args, env=env)
    env["UV_CONSTRAINT"].write_text("torch!=7.10.1")
    assert "pass --fetch" in xbuild(*args, env=env, status=1).stderr
    assert "cannot fetch" in xbuild(*args, "--fetch", env=env, status=1).stderr


def test_pythons_store_equal_files_once(xbuild, make_project):
    pythons = ["--python=3.11", f"--python={installs.python('3.13')}"]
    xbuild("configure", make_project(project_files()), *pythons, "--torch=7.11", "--fetch")
    one, other = xbuild.cache.glob("tools/torch/*/*/torch/lib/libc10.so")
    assert one.samefile(other)


def test_the_pythons_own_torch_needs_no_fetch_and_another_hides_it(xbuild, make_project, torch_venv, answer):
    project, python = make_project(project_files()), torch_venv("7.10").python
    assert versions([xbuild.wheel(project, "--python", python)]) == ["1.0"]
    assert versions([xbuild.wheel(project, "--python", python, "--torch=7.10")]) == ["1.0+cputorch7.10"]
    assert "which has 7.10.1" in xbuild("wheel", project, "--python", python, "--torch=7.11", status=1).stderr
    assert answer(xbuild.wheel(project, "--python", python, "--torch=7.11", "--fetch", "--test"), "7.11") == 111


def test_two_environments_of_one_python(xbuild, make_project, torch_venv, answer, cuda13):
    label = 'version.local = "torch{{ deps.torch.minor }}"'
    project = make_project(project_files(label) | {"src/kernel.cu": KERNEL})
    pythons = [f"--python={torch_venv(release).python}" for release in ("7.11", "7.12")]
    built = xbuild("wheel", project, *pythons, f"--cuda={cuda13}", "--cuda-archs=8.0").lines
    assert versions(built) == ["1.0+torch11", "1.0+torch12"]
    assert answer(built[1], "7.12") == 112

    assert "as --torch does" in xbuild("wheel", project, *pythons, "--cpu", status=2).stderr
    flags = [*pythons, "--cpu", "--torch=7.12", "--torch=7.11"]
    assert names(xbuild, project, *flags) == ["cp311-cpu-torch7.11", "cp311-cpu-torch7.12"]


def test_a_torch_is_paired_only_with_toolkits_of_its_major_version(xbuild, make_project, cuda12, cuda13):
    project = make_project(project_files() | {"src/kernel.cu": KERNEL})
    xbuild.env |= {"CUDA_HOME": cuda12, "CUDA_PATH": cuda13}
    torches = ["--torch=7.9", "--torch=7.10", "--torch=7.11", "--fetch"]
    own = ["cp311-cpu-torch7.9", "cp311-cu129-torch7.10", "cp311-cu130-torch7.11"]
    assert names(xbuild, project, *torches) == own
    assert names(xbuild, project, *torches, "--cuda") == own[1:]
    assert names(xbuild, project, *torches, f"--cuda={cuda12}", "--cuda=13.0") == own[1:]

    result = xbuild("configure", project, *torches, "--cuda=13.0")
    assert "Leaving out cp311-cu130-torch7.10: torch 7.10 was built with CUDA 12.9" in result.stderr
    assert "1.0+cu130torch7.11" in result.stdout
    assert "no torch of the grid" in xbuild("wheel", project, "--torch=7.10", "--cuda=13.0", status=2).stderr


def test_requests_that_cannot_be_met_are_refused(xbuild, make_project):
    assert "2.11.0" in xbuild("wheel", "--torch=latest", status=2).stderr
    assert (
        "nothing in the manifest uses torch"
        in xbuild("wheel", make_project(DEMO_FILES), "--torch=7.11", status=2).stderr
    )
    project = make_project(project_files(requires=["torch>=7.11"]))
    assert "requires `torch>=7.11`" in xbuild("wheel", project, "--torch=7.10", "--fetch", status=2).stderr


def test_the_load_check_runs_against_that_torch(xbuild, make_project):
    files = project_files(call="c10::v10::minor()")
    files["src/module.cc"] = files["src/module.cc"].replace(
        "#include <torch/extension.h>", "namespace c10::v10 { int minor(); }"
    )
    project = make_project(files)
    result = xbuild("wheel", project, "--torch=7.10", "--torch=7.11", "--fetch", status=1)
    assert versions(result.lines) == ["1.0+cputorch7.10"]
    assert "c10::v10::minor" in result.stderr


@pytest.mark.parametrize(("pin", "is_enough"), [("torch>=7", False), ("torch>=7.11", False), ("torch~=7.11.0", True)])
def test_a_wheel_that_does_not_pin_torch_draws_a_warning(xbuild, make_project, pin, is_enough):
    result = xbuild("wheel", make_project(project_files(dependencies=[pin])), "--torch=7.11", "--fetch")
    assert ("loads only in torch 7.11" not in result.stderr) == is_enough


def test_an_own_backend_imports_each_torch(xbuild, make_project, answer):
    script = "import torch; root = os.path.dirname(torch.__file__)"
    extension = 'include_dirs=[f"{root}/include"], library_dirs=[f"{root}/lib"], libraries=["c10"]'
    files = project_files() | {"setup.py": backends.setup_script(script, extension, sources='glob("src/*")')}
    del files["pyproject.toml"]
    result = xbuild(
        "wheel", make_project(files), "--python", backends.python(), "--torch=7.10", "--torch=7.11", "--fetch"
    )
    assert versions(result.lines) == ["1.0+cputorch7.10", "1.0+cputorch7.11"]
    assert [answer(result.lines[0], "7.10"), answer(result.lines[1], "7.11")] == [110, 111]
    assert "require `torch==7.11.*` in the project" in result.stderr


@pytest.mark.heavy
def test_one_command_gives_the_fixtures_wheels_for_two_real_torches(xbuild, copy_fixture, make_venv):
    flags = ["--torch=2.9.1", "--torch=2.11.0", "--fetch", "--cuda-archs=8.0", "--repair"]
    built = xbuild("wheel", copy_fixture("torchop"), *flags, env=UNOPTIMISED, timeout=3600).lines
    assert versions(built) == ["0.1+cu128torch2.9", "0.1+cu130torch2.11"]
    assert not list(xbuild.cache.glob("tools/torch/*/*/nvidia"))

    code = "import torch, torchop; x = torch.arange(3.); print(torchop.add_squares(x, x + 1).tolist())"
    for wheel, python in zip(built, [frameworks.earlier_torch(), frameworks.torch()], strict=True):
        assert frameworks.link_packages(python, make_venv().install("--no-deps", wheel)).run(code) == "[1.0, 5.0, 13.0]"
