"""How many processors a build uses."""

import itertools
import os

from support import calc
from support.commands import run
from support.projects import write_files


def test_jobs_keep_to_the_processors_that_affinity_allows(xbuild, tmp_path):
    project, log = calc.create(tmp_path / "calc"), tmp_path / "jobs"
    compiler = calc.compiler_wrapper(tmp_path / "cc", before=f"echo 1 >> {log}; sleep 0.2", after=f"echo -1 >> {log}")
    one = min(os.sched_getaffinity(0))
    run("taskset", "--cpu-list", one, xbuild.path, "build", project, env=xbuild.env | {"CC": compiler})
    assert list(itertools.accumulate(map(int, log.read_text().split()))) == [1, 0] * 3


def test_architectures_compile_in_parallel_when_cores_are_free_with_the_same_result(xbuild, tmp_path, cuda13):
    manifest = """
        project = { name = "k", version = "1" }
        tool.xbuild.library = [{ name = "k", kind = "shared", dest = "k", sources = ["k.cu"] }]
    """
    source = "namespace { __global__ void k(int *x) { *x = 1; } } void run(int *x) { k<<<1, 1>>>(x); }"
    built = []
    for jobs in [1, 2]:
        project = write_files(tmp_path / f"jobs {jobs}", {"pyproject.toml": manifest, "k.cu": source})
        result = xbuild(
            "wheel", project, f"--cuda={cuda13}", "--cuda-archs=8.0;9.0", "-j", jobs, "--no-cache", "--json"
        )
        assert ("--threads=2" in result.json["steps"][0]["command"]) == (jobs == 2)
        built.append(next(project.glob("dist/*")).read_bytes())
    assert built[0] == built[1]
