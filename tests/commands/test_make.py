"""Under make, xbuild keeps to make's job limit and to `make -n`."""

import itertools
import os
import shutil
import signal
import subprocess

import pytest

from support import calc, projects
from support.commands import clean_env, run
from support.waiting import wait_until


@pytest.mark.parametrize("jobs", [2, 3])
def test_two_xbuilds_together_use_makes_jobs_and_no_more(xbuild, tmp_path, cuda13, jobs):
    sources = {f"native/part{number}.c": f"int part{number} = CUDA;\n" for number in range(3)}
    project = calc.create(tmp_path / "calc", sources, 'defines = { CUDA = "{{ 1 if cuda else 0 }}" }\n')
    shutil.copy(projects.FIXTURES / "saxpy/Makefile", project)
    log = tmp_path / "jobs"
    compiler = calc.compiler_wrapper(tmp_path / "cc", before=f"echo 1 >> {log}; sleep 0.3", after=f"echo -1 >> {log}")
    env = xbuild.env | {"CC": compiler, "CUDA_HOME": cuda13, "MAX_JOBS": 8}

    run("make", f"-j{jobs}", "wheels", f"XBUILD={xbuild.path}", cwd=project, env=env)

    changes = [int(line) for line in log.read_text().split()]
    assert changes.count(1) == 12
    assert max(itertools.accumulate(changes)) == jobs
    assert sorted(wheel.name.split("-")[1] for wheel in project.glob("dist/*.whl")) == ["1.0", "1.0+cu130"]


def test_a_dry_run_of_make_builds_nothing(xbuild, tmp_path):
    project = calc.create(tmp_path / "calc", {"Makefile": f"all:\n\t+{xbuild.path} wheel\n"})
    assert " -c native/left.c " in run("make", "-n", cwd=project, env=xbuild.env).stdout
    assert not (project / "dist").exists()


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_returns_the_jobservers_tokens(xbuild, tmp_path, sent):
    started = tmp_path / "started"
    started.touch()
    compiler = calc.compiler_wrapper(tmp_path / "cc", before=f"echo >> {started}; sleep 600")
    pipe = os.pipe()
    os.write(pipe[1], b"abcd")
    env = xbuild.env | {"CC": compiler, "MAKEFLAGS": f" -j5 --jobserver-auth={pipe[0]},{pipe[1]}"}
    command = [xbuild.path, "wheel", "-j5", calc.create(tmp_path / "calc")]
    # A test runner under `nohup` ignores SIGHUP, and would pass that on.
    with subprocess.Popen(
        command, env=clean_env(env), pass_fds=pipe, preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL)
    ) as process:
        wait_until(lambda: started.stat().st_size == 3)
        process.send_signal(sent)
    assert process.returncode == -sent
    os.set_blocking(pipe[0], False)
    assert sorted(os.read(pipe[0], 100)) == list(b"abcd")
