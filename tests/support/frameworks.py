"""Large environments, installed when a heavy test first asks for one. Each function returns an interpreter."""

from . import installs, pins
from .commands import run

TORCH = ["torch==2.11.0", pins.NUMPY, *pins.CUDA_13]


def torch():
    """The CUDA build, whose NVIDIA libraries are those of nvcc 13.0."""
    return installs.venv("torch", TORCH) / "bin/python"


def torch_in_another_python():
    return installs.venv("torch3.13", TORCH, installs.python("3.13")) / "bin/python"


def earlier_torch():
    return installs.venv("earlier-torch", ["torch==2.9.1", pins.NUMPY]) / "bin/python"


def tensorflow():
    return installs.venv("tensorflow", ["tensorflow-cpu==2.22.0", pins.NUMPY]) / "bin/python"


def jax():
    """The releases that mpi4jax 0.4.1 runs with."""
    wheels = ["jax==0.4.26", "jaxlib==0.4.26", "numpy==1.26.4", "scipy==1.13.1", "cython==3.0.11", "setuptools==69.5.1"]

    def install(directory):
        pip_install = [installs.uv(), "pip", "install", "--python", directory / "bin/python"]
        run(installs.uv(), "venv", "--no-project", "--python", installs.BASE_PYTHON, directory)
        run(*pip_install, "wheel", *wheels)
        # It has no wheel, and does not build with the newest setuptools.
        run(*pip_install, "--no-build-isolation", "mpi4py==3.1.4", env={"CFLAGS": "-O0 -g0"})

    return installs.provide("jax", [installs.BASE_PYTHON, *wheels], install) / "bin/python"


def newest_jax():
    """What mpi4jax 0.9 is built and run with."""
    requirements = ["jax==0.10.2", "nanobind==3.1.0", "setuptools==84.2.1", pins.MPI4PY]
    return installs.venv("newest-jax", requirements) / "bin/python"


def link_packages(python, venv):
    """Makes the packages of one of these environments appear in `venv`, which is quicker than installing them."""
    for package in installs.site_packages(python.parents[1]).iterdir():
        if not (venv.site_packages / package.name).exists():
            (venv.site_packages / package.name).symlink_to(package)
    return venv
