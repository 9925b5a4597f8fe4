"""`pip install -e`: live Python sources, with native parts that `xbuild build` refreshes."""

import hashlib
import json
import shutil
import sysconfig
from pathlib import Path

import pytest

from support import calc, installs, projects, wheels
from support.commands import run
from support.frontends import BUILD_SYSTEM

ANSWER = "import calc; print(calc.answer())"


@pytest.fixture
def install(xbuild, venv):
    """Installs what the `build_editable` hook would make, without the cost of a frontend."""
    return lambda project, *flags, **options: venv.install(
        "--reinstall", "--no-deps", "--no-cache", xbuild.wheel(project, "--editable", *flags, **options)
    )


@pytest.mark.parametrize("installer", ["pip", "uv_pip"])
def test_python_edits_show_at_once_and_a_build_refreshes_the_rest(frontends, xbuild, tmp_path, venv, installer):
    project = calc.create(tmp_path / "my calc é", manifest=BUILD_SYSTEM)
    sources = projects.snapshot(project)
    getattr(frontends, installer)(
        venv, "-e", project, env={"TMPDIR": projects.write_files(tmp_path / "gone", {"a": ""})}
    )
    assert projects.snapshot(project) == sources
    assert venv.run(ANSWER) == "42"
    recorded = [*venv.site_packages.glob("_calc_editable.*"), *(project / "build/xbuild/editable").rglob("*")]
    assert not [path for path in recorded if path.is_file() and b"/gone/" in path.read_bytes()]

    (project / "calc/__init__.py").unlink()
    new = {"calc/__init__.py": "from ._core import answer\nedited = 1\n", "calc/new/deep.py": "value = 2\n"}
    projects.write_files(project, new)
    assert venv.run("import calc.new.deep; print(calc.edited, calc.new.deep.value)") == "1 2"

    projects.edit(project / "include/left.h", "40", "50")
    assert venv.run(ANSWER) == "42"
    xbuild("build", project)
    assert venv.run(ANSWER) == "52"

    run(installs.uv(), "pip", "uninstall", "--python", venv.python, "calc")
    venv.run("import calc", status=1)


def test_a_build_keeps_the_installs_variant_unless_told_otherwise(xbuild, install, tmp_path, venv, cuda13):
    manifest = """
        defines = { LEFT = "{{ (100 if cuda else 0) + (10 if extra else 0) }}" }
        [tool.xbuild.features]
        extra = { env = "CALC_EXTRA" }
    """
    project = calc.create(tmp_path / "calc", {"include/left.h": ""}, manifest)
    install(project, f"--cuda={cuda13}", env={"CALC_EXTRA": "ON"})
    projects.edit(project / "include/sub/right.h", "2", "3")
    for flags, expected in [([], "113"), (["--cpu"], "13"), (["--no-feature", "extra"], "103"), ([], "113")]:
        xbuild("build", project, *flags)
        assert venv.run(ANSWER) == expected
    xbuild.wheel(project, "--cpu")
    assert venv.run(ANSWER) == "113"
    xbuild("build", project, env={"CALC_EXTRA": "OFF"})
    assert venv.run(ANSWER) == "103"


