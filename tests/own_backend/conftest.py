import pytest

from support import backends


@pytest.fixture
def xbuild(xbuild, tmp_path):
    """`xbuild` whose default Python has the backends, and which logs its compiles to `xbuild.compile_log`."""
    xbuild.compile_log = tmp_path / "compiles.jsonl"
    xbuild.env |= {"VIRTUAL_ENV": backends.python().parents[1], "XBUILD_CC_LOG": xbuild.compile_log}
    return xbuild


@pytest.fixture
def answer(make_venv):
    """`answer(wheel)` installs a wheel of `support.backends`, and returns what its module computes."""
    return lambda wheel, *python: int(make_venv(*python).install("--no-deps", wheel).run(backends.ANSWER))
