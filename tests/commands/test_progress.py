"""What a build shows of its progress and its timings."""

import json
import os
import pty
import re
import subprocess

from support import calc
from support.commands import clean_env

BUSY = "python3 -c 'import time\nwhile time.process_time() < 3: pass'"


def test_a_terminal_gets_a_bar_with_the_time_left_and_a_pipe_gets_lines(xbuild, tmp_path):
    project = calc.create(tmp_path / "calc")
    assert "[4/4] link calc/_core" in xbuild("build", project, "--no-cache").stderr
    assert xbuild("build", project, "--no-cache", "-q").stderr == ""

    screen, terminal = pty.openpty()
    env = clean_env(xbuild.env | {"TERM": "xterm"})
    with subprocess.Popen([xbuild.path, "build", project, "--no-cache"], env=env, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while b"Finished" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert process.returncode == 0
    assert b" left: " in shown
    assert b"] link" not in shown


def test_timings_name_the_critical_path_and_hold_every_step(xbuild, tmp_path):
    project = calc.create(tmp_path / "calc")
    env = {"CC": calc.compiler_wrapper(tmp_path / "cc", before=f'case "$*" in *right.c*) {BUSY} ;; esac')}
    result = xbuild("wheel", project, "--timings", "-j3", env=env)
    assert re.search(r"Critical path.*\n.* compile native/right.c\n.* link calc/_core", result.stderr)
    events = json.loads((project / "build/xbuild/timings.json").read_text())["traceEvents"]
    spans = {event["name"]: event for event in events if event["ph"] == "X"}
    assert {"configure", "build", "native/left.c", "native/module.c"} < set(spans)
    assert spans["native/right.c"]["tid"] != spans["native/module.c"]["tid"]
    assert spans["native/right.c"]["dur"] >= 3_000_000

    order = xbuild("build", project, "--json", "-j1", env=env | {"CFLAGS": "-O1"}).json["steps"]
    assert min(order, key=lambda step: step["start"])["label"] == "native/right.c", "the longest now starts first"
