import pytest

from support.cuda import KERNEL


@pytest.fixture
def library(make_project):
    """`library(keys, files)` writes a project that builds demo/libk.so from k.cu. `keys` continue its table."""

    def make(keys="", files=None):
        table = f'[[tool.xbuild.library]]\nname = "k"\nkind = "shared"\ndest = "demo"\nsources = ["*.cu"]\n{keys}\n'
        manifest = f'[project]\nname = "demo"\nversion = "1"\n{table}'
        return make_project({"pyproject.toml": manifest, "demo/__init__.py": "", "k.cu": KERNEL} | (files or {}))

    return make
