"""Times one CUDA project under xbuild and its peers, checks every wheel's answer, and prints Markdown tables.

Run `cargo build --release`, then `python3 tests/bench/build.py` on a quiet machine.
"""

import argparse
import os
import re
import shlex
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
]
BACKENDS = {
    "scikit-build-core": "scikit_build_core.build",
    "meson-python": "mesonpy",
    "setuptools": "setuptools.build_meta",
}
PYTHONS = ["3.10", "3.11", "3.12", "3.13"]
SCENARIOS = ["Cold", "No change", "One file edited", "Fresh clone, warm cache", "4 Pythons, repaired, cold"]
SCENARIOS += ["No change, repaired", "One file edited, repaired"]
XBUILD = Path(os.environ.get("XBUILD_BINARY") or TARGET / "release/xbuild")


def timed(work, *args):
    began = time.perf_counter()
    work(*args)
    return time.perf_counter() - began


class Tool:
    """One build tool, with caches of its own."""

    def __init__(self, name, scratch, pythons):
        self.name, self.scratch, self.pythons = name, scratch, pythons
        self.clear_caches()

    def clear_caches(self):
        self.caches = Path(tempfile.mkdtemp(dir=self.scratch))

    def new_project(self, scale=1):
        return sample_project.create(Path(tempfile.mkdtemp(dir=self.scratch)), scale)

    def env(self, project, python):
        cuda = installs.cuda13()
        return clean_env(
            {
                "PATH": os.pathsep.join(map(str, [python.parent, cuda / "bin", patchelf().parent, os.environ["PATH"]])),
                "LIBRARY_PATH": cuda / "lib",
                "CUDA_HOME": cuda,
                "XBUILD_CACHE_DIR": self.caches / "xbuild",
                "CCACHE_DIR": self.caches / "ccache",
                "CCACHE_BASEDIR": project,
                "CCACHE_NOHASHDIR": "1",
            }
        )

    def commands(self, project, pythons, repair):
        """Peers are called through their backend hook, which spares them a frontend's start-up."""
        if self.name == "xbuild":
            flags = [word for python in pythons for word in ("--python", python)]
            yield [XBUILD, "wheel", "--cuda", *flags, *["--repair"] * repair], pythons[0]
            return
        for python in pythons:
            settings = {"build-dir": f"build/{python.parent.parent.name}"} if self.name == "meson-python" else {}
            hook = f"build_wheel({'unrepaired' if repair else 'dist'!r}, {settings})"
            yield [python, "-c", f"import {BACKENDS[self.name]} as backend; backend.{hook}"], python
        if repair:
            yield [installs.tool("auditwheel"), "repair", "-w", "dist", *project.glob("unrepaired/*.whl")], pythons[0]

    def build(self, project, pythons=None, repair=False, offset=0):
        """The seconds that the build took. Its wheels are then installed and checked."""
        pythons = pythons or self.pythons[1:2]
        for name in ["dist", "unrepaired"]:
            (project / name).mkdir(exist_ok=True)
        seconds = 0
        for command, python in self.commands(project, pythons, repair):
            env = self.env(project, python)
            began = time.perf_counter()
            done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, check=False)
            seconds += time.perf_counter() - began
            assert done.returncode == 0, done.stdout + done.stderr
        for python in pythons:
            venv = Venv(Path(tempfile.mkdtemp(dir=self.scratch), "venv"), python)
            venv.install("--no-index", "--no-cache", "--find-links", project / "dist", "sample")
            answer = venv.run("import sample; sample.probe(); print(sample.answer())")
            assert int(answer) == sample_project.expected_answer(offset=offset), f"{self.name} answers {answer}"
            shutil.rmtree(venv.prefix)
        return seconds

    def edited(self, project, offset, repair=False):
        edit(project / "native/part3.cc", f"/* offset */ {offset - 1};", f"/* offset */ {offset};")
        return self.build(project, repair=repair, offset=offset)

    def measure(self, repeats):
        project = self.new_project()
        cold = self.build(project)
        unchanged = statistics.median(self.build(project) for _ in range(repeats))
        edited = statistics.median(self.edited(project, offset) for offset in range(1, repeats + 1))
        clone = statistics.median(
            self.build(self.new_project()) for _ in range(1 if self.name == "setuptools" else repeats)
        )
        shutil.rmtree(project / "dist")
        unchanged_repaired = statistics.median(self.build(project, repair=True, offset=repeats) for _ in range(repeats))
        edited_repaired = self.edited(project, repeats + 1, repair=True)
        self.clear_caches()
        return [
            cold,
            unchanged,
            edited,
            clone,
            self.build(self.new_project(), self.pythons, repair=True),
            unchanged_repaired,
            edited_repaired,
        ]


