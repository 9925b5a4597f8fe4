"""`xbuild sdist`: what it holds, and that it builds the same wheel."""

import email
import os
import shutil
import tarfile

import pytest

from support import calc, installs, projects, wheels
from support.commands import run
from support.frontends import BUILD_SYSTEM
from support.sdists import make_sdist, names, unpack

PLAIN = {"pyproject.toml": '[project]\nname = "Demo.Pkg"\nversion = "1.0"\n', "demo_pkg/__init__.py": ""}


def test_it_holds_all_that_is_not_ignored_or_an_output(xbuild, make_project):
    kept = {
        ".gitignore": "*.log\n/scratch/\n",
        "docs/é ü.md": "",
        "build/rules.mk": "",
        "tests/other-1-py3-none-any.whl": "",
    }
    left_out = ["a.log", "scratch/a.c", "build/xbuild/a.o", "dist/a", ".venv/pyvenv.cfg", "demo_pkg/__pycache__/a.pyc"]
    left_out += ["demo_pkg/_core.cpython-311-x86_64-linux-gnu.so", "old/demo_pkg-0.9.tar.gz"]
    sdist = make_sdist(xbuild, make_project(PLAIN | kept | dict.fromkeys(left_out, "")))
    assert sdist.name == "demo_pkg-1.0.tar.gz"
    assert names(sdist) == sorted([*PLAIN, *kept, "PKG-INFO"])


def test_include_and_exclude_overrule_git_but_not_what_the_metadata_needs(xbuild, make_project):
    manifest = PLAIN["pyproject.toml"] + 'readme = "README.md"\n'
    manifest += '[tool.xbuild.sdist]\ninclude = ["gen/*.c"]\nexclude = ["docs", "*.md", "*.toml"]\n'
    files = {"pyproject.toml": manifest, ".gitignore": "gen/\n", "README.md": "Text\n"}
    sdist = make_sdist(xbuild, make_project(PLAIN | files | dict.fromkeys(["gen/a.c", "gen/a.o", "docs/a.txt"], "")))
    assert names(sdist) == sorted([*PLAIN, ".gitignore", "README.md", "gen/a.c", "PKG-INFO"])
    run(installs.tool("twine"), "check", sdist)


def test_ignored_files_that_a_wheel_needs_are_kept(xbuild, tmp_path):
    project = calc.create(tmp_path / "calc", {".gitignore": "*.c\n*.dat\n", "calc/table.dat": "1"})
    projects.git(project, "init")
    projects.git(project, "add", "--force", "native")
    result = xbuild("sdist", project)
    assert "calc/table.dat" in result.stderr
    assert {"native/left.c", "calc/table.dat"} <= set(names(xbuild.cwd / result.lines[0]))


def test_the_bytes_depend_on_neither_place_nor_time_nor_umask(xbuild, make_project):
    first, second = (make_project(PLAIN | {"run.sh": ""}, name) for name in ("one", "another place"))
    (first / "run.sh").chmod(0o775)
    (second / "run.sh").chmod(0o700)
    os.utime(second / "pyproject.toml", (1, 1))
    assert make_sdist(xbuild, first).read_bytes() == make_sdist(xbuild, second, "-o", second / "out").read_bytes()
    with tarfile.open(make_sdist(xbuild, first, env={"SOURCE_DATE_EPOCH": 1_700_000_000})) as archive:
        assert {(entry.mtime, entry.uid, entry.uname) for entry in archive} == {(1_700_000_000, 0, "")}
        assert archive.getmember("demo_pkg-1.0/run.sh").mode == 0o755


def test_links_become_files_and_a_librarys_chain_still_ships_once(xbuild, make_project, tmp_path):
    project = make_project(PLAIN)
    run("cc", "-shared", "-xc", "/dev/null", "-Wl,-soname,libz.so.1", "-o", project / "demo_pkg/libz.so.1.3")
    (tmp_path / "outside.py").write_text("pass\n")
    links = {"demo_pkg/libz.so.1": "libz.so.1.3", "demo_pkg/linked.py": "../../outside.py", "dangling": "gone"}
    for link, target in links.items():
        (project / link).symlink_to(target)
    assert "dangling" in xbuild("sdist", project).stderr
    unpacked = unpack(project / "dist/demo_pkg-1.0.tar.gz", tmp_path / "elsewhere")
    assert xbuild.wheel(unpacked).read_bytes() == xbuild.wheel(project).read_bytes()


def test_it_needs_no_tools_and_marks_what_a_wheel_may_add_to(xbuild, copy_fixture, tmp_path):
    project = copy_fixture("minitensor")
    sdist = make_sdist(xbuild, project, env={"PATH": "/nowhere", "MINITENSOR_CUDA": "ON"})
    metadata = email.message_from_string((unpack(sdist, tmp_path) / "PKG-INFO").read_text())
    assert metadata["Version"] == "4.2.1"
    assert {"Classifier", "Keywords"} <= set(metadata.get_all("Dynamic"))


