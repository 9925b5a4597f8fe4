"""Releases from PyPI, built with a manifest of ours in place of their setup.py."""

import shutil

import pytest

from support import frameworks, installs, mpi, pins, projects, wheels
from support.builds import UNOPTIMISED, checked_wheel
from support.commands import run


@pytest.fixture
def adopt(tmp_path):
    def adopt(name, version):
        project = projects.copy_sdist(name, version, tmp_path)
        (project / "setup.py").unlink(missing_ok=True)
        shutil.copy(projects.MANIFESTS / f"{name}.toml", project / "pyproject.toml")
        return project

    return adopt


def test_bitarray_passes_its_own_tests(xbuild, adopt, venv):
    wheel = checked_wheel(xbuild, adopt("bitarray", "3.12.3"))
    assert wheel.name.startswith("bitarray-3.12.3-")
    printed = venv.install(wheel).run(
        "import bitarray; r = bitarray.test(0); print(r.wasSuccessful(), r.testsRun > 400)"
    )
    assert printed.endswith("True True")


def test_kiwisolver_passes_its_own_tests(xbuild, adopt, venv):
    project = adopt("kiwisolver", "1.5.1")
    python = installs.venv("cppy", ["cppy==1.3.1"]) / "bin/python"
    venv.install(checked_wheel(xbuild, project, "--python", python, env=UNOPTIMISED), pins.PYTEST)
    assert " passed" in run(venv.bin / "pytest", project / "py/tests").stdout


@pytest.mark.heavy
def test_pyyaml_passes_its_own_tests(xbuild, adopt, venv):
    project = adopt("pyyaml", "6.0.3")
    venv.install(checked_wheel(xbuild, project, env=UNOPTIMISED), pins.PYTEST)
    assert venv.run("import yaml; print(yaml.__with_libyaml__, yaml.load('a: [1]', yaml.CLoader))") == "True {'a': [1]}"
    summary = run(venv.bin / "pytest", "-q", project / "tests").lines[-1]
    assert int(summary.split()[0]) > 2000, summary


@pytest.mark.heavy
def test_mpi4jax_reduces_over_two_ranks(xbuild, adopt, cuda13, venv):
    python = frameworks.jax()
    wheel = checked_wheel(xbuild, adopt("mpi4jax", "0.4.1"), "--python", python, f"--cuda={cuda13}")
    assert sum(name.endswith(".so") for name in wheels.members(wheel)) == 4
    code = """
        import jax, mpi4jax
        from mpi4py import MPI
        total, _ = jax.jit(lambda x: mpi4jax.allreduce(x, op=MPI.SUM))(jax.numpy.ones(2) + MPI.COMM_WORLD.rank)
        if MPI.COMM_WORLD.rank == 1:
            print(total.tolist())
    """
    frameworks.link_packages(python, venv.install("--no-deps", wheel))
    assert mpi.on_two_ranks(venv.python, code) == "[3.0, 3.0]"


@pytest.mark.heavy
def test_a_project_of_scikit_build_core_and_nanobind_passes_its_own_tests(xbuild, adopt, venv):
    project = adopt("mapbox-earcut", "2.1.0")
    venv.install(checked_wheel(xbuild, project), pins.NUMPY, pins.PYTEST)
    assert " passed" in run(venv.bin / "pytest", project / "tests").stdout
