"""A mistake in a project is named, with its place and a remedy, and leaves no wheel."""

import pytest

from support import calc
from support.projects import DEMO_MANIFEST

LIBRARY = '[[tool.xbuild.library]]\nname = "{}"\nkind = "static"\nsources = ["native/left.c"]\nuses = ["{}"]\n'
COPY = '[[tool.xbuild.files]]\nfrom = "other/__init__.py"\ndest = "calc"'


def test_an_error_shows_its_line_and_remedy_and_leaves_nothing(xbuild, make_project):
    manifest = DEMO_MANIFEST + '\n[[tool.xbuild.extension]]\nname = "demo._core"\nif.cuda.sorces = ["k.cu"]\n'
    project = make_project({"pyproject.toml": manifest})
    result = xbuild("wheel", project, status=2)
    assert result.stdout == ""
    assert result.stderr.splitlines() == [
        "error: unknown key `sorces` in the extension table",
        f" --> {project}/pyproject.toml:7:9",
        "  |",
        '7 | if.cuda.sorces = ["k.cu"]',
        "  |         ^^^^^^",
        "hint: did you mean `sources`?",
    ]
    assert [path.name for path in project.iterdir()] == ["pyproject.toml"]


@pytest.mark.parametrize(
    ("manifest", "files", "status", "expected"),
    [
        ("", {"native/module.c": "int x;"}, 1, ["does not export PyInit__core", "pyproject.toml:"]),
        ("", {"native/left.c": "int left(void) { return oops; }"}, 1, ["native/left.c:1:25: error", "\n  $ /"]),
        ('libraries = ["absent"]', {}, 1, ["cannot find -labsent", "\n  $ /"]),
        ('uses = ["absent"]', {}, 1, ["absent", 'uses = ["absent"]', "hint:"]),
        ('uses = ["cublas"]', {}, 2, ["`cublas` is a CUDA library, and CUDA is off"]),
        ('uses = ["a"]\n' + LIBRARY.format("a", "b") + LIBRARY.format("b", "a"), {}, 2, ["a uses b uses a"]),
        (COPY, {"other/__init__.py": "differs"}, 2, ["two different files", "calc/__init__.py and", "other/"]),
    ],
)
def test_a_mistake_is_named_and_leaves_no_wheel(xbuild, tmp_path, manifest, files, status, expected):
    project = calc.create(tmp_path / "calc", files, manifest)
    result = xbuild("wheel", project, "--cpu", status=status)
    assert [text for text in expected if text not in result.stderr] == [], result.stderr
    assert result.stdout == ""
    assert not list(project.glob("dist/*"))
