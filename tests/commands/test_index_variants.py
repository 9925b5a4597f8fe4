"""`xbuild index --variants`: what real installers take from SITE/variants/."""

import json

import pytest

from support import wheels
from support.sites import (
    MANYLINUX,
    ONLY_THE_SITE,
    TAGS,
    calc_wheel,
    gpu_machine,
    plain_wheel,
    serving,
    torch_files,
    torch_record,
)

ANSWER = "import calc, importlib.metadata as m; print(calc.answer(), m.version('calc'))"
PREVIEW = ["--preview-features", "wheel-variants"]


@pytest.fixture(scope="module")
def site(module_xbuild):
    dist = module_xbuild.cwd / "dist"
    calc_wheel(dist, "1.0")
    calc_wheel(dist, "1.0+cu126", cuda="12.6.85", cuda_archs="7.0;8.0;9.0a")
    calc_wheel(dist, "1.0+cu129", cuda="12.9.86", cuda_archs="8.0;9.0;12.0")
    calc_wheel(dist, "1.0+cu130", cuda="13.0.88", cuda_archs="8.0;9.0+PTX", requires=["runtime"])
    calc_wheel(dist, "1.0+cu130", "cp38-abi3-manylinux_2_28_s390x", cuda="13.0.88", cuda_archs="7.5")
    plain_wheel(dist, "runtime", "13", {"runtime.py": ""})
    result = module_xbuild("index", "dist", "-o", "site", "--variants")
    assert (result.lines[-1], result.stderr) == ("site/variants", "")
    return module_xbuild.cwd / "site"


def install(site, venv, *args, env=None, **options):
    with serving(site) as (url, _):
        venv.install("calc", "-i", f"{url}/variants/", *args, env=ONLY_THE_SITE | (env or {}), **options)
    return venv.run(ANSWER)


@pytest.mark.parametrize(
    ("machine", "version"),
    [
        (("13.0", "8.9"), "1.0+cu130"),
        (("13.0", "7.5"), "1.0+cu126"),
        (("12.9", "9.0"), "1.0+cu129"),
        (("12.8", "9.0"), "1.0+cu126"),
        (("12.8", "12.0"), "1.0+cu129"),
        (("12.2", "7.0"), "1.0+cu126"),
        (("11.8", "8.0"), "1.0"),
        (None, "1.0"),
    ],
)
def test_uv_picks_by_driver_and_gpu(site, venv, machine, version):
    env = gpu_machine(*machine) if machine else {"PATH": "", "CUDA_VISIBLE_DEVICES": ""}
    assert install(site, venv, *PREVIEW, env=env) == f"{version} 1.0"
    assert (venv.site_packages / "runtime.py").exists() == (version == "1.0+cu130")


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_installer_that_knows_no_variants_gets_the_cpu_wheel(site, venv, installer):
    assert install(site, venv, installer=installer, env=gpu_machine("13.0")) == "1.0 1.0"


def test_each_wheel_agrees_with_the_releases_list(site):
    listed = json.loads((site / "variants/calc/calc-1.0-variants.json").read_text())
    assert sorted(listed["variants"]) == ["cu126", "cu129", "cu130", "cu130_2"]
    for label, properties in listed["variants"].items():
        (wheel,) = site.glob(f"variants/calc/*-{label}.whl")
        own = json.loads(wheels.read(wheel, "calc-1.0.dist-info/variant.json"))
        assert own == listed | {"variants": {label: properties}}
    assert "wheel-variants calc" in (site / "index.html").read_text()


def test_of_several_torches_the_newest_is_offered_and_required(xbuild, venv, tmp_path):
    for torch in ["2.9", "2.11"]:
        calc_wheel(tmp_path / "dist", f"1.0+cputorch{torch}", torch=torch_record(f"{torch}.0"))
        calc_wheel(tmp_path / "dist", f"1.0+cu130torch{torch}", cuda="13.0", torch=torch_record(f"{torch}.0", "13.0"))
    for torch in ["2.11.0", "2.12.0"]:
        plain_wheel(tmp_path / "dist", "torch", torch, torch_files(torch))
    assert "offers 2.11 alone" in xbuild("index", "dist", "-o", "site", "--variants").stderr
    assert install(tmp_path / "site", venv, *PREVIEW, env=gpu_machine("13.0")) == "1.0+cu130torch2.11 1.0"
    assert (venv.site_packages / "torch-2.11.0.dist-info").exists()


def test_wheels_that_no_installer_could_choose_are_named(xbuild, tmp_path):
    calc_wheel(tmp_path / "dist", "1.0+cu130", cuda="13.0")
    unfit = [
        calc_wheel(tmp_path / "dist", "1.0+cu130.mpi", cuda="13.0"),
        calc_wheel(tmp_path / "dist", "1.0+debug", debug=True),
        plain_wheel(tmp_path / "dist", "calc", "1.0+rocm", {}, f"cp38-abi3-{MANYLINUX}"),
    ]
    result = xbuild("index", *(tmp_path / "dist").iterdir(), "-o", "site", "--variants", "--json")
    assert result.json["indexes"][-1]["files"] == [f"calc-1.0-{TAGS}-cu130.whl", "calc-1.0-variants.json"]
    assert all(f"leaves out {wheel.name}" in result.stderr for wheel in unfit)


def test_the_site_can_be_its_own_input(xbuild, tmp_path):
    calc_wheel(tmp_path / "old", "1.0+cu130", cuda="13.0")
    calc_wheel(tmp_path / "new", "2.0+cu130", cuda="13.0")
    xbuild("index", "old", "-o", "site", "--variants")
    page = tmp_path / "site/variants/calc/index.json"
    before = json.loads(page.read_text())["files"]

    assert "pass --variants" in xbuild("index", "new", "site", "-o", "site").stderr
    assert json.loads(page.read_text())["files"] == before
    assert xbuild("index", "new", "site", "-o", "site", "--variants").stderr == ""
    after = json.loads(page.read_text())
    assert after["versions"] == ["1.0", "2.0"] and after["files"][:2] == before
