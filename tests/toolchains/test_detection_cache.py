"""The cache of what was detected saves processes, and is never stale."""

import shutil
import time

from support import installs
from support.toolchains import detect, distribution, project_using, script


def settle():
    """Answers about files that changed in the last instants are not cached."""
    time.sleep(0.05)


def test_a_warm_run_starts_no_process(xbuild, make_project, cuda13, tmp_path):
    project = project_using(make_project, ["openblas", "python:numpy", "mpi", "openmp", "protobuf", "cudart", "absent"])
    # Where there is a GPU, the report asks the driver each time.
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in ("cc", "c++", "gcc", "as", "ld", "mpicc", "pkg-config", "protoc", "swig", "cmake", "ninja"):
        (tools / name).symlink_to(shutil.which(name))
    env = {"CUDA_HOME": cuda13, "PATH": f"{installs.build_env()}/bin:{tools}"}
    cold = detect(xbuild, project, env=env)
    assert {"openblas", "python:numpy", "mpi", "openmp", "protobuf"} <= set(cold["libraries"])
    # The loader writes one such file for each process.
    warm = detect(xbuild, project, env=env | {"LD_DEBUG": "statistics", "LD_DEBUG_OUTPUT": tmp_path / "process"})
    assert warm == cold
    assert len(list(tmp_path.glob("process.*"))) == 1


def test_a_replaced_compiler_is_seen_at_once(xbuild, tmp_path):
    link = tmp_path / "cc"
    for name, arch in (("gcc", "x86_64"), ("aarch64-linux-gnu-gcc", "aarch64")):
        link.unlink(missing_ok=True)
        link.symlink_to(shutil.which(name))
        assert detect(xbuild, env={"CC": link})["compilers"]["c"]["target"]["arch"] == arch


def test_what_a_script_runs_is_never_taken_from_the_cache(xbuild, tmp_path):
    wrapper = script(tmp_path / "cc", 'exec "$REAL" "$@"')
    settle()
    for name, arch in (("gcc", "x86_64"), ("aarch64-linux-gnu-gcc", "aarch64")):
        assert detect(xbuild, env={"CC": wrapper, "REAL": name})["compilers"]["c"]["target"]["arch"] == arch


def test_an_edited_pth_file_is_seen_at_once(xbuild, venv, tmp_path):
    for version in ("1.0", "2.0"):
        site = distribution(tmp_path / version, "mpi4py", version, {"mpi4py/__init__.py": "", "mpi4py/include/a.h": ""})
        (venv.site_packages / "extra.pth").write_text(str(site))
        settle()
        assert detect(xbuild, "--python", venv.python)["libraries"]["mpi4py"]["version"] == version


def test_a_pyenv_shim_follows_the_version_file(xbuild, make_venv, tmp_path):
    root, calls = tmp_path / "pyenv", tmp_path / "calls"
    (root / "versions").mkdir(parents=True)
    for name in ("one", "two"):
        (root / "versions" / name).symlink_to(make_venv().prefix)
    which = f'echo >> {calls}; echo "$PYENV_ROOT/versions/$(cat .python-version)/bin/$2"'
    script(root / "libexec/pyenv", which)
    script(root / "shims/python3", "exit 1")
    for name in ("one", "one", "two"):
        if name == "two" or not calls.exists():
            (tmp_path / ".python-version").write_text(name)
        settle()
        (python,) = detect(xbuild, env={"PATH": f"{root}/shims:/usr/bin:/bin"})["python"]
        assert python["executable"] == str(root / "versions" / name / "bin/python3")
    assert calls.read_text() == "\n\n"
