"""`[tool.xbuild.prebuilt]`: a published wheel in place of a build from the sdist.

`site` lists the wheels of the sdist's version, through `network`. `machine` describes where the wheel will run, and
`choose` picks the one that fits. This file keeps the metadata hook and the wheel hook in agreement.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any, Callable

from .._settings import ConfigSettings, flags_for, wants_prebuilt
from . import machine
from .choose import CudaSetting, choose, unresolved_requirements
from .errors import Unavailable
from .network import Client, without_password
from .site import PublishedWheel, Site

# The flags that leave a wheel's content alone. Any other one, but for the choice of CUDA, asks for a build.
_HARMLESS_FLAGS = [
    "--build-dir",
    "--color",
    "--explain",
    "--fetch",
    "--jobs",
    "--keep-going",
    "--launcher",
    "--no-check",
    "--no-dist-name",
    "--no-local-version",
    "--quiet",
    "--timings",
    "--verbose",
]


class Prebuilt:
    """The look-up for the sdist in the current directory. `xbuild` runs that program, and returns its output."""

    def __init__(self, config_settings: ConfigSettings | None, xbuild: Callable[[list[str]], str]) -> None:
        self._xbuild = xbuild
        self._flags = flags_for(config_settings)
        is_wanted = wants_prebuilt(config_settings) and os.path.isfile("PKG-INFO")
        self._sdist: dict[str, Any] = (is_wanted and json.loads(xbuild(["__prebuilt", "describe"]))) or {}
        build_dir = dict(flag.partition("=")[::2] for flag in self._flags).get("--build-dir", "build/xbuild")
        self._directory = Path(build_dir, "prebuilt").absolute()
        # Hooks run in separate processes, so the metadata hook leaves its answer in a file.
        self._answer_file = self._directory / "answer.json"
        self._wheels = self._directory / "wheel"

    def for_metadata(self) -> Path | None:
        """The wheel whose metadata the frontend is to get. It is fetched whole, so that the wheel hook cannot fail."""
        if not self._sdist:
            return None
        with contextlib.suppress(OSError):
            self._answer_file.unlink()
        chosen, wheel = self._look_up(known_requirements=None)
        if chosen and wheel:
            self._answer_file.write_text(json.dumps({"sha256": chosen.sha256, "requires": chosen.requires}))
        return wheel

    def for_wheel(self, out: str, has_prepared_metadata: bool) -> str | None:
        """Puts the wheel into `out`, and returns its name. `None` means that it has to be built."""
        if not self._sdist:
            return None
        if has_prepared_metadata and not self._answer():
            return None
        wheel = self._kept_wheel() if has_prepared_metadata else None
        if not wheel:
            # uv resolves from the sdist's own metadata if that is static, and else from the hook's in an earlier run.
            _, wheel = self._look_up([*self._sdist["requires"], *self._answer().get("requires", [])])
        if not wheel:
            return None
        os.makedirs(out, exist_ok=True)
        shutil.move(str(wheel), os.path.join(out, wheel.name))
        return wheel.name

    def _answer(self) -> dict[str, Any]:
        return dict(json.loads(self._answer_file.read_text())) if self._answer_file.exists() else {}

    def _kept_wheel(self) -> Path | None:
        return next(self._wheels.glob("*.whl"), None)

    def _look_up(self, known_requirements: list[str] | None) -> tuple[PublishedWheel | None, Path | None]:
        """`known_requirements` are those that the frontend has resolved, or `None` if it has yet to."""
        release = f"{self._sdist['name']} {self._sdist['version']}"
        try:
            cuda = self._cuda_setting()
            self._check_build_is_standard()
            site = Site(self._sdist["index"], Client())
            published = site.wheels(self._sdist["name"], self._sdist["version"])
            chosen, reason = choose(published, self._sdist, cuda, machine.Machine())
            if known_requirements is not None:
                _check_requirements(chosen, known_requirements, site, self._sdist["name"])
            wheel = self._fetch(site, chosen)
        except (Unavailable, OSError) as why:
            self._note(f"compiling {release}, as no prebuilt wheel can be used: {why}")
            return None, None
        self._note(f"using the prebuilt {chosen.filename} from {without_password(site.address)}\n{reason}")
        return chosen, wheel

    def _cuda_setting(self) -> CudaSetting:
        setting = CudaSetting()
        for flag in self._flags:
            name, _, value = flag.partition("=")
            if name == "--cpu":
                setting = CudaSetting(is_on=False)
            elif name == "--cuda" and all(part.isdigit() for part in value.split(".") if value):
                setting = CudaSetting(is_on=True, version=machine.numbers(value)[:2])
            elif name not in _HARMLESS_FLAGS:
                raise Unavailable(f"the setting `{flag[2:]}` asks for a build")
        return setting

    def _check_build_is_standard(self) -> None:
        if changed := self._sdist["changed_file"]:
            raise Unavailable(f"{changed} is not as the sdist has it")
        if variables := self._sdist["variables"]:
            raise Unavailable(f"the variable {variables[0]} is set, and changes what is built")
        if "tensorflow" in self._sdist["uses"]:
            raise Unavailable("a wheel does not say which TensorFlow it is for")

    def _fetch(self, site: Site, chosen: PublishedWheel) -> Path:
        """The wheel under the sdist's version, as pip discards one with a label."""
        kept = self._kept_wheel()
        if kept and self._answer().get("sha256") == chosen.sha256:
            return kept
        shutil.rmtree(self._wheels, ignore_errors=True)
        self._wheels.mkdir(parents=True)
        download = self._directory / chosen.filename
        try:
            site.download(chosen, download)
            adopt = ["__prebuilt", "adopt", str(download), self._sdist["version"], str(self._wheels)]
            return Path(self._xbuild(adopt))
        finally:
            download.unlink(missing_ok=True)

    def _note(self, text: str) -> None:
        if "--quiet" not in self._flags:
            print("note: " + text.strip().replace("\n", "\n      "), file=sys.stderr, flush=True)


def _check_requirements(wheel: PublishedWheel, known: list[str], site: Site, project: str) -> None:
    if unresolved := unresolved_requirements(wheel, known):
        index = without_password(site.index_of(wheel))
        raise Unavailable(
            f"{wheel.filename} also requires {', '.join(unresolved)}, which this installer has not resolved\n"
            f"To use that wheel, install '{project}=={wheel.version}' with --extra-index-url {index}"
        )
