"""Runs in the project's directory. Its argument is a scratch directory, where it writes result.json."""

from __future__ import annotations

import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any

from . import extensions, intercept, members, metadata, versions
from .report import Report
from .watch import Watch, branch_notes


def describe(scratch: Path) -> dict[str, Any]:
    report = Report(Path.cwd().resolve())
    watch = Watch(report)
    call = intercept.run_setup_script(report.root)
    texts = watch.texts_read()
    metadata.describe(call, texts, report)
    watch.restrict()
    members.describe(call, scratch, report)
    versions.describe(call, texts, report)
    extensions.describe(call, scratch, report)
    intercept.note_leftovers(call, report)
    report.notes += watch.notes() + branch_notes(report.root / "setup.py")
    return report.as_json()


def main() -> None:
    scratch = Path(sys.argv[1])
    sys.path[0] = os.getcwd()
    try:
        result = describe(scratch)
    except (Exception, SystemExit) as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if os.path.dirname(frame.filename) != os.path.dirname(__file__) and "runpy" not in frame.filename
        ]
        lines = traceback.format_list(frames[:1] + frames[1:][-2:]) + traceback.format_exception_only(
            type(error), error
        )
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        result = {"failure": {"traceback": "".join(lines).rstrip(), "missing_module": missing}}
    # Text that is not Unicode must not stop the rest from being read.
    (scratch / "result.json").write_text(json.dumps(result, ensure_ascii=False), "utf-8", "replace")


main()
