"""Signals, full disks, damaged caches and concurrent runs: never a partial wheel, and the next run is right."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import calc
from support.commands import clean_env
from support.projects import DEMO_FILES, DEMO_MANIFEST, edit, write_files
from support.waiting import wait_until


@pytest.fixture
def project(tmp_path):
    return calc.create(tmp_path / "calc")


def start(xbuild, *args, env=None, **options):
    command = [xbuild.path, *args]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, env=clean_env(xbuild.env | (env or {})), **(quiet | options))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_stops_every_child(xbuild, project, tmp_path, sent):
    stubborn = f"trap '' INT TERM; sleep 600 & echo $$ $! >> {tmp_path}/pids; wait"
    env = {"CC": calc.compiler_wrapper(tmp_path / "cc", before=stubborn)}
    pids = tmp_path / "pids"
    # A test runner that was started in the background ignores SIGINT, and would pass that on.
    process = start(
        xbuild, "wheel", project, "-j2", env=env, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_until(lambda: pids.exists() and len(pids.read_text().split()) == 4)
    process.send_signal(sent)
    assert process.wait(timeout=60) == -sent
    wait_until(lambda: not any(is_running(pid) for pid in pids.read_text().split()))
    assert not (project / "dist").exists()


@pytest.mark.parametrize("kills", [16, pytest.param(300, marks=pytest.mark.heavy)])
def test_after_a_kill_at_any_moment_the_next_run_is_right(xbuild, project, tmp_path, kills):
    rolls = random.Random(kills)
    # Enough data that some kills fall while the wheel is being written.
    write_files(project, {"calc/data.bin": rolls.randbytes(3 << 20).hex().encode()})
    expected, began = {}, time.monotonic()
    for value in ["41", "42"]:
        write_files(project, {"include/left.h": f"#define LEFT {value}\n"})
        expected[value] = xbuild.wheel(project, "--no-cache").read_bytes()
    whole_run = (time.monotonic() - began) / 2
    for _ in range(kills):
        for directory in rolls.sample([xbuild.cache, project / "build", project / "dist"], rolls.randrange(1, 4)):
            shutil.rmtree(directory, ignore_errors=True)
        write_files(project, {"include/left.h": f"#define LEFT {rolls.choice(list(expected))}\n"})
        process = start(xbuild, "wheel", project)
        time.sleep(rolls.uniform(0, whole_run))
        process.kill()
        process.wait()
        assert all(wheel.read_bytes() in expected.values() for wheel in project.glob("dist/*.whl"))
        value = rolls.choice(list(expected))
        write_files(project, {"include/left.h": f"#define LEFT {value}\n"})
        wheel = xbuild.wheel(project)
        assert wheel.read_bytes() == expected[value]
        assert os.listdir(project / "dist") == [wheel.name]


@pytest.mark.parametrize("attempt", range(4))
def test_a_kill_leaves_no_call_of_an_observed_process_unanswered(xbuild, make_project, attempt):
    # These outlive xbuild, and keep it so busy that the kill nearly always finds it in the middle of a call.
    busy = "touch started.$0; while test -e wait; do :; done; touch ended.$0"
    script = f"for name in a b c; do setsid sh -c '{busy}' $name > /dev/null 2>&1 & done; sleep 60"
    table = f"[[tool.xbuild.command]]\nrun = {json.dumps(['sh', '-c', script])}\n"
    table += 'outputs = ["{{ dirs.generated }}/out"]\n'
    project = make_project(DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + table, "wait": ""})
    process = start(xbuild, "wheel", project)
    try:
        wait_until(lambda: len(list(project.glob("started.*"))) == 3)
    finally:
        process.kill()
        process.wait()
        (project / "wait").unlink()
    wait_until(lambda: len(list(project.glob("ended.*"))) == 3)


@pytest.mark.parametrize("room", [100, 5_000, 500_000])
def test_a_full_disk_leaves_no_wheel_and_the_next_run_is_right(xbuild, project, tmp_path, room):
    write_files(project, {"calc/data.bin": random.Random(0).randbytes(1 << 20)})

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    process = start(xbuild, "wheel", project, preexec_fn=limit_file_size, stderr=subprocess.PIPE, text=True)
    assert "error:" in process.communicate()[1]
    assert process.returncode == 1
    assert not list(project.glob("dist/*"))
    assert xbuild.wheel(project).read_bytes() == xbuild.wheel(project, "--no-cache", "-o", tmp_path).read_bytes()


def test_damage_to_the_cache_or_the_build_directory_is_noticed(xbuild, project):
    expected, rolls = xbuild.wheel(project).read_bytes(), random.Random(0)
    for _ in range(8):
        for path in sorted([*xbuild.cache.rglob("*"), *project.glob("build/**/*"), *project.glob("dist/*")]):
            if path.is_file() and (content := bytearray(path.read_bytes())) and rolls.random() < 0.4:
                content[rolls.randrange(len(content))] ^= 1
                path.write_bytes(content[: rolls.choice([None, len(content) // 2])])
        assert xbuild.wheel(project).read_bytes() == expected


def test_a_cache_that_cannot_be_written_costs_only_a_warning(xbuild, project, venv):
    # Permissions do not stop root, but a file in place of a directory does.
    xbuild.cache.write_text("")
    result = xbuild("wheel", project)
    assert "cannot write to the cache" in result.stderr
    assert calc.answer(venv, result.lines[0]) == 42


def test_concurrent_runs_that_share_a_project_or_a_cache_are_each_right(xbuild, project, tmp_path, venv):
    edit(project / "native/left.c", "return LEFT", "return LEFT + EXTRA")
    clone = shutil.copytree(project, tmp_path / "clone")

    def build(number):
        where = [project, clone][number % 2]
        return xbuild.wheel(where, "-o", tmp_path / f"out{number}", env={"CFLAGS": f"-DEXTRA={number % 3}"})

    with ThreadPoolExecutor(6) as pool:
        built = list(pool.map(build, range(6)))
    assert [calc.answer(venv, wheel) for wheel in built] == [42, 43, 44] * 2


def test_a_compiler_killed_for_memory_is_retried_alone(xbuild, project, tmp_path, venv):
    dies_once = f'case "$*" in *left.c*) mkdir {tmp_path}/died 2>/dev/null && kill -KILL $$ ;; esac'
    result = xbuild("wheel", project, env={"CC": calc.compiler_wrapper(tmp_path / "cc", before=dies_once)})
    assert "native/left.c was killed, most likely for lack of memory; retrying it alone" in result.stderr
    assert calc.answer(venv, result.lines[0]) == 42

    always = {"CC": calc.compiler_wrapper(tmp_path / "cc", before="kill -KILL $$")}
    assert "give the build more memory" in xbuild("wheel", project, env=always, status=1).stderr
