"""Times one CUDA project under xbuild and its peers, checks every wheel's answer, and prints Markdown tables.

Run `cargo build --release`, then `python3 tests/bench/build.py` on a quiet machine. It fails if a goal is missed.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from bench import sample_project
from support import installs
from support.commands import TARGET, clean_env, run
from support.projects import edit
from support.repairs import patchelf
from support.venvs import Venv

PEERS = [
    "scikit-build-core==1.2.1",
    "meson-python==0.22.1",
    "meson==1.13.1",
    "cmake==4.5.1",
    "ninja==1.13.2",
    "setuptools==84.2.1",
    "pip==26.2.1",
    "build==1.6.1",
]
BACKENDS = {
    "scikit-build-core": "scikit_build_core.build",
    "scikit-build-core through pip": None,
    "meson-python": "mesonpy",
    "setuptools": "setuptools.build_meta",
}
PIP_WHEEL = ["-m", "pip", "wheel", "--no-build-isolation", "--no-deps", "--no-index", "-w", "dist", "."]
PYTHONS = ["3.10", "3.11", "3.12", "3.13"]
RIVAL, ALONE = "scikit-build-core", "Compilers alone"
FRONTEND = "python -m build"
# In the order that they run: each with its method, whether it starts cold, and the least speed beside the rival.
SCENARIOS = {
    "Cold": ("cold", True, 1.2),
    "No change": ("unchanged", False, 20),
    "One file edited": ("edited", False, 1.5),
    "One file edited, repaired": ("edited_repaired", False, 1.5),
    "No change, repaired": ("unchanged_repaired", False, 20),
    "Fresh clone, warm cache": ("clone", False, 10),
    "4 Pythons, repaired, cold": ("grid", True, 1.7),
}
# The same for xbuild with a `cmake` table, where both tools run the same CMakeLists.
CMAKE_SCENARIOS = {
    "Cold": ("cold", True, 1),
    "No change": ("unchanged", False, 10),
    "One file edited": ("edited", False, 1),
    "Fresh clone, warm cache": ("clone", False, 10),
    "4 Pythons, repaired, cold": ("grid", True, 1.5),
}
# The same for xbuild on the project's setup.py, unchanged.
SETUP_PY_SCENARIOS = {
    "Cold, repaired": ("cold_repaired", True, 0),
    "No change, repaired": ("unchanged_repaired", False, 20),
    "One file edited, repaired": ("edited_repaired", False, 0),
    "Fresh clone, warm cache, repaired": ("clone_repaired", False, 3),
    "4 Pythons, repaired, cold": ("grid", True, 1.5),
}
BUILDS = ["native", "cmake", "setup.py"]
XBUILD = Path(os.environ.get("XBUILD_BINARY") or TARGET / "release/xbuild")


class Tool:
    """One build tool, with caches of its own."""

    def __init__(self, name, scratch, pythons, build="native"):
        self.name, self.scratch, self.pythons = name, scratch, pythons
        self.kind_of_build = build
        self.start_over()

    def start_over(self, scale=1):
        self.caches, self.project, self.offset = Path(tempfile.mkdtemp(dir=self.scratch)), self.new_project(scale), 0

    def new_project(self, scale=1):
        return sample_project.create(Path(tempfile.mkdtemp(dir=self.scratch), "sample"), scale, self.kind_of_build)

    def env(self, project, python):
        cuda = installs.cuda13()
        programs = [self.ccache_as_compilers(), python.parent] if self.name == FRONTEND else [python.parent]
        return clean_env(
            {
                "PATH": os.pathsep.join(map(str, [*programs, cuda / "bin", patchelf().parent, os.environ["PATH"]])),
                "LIBRARY_PATH": cuda / "lib",
                "CUDA_HOME": cuda,
                "XBUILD_CACHE_DIR": self.caches / "xbuild",
                "CCACHE_DIR": self.caches / "ccache",
                "CCACHE_BASEDIR": project,
                "CCACHE_NOHASHDIR": "1",
            }
        )

    def ccache_as_compilers(self):
        """A directory in which ccache answers to the compilers' names, since the script runs them by name."""
        directory = self.caches / "bin"
        if not directory.exists():
            directory.mkdir()
            for name in ["cc", "c++", "gcc", "g++", "nvcc"]:
                (directory / name).symlink_to(shutil.which("ccache"))
        return directory

    def commands(self, project, pythons, repair):
        """A peer with a backend is called through its hook, which spares it a frontend's start-up."""
        if self.name == "xbuild":
            flags = [word for python in pythons for word in ("--python", python)]
            yield [XBUILD, "wheel", "--cuda", *flags, *["--repair", "-o", "repaired"] * repair], pythons[0]
            return
        for python in pythons:
            if self.name == FRONTEND:
                yield [python, "-m", "build", "--wheel", "--no-isolation"], python
                continue
            settings = {"build-dir": f"build/{python.parent.parent.name}"} if self.name == "meson-python" else {}
            hook = f"build_wheel('dist', {settings})"
            direct = ["-c", f"import {BACKENDS[self.name]} as backend; backend.{hook}"]
            yield [python, *(direct if BACKENDS[self.name] else PIP_WHEEL)], python
        if repair:
            yield [installs.tool("auditwheel"), "repair", "-w", "repaired", *project.glob("dist/*.whl")], pythons[0]

    def build(self, project, pythons=None, repair=False, offset=0):
        """The seconds that the build took. Its wheels are then installed and checked."""
        pythons = pythons or self.pythons[1:2]
        (project / "dist").mkdir(exist_ok=True)
        wheels = project / ("repaired" if repair else "dist")
        seconds = 0
        for command, python in self.commands(project, pythons, repair):
            env = self.env(project, python)
            began = time.perf_counter()
            done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, check=False)
            seconds += time.perf_counter() - began
            assert done.returncode == 0, done.stdout + done.stderr
        for python in pythons:
            venv = Venv(Path(tempfile.mkdtemp(dir=self.scratch), "venv"), python)
            venv.install("--no-index", "--no-cache", "--find-links", wheels, "sample")
            answer = venv.run("import sample; sample.probe(); print(sample.answer())")
            assert int(answer) == sample_project.expected_answer(offset=offset), f"{self.name} answers {answer}"
            shutil.rmtree(venv.prefix)
        return seconds

    def edit(self):
        edit(self.project / "native/part3.cc", f"/* offset */ {self.offset};", f"/* offset */ {self.offset + 1};")
        self.offset += 1

    def cold(self):
        self.start_over()
        return self.build(self.project)

    def cold_repaired(self):
        self.start_over()
        return self.unchanged_repaired()

    def unchanged(self):
        return self.build(self.project, offset=self.offset)

    def unchanged_repaired(self):
        return self.build(self.project, repair=True, offset=self.offset)

    def edited(self):
        self.edit()
        return self.unchanged()

    def edited_repaired(self):
        self.edit()
        return self.unchanged_repaired()

    def clone(self):
        return self.build(self.new_project())

    def clone_repaired(self):
        return self.build(self.new_project(), repair=True)

    def grid(self):
        self.start_over()
        return self.build(self.project, self.pythons, repair=True)


