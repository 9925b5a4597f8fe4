"""A backend works in a copy of the checkout, and its wheel follows the user's own files."""

import os
import random
import shutil

import pytest

from support import backends, wheels
from support.backends import pyproject, setup_script, setuptools_files
from support.builds import steps_run
from support.commands import run
from support.projects import commit_all, edit, git, snapshot, write_files
from support.tiers import heavy

FROM_GIT = {
    "pyproject.toml": pyproject(
        "setuptools.build_meta",
        ["setuptools", "setuptools-scm"],
        '[tool.setuptools_scm]\nversion_file = "demo/_version.py"\nsearch_parent_directories = true',
    )
}
# Unlike `git status`, this takes a file whose inode has changed for an edited one.
IS_CLEAN = 'subprocess.check_call(["git", "diff-index", "--quiet", "HEAD"])'


def version_of(wheel):
    return wheel.name.split("-")[1]


def test_variants_and_the_users_tree_get_none_of_what_a_script_writes(xbuild, make_project):
    script = """
        assert open("demo/__init__.py").read().count("\\n") == 1 and len(glob("made-*")) <= 1
        open(f"made-{sys.version_info[1]}", "w").close()
        if "bdist_wheel" in sys.argv:
            open("demo/__init__.py", "a").write(f"minor = {sys.version_info[1]}\\n")
            os.remove("NOTES")
    """
    project = make_project(setuptools_files(script) | {"NOTES": ""})
    before = snapshot(project)
    built = xbuild("wheel", project, "--python", backends.python(), "--python", backends.python("3.13")).lines
    assert [wheels.read(it, "demo/__init__.py").split()[-1] for it in built] == [b"11", b"13"]
    assert snapshot(project) == before
    assert os.listdir(project / "build") == ["xbuild"]


def test_the_leftovers_of_the_users_own_builds_stay_out(xbuild, make_project, answer):
    project = make_project(setuptools_files(keywords='version="1.0", package_data={"demo": ["*.so"]}'))
    commit_all(project)
    write_files(project, {"demo/removed.py": "", ".git/info/exclude": "*.so\n"})
    run(backends.python("3.13"), "setup.py", "build_ext", "--inplace", cwd=project)
    run(backends.python(), "setup.py", "build", cwd=project, env={"CFLAGS": "-DVALUE=1"})
    (project / "demo/removed.py").unlink()

    wheel = xbuild.wheel(project)
    assert wheels.payload(wheel) == ["demo/__init__.py", "demo/_core.cpython-311-x86_64-linux-gnu.so"]
    assert answer(wheel) == 42


def test_what_git_ignores_is_there_and_data_is_not_copied(xbuild, make_project, answer):
    script = 'assert os.path.islink("data/big") and not os.path.exists("env") and os.path.getsize("data/big")'
    project = make_project(setuptools_files(script, 'extra_objects=["out/value.o"]', sources='["src/module.c"]'))
    write_files(project, {".gitignore": "out/\ndata/\n", "data/big": "", "env/pyvenv.cfg": "", "out/log": ""})
    os.truncate(project / "data/big", 1 << 30)
    run("cc", "-c", "-fPIC", "-DVALUE=5", "src/value.c", "-o", "out/value.o", cwd=project)
    result = xbuild("wheel", project)
    assert answer(result.lines[0]) == 5
    assert "used out/value.o, which an earlier build made" in result.stderr
    assert steps_run(xbuild, project) == ["setuptools"]


def test_a_build_directory_that_is_a_link_is_not_built_in(xbuild, make_project, answer, tmp_path):
    project = make_project(setuptools_files() | {"src/value.c": '#include "value.h"', "src/value.h": backends.VALUE})
    (tmp_path / "scratch").mkdir()
    (project / "build").symlink_to(tmp_path / "scratch")
    xbuild.wheel(project)
    edit(project / "src/value.h", "42", "43")
    assert answer(xbuild.wheel(project)) == 43
    assert os.listdir(tmp_path / "scratch") == ["xbuild"]


