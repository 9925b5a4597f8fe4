"""Repairs three wheels with xbuild and with auditwheel, checks that each result imports, and prints a Markdown table.

Run `cargo build --release`, then `python3 tests/bench/repair.py` on a quiet machine.
"""

import argparse
import itertools
import os
import random
import shutil
import statistics
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parent.parent))

from support import installs
from support.commands import TARGET, run
from support.repairs import RepairHarness, measure, with_patchelf
from support.venvs import Venv

XBUILD = Path(os.environ.get("XBUILD_BINARY") or TARGET / "release/xbuild")
CUBLAS = "nvidia-cublas==13.1.0.3"
MOST_GROWTH = 1.02
MOST_MEMORY = 150 << 20


def libraries(harness):
    declarations = """
        #include <cblas.h>
        #include <glog/logging.h>
        #include <google/protobuf/wrappers.pb.h>
        static int compute() {
            double x[] = {1, 2, 3}, y[] = {3, 6, 9};
            google::protobuf::Int32Value value;
            value.set_value(cblas_ddot(3, x, 1, y, 1));
            CHECK(value.IsInitialized());
            return value.value();
        }
    """
    flags = ["-lopenblas", "-lprotobuf", "-lglog", "-lstdc++"]
    return harness.wheel(harness.extension(declarations, "compute()", *flags, language="c++"))


def cublas(harness):
    directory = installs.site_packages(installs.venv("nvidia", ["--no-deps", CUBLAS])) / "nvidia/cu13/lib"
    declarations = (
        "int cublasGetProperty(int, int *); static int major(void) { int it; cublasGetProperty(0, &it); return it; }"
    )
    flags = [directory / "libcublas.so.13", f"-Wl,-rpath,{directory}"]
    return harness.wheel(harness.extension(declarations, "major() + 29", *flags))


def many_members(harness):
    """5,900 Python sources, and 100 arrays that compress by a quarter."""
    library = Path(sysconfig.get_path("stdlib"))
    sources = sorted(path for path in library.rglob("*.py") if "site-packages" not in path.parts)
    files = {f"demo/part{n // 100}/source{n}.py": path for n, path in zip(range(5900), itertools.cycle(sources))}
    noise, six_bits = random.Random(0), bytes(n % 64 for n in range(256))
    files |= {f"demo/arrays/{n}.bin": noise.randbytes(2_350_000).translate(six_bits) for n in range(100)}
    helper = harness.library("libhelper.so.1", "int help(void) { return 42; }")
    return harness.wheel(harness.extension("int help(void);", "help()", helper), files=files)


# Each with its description, and how many times as fast as auditwheel it must be.
CASES = {
    "libraries": (libraries, "OpenBLAS, protobuf and glog", 5),
    "cublas": (cublas, "cuBLAS", 7),
    "members": (many_members, "200 MB, 6,000 members", 25),
}


class Figures(NamedTuple):
    wall: float
    cpu: float
    memory: int
    size: int


def time_tool(harness, command, wheel, runs):
    """The medians of several runs."""
    output, results = harness.root / "wheelhouse", []
    for _ in range(runs):
        shutil.rmtree(output, ignore_errors=True)
        os.sync()
        usage = measure(*command, wheel, "-w", output, env=with_patchelf(harness.env))
        (repaired,) = output.iterdir()
        results.append((*usage, repaired.stat().st_size))
    venv = Venv(harness.root / "venv").install("--no-cache", repaired)
    assert venv.run("import demo._core as core; print(core.answer)") == "42"
    shutil.rmtree(venv.prefix)
    return Figures(*map(statistics.median, zip(*results, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="default: all")
    parser.add_argument("--runs", type=int, default=3, help="for each tool; the median counts")
    options = parser.parse_args()
    installs.debian()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    auditwheel = [installs.tool("auditwheel"), "repair"]
    tools = {"auditwheel": auditwheel, "auditwheel -z 1": [*auditwheel, "-z", "1"], "xbuild": [XBUILD, "repair"]}
    print(" ".join(run(auditwheel[0], "--version").stdout.split()[:2]), f"on {len(os.sched_getaffinity(0))} cores\n")
    print("| Wheel | Tool | Wall | CPU | Peak memory | Output | Speed | Size |\n|---|---|--:|--:|--:|--:|--:|--:|")
    missed = []
    for make, title, goal in (CASES[name] for name in options.case or CASES):
        with tempfile.TemporaryDirectory() as scratch:
            harness = RepairHarness(scratch)
            wheel, found = make(harness), {}
            for tool, command in tools.items():
                it = found[tool] = time_tool(harness, command, wheel, options.runs)
                speed, growth = found["auditwheel"].wall / it.wall, it.size / found["auditwheel"].size
                usage = f"{it.wall:.2f} s | {it.cpu:.2f} s | {it.memory / 2**20:.0f} MiB | {it.size / 1e6:.1f} MB"
                print(f"| {title} | {tool} | {usage} | {speed:.1f}× | {growth - 1:+.1%} |", flush=True)
        if speed < goal or growth > MOST_GROWTH or it.memory > MOST_MEMORY:
            missed.append(f"{title} ({goal}× as fast, 2% larger, 150 MiB)")
    if missed:
        sys.exit("\nmissed the goals for " + "; ".join(missed))


if __name__ == "__main__":
    main()
