"""The manifest's `command` tables: their arguments, inputs and outputs."""

import shutil

import pytest

from support import installs, wheels
from support.builds import steps_run
from support.odd_projects import ODD, OddProject, table
from support.projects import DEMO_FILES, DEMO_MANIFEST, edit


def command_project(make_project, script):
    tables = """
[[tool.xbuild.command]]
run = ["{{ python.executable }}", "gen.py", "{{ dirs.generated }}/table.c", "$(not a shell); 'x'"]
inputs = ["gen.py"]
outputs = ["{{ dirs.generated }}/table.c"]

[[tool.xbuild.library]]
name = "table"
kind = "shared"
dest = "demo"
sources = ["{{ dirs.generated }}/table.c"]
"""
    return make_project({"pyproject.toml": DEMO_MANIFEST + tables, "demo/__init__.py": "", "gen.py": script})


def test_a_commands_output_is_compiled_and_its_arguments_meet_no_shell(xbuild, make_project):
    script = """import sys; open(sys.argv[1], "w").write(f'const char *text = "{sys.argv[2]}";')"""
    project = command_project(make_project, script)
    assert b"$(not a shell); 'x'" in wheels.read(xbuild.wheel(project), "demo/libtable.so")
    assert steps_run(xbuild, project) == []


def test_a_command_that_does_not_write_its_output_fails(xbuild, make_project):
    assert "table.c" in xbuild("build", command_project(make_project, "pass"), status=1).stderr


def test_a_command_follows_the_files_that_it_names_even_those_of_other_commands(xbuild):
    first, second = (f"{{{{ dirs.generated }}}}/{name}" for name in (f"{ODD}.txt", "value.py"))
    tables = (
        table("command", run=["cp", first, second], outputs=[second])
        + table("command", run=["dd", f"if={ODD}/in", f"of={first}", "status=none"], outputs=[first])
        + table("files", **{"from": second, "dest": "demo"})
    )
    demo = OddProject(xbuild, tables, {f"{ODD}/in": "print(1)"})
    assert demo.value("import demo.value") == "1" and demo.steps_run() == []
    edit(demo.root / ODD / "in", "1", "2")
    assert demo.value("import demo.value") == "2"


# Writes one Python file and one C file for each name in names.txt.
FOR_EACH_NAME = """
mkdir -p "$0"
for name in $(cat names.txt); do echo "x = 1" > "$0/$name.py"; echo "int of_$name;" > "$0/$name.c"; done
"""
GENERATED = "{{ dirs.generated }}/gen"


def unlisted_outputs_project(make_project, outputs, source="*.c"):
    count = "{{ dirs.build }}/count.txt"
    tables = (
        table(
            "command",
            run=["sh", "-c", 'ls "$0"/gen/*.py | wc -l > "$1"', "{{ dirs.generated }}", count],
            inputs=[f"{GENERATED}/*.py"],
            outputs=[count],
        )
        + table("command", run=["sh", "-c", FOR_EACH_NAME, GENERATED], outputs=[GENERATED + end for end in outputs])
        + table("files", **{"from": [f"{GENERATED}/*.py", count], "dest": "demo"})
        + table("library", name="one", kind="shared", dest="demo", sources=[f"{GENERATED}/{source}"])
    )
    return make_project(DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + tables, "names.txt": "one two"})


@pytest.mark.parametrize("observe", [None, "0"])
@pytest.mark.parametrize("outputs", [[""], ["/"], ["/*.py", "/*.c"]])
def test_a_directory_or_a_glob_is_an_output(xbuild, make_project, outputs, observe):
    project = unlisted_outputs_project(make_project, outputs)
    env = {"XBUILD_OBSERVE": observe}

    def modules():
        wheel = xbuild.wheel(project, env=env)
        names = [name for name in wheels.payload(wheel) if name.endswith(".py") and "__init__" not in name]
        assert int(wheels.read(wheel, "demo/count.txt")) == len(names)
        library = wheels.read(wheel, "demo/libone.so")
        assert [f"demo/{it}.py" for it in ["four", "one", "three", "two"] if f"of_{it}".encode() in library] == names
        return names

    assert modules() == ["demo/one.py", "demo/two.py"]
    shutil.rmtree(project / "build")
    assert observe or steps_run(xbuild, project) == steps_run(xbuild, project) == []
    assert modules() == ["demo/one.py", "demo/two.py"]
    edit(project / "names.txt", "two", "three four")
    assert modules() == ["demo/four.py", "demo/one.py", "demo/three.py"]
    edit(project / "names.txt", "three four", "two")
    assert modules() == ["demo/one.py", "demo/two.py"]


def test_a_glob_in_sources_that_no_output_matches_is_an_error(xbuild, make_project):
    project = unlisted_outputs_project(make_project, ["/"], source="*.cc")
    error = xbuild("build", project, status=2).stderr
    assert "no command wrote a source that matches" in error and "pyproject.toml:" in error


@pytest.mark.parametrize("jobs", ["-j1", "-j2"])
def test_variants_cannot_leave_different_content_in_one_file_of_the_sources(xbuild, make_project, jobs):
    script = 'echo "$1" > demo/made.py; sleep 0.2; touch "$0"'
    stamp = "{{ dirs.build }}/stamp"
    tables = table("command", run=["sh", "-c", script, stamp, "{{ python.version }}"], outputs=[stamp]) + table(
        "library", name="one", kind="shared", dest="demo", sources=["one.c"]
    )
    project = make_project(DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + tables, "one.c": "int one;"})
    pythons = ["--python", installs.python("3.8"), "--python", installs.python("3.12")]
    for _ in range(2):
        error = xbuild("build", project, jobs, *pythons, status=1).stderr
        assert "writes demo/made.py, and so does the step for cp38" in error

    edit(project / "pyproject.toml", 'echo \\"$1\\"', "echo same")
    xbuild("build", project, jobs, *pythons)
