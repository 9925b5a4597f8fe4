"""What `tests/run` installs before any test starts."""

DEBIAN = [
    "bubblewrap",
    "ccache",
    "clang",
    "clangd",
    "cmake",
    "distcc",
    "g++-aarch64-linux-gnu",
    "gcc-aarch64-linux-gnu",
    "gdb",
    "git",
    "libc6-dev-arm64-cross",
    "libgoogle-glog-dev",
    "libopenblas-dev",
    "libopenmpi-dev",
    "libpq-dev",
    "libprotobuf-dev",
    "libyaml-dev",
    "lld",
    "llvm",
    "make",
    "mold",
    "musl-tools",
    "ninja-build",
    "openmpi-bin",
    "pkg-config",
    "protobuf-compiler",
    "python3-dev",
    "qemu-user",
    "strace",
    "swig",
    "zlib1g-dev",
]

UV = "uv==0.13.15"
PIP = "pip==26.3.1"
# auditwheel refuses the one in Debian 12.
PATCHELF = "patchelf==0.19.3.0"
PYTEST = "pytest==9.2.0"
NUMPY = "numpy==2.4.6"
MPI4PY = "mpi4py==4.1.2"
SETUPTOOLS_SCM = "setuptools-scm==10.3.4"
PROTOBUF = "protobuf==7.37.1"
GRPCIO = "grpcio==1.86.1"
GRPCIO_TOOLS = "grpcio-tools==1.86.1"

# The environment that runs pytest.
TOOLS = [
    "auditwheel==6.8.2",
    "build==1.6.1",
    "jsonschema==4.26.0",
    "mypy==2.5.0",
    "packaging==26.4",
    "pyelftools==0.33",
    "pytest-xdist==3.9.0",
    "ruff==0.17.8",
    "twine==7.0.0",
    PIP,
    PYTEST,
    UV,
]

# The environment that projects are built against. xbuild runs generators without letting them write bytecode.
BUILD = [
    "--compile-bytecode",
    "cython==3.3.2",
    "nanobind==3.1.0",
    "pybind11==3.1.0",
    "setuptools==84.2.1",
    MPI4PY,
    NUMPY,
    PIP,
    PROTOBUF,
    UV,
]

# The environment for the how-to on type stubs.
STUBGEN = ["nanobind==3.1.0", "pybind11==3.1.0", "pybind11-stubgen==2.5.5"]

# The environment in which projects' own backends run.
BACKENDS = [
    "--compile-bytecode",
    "meson-python==0.22.1",
    "meson==1.13.1",
    "scikit-build-core==1.2.1",
    "setuptools==84.2.1",
    PATCHELF,
    PIP,
    SETUPTOOLS_SCM,
]

# Every extra is named, because nvcc's own requirements are unpinned and would come from a newer release.
CUDA_13 = [
    "cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==13.0.2",
    "nvidia-cuda-cuobjdump==13.2.86",
    "nvidia-cuda-nvdisasm==13.5.76",
]

# From conda-forge: PyPI has no nvcc before 13.
CUDA_12 = ["cuda-nvcc-impl", "cuda-cuobjdump", "cuda-version=12.9"]

# This machine cannot run it, so the installer must not try to compile its modules.
ARM_PYTHON = ["--platform=linux-aarch64", "--no-pyc", "python=3.12"]
