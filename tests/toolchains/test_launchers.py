"""`--launcher` with the real ccache, sccache and distcc."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import time

import pytest

from support import calc, installs
from support.commands import run
from support.projects import edit, write_files


@pytest.fixture
def cuda_project(tmp_path):
    project = calc.create(tmp_path / "calc", {"native/k.cu": "__global__ void k(int *x) { *x = 1; }"})
    edit(project / "pyproject.toml", '"native/*.c"', '"native/*.c", "native/*.cu"')
    return project


def second_checkout(project):
    return shutil.copytree(project, project.with_name("second"), ignore=shutil.ignore_patterns("build", "dist"))


def test_ccache_goes_in_front_of_nvcc_and_serves_a_second_checkout(xbuild, cuda_project, tmp_path, cuda13):
    env = {"CCACHE_DIR": tmp_path / "ccache", "CXX": "ccache g++", "CC": "ccache gcc"}
    args = [f"--cuda={cuda13}", "--cuda-archs=8.0", "--no-cache", "--json"]
    steps = xbuild("wheel", cuda_project, *args, env=env).json["steps"]
    (command,) = (step["command"] for step in steps if step["label"] == "native/k.cu")
    assert [os.path.basename(word) for word in command[:3]] == ["ccache", "nvcc", "g++"]
    second = second_checkout(cuda_project)
    xbuild("wheel", second, *args, env=env)
    stats = run("ccache", "--print-stats", env=env).stdout
    assert "direct_cache_hit\t1" in stats
    assert "preprocessed_cache_hit\t3" in stats
    assert next(second.glob("dist/*")).read_bytes() == next(cuda_project.glob("dist/*")).read_bytes()


def test_ccache_is_not_left_to_answer_with_a_stale_object(xbuild, cuda_project, tmp_path, cuda13, venv):
    host_only = '#ifndef __CUDA_ARCH__\nextern "C" int right() { return 2; }\n#endif\n'
    write_files(cuda_project, {"native/right.c": "", "native/k.cu": host_only})
    # ccache does not trust files that are less than a second old.
    for path in cuda_project.rglob("*"):
        os.utime(path, (1e9, 1e9))
    args = [f"--cuda={cuda13}", "--cuda-archs=8.0", "--launcher=ccache"]
    env = {"CCACHE_DIR": tmp_path / "ccache", "CCACHE_SLOPPINESS": "include_file_ctime"}
    xbuild("build", cuda_project, *args, env=env)
    edit(cuda_project / "native/k.cu", "2", "3")
    write_files(cuda_project, {"first/left.h": "#define LEFT 50"})
    assert calc.answer(venv, xbuild.wheel(cuda_project, *args, env=env)) == 53


def test_a_second_checkout_gets_its_cuda_objects_from_sccache(xbuild, cuda_project, tmp_path, cuda13, venv):
    sccache = installs.venv("sccache", ["sccache==0.16.0"]) / "bin/sccache"
    args = [f"--cuda={cuda13}", "--cuda-archs=8.0", "--launcher", sccache]
    # A socket's path has to be short.
    with tempfile.TemporaryDirectory() as sockets:
        env = {"SCCACHE_DIR": tmp_path / "sccache", "SCCACHE_SERVER_UDS": f"{sockets}/socket"}
        # Two compiles that find no server would start one each, and neither sees what the other stores.
        run(sccache, "--start-server", env=env)
        try:
            first = xbuild.wheel(cuda_project, *args, env=env)
            run(sccache, "--zero-stats", env=env)
            wheel = xbuild.wheel(
                second_checkout(cuda_project), *args, env=env | {"XBUILD_CACHE_DIR": tmp_path / "empty"}
            )
            stats = run(sccache, "--show-stats", "--stats-format=json", env=env).json["stats"]
        finally:
            run(sccache, "--stop-server", env=env, status=None)
    assert any("CUDA" in kind or "CUBIN" in kind for kind in stats["cache_hits"]["counts"]), stats
    assert not stats["cache_misses"]["counts"]
    assert wheel.read_bytes() == first.read_bytes()
    assert calc.answer(venv, wheel) == 42


def test_distcc_compiles_the_host_sources_remotely_and_leaves_nvcc_alone(xbuild, cuda_project, tmp_path, cuda13, venv):
    write_files(cuda_project, {"native/more.cc": "int more() { return 1; }"})
    edit(cuda_project / "pyproject.toml", '"native/*.c"', '"native/*.c", "native/*.cc"')
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = ["distccd", "--daemon", "--no-detach", "--log-stderr", "--log-level=info"]
    server += ["--listen=127.0.0.1", f"--port={port}", "--allow=127.0.0.1", "--lifetime=600"]
    env = {"DISTCC_HOSTS": f"127.0.0.1:{port}", "DISTCC_FALLBACK": "0", "DISTCC_DIR": tmp_path}
    log = tmp_path / "distccd.log"
    with (
        log.open("w") as output,
        subprocess.Popen(server, stderr=output, env=os.environ | {"TMPDIR": "/tmp"}) as daemon,
    ):
        try:
            while "listening on" not in log.read_text():
                assert daemon.poll() is None, log.read_text()
                time.sleep(0.05)
            wheel = xbuild.wheel(cuda_project, f"--cuda={cuda13}", "--cuda-archs=8.0", "--launcher=distcc", env=env)
        finally:
            daemon.terminate()
    remote = sorted(re.findall(r"COMPILE_OK.* (native/\S+)", log.read_text()))
    assert remote == ["native/left.c", "native/module.c", "native/more.cc", "native/right.c"]
    assert calc.answer(venv, wheel) == 42


def test_cmake_is_given_the_launcher(xbuild, make_project, tmp_path):
    project = make_project(
        {
            "pyproject.toml": '[project]\nname = "a"\nversion = "1"\n[[tool.xbuild.cmake]]\nsource = "."\ndest = "a"',
            "CMakeLists.txt": """
                cmake_minimum_required(VERSION 3.18)
                project(a C)
                add_library(a SHARED a.c)
                install(TARGETS a)
            """,
            "a.c": "int a;",
        }
    )
    env = {"CCACHE_DIR": tmp_path / "ccache"}
    xbuild.wheel(project, "--launcher=ccache", env=env)
    assert "cache_miss\t1" in run("ccache", "--print-stats", env=env).stdout
