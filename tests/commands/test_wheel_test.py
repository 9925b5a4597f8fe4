"""`xbuild wheel --test`. Wheels for another processor are in platforms/test_emulated_tests.py."""

import json
import signal
import subprocess

import pytest

from support import calc, installs, pins, projects
from support.commands import clean_env, run
from support.projects import DEMO_FILES, DEMO_MANIFEST, edit, write_files
from support.repairs import EXTENSION, write_wheel
from support.waiting import wait_until


def table(*command, requires=()):
    return f"\n[tool.xbuild.test]\nrequires = {json.dumps(requires)}\ncommand = {json.dumps(command)}\n"


def python_table(code, requires=()):
    return table("python", "-c", code, requires=requires)


def pure_project(root, manifest, files=None):
    return write_files(root, DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + manifest} | (files or {}))


def failure(xbuild, project, *args, **options):
    result = xbuild("wheel", "--test", project, *args, status=1, **options)
    assert result.stdout == "" and not list(project.glob("dist/*"))
    return result.stderr


def test_a_wheel_that_passes_is_the_one_that_a_plain_build_writes(xbuild, tmp_path):
    check = f"""
        import os, sys, calc
        assert calc.answer() == 42 and calc.__file__.startswith(sys.prefix)
        assert os.listdir() == [] and not os.getcwd().startswith({str(tmp_path / "calc")!r})
        print("checked")
    """
    project = calc.create(tmp_path / "calc", {"check.py": check}, table("python", "{{ dirs.source }}/check.py"))
    sources, scratch = projects.snapshot(project), tmp_path / "scratch dir é"
    scratch.mkdir()
    result = xbuild("wheel", "--test", project, "--json", env={"TMPDIR": scratch, "PYTHONPATH": project})
    (wheel,) = result.json["wheels"]
    assert [test["imported"] for test in wheel["tests"]] == [["calc._core"]]
    assert projects.snapshot(project) == sources and not list(scratch.iterdir())

    tested = (project / "dist" / wheel["path"]).read_bytes()
    assert xbuild.wheel(project, "-o", tmp_path / "plain").read_bytes() == tested
    assert xbuild("wheel", "--test", project, "--json").json["wheels"][0]["up_to_date"]
    assert "\nchecked\n" in xbuild("wheel", "--test", project).stderr


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ('return PyErr_Format(PyExc_RuntimeError, "no device");', "RuntimeError: no device"),
        ("abort();", "crashed with signal 6 (SIGABRT)"),
        ("exit(0);", "ended the process before it returned"),
    ],
)
def test_a_module_that_does_not_import_fails_though_nothing_else_imports_it(xbuild, tmp_path, body, said):
    project = calc.create(tmp_path / "calc", {"calc/__init__.py": ""})
    edit(project / "native/module.c", "return PyModule_Create(&definition);", body)
    message = failure(xbuild, project)
    assert "`import calc._core`" in message and said in message


def test_a_failing_command_shows_its_output_and_leaves_an_earlier_wheel_alone(xbuild, tmp_path):
    project = pure_project(tmp_path / "demo", python_table("import demo; assert demo.X == 1, 'X is off'"))
    write_files(project, {"demo/__init__.py": "X = 2"})
    assert "X is off" in failure(xbuild, project, env={"PYTHONOPTIMIZE": 1})

    write_files(project, {"demo/__init__.py": "X = 1"})
    wheel = xbuild.wheel(project, "--test")
    passed = wheel.read_bytes()
    write_files(project, {"demo/__init__.py": "X = 3"})
    assert "from an earlier run" in xbuild("wheel", "--test", project, status=1).stderr
    assert wheel.read_bytes() == passed


def test_a_debug_archive_is_written_only_with_its_wheel(xbuild, tmp_path):
    project = calc.create(tmp_path / "calc", manifest=table("false"))
    assert "debug information" not in failure(xbuild, project, "--debug-info=split")
    edit(project / "pyproject.toml", '"false"', '"true"')
    (wheel,) = xbuild("wheel", "--test", project, "--debug-info=split", "--json").json["wheels"]
    assert {str(path) for path in project.glob("dist/*")} == {wheel["path"], wheel["debug_archive"]}


def test_pytest_sees_the_wheel_and_not_the_source_tree(xbuild, tmp_path):
    manifest = table("pytest", "{{ dirs.source }}/tests", requires=["pytest"])
    files = {
        "conftest.py": "",
        "calc/extra.py": "",
        "tests/test_it.py": "import calc.extra\ndef test_it(): assert calc.answer() == 42",
    }
    python = ["--python", installs.tools_env() / "bin/python"]
    project = calc.create(tmp_path / "calc", files, manifest + '[tool.xbuild]\nexclude = ["extra.py"]')
    assert "No module named 'calc.extra'" in failure(xbuild, project, *python)
    calc.create(project, files, manifest)
    assert "1 passed" in xbuild("wheel", "--test", project, *python).stderr


@pytest.mark.parametrize(
    ("name", "said"), [("trace", "trace.py, which hides the wheel's trace."), ("trace._core", "hides the package")]
)
def test_the_standard_library_hides_a_module_as_it_will_for_users(xbuild, tmp_path, name, said):
    manifest = f'[[tool.xbuild.extension]]\nname = "{name}"\nsources = ["module.c"]\n'
    source = (EXTENSION % ("", "1")).replace("_core", name.rpartition(".")[2])
    assert said in failure(xbuild, pure_project(tmp_path, manifest, {"module.c": source}))