def test_an_install_that_version_0_2_0_made_keeps_working_and_keeps_its_variant(xbuild, tmp_path, venv):
    manifest = 'defines = { LEFT = "{{ 10 if extra else 0 }}" }\n[tool.xbuild.features]\nextra = {}'
    project = calc.create(tmp_path / "calc", {"include/left.h": ""}, manifest)
    abi = "cp" + sysconfig.get_config_var("py_version_nodot")
    tree = project / "build/xbuild/editable" / abi
    record = (
        b'{"toolkit":null,"cuda_archs":null,"features":[{"name":"cuda","is_on":false,"variable":null},'
        b'{"name":"extra","is_on":true,"variable":null}],"debug":false,"label":"Auto"}'
    )
    stored = {
        f"editable/{abi}.variant": hashlib.sha256(record).digest() + record,
        f"editable/{abi}/.neighbours": "",
        f"{abi}-cpu-editable/format": "2",
        f"{abi}-cpu-editable/lock": "",
    }
    projects.write_files(project / "build/xbuild", stored)
    (tree / "calc").mkdir()
    (tree / "calc/__init__.py").symlink_to(project / "calc/__init__.py")
    module = tree / f"calc/_core{sysconfig.get_config_var('EXT_SUFFIX')}"
    includes = ["-Iinclude", f"-I{sysconfig.get_path('include')}"]
    run("gcc", "-shared", "-fPIC", "-DLEFT=10", *includes, *project.glob("native/*.c"), "-o", module, cwd=project)
    hook = (Path(__file__).parent / "stored/editable-hook-0.2.0.txt").read_text()
    call = f"install({json.dumps(str(tree))}, {json.dumps({'calc': str(project / 'calc')})})"
    installed = {"_calc_editable.py": f"{hook}\n\n{call}\n", "_calc_editable.pth": f"{tree}\nimport _calc_editable\n"}
    projects.write_files(venv.site_packages, installed)
    assert venv.run(ANSWER) == "12"

    projects.edit(project / "include/sub/right.h", "2", "3")
    assert "Building the variant of the editable install" in xbuild("build", project).stderr
    projects.write_files(project, {"calc/later.py": "from ._core import answer\n"})
    assert venv.run("import calc.later; print(calc.later.answer())") == "13"


def test_modules_that_come_and_go_between_builds_are_like_the_others(install, tmp_path, venv):
    project = calc.create(tmp_path / "calc", {"calc/old.py": ""})
    install(project)
    (project / "calc/old.py").unlink()
    finds_binary = "import pathlib\nbuilt = len(list(pathlib.Path(__file__).parent.glob('*.so')))\n"
    projects.write_files(project, {"calc/new.py": finds_binary, "calc/sub/__init__.py": "", "calc/_x.abi3.so": ""})
    code = """
        import pathlib, pkgutil, sys, calc
        print(*(module.name for module in pkgutil.iter_modules(calc.__path__)))
        import calc.new
        pathlib.Path(sys.argv[1], "newer.py").write_text(pathlib.Path(calc.new.__file__).read_text())
        import calc.newer
        print(calc.new.built, calc.newer.built)
    """
    assert venv.run(code, project / "calc").splitlines() == ["_core new sub", "1 1"]


@pytest.mark.parametrize("mode", ["importlib", "prepend"])
def test_pytest_runs_tests_inside_the_package(install, tmp_path, venv, mode):
    test = "from .. import answer\ndef test_answer():\n    assert answer() == 42\n"
    project = calc.create(tmp_path / "calc", {"calc/tests/__init__.py": "", "calc/tests/test_it.py": test})
    (project / "src").mkdir()
    (project / "calc").rename(project / "src/calc")
    install(project)
    env = {"PYTHONPATH": installs.site_packages(installs.tools_env())}
    result = run(venv.python, "-m", "pytest", f"--import-mode={mode}", "src/calc", cwd=project, env=env)
    assert "1 passed" in result.stdout

    beside = "import glob, os\nassert glob.glob(os.path.dirname(__file__) + '/*.so')\nfrom ._core import answer\n"
    projects.write_files(project, {"src/calc/__init__.py": beside})
    run(venv.python, "-m", "pytest", "-p", "calc", f"--import-mode={mode}", "src/calc", cwd=project, env=env)


def test_a_build_for_another_python_says_that_it_refreshes_nothing(xbuild, install, tmp_path):
    project = calc.create(tmp_path / "calc")
    install(project)
    assert "No editable install is refreshed" in xbuild("build", project, "--python", installs.python("3.8")).stderr


def test_development_scripts_and_generated_files_are_there(install, copy_fixture, venv, build_python):
    project = copy_fixture("tracekit")
    shutil.rmtree(project / "out")
    install(project)
    env = {"PYTHONPATH": installs.site_packages(build_python.parents[1])}
    assert run(venv.bin / "tracekit-selftest", env=env).lines == ["start"]
    assert not (venv.bin / "tracekit-run").exists()
    code = "import importlib.resources as r; print(r.files('tracekit').joinpath('hooks.txt').read_text())"
    assert venv.run(code) == "tracekit_event"