def compilers_alone(tool, repeats):
    """xbuild's own commands, run directly on every core with the longest first: all of them, and those of one edit."""
    project = tool.new_project()
    env = tool.env(project, tool.pythons[1])
    listing = run(XBUILD, "build", "--cuda", "--dry-run", cwd=project, env=env).lines
    commands = [shlex.split(line) for line in listing]
    for command in commands:
        (project / command[command.index("-o") + 1]).parent.mkdir(parents=True, exist_ok=True)
    *compiles, link = commands
    compiles.sort(key=lambda command: ("nvcc" not in command[0], "native/binding.cc" in command))

    def build(commands):
        def execute(command):
            subprocess.run(command, cwd=project, env=env, check=True, capture_output=True)

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(execute, commands))
        execute(link)

    one = [command for command in compiles if "native/part3.cc" in command]
    return [timed(build, compiles), None, statistics.median(timed(build, one) for _ in range(repeats)), *[None] * 4]


def own_cost(tool, project, *flags):
    """The processor seconds and peak MiB of the xbuild process itself, without its children."""
    command = [XBUILD, "wheel", "--cuda", "-q", *flags]
    process = subprocess.Popen(command, cwd=project, env=tool.env(project, tool.pythons[1]), stdout=subprocess.DEVNULL)
    peak = 0
    while found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
        peak = int(found[1]) / 1024
        time.sleep(0.005)
    ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    assert process.wait() == 0
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), peak


def scaling(tool):
    print("\n| Sources | Own CPU time, cold | Own CPU time, no change | Peak memory, repairing |\n|---|---|---|---|")
    for scale in [1, 10]:
        tool.clear_caches()
        project = tool.new_project(scale)
        # The compilers are not being measured, so they need only read the headers.
        for part in project.glob("native/part*.cc"):
            edit(part, "total<int>(count) + total<double>(count)", "count")
        cold, peak = own_cost(tool, project)
        unchanged = statistics.mean(own_cost(tool, project)[0] for _ in range(20))
        peak = max(peak, own_cost(tool, project, "--repair")[1])
        print(f"| {scale}x | {cold:.2f} s | {unchanged:.3f} s | {peak:.0f} MiB |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=BACKENDS, default=list(BACKENDS))
    parser.add_argument("--repeats", type=int, default=3, help="runs of each warm scenario, of which the median counts")
    parser.add_argument(
        "--scaling", action="store_true", help="also measure xbuild's own cost with ten times the sources"
    )
    options = parser.parse_args()
    installs.debian()
    pythons = [installs.venv(f"peers{version}", PEERS, installs.python(version)) / "bin/python" for version in PYTHONS]
    with tempfile.TemporaryDirectory() as scratch:
        xbuild = Tool("xbuild", scratch, pythons)
        columns = {"Compilers alone": compilers_alone(xbuild, options.repeats)}
        for tool in [xbuild, *(Tool(name, scratch, pythons) for name in options.peers)]:
            columns[tool.name] = tool.measure(options.repeats)
            print(tool.name, columns[tool.name], file=sys.stderr)
        print("| Scenario |", " | ".join(columns), "|\n|" + "---|" * (len(columns) + 1))
        for row, scenario in enumerate(SCENARIOS):
            cells = []
            for name, column in columns.items():
                ratio = f" ({column[row] / columns['xbuild'][row]:.2f}x)" if column[row] and name != "xbuild" else ""
                cells.append(f"{column[row]:.3g} s{ratio}" if column[row] else "")
            print(f"| {scenario} |", " | ".join(cells), "|")
        if options.scaling:
            scaling(xbuild)


if __name__ == "__main__":
    main()
