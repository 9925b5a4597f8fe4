"""Examples from the manual, so that tests run them as they are written."""

import re

from . import REPO


def code_blocks(page, heading):
    """The code blocks under a second-level heading of a page in docs/."""
    section = (REPO / "docs" / page).read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)


def recipe(heading):
    """The first code block under a heading of docs/releasing.md."""
    section = (REPO / "docs/releasing.md").read_text().partition(f"## {heading}\n")[2]
    return re.search(r"```\w+\n(.*?)```", section, re.DOTALL)[1]
