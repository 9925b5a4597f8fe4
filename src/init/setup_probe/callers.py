"""Tells whether the project's own code is calling. Only it gets to see a disguise: setuptools must go on working."""

from __future__ import annotations

import functools
import os
import sys
from types import FrameType, ModuleType
from typing import Any, Callable, Iterator

from .report import Report

PROBE_DIRECTORY = os.path.dirname(__file__)
# The modules through which the project reads a variable, looks for a file or starts a program.
CARRIERS = ("os", "posixpath", "genericpath", "pathlib", "shutil", "glob", "subprocess", "collections")
# Those ask about the machine for their own ends, but these do so for the project.
CARRIERS_OF_MACHINE_FACTS = ("packaging", "multiprocessing")
# The probe's functions that stand between the project and a carrier.
WRAPPERS = ("get_with_default", "disguised")


class WatchedModuleType(type):
    """Passes for `ModuleType`, which importlib and others spell `type(sys)`."""

    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        is_subclass = "is_watched" not in vars(cls)
        return super().__call__(*args, **keywords) if is_subclass else ModuleType(*args, **keywords)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, ModuleType)


class Callers:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.project_file = functools.lru_cache(maxsize=None)(self.relative_to_project)

    def relative_to_project(self, file: str) -> str | None:
        is_inside = not file.startswith("<") and os.path.abspath(file).startswith(str(self.report.root))
        return self.report.relative(file) if is_inside else None

    def frame(self, carriers: tuple[str, ...] = CARRIERS) -> FrameType | None:
        """The project's frame that is calling the probe, unless some other package is."""
        for frame in frames_above_hook():
            # A script that reads a module and passes it to exec() gives it no file.
            is_executed_text = frame.f_code.co_filename == "<string>" and self.is_project(frame.f_back)
            if is_executed_text:
                return frame.f_back
            if self.is_project(frame):
                return frame
            if package_of(frame) not in carriers and not (is_probe(frame) and frame.f_code.co_name in WRAPPERS):
                break
        return None

    def is_project(self, frame: FrameType | None) -> bool:
        return frame is not None and self.project_file(frame.f_code.co_filename) is not None

    def line(self) -> str | None:
        """The place of `frame()`, as in `setup.py:12`."""
        frame = self.frame()
        return self.place_of(frame) if frame else None

    def line_behind_libraries(self) -> str | None:
        """The project's line that has led here, through any library. An import does not count."""
        for frame in frames_above_hook():
            if self.is_project(frame):
                return self.place_of(frame)
            if "importlib" in frame.f_code.co_filename:
                break
        return None

    def place_of(self, frame: FrameType) -> str:
        return f"{self.project_file(frame.f_code.co_filename)}:{frame.f_lineno}"

    def disguise_function(self, module: Any, name: str, answer: Callable[..., Any]) -> None:
        """When the project calls this function, it gets `answer(real_result, *arguments)`."""
        real = getattr(module, name)

        def disguised(*args: Any, **keywords: Any) -> Any:
            result = real(*args, **keywords)
            caller = sys._getframe(1)
            is_for_probe = is_probe(caller) and caller.f_code.co_name not in WRAPPERS
            return answer(result, *args) if not is_for_probe and self.frame(CARRIERS_OF_MACHINE_FACTS) else result

        setattr(module, name, disguised)

    def disguise_attribute(self, module: Any, name: str, answer: Callable[[Any], Any]) -> None:
        """When the project reads this attribute of a module, it gets `answer(real_value)`."""
        members = {name: self.disguised_property(name, answer), "is_watched": True}
        module.__class__ = WatchedModuleType("module", (type(module),), members)

    def disguised_property(self, name: str, answer: Callable[[Any], Any]) -> property:
        def read(owner: object) -> Any:
            if name not in vars(owner):
                raise AttributeError(name)
            value = vars(owner)[name]
            return answer(value) if self.frame(CARRIERS_OF_MACHINE_FACTS) else value

        return property(read, lambda owner, value: vars(owner).__setitem__(name, value))


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_probe(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(PROBE_DIRECTORY)


def frames_above_hook() -> Iterator[FrameType]:
    """The frames from the caller of the probe's hook upwards."""
    frame: FrameType | None = sys._getframe(1)
    while frame and is_probe(frame):
        frame = frame.f_back
    while frame:
        yield frame
        frame = frame.f_back
