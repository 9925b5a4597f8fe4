"""Whose libgomp a wheel gets beside torch. Each stand-in for libgomp answers with its own number."""

import shutil

import pytest

from support.repairs import call_answer

CALLER = "int whose(void); int answer(void) { return whose(); }"
HASHED = "libgomp-a34b3233.so.1"


def install_torch(harness, venv, libgomp, version):
    """Returns the directory of its libraries."""
    own = harness.library(libgomp, "int whose(void) { return 1; }", harness.versioned(version), directory="torch/lib")
    harness.library("libtorch_cpu.so", "", own, "-Wl,-rpath,$ORIGIN", directory="torch/lib")
    (harness.work / "torch/__init__.py").touch()
    return shutil.move(harness.work / "torch", venv.site_packages / "torch") / "lib"


@pytest.mark.parametrize(
    ("libgomp", "version", "answer"),
    [("libgomp.so.1", "GOMP_5.0", 1), (HASHED, "GOMP_5.0", 1), (HASHED, "GOMP_4.5", 2)],
)
def test_a_library_that_loads_torch_takes_its_libgomp_if_that_is_new_enough(harness, venv, libgomp, version, answer):
    torch_dir = install_torch(harness, venv, libgomp, version)
    compilers = harness.library("libgomp.so.1", "int whose(void) { return 2; }", harness.versioned("GOMP_5.0"))
    plugin = harness.plugin(CALLER, compilers, torch_dir / "libtorch_cpu.so", f"-Wl,-rpath,{torch_dir}")
    without_torch = harness.library("libplain.so", CALLER, compilers, directory="out")

    result = harness.run_repair(harness.wheel(plugin, without_torch))
    assert ("which the libgomp of torch lacks" in result.stderr) == (answer == 2)
    harness.remove_work_dir()
    assert call_answer(venv.install(result.lines[0])) == answer
    shutil.rmtree(torch_dir)
    assert call_answer(venv, "demo/libplain.so") == 2
