"""Times the load check on a torch extension, beside the same build without it and beside a real import.

Run `cargo build --release`, then `python3 tests/bench/check.py` on a quiet machine. It fails if a goal is missed.
"""

import itertools
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from support import frameworks, projects, wheels
from support.commands import TARGET, run

XBUILD = Path(os.environ.get("XBUILD_BINARY") or TARGET / "release/xbuild")
# For each scenario: how many runs, and the most seconds that the check may take.
SCENARIOS = {"Relinked": (9, 0.2), "No change": (41, 0.005)}


def timed(*command, **options):
    began = time.perf_counter()
    result = run(*command, **options)
    return time.perf_counter() - began, result


class Builder:
    def __init__(self, scratch):
        self.project = projects.copy_fixture("torchop", scratch)
        self.env = {"XBUILD_CACHE_DIR": scratch / "cache"}
        self.links = itertools.count()

    def change_the_link(self):
        self.env["LDFLAGS"] = f"-Wl,--build-id=0x{next(self.links):08x}"

    def build(self, *flags):
        """The seconds of the whole command and of its check, and the wheel."""
        arguments = ["--python", frameworks.torch(), "--cuda-archs=8.0", "--timings", *flags]
        seconds, result = timed(XBUILD, "wheel", self.project, *arguments, env=self.env)
        events = json.loads((self.project / "build/xbuild/timings.json").read_text())["traceEvents"]
        check = sum(event["dur"] for event in events if event["name"].startswith("check ")) / 1e6
        return seconds, check, result.lines[0]


def main():
    missed = []
    with tempfile.TemporaryDirectory() as scratch:
        builder = Builder(Path(scratch))
        site = wheels.unpack(builder.build()[2], Path(scratch, "site"))
        imports = [timed(frameworks.torch(), "-c", "import torchop", cwd=site)[0] for _ in range(5)]

        print("| Scenario | With `--no-check` | With the check | The check alone | A real import, as a multiple |")
        print("|---|--:|--:|--:|--:|")
        for scenario, (rounds, goal) in SCENARIOS.items():
            without, with_check = [], []
            for _, (runs, flags) in itertools.product(range(rounds), [(without, ["--no-check"]), (with_check, [])]):
                if scenario == "Relinked":
                    builder.change_the_link()
                runs.append(builder.build(*flags)[:2])
            unchecked, _ = map(statistics.median, zip(*without, strict=True))
            checked, check = map(statistics.median, zip(*with_check, strict=True))
            multiple = statistics.median(imports) / check
            print(f"| {scenario} | {unchecked:.3f} s | {checked:.3f} s | {check:.4f} s | {multiple:.0f}x |", flush=True)
            if check > goal:
                missed.append(f"{scenario}: a check in {goal} s")
    sys.exit("\n".join(f"Missed: {goal}" for goal in missed) or 0)


if __name__ == "__main__":
    main()
