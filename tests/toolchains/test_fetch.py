"""`--fetch`: build requirements, generators and CUDA, installed into the cache."""

import shutil
import signal
import subprocess
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import installs, wheels
from support.commands import clean_env
from support.projects import write_files
from support.toolchains import call, project_using, script

PATH = clean_env()["PATH"]
OFFLINE = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": None, "UV_OFFLINE": "1"}


@pytest.fixture
def index(tmp_path):
    """Variables that make installers see only `helper` 1.0 and 2.0, whose header gives its version."""
    (tmp_path / "index").mkdir()
    for version in ("1.0", "2.0"):
        info = f"helper-{version}.dist-info"
        with zipfile.ZipFile(tmp_path / f"index/helper-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("helper/__init__.py", "def get_include(): return __path__[0]")
            wheel.writestr("helper/helper.h", f"#define HELPER {version[0]}")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: helper\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
    return OFFLINE | {"PIP_FIND_LINKS": tmp_path / "index", "UV_FIND_LINKS": tmp_path / "index"}


@pytest.fixture
def needing(make_project):
    def make(*requires):
        table = f"[build-system]\nrequires = {['xbuild-wheel', *requires]!r}"
        return project_using(
            make_project, ["python:helper"], "#include <helper.h>\nint ask(void) { return HELPER; }", table
        )

    return make


@pytest.mark.parametrize("installer", ["pip", "uv", "bundled pip"])
def test_build_requirements_are_fetched_beside_the_environment(xbuild, needing, index, venv, build_python, installer):
    python = build_python if installer == "pip" else venv.python
    env = index | ({"PATH": "/usr/bin:/bin"} if installer == "bundled pip" else {})
    before = sorted(installs.site_packages(python.parents[1]).iterdir())
    project = needing("helper<2", "absent; python_version < '3'")
    assert "--fetch" in xbuild("wheel", project, "--python", python, env=env, status=1).stderr
    wheel = xbuild.wheel(project, "--python", python, "--fetch", env=env)
    assert [path for path in installs.site_packages(python.parents[1]).iterdir() if path not in before] == []
    assert xbuild.wheel(project, "--python", python, "--no-cache", env=OFFLINE) == wheel
    assert call(venv.install(wheel), "ask") == 1


def test_only_a_requirement_that_is_not_met_is_fetched(xbuild, needing, index, venv):
    args = ("--python", venv.install("helper==1.0", env=index).python)
    assert "Fetching" not in xbuild("build", needing("helper"), *args, "--fetch", env=index).stderr
    project = needing("helper>=2")
    assert "but helper 1.0 is installed" in xbuild("build", project, *args, env=index).stderr
    assert call(venv.install(xbuild.wheel(project, *args, "--fetch", env=index)), "ask") == 2


def fetched_helper(xbuild, project, *args, **options):
    """The major version of the `helper` that a build gets, and whether it had to be fetched."""
    result = xbuild("configure", project, "--json", *args, **options)
    (variant,) = result.json["variants"]
    header = Path(variant["tools"]["python:helper"]["path"], "helper.h")
    return int(header.read_text().split()[-1]), "Fetching" in result.stderr


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_constraints_count_and_a_changed_one_fetches_anew(
    xbuild, needing, index, venv, build_python, installer, tmp_path
):
    (temporary := tmp_path / "with blank").mkdir()
    env = index | {"TMPDIR": temporary, "PATH": f"{Path(installs.uv()).parent}:{PATH}", "UV_OFFLINE": None}
    (config := tmp_path / "uv.toml").write_text("no-index = true")
    env["UV_CONFIG_FILE"] = config
    args = (needing("helper"), "--python", build_python if installer == "pip" else venv.python)
    (pins := tmp_path / "pins.txt").write_text("-c nested.txt")

    def under(variable, text, *more):
        (tmp_path / "nested.txt").write_text(text)
        return fetched_helper(xbuild, *args, *more, env=env | {variable: pins})

    assert under("PIP_CONSTRAINT", "helper==1.0", "--fetch") == (1, True)
    assert under("UV_CONSTRAINT", "Helper<2", "--fetch") == (1, True)
    assert under("PIP_CONSTRAINT", "helper==2.0", "--fetch") == (2, True)
    assert under("UV_BUILD_CONSTRAINT", "helper == 1.0  # as before\nunrelated<1") == (1, False)
    assert "--fetch" in xbuild("configure", *args, env=env, status=1).stderr
    assert fetched_helper(xbuild, *args, "--fetch", env=env) == (2, True)
    error = xbuild("configure", *args, "--fetch", env=env | {"PIP_CONSTRAINT": "absent.txt"}, status=1).stderr
    assert "absent.txt" in error


def test_constraints_come_from_configuration_files_and_those_for_builds_win(xbuild, needing, index, tmp_path):
    project = needing("helper")
    files = {
        "old.txt": "helper<2",
        "new.txt": "helper>=2",
        "pip.conf": f"[global]\nconstraint = {tmp_path}/new.txt\n[install]\nconstraint = {tmp_path}/old.txt",
        "for-uv.toml": 'build-constraint-dependencies = ["helper==1.*"]',
    }
    write_files(tmp_path, files)
    for env, expected in [
        ({"PIP_CONFIG_FILE": "pip.conf"}, 1),
        ({"PIP_CONFIG_FILE": "pip.conf", "PIP_BUILD_CONSTRAINT": "new.txt"}, 2),
        ({"PIP_CONSTRAINT": "new.txt", "UV_CONFIG_FILE": "for-uv.toml"}, 1),
    ]:
        paths = {name: tmp_path / value for name, value in env.items()}
        assert fetched_helper(xbuild, project, "--fetch", env=index | paths) == (expected, True)


def test_the_projects_constraints_count_from_any_directory(xbuild, needing, index, build_python, tmp_path):
    project = needing("helper")
    write_files(project, {"uv.toml": 'constraint-dependencies = ["helper<2", "requests[socks]<3"]'})
    env = index | {"UV_CONFIG_FILE": None, "UV_NO_CONFIG": None}
    assert fetched_helper(xbuild, project, "--python", build_python, "--fetch", env=env, cwd=tmp_path) == (1, True)


def test_a_wheels_tests_heed_constraints_and_not_those_for_builds(xbuild, make_project, index, tmp_path):
    table = """
        [tool.xbuild.test]
        requires = ["helper"]
        command = ["python", "-c", "import importlib.metadata as m; print('helper is', m.version('helper'))"]
    """
    project = project_using(make_project, [], extra=table)
    (pins := tmp_path / "pins.txt").write_text("helper<2")
    for variable, expected in [("UV_CONSTRAINT", "1.0"), ("UV_BUILD_CONSTRAINT", "2.0")]:
        assert (
            f"helper is {expected}"
            in xbuild("wheel", project, "--test", "--fetch", env=index | {variable: pins}).stderr
        )


def test_a_failed_fetch_shows_the_installers_words_and_keeps_nothing(xbuild, needing, index):
    error = xbuild("build", needing("helper>=3"), "--fetch", env=index, status=1).stderr
    assert "cannot fetch helper>=3" in error and "No matching distribution" in error
    assert not [path for path in (xbuild.cache / "tools/python").iterdir() if path.is_dir()]


def test_concurrent_runs_fetch_once(xbuild, needing, index):
    project = needing("helper")
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: xbuild("detect", project, "--fetch", env=index), range(3)))
    assert sum("Fetching helper" in result.stderr for result in results) == 1
    assert all("python:helper" in result.stdout and "Missing: helper" not in result.stdout for result in results)


