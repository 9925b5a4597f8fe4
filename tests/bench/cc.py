"""Times hits and misses of `xbuild cc` and of ccache in turns, checks each, and prints a Markdown table.

Run `cargo build --release`, then `python3 tests/bench/cc.py` on a quiet machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from support import installs
from support.commands import TARGET, clean_env, run

XBUILD = Path(os.environ.get("XBUILD_BINARY") or TARGET / "release/xbuild").absolute()
PYTHON = f"-I{sysconfig.get_path('include')}"


def pybind11():
    return ["g++", PYTHON, f"-I{installs.site_packages(installs.build_env())}/pybind11/include"]


# Each with its description, its source's name and headers, and the start of its command.
CASES = {
    "c": ("C with `stdio.h`", "a.c", ["stdio.h"], lambda: ["gcc"]),
    "python": ("C with `Python.h`", "a.c", ["Python.h"], lambda: ["gcc", PYTHON]),
    "c++": ("C++ with the standard library", "a.cc", ["iostream", "map", "vector"], lambda: ["g++"]),
    "pybind11": ("C++ with pybind11", "a.cc", ["pybind11/pybind11.h"], pybind11),
    "cuda": ("CUDA", "a.cu", ["cstdio"], lambda: [installs.cuda13() / "bin/nvcc"]),
}


def seconds(command, cwd, env):
    started = time.perf_counter()
    subprocess.run(command, cwd=cwd, env=env, check=True)
    return time.perf_counter() - started


def medians(commands, cwd, env, runs, flags_for):
    """The median time of each command. They take turns, so that a change in the machine's load hits all alike."""
    times = [[seconds([*command, *flags_for(turn)], cwd, env) for command in commands] for turn in range(runs)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def measure(case, root, options):
    """The times of ccache and of xbuild, for a miss and for a hit."""
    _, name, headers, start = CASES[case]
    source = root / name
    source.write_text("".join(f"#include <{header}>\n" for header in headers) + "int answer(void) { return ANSWER; }\n")
    # ccache does not trust a file that is less than a second old.
    time.sleep(2)
    caches = {"CCACHE_DIR": root / "ccache", "XBUILD_CACHE_DIR": root / "xbuild"}
    compile_it = [*start(), "-O2", "-MD", "-MF", "a.d", "-c", source, "-o", "a.o"]
    commands = [["ccache", *compile_it], [XBUILD, "cc", *compile_it]]

    misses = medians(commands, root, clean_env(caches), options.misses, lambda turn: [f"-DANSWER={turn}"])
    hits = medians(commands, root, clean_env(caches), options.hits, lambda _: ["-DANSWER=0"])
    assert f"direct_cache_hit\t{options.hits}\n" in run("ccache", "--print-stats", env=caches).stdout
    last = run(XBUILD, "cc", "--json", *compile_it, "-DANSWER=0", cwd=root, env=caches)
    assert json.loads(last.stdout)["outcome"] == "cached"
    return misses, hits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="default: all")
    parser.add_argument("--hits", type=int, default=200, help="for each tool; the median counts")
    parser.add_argument("--misses", type=int, default=5, help="for each tool; the median counts")
    options = parser.parse_args()
    installs.debian()
    print(run("ccache", "--version").lines[0], "\n")
    print("| Source | ccache's hit | xbuild's hit | Speed | ccache's miss | xbuild's miss | Speed |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    slower = []
    for case in options.case or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            misses, hits = measure(case, Path(scratch), options)
        cells = [f"{them * 1e3:.1f} ms | {us * 1e3:.1f} ms | {them / us:.2f}×" for them, us in (hits, misses)]
        print(f"| {CASES[case][0]} | {' | '.join(cells)} |", flush=True)
        if hits[1] > hits[0]:
            slower.append(case)
    if slower:
        sys.exit("\na hit is slower than ccache's for " + ", ".join(slower))


if __name__ == "__main__":
    main()
