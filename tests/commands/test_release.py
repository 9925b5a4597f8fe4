"""`xbuild release`: the manifest's grid, in parts for CI."""

import re
from pathlib import Path

import pytest

from support import REPO, backends, installs, small_torch
from support.commands import run
from support.projects import DEMO_FILES, DEMO_MANIFEST, write_files

GRID = """
    [tool.xbuild.release]
    python = ["3.10", "3.14t"]
    arch = ["x86_64", "aarch64"]
    cuda = ["cpu", "12.9", "13.0"]
    manylinux = "2_28"
    skip = "(platform.arch == 'aarch64' and not cuda) or (python.minor > 12 and cuda and deps.cuda.major < 13)"
"""
EXTENSION = '[[tool.xbuild.extension]]\nname = "demo._core"\nsources = ["src/*.c"]\n'


def project_with(make_project, table, more=""):
    return make_project(backends.SOURCES | {"pyproject.toml": f"{DEMO_MANIFEST}{more}\n{EXTENSION}{table}"})


def test_listing_needs_no_python_or_toolkit(xbuild, make_project):
    project = project_with(make_project, GRID)
    assert xbuild("release", project, "--list", env={"PATH": "/nowhere"}).lines == [
        "cp310-cpu-manylinux_2_28-x86_64",
        "cp310-cu129-manylinux_2_28-x86_64",
        "cp310-cu130-manylinux_2_28-x86_64",
        "cp310-cu129-manylinux_2_28-aarch64",
        "cp310-cu130-manylinux_2_28-aarch64",
        "cp314t-cpu-manylinux_2_28-x86_64",
        "cp314t-cu130-manylinux_2_28-x86_64",
        "cp314t-cu130-manylinux_2_28-aarch64",
    ]
    listed = xbuild("release", project, "--list", "--json", "--python=3.11", "--cuda=12.8", "--only=*aarch64").json
    assert listed == {"variants": ["cp311-cu128-manylinux_2_28-aarch64"]}
    assert not (project / "build").exists()


def test_listing_reads_only_the_metadata_of_each_torch(xbuild, make_project, tmp_path):
    (tmp_path / "links").mkdir()
    xbuild.env |= {"PIP_FIND_LINKS": small_torch.write_wheels(tmp_path / "links")}
    table = 'release = { python = "3.12", torch = ["7.9", "7.10", "7.11", "7.99"], skip = "deps.torch.minor > 50" }'
    project = make_project(small_torch.project_files(table) | {"src/kernel.cu": small_torch.KERNEL})
    assert "--fetch" in xbuild("release", project, "--list", status=1).stderr

    own = ["cp312-cpu-torch7.9", "cp312-cu129-torch7.10", "cp312-cu130-torch7.11"]
    assert xbuild("release", project, "--list", "--fetch").lines == own
    assert xbuild("release", project, "--list", "--cuda=13.1").lines == ["cp312-cu131-torch7.11"]
    assert not list(xbuild.cache.glob("tools/**/*.so"))


def test_the_parts_make_up_the_whole(xbuild, make_project, make_venv, tmp_path):
    pythons = [installs.BASE_PYTHON, str(installs.python("3.13"))]
    project = project_with(make_project, f"[tool.xbuild.release]\npython = {pythons!r}")
    whole = [Path(line) for line in xbuild("release", project, "--site", "site").lines]
    assert [path.name.split("-")[-1] for path in whole] == ["linux_x86_64.whl"] * 2 + ["1.tar.gz"]
    index = f"--index-url={(tmp_path / 'site/cpu').as_uri()}"
    assert make_venv(pythons[1]).install(index, "demo").run(backends.ANSWER) == "42"

    names = [*xbuild("release", project, "--list").lines, "sdist"]
    parts = [Path(*xbuild("release", project, "--only", name, "-o", "parts").lines) for name in names]
    assert [path.read_bytes() for path in parts] == [path.read_bytes() for path in whole]


def test_the_site_stays_out_of_the_sdist(xbuild, make_project):
    project = project_with(make_project, "")
    first, second = (Path(xbuild("release", "--site=site", cwd=project).lines[-1]).read_bytes() for _ in range(2))
    assert first == second


def test_a_grid_that_the_project_rules_out_is_not_listed(xbuild, make_project):
    project = project_with(make_project, "", 'requires-python = ">=3.12"\ndependencies = ["torch>=7.10.1"]')
    listing = ["release", project, "--list", "--cpu"]
    assert "the grid has 3.11" in xbuild(*listing, "--python=3.11", status=2).stderr
    assert "the grid has torch 7.9" in xbuild(*listing, "--python=3.12", "--torch=7.9", status=2).stderr
    assert xbuild(*listing, "--python=3.12", "--torch=7.10").lines == ["cp312-cpu-torch7.10"]


def test_a_part_needs_only_its_own_python(xbuild, make_project):
    project = project_with(make_project, '[tool.xbuild.release]\npython = ["3.11", "3.99"]\ncuda = "cpu"')
    report = xbuild("release", project, "--only=cp311-*", "--json").json
    assert ([it["variant"] for it in report["wheels"]], report["sdist"]) == (["cp311-cpu"], None)


def test_no_site_is_written_for_a_release_with_a_failure(xbuild, make_project, tmp_path):
    project = write_files(project_with(make_project, ""), {"src/value.c": "#error no\n"})
    xbuild("release", project, "--site=site", status=1)
    assert not (tmp_path / "site").exists()


def test_a_projects_own_backend_makes_a_release(xbuild, make_project):
    table = f"[tool.xbuild.release]\npython = {str(backends.python())!r}"
    built = xbuild("release", make_project(backends.setuptools_files() | {"pyproject.toml": table})).lines
    assert [Path(path).name for path in built] == ["demo-1.0-cp311-cp311-linux_x86_64.whl", "demo-1.0.tar.gz"]


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        ('cuda = ["gpu"]', [], "not a version of CUDA"),
        ('arch = ["sparc"]', [], "no tools for `sparc`"),
        ('torch = ["two"]', [], "not a release of torch"),
        ('manylinux = "2014"', [], "2_28"),
        ("python = [3.10]", [], "quotes"),
        ('skip = "cdua"', [], "cdua"),
        ('skip = "true"', [], "no variant"),
        ("", ["--only=cp27*"], "they are cp311-cpu"),
        ('torch = ["7.11.0", "7.11.1"]', ["--cpu"], "would give the same wheel"),
    ],
)
def test_bad_input_is_named(xbuild, make_project, table, flags, message):
    project = make_project(DEMO_FILES | {"pyproject.toml": f"{DEMO_MANIFEST}[tool.xbuild.release]\n{table}\n"})
    assert message in xbuild("release", project, "--list", *flags, status=2).stderr


def test_the_manuals_workflow_passes_actionlint(tmp_path):
    (workflow,) = re.findall(r"```yaml\n(.*?)```", (REPO / "docs/torch.md").read_text(), re.DOTALL)
    write_files(tmp_path, {"release.yml": workflow})
    programs = installs.conda("actionlint", ["actionlint", "shellcheck"]) / "bin"
    run(programs / "actionlint", f"-shellcheck={programs / 'shellcheck'}", tmp_path / "release.yml")