def test_an_older_install_of_the_project_is_not_seen_or_changed(xbuild, tmp_path, venv):
    venv.install(write_wheel(tmp_path, {"demo/__init__.py": "", "demo_old.py": ""}, version="0.1", tag="py3-none-any"))
    before = projects.snapshot(venv.site_packages)
    code = "import importlib.metadata as m; assert m.version('demo') == '1'; import demo_old"
    project = pure_project(tmp_path / "demo", python_table(code))
    assert "No module named 'demo_old'" in failure(xbuild, project, "--python", venv.python)
    assert projects.snapshot(venv.site_packages) == before


def test_the_wheels_scripts_are_commands_and_arguments_stay_text(xbuild, tmp_path):
    manifest = 'scripts = { greet = "demo:main" }' + table("greet", "a b; $HOME", "")
    project = pure_project(
        tmp_path / "demo", manifest, {"demo/__init__.py": "import sys\ndef main(): print(sys.argv[1:])"}
    )
    assert "['a b; $HOME', '']" in xbuild("wheel", "--test", project).stderr
    edit(project / "pyproject.toml", '["greet"', '["no-such-program"')
    assert "cannot find the test command `no-such-program`" in xbuild("wheel", "--test", project, status=1).stderr


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_fetch_installs_what_is_declared_and_nothing_else(xbuild, tmp_path, venv, installer):
    index = tmp_path / "index"
    index.mkdir()
    script = {"checker-1.0.data/scripts/check": "#!python\nimport demo, needed\nprint('checked')\n"}
    write_wheel(index, script, name="checker", tag="py3-none-any")
    write_wheel(index, {"needed.py": ""}, name="needed", tag="py3-none-any")
    venv.install(write_wheel(tmp_path, {"undeclared.py": ""}, name="undeclared", tag="py3-none-any"))
    (config := tmp_path / "uv.toml").write_text(f'no-index = true\nfind-links = ["{index}"]')
    env = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": index, "UV_CONFIG_FILE": config}
    if installer == "uv":
        (venv.bin / "uv").symlink_to(installs.uv())
        env["PATH"] = f"{venv.bin}:{clean_env()['PATH']}"
    else:
        venv.install(pins.PIP)

    manifest = 'dependencies = ["needed"]\noptional-dependencies.test = ["checker"]'
    project = pure_project(tmp_path / "demo", manifest + table("check", requires=["demo[test]"]))
    python = ["--python", venv.python]
    assert "lacks needed; pass --fetch" in failure(xbuild, project, *python, env=env)

    write_files(project, {"demo/__init__.py": "import undeclared"})
    assert "No module named 'undeclared'" in failure(xbuild, project, *python, "--fetch", env=env)
    write_files(project, {"demo/__init__.py": "import needed"})
    assert "\nchecked\n" in xbuild("wheel", "--test", project, *python, "--fetch", env=env).stderr


@pytest.mark.parametrize("abi3", ["", "3.9"])
def test_each_python_tests_the_wheel_that_serves_it(xbuild, tmp_path, abi3):
    manifest = python_table("import sys; assert sys.version_info[1] != 13") + f'[tool.xbuild]\nabi3 = "{abi3}"'
    project = calc.create(tmp_path / "calc", manifest=manifest)
    pythons = ["--python", installs.BASE_PYTHON, "--python", installs.python("3.13")]
    assert "fails in Python 3.13" in xbuild("wheel", "--test", project, *pythons, status=1).stderr
    assert len(list(project.glob("dist/*"))) == (0 if abi3 else 1)
    assert not list(project.glob("dist/*cp313*"))


def test_a_pure_wheel_is_tested_in_each_python_and_written_once(xbuild, tmp_path):
    pythons = ["--python", installs.BASE_PYTHON, "--python", installs.python("3.13")]
    (wheel,) = xbuild("wheel", "--test", pure_project(tmp_path / "demo", ""), *pythons, "--json").json["wheels"]
    assert [test["imported"] for test in wheel["tests"]] == [["demo"], ["demo"]]


def test_a_signal_leaves_no_wheel_and_no_environment(xbuild, tmp_path):
    started, scratch = tmp_path / "started", tmp_path / "scratch"
    scratch.mkdir()
    project = pure_project(tmp_path / "demo", python_table(f"open('{started}', 'w'); import time; time.sleep(600)"))
    env = clean_env(xbuild.env | {"TMPDIR": scratch})
    with subprocess.Popen([xbuild.path, "wheel", "--test", project], env=env) as process:
        wait_until(started.exists)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert not list(scratch.iterdir()) and not (project / "dist").exists()


def test_it_is_a_setting_of_the_backend(xbuild, tmp_path, venv, backend_wheel):
    project = pure_project(tmp_path / "demo", python_table("raise SystemExit('the test ran')"))
    venv.install(backend_wheel)

    def call(hook, **options):
        code = f"import xbuild_wheel; xbuild_wheel.{hook}({str(tmp_path)!r}, {{'test': 'true'}})"
        return run(venv.python, "-c", code, cwd=project, env=xbuild.env, **options).stderr

    call("prepare_metadata_for_build_wheel")
    assert "the test ran" in call("build_wheel", status=1)
    assert "an editable install" in call("build_editable", status=1)
