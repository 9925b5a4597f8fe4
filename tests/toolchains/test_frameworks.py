"""Extensions that build against packages of the target Python."""

import pytest

from support import frameworks, gpu, installs, wheels
from support.builds import UNOPTIMISED, checked_wheel
from support.odd_projects import table
from support.projects import DEMO_FILES, DEMO_MANIFEST


def test_pybind11_and_nanobind_call_a_library_that_uses_openmp(xbuild, copy_fixture, venv):
    venv.install(checked_wheel(xbuild, copy_fixture("bindings"), env=UNOPTIMISED))
    for module in ("with_pybind11", "with_nanobind"):
        assert venv.run(f"from bindings import {module} as m; print(m.sum_to(1000), m.threads_used(3))") == "500500 3"


@pytest.mark.heavy
def test_a_torch_extension_loads_and_runs(xbuild, copy_fixture, venv):
    python = frameworks.torch()
    wheel = checked_wheel(
        xbuild, copy_fixture("torchop"), "--python", python, "--cuda-archs", "8.0+PTX", env=UNOPTIMISED
    )
    assert wheel.name.startswith("torchop-0.1+cu130torch2.11-")
    assert wheels.metadata(wheel).get_all("Requires-Dist") == ["torch==2.11.0"]
    frameworks.link_packages(python, venv.install("--no-deps", wheel))
    (binary,) = venv.site_packages.glob("torchop/*.so")
    assert "$ORIGIN/../torch/lib" in wheels.search_path(binary)
    assert all(entry.startswith("$ORIGIN") for entry in wheels.search_path(binary))
    code = "import torch, torchop; x = torch.arange(3., device='{}'); print(torchop.add_squares(x, x + 1).tolist())"
    assert venv.run(code.format("cpu")) == "[1.0, 5.0, 13.0]"
    gpu.require_gpu()
    assert venv.run(code.format("cuda")) == "[1.0, 5.0, 13.0]"


@pytest.mark.heavy
def test_torchs_headers_are_precompiled_if_that_is_asked_for(xbuild, make_project, venv):
    manifest = """
        [project]
        name = "twice"
        version = "1"
        [[tool.xbuild.extension]]
        name = "twice"
        sources = ["*.cc"]
        uses = ["torch"]
        precompile = true
    """
    bodies = {
        "module.cc": 'at::Tensor twice(at::Tensor); PYBIND11_MODULE(twice, m) { m.def("twice", twice); }',
        "twice.cc": "at::Tensor add(at::Tensor, at::Tensor); at::Tensor twice(at::Tensor x) { return ::add(x, x); }",
        "add.cc": "at::Tensor add(at::Tensor x, at::Tensor y) { return x + y; }",
    }
    sources = {name: f"#include <torch/extension.h>\n{body}\n" for name, body in bodies.items()}
    python = frameworks.torch()
    result = xbuild("wheel", make_project(sources | {"pyproject.toml": manifest}), "--python", python, env=UNOPTIMISED)
    assert "precompile <torch/extension.h>" in result.stderr and "since" not in result.stderr
    frameworks.link_packages(python, venv.install("--no-deps", result.lines[0]))
    assert venv.run("import torch, twice; print(twice.twice(torch.ones(1)).item())") == "2.0"


@pytest.mark.heavy
def test_a_torch_kernel_keeps_its_asserts_unless_the_manifest_removes_them(xbuild, make_project):
    kernel = '#include <cassert>\n__global__ void k(int size) { assert(size > 0 && "an empty tensor"); }\n'
    for flags, is_kept in [([], True), (["-DNDEBUG"], False)]:
        library = table("library", name="k", sources=["k.cu"], uses=["torch"], nvccflags=flags)
        project = make_project(DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + library, "k.cu": kernel})
        wheel = xbuild.wheel(project, "--python", frameworks.torch(), "--cuda-archs", "8.0")
        assert (b"an empty tensor" in wheels.read(wheel, "demo/libk.so")) == is_kept


