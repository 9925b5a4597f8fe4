import re

from support import REPO, projects


def test_each_fixtures_manifest_is_shown_as_it_is():
    page = (REPO / "docs/how-to.md").read_text()
    shown = dict(re.findall(r"\(\.\./fixtures/(\w+)/pyproject\.toml\):\n\n```toml\n(.*?)```", page, re.DOTALL))
    assert shown == {path.parent.name: path.read_text() for path in projects.FIXTURES.glob("*/pyproject.toml")}
