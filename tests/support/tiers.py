"""Which cases of a test run only under `--heavy`."""

import pytest


def heavy(*cases):
    """The cases, marked. Each is one value, or a tuple with a value for each parameter."""
    return [pytest.param(*(case if isinstance(case, tuple) else [case]), marks=pytest.mark.heavy) for case in cases]
