"""`xbuild init` has the manifest follow the files that the description and the version came from."""

import pytest

from support import wheels
from support.conversions import convert, manifest
from support.projects import edit
from support.tiers import heavy

README = "".join(f"This is line {number} of the project's own README.\n" for number in range(30))
LONG_TEXT = "".join(f"This is line {number} of a text in setup.py.\n" for number in range(600))


def project_with(make_project, description="''", version="'1'", files=None):
    script = f"""
from setuptools import setup
readme = open("README.md").read()
setup(name="demo", version={version}, packages=["demo"], long_description={description})
"""
    return make_project({"setup.py": script, "README.md": README, "demo/__init__.py": "", **(files or {})})


def test_a_literal_description_is_kept_though_a_readme_was_opened(xbuild, make_project):
    project = project_with(make_project, "'Just this.'")
    assert convert(xbuild, project)[1] == []
    assert manifest(project)["project"]["readme"] == {"text": "Just this.", "content-type": "text/x-rst"}


def test_a_long_literal_description_gets_a_file(xbuild, make_project):
    project = project_with(make_project, repr(LONG_TEXT))
    assert convert(xbuild, project)[1] == []
    assert len((project / "pyproject.toml").read_text().splitlines()) < 20
    assert wheels.metadata(xbuild.wheel(project)).get_payload() == LONG_TEXT


def test_a_description_of_several_files_follows_them(xbuild, make_project):
    description = "readme + '\\nNews {{ x }}\\n' + open('NEWS').read()"
    project = project_with(make_project, description, files={"NEWS": "a\nb\nold\n"})
    assert convert(xbuild, project)[1] == []
    edit(project / "NEWS", "old", "new")
    assert wheels.metadata(xbuild.wheel(project)).get_payload() == README + "\nNews {{ x }}\na\nb\nnew\n"


@pytest.mark.heavy
def test_an_edited_readme_is_kept_with_a_note(xbuild, make_project):
    project = project_with(make_project, "readme.replace('line 0', 'release 1.5')", "'1.5'")
    (note,) = convert(xbuild, project)[1]
    assert note.startswith("stale: setup.py computed the long description from README.md")
    edit(project / "pyproject.toml", 'version = "1.5"', 'version = "1.6"')
    assert wheels.metadata(xbuild.wheel(project)).get_payload() == README.replace("line 0", "release 1.6")


@pytest.mark.parametrize(
    ("version", "path", "text"),
    [
        ("__import__('demo').__version__", "demo/__init__.py", "n = (2, 7)\n__version__ = '%d.%d' % n\n"),
        *heavy(
            ("'.'.join(open('v.h').read().split()[2::3])", "v.h", "#define V_MAJOR 2\n#define V_MINOR 7\n"),
            ("__import__('demo').VERSION_TEXT", "demo/__init__.py", "A, B = 2, 7\nVERSION_TEXT = f'{A}.{B}'\n"),
        ),
    ],
)
def test_a_computed_version_follows_its_file(xbuild, make_project, version, path, text):
    project = project_with(make_project, version=version, files={path: text})
    assert convert(xbuild, project)[1] == []
    edit(project / path, "7", "8")
    assert xbuild.wheel(project).name.startswith("demo-2.8-")
