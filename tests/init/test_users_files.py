"""`xbuild init` deletes none of the user's files, and changes none but pyproject.toml."""

import os
import signal
import subprocess

import pytest

from support.commands import clean_env
from support.conversions import convert, module
from support.projects import snapshot, write_files
from support.waiting import wait_until


def project_running(code):
    setup = "setup(name='demo', version='1', ext_modules=[Extension('a', ['a.c'])])"
    return {"setup.py": f"import os, shutil\nfrom setuptools import *\n{code}\n{setup}\n", "a.c": module("a")}


def test_a_template_does_not_take_the_name_of_a_file_that_the_script_removes(xbuild, make_project):
    files = project_running("os.remove('facts.h.in'); open('facts.h', 'w').write('static int x;')")
    project = make_project({**files, "a.c": '#include "facts.h"\n' + module("a"), "facts.h.in": "mine"})
    tool, _ = convert(xbuild, project)
    assert (project / "facts.h.in").read_text() == "mine"
    assert (project / tool["template"][0]["input"]).read_text() == "static int x;"


def test_an_earlier_builds_copy_in_a_package_stays_and_is_noted(xbuild, make_project):
    files = project_running("shutil.copy('shared.py', 'demo/shared.py')")
    files["setup.py"] = files["setup.py"].replace("version=", "packages=['demo'], version=")
    project = make_project({**files, "shared.py": "x = 1", "demo/shared.py": "x = 1", "demo/__init__.py": ""})
    (note,) = convert(xbuild, project)[1]
    assert note.startswith("wrong: demo/shared.py is left from an earlier build")
    assert (project / "demo/shared.py").read_text() == "x = 1"


@pytest.mark.parametrize(
    "code",
    ["open('shared/old/data', 'w')", "try: shutil.rmtree('shared/old')\nexcept: pass"],
    ids=["write", "remove"],
)
def test_a_change_through_a_link_is_refused(xbuild, make_project, tmp_path, code):
    elsewhere = tmp_path / "elsewhere"
    write_files(elsewhere, {"old/data": "mine"})
    project = make_project(project_running(code))
    (project / "shared").symlink_to(elsewhere)
    before = snapshot(elsewhere)
    result = xbuild("init", project, status=1)
    assert f"would change {elsewhere}/old" in result.stderr
    assert snapshot(elsewhere) == before and not (project / "pyproject.toml").exists()


def test_a_branch_that_the_user_did_not_choose_stays_in_the_copy(xbuild, make_project, tmp_path):
    write_files(tmp_path, {"cache/data": "mine"})
    code = f"if os.environ.get('CLEAN'): shutil.rmtree({str(tmp_path / 'cache')!r})"
    _, notes = convert(xbuild, make_project(project_running(code)))
    assert (tmp_path / "cache/data").read_text() == "mine"
    assert len(notes) == 1 and "would change" in notes[0]


def test_a_change_of_the_project_by_its_absolute_path_is_refused(xbuild, make_project, tmp_path):
    project = make_project(project_running(f"os.remove({str(tmp_path / 'project/a.c')!r})"))
    assert f"would change {project}/a.c by its absolute path" in xbuild("init", project, status=1).stderr
    assert (project / "a.c").exists()


@pytest.mark.parametrize("flags", [[], pytest.param(["--compare"], marks=pytest.mark.heavy)], ids=["run", "comparison"])
def test_an_interrupted_run_leaves_no_copy(xbuild, make_project, tmp_path, flags):
    started, temporary = tmp_path / "started", tmp_path / "tmp"
    temporary.mkdir()
    files = project_running(f"os.system('touch {started}; sleep 60')")
    if flags:
        files["pyproject.toml"] = '[project]\nname = "demo"\nversion = "1"\n[tool.xbuild]\npackages = []\n'
    command = [xbuild.path, "init", make_project(files), *flags]
    with subprocess.Popen(command, env=clean_env(xbuild.env | {"TMPDIR": temporary}), start_new_session=True) as init:
        wait_until(started.exists)
        os.killpg(init.pid, signal.SIGTERM)
    assert init.returncode == -signal.SIGTERM and list(temporary.iterdir()) == []
