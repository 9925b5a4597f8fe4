"""`xbuild build NAME...` and `--keep-going`: builds that run only some of the steps."""

import pytest

from support import calc, projects

MANIFEST = """
uses = ["part"]

[[tool.xbuild.library]]
name = "part"
sources = ["part/part.c"]
include-dirs = ["include"]

[[tool.xbuild.executable]]
name = "tool"
dest = "calc"
sources = ["tool/main.c", "part/part.c"]
include-dirs = ["include"]
"""
FILES = {
    "part/part.c": '#include "left.h"\nint part(void) { return LEFT; }\n',
    "tool/main.c": "int part(void);\nint main(void) { return part(); }\n",
}
GENERATORS = """
[[tool.xbuild.header]]
path = "config.h"
defines = { ONE = 1 }

[[tool.xbuild.command]]
run = ["cp", "one.in", "{{ dirs.generated }}/one.h"]
outputs = ["{{ dirs.generated }}/one.h"]

[[tool.xbuild.command]]
run = ["cp", "two.in", "{{ dirs.generated }}/two.h"]
outputs = ["{{ dirs.generated }}/two.h"]
"""
ANSWER = "import calc; print(calc.answer())"


@pytest.fixture
def project(tmp_path):
    return calc.create(tmp_path / "project", FILES, MANIFEST)


def steps(result, *outcomes):
    """Each step as `target:label`, with a link's label left out."""
    chosen = [step for step in result.json["steps"] if not outcomes or step["outcome"] in outcomes]
    return sorted(f"{step['target']}:{'' if step['kind'] == 'link' else step['label']}" for step in chosen)


@pytest.fixture
def selected(xbuild, project):
    return lambda *names, cwd=project: steps(xbuild("build", "--dry-run", "--json", *names, cwd=cwd))


def test_a_target_is_built_with_what_it_needs_and_a_source_alone(xbuild, project, selected):
    built = xbuild("build", "--json", "calc._core", cwd=project)
    of_core = ["calc._core:", *(f"calc._core:native/{name}.c" for name in ["left", "module", "right"])]
    assert steps(built, "ran") == steps(built) == [*of_core, "part:", "part:part/part.c"]
    assert not list(project.glob("build/**/main.c.o"))

    assert selected("part/part.c") == ["part:part/part.c", "tool:part/part.c"]
    assert selected("tool/main.c", "native/left.c") == ["calc._core:native/left.c", "tool:tool/main.c"]
    assert selected("native") == of_core[1:]
    assert selected("libpart.so") == ["part:", "part:part/part.c"]
    assert selected("main.c.o") == ["tool:tool/main.c"]
    assert selected(next(project.glob("build/**/left.c.o"))) == ["calc._core:native/left.c"]

    preview = xbuild("build", "--dry-run", "--explain", "tool/main.c", cwd=project)
    assert ["-c tool/main.c" in line for line in preview.lines] == [True]
    assert "compile tool/main.c: it has not been built here" in preview.stderr


def test_a_header_stands_for_the_sources_that_may_read_it(xbuild, project, selected):
    xbuild("build", "calc._core", cwd=project)
    assert selected("include/sub/right.h") == ["calc._core:native/right.c", "tool:part/part.c", "tool:tool/main.c"]
    xbuild("build", project)
    assert selected("include/sub/right.h") == ["calc._core:native/right.c"]
    assert selected("include/left.h") == ["calc._core:native/left.c", "part:part/part.c", "tool:part/part.c"]


def test_a_generated_file_stands_for_its_command(xbuild, project, selected):
    calc.create(project, {"one.in": "", "two.in": ""}, MANIFEST + GENERATORS)
    assert selected("one.h") == selected("one.in") == ["command:one.h"]
    assert selected("command") == ["command:one.h", "command:two.h"]
    assert selected("tool/main.c") == ["command:one.h", "command:two.h", "tool:tool/main.c"]
    assert steps(xbuild("build", "--json", "config.h", "two.h", cwd=project), "ran") == ["command:two.h"]
    assert sorted(path.name for path in project.glob("build/xbuild/*/generated/*")) == ["config.h", "two.h"]


def test_cmake_and_a_backend_are_built_whole(project, selected, make_project):
    table = '[[tool.xbuild.cmake]]\nname = "engine"\nsource = "engine"\n'
    calc.create(project, {"engine/CMakeLists.txt": "project(engine C)\n", "engine/a.c": ""}, MANIFEST + table)
    assert selected("engine") == selected("engine/a.c") == ["engine:engine"]
    assert selected("tool/main.c") == ["tool:tool/main.c"]

    script = "from setuptools import Extension, setup\nsetup(name='old', ext_modules=[Extension('a', ['a.c'])])\n"
    old = make_project({"setup.py": script, "a.c": ""}, "old")
    assert selected("a.c", cwd=old) == selected("backend", cwd=old) == selected(cwd=old) != []


