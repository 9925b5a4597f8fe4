"""Which published wheel the backend takes for a Python, a platform, a driver and a torch."""

import platform

import pytest

from support import projects
from support.prebuilt import UnpackedSdist
from support.sites import MANYLINUX, PYTHON, calc_wheel, gpu_machine, torch_record


@pytest.fixture
def sdist(xbuild):
    return UnpackedSdist(xbuild, "[tool.xbuild.features]\nmpi = {}\nsimd = { default = true }\n")


def test_only_this_release_for_this_python_and_platform_fits(sdist):
    arch = platform.machine()
    unfit = [f"{PYTHON}-{PYTHON}-{tag}" for tag in (f"manylinux_2_99_{arch}", f"linux_{arch}", f"musllinux_1_2_{arch}")]
    unfit += [f"{PYTHON}-{PYTHON}-manylinux_2_17_s390x", f"{PYTHON}-{PYTHON}t-{MANYLINUX}", f"cp399-abi3-{MANYLINUX}"]
    for tags in unfit:
        calc_wheel(sdist.dist, "1.0", tags)
    for version in ["1.0.1", "1.0+g0123abcde.cpu", "1.0rc1"]:
        calc_wheel(sdist.dist, version)
    sdist.publish()
    assert f"the index has none for {PYTHON} on linux_{arch} with glibc 2." in sdist.why_compiled()

    for label, tags in [
        ("abi3", f"cp38-abi3-manylinux2014_{arch}"),
        ("own", f"{PYTHON}-{PYTHON}-{MANYLINUX}"),
        ("newer", f"{PYTHON}-{PYTHON}-manylinux_2_28_{arch}"),
        ("rebuilt", f"2-{PYTHON}-{PYTHON}-manylinux_2_28_{arch}"),
    ]:
        calc_wheel(sdist.dist, f"1.0+{label}", tags)
        sdist.publish()
        assert sdist.taken() == f"1.0+{label}"


def test_a_wheel_with_other_features_does_not_fit(sdist):
    calc_wheel(sdist.dist, "1.0+a", features={"mpi": True, "simd": True})
    calc_wheel(sdist.dist, "1.0+b", features={"mpi": False, "simd": False})
    calc_wheel(sdist.dist, "1.0+c", debug=True)
    sdist.publish()
    message = sdist.why_compiled()
    assert all(text in message for text in ["`mpi` on", "`simd` off", "a debug build"])


def test_without_torch_the_setting_or_else_the_driver_decides(sdist, tmp_path):
    calc_wheel(sdist.dist, "1.0")
    calc_wheel(sdist.dist, "1.0+cu126", cuda="12.6.85", cuda_archs="7.0;8.0;9.0a")
    calc_wheel(sdist.dist, "1.0+cu129", cuda="12.9.86", cuda_archs="8.0;9.0;10.0a")
    calc_wheel(sdist.dist, "1.0+cu130", cuda="13.0.88", cuda_archs="8.0;9.0+PTX")
    sdist.publish()
    expected = {
        ("13.1", "8.9"): "1.0+cu130",
        ("13.0", "12.0"): "1.0+cu130",
        ("13.0", "7.5"): "1.0+cu126",
        ("12.8", "9.0"): "1.0+cu126",
        ("12.2", "9.0"): "1.0+cu126",
        ("12.8", "10.0"): "1.0+cu129",
        ("12.9", "10.3"): "1.0",
        ("11.8", "8.0"): "1.0",
    }
    assert {machine: sdist.taken(env=gpu_machine(*machine)) for machine in expected} == expected
    assert sdist.taken() == "1.0"
    assert [sdist.taken({"cuda": value}) for value in ("true", "12", "12.6")] == ["1.0+cu130", "1.0+cu129", "1.0+cu126"]
    assert sdist.taken({"cuda": "false"}, env=gpu_machine("13.0")) == "1.0"
    assert "none fits the setting cuda=12.8" in sdist.why_compiled({"cuda": "12.8"})

    script = '#!/bin/sh\n[ $# = 0 ] && echo "| Driver Version: 575.57   CUDA Version: 12.9 |" || echo 8.6\n'
    (projects.write_files(tmp_path / "bin", {"nvidia-smi": script}) / "nvidia-smi").chmod(0o755)
    assert sdist.taken(env=gpu_machine(None, None) | {"PATH": tmp_path / "bin"}) == "1.0+cu129"


def test_torch_decides_whatever_the_labels_and_the_driver_say(sdist):
    calc_wheel(sdist.dist, "1.0+a", torch=torch_record("2.9.1", "12.8"))
    calc_wheel(sdist.dist, "1.0+b", cuda="12.6", torch=torch_record("2.9.1", "12.6"))
    calc_wheel(sdist.dist, "1.0+c", cuda="12.9", torch=torch_record("2.9.1", "12.9"))
    calc_wheel(sdist.dist, "1.0+d", cuda="13.0", torch=torch_record("2.11.0", "13.0", stable_abi="2.10"))
    sdist.publish()
    assert "no torch is visible" in sdist.why_compiled()

    def taken(*torch):
        sdist.install_torch(*torch)
        return sdist.taken(env=gpu_machine("13.0")).partition("+")[2]

    torches = [("2.9.0+cpu",), ("2.9.1", "12.6"), ("2.9.1", "12.9"), ("2.10.0", "13.0"), ("2.14.0a0+git1", "13.2")]
    assert [taken(*torch) for torch in torches] == ["a", "b", "c", "d", "d"]
    for torch in [("2.9.1", "13.0"), ("2.9.0a0+git1", "12.6"), ("2.8.0", "12.6"), ("2.11.0",), ("2.9.1", None, "6.4")]:
        sdist.install_torch(*torch)
        assert f"none fits torch {torch[0].partition('+')[0]}" in sdist.why_compiled()


def test_an_extension_with_no_cuda_serves_a_torch_with_cuda(sdist):
    calc_wheel(sdist.dist, "1.0+cputorch2.9", torch=torch_record("2.9.1"))
    sdist.publish()
    sdist.install_torch("2.9.1", "12.8")
    assert sdist.taken() == "1.0+cputorch2.9"


@pytest.mark.parametrize("framework", ["torch", "tensorflow"])
def test_a_wheel_that_does_not_name_its_framework_is_not_guessed_at(xbuild, framework):
    sdist = UnpackedSdist(xbuild, f'uses = ["{framework}"]\n')
    calc_wheel(sdist.dist, "1.0+cputorch2.9")
    sdist.publish()
    sdist.install_torch("2.9.1")
    assert f"say which {framework}" in sdist.why_compiled().lower()


def test_a_wheel_whose_pin_would_replace_the_users_torch_does_not_fit(sdist):
    calc_wheel(sdist.dist, "1.0+a", requires=["torch==2.9.0"], torch=torch_record("2.9.0", None))
    sdist.publish()
    sdist.install_torch("2.9.1")
    assert "requires torch==2.9.0" in sdist.why_compiled()
