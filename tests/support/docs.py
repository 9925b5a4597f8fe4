"""Examples from the manual, so that tests run them as they are written."""

import re

from . import REPO


def recipe(heading):
    """The first code block under a heading of docs/releasing.md."""
    section = (REPO / "docs/releasing.md").read_text().partition(f"## {heading}\n")[2]
    return re.search(r"```\w+\n(.*?)```", section, re.DOTALL)[1]
