"""Reaches setup() through a backend that lies in the project, which may add extensions on its way there."""

from __future__ import annotations

import importlib
import tempfile
from pathlib import Path
from typing import Any

from .report import Report


def build_wheel(name: str, scratch: Path, report: Report) -> None:
    """Starts a build by the backend `name`, which the intercepted setup() ends."""
    module, _, attributes = name.partition(":")
    backend: Any = importlib.import_module(module)
    for attribute in filter(None, attributes.split(".")):
        backend = getattr(backend, attribute)

    requirements = added_requirements(backend)
    report.wanted_requirements += requirements
    report.requires += requirements
    backend.build_wheel(tempfile.mkdtemp(dir=scratch), None, None)
    raise RuntimeError("the project's own backend made a wheel without setuptools; `xbuild wheel` builds it as it is")


def added_requirements(backend: Any) -> list[str]:
    """What the backend needs beyond [build-system].requires."""
    # setuptools would run the script for its own answer.
    build_meta: Any = importlib.import_module("setuptools.build_meta")
    build_meta._BuildMetaBackend._get_build_requires = lambda *_args, **_keywords: []
    hook = getattr(backend, "get_requires_for_build_wheel", None)
    return list(hook(None)) if hook else []
