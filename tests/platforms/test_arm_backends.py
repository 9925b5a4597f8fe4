"""`--arch aarch64` for projects that their own backends build."""

import pytest

from support import arm, backends
from support.tiers import heavy

# `char` is unsigned on Arm.
VALUE = """
    #include <Python.h>
    int value(void) { return ((char)-1 < 0) + (sizeof(long double) == SIZEOF_LONG_DOUBLE) + MACHINE; }
"""


@pytest.mark.parametrize("backend", ["setuptools", *heavy("scikit-build-core", "meson-python")])
def test_a_backend_builds_for_arm(arm_xbuild, arm_env, make_project, backend):
    project = make_project(backends.FILES[backend] | {"src/value.c": VALUE.replace("MACHINE", "41")})
    if backend == "setuptools":
        macros = 'define_macros=[("MACHINE", {"aarch64": "41"}[platform.uname().machine])]'
        files = backends.setuptools_files("import platform", macros) | {"src/value.c": VALUE}
        project = make_project(files)

    wheel = arm_xbuild.wheel(project, "--arch=aarch64", "--python", backends.python(arm.VERSION), "--fetch")
    assert wheel.name.endswith("manylinux_2_28_aarch64.whl")
    assert arm_env.install(wheel).run(backends.ANSWER) == "42"
