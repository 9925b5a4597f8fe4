"""`xbuild init` on scripts that list files: a file that is added later must count as it did for the script."""

import pytest

from support import wheels
from support.conversions import module
from support.projects import write_files
from support.setup_scripts import Converted, script


def test_a_file_that_the_script_would_take_is_built_and_no_other(xbuild, make_project, venv):
    body = """
        from glob import glob
        from pathlib import Path
        options["sources"] += ["named/a.c", *map(str, Path("deep").rglob("op_*.c"))]
        options["sources"] += [f"flat/{name}" for name in os.listdir("flat") if name.endswith(".c") and name != "win.c"]
        extensions += [Extension(Path(path).stem, [path]) for path in glob("modules/*.c")]
        os.listdir("named")
    """
    sources = dict.fromkeys(["named/a.c", "deep/op_a.c", "flat/a.c"], "")
    files = {"flat/win.c": "#error\n", "modules/first.c": module("first"), "share/a.txt": "", "bin/tool": "#!"}
    project = make_project(
        script(body, more="data_files=[('share', glob('share/*'))], scripts=glob('bin/*')") | sources | files
    )
    converted = Converted(xbuild, project)
    assert converted.notes == []
    assert converted.demo["sources"] == ["deep/**/op_*.c", "flat/*.c", "!flat/win.c", "demo.c", "named/a.c"]

    added = {"deep/new/op_b.c": "int op_b;\n", "modules/second.c": module("second", "2"), "share/b.json": ""}
    write_files(project, added | dict.fromkeys(["named/b.c", "deep/other.c"], "#error\n"))
    wheel = xbuild.wheel(project)
    assert "demo-1.2.3.data/data/share/b.json" in wheels.members(wheel)
    assert venv.install(wheel).run("import second; print(second.answer)") == "2"


def test_a_rule_that_no_glob_says_is_noted(xbuild, make_project):
    body = """
        from glob import glob
        options["sources"] += [path for path in glob("src/*.c") if "test" not in path]
        extensions += [Extension(path[4:-2].upper(), [path]) for path in glob("ops/*.c")]
    """
    converted = Converted(xbuild, make_project(script(body) | dict.fromkeys(["src/a.c", "src/test.c", "ops/b.c"], "")))
    assert converted.demo["sources"] == ["demo.c", "src/a.c"]
    assert [note.partition(" by a rule")[0] for note in converted.notes] == [
        "setup.py:6 treats the files src/*.c",
        "setup.py:7 treats the files ops/*.c",
    ]


@pytest.mark.heavy
def test_a_glob_holds_under_its_condition(xbuild, make_project):
    body = """
        from glob import glob
        options["sources"] += glob("src/*.c") + glob("mac/*.c" if sys.platform == "darwin" else "linux/*.c")
    """
    converted = Converted(xbuild, make_project(script(body) | dict.fromkeys(["src/a.c", "mac/a.c", "linux/a.c"], "")))
    assert converted.notes == [] and converted.demo["sources"] == ["src/*.c", "demo.c"]
    assert converted.demo["if"] == {
        "platform.os == 'linux'": {"sources": ["linux/*.c"]},
        "platform.os == 'macos'": {"sources": ["mac/*.c"]},
    }


@pytest.mark.heavy
def test_a_glob_for_cythonize_becomes_each(xbuild, make_project):
    setup = """
        from Cython.Build import cythonize
        from setuptools import setup
        setup(name="demo", version="1", packages=["demo"], ext_modules=cythonize("demo/**/*.pyx"))
    """
    converted = Converted(xbuild, make_project({"setup.py": setup, "demo/__init__.py": "", "demo/a.pyx": ""}))
    assert converted.notes == [] and converted.tool["extension"] == [{"each": ["demo/**/*.pyx"]}]


UNFOLLOWED = {
    "macro": "names = sorted(glob('src/*.c')); options['sources'] += names; macros['COUNT'] = str(len(names))",
    "filter-of-nothing": "options['sources'] += [path for path in glob('src/*.c') if 'test_' not in path]",
    "nothing-yet": "options['sources'] += glob('src/*.c') + glob('src/*.cpp')",
    "one-character": "options['sources'] += glob('src/[a-c].c')",
    "dotted-names": "extensions += [Extension(path[:-2].replace('/', '.'), [path]) for path in glob('src/**/*.c', "
    "recursive=True)]",
}


@pytest.mark.heavy
@pytest.mark.parametrize("body", UNFOLLOWED.values(), ids=UNFOLLOWED)
def test_what_else_a_new_file_would_change_is_noted(xbuild, make_project, body):
    (note,) = Converted(xbuild, make_project(script(f"from glob import glob\n{body}") | {"src/a.c": ""})).notes
    assert note.startswith("setup.py:5 treats the files src/")


@pytest.mark.heavy
def test_links_to_directories_are_the_projects_own_and_may_go_in_circles(xbuild, make_project):
    body = """
        options["sources"] += [f"{top}/{name}" for top, _, names in os.walk("src") for name in names]
        options["sources"].append("linked/b.c")
    """
    project = make_project(script(body) | {"src/a.c": "", "real/b.c": ""})
    for link, target in [("linked", "real"), ("src/up", ".."), ("src/up-again", "..")]:
        (project / link).symlink_to(target)
    converted = Converted(xbuild, project)
    assert converted.notes == [] and converted.demo["sources"] == ["src/**/*.c", "demo.c", "linked/b.c"]


@pytest.mark.heavy
def test_a_glob_is_not_written_where_the_checkout_has_other_files_than_the_script_took(xbuild, make_project):
    body = """
        from glob import glob
        os.remove("old/win.c")
        open("made/table.c", "w").write("int table;")
        options["sources"] += glob("old/*.c") + glob("made/*.c")
        options["sources"] += [path for path in glob("**/*.cc", recursive=True) if not path.startswith("venv")]
    """
    files = ["old/a.c", "old/win.c", "made/b.c", "made/table.c", "src/c.cc", "venv/pyvenv.cfg", "venv/lib/d.cc"]
    sources = Converted(xbuild, make_project(script(body) | dict.fromkeys(files, ""))).demo["sources"]
    assert sources == ["old/*.c", "!old/win.c", "src/*.cc", "demo.c", "made/b.c", "{{ dirs.generated }}/table.c"]
