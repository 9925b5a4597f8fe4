"""fixtures/ranksum: Cython modules that import each other, MPI, an optional GPU part, and a version from git."""

import pytest

from support import mpi, pins, projects, wheels
from support.builds import checked_wheel, steps_run
from support.commands import clean_env

TOTAL = """
    import ranksum
    from mpi4py import MPI
    total = ranksum.total(MPI.COMM_WORLD.rank + 1.5)
    if MPI.COMM_WORLD.rank == 1:
        print(ranksum.__version__, total)
"""


@pytest.fixture(scope="module")
def project(module_xbuild):
    return projects.copy_fixture("ranksum", module_xbuild.cwd)


def modules(wheel):
    return [name.split("/")[-1].split(".")[0] for name in wheels.payload(wheel) if name.endswith(".so")]


def test_without_a_toolkit_the_gpu_module_is_left_out_with_a_warning(module_xbuild, project, venv):
    wheel = checked_wheel(module_xbuild, project)
    assert modules(wheel) == ["cpu", "reduce"]
    warnings = [line for line in module_xbuild("build", project).stderr.splitlines() if line.startswith("warning")]
    assert any("cuda" in line.lower() for line in warnings)
    assert mpi.on_two_ranks(venv.install(wheel, pins.MPI4PY).python, TOTAL) == "0.3.0 4.0"
    (binary,) = venv.site_packages.glob("ranksum/native/cpu.*.so")
    assert not [entry for entry in wheels.search_path(binary) if "mpi" not in entry]


def test_an_nvcc_on_path_that_disagrees_with_cuda_path_is_a_warning(module_xbuild, project, cuda13, cuda12):
    env = {"CUDA_PATH": cuda13, "PATH": f"{clean_env()['PATH']}:{cuda12}/bin"}
    printed = module_xbuild("configure", project, env=env).stderr
    assert "warning" in printed and "CUDA_PATH" in printed and str(cuda12) in printed


def test_repair_leaves_mpi_outside(module_xbuild, project, tmp_path):
    wheel = module_xbuild.wheel(project, "--repair", "--out", tmp_path)
    assert "manylinux" in wheel.name and not [name for name in wheels.members(wheel) if "libmpi" in name]


def test_with_a_toolkit_the_gpu_module_is_built_without_nvcc(module_xbuild, project, venv, cuda13):
    wheel = checked_wheel(module_xbuild, project, env={"CUDA_PATH": cuda13})
    assert modules(wheel) == ["cpu", "gpu", "reduce"]
    assert mpi.on_two_ranks(venv.install(wheel, pins.MPI4PY).python, TOTAL) == "0.3.0+cu130 4.0"
    assert (
        venv.run("from ranksum.native import gpu; print(gpu.__name__, gpu.cuda_version)") == "ranksum.native.gpu 13000"
    )


def test_a_fresh_clone_runs_nothing_and_an_edited_pxd_regenerates_its_users(module_xbuild, project, tmp_path):
    module_xbuild("build", project)
    clone = projects.copy_fixture("ranksum", tmp_path)
    assert steps_run(module_xbuild, clone) == []
    projects.edit(clone / "ranksum/native/reduce.pxd", "cdef double", "# The sum over all ranks.\ncdef double")
    regenerated = [label for label in steps_run(module_xbuild, clone) if label.endswith(".pyx")]
    assert regenerated == ["ranksum/native/cpu.pyx", "ranksum/native/reduce.pyx"]


def test_missing_cython_is_an_error_and_not_a_wheel_without_extensions(module_xbuild, tmp_path, venv):
    project = projects.copy_fixture("ranksum", tmp_path)
    venv.install(pins.MPI4PY)
    env = {"PATH": "/usr/local/bin:/usr/bin:/bin"}
    result = module_xbuild("wheel", project, "--python", venv.python, env=env, status=1)
    assert (
        "cython" in result.stderr.lower()
        and "[[tool.xbuild.extension]]" in result.stderr
        and "install" in result.stderr
    )
    assert not list(project.glob("dist/*"))
