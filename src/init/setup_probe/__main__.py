"""The entry point. It runs in the project's directory, and writes result.json into the directory that it is given."""

from __future__ import annotations

import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any

from . import extensions, intercept, members, metadata, versions
from .report import Report, Severity
from .watch import Watch, branch_notes


def describe(scratch: Path) -> dict[str, Any]:
    """The manifest and notes for the project. The order matters: later steps use the packages that `members` finds."""
    report = Report(Path.cwd().resolve())
    watch = Watch(report)
    call = intercept.run_setup_script(report.root)
    texts = watch.texts_read()
    metadata.describe(call, texts, report)

    # The next steps run the project's own commands, which must not start a real build.
    watch.restrict()
    members.describe(call, scratch, report)
    versions.describe(call, texts, report)
    extensions.describe(call, scratch, report)

    intercept.note_unconverted(call, report)
    for text in watch.notes() + branch_notes(report.root / "setup.py"):
        report.note(Severity.CHECK, text)
    return report.as_json()


def describe_failure(error: BaseException) -> dict[str, Any]:
    """A short traceback, without the probe's own frames, and the name of any module that was missing."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if os.path.dirname(frame.filename) != os.path.dirname(__file__) and "runpy" not in frame.filename
    ]
    first_and_last_two = frames[:1] + frames[1:][-2:]
    lines = traceback.format_list(first_and_last_two) + traceback.format_exception_only(type(error), error)
    missing_module = error.name if isinstance(error, ModuleNotFoundError) else None
    return {"traceback": "".join(lines).rstrip(), "missing_module": missing_module}


def main() -> None:
    scratch = Path(sys.argv[1])
    # setup.py expects to import from its own directory.
    sys.path[0] = os.getcwd()
    try:
        result = describe(scratch)
    except (Exception, SystemExit) as error:
        result = {"failure": describe_failure(error)}
    # Text that is not Unicode must not stop the rest from being read.
    (scratch / "result.json").write_text(json.dumps(result, ensure_ascii=False), "utf-8", "replace")


main()
