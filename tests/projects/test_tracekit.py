"""fixtures/tracekit: a prebuilt tree, protobuf for Python, and generated files, with no extension."""

import os
import platform
import shutil

import pytest

from support import installs, pins, projects, wheels
from support.builds import checked_wheel
from support.commands import run


@pytest.fixture
def project(copy_fixture):
    return copy_fixture("tracekit")


@pytest.mark.parametrize("cuda", ["", "13.0"])
def test_the_packaged_executable_runs_through_its_console_script(xbuild, project, venv, cuda13, cuda):
    wheel = checked_wheel(xbuild, project, *([f"--cuda={cuda13}"] if cuda else []))
    version = "1.4.0+cu130" if cuda else "1.4.0"
    assert wheel.name == f"tracekit-{version}-py3-none-linux_{platform.machine()}.whl"
    assert wheels.metadata(wheel).get_all("Requires-Dist") == ["protobuf >= 4.21"]

    venv.install(wheel, pins.PROTOBUF, installer="pip")
    assert run(venv.bin / "tracekit-run", 20, 22).lines == ["event sum", "42"]
    assert not (venv.bin / "tracekit-selftest").exists()
    assert venv.run("from tracekit.launch import selftest; selftest()") == "start"
    facts = venv.run("from tracekit.version import *; print(version, cuda, git_hash, sep='|')").split("|")
    assert facts[:2] == [version, cuda]
    assert len(facts[2]) >= 7 and projects.git(project, "rev-parse", "HEAD").startswith(facts[2])
    assert (venv.site_packages / "tracekit/hooks.txt").read_text() == "tracekit_event\n"
    assert not os.access(venv.site_packages / "tracekit/cpp/include/tracekit.h", os.X_OK)


def test_a_missing_prebuilt_tree_says_how_to_make_it(xbuild, project):
    shutil.rmtree(project / "out")
    result = xbuild("wheel", project, status=None)
    assert result.returncode != 0 and "out/cpp" in result.stderr and "run `make cpp` first" in result.stderr
    assert not list(project.glob("dist/*"))


def test_a_command_reruns_when_its_input_changes(xbuild, project):
    xbuild("build", project)
    projects.edit(project / "cpp/tracekit.h", "#pragma once", "#pragma once\nvoid tracekit_flush(void);")
    assert wheels.read(xbuild.wheel(project), "tracekit/hooks.txt") == b"tracekit_flush\ntracekit_event\n"


def test_the_protoc_variable_chooses_the_generator(xbuild, project, tmp_path):
    protoc = (
        projects.write_files(tmp_path, {"mine": f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\nexec protoc "$@"\n'})
        / "mine"
    )
    protoc.chmod(0o755)
    xbuild("build", project, env={"PROTOC": protoc})
    assert "--python_out" in (tmp_path / "calls").read_text()


def test_the_auto_feature_is_on_when_cupti_is_found(xbuild, project, venv):
    requirements = [*pins.CUDA_13, "cuda-toolkit[cupti]==13.0.2"]
    wheel = xbuild.wheel(project, "--cuda", "--python", installs.venv("cupti", requirements) / "bin/python")
    venv.install(wheel, pins.PROTOBUF, "cuda-toolkit[cupti]==13.0.2")
    library = venv.site_packages / "tracekit/libtracekit_gpu.so"
    assert int(venv.run(f"import ctypes; print(ctypes.CDLL('{library}').tracekit_cupti_version())")) >= 130000