def test_a_name_is_built_in_the_variants_that_have_it(xbuild, project, cuda13):
    table = '[[tool.xbuild.library]]\nwhen = "cuda"\nname = "gpu"\nsources = ["tool/main.c"]\n'
    calc.create(project, manifest=MANIFEST + table)

    def variants(name):
        report = xbuild("build", project, name, "--cpu", f"--cuda={cuda13}", "--json").json
        return sorted({step["variant"].partition("-")[2] for step in report["steps"]})

    assert (variants("gpu"), variants("native/left.c")) == (["cu130"], ["cpu", "cu130"])


def test_a_projects_directory_comes_before_a_target_of_that_name(xbuild, project, selected, tmp_path):
    of_tool = ["tool:", "tool:part/part.c", "tool:tool/main.c"]
    assert selected("tool") == selected("project", "tool", cwd=tmp_path) == of_tool
    assert selected("./tool") == ["tool:tool/main.c"]
    (tmp_path / "link").symlink_to(project)
    for file in ["tool/main.c", "project/tool/main.c", "link/tool/main.c"]:
        assert selected("link", file, cwd=tmp_path) == ["tool:tool/main.c"]

    projects.write_files(project / "tool", projects.DEMO_FILES)
    assert xbuild("build", "tool", "--json", cwd=project).json["variants"][0]["project"] == "demo"
    assert selected(".", "tool") == of_tool


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["calc.core"], "did you mean `calc._core`?"),
        (["calc"], "did you mean `calc._core`?"),
        (["native/lfet.c"], "did you mean `native/left.c`?"),
        (["tool", "xyz"], "the targets are: part, calc._core, tool"),
        (["calc/__init__.py"], "no step of this build reads or writes `calc/__init__.py`"),
        ([".."], "`..` is a directory above the project"),
        (["/"], "`/` is a directory above the project"),
        (["--cuda", "12.9"], "write --cuda=12.9"),
    ],
)
def test_an_unknown_name_is_explained_and_nothing_is_built(xbuild, project, args, message):
    assert message in xbuild("build", *args, cwd=project, status=2).stderr
    assert not list(project.glob("build/**/*.o"))


def test_a_file_needs_its_project(xbuild, project):
    assert "xbuild build DIR project/tool/main.c" in xbuild("build", "project/tool/main.c", status=2).stderr


def test_so_does_a_target(xbuild, project):
    assert "xbuild build .. calc._core" in xbuild("build", "calc._core", cwd=project / "native", status=2).stderr


def test_an_include_directory_stands_for_the_compiles_that_may_read_it(selected):
    assert selected("include") == selected("include/sub") == selected("include/left.h") != []


def test_a_file_in_an_output_directory_stands_for_its_command(xbuild, project, selected):
    command = """
        [[tool.xbuild.command]]
        run = ["sh", "-c", "mkdir -p $0; touch $0/a.txt", "{{ dirs.generated }}/out"]
        outputs = ["{{ dirs.generated }}/out/"]
    """
    calc.create(project, manifest=MANIFEST + command)
    assert steps(xbuild("build", project, "out/a.txt", "--json"), "ran") == selected("command") == selected("a.txt")


def test_a_partial_build_takes_nothing_from_the_next_full_one(xbuild, project, venv):
    xbuild("build", project)
    assert steps(xbuild("build", project, "native/left.c", "--no-cache", "--json"), "ran") != []
    assert steps(xbuild("build", project, "--json"), "ran", "cached") == []

    projects.edit(project / "include/left.h", "40", "50")
    xbuild("build", project, "native/left.c", "part")
    assert calc.answer(venv, xbuild.wheel(project)) == 52


def test_an_editable_install_is_refreshed_only_when_all_is_up_to_date(xbuild, project, venv):
    venv.install(xbuild.wheel(project, "--editable"))
    projects.edit(project / "include/sub/right.h", "2", "3")
    xbuild("build", project, "calc._core")
    assert venv.run(ANSWER) == "43"

    projects.edit(project / "include/left.h", "40", "50")
    said = xbuild("build", project, "calc._core", "--quiet").stderr
    assert "warning: the editable install is left as it was, since `compile part/part.c` is still to run" in said
    assert venv.run(ANSWER) == "43"
    xbuild("build", project)
    assert venv.run(ANSWER) == "53"

    projects.edit(project / "include/sub/right.h", "3", "4")
    xbuild("build", project, "calc._core", "--no-cache")
    assert venv.run(ANSWER) == "54"


@pytest.mark.parametrize("command", ["build", "wheel"])
def test_keep_going_runs_all_that_does_not_need_a_failed_step(xbuild, project, command):
    projects.write_files(project, {"native/left.c": "#error left\n", "native/right.c": "#error right\n"})
    result = xbuild(command, project, "--keep-going", "-j1", "--json", status=1)
    assert steps(result, "failed") == ["calc._core:native/left.c", "calc._core:native/right.c"]
    assert steps(result, "pending") == ["calc._core:"]
    assert len(result.json["failures"]) == 2
    assert "error: native/left.c failed" in result.stderr
    assert "error: native/right.c failed" in result.stderr
    assert not list(project.glob("dist/*"))

    assert len(steps(xbuild(command, project, "-j1", "--json", status=1), "failed")) == 1