def test_a_module_that_make_left_is_made_again(xbuild, make_project, answer):
    script = """
        import subprocess, sysconfig
        from setuptools import setup
        subprocess.check_call(["make", f"CFLAGS=-I{sysconfig.get_path('include')}"])
        setup(name="demo", version="1.0", packages=["demo"], package_data={"demo": ["*.so"]})
    """
    rule = "demo/_core.so:\n\t$(CC) -shared -fPIC $(CFLAGS) $(MORE) src/*.c -o $@\n"
    project = make_project(setuptools_files() | {"setup.py": script, "Makefile": rule, ".gitignore": "*.so\n"})
    run(backends.python(), "setup.py", "--version", cwd=project, env={"MORE": "-DVALUE=1"})
    assert answer(xbuild.wheel(project)) == 42


def test_all_that_git_tracks_is_there(xbuild, make_project):
    odd = dict.fromkeys(
        ["tests/venv/pyvenv.cfg", "dist/a.whl", "CMakeFiles/a", "a.egg-info/a", "bdist.sh", "lib/a"], ""
    )
    project = make_project(setuptools_files(IS_CLEAN) | odd)
    commit_all(project)
    git(project, "add", "--force", "dist")
    git(project, "commit", "--message=More")
    assert xbuild.wheel(project).exists()


def test_an_absolute_link_within_the_checkout_stays_in_the_copy(xbuild, make_project):
    files = setuptools_files('open("common/made.h", "w").close()')
    checkout = make_project({f"python/{name}": text for name, text in files.items()} | {"common/kept.h": ""})
    (checkout / "python/common").symlink_to(checkout / "common")
    commit_all(checkout)
    xbuild("sdist", checkout / "python")
    assert os.listdir(checkout / "common") == ["kept.h"]


@pytest.mark.parametrize("layout", ["monorepo", *heavy("top", "worktree", "submodule")])
def test_a_version_from_git_follows_the_checkout(xbuild, make_project, tmp_path, layout):
    below = "python" if layout == "monorepo" else "."
    files = setuptools_files(f'if "DIRTY" not in os.environ: {IS_CLEAN}', keywords="") | FROM_GIT
    checkout = make_project({f"{below}/{name}": text for name, text in files.items()} | {"README": "a"}, "origin")
    write_files(checkout, {f"{below}/demo/.gitignore": "_version.py\n"})
    commit_all(checkout)
    git(checkout, "tag", "v1.2")
    if layout == "worktree":
        git(checkout, "worktree", "add", tmp_path / "linked")
        checkout = tmp_path / "linked"
    if layout == "submodule":
        commit_all(outer := make_project({"README": ""}, "outer"))
        git(outer, "-c", "protocol.file.allow=always", "submodule", "add", checkout, "inner")
        checkout = outer / "inner"
    project = checkout / below

    def repositories():
        return {path: path.read_bytes() for path in tmp_path.glob("o*/.git/**/*") if path.is_file()}

    before = repositories()
    assert version_of(xbuild.wheel(project)) == "1.2"
    assert steps_run(xbuild, project) == []
    assert repositories() == before

    git(checkout, "commit", "--allow-empty", "--message=Next")
    assert version_of(xbuild.wheel(project)).startswith("1.3.dev1+g")
    git(checkout, "tag", "v2.0")
    assert version_of(xbuild.wheel(project, env={"DIRTY": "1"})) == "2.0"
    edit(checkout / "README", "a", "bb")
    assert version_of(xbuild.wheel(project, env={"DIRTY": "1"})).startswith("2.1.dev0+g")


