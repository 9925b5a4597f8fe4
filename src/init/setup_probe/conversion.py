"""Turns one run of a setuptools script into a manifest."""

from __future__ import annotations

from . import build_command, cython, extensions, members, metadata, versions
from .changes import Changes
from .generated import Generated
from .intercept import SetupCall
from .recorder import Recorder
from .report import Report


class Conversion:
    """Must be made before the script runs, in a copy of the project that may be changed."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.recorder = Recorder()
        self.changes = Changes(report)
        self.old_output = cython.OldOutput(list(self.changes.original), report)

    def describe(self, call: SetupCall, texts: dict[str, str]) -> str | None:
        """Fills in the report. `texts` holds the files that the script read.

        This runs the project's commands, and returns why they did not reach their end, if they did not.
        """
        report = self.report
        generated = Generated(self.changes, report)
        metadata.describe(call, texts, report)
        version_module = versions.describe(call, texts, generated, report)
        build = build_command.run(call.distribution, self.recorder, report)
        self.old_output.restore()
        members.describe(call, build, version_module, generated, report)
        extensions.describe(call, build, generated, report)
        generated.protos.finish()
        return next(iter(build.failures.values()), None)
