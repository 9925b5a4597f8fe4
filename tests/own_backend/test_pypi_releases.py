"""Releases from PyPI build unchanged, are repaired, and pass their own tests or a real use."""

import pytest

from support import frameworks, pins, wheels
from support.builds import steps_run
from support.projects import copy_sdist, snapshot

# For each release: what else to install, and code that fails unless the native parts work.
RELEASES = {
    "pycryptodome 4.8.1": (
        [pins.PYTEST],
        """
        from Crypto import SelfTest
        for tests in ("Hash.test_SHA256", "Cipher.test_AES", "Cipher.test_GCM", "PublicKey.test_ECC_NIST"):
            SelfTest.run(f"Crypto.SelfTest.{tests}")
        """,
    ),
    "coverage 7.18.1": (
        [],
        """
        import coverage, colorsys
        measuring = coverage.Coverage(data_file=None, cover_pylib=True, config_file=False)
        measuring.start()
        colorsys.rgb_to_hsv(0.2, 0.4, 0.4)
        measuring.stop()
        assert dict(measuring.sys_info())["core"] == "CTracer"
        assert len(measuring.get_data().lines(colorsys.__file__)) > 5
        """,
    ),
    "psycopg2 2.9.13": (
        [],
        """
        import psycopg2
        from psycopg2.extensions import parse_dsn
        assert parse_dsn("postgresql://me@db:5/shop") == {"user": "me", "host": "db", "port": "5", "dbname": "shop"}
        assert all("psycopg2.libs" in line for line in open("/proc/self/maps") if "libpq" in line)
        """,
    ),
    "levenshtein 0.28.0": (
        [pins.PYTEST],
        "import pytest, sys; sys.exit(pytest.main(['-q', '-c/dev/null', sys.argv[1]]))",
    ),
    "contourpy 1.3.3": (
        [],
        """
        from contourpy import contour_generator
        (line,) = contour_generator(z=[[0, 0], [1, 1]]).lines(0.25)
        assert sorted(line.tolist()) == [[0, 0.25], [1, 0.25]]
        """,
    ),
}
QUICK = ["coverage 7.18.1"]


@pytest.mark.parametrize(
    "release", [it if it in QUICK else pytest.param(it, marks=pytest.mark.heavy) for it in RELEASES]
)
def test_a_release_builds_unchanged(xbuild, make_venv, tmp_path, release):
    project = copy_sdist(*release.split(), tmp_path)
    requirements, use = RELEASES[release]
    before, bare = snapshot(project), make_venv().python

    result = xbuild("wheel", project, "--python", bare, "--fetch", "--repair")
    assert "warning" not in result.stderr
    (wheel,) = result.lines
    assert "manylinux" in wheel
    assert snapshot(project) == before
    assert steps_run(xbuild, project, "--python", bare) == []
    make_venv().install(wheel, *requirements).run(use, project / "tests", cwd=tmp_path)


@pytest.mark.heavy
def test_a_torch_extension_builds_unchanged(xbuild, venv, tmp_path):
    project = copy_sdist("causal-conv1d", "1.7.0", tmp_path)
    flags = ["--python", frameworks.torch(), "--cuda", "--fetch", "--repair"]
    # The script would ask GitHub for a wheel first. It names nine architectures, which take an hour to optimise.
    env = {"CAUSAL_CONV1D_FORCE_BUILD": "TRUE", "NVCC_APPEND_FLAGS": "--Ofast-compile=max"}
    wheel = xbuild.wheel(project, *flags, env=env, timeout=7200)
    assert wheel.name.startswith("causal_conv1d-1.7.0+cu130-cp311-cp311-manylinux")
    (module,) = wheels.unpack(wheel, tmp_path / "unpacked").glob("causal_conv1d_cuda*.so")
    assert {"sm_80", "sm_90"} < wheels.gpu_code(module)

    frameworks.link_packages(frameworks.torch(), venv).install("--no-deps", wheel)
    use = """
        import torch, causal_conv1d_cuda
        x, weight = torch.ones(1, 8, 4), torch.ones(8, 2)
        try:
            causal_conv1d_cuda.causal_conv1d_fwd(x, weight, None, None, None, torch.empty_like(x), None, False)
        except RuntimeError as error:
            print(error)
    """
    assert "x.is_cuda()" in venv.run(use)
