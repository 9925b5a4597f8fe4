"""No false alarm on wheels that work for many people."""

import pytest

from support import installs
from support.commands import run
from support.loading import findings

GLIBC_MINORS = [5, 12, 17, 24, 26, 27, 28, 31, 34]
PLATFORMS = {
    "x86_64": [f"manylinux_2_{minor}_x86_64" for minor in GLIBC_MINORS],
    "aarch64": [f"manylinux_2_{minor}_aarch64" for minor in GLIBC_MINORS],
    "musl": ["musllinux_1_2_x86_64"],
}

QUICK = [
    ("numpy==2.5.5", "x86_64"),
    ("pillow==13.0.0", "aarch64"),
    ("pillow==13.0.0", "musl"),
    ("psutil==7.2.2", "x86_64"),
    # Libraries for ctypes, with the suffixes of modules.
    ("pycryptodome==4.8.1", "x86_64"),
]
LARGE = [
    *((name, platform) for name in ("numpy==2.5.5", "scipy==1.18.1") for platform in ("aarch64", "musl")),
    *(
        (name, "x86_64")
        for name in [
            "casadi==3.8.2",
            "cryptography==51.0.1",
            "debugpy==1.8.23",
            "faiss-cpu==1.16.1",
            "grpcio==1.86.1",
            "h5py==3.16.0",
            "jaxlib==0.12.2",
            "lightgbm==4.7.0",
            "llvmlite==0.50.0",
            "lxml==6.2.1",
            "mkl-service==2.8.0",
            "mpi4py==4.1.2",
            "mypy==2.5.0",
            "numba==0.68.1",
            "onnxruntime==1.32.0",
            "opencv-python-headless==5.1.0.95",
            "ortools==9.15.6755",
            "pandas==3.1.2",
            "pillow==13.0.0",
            "pyarrow==27.0.0",
            "pygame==2.6.1",
            "pyside6-essentials==6.12.1",
            "ruff==0.17.8",
            "scipy==1.18.1",
            "vtk==9.7.3",
            # These two load their libraries with RTLD_GLOBAL.
            "tensorflow-cpu==2.22.1",
            "torch==2.16.0",
        ]
    ),
]


def published(requirement, platform):
    def download(directory):
        platforms = [f"--platform={tag}" for tag in PLATFORMS[platform]]
        flags = ["--no-deps", "--only-binary=:all:", "--python-version=3.12", f"--dest={directory}", *platforms]
        run(installs.tool("pip"), "download", *flags, requirement)

    name = f"wheel-{requirement.partition('==')[0]}-{platform}"
    (wheel,) = installs.provide(name, [requirement], download).glob("*.whl")
    return wheel


@pytest.mark.parametrize(
    ("requirement", "platform"), QUICK + [pytest.param(*case, marks=pytest.mark.heavy) for case in LARGE]
)
def test_a_published_wheel_draws_no_error_and_no_warning(xbuild, requirement, platform):
    wheel = published(requirement, platform)
    found = findings(xbuild, wheel, "--python", installs.python("3.12"), loads=True)
    assert [finding for finding in found if finding["severity"] != "unknown"] == []
    assert not any("not checked" in finding["message"] for finding in found)
