"""Notes the macros whose value came from the calendar or from a file, and which no second run would show to change."""

from __future__ import annotations

import time

from .programs import all_defines
from .report import Report, Severity
from .versions import read

DATE_FORMATS = ("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%Y.%m.%d", "%b %d %Y", "%b %e %Y", "%d %b %Y")


def add_notes(texts: dict[str, str], report: Report) -> None:
    """`texts` holds the files that setup.py read."""
    script = read(report.root / "setup.py")
    dates = {time.strftime(form, today) for form in DATE_FORMATS for today in (time.localtime(), time.gmtime())}
    files = {text.strip(): path for path, text in texts.items()}
    for defines in all_defines(report):
        for name, spelled in defines.items():
            value = str(spelled).strip('"')
            if not value or report.project["version"] in value:
                continue
            if any(date in value and date not in script for date in dates):
                report.note(Severity.STALE, f"the macro {name} holds today's date, at which it is now fixed")
            elif value in files:
                expression = f"{{{{ read('{files[value]}') | trim }}}}"
                report.note(
                    Severity.STALE,
                    f"the macro {name} is fixed at the text of {files[value]}; `{expression}` follows it",
                )
