"""xbuild's own CUDA compiles run in phases. A launcher makes nvcc run whole, which gives the wheel to compare with."""

import itertools
import json

import pytest

from support.cuda import EVERY_KIND, KERNEL, phases
from support.projects import edit

WHOLE = ["--launcher=env", "--no-cache"]


def compiles(report):
    return [step for step in report["steps"] if step["kind"] == "compile"]


@pytest.mark.parametrize(
    ("toolkit", "keys", "flags"),
    [
        ("cuda13", "", []),
        ("cuda12", "rdc = true", []),
        pytest.param("cuda13", "", ["--debug"], marks=pytest.mark.heavy),
        pytest.param("cuda13", "", ["--debug-info=keep"], marks=pytest.mark.heavy),
        pytest.param("cuda13", "", ["--manylinux=2_28", "--fetch"], marks=pytest.mark.heavy),
    ],
)
def test_the_wheel_is_the_one_that_plain_nvcc_gives(xbuild, library, request, toolkit, keys, flags):
    project = library(f'nvccflags = ["--extended-lambda"]\n{keys}', {"k.cu": EVERY_KIND})
    args = [project, f"--cuda={request.getfixturevalue(toolkit)}", "--cuda-archs=8.0;9.0+PTX", *flags]
    (step,) = compiles(xbuild("wheel", *args, "--json").json)
    assert {"cicc compute_80", "ptxas sm_90", "host code"} <= phases(step, "ran")
    in_phases = next(project.glob("dist/*")).read_bytes()
    assert xbuild.wheel(*args, *WHOLE).read_bytes() == in_phases


def test_explain_and_timings_show_the_phases_of_an_edit(xbuild, library, cuda13):
    project = library()
    args = [project, f"--cuda={cuda13}", "--cuda-archs=8.0"]
    xbuild("build", *args)
    edit(project / "k.cu", "*out = 1", "*out = 2")
    result = xbuild("build", *args, "--explain", "--timings")
    assert "compile k.cu: took host code from the cache" in result.stderr
    events = json.loads((project / "build/xbuild/timings.json").read_text())["traceEvents"]
    outcomes = {event["name"]: event["args"]["outcome"] for event in events if event.get("cat") == "phase"}
    assert outcomes["k.cu: cicc compute_80"] == "ran"
    assert outcomes["k.cu: host code"] == "cached"


@pytest.mark.parametrize(
    ("keys", "flags", "reason"),
    [("", WHOLE, "it has a launcher"), ('nvccflags = ["--source-in-ptx"]', [], "it may read files")],
)
def test_explain_says_why_a_command_ran_whole(xbuild, library, cuda13, keys, flags, reason):
    result = xbuild("build", library(keys), f"--cuda={cuda13}", "--cuda-archs=8.0", "--explain", *flags)
    assert f"compile k.cu: ran whole, not in phases: {reason}" in result.stderr


def test_each_message_is_shown_once(xbuild, library, cuda13):
    source = "#warning careful\n__global__ void k() { int unused; }\n#ifdef __CUDA_ARCH__\n#warning device\n#endif\n"
    project = library(files={"k.cu": source})
    args = [project, f"--cuda={cuda13}", "--cuda-archs=8.0;9.0"]
    printed = xbuild("build", *args).stderr
    assert printed.count('variable "unused" was declared') == printed.count("warning: #warning careful") == 1

    edit(project / "k.cu", "int unused;", "missing();")
    printed = xbuild("build", *args, status=1).stderr
    assert printed.count('k.cu(2): error: identifier "missing" is undefined') == 1
    assert [path.name for path in project.glob("build/**/k.cu.o*") if path.suffix != ".d"] == []


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_phases_of_all_sources_share_the_jobs(xbuild, library, cuda13, jobs):
    project = library(files={"other.cu": KERNEL.replace("fill", "pour").replace("launch", "start")})
    report = xbuild("build", project, f"--cuda={cuda13}", "--cuda-archs=8.0;9.0", "-j", jobs, "--json").json
    spans = [phase for step in compiles(report) for phase in step["phases"]]
    changes = sorted([(it["start"], 1) for it in spans] + [(it["start"] + it["seconds"], -1) for it in spans])
    assert max(itertools.accumulate(change for _, change in changes)) == jobs
