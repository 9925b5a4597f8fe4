"""pip's options, from its configuration files and variables. Its command line does not reach a backend."""

from __future__ import annotations

import configparser
import os
import sys
from pathlib import Path

from .._user_environment import site_dirs
from .errors import Unavailable


def pip_options() -> dict[str, str]:
    """By their names in `pip.conf`, such as `client-cert`."""
    parser = configparser.RawConfigParser()
    try:
        parser.read(_files(), encoding="utf-8")
    except (configparser.Error, UnicodeError) as error:
        raise Unavailable(f"pip's configuration cannot be read: {error}") from error
    written = [item for section in ("global", "install") if section in parser for item in parser.items(section)]
    written += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-").lstrip("-"): value for name, value in written if value}


def _files() -> list[str]:
    """Later ones take precedence."""
    given = os.environ.get("PIP_CONFIG_FILE", "")
    if given == os.devnull:
        return []
    system = [f"{directory}/pip" for directory in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)]
    user = ["~/.pip", f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/pip"]
    if sys.platform == "darwin":
        system, user = ["/Library/Application Support/pip"], [*user, "~/Library/Application Support/pip"]
    # A site directory is PREFIX/lib/pythonX.Y/site-packages.
    sites = [directory for directory in site_dirs() if directory.endswith("site-packages")][:1]
    prefixes = [sys.prefix, *(str(Path(directory).parent.parent.parent) for directory in sites)]
    directories = [*system, "/etc", *([] if os.path.exists(given) else user), *prefixes]
    return [*(os.path.expanduser(f"{directory}/pip.conf") for directory in directories), given]
