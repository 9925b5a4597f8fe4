import pytest

from support.compiler_cache import CompilerCache


@pytest.fixture
def cc(xbuild):
    """`cc("gcc -c a.c", project)` and `cc.checked(...)` say what became of the command."""
    return CompilerCache(xbuild)