def test_the_projects_own_directory_and_stale_modules_in_it_do_not_shadow_the_build(install, tmp_path, venv):
    project = calc.create(tmp_path / "calc", {"calc/_core.abi3.so": b"stale"})
    install(project)
    assert run(venv.python, "-c", ANSWER, cwd=project).lines == ["42"]


def test_the_tree_follows_the_manifest_and_never_writes_through_a_link(xbuild, install, tmp_path, venv):
    project = calc.create(
        tmp_path / "calc", {"calc/sub/made.py": "origin = 'source'\n", "made.in": "origin = 'built'\n"}
    )
    manifest = (project / "pyproject.toml").read_text()
    install(project)
    template = '[[tool.xbuild.template]]\ninput = "made.in"\noutput = "calc/sub/made.py"\n'
    for text, origin in [(manifest + template, "built"), (manifest, "source")]:
        (project / "pyproject.toml").write_text(text)
        xbuild("build", project)
        assert venv.run("from calc.sub.made import origin; print(origin)") == origin
        assert (project / "calc/sub/made.py").read_text() == "origin = 'source'\n"


def test_own_libraries_and_executables_are_refreshed_too(xbuild, install, tmp_path, venv):
    manifest = """
        uses = ["part"]
        [[tool.xbuild.library]]
        name = "part"
        kind = "shared"
        dest = "calc/lib"
        sources = ["part.c"]
        [[tool.xbuild.executable]]
        name = "calc-part"
        script = true
        uses = ["part"]
        sources = ["main.c"]
    """
    files = {
        "part.c": "int part(void) { return 7; }\n",
        "main.c": "int part(void);\nint main(void) { return part(); }\n",
        "include/left.h": "int part(void);\n#define LEFT part()\n",
    }
    project = calc.create(tmp_path / "calc", files, manifest)
    install(project)
    projects.edit(project / "part.c", "7", "8")
    xbuild("build", project)
    assert venv.run(ANSWER) == "10"
    run(venv.bin / "calc-part", status=8)


def test_libraries_that_cmake_built_find_each_other(xbuild, install, copy_fixture, venv):
    project, code = copy_fixture("peerlib"), "import peerlib; print(peerlib.native.peer_next(2))"
    install(project, "--cpu")
    assert venv.run(code) == "3"
    (library,) = project.glob("build/xbuild/editable/*/peerlib/libpeer.so")
    before = library.stat().st_ino
    assert "warning" not in xbuild("build", project).stderr
    assert (library.stat().st_ino, wheels.search_path(library)) == (before, ["$ORIGIN"])


def test_libraries_of_other_distributions_are_found_in_the_users_environment(xbuild, tmp_path, venv, cuda13):
    files = {
        "include/left.h": "#include <cuda_runtime_api.h>\nstatic int v;\n#define LEFT (cudaRuntimeGetVersion(&v), v)\n"
    }
    project = calc.create(tmp_path / "calc", files, 'uses = ["cudart"]\n[tool.xbuild.cuda]\nruntime = "shared"\n')
    wheel = xbuild.wheel(project, "--editable", "--cuda", "--python", installs.cuda13_env() / "bin/python")
    (binary,) = project.glob("build/xbuild/editable/*/calc/*.so")
    assert wheels.search_path(binary) == ["$ORIGIN/../nvidia/cu13/lib"]
    assert venv.install(wheel, "cuda-toolkit[cudart]==13.0.2").run(ANSWER) == "13002"


def test_a_deleted_build_directory_is_explained_at_import(install, tmp_path, venv):
    project = calc.create(tmp_path / "calc")
    install(project)
    shutil.rmtree(project / "build")
    assert run(venv.python, "-c", "pass").stderr == ""
    assert "run `pip install -e` again" in run(venv.python, "-c", ANSWER, status=1).stderr