@pytest.mark.heavy
def test_the_environment_cannot_change_torchs_string_abi(xbuild, copy_fixture):
    env = {"CPPFLAGS": "-D_GLIBCXX_USE_CXX11_ABI=0"}
    result = xbuild("build", copy_fixture("torchop"), "--dry-run", "--python", frameworks.torch(), env=env)
    assert "_ABI=1" in result.stdout and "_ABI=0" not in result.stdout and "_ABI=0 in CPPFLAGS" in result.stderr


@pytest.mark.heavy
def test_a_toolkit_of_another_major_than_torchs_is_refused_before_compiling(xbuild, copy_fixture, cuda12):
    project = copy_fixture("torchop")
    result = xbuild("build", project, "--python", frameworks.torch(), f"--cuda={cuda12}", status=1)
    assert all(word in result.stderr for word in ("12.9", "13.0", str(cuda12), "nvidia/cu13"))
    assert not list(project.glob("build/**/*.o"))


@pytest.mark.heavy
def test_a_tensorflow_op_loads_and_runs(xbuild, copy_fixture, venv):
    python = frameworks.tensorflow()
    wheel = checked_wheel(xbuild, copy_fixture("tfop"), "--python", python, env=UNOPTIMISED)
    assert wheels.metadata(wheel).get_all("Requires-Dist") == ["tensorflow-cpu==2.22.*"]
    frameworks.link_packages(python, venv.install("--no-deps", wheel))
    assert venv.run("import tfop; print(tfop.running_total([1, 2, 3]).numpy().tolist())") == "[1, 3, 6]"


@pytest.mark.heavy
def test_cmake_builds_a_tensorflow_op_from_the_flags_that_it_is_given(xbuild, copy_fixture, venv):
    python = frameworks.tensorflow()
    wheel = checked_wheel(xbuild, copy_fixture("peerlib"), "--python", python, "--feature", "tensorflow")
    frameworks.link_packages(python, venv.install(wheel))
    (binary,) = venv.site_packages.glob("peerlib/libpeer_ops.*.so")
    assert sorted(wheels.search_path(binary)) == ["$ORIGIN", "$ORIGIN/../tensorflow"]
    assert venv.run("import peerlib; print(int(peerlib.load_ops().next_peer(3)))") == "0"


@pytest.mark.heavy
def test_cmake_is_told_where_nccl_is(xbuild, copy_fixture, venv):
    python = frameworks.torch()
    wheel = checked_wheel(xbuild, copy_fixture("peerlib"), "--python", python, env={"PEERLIB_NCCL": "1"})
    frameworks.link_packages(python, venv.install(wheel))
    assert int(venv.run("import peerlib; print(peerlib.native.peer_nccl_version())")) > 20000


@pytest.mark.heavy
def test_an_extension_compiles_against_the_headers_of_jax(xbuild, make_project, venv):
    python = installs.venv("jaxlib", ["jax==0.6.2"]) / "bin/python"
    project = make_project(
        {
            "pyproject.toml": """
                [project]
                name = "ffi"
                version = "1"
                [[tool.xbuild.library]]
                name = "twice"
                kind = "shared"
                dest = "ffi"
                sources = ["twice.cc"]
                uses = ["jax"]
            """,
            "ffi/__init__.py": "",
            "twice.cc": """
                #include "xla/ffi/api/ffi.h"
                namespace ffi = xla::ffi;
                static ffi::Error twice(ffi::Buffer<ffi::F32> x, ffi::ResultBuffer<ffi::F32> y) {
                    y->typed_data()[0] = 2 * x.typed_data()[0];
                    return ffi::Error::Success();
                }
                XLA_FFI_DEFINE_HANDLER_SYMBOL(
                    Twice, twice, ffi::Ffi::Bind().Arg<ffi::Buffer<ffi::F32>>().Ret<ffi::Buffer<ffi::F32>>());
            """,
        }
    )
    frameworks.link_packages(python, venv.install(xbuild.wheel(project, "--python", python)))
    code = f"""
        import ctypes, jax
        library = ctypes.CDLL("{venv.site_packages}/ffi/libtwice.so")
        jax.ffi.register_ffi_target("twice", jax.ffi.pycapsule(library.Twice), platform="cpu")
        print(jax.ffi.ffi_call("twice", jax.ShapeDtypeStruct((), "float32"))(jax.numpy.float32(21)))
    """
    assert venv.run(code) == "42.0"