@pytest.mark.parametrize("has_git", [True, False])
def test_sources_above_the_project_are_built_in_the_copy(xbuild, make_project, answer, has_git):
    generate = 'open("../cpp/made.h", "w").write("#define MADE " + open("../" + "NUMBER".upper()).read())'
    files = {
        "python/setup.py": setup_script(generate, sources='["module.c", "../cpp/value.c"]'),
        "python/demo/__init__.py": backends.SOURCES["demo/__init__.py"],
        "python/module.c": backends.MODULE,
        "cpp/value.c": '#include "made.h"\nint value(void) { return MADE + 1; }\n',
        "NUMBER": "10",
    }
    checkout = make_project(files)
    if has_git:
        commit_all(checkout)
    assert answer(xbuild.wheel(checkout / "python")) == 11
    assert os.listdir(checkout / "cpp") == ["value.c"]
    assert steps_run(xbuild, checkout / "python") == []

    edit(checkout / "cpp/value.c", "+ 1", "+ 2")
    assert answer(xbuild.wheel(checkout / "python")) == 12
    edit(checkout / "NUMBER", "10", "20")
    assert answer(xbuild.wheel(checkout / "python")) == 22


def test_writing_through_a_link_out_of_the_copy_draws_a_warning(xbuild, make_project):
    script = 'open(os.path.dirname(os.getcwd()) + "/beside/made", "w").close()'
    files = {f"demo/{name}": text for name, text in setuptools_files(script).items()}
    project = make_project(files | {"beside/kept": ""}) / "demo"
    for command in ("wheel", "sdist"):
        assert "wrote outside its copy of the checkout: ../beside/made" in xbuild(command, project).stderr


def test_only_what_the_backend_touched_counts(xbuild, make_project):
    project = make_project(setuptools_files() | {"docs/index.md": "a"})
    xbuild.wheel(project, "-o", project / "wheels")
    edit(project / "docs/index.md", "a", "b")
    steps = xbuild("wheel", project, "-o", project / "wheels", "--json").json["steps"]
    assert [(step["kind"], step["outcome"]) for step in steps] == [("backend", "fresh")]

    write_files(project, {"demo/new.py": ""})
    assert "demo has other entries" in xbuild("wheel", project, "--explain").stderr


def test_without_the_observer_the_backend_always_runs(xbuild, make_project):
    project, env = make_project(setuptools_files()), {"XBUILD_OBSERVE": "0"}
    first = xbuild.wheel(project, env=env).read_bytes()
    assert steps_run(xbuild, project, env=env) == ["setuptools"]
    assert xbuild.wheel(project).read_bytes() == first


# A script that goes by its files in each way that the copy has to account for.
CURIOUS = """
    facts = [os.path.exists("flag"), sorted(os.listdir("notes")), open("linked").read(), open("../above").read()]
    if "bdist_wheel" in sys.argv:
        os.rename("moved", "elsewhere")
        os.rename("renamed", "other")
        with open("appended", "a") as file:
            file.write("!")
        if not os.path.exists("generated"):
            open("generated", "w").write("default")
        facts += [open(name).read() for name in [*glob("elsewhere/*"), "other", "appended", "generated"]]
        open("demo/facts.py", "w").write(repr(facts))
"""
ALWAYS_THERE = ["target", "../above", "moved/a", "renamed", "appended"]
COMING_AND_GOING = ["flag", "notes/b", "moved/b", "generated", "demo/extra.py"]


@pytest.mark.parametrize("seed", [1, *(pytest.param(it, marks=pytest.mark.heavy) for it in range(2, 6))])
def test_each_change_reaches_the_wheel(xbuild, make_project, seed):
    project = make_project(setuptools_files(CURIOUS) | dict.fromkeys([*ALWAYS_THERE, "notes/a"], "0"), "top/demo")
    (project / "linked").symlink_to("target")
    changes = random.Random(seed).sample(ALWAYS_THERE + COMING_AND_GOING, 10) * (1 if seed == 1 else 2)
    previous = xbuild.wheel(project).read_bytes()
    for number, name in enumerate(changes, 1):
        if name in COMING_AND_GOING and (project / name).exists():
            (project / name).unlink()
        else:
            (project / name).write_text(str(number))
        incremental = xbuild.wheel(project).read_bytes()
        assert incremental != previous, name
        previous = incremental

    shutil.rmtree(project / "build")
    assert xbuild.wheel(project, "--no-cache").read_bytes() == incremental
