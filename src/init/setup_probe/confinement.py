"""Keeps the project's Python code from changing the user's files. The programs that it starts are not seen."""

from __future__ import annotations

import os
import sys
from typing import Any

from .callers import Callers
from .reads import Reads
from .request import Request
from .watch import ActionRefused

# For each audit event that changes an entry of a directory, the indices of its paths and of their `dir_fd`.
ENTRY_EVENTS = {
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.mkdir": [(0, 2)],
    "os.rename": [(0, 2), (1, 3)],
    "os.link": [(1, 3)],
    "os.symlink": [(1, 2)],
}


class Confinement:
    """Is in force from its creation on."""

    def __init__(self, request: Request, callers: Callers, reads: Reads) -> None:
        self.callers = callers
        self.reads = reads
        self.scratch = os.path.realpath(request.scratch) + os.sep
        self.checkout = request.checkout + os.sep
        self.stays_in_copy = request.stays_in_copy
        self.refusal: ActionRefused | None = None
        sys.addaudithook(self.audit)

    def audit(self, event: str, args: tuple[Any, ...]) -> None:
        """The hook for `sys.addaudithook`."""
        if event == "open" and not isinstance(args[0], int) and args[2] & (os.O_WRONLY | os.O_RDWR):
            self.check(os.fsdecode(args[0]), os.path.realpath(os.fsdecode(args[0])))
        elif event == "shutil.rmtree":
            self.check_entry(os.fsdecode(args[0]))
        for path, dir_fd in ENTRY_EVENTS.get(event, []):
            if args[dir_fd] in (None, -1) and not (event == "os.mkdir" and os.path.lexists(args[path])):
                self.check_entry(os.fsdecode(args[path]))

    def check_entry(self, path: str) -> None:
        """Removing or replacing a link leaves its target alone."""
        directory, name = os.path.split(path)
        self.check(path, os.path.normpath(os.path.join(os.path.realpath(directory), name)))

    def check(self, path: str, real: str) -> None:
        if real.startswith((self.scratch, "/dev/", "/proc/")):
            return
        if os.path.abspath(path).startswith(self.scratch):
            self.refuse(f"would change {real} through a link: put a copy in the link's place while `init` runs")
        # What a library keeps in its cache is its own business.
        if self.callers.frame():
            if real.startswith(self.checkout):
                self.refuse(f"would change {real} by its absolute path: make that relative to setup.py")
            if self.stays_in_copy:
                self.refuse(f"would change {real}")
            self.reads.leaves_copy = True

    def refuse(self, action: str) -> None:
        self.refusal = ActionRefused(action)
        raise self.refusal

    def raise_any_refusal(self) -> None:
        """A run that went on after a refusal has no answer either. The comparison would make the change for real."""
        if self.refusal:
            raise self.refusal
