"""`xbuild build --watch`: what starts a build, and what does not."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support import calc, installs, projects
from support.commands import clean_env
from support.frontends import BUILD_SYSTEM
from support.waiting import wait_until

IDLE = "Watching for changes"
ANSWER = "import calc; print(calc.answer())"
GENERATE = """
[[tool.xbuild.command]]
run = ["sh", "generate.sh", "{{ dirs.generated }}/made.h"]
outputs = ["{{ dirs.generated }}/made.h"]
"""


class Watch:
    """A running `xbuild build --watch`."""

    def __init__(self, xbuild, project, args, env, log):
        self.log = log
        with log.open("w") as stderr, log.with_suffix(".json").open("w") as stdout:
            self.process = subprocess.Popen(
                [xbuild.path, "build", "--watch", *args],
                cwd=project,
                env=clean_env(xbuild.env | env),
                stdout=stdout,
                stderr=stderr,
                # A shell has its background jobs ignore Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        self.seen = 0

    def until(self, text=IDLE):
        """Waits for `text` and the end of its build, and returns what is new in the log."""

        def has_come():
            assert self.process.poll() is None, self.log.read_text()
            _, found, rest = self.log.read_text()[self.seen :].partition(text)
            return IDLE in found + rest

        wait_until(has_come)
        printed = self.log.read_text()
        new, self.seen = printed[self.seen :], len(printed)
        return new


@pytest.fixture
def watch(xbuild, tmp_path):
    started = []

    def start(project, *args, env=None, log=tmp_path / "watch.txt"):
        started.append(Watch(xbuild, project, args, env or {}, log))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        each.process.wait()
        print(each.log.read_text())


@pytest.fixture
def project(tmp_path):
    return calc.create(tmp_path / "repo/calc")


@pytest.fixture
def install(xbuild, venv):
    return lambda project, *flags: venv.install(xbuild.wheel(project, "--editable", *flags))


@pytest.fixture
def answers(venv):
    """`answers(watching, 43)` waits until a build has left an install that gives this answer."""

    def wait(watching, expected):
        while watching.until() and venv.run(ANSWER) != str(expected):
            pass

    return wait


def save_by_rename(path, text):
    temporary = path.with_name(f".{path.name}.new")
    temporary.write_text(text)
    temporary.replace(path)


def test_a_save_reaches_what_pip_installed_with_its_python_and_settings(frontends, watch, make_venv, project):
    manifest = 'defines = { MORE = "{{ 100 if extra else 0 }}" }\n[tool.xbuild.features]\nextra = {}\n'
    calc.create(project, {"include/sub/right.h": "#define RIGHT (2 + MORE)\n"}, manifest + BUILD_SYSTEM)
    venv = make_venv(installs.python("3.13"))
    frontends.pip(venv, "-e", project, "-C", "feature=extra")
    assert venv.run(ANSWER) == "142"

    watching = watch(project)
    assert f"Using {venv.python}, which has the editable install" in watching.until()
    projects.edit(project / "include/left.h", "40", "50")
    assert "Changed: include/left.h" in watching.until("compile native/left.c")
    assert venv.run(ANSWER) == "152"


def test_a_file_that_a_program_of_the_manifest_reads_starts_a_build(watch, install, answers, project, tmp_path):
    projects.write_files(tmp_path, {"far/more.txt": "1"})
    manifest = f"defines = {{ MORE = \"{{{{ run('cat', '{tmp_path}/far/more.txt') }}}}\" }}\n"
    calc.create(project, {"include/sub/right.h": "#define RIGHT (2 + MORE)\n"}, manifest)
    install(project)
    watching = watch(project)
    answers(watching, 43)
    save_by_rename(tmp_path / "far/more.txt", "2")
    answers(watching, 44)


def test_each_kind_of_input_starts_a_build(watch, install, answers, project, tmp_path):
    install(project)
    watching = watch(project)
    answers(watching, 42)

    for value in [3, 4]:
        save_by_rename(project / "include/sub/right.h", f"#define RIGHT {value}\n")
        answers(watching, 40 + value)

    # A header that hides another, in an include directory that did not exist.
    projects.write_files(project, {"first/sub/right.h": "#define RIGHT 5\n"})
    answers(watching, 45)
    shutil.rmtree(project / "first")
    answers(watching, 44)

    # A directory is replaced, by one with a link to a file elsewhere.
    projects.write_files(tmp_path, {"new/sub/right.h": "#define RIGHT 6\n", "far/left.h": "#define LEFT 40\n"})
    (tmp_path / "new/left.h").symlink_to(tmp_path / "far/left.h")
    (project / "include").rename(tmp_path / "old")
    (tmp_path / "new").rename(project / "include")
    answers(watching, 46)
    save_by_rename(tmp_path / "far/left.h", "#define LEFT 50\n")
    answers(watching, 56)

    # The manifest gains a glob above the project, and that a match in a new directory.
    weak = "__attribute__((weak)) int more(void) { return 0; }\nint left(void) { return 60 + more(); }\n"
    projects.write_files(project, {"../shared/left.c": weak})
    (project / "native/left.c").unlink()
    projects.edit(project / "pyproject.toml", '"native/*.c"', '"native/*.c", "../shared/**/*.c"')
    answers(watching, 66)
    projects.write_files(project, {"../shared/deep/er/more.c": "int more(void) { return 10; }\n"})
    answers(watching, 76)
    projects.edit(project / "../shared/left.c", "60", "70")
    answers(watching, 86)


def test_what_a_command_reads_or_lists_and_a_new_tag_start_a_build(watch, project):
    command = """
        [[tool.xbuild.command]]
        run = ["sh", "-c", "cat parts/* > $0", "{{ dirs.generated }}/all.txt"]
        outputs = ["{{ dirs.generated }}/all.txt"]
        [tool.xbuild.version]
        git = true
    """
    calc.create(project, {"parts/a": "a"}, command)
    projects.edit(project / "pyproject.toml", 'version = "1.0"', 'dynamic = ["version"]')
    projects.commit_all(project)
    projects.git(project, "tag", "v1.0")
    watching = watch(project, "all.txt")
    watching.until("generate all.txt")
    for files, expected in [({"parts/a": "A"}, "A"), ({"parts/b": "b"}, "Ab")]:
        projects.write_files(project, files)
        watching.until("generate all.txt")
        assert next(project.glob("build/xbuild/*/generated/all.txt")).read_text() == expected
    projects.git(project, "commit", "--all", "--message=Go on")
    projects.git(project, "tag", "v2.0")
    watching.until("Building calc 2.0")


def test_watching_outlasts_failures(watch, install, answers, project, tmp_path):
    install(project)
    manifest = project / "pyproject.toml"
    manifest.write_text("[project\n")
    watching = watch(project)
    watching.until("error:")
    manifest.write_text(calc.MANIFEST)
    answers(watching, 42)

    # No build that succeeded has read these headers.
    (project / "native/left.c").write_text('#include "new/value.h"\nint left(void) { return VALUE; }\n')
    watching.until("new/value.h: No such file")
    outside = projects.write_files(tmp_path / "outside", {"value.h": "#error not yet\n"}) / "value.h"
    projects.write_files(project, {"include/new/value.h": f'#include "{outside}"\n'})
    watching.until("#error not yet")
    outside.write_text("#define VALUE 7\n")
    answers(watching, 9)


def test_a_save_during_the_first_build_is_not_lost(watch, install, answers, project, tmp_path):
    install(project)
    (tmp_path / "left.h").write_text("#define LEFT 50\n")
    # The link waits for the save, so every compile has read the old header.
    compiler = tmp_path / "cc"
    compiler.write_text(f"""#!/bin/sh