@pytest.mark.parametrize("links", ["beside it", "elsewhere"])
def test_an_ignored_chain_gives_the_same_wheel(xbuild, make_project, tmp_path, links):
    project = make_project(PLAIN | {".gitignore": "*.so*\n", "vendor/notes": ""})
    library = project / ("demo_pkg" if links == "beside it" else "vendor") / "libdep.so.1.2.3"
    run("cc", "-shared", "-xc", "/dev/null", "-Wl,-soname,libdep.so.1", "-o", library)
    (project / "demo_pkg/libdep.so.1").symlink_to(os.path.relpath(library, project / "demo_pkg"))
    (project / "demo_pkg/libdep.so").symlink_to("libdep.so.1")
    rebuilt = xbuild.wheel(unpack(make_sdist(xbuild, project), tmp_path / "elsewhere"))
    assert wheels.payload(rebuilt) == ["demo_pkg/__init__.py", "demo_pkg/libdep.so.1"]
    assert rebuilt.read_bytes() == xbuild.wheel(project).read_bytes()


@pytest.mark.parametrize("setting", ['nvidia = "depend"', 'if.cuda.nvidia = "depend"'])
@pytest.mark.parametrize("fields", ["", 'dependencies = ["six"]\n'])
def test_dependencies_are_dynamic_if_repair_adds_to_them(xbuild, make_project, tmp_path, setting, fields):
    for dynamic in ("", 'dynamic = ["dependencies"]\n'):
        manifest = f"{PLAIN['pyproject.toml']}{fields}{dynamic}[tool.xbuild.repair]\n{setting}\n"
        result = xbuild("sdist", make_project(PLAIN | {"pyproject.toml": manifest}))
        assert ('add "dependencies" to `dynamic`' in result.stderr) == (not dynamic)
        metadata = email.message_from_string((unpack(tmp_path / result.lines[0], tmp_path) / "PKG-INFO").read_text())
        assert metadata.get_all("Dynamic") == ["Requires-Dist"]
        assert metadata.get_all("Requires-Dist") == (["six"] if fields else None)


@pytest.mark.heavy
def test_uv_installs_the_runtime_that_a_wheel_from_the_sdist_depends_on(xbuild, frontends, venv, tmp_path, cuda13):
    manifest = calc.MANIFEST.replace("\n\n", '\ndynamic = ["dependencies"]\n\n') + 'uses = ["cudart"]\n'
    manifest += '[tool.xbuild.cuda]\nruntime = "shared"\n[tool.xbuild.repair]\nnvidia = "depend"\n' + BUILD_SYSTEM
    left = "#include <cuda_runtime_api.h>\nint left(void) { int v; cudaRuntimeGetVersion(&v); return v / 1000; }\n"
    project = calc.create(tmp_path / "calc", {"pyproject.toml": manifest, "native/left.c": left})
    frontends.uv_pip(venv, "--no-cache", f"-Ccuda={cuda13}", "-Crepair=true", make_sdist(xbuild, project))
    assert list(venv.site_packages.glob("nvidia_cuda_runtime-*"))
    assert venv.run("import calc; print(calc.answer())") == "15"


def test_a_readme_at_an_absolute_path_is_refused(xbuild, make_project, tmp_path):
    (tmp_path / "README.md").write_text("")
    project = make_project(PLAIN | {"pyproject.toml": PLAIN["pyproject.toml"] + f'readme = "{tmp_path}/README.md"\n'})
    assert "outside the project" in xbuild("sdist", project, status=2).stderr
    assert not (project / "dist").exists()


@pytest.mark.parametrize(
    ("name", "cuda"),
    [("saxpy", False), ("ranksum", False), ("tracekit", False), ("peerlib", False)]
    + [pytest.param(name, True, marks=pytest.mark.heavy) for name in ("saxpy", "minitensor", "ranksum", "layered")]
    + [pytest.param(name, False, marks=pytest.mark.heavy) for name in ("cmakemod", "bindings")],
)
def test_a_wheel_built_from_it_equals_the_direct_one(xbuild, copy_fixture, tmp_path, cuda13, name, cuda):
    project, flag = copy_fixture(name), f"--cuda={cuda13}" if cuda else "--cpu"
    direct = xbuild.wheel(project, flag, "--out", tmp_path / "direct")
    unpacked = unpack(make_sdist(xbuild, project), tmp_path / "unpacked")
    shutil.rmtree(project)
    rebuilt = xbuild.wheel(unpacked, flag)
    assert (rebuilt.name, rebuilt.read_bytes()) == (direct.name, direct.read_bytes())
