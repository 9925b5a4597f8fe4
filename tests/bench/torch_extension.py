"""Times a torch extension under xbuild and torch.utils.cpp_extension, checks each wheel, and prints a Markdown table.

Run `cargo build --release`, then `python3 tests/bench/torch_extension.py` on a quiet machine. It fails if a goal is
missed.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
import zipfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from bench.build import XBUILD, compare
from support import frameworks, installs
from support.commands import run
from support.projects import edit, write_files
from support.venvs import Venv

RIVAL = "torch.utils.cpp_extension"
# Each follows the last: with its method, whether it starts cold, and the least speed beside the rival.
SCENARIOS = {
    "Cold, one architecture": ("cold", True, 1.3),
    "A kernel's body is edited": ("edited", False, 2.5),
    "One more architecture": ("one_more_architecture", False, 1.7),
    "One more Python": ("one_more_python", False, 3),
}
# A number in the kernel's body, by which its machine code shows whether it has the edit.
MARK = 0x5EED00

KERNEL = f"""
__host__ __device__ inline int square(int x) {{ return x * x; }}

__global__ void fill_squares(const int *x, int *result, long count) {{
    long i = long(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < count) result[i] = x[i] == {MARK:#x} ? 0 : square(x[i]);
}}

static void compute(const int *x, int *result, long count, bool is_on_gpu) {{
    if (is_on_gpu) fill_squares<<<count / 256 + 1, 256>>>(x, result, count);
    else for (long i = 0; i < count; i++) result[i] = square(x[i]);
}}
"""
MODULE = 'PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("squares", &squares); }\n'
SOURCES = {
    "sample/__init__.py": "import torch\nfrom ._C import squares\n",
    "csrc/kernel.cu": f"""#include <torch/extension.h>
{KERNEL}
torch::Tensor squares(torch::Tensor x) {{
    TORCH_CHECK(x.is_contiguous(), "x is not contiguous");
    torch::Tensor result = torch::empty_like(x);
    compute(x.data_ptr<int>(), result.data_ptr<int>(), x.numel(), x.is_cuda());
    return result;
}}
""",
    "csrc/binding.cpp": f"#include <torch/extension.h>\ntorch::Tensor squares(torch::Tensor x);\n{MODULE}",
}
LIGHT_SOURCES = {
    "sample/__init__.py": "import torch\nfrom . import _C\nsquares = lambda x: torch.tensor(_C.squares(x.tolist()))\n",
    "csrc/kernel.cu": f"""#include <vector>
{KERNEL}
std::vector<int> squares(std::vector<int> x) {{
    compute(x.data(), x.data(), x.size(), false);
    return x;
}}
""",
    "csrc/binding.cpp": f"#include <pybind11/stl.h>\nstd::vector<int> squares(std::vector<int> x);\n{MODULE}",
}

MANIFEST = """
    [project]
    name = "sample"
    version = "1.0"
    dependencies = ["torch==2.11.*"]

    [tool.xbuild.torch]
    python-free = ["csrc/*.cu"]

    [[tool.xbuild.extension]]
    name = "sample._C"
    sources = ["csrc/*"]
    uses = ["torch"]
"""
# xbuild's own flags: no debug information, and a thread for each architecture.
SETUP_SCRIPT = """
    from setuptools import setup
    from torch.utils.cpp_extension import BuildExtension, CUDAExtension

    flags = {"cxx": ["-O3", "-g0"], "nvcc": ["-O3", "--threads=0"]}
    setup(
        name="sample",
        version="1.0",
        packages=["sample"],
        ext_modules=[CUDAExtension("sample._C", ["csrc/binding.cpp", "csrc/kernel.cu"], extra_compile_args=flags)],
        cmdclass={"build_ext": BuildExtension.with_options(use_ninja=True)},
    )
"""
ANSWER = "import sample, torch; print(sample.squares(torch.arange(4, dtype=torch.int32)).tolist())"


def peer_env(home, project):
    """The variables under which torch's builder finds the toolkit, and compiles through a ccache in `home`."""
    cuda = installs.cuda13()
    # torch runs `c++` by name, and links -lcudart, which NVIDIA's wheels have only under its full name.
    links = home / "links"
    links.mkdir()
    (links / "c++").symlink_to(shutil.which("ccache"))
    (links / "libcudart.so").symlink_to(next(cuda.glob("lib/libcudart.so.*")))
    return {
        "CUDA_HOME": cuda,
        "PATH": os.pathsep.join([str(links), os.environ["PATH"]]),
        "LIBRARY_PATH": links,
        "PYTORCH_NVCC": f"ccache {cuda / 'bin/nvcc'}",
        "CCACHE_DIR": home / "ccache",
        "CCACHE_BASEDIR": project,
        "CCACHE_NOHASHDIR": "1",
    }


class Tool:
    """One build tool, with a project, a build directory and caches that it keeps from scenario to scenario."""

    def __init__(self, name, scratch, sources, pythons):
        self.name, self.home = name, Path(tempfile.mkdtemp(dir=scratch))
        self.python, self.other_python = pythons
        self.archs, self.mark = ["8.0"], MARK
        description = {"pyproject.toml": MANIFEST} if name == "xbuild" else {"setup.py": SETUP_SCRIPT}
        self.project = write_files(self.home / "sample", sources | description)
        if name == "xbuild":
            self.own_env = {"CUDA_HOME": installs.cuda13(), "XBUILD_CACHE_DIR": self.home / "xbuild"}
        else:
            self.own_env = peer_env(self.home, self.project)

    def env(self):
        return self.own_env | {"TORCH_CUDA_ARCH_LIST": ";".join(self.archs)}

    def command(self):
        """The peer is called through its backend's hook, which spares it a frontend's start-up."""
        if self.name == "xbuild":
            return [XBUILD.absolute(), "wheel", "--cuda", "--python", self.python]
        return [self.python, "-c", "import setuptools.build_meta as backend; backend.build_wheel('dist')"]

    def build(self):
        """The seconds that the build took. Its wheel is then checked."""
        shutil.rmtree(self.project / "dist", ignore_errors=True)
        command, env = self.command(), self.env()
        began = time.perf_counter()
        run(*command, cwd=self.project, env=env, timeout=3600)
        seconds = time.perf_counter() - began
        (wheel,) = self.project.glob("dist/*.whl")
        self.check_answer(wheel)
        self.check_kernel(wheel)
        return seconds

    def check_answer(self, wheel):
        venv = Venv(Path(tempfile.mkdtemp(dir=self.home), "venv"), self.python).install(
            "--no-deps", "--no-cache", wheel
        )
        answer = frameworks.link_packages(self.python, venv).run(ANSWER)
        assert answer == "[0, 1, 4, 9]", f"{self.name} answers {answer}"

    def check_kernel(self, wheel):
        """No GPU runs the kernel, so its machine code is read: each architecture must have the latest edit."""
        with zipfile.ZipFile(wheel) as archive:
            (name,) = (name for name in archive.namelist() if name.endswith(".so"))
            module = archive.extract(name, tempfile.mkdtemp(dir=self.home))
        programs = installs.cuda13() / "bin"
        for arch in self.archs:
            dump = [programs / "cuobjdump", "--dump-sass", f"--gpu-architecture=sm_{arch.replace('.', '')}", module]
            code = run(*dump, env={"PATH": programs}).stdout
            assert f"{self.mark:#x}" in code, f"{self.name} has no current kernel for {arch}"

    def cold(self):
        seconds = self.build()
        if self.name == RIVAL:
            stats = run("ccache", "--print-stats", env=self.env()).lines
            assert "cache_miss\t2" in stats, f"ccache did not take both sources: {stats}"
        return seconds

    def edited(self):
        edit(self.project / "csrc/kernel.cu", f"{self.mark:#x}", f"{self.mark + 1:#x}")
        self.mark += 1
        return self.build()

    def one_more_architecture(self):
        self.archs.append("9.0")
        return self.build()

    def one_more_python(self):
        self.python = self.other_python
        return self.build()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--light", action="store_true", help="only try this script: include light headers, and hold no ratio"
    )
    options = parser.parse_args()
    installs.debian()
    pythons = [frameworks.torch(), frameworks.torch_in_another_python()]
    # Neither tool is to pay for reading torch from the disk, or for compiling its Python files.
    for python in pythons:
        run(python, "-c", "import setuptools.build_meta, torch.utils.cpp_extension")

    sources, scenarios = SOURCES, SCENARIOS
    if options.light:
        sources = LIGHT_SOURCES
        scenarios = {name: (method, is_cold, 0) for name, (method, is_cold, _) in SCENARIOS.items()}
    with tempfile.TemporaryDirectory() as scratch:
        tools = [Tool(name, scratch, sources, pythons) for name in ["xbuild", RIVAL]]
        missed = compare(tools, scenarios, cold_rounds=1, warm_rounds=1, rival=RIVAL)
    sys.exit("\n".join(f"Missed: {goal}" for goal in missed) or 0)


if __name__ == "__main__":
    main()