def test_a_killed_fetch_is_not_used_and_its_installer_is_waited_for(xbuild, cuda12, tmp_path):
    started, log = tmp_path / "started", tmp_path / "log"
    installer = f"""
        while [ "$1" != --prefix ]; do shift; done
        echo begin >> {log}; mkdir "$2" && ln -s {cuda12}/* "$2"
        if [ ! -e {started} ]; then touch "$2/half" {started}; sleep 2; fi
        echo end >> {log}
    """
    env = {"PATH": f"{script(tmp_path / 'bin/micromamba', installer).parent}:{PATH}"}
    with subprocess.Popen(
        [xbuild.path, "detect", "--cuda=12.9", "--fetch"], env=clean_env(xbuild.env | env), cwd=tmp_path
    ) as victim:
        while not started.exists():
            assert victim.poll() is None
            time.sleep(0.01)
        victim.send_signal(signal.SIGKILL)
    assert "not found" in xbuild("detect", "--cuda=12.9", env=env, status=1).stderr
    xbuild("detect", "--cuda=12.9", "--fetch", env=env)
    assert log.read_text().split() == ["begin", "end", "begin", "end"]
    assert not (xbuild.cache / "tools/cuda/12.9/half").exists()


def test_what_cannot_be_fetched_says_why(xbuild):
    assert "nvcc that old" in xbuild("detect", "--cuda=11.8", "--fetch", status=1).stderr
    assert "pass --fetch once" in xbuild("detect", "--manylinux", "2_28", status=1).stderr
    env = {"PATH": installs.build_env() / "bin"}
    assert "install micromamba" in xbuild("detect", "--cuda=12", "--fetch", env=env, status=1).stderr


