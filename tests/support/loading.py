"""The load check's verdict on a wheel, and the real loader's."""

import sys
import tempfile

from . import installs, wheels
from .commands import run

PYTHON_TAG = f"cp3{sys.version_info.minor}"
SUFFIX = f".cpython-3{sys.version_info.minor}-x86_64-linux-gnu.so"
TAG = f"{PYTHON_TAG}-{PYTHON_TAG}-linux_x86_64"


def really_imports(wheel, module="demo._core", python=installs.BASE_PYTHON, **options):
    with tempfile.TemporaryDirectory() as site:
        wheels.unpack(wheel, site)
        code = f"import sys; sys.path.insert(0, {site!r}); import {module} as m; assert m.__file__.endswith('.so')"
        return run(python, "-I", "-c", code, status=None, **options).returncode == 0


def findings(xbuild, wheel, *flags, loads, **options):
    """Those of `xbuild check`, which must agree with `loads` in its exit status and its report."""
    (verdict,) = xbuild("check", wheel, "--json", *flags, status=0 if loads else 1, **options).json
    assert verdict["loads"] == loads
    return verdict["findings"]


def only_finding(xbuild, wheel, severity, *flags, **options):
    """The text of the wheel's one finding, which must have this severity."""
    (finding,) = findings(xbuild, wheel, *flags, loads=severity != "error", **options)
    assert finding["severity"] == severity, finding
    return f"{finding['message']}\n{finding['hint']}"


def proven_error(xbuild, wheel, *flags):
    """The text of the one finding, an error, on a wheel whose module really does not import."""
    assert not really_imports(wheel)
    return only_finding(xbuild, wheel, "error", *flags)


def assert_loads(xbuild, wheel, *flags):
    assert really_imports(wheel)
    assert findings(xbuild, wheel, *flags, loads=True) == []
