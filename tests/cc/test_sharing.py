"""Many processes on one cache, its limits, launchers, and commands that are disturbed."""

import fcntl
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import installs
from support.commands import clean_env, run
from support.projects import write_files
from support.toolchains import script
from support.waiting import wait_until

SOURCE = {"a.c": "#include <v.h>\nint value = VALUE;", "y/v.h": "#define VALUE 1"}
COMMAND = "gcc -Ix -Iy -c a.c"


def start(cc, command, cwd, env=None):
    return subprocess.Popen([*cc.words, *command.split()], cwd=cwd, env=clean_env(cc.env | (env or {})))


def launcher(tmp_path, text):
    """A program that `xbuild cc` takes for a launcher, through which a test acts during a compile."""
    return script(tmp_path / "bin/ccache", text)


@pytest.mark.parametrize("name", ["a.c", "y/v.h", "x/v.h"])
def test_a_file_that_changes_during_the_compile_keeps_the_result_out(cc, make_project, tmp_path, name):
    project = make_project(SOURCE | {"x/.keep": ""})
    editor = launcher(tmp_path, '"$@" && if [ -n "$EDIT" ]; then echo "#define VALUE 2" > "$EDIT"; fi')
    assert cc(f"{editor} {COMMAND}", project, {"EDIT": name}) == "uncached"
    assert f"{name} changed" in cc.reason
    assert cc(f"{editor} {COMMAND}", project) == "ran"


def test_processes_with_one_command_compile_it_once(cc, make_project, tmp_path):
    slow = launcher(tmp_path, 'sleep 0.3; exec "$@"')
    projects = [make_project(SOURCE, f"copy{n}") for n in range(6)]
    processes = [start(cc, f"{slow} {COMMAND}", project) for project in projects]
    assert [process.wait() for process in processes] == [0] * 6
    assert cc.outcomes() == ["cached"] * 5 + ["ran"]
    assert len({(project / "a.o").read_bytes() for project in projects}) == 1


@pytest.mark.parametrize("flags", ["", "--coverage"])
def test_a_compile_waits_until_its_memory_is_free(cc, make_project, flags):
    project = make_project(SOURCE)
    assert cc(COMMAND, project) == "ran"
    with (cc.xbuild.cache / f"store/running/memory-{2**60}-0-test").open("w") as reservation:
        fcntl.flock(reservation, fcntl.LOCK_EX)
        assert cc(COMMAND, project) == "cached"
        process = start(cc, f"{COMMAND} -O2 {flags} -o b.o", project)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        assert not (project / "b.o").exists()
    assert process.wait() == 0
    assert (project / "b.o").exists()


def test_a_compiler_that_is_killed_for_memory_runs_again(cc, make_project, tmp_path):
    project = make_project(SOURCE)
    killed_once = launcher(tmp_path, '[ -e killed ] || { touch killed; kill -9 $$; }; exec "$@"')
    assert cc(f"{killed_once} {COMMAND}", project) == "ran"


def test_a_signal_ends_the_compiler_too(cc, make_project, tmp_path):
    project = make_project(SOURCE)
    stuck = launcher(tmp_path, "trap 'touch ended; exit 1' TERM; touch started; while :; do sleep 0.05; done")
    process = start(cc, f"{stuck} {COMMAND}", project)
    wait_until((project / "started").exists)
    process.terminate()
    assert process.wait() == -signal.SIGTERM
    wait_until((project / "ended").exists)
    assert cc(COMMAND, project) == "ran"


def test_the_cache_keeps_its_limit(cc, make_project):
    project = make_project({"a.c": "char data[100000] = {N};"})
    for number in range(1, 9):
        assert cc(f"gcc -DN={number} -c a.c", project, {"XBUILD_CACHE_SIZE": "400K"}) == "ran"
        assert cc.xbuild("cache", "size", "--json").json["results"] <= 401 << 10
    assert cc("gcc -DN=8 -c a.c", project) == "cached"


def test_a_damaged_entry_is_a_miss(cc, make_project):
    project = make_project(SOURCE)
    assert cc.checked(COMMAND, project) == "ran"
    for kind in ["blobs", "cc-results", "cc-index"]:
        for path in cc.xbuild.cache.glob(f"store/*/{kind}/*/*"):
            path.write_bytes(path.read_bytes()[:-1])
        assert cc.checked(COMMAND, project, times=2) == "ran cached"


def test_a_cache_that_cannot_be_written_stops_nothing(cc, make_project):
    project = make_project(SOURCE)
    assert cc.checked(COMMAND, project, {"XBUILD_CACHE_DIR": project / "a.c/cache"}) == "uncached"