class CompilersAlone:
    """xbuild's own commands, run directly on every core in the best order."""

    name = ALONE

    def __init__(self, tool):
        self.tool = tool

    def start_over(self):
        self.project = self.tool.new_project()
        self.env = self.tool.env(self.project, self.tool.pythons[1])
        steps = run(XBUILD, "build", "--cuda", "--dry-run", "--json", cwd=self.project, env=self.env).json["steps"]
        for command in (step["command"] for step in steps):
            (self.project / command[command.index("-o") + 1]).parent.mkdir(parents=True, exist_ok=True)
        *compiles, self.link = steps
        # The kernels take long enough for the headers to be precompiled before any source needs them.
        self.compiles = sorted(
            compiles,
            key=lambda step: (step["kind"] == "compile", ".cu" not in step["label"], "binding" in step["label"]),
        )

    def build(self, steps):
        def execute(step):
            subprocess.run(step["command"], cwd=self.project, env=self.env, check=True, capture_output=True)

        began = time.perf_counter()
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(execute, steps))
        execute(self.link)
        return time.perf_counter() - began

    def cold(self):
        self.start_over()
        return self.build(self.compiles)

    def edited(self):
        return self.build([step for step in self.compiles if step["label"] == "native/part3.cc"])


def measure(tools, method, rounds, is_cold):
    """Each tool's median. They take turns, so that a slow minute of the machine falls on all of them."""
    times = {tool.name: [] for tool in tools if hasattr(tool, method)}
    for turn in range(rounds):
        for tool in tools:
            # No goal rests on the other peers, so their long builds run once.
            is_long = (is_cold and tool.name not in ["xbuild", RIVAL, FRONTEND, ALONE]) or tool.name == "setuptools"
            if tool.name in times and not (is_long and turn > 0):
                times[tool.name].append(getattr(tool, method)())
    print(method, json.dumps({name: [round(it, 3) for it in each] for name, each in times.items()}), file=sys.stderr)
    return {name: statistics.median(each) for name, each in times.items()}