case "$*" in *-shared*_core*) touch {tmp_path}/linking; until [ -e {tmp_path}/saved ]; do sleep 0.02; done ;; esac
exec gcc "$@"
""")
    compiler.chmod(0o755)
    watching = watch(project, env={"CC": compiler})
    wait_until((tmp_path / "linking").exists)
    (tmp_path / "left.h").replace(project / "include/left.h")
    (tmp_path / "saved").touch()
    answers(watching, 52)


def test_an_idle_watch_holds_no_lock_and_passes_over_what_no_build_reads(xbuild, watch, install, venv, project):
    install(project)
    watching = watch(project, "--json")
    watching.until()
    assert "Waiting" not in xbuild("build", project).stderr
    xbuild.wheel(project)
    assert venv.run(ANSWER) == "42"
    others = ["calc/new.py", "notes.txt", "native/.left.c.swp", "native/left.c~", "include/unused.h"]
    projects.write_files(project, dict.fromkeys(others, ""))

    save_by_rename(project / "include/left.h", "#define LEFT 50\n")
    printed = watching.until("compile native/left.c")
    assert [line for line in printed.splitlines() if "Changed" in line] == ["Changed: include/left.h"]
    documents = watching.log.with_suffix(".json").read_text().replace("}\n{", "},{")
    assert [len(report["steps"]) for report in json.loads(f"[{documents}]")] == [4, 4]


def test_a_failing_step_that_writes_among_the_sources_does_not_start_builds_for_ever(watch, project):
    command = """
        [[tool.xbuild.command]]
        run = ["sh", "-c", "echo run >> runs.txt; cp input $0", "{{ dirs.generated }}/copy"]
        outputs = ["{{ dirs.generated }}/copy"]
    """
    calc.create(project, manifest=command)
    watching = watch(project, "copy", log=project / "output.txt")
    watching.until("the build seems to write")
    runs = (project / "runs.txt").read_text()
    (project / "input").write_text("")
    assert "no editable install" in watching.until("Finished")
    assert (project / "runs.txt").read_text() == runs + "run\n"


@pytest.mark.parametrize(
    "written",
    ["include/left.h", *(pytest.param(it, marks=pytest.mark.heavy) for it in ["native/left.c", "run-$$.txt"])],
)
def test_nor_does_one_that_stamps_a_header_a_source_or_a_new_file(watch, project, written):
    calc.create(project, {"generate.sh": "touch $1\n"}, GENERATE)
    watching = watch(project, "native/left.c")
    watching.until()
    (project / "generate.sh").write_text(f'echo "/* $$ */" >> {written}\nexit 1\n')
    watching.until("the build seems to write")
    (project / "generate.sh").write_text("touch $1\n")
    # The one more build may see the old script or the new.
    assert watching.until("Finished").count("error:") <= 1


def test_saves_during_failing_compiles_are_never_taken_for_the_builds_own(watch, project, tmp_path):
    names = "ABCDE"
    source = f'#include "new.h"\nint left(void) {{ return {" + ".join(names)}; }}\n'
    calc.create(project, {"native/left.c": source, "include/new.h": ""})
    saves = projects.write_files(tmp_path / "saves", {name: f"enum {{ {name} }};\n" for name in names})
    # It stands for a user who saves just before each compile ends.
    launcher = tmp_path / "launcher"
    launcher.write_text(f"""#!/bin/sh