@pytest.mark.parametrize(("flag", "env"), [("--no-cache", {}), ("", {"XBUILD_CC_NO_CACHE": "1"})])
def test_no_cache_drops_what_the_cache_held(cc, make_project, flag, env):
    project = make_project(SOURCE)
    assert cc(COMMAND, project) == "ran"
    files = {path for path in cc.xbuild.cache.rglob("*") if path.is_file()}
    assert cc(f"{flag} {COMMAND}", project, env) == "uncached"
    assert {path for path in cc.xbuild.cache.rglob("*") if path.is_file()} < files
    assert cc(COMMAND, project) == "ran"


def test_a_hit_starts_no_process_and_asks_for_just_what_it_depends_on(cc, make_project, tmp_path):
    # So many names would otherwise be looked for in listings.
    headers = {f"y/{n}.h": "" for n in range(50)}
    files = headers | {"a.c": "".join(f"#include <{n}.h>\n" for n in range(50)) + SOURCE["a.c"]}
    for name in ["earlier", "project"]:
        project = make_project(SOURCE | files | {"x/unrelated.h": "", "build/.keep": ""}, name)
        command = f"gcc -I{project}/x -I{project}/y -c {project}/a.c"
        env = cc.roots_env(project, project / "build")
        assert cc(command, project / "build", env) == ("ran" if name == "earlier" else "cached")
    trace = ["strace", "-fy", "-o", tmp_path / "trace", "-e", "trace=%file,%process,getdents64"]
    run(*trace, *cc.words, *command.split(), cwd=project / "build", env=cc.env | env)
    assert cc.outcomes() == ["cached"]

    calls = (tmp_path / "trace").read_text()
    assert re.findall(r"\b(execve|clone3?|v?fork)\(", calls) == ["execve"]
    assert not re.search(rf"getdents64\(\d+<{project}", calls)
    assert "unrelated" not in calls
    assert "earlier" not in calls
    for path in [project / "a.c", project / "y/v.h", project / "x/v.h", "/cc1", "/as"]:
        assert f'{path}"' in calls


@pytest.mark.parametrize("form", ["ccache gcc", "env A=1 ccache gcc", "masquerade"])
def test_ccache_is_asked_on_a_miss_and_cannot_answer_with_a_stale_object(cc, make_project, tmp_path, form):
    project = make_project(SOURCE | {"x/.keep": ""})
    env = {"CCACHE_DIR": tmp_path / "ccache", "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime"}
    if form == "masquerade":
        (tmp_path / "gcc").symlink_to(shutil.which("ccache"))
        form = tmp_path / "gcc"
    command = COMMAND.replace("gcc", str(form))
    assert [cc(command, project, env), cc(command, project, env)] == ["ran", "cached"]
    assert cc(command, project, env | {"XBUILD_CACHE_DIR": tmp_path / "empty"}) == "ran"
    assert "preprocessed_cache_hit\t1" in run("ccache", "--print-stats", env=env).stdout

    write_files(project, {"x/v.h": "#define VALUE 2"})
    assert cc(command, project, env) == "ran"
    run(*COMMAND.split(), "-o", "plain.o", cwd=project)
    assert (project / "a.o").read_bytes() == (project / "plain.o").read_bytes()


def test_ccache_in_front_of_nvcc_cannot_answer_with_a_stale_object(cc, make_project, tmp_path, cuda13):
    project = make_project({"k.cu": "#include <v.h>", "y/v.h": "int first;", "x/.keep": ""})
    env = {"CCACHE_DIR": tmp_path / "ccache", "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime"}
    command = f"ccache {cuda13}/bin/nvcc -Ix -Iy -MD -MF k.d -c k.cu -o k.o"
    assert [cc(command, project, env), cc(command, project, env)] == ["ran", "cached"], cc.reason
    write_files(project, {"x/v.h": "int second;"})
    assert cc(command, project, env) == "ran"
    assert "second" in run("nm", project / "k.o").stdout


def test_sccache_and_distcc_go_behind_it(cc, make_project, tmp_path):
    project = make_project(SOURCE)
    distcc_env = {"DISTCC_HOSTS": "localhost", "DISTCC_DIR": tmp_path}
    assert cc.checked(f"distcc {COMMAND} -MD", project, distcc_env, times=2) == "ran cached"

    sccache = installs.venv("sccache", ["sccache==0.16.0"]) / "bin/sccache"
    # A socket's path has to be short.
    with tempfile.TemporaryDirectory() as sockets:
        env = {"SCCACHE_DIR": tmp_path / "sccache", "SCCACHE_SERVER_UDS": Path(sockets, "socket")}
        try:
            # The first command starts the server, which must not keep it or its locks from ending.
            assert cc(f"{sccache} {COMMAND}", project, env, timeout=60) == "ran", cc.reason
            assert cc(f"{sccache} {COMMAND} -o again.o", project, env) == "cached"
            assert (project / "again.o").read_bytes() == (project / "a.o").read_bytes()
        finally:
            run(sccache, "--stop-server", env=env, status=None)