def test_cuda_13_is_fetched_from_pypi_and_then_works_offline(xbuild, copy_fixture, venv):
    project = copy_fixture("saxpy")
    wheel = xbuild.wheel(project, "--cuda=13", "--fetch", "--cuda-archs", "8.0")
    assert venv.install(wheel).run("import saxpy; print(saxpy._core.cuda_version)") == "13000"
    assert xbuild.wheel(project, "--cuda=13", "--cuda-archs", "8.0", env=OFFLINE) == wheel


@pytest.mark.heavy
def test_generators_from_pypi_serve_when_the_system_has_none(xbuild, make_project, venv):
    manifest = """
        [build-system]
        requires = ["cython==3.3.2", "swig==4.3.1", "cmake==3.31.6", "ninja==1.13.0", "grpcio-tools==1.71.0"]
        [project]
        name = "demo"
        version = "1.0"
        dependencies = ["protobuf>=5.29"]
        [[tool.xbuild.extension]]
        name = "demo.fast"
        sources = ["fast.pyx"]
        [[tool.xbuild.extension]]
        name = "demo._wrapped"
        sources = ["wrapped.i"]
        [[tool.xbuild.proto]]
        name = "messages"
        root = "."
        sources = ["note.proto"]
        python = "demo"
    """
    files = {
        "pyproject.toml": manifest,
        "demo/__init__.py": "",
        "fast.pyx": "one = 1",
        "wrapped.i": "%module wrapped\n%inline %{ int two(void) { return 2; } %}",
        "note.proto": 'syntax = "proto3"; import "google/protobuf/any.proto"; message Note { int32 n = 1; }',
    }
    project, tools = make_project(files), venv.prefix.with_name("bin")
    tools.mkdir()
    for name in ("cc", "c++", "as", "ld", "ar", "strip"):
        (tools / name).symlink_to(shutil.which(name))
    args, env = ("--python", venv.python, "--fetch"), {"PATH": tools}
    programs = xbuild("detect", project, "--json", *args, env=env).json["programs"]
    assert [programs[name]["version"][:4] for name in ("swig", "cmake", "ninja")] == ["4.3.", "3.31", "1.13"]
    code = "from demo import fast, note_pb2, wrapped; print(note_pb2.Note(n=fast.one + wrapped.two()).n)"
    assert venv.install(xbuild.wheel(project, *args, env=env)).run(code) == "3"


@pytest.mark.heavy
@pytest.mark.parametrize("cuda", ["12.9", "13.0"])
def test_missing_nvidia_libraries_are_fetched_for_the_toolkits_version(module_xbuild, make_project, venv, cuda):
    source = """
        #include <cuda.h>
        #include <curand.h>
        #include <nvrtc.h>
        #include <nvtx3/nvToolsExt.h>
        int version(void) {
            int major, minor, own;
            nvtxMarkA("asking");
            return curandGetVersion(&own) || nvrtcVersion(&major, &minor) ? 0 : major * 10 + minor;
        }
    """
    project = project_using(make_project, ["curand", "nvrtc", "nvtx"], source)
    venv.install(module_xbuild.wheel(project, f"--cuda={cuda}", "--fetch"))
    assert call(venv, "version") == int(cuda.replace(".", ""))
    project = project_using(make_project, ["cuda-driver"], "#include <cuda.h>\nint start(void) { return cuInit(0); }")
    binary = (
        wheels.unpack(module_xbuild.wheel(project, f"--cuda={cuda}", "--fetch"), project / "out") / "demo/libdemo.so"
    )
    assert "libcuda.so.1" in wheels.dynamic(binary, "NEEDED") and wheels.search_path(binary) == []
