"""Random edits of a CUDA source, after each of which the wheel from cached phases equals that of plain nvcc."""

import pytest

from support import installs
from support.projects import DEMO_FILES, DEMO_MANIFEST, write_files
from support.worlds import World

TABLE = """
[[tool.xbuild.library]]
name = "k"
kind = "shared"
dest = "demo"
sources = ["k.cu"]
nvccflags = ["--extended-lambda"]
"""
SOURCE = """#include "value.cuh"
{first}
__constant__ int table[{length}];
namespace {{
__global__ void hidden({parameter} *out) {{
    *out = value() + table[0] + {device};{lines}
}}
}}
template <class F> __global__ void apply(int *out, F f) {{ *out = f(); }}
extern "C" int launch(int given) {{
    int other = {host};
    hidden<<<1, 1>>>(nullptr);
    apply<<<1, 1>>>(nullptr, [=] __device__() {{ return {captured}; }});
    return other + value() + {position};
}}
"""


class Kernels(World):
    def __init__(self, root, seed, toolkit):
        super().__init__(root, seed, is_monorepo=False)
        self.flags = [f"--cuda={toolkit}", "--cuda-archs=8.0"]
        self.parts = dict.fromkeys(["length", "device", "host", "position"], 1)
        self.parts |= {"first": "", "lines": "", "parameter": "int", "captured": "given"}
        write_files(self.tree, DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + TABLE})
        self.set()
        self.change_header()
        self.history.clear()

    def set(self, **choices):
        for name, values in choices.items():
            self.parts[name] = self.random.choice([value for value in values if value != self.parts[name]])
        self.write("k.cu", SOURCE.format(**self.parts))

    def change_kernel_body(self):
        self.set(device=range(3))

    def change_number_of_lines(self):
        self.set(lines=["", "\n", "\n    out[1] = 2;\n"])

    def change_kernel_signature(self):
        self.set(parameter=["int", "float"])

    def change_device_variable(self):
        self.set(length=range(1, 4))

    def change_capture(self):
        self.set(captured=["given", "other", "given + other"])

    def change_host_code(self):
        self.set(host=range(3), position=["__LINE__", "__builtin_LINE()", 1])

    def change_module_id(self):
        self.set(first=["", "int first;", "#ifndef __CUDA_ARCH__\nint only_on_host;\n#endif"])

    def change_header(self):
        body = f"\n#ifdef __CUDA_ARCH__\nreturn {self.number()};\n#else\nreturn {self.number()};\n#endif\n"
        self.write("value.cuh", f"__host__ __device__ inline int value() {{{body}}}\n")

    def change_architectures(self):
        self.flags[1] = "--cuda-archs=" + self.random.choice(["8.0", "8.0;9.0", "7.5;8.0+PTX"])

    def clean_wheel(self, xbuild, directory):
        in_phases = self.flags
        self.flags = [*in_phases, "--launcher=env"]
        wheel = super().clean_wheel(xbuild, directory)
        self.flags = in_phases
        return wheel


def test_a_few_changes(xbuild, tmp_path, cuda13, record_property):
    Kernels(tmp_path, 0, cuda13).check_changes(xbuild, record_property, limit=3)


@pytest.mark.heavy
@pytest.mark.parametrize(("toolkit", "seed"), [("cuda13", 1), ("cuda13", 2), ("cuda12", 3)])
def test_every_kind_of_change(xbuild, tmp_path, record_property, toolkit, seed):
    Kernels(tmp_path, seed, getattr(installs, toolkit)()).check_changes(xbuild, record_property)
