"""The manifest's `command` tables: their arguments, inputs and outputs."""

from support import wheels
from support.builds import steps_run
from support.odd_projects import ODD, OddProject, table
from support.projects import DEMO_MANIFEST, edit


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
