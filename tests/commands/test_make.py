"""Under make, xbuild keeps to make's job limit and to `make -n`."""

import itertools
import shutil

import pytest

from support import calc, projects
from support.commands import run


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
