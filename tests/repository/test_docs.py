"""The manual describes this product."""

import os
import re

import pytest

from support import REPO, projects
from support.commands import run
from support.projects import write_files

PAGES = [REPO / "README.md", *sorted(REPO.glob("docs/*.md"))]


def test_the_tutorial_works_as_written(xbuild, tmp_path, cuda13):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (REPO / "docs/tutorial.md").read_text(), re.DOTALL)
    project = write_files(tmp_path / "twice", {text.split()[1]: text for kind, text in blocks if kind != "sh"})
    script = "".join(text for kind, text in blocks if kind == "sh")
    env = xbuild.env | {"CUDA_HOME": cuda13, "TORCH_CUDA_ARCH_LIST": "8.0"}
    result = run("sh", "-ec", f'PATH="$0{os.pathsep}$PATH"\n{script}', xbuild.path.parent, cwd=project, env=env)
    assert "42" in result.lines
    assert "compile native/kernel.cu: native/kernel.cu changed" in result.stderr
    assert len(list(project.glob("wheelhouse/twice-1.0*manylinux*.whl"))) == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_every_command_and_flag_is_in_the_manual(xbuild):
    manual = "".join(page.read_text() for page in PAGES)
    commands = re.findall(r"^  ([a-z]+)  ", xbuild("--help").stdout, re.MULTILINE)
    assert {"detect", "configure", "build", "wheel", "repair"} < set(commands)
    for command in set(commands) - {"help"}:
        assert f"| `{command}" in (REPO / "docs/commands.md").read_text()
        flags = re.findall(r"^ +(?:-\w, )?(--[\w-]+)", xbuild(command, "--help").stdout, re.MULTILINE)
        assert [flag for flag in flags if flag not in manual] == [], command


def test_each_fixtures_manifest_is_shown_as_it_is():
    page = (REPO / "docs/how-to.md").read_text()
    shown = dict(re.findall(r"\(\.\./fixtures/(\w+)/pyproject\.toml\):\n\n```toml\n(.*?)```", page, re.DOTALL))
    assert shown == {path.parent.name: path.read_text() for path in projects.FIXTURES.glob("*/pyproject.toml")}


def test_the_traced_build_names_code_that_exists():
    links = re.findall(r"\[`(\w+)`\]\(\.\./(src/[^)]+)\)", (REPO / "docs/build-trace.md").read_text())
    assert len(links) > 20
    for name, path in links:
        assert re.search(rf"\b(fn|struct|enum|trait) {name}\b", (REPO / path).read_text()), f"{name} in {path}"
