"""`stable-abi`: one wheel for a release of torch and all later ones."""

from pathlib import Path

import pytest

from support import frameworks, installs, wheels
from support.small_torch import project_files

STABLE = 'torch.stable-abi = "7.10"'
CALL = "aoti_torch_minor() + 0 * sizeof(char[TORCH_TARGET_VERSION == 0x070a000000000000 ? 1 : -1])"

OPERATOR = {
    "pyproject.toml": """
        [project]
        name = "stable"
        version = "1"
        dependencies = ["torch>=2.9"]
        [tool.xbuild]
        abi3 = "3.10"
        torch.stable-abi = "2.9"
        [[tool.xbuild.extension]]
        name = "stable._C"
        sources = ["twice.cc"]
        uses = ["torch"]
    """,
    "stable/__init__.py": "import torch\nfrom . import _C\ntwice = torch.ops.stable.twice\n",
    "twice.cc": """
        #include <Python.h>
        #include <torch/csrc/stable/library.h>
        #include <torch/csrc/stable/ops.h>
        #include <torch/csrc/stable/tensor.h>

        using torch::stable::Tensor;

        static Tensor twice(Tensor x) {
            Tensor result = torch::stable::empty_like(x);
            auto *in = static_cast<float *>(x.data_ptr()), *out = static_cast<float *>(result.data_ptr());
            for (int64_t i = 0; i < x.numel(); i++) out[i] = 2 * in[i];
            return result;
        }
        STABLE_TORCH_LIBRARY(stable, m) { m.def("twice(Tensor x) -> Tensor"); }
        STABLE_TORCH_LIBRARY_IMPL(stable, CPU, m) { m.impl("twice", TORCH_BOX(&twice)); }

        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C", nullptr, -1};
        PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&module); }
    """,
}


def test_one_wheel_serves_later_torches_and_pythons(xbuild, make_project, answer):
    project = make_project(project_files(f'{STABLE}\nabi3 = "3.9"', CALL, ["torch>=7.10"]))
    later = installs.python("3.13")
    flags = ["--torch=7.10", "--torch=7.11", "--python=3.11", f"--python={later}", "--fetch"]
    result = xbuild("wheel", project, *flags, "--json")
    assert "warning" not in result.stderr
    (wheel,) = result.json["wheels"]
    assert (wheel["variant"], Path(wheel["path"]).name) == (
        "cp311-cpu-torch7.11",
        "demo-1.0-cp39-abi3-linux_x86_64.whl",
    )
    assert [answer(wheel["path"], "7.10"), answer(wheel["path"], "7.12", later)] == [110, 112]
    assert xbuild("release", project, *flags, "--list").lines == [wheel["variant"]]


def test_a_symbol_outside_the_stable_abi_is_an_error(xbuild, make_project):
    error = xbuild("wheel", make_project(project_files(STABLE)), "--torch=7.11", "--fetch", status=1).stderr
    assert "not in the stable ABI:\n  c10::v11::minor()" in error


def test_an_older_torch_gets_an_ordinary_wheel(xbuild, make_project):
    result = xbuild("wheel", make_project(project_files(STABLE)), "--torch=7.9", "--fetch")
    assert "+cputorch7.9-" in result.stdout
    assert "older than stable-abi" in result.stderr


@pytest.mark.parametrize("requirement", ["torch", "torch==7.11.*"])
def test_a_wheel_that_admits_other_torches_than_it_serves_draws_a_warning(xbuild, make_project, requirement):
    result = xbuild("wheel", make_project(project_files(STABLE, CALL, [requirement])), "--torch=7.11", "--fetch")
    assert '"torch>=7.10"' in result.stderr


@pytest.mark.parametrize("value", ["2.8", "2.10.0", "latest"])
def test_a_release_without_a_stable_abi_is_refused(xbuild, make_project, value):
    project = make_project(project_files(f'torch.stable-abi = "{value}"'))
    assert "the first is 2.9" in xbuild("configure", project, "--torch=7.11", "--fetch", status=2).stderr


@pytest.mark.heavy
def test_a_wheel_built_against_a_real_torch_runs_in_an_earlier_one(xbuild, make_project, make_venv, tmp_path):
    wheel = xbuild.wheel(make_project(OPERATOR), "--python", frameworks.torch(), "--torch=2.11.0", "--repair")
    assert wheel.name.startswith("stable-1-cp310-abi3-manylinux")
    (module,) = wheels.unpack(wheel, tmp_path / "unpacked").glob("stable/*.so")
    assert "libtorch_python.so" not in wheels.dynamic(module, "NEEDED")

    venv = frameworks.link_packages(frameworks.earlier_torch(), make_venv().install("--no-deps", wheel))
    code = "import torch, stable; print(torch.__version__[:3], stable.twice(torch.arange(3.)).tolist())"
    assert venv.run(code) == "2.9 [0.0, 2.0, 4.0]"