def compare(tools, scenarios, cold_rounds, warm_rounds, rival=RIVAL):
    """Prints the table, and returns the goals that were missed."""
    missed = []
    print("| Scenario |", " | ".join(tool.name for tool in tools), "|\n|---|" + "--:|" * len(tools))
    for scenario, (method, is_cold, goal) in scenarios.items():
        seconds = measure(tools, method, cold_rounds if is_cold else warm_rounds, is_cold)
        speeds = {name: seconds[name] / seconds["xbuild"] for name in seconds if name not in ["xbuild", ALONE]}
        cells = {
            name: f"{it:.3g} s" + (f" ({speeds[name]:.3g}x)" if name in speeds else "") for name, it in seconds.items()
        }
        print(f"| {scenario} |", " | ".join(cells.get(tool.name, "") for tool in tools), "|", flush=True)
        if speeds.get(rival, goal) < goal:
            missed.append(f"{scenario}: {goal} times the speed of {rival}")
        if method == "cold" and ALONE in seconds and seconds["xbuild"] > 1.05 * seconds[ALONE]:
            missed.append(f"{scenario}: within 5% of the compilers alone")
    return missed


def own_cost(tool, *flags):
    """The processor seconds and peak MiB of the xbuild process itself, without its children."""
    command = [XBUILD, "wheel", "--cuda", "-q", *flags]
    env = tool.env(tool.project, tool.pythons[1])
    process = subprocess.Popen(command, cwd=tool.project, env=env, stdout=subprocess.DEVNULL)
    peak = 0
    while found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
        peak = int(found[1]) / 1024
        time.sleep(0.005)
    ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    assert process.wait() == 0
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), peak


def scaling(tool):
    """Prints the table, and returns the goals that were missed."""
    print("\n| Sources | Own CPU time, cold | Own CPU time, no change | Peak memory, repairing |\n|---|--:|--:|--:|")
    rows = []
    for scale in [1, 10]:
        tool.start_over(scale)
        # The compilers are not being measured, so they need only read the headers.
        for part in tool.project.glob("native/part*.cc"):
            edit(part, "total<int>(count) + total<double>(count)", "count")
        cold, peak = own_cost(tool)
        unchanged = statistics.mean(own_cost(tool)[0] for _ in range(40))
        peak = max(peak, own_cost(tool, "--repair")[1])
        print(f"| {scale}x | {cold:.2f} s | {unchanged:.3f} s | {peak:.0f} MiB |", flush=True)
        rows.append((cold, unchanged, peak))
    small, large = rows
    is_met = large[0] <= 10 * small[0] and large[1] <= 10 * small[1] and max(small[2], large[2]) < 150
    return [] if is_met else ["At most ten times the time for ten times the sources, and under 150 MiB"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--builds", nargs="+", choices=BUILDS, default=BUILDS, help="what xbuild builds the project from"
    )
    parser.add_argument("--peers", nargs="*", choices=BACKENDS, default=list(BACKENDS))
    parser.add_argument("--cold-rounds", type=int, default=3, help="runs of each scenario that starts with no cache")
    parser.add_argument("--warm-rounds", type=int, default=9, help="runs of each of the others")
    parser.add_argument(
        "--scaling", action="store_true", help="also measure xbuild's own cost with ten times the sources"
    )
    options = parser.parse_args()
    installs.debian()
    pythons = [installs.venv(f"peers{version}", PEERS, installs.python(version)) / "bin/python" for version in PYTHONS]
    rounds = options.cold_rounds, options.warm_rounds
    missed = []
    with tempfile.TemporaryDirectory() as scratch:
        if "native" in options.builds:
            xbuild, *peers = (Tool(name, scratch, pythons) for name in ["xbuild", *options.peers])
            missed += compare([CompilersAlone(xbuild), xbuild, *peers], SCENARIOS, *rounds)
            missed += scaling(xbuild) if options.scaling else []
        if "cmake" in options.builds:
            print("\nThrough CMake:\n")
            tools = [Tool(name, scratch, pythons, "cmake") for name in ["xbuild", RIVAL]]
            missed += [f"Through CMake, {goal}" for goal in compare(tools, CMAKE_SCENARIOS, *rounds)]
        if "setup.py" in options.builds:
            print("\nThrough setup.py:\n")
            tools = [Tool(name, scratch, pythons, "setup.py") for name in ["xbuild", FRONTEND]]
            missed += [f"Through setup.py, {goal}" for goal in compare(tools, SETUP_PY_SCENARIOS, *rounds, FRONTEND)]
    sys.exit("\n".join(f"Missed: {goal}" for goal in missed) or 0)


if __name__ == "__main__":
    main()