"$@" && exit
for save in {saves}/*; do cat $save >> include/new.h; rm $save; exit 1; done
""")
    launcher.chmod(0o755)
    watching = watch(project, "native/left.c", f"--launcher={launcher}")
    assert "seems to write" not in watching.until("Finished")


def test_nor_are_saves_of_a_source_while_a_command_runs_unobserved(watch, project, tmp_path):
    saves = projects.write_files(tmp_path / "saves", {name: f"int {name};\n" for name in "abcde"})
    script = f"touch $1\nfor save in {saves}/?; do [ ! -e $save ] || mv $save native/left.c; break; done\n"
    calc.create(project, {"generate.sh": script}, GENERATE)
    watching = watch(project, "native/left.c", env={"XBUILD_OBSERVE": "0"})
    while any(saves.iterdir()):
        assert "seems to write" not in watching.until()


@pytest.mark.parametrize("suffix", ["c", pytest.param("cu", marks=pytest.mark.heavy)])
def test_a_header_that_only_a_failed_compile_has_read_is_watched(watch, project, tmp_path, cuda13, suffix):
    header = projects.write_files(tmp_path / "far", {"value.h": ""}) / "value.h"
    source = f"other/use.{suffix}"
    calc.create(project, {source: '#include "../../../far/value.h"\nint value = VALUE;\n'})
    projects.edit(project / "pyproject.toml", '"native/*.c"', f'"native/*.c", "{source}"')
    watching = watch(project, source, *([f"--cuda={cuda13}", "--cuda-archs=8.0"] if suffix == "cu" else []))
    watching.until("error:")
    header.write_text("#error seen\n")
    watching.until("#error seen")


def test_an_install_that_is_made_or_changed_meanwhile_is_followed(watch, install, answers, project):
    weak = "__attribute__((weak)) int more(void) { return 0; }\nint left(void) { return more(); }\n"
    files = {"native/left.c": weak, "extra/more.c": "int more(void) { return 1; }\n"}
    calc.create(project, files, 'if.extra.sources = ["extra/more.c"]\n[tool.xbuild.features]\nextra = {}\n')
    watching = watch(project)
    watching.until("no editable install")
    install(project)
    watching.until("The editable install is up to date")
    install(project, "--feature=extra")
    (project / "extra/more.c").write_text("int more(void) { return 50; }\n")
    answers(watching, 52)


def test_ctrl_c_ends_the_watch_and_its_commands(xbuild, watch, project, tmp_path):
    idle = watch(project, "native/left.c")
    idle.until()
    idle.process.send_signal(signal.SIGINT)
    assert idle.process.wait() == -signal.SIGINT

    pid = tmp_path / "pid"
    compiler = calc.compiler_wrapper(tmp_path / "cc", before=f"echo $$ > {pid}.new; mv {pid}.new {pid}; exec sleep 600")
    busy = watch(project, "native/left.c", env={"CC": compiler})
    wait_until(pid.exists)
    busy.process.send_signal(signal.SIGINT)
    assert busy.process.wait() == -signal.SIGINT
    wait_until(lambda: not Path("/proc", pid.read_text().strip(), "cwd").exists())
    xbuild("build", project, "native/left.c")


def test_without_a_project_there_is_nothing_to_watch(xbuild):
    assert "there is no pyproject.toml" in xbuild("build", "--watch", status=2).stderr
