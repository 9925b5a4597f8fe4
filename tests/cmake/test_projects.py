"""The fixtures that CMake builds: peerlib is collected, layered is installed and linked, cmakemod is unchanged."""

import platform
import zlib

import pytest

from support import gpu, installs, projects, wheels
from support.builds import checked_wheel, steps_run
from support.cmake import cmake_release
from support.commands import run

PEER = """
    from peerlib import native as n
    print(n.peer_traces(), n.peer_sets_affinity(), n.peer_is_optimised(), n.peer_cuda_version())
"""
LAYERED = "import layered; print(layered.checksum('wheel'), layered.square(7))"


def test_collected_libraries_open_through_ctypes(xbuild, copy_fixture, venv):
    wheel = checked_wheel(xbuild, copy_fixture("peerlib"), env={"PEERLIB_NCCL": "0"})
    assert wheel.name == f"peerlib-0.2.2-py3-none-linux_{platform.machine()}.whl"
    assert wheels.payload(wheel) == ["peerlib/__init__.py", "peerlib/libpeer.so", "peerlib/libpeer_ring.so"]
    assert venv.install(wheel).run(PEER) == "0 1 1 0"
    assert [run(venv.bin / "peerlib-next", rank).stdout for rank in (2, 3)] == ["3\n", "0\n"]
    library = venv.site_packages / "peerlib/libpeer.so"
    assert wheels.search_path(library) == ["$ORIGIN"]
    assert ".symtab" not in run("readelf", "--sections", library).stdout


@pytest.mark.parametrize(("toolkit", "version"), [("cuda13", 13000), ("cuda12", 12090)])
def test_cmake_finds_the_chosen_toolkit_and_gets_passed_variables(xbuild, copy_fixture, venv, toolkit, version):
    flag = f"--cuda={getattr(installs, toolkit)()}"
    wheel = checked_wheel(xbuild, copy_fixture("peerlib"), flag, env={"PEERLIB_TRACE": "ON"})
    assert venv.install(wheel).run(PEER) == f"1 1 1 {version}"


def test_an_extension_links_the_library_that_cmake_installs(xbuild, copy_fixture, venv):
    prefix = installs.conda("zlib", ["zlib=1.3.1"])
    env = {"PKG_VERSION": "0.4.1", "PKG_BUILDNUM": "7", "CMAKE_PREFIX_PATH": prefix}
    wheel = checked_wheel(xbuild, copy_fixture("layered"), env=env)
    assert wheel.name.startswith("layered-0.4.1-7-cp3")
    assert [name for name in wheels.payload(wheel) if "/lib/" in name] == ["layered/lib/liblayered_core.so.2"]
    assert "layered/include/layered/core.h" in wheels.payload(wheel)
    assert venv.install(wheel).run(LAYERED) == f"{zlib.crc32(b'wheel')} 49"
    assert venv.run("import layered; print(layered.zlib_version())") == "1.3.1"
    assert wheels.search_path(venv.site_packages / "layered/lib/liblayered_core.so.2") == [str(prefix / "lib")]


@pytest.mark.parametrize("toolkit", ["cuda13", pytest.param("cuda12", marks=pytest.mark.heavy)])
def test_cmake_compiles_cuda_for_the_architectures_of_the_environment(xbuild, tmp_path, venv, toolkit):
    env = {
        "CUDA_HOME": getattr(installs, toolkit)(),
        "TORCH_CUDA_ARCH_LIST": "7.5;9.0+PTX",
        "TORCH_NVCC_FLAGS": "-Xfatbin -compress-all",
    }
    project = projects.copy_fixture("layered", tmp_path / "a b é")
    wheel = checked_wheel(xbuild, project, env=env)
    assert wheel.name.startswith("layered-0.4.0.dev0+cu1")
    assert venv.install(wheel).run(LAYERED) == f"{zlib.crc32(b'wheel')} {49 if gpu.has_gpu() else -1}"
    assert wheels.gpu_code(venv.site_packages / "layered/lib/liblayered_core.so.2") == {"sm_75", "sm_90", "compute_90"}
    (rules,) = project.glob("build/**/build.ninja")
    assert "-compress-all" in rules.read_text() and "-O3" in rules.read_text().split("square.cu.o:")[1].split("\n\n")[0]


def test_a_project_written_for_scikit_build_core_builds_unchanged(xbuild, copy_fixture, venv):
    wheel = checked_wheel(xbuild, copy_fixture("cmakemod"))
    assert wheel.name.startswith("cmakemod-3.1.4-cp3")
    assert venv.install(wheel).run("import cmakemod; print(cmakemod.version(), cmakemod.cube(3))") == "3.1.4 27"
    assert run(venv.bin / "cmakemod-hello").stdout == "hello from CMake\n"
    assert (venv.prefix / "share/cmakemod/limits.txt").exists()


@pytest.mark.parametrize("name", ["peerlib", "layered", "cmakemod"])
def test_another_directory_gives_the_same_wheel_from_the_cache_and_without_it(xbuild, tmp_path, name):
    first, second = (projects.copy_fixture(name, tmp_path / parent) for parent in ("a", "longer path"))
    expected = xbuild.wheel(first).read_bytes()
    assert steps_run(xbuild, second) == []
    assert xbuild.wheel(second, "--no-cache").read_bytes() == expected


@pytest.fixture
def newest_cmake():
    return cmake_release("4.5.1")


@pytest.mark.heavy
@pytest.mark.parametrize("is_newest", [False, True])
def test_old_and_new_cmake_compile_for_a_variant_architecture(
    xbuild, copy_fixture, cuda13, venv, newest_cmake, is_newest
):
    flags = [f"--cuda={cuda13}", "--cuda-archs", "9.0a;10.0f"]
    venv.install(checked_wheel(xbuild, copy_fixture("layered"), *flags, env=newest_cmake if is_newest else {}))
    assert wheels.gpu_code(venv.site_packages / "layered/lib/liblayered_core.so.2") == {"sm_90a", "sm_100"}


@pytest.mark.heavy
def test_cmake_builds_for_a_free_threaded_python(xbuild, copy_fixture, make_venv, newest_cmake):
    python = installs.python("3.13t")
    wheel = xbuild.wheel(copy_fixture("cmakemod"), "--python", python, env=newest_cmake)
    assert "-cp313-cp313t-" in wheel.name
    assert make_venv(python).install(wheel).run("import cmakemod; print(cmakemod.cube(2))") == "8"
