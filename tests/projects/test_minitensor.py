"""fixtures/minitensor: SWIG, protobuf, OpenBLAS and CUDA, with features from the environment."""

import pytest

from support import frameworks, gpu, pins, projects, wheels
from support.builds import checked_wheel, steps_run

PRODUCT = """
    import minitensor, numpy
    product = minitensor.matmul(numpy.array([[1, 2], [3, 4], [5, 6]]), [[1], [10]])
    print(product.shape.rows, product.shape.columns, list(product.values))
"""
CONFIG = "from minitensor import wrap as w; print(w.version(), w.USE_CUDA, w.USE_NCCL, w.MINOR_VERSION)"


@pytest.fixture(scope="module")
def project(module_xbuild):
    return projects.copy_fixture("minitensor", module_xbuild.cwd)


def test_the_cpu_wheel_multiplies_through_swig_protobuf_and_openblas(module_xbuild, project, venv, cuda13):
    wheel = checked_wheel(module_xbuild, project, env={"MINITENSOR_CUDA": "OFF", "CUDA_HOME": cuda13})
    assert venv.install(wheel, pins.NUMPY, pins.PROTOBUF).run(PRODUCT) == "3 1 [21.0, 43.0, 65.0]"
    assert venv.run(CONFIG) == "4.2.1 0 0 2"
    assert wheels.metadata(wheel)["Keywords"] == "tensor,cpu-only"
    assert {"minitensor/wrap.py", "minitensor/proto/tensor_pb2.pyi"} <= set(wheels.members(wheel))
    (binary,) = venv.site_packages.glob("minitensor/_wrap.*.so")
    assert wheels.search_path(binary) in ([], ["/usr/lib/x86_64-linux-gnu/openblas-pthread"])


def test_the_cuda_wheel_has_its_label_architectures_and_classifier(module_xbuild, project, venv, cuda13):
    wheel = checked_wheel(module_xbuild, project, env={"MINITENSOR_CUDA": "ON", "CUDA_HOME": cuda13})
    assert wheel.name.startswith("minitensor-4.2.1+cuda13.0-")
    assert "Environment :: GPU :: NVIDIA CUDA" in wheels.metadata(wheel).get_all("Classifier")
    assert venv.install(wheel, pins.NUMPY, pins.PROTOBUF).run(PRODUCT) == "3 1 [21.0, 43.0, 65.0]"
    assert venv.run(CONFIG) == "4.2.1+cuda13.0 1 0 2"
    (binary,) = venv.site_packages.glob("minitensor/_wrap.*.so")
    assert wheels.gpu_code(binary) == {"sm_80", "sm_90", "compute_90"}
    scaled = venv.run("from minitensor import wrap; print(wrap.scale_on_gpu(3, 2))")
    assert scaled == ("6.0" if gpu.has_gpu() else "nan")


@pytest.mark.heavy
def test_the_repaired_wheel_brings_its_libraries(module_xbuild, project, venv, tmp_path):
    wheel = module_xbuild.wheel(project, "--repair", "--out", tmp_path)
    copied = " ".join(name for name in wheels.members(wheel) if name.startswith("minitensor.libs/"))
    assert all(name in copied for name in ("libopenblas", "libprotobuf", "libglog", "libgfortran"))
    assert venv.install(wheel, pins.NUMPY, pins.PROTOBUF).run(PRODUCT) == "3 1 [21.0, 43.0, 65.0]"


def test_an_older_toolkit_gets_older_architectures(module_xbuild, project, cuda12):
    commands = module_xbuild("build", project, "--dry-run", f"--cuda={cuda12}").stdout
    assert "sm_70" in commands and "sm_90" not in commands


def test_nccl_cannot_be_on_with_cuda_off(module_xbuild, project):
    result = module_xbuild("configure", project, "--cpu", env={"MINITENSOR_NCCL": "1"}, status=2)
    assert "nccl" in result.stderr and "cuda" in result.stderr


def test_a_header_that_swig_includes_regenerates_the_wrapper(module_xbuild, project, tmp_path, venv):
    module_xbuild("build", project)
    clone = projects.copy_fixture("minitensor", tmp_path)
    assert steps_run(module_xbuild, clone) == []
    projects.edit(clone / "include/minitensor/math.h", "struct Matrix", "#define ANSWER 42\nstruct Matrix")
    venv.install(module_xbuild.wheel(clone), pins.NUMPY, pins.PROTOBUF)
    assert venv.run("from minitensor import wrap; print(wrap.ANSWER)") == "42"


@pytest.mark.heavy
def test_nccl_turns_on_cuda_and_adds_mpi_and_sources(module_xbuild, project, venv):
    python = frameworks.torch()
    env = {"MINITENSOR_NCCL": "yes", "MINITENSOR_CUDNN": "yes"}
    wheel = checked_wheel(module_xbuild, project, "--python", python, env=env)
    assert "Topic :: System :: Distributed Computing" in wheels.metadata(wheel).get_all("Classifier")
    venv.install(wheel, pins.NUMPY, pins.PROTOBUF)
    frameworks.link_packages(python, venv)
    code = "from minitensor import wrap as w; print(w.nccl_version() > 20000, w.mpi_is_initialized(), w.CUDNN_VERSION)"
    assert venv.run(code).startswith("True False 9.")
