"""Config settings, as in `pip install . -C cuda=13.0`, and the flags that they stand for."""

from __future__ import annotations

import difflib
import sys
from typing import Mapping, NoReturn, Sequence, Union

ConfigSettings = Mapping[str, Union[str, Sequence[str]]]

SWITCHES = [
    "cpu",
    "debug",
    "explain",
    "fetch",
    "keep-going",
    "no-cache",
    "no-check",
    "no-dist-name",
    "no-local-version",
    "quiet",
    "repair",
    "test",
    "timings",
    "verbose",
]
OPTIONS = [
    "arch",
    "build-dir",
    "build-number",
    "color",
    "cuda-archs",
    "debug-info",
    "dist-name",
    "jobs",
    "launcher",
    "local-version",
    "manifest",
    "manylinux",
    "torch",
]
LISTS = ["feature", "no-feature"]
KEYS = ["cuda", "prebuilt", *SWITCHES, *OPTIONS, *LISTS]

_ON = ["", "true", "on", "yes", "1"]
_OFF = ["false", "off", "no", "0"]


def flags_for(settings: ConfigSettings | None) -> list[str]:
    """Installers refuse a wheel whose name or version is not its sdist's, so by default neither changes."""
    flags = ["--no-dist-name", "--no-local-version"]
    for written, given in (settings or {}).items():
        key, values = _key(written), _values(given)
        if key not in KEYS:
            near = difflib.get_close_matches(key, KEYS, n=1)
            hint = f"did you mean `{near[0]}`?" if near else f"the settings are {', '.join(sorted(KEYS))}"
            _refuse(f"xbuild has no config setting `{written}`", hint)
        if len(set(values)) > 1 and key not in LISTS:
            _refuse(
                f"the config setting `{key}` is given {len(values)} times", "an installer builds one wheel at a time"
            )
        flags += [flag for value in values for flag in _flags(key, value) if flag not in flags]
    if "--cpu" in flags and any(flag.partition("=")[0] == "--cuda" for flag in flags):
        _refuse("the config settings ask for both `cpu` and `cuda`", "an installer builds one wheel at a time")
    return flags


def wants_prebuilt(settings: ConfigSettings | None) -> bool:
    """`prebuilt` is the one setting that stands for no flag."""
    given = [_values(value) for written, value in (settings or {}).items() if _key(written) == "prebuilt"]
    return not any(value.lower() in _OFF for values in given for value in values)


def _key(written: str) -> str:
    return written.lstrip("-").replace("_", "-")


def _values(given: str | Sequence[str]) -> list[str]:
    return [str(value) for value in (given if isinstance(given, (list, tuple)) else [given])]


def _flags(key: str, value: str) -> list[str]:
    is_on, is_off = value.lower() in _ON, value.lower() in _OFF
    if key == "cuda" and (is_on or is_off):
        return ["--cuda" if is_on else "--cpu"]
    if key in SWITCHES or key == "prebuilt":
        if not is_on and not is_off:
            _refuse(f"the config setting `{key}` is `{value}`", "set it to true or false")
        return [f"--{key}"] if is_on and key in SWITCHES else []
    if key in LISTS:
        return [f"--{key}={name}" for name in value.replace(",", " ").split()]
    return [f"--{key}={value}"]


def _refuse(message: str, hint: str) -> NoReturn:
    print(f"error: {message}\nhint: {hint}", file=sys.stderr)
    sys.exit(2)
