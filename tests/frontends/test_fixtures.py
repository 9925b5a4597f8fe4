"""Every fixture through pip, pip -e, build and uv build, each in an isolated environment."""

import pytest

from support import frameworks, installs, projects, wheels

pytestmark = pytest.mark.heavy

# A call into each fixture's native code, and what it prints.
ANSWERS = {
    "bindings": ("from bindings import with_nanobind as m; print(m.sum_to(1000))", "500500"),
    "cmakemod": ("import cmakemod; print(cmakemod.cube(3))", "27"),
    "layered": ("import layered; print(layered.square(7))", "49"),
    "minitensor": ("import minitensor; print(list(minitensor.matmul([[1, 2]], [[1], [10]]).values))", "[21.0]"),
    "peerlib": ("import peerlib; print(peerlib.native.peer_next(2))", "3"),
    "ranksum": ("import ranksum; print(ranksum.total(1.5))", "1.5"),
    "saxpy": ("import saxpy; print(saxpy.saxpy(2, [1], [5]))", "[7.0]"),
    "tracekit": ("from tracekit.launch import selftest; selftest()", "start"),
}
# These build against an installed framework, so that they are built without isolation, as users do.
WITH_FRAMEWORK = {
    "tfop": (frameworks.tensorflow, "import tfop; print(tfop.running_total([1, 2]).numpy())", "[1 3]"),
    "torchop": (
        frameworks.torch,
        "import torch, torchop; print(torchop.add_squares(torch.ones(1), torch.ones(1)).item())",
        "2.0",
    ),
}


def test_no_fixture_is_forgotten():
    assert {*ANSWERS, *WITH_FRAMEWORK} == {path.parent.name for path in projects.FIXTURES.glob("*/pyproject.toml")}


@pytest.mark.parametrize("name", ANSWERS)
def test_every_frontend_builds_it(frontends, xbuild, copy_fixture, make_venv, name):
    project, (code, answer) = copy_fixture(name), ANSWERS[name]
    sources = projects.snapshot(project)
    for editable in ([], ["-e"]):
        venv = make_venv()
        frontends.pip(venv, "-Ccpu=true", *editable, project)
        assert venv.run(code) == answer
    assert "editable install is up to date" in xbuild("build", project).stderr
    assert venv.run(code) == answer
    by_build, by_uv = (build(project, "-Ccpu=true") for build in (frontends.build, frontends.uv_build))
    assert make_venv().install(by_build).run(code) == answer
    assert (by_uv.name, by_uv.read_bytes()) == (by_build.name, by_build.read_bytes())
    assert projects.snapshot(project) == sources


@pytest.mark.parametrize("name", WITH_FRAMEWORK)
def test_every_frontend_builds_it_against_the_installed_framework(frontends, backend_wheel, copy_fixture, venv, name):
    project, (framework, code, answer) = copy_fixture(name), WITH_FRAMEWORK[name]
    frameworks.link_packages(framework(), venv.install(backend_wheel, "build"))
    for editable in ([], ["-e"]):
        frontends.pip(venv, "-Ccpu=true", "--no-build-isolation", "--no-deps", "--force-reinstall", *editable, project)
        assert venv.run(code) == answer
    common = ["-Ccpu=true", project, "-o"]
    frontends.run(venv.python, "-m", "build", "--no-isolation", *common, "by-build")
    frontends.run(installs.uv(), "build", "--python", venv.python, "--no-build-isolation", *common, "by-uv")
    by_build, by_uv = (next(frontends.cwd.glob(f"{out}/*.whl")) for out in ("by-build", "by-uv"))
    assert any(member.endswith(".so") for member in wheels.payload(by_build))
    assert by_uv.read_bytes() == by_build.read_bytes()
