"""The entry point. It runs in a copy of the project, and answers request.json with result.json in a given directory."""

from __future__ import annotations

import importlib.machinery
import json
import os
import signal
import sys
import traceback
from pathlib import Path
from typing import Any

from . import fixed_values, intercept
from .conversion import Conversion
from .disguise import Disguise
from .markers import MarkerLost
from .report import Report
from .request import Request
from .watch import ActionRefused


def describe(request: Request, disguise: Disguise, report: Report) -> dict[str, Any]:
    """The manifest and notes for the project."""
    conversion = Conversion(report)
    call = intercept.run_setup_script(report, request, disguise.patches())
    disguise.adjust(call.distribution)
    texts = disguise.watch.texts_read()

    # The next step runs the project's own commands, which must not start a real build.
    disguise.watch.restrict()
    stopped_build = conversion.describe(call, texts)

    intercept.note_unconverted(call, report)
    disguise.finish()
    fixed_values.add_notes(texts, report)
    return {**report.as_json(), "stopped_build": stopped_build}


def describe_failure(error: BaseException) -> dict[str, Any]:
    """A short traceback, without the probe's own frames, and the name of any module that was missing."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if os.path.dirname(frame.filename) != os.path.dirname(__file__) and "runpy" not in frame.filename
    ]
    first_and_last_two = frames[:1] + frames[1:][-2:]
    lines = traceback.format_list(first_and_last_two) + traceback.format_exception_only(type(error), error)
    if isinstance(error, (ActionRefused, MarkerLost)):
        lines[-1] = f"it {error}"
    missing_module = error.name if isinstance(error, ModuleNotFoundError) else None
    return {"traceback": "".join(lines).rstrip(), "missing_module": missing_module}


def write_no_bytecode_below(directories: list[str]) -> None:
    """Bytecode elsewhere spares each run compiling setuptools anew."""
    loader = importlib.machinery.SourceFileLoader
    write = loader.set_data

    def set_data(self: Any, path: str, *args: Any, **keywords: Any) -> None:
        names = (os.path.abspath(path), os.path.realpath(path))
        if not any(name.startswith(directory + os.sep) for name in names for directory in directories):
            write(self, path, *args, **keywords)

    loader.set_data = set_data  # type: ignore[method-assign]
    sys.dont_write_bytecode = False


def main() -> None:
    request = Request.read(Path(sys.argv[2]))
    write_no_bytecode_below([request.checkout, str(request.scratch)])
    signal.alarm(request.time_limit)
    report = Report(Path.cwd().resolve(), Path(request.checkout))
    disguise = Disguise(request, report)
    try:
        result = describe(request, disguise, report)
    except (Exception, SystemExit, ActionRefused) as error:
        result = {"failure": describe_failure(error)}
    result["wanted_requirements"] = report.wanted_requirements
    result["reads"] = disguise.reads_as_json()
    # Text that is not Unicode must not stop the rest from being read.
    (request.scratch / "result.json").write_text(json.dumps(result, ensure_ascii=False), "utf-8", "replace")
    # Unloading a framework takes long, and what the script has registered for its exit is not wanted.
    sys.stdout.flush()
    os._exit(0)


main()
