"""What the manifest's paths and globs match, and what is said of a broken link."""

import re

import pytest

from support import wheels
from support.odd_projects import OddProject, table
from support.projects import DEMO_MANIFEST


def test_globs_pass_over_the_build_directory_hidden_files_and_link_loops(xbuild, make_project):
    manifest = DEMO_MANIFEST + '[[tool.xbuild.files]]\nfrom = "**/*.txt"\ndest = "demo"\n'
    files = ["a.txt", "sub/b.txt", ".hidden/c.txt", "sub/.#b.txt", "dist/d.txt", "build/xbuild/e.txt", "out/f.txt"]
    project = make_project({"pyproject.toml": manifest} | dict.fromkeys(files, ""), "a[1]*")
    (project / "sub/up").symlink_to("..")
    (project / "sub/self").symlink_to("self")
    (project / "gone").symlink_to("nowhere")
    assert wheels.payload(xbuild.wheel(project)) == ["demo/a.txt", "demo/out/f.txt", "demo/sub/b.txt"]
    (project / "gone.txt").symlink_to("nowhere")
    assert "gone.txt" in xbuild("wheel", project, status=1).stderr


def test_a_dangling_link_among_the_sources_is_named(xbuild, copy_fixture):
    project = copy_fixture("saxpy")
    (project / "native/lost.cc").symlink_to("nowhere.cc")
    error = xbuild("configure", project, "--cpu", status=2).stderr
    assert "native/lost.cc is a symbolic link that leads nowhere" in error and "native/*.cc" in error


@pytest.mark.parametrize("target", ["nowhere", "link.c"], ids=["dangling", "loop"])
@pytest.mark.parametrize(
    "tables",
    [
        table("library", name="a", kind="shared", dest="demo", sources=["data/*.c"]),
        table("files", **{"from": "data", "dest": "demo"}),
        table("files", **{"from": "data/*", "dest": "demo"}),
        '[tool.xbuild]\npackages = ["data"]\n',
    ],
    ids=["sources", "directory", "glob", "package"],
)
def test_a_broken_link_is_named_with_its_cause(xbuild, tables, target):
    demo = OddProject(xbuild, tables, {"data/a.c": "int a;"})
    (demo.root / "data/link.c").symlink_to(target)
    result = xbuild("wheel", demo.root, status=None)
    assert result.returncode in (1, 2) and "data/link.c" in result.stderr
    assert re.search("symbolic link|No such file", result.stderr)
    assert not list(demo.root.glob("dist/*"))
