"""Versions from git, held to those of setuptools-scm on the same repositories."""

import re

import pytest
from packaging.version import Version

from support import installs, pins
from support.commands import run
from support.projects import commit_all, git, write_files

MANIFEST = '[project]\nname = "demo"\ndynamic = ["version"]\n[tool.xbuild.version]\ngit = true\n'
ARCHIVAL = {
    ".gitattributes": ".git_archival.txt export-subst\n",
    ".git_archival.txt": """
        node: $Format:%H$
        node-date: $Format:%cI$
        describe-name: $Format:%(describe:tags=true,match=*[0-9]*)$
    """,
}


def repository(root, history, directory=".", keys=""):
    """Each word of `history` is a tag, `@tag` for an annotated one, `+` for a commit or `*` for an edit."""
    project = write_files(root / directory, {"pyproject.toml": MANIFEST + keys, "demo.py": ""})
    commit_all(write_files(root, ARCHIVAL))
    for word in history.split():
        if word == "+":
            git(root, "commit", "--allow-empty", "--message=More")
        elif word == "*":
            (project / "demo.py").write_text("pass\n")
        elif word.startswith("@"):
            git(root, "tag", "--annotate", "--message=Release", word[1:])
        else:
            git(root, "tag", word)
    return project


def ours(xbuild, project):
    (path,) = xbuild("sdist", project, "--out", xbuild.cwd / "out").lines
    return re.fullmatch(r".*demo-(.+)\.tar\.gz", path)[1]


def theirs(root, **options):
    python = installs.venv("setuptools-scm", [pins.SETUPTOOLS_SCM]) / "bin/python"
    code = f"import setuptools_scm; print(setuptools_scm.get_version(**{options}))"
    return run(python, "-c", code, cwd=root).stdout.strip()


@pytest.mark.parametrize(
    "history",
    [
        "v1.2.3",
        "1.2.3 + + +",
        "@v1.2.3 + @v1.3.0 +",
        "v1.2.3 *",
        "v1.2.3 + *",
        "v2.0.0rc1 +",
        "v2.0.0-beta.2",
        "v2.0.0.post1 +",
        "v2.0.0.dev0 + +",
        "demo-1.2.3 +",
        "v1.2.3 + nightly",
        "v1 @v1.2.3",
        "v1.2.3+vendor",
    ],
)
def test_a_checkout_has_the_version_that_setuptools_scm_gives(xbuild, tmp_path, history):
    project = repository(tmp_path / "repo", history)
    assert ours(xbuild, project) == re.sub(r"\.d\d{8}$", ".dirty", theirs(project))


@pytest.mark.parametrize("history", ["v1.2.3", "@v1.2.3 + +"])
def test_so_has_an_archive_even_inside_another_repository(xbuild, tmp_path, history):
    project = repository(tmp_path / "repo", history)
    git(project, "archive", "--prefix=demo/", "--output", tmp_path / "demo.tar", "HEAD")
    run("tar", "xf", "demo.tar", cwd=tmp_path)
    assert ours(xbuild, tmp_path / "demo") == ours(xbuild, project)
    assert Version(ours(xbuild, project)).public == Version(theirs(tmp_path / "demo")).public

    other = repository(tmp_path / "other", "v9.0")
    assert ours(xbuild, (tmp_path / "demo").rename(other / "demo")) == ours(xbuild, project)


@pytest.mark.parametrize(
    ("directory", "prefix", "keys"),
    [(".", "demo-v", ""), ("python", "demo-v", ""), ("python", "python/v", ""), ("a", "x2-", 'tag-prefix = "x2-"')],
)
def test_a_siblings_tags_do_not_count(xbuild, tmp_path, directory, prefix, keys):
    project = repository(tmp_path / "repo", f"{prefix}1.2.0 + other-v7.0 +", directory, keys)
    describe = f"git describe --dirty --tags --long --abbrev=40 --match {prefix}*"
    expected = theirs(tmp_path / "repo", git_describe_command=describe, tag_regex=f"^{prefix}(?P<version>.+)$")
    assert ours(xbuild, project) == expected and expected.startswith("1.2.1.dev2+g")


def test_after_a_short_tag_the_next_version_is_a_patch_release(xbuild, tmp_path):
    project = repository(tmp_path / "repo", "v1.2 +")
    assert ours(xbuild, project) == theirs(project).replace("1.3.dev1", "1.2.1.dev1")


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ("v1.2.3 @v1", "1.2.3"),
        ("v1 v1.2 v1.2.3", "1.2.3"),
        ("@v2.0.0rc1 v2.0.0", "2.0.0"),
        ("v1.9.0 v1.10.0", "1.10.0"),
        ("v1.2.3 + v1", "1.2.4.dev1"),
        ("v1.0.0 + v2.1.0-cuda-12.4", "1.0.1.dev1"),
        ("v1.0.0 + v1_2_3", "1.0.1.dev1"),
        ("v1.0.0 + build-77", "1.0.1.dev1"),
    ],
)
def test_the_highest_true_version_counts(xbuild, tmp_path, history, expected):
    assert Version(ours(xbuild, repository(tmp_path / "repo", history))).public == expected


@pytest.mark.parametrize(("directory", "tag"), [(".", "v2.1.0-cuda-12.4"), (".", "v1_2_3"), ("python", "other-v7.0")])
def test_with_only_other_tags_there_is_no_version(xbuild, tmp_path, directory, tag):
    errors = xbuild("sdist", repository(tmp_path / "repo", tag, directory), status=2).stderr
    assert tag in errors and "tag-prefix" in errors


def test_a_lone_project_may_have_tags_of_another_name(xbuild, tmp_path):
    result = xbuild("sdist", repository(tmp_path / "repo", "former-1.2"))
    assert result.lines[0].endswith("demo-1.2.tar.gz") and "tag-prefix" in result.stderr


def test_a_repository_that_only_surrounds_the_project_is_not_asked(xbuild, tmp_path):
    other = repository(tmp_path / "other", "v9.0")
    project = write_files(other / "build/demo", {"pyproject.toml": MANIFEST, "demo.py": ""})
    assert "git tracks none of its files" in xbuild("sdist", project, status=2).stderr
    write_files(project, {"pyproject.toml": MANIFEST + 'default = "0.1"\n'})
    assert ours(xbuild, project) == "0.1"
