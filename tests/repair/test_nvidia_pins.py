"""`nvidia = "depend"` beside a dependency that pins NVIDIA's wheels, as torch does."""

import pytest

from support import wheels
from support.commands import run
from support.projects import edit
from support.repairs import write_wheel
from support.toolchains import call, project_using

RUNTIME = "nvidia-cuda-runtime-cu12"
MANIFEST = """
    [tool.xbuild]
    cuda.runtime = "shared"
    repair.nvidia = "depend"
    metadata.dependencies = ["torch==2.10.0"]
"""
NAME_AN_ERROR = (
    "#include <string.h>\nchar *cudaGetErrorName(int); int ask(void) { return strlen(cudaGetErrorName(0)); }"
)


def pinning(directory, name, version, *requires):
    """A wheel of nothing but requirements."""
    metadata = "".join(f"Requires-Dist: {it}\n" for it in requires)
    return write_wheel(directory, {}, name.replace("-", "_"), version, "py3-none-any", metadata)


@pytest.fixture
def depending(make_project):
    def make(source=NAME_AN_ERROR):
        project = project_using(make_project, ["cudart"], source, MANIFEST)
        edit(project / "pyproject.toml", "[project]", '[project]\ndynamic = ["dependencies"]')
        return project

    return make


def make_extension(project):
    """Turns the project's library into the extension module `demo`."""
    for old, new in [("xbuild.library", "xbuild.extension"), ('kind = "shared"', ""), ('dest = "demo"', "")]:
        edit(project / "pyproject.toml", old, new)
    (project / "demo/__init__.py").unlink()
    (project / "demo").rmdir()


def exports(library):
    return {line.split()[-1].partition("@")[0] for line in run("nm", "-D", "--defined-only", library).lines}


def test_the_wheel_installs_beside_an_older_runtime_or_is_refused(xbuild, depending, make_venv, cuda12, tmp_path):
    torch = pinning(tmp_path, "torch", "2.10.0", f'{RUNTIME}==12.8.90; platform_system == "Linux"')
    builder = make_venv().install(torch)
    args = ("--python", builder.python, f"--cuda={cuda12}", "--repair")

    result = xbuild("wheel", depending(), *args)
    assert f"torch 2.10.0 requires {RUNTIME}==12.8.90, so the wheel accepts {RUNTIME} 12.8" in result.stderr
    assert "nothing checks" not in result.stderr
    assert wheels.metadata(result.lines[0]).get_all("Requires-Dist") == ["torch==2.10.0", f"{RUNTIME}>=12.8,<13"]
    assert call(make_venv().install(result.lines[0], torch, installer="pip"), "ask") == len("cudaSuccess")

    builder.install("--reinstall", pinning(tmp_path / "older", "torch", "2.10.0", f"{RUNTIME}==12.6.77"))
    pinned = builder.site_packages / "nvidia/cuda_runtime/lib/libcudart.so.12"
    added = max(exports(cuda12 / "lib/libcudart.so.12") - exports(pinned))
    project = depending(f"void *{added}(void); void *PyInit_demo(void) {{ return {added}(); }}")
    make_extension(project)
    error = xbuild("wheel", project, *args, status=1).stderr
    assert "would not load" in error and added in error


@pytest.mark.parametrize(
    ("of_torch", "of_toolkit", "expected"),
    [
        (f"{RUNTIME}==12.9.79", None, ">=12.9,<13"),
        (f"{RUNTIME}>12.9", None, ">=12.9,<13"),
        (f"{RUNTIME}==12.6.*", None, ">=12.6,<13"),
        (f"{RUNTIME}<12.9", None, ">=12.0,<13"),
        (f"{RUNTIME}==12.6.77; extra == 'old'", None, ">=12.9,<13"),
        (f"{RUNTIME}==12.6.77; platform_machine == 'aarch64'", None, ">=12.9,<13"),
        ("cuda-toolkit[cublas,cudart]==12.8.1", None, ">=12.8,<13"),
        ("cuda-toolkit[cudart]==12.8.1", f"{RUNTIME}==12.7.1.*; extra == 'cudart'", ">=12.7,<13"),
        ("cuda-toolkit[cublas]==12.8.1", f"{RUNTIME}==12.7.1.*; extra == 'cudart'", ">=12.9,<13"),
        (f"{RUNTIME}==13.0", None, None),
    ],
)
def test_the_lower_bound_comes_down_to_the_pin(
    module_xbuild, depending, venv, cuda12, tmp_path, of_torch, of_toolkit, expected
):
    toolkit = [pinning(tmp_path, "cuda-toolkit", "12.8.1", of_toolkit)] if of_toolkit else []
    venv.install("--no-deps", pinning(tmp_path, "torch", "2.10.0", of_torch), *toolkit)
    args = ("wheel", depending(), "--python", venv.python, f"--cuda={cuda12}", "--repair")
    if expected is None:
        assert "could not be installed" in module_xbuild(*args, status=1).stderr
        return
    result = module_xbuild(*args)
    assert wheels.metadata(result.lines[0]).get_all("Requires-Dist")[-1] == RUNTIME + expected
    assert ("nothing checks" in result.stderr) == ("12.9" not in expected)


def test_pins_for_different_pythons_do_not_conflict(module_xbuild, depending, venv, cuda12, tmp_path):
    pins = {"13.0": "== '3.13'", "12.6.77": "< '3.9'", "12.9.79": ">= '3.9'"}
    requires = [f"{RUNTIME}=={version}; python_version {pythons}" for version, pythons in pins.items()]
    venv.install("--no-deps", pinning(tmp_path, "torch", "2.10.0", *requires))
    args = ("--python", venv.python, f"--cuda={cuda12}", "--repair")

    for_every_python = module_xbuild("wheel", depending(), *args)
    assert wheels.metadata(for_every_python.lines[0]).get_all("Requires-Dist")[-1] == f"{RUNTIME}>=12.6,<13"
    assert "some users may be unable to install the wheel" in for_every_python.stderr

    project = depending("int cudaDeviceReset(void); int PyInit_demo(void) { return cudaDeviceReset(); }")
    make_extension(project)
    for_one_python = module_xbuild("wheel", project, *args)
    assert wheels.metadata(for_one_python.lines[0]).get_all("Requires-Dist")[-1] == f"{RUNTIME}>=12.9,<13"
    assert "some users" not in for_one_python.stderr
