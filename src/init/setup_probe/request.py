"""What one run of the probe is asked to do."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Request:
    """As `Request` in init/survey/answer.rs. A part of the disguise that is None is left as this machine has it."""

    scratch: Path
    """A directory for this run alone. It holds the request and the copy of the project, and gets the result."""
    checkout: str
    """The user's own project, where not even bytecode may be written."""
    backend: str | None
    backend_path: list[str]
    is_offline: bool
    stays_in_copy: bool
    """Whether the project may not change any file outside the copy."""
    time_limit: int
    """The seconds after which the run ends. 0 is no limit."""

    os: str | None
    arch: str | None
    python_minor: int | None
    cuda: str | None
    """"off", or the version of a stand-in toolkit."""
    variables: dict[str, str]
    """The variables that the project finds set."""
    marked_variables: list[str]
    """The variables that it finds set to a marker."""
    marks_outputs: bool
    """Whether programs such as pg_config print markers in place of their flags and paths."""
    doubt: str | None
    """Which of the machine's answers to falsify, as `Doubt` in init/survey/answer.rs."""
    doubted_line: str | None
    """The one import that the doubt is about, as `Reads` spells it."""
    twinned: list[str]
    """The patterns whose files get `twins`."""
    build_requirements: list[str]
    """The names in [build-system].requires."""
    raised_version: dict[str, Any] | None
    """The arguments of `raised_version.raise_version`."""

    @classmethod
    def read(cls, scratch: Path) -> Request:
        return cls(scratch=scratch, **json.loads((scratch / "request.json").read_text("utf-8")))
