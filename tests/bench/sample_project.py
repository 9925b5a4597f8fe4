"""The project that the build benchmark times, with a manifest for each tool. All use the same sources and flags."""

from support.projects import write_files

PARTS = 16
ARCHS = [75, 80, 90]

PART = """
#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <set>
#include <sstream>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

namespace {
template <class T> long total(int count) {
    std::vector<T> values(count);
    std::iota(values.begin(), values.end(), T(1));
    std::shuffle(values.begin(), values.end(), std::mt19937(NUMBER));
    std::map<std::string, std::set<T>> groups;
    std::unordered_map<T, std::shared_ptr<std::variant<T, std::string>>> names;
    for (T value : values) {
        std::ostringstream name;
        name << "group" << long(value) % 7;
        groups[name.str()].insert(value);
        names[value] = std::make_shared<std::variant<T, std::string>>(value);
    }
    std::deque<T> queue;
    for (auto &[name, members] : groups) queue.insert(queue.end(), members.begin(), members.end());
    std::stable_sort(queue.begin(), queue.end(), std::greater<T>());
    std::function<long(long, T)> add = [&](long sum, T value) { return sum + long(std::get<T>(*names[value])); };
    return std::accumulate(queue.begin(), queue.end(), 0L, add);
}
}

long part_NUMBER(int count) { return total<int>(count) + total<double>(count) + /* offset */ 0; }
"""

KERNEL = """
#include <cub/cub.cuh>

int NAME(const float *in, float *out, int count) {
    size_t bytes = 0;
    return CALL(nullptr, bytes, in, out, count);
}
"""

BINDING = """
#include <Python.h>
#include <cblas.h>

DECLARATIONS
int device_sum(const float *, float *, int), device_scan(const float *, float *, int);

static PyObject *answer(PyObject *, PyObject *) {
    const double x[] = {1, 2, 3};
    return PyLong_FromLong(long(cblas_ddot(3, x, 1, x, 1)) + CALLS);
}
static PyObject *probe(PyObject *, PyObject *) {
    return Py_BuildValue("ii", device_sum(nullptr, nullptr, 1), device_scan(nullptr, nullptr, 1));
}
static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS}, {"probe", probe, METH_NOARGS}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core", nullptr, -1, methods};
PyMODINIT_FUNC PyInit__core() { return PyModule_Create(&definition); }
"""

MANIFEST = """
[build-system]
BUILD_SYSTEM

[project]
name = "sample"
version = "1.0"

[tool.xbuild.cuda]
archs = ARCH_LIST

XBUILD_TABLE

[tool.scikit-build]
build-dir = "build/{wheel_tag}"
wheel.packages = ["sample"]
cmake.define = { CMAKE_CXX_COMPILER_LAUNCHER = "ccache", CMAKE_CUDA_COMPILER_LAUNCHER = "ccache" }
"""

EXTENSION_TABLE = """[[tool.xbuild.extension]]
name = "sample._core"
sources = ["native/*.cc", "native/*.cu"]
std = "c++17"
libraries = ["openblas"]"""

TABLES = {"native": EXTENSION_TABLE, "cmake": '[[tool.xbuild.cmake]]\ndest = "."', "setup.py": ""}

SCIKIT_BUILD_CORE = 'requires = ["scikit-build-core"]\nbuild-backend = "scikit_build_core.build"'
SETUPTOOLS = 'requires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"'

CMAKE = """
cmake_minimum_required(VERSION 3.24)
set(CMAKE_CUDA_ARCHITECTURES ARCH_LIST)
project(sample CXX CUDA)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
file(GLOB parts native/part*.cc native/*.cu)
# Kept apart from Python's include directory, so that ccache serves every Python.
add_library(parts OBJECT ${parts})
Python_add_library(_core MODULE WITH_SOABI native/binding.cc)
target_link_libraries(_core PRIVATE parts openblas)
install(TARGETS _core DESTINATION sample)
"""

MESON = """
project('sample', 'cpp', 'cuda', default_options: ['cpp_std=c++17', 'cuda_std=c++17'])
python = import('python').find_installation(pure: false)
parts = static_library('parts', PART_LIST, cuda_args: GENCODES, pic: true)
blas = meson.get_compiler('cpp').find_library('openblas')
python.extension_module('_core', 'native/binding.cc', link_with: parts, dependencies: blas,
  link_language: 'cpp', link_args: ['-s', '-lcudart_static'], subdir: 'sample', install: true)
install_subdir('sample', install_dir: python.get_install_dir())
"""

SETUP = """
from concurrent.futures import ThreadPoolExecutor
from glob import glob
import os

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class CudaBuild(build_ext):
    def build_extension(self, extension):
        def compile(source):
            output = os.path.join(self.build_temp, os.path.basename(source) + ".o")
            tool = ["nvcc", "-Xcompiler=-fPIC", *GENCODES] if source.endswith(".cu") else ["c++", "-fPIC"]
            includes = ["-I" + path for path in self.include_dirs]
            self.spawn([*tool, "-O3", "-DNDEBUG", "-std=c++17", *includes, "-c", source, "-o", output])
            return output

        def compile_all(sources, **_):
            os.makedirs(self.build_temp, exist_ok=True)
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
                return list(pool.map(compile, sources))

        self.compiler.compile = compile_all
        super().build_extension(extension)


core = Extension("sample._core", glob("native/*.c[cu]"), libraries=["openblas", "cudart_static"],
                 language="c++", extra_link_args=["-s"])
setup(packages=["sample"], ext_modules=[core], cmdclass={"build_ext": CudaBuild})
"""


def fill(template, **values):
    for name, value in values.items():
        template = template.replace(name, str(value))
    return template


def expected_answer(parts=PARTS, offset=0):
    return 14 + parts * 2 * sum(range(1, 101)) + offset


def create(root, scale=1, build="native"):
    """`scale` multiplies the number of C++ and Python files. `build` is what xbuild is to use: a key of `TABLES`."""
    numbers = range(PARTS * scale)
    gencodes = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in ARCHS]
    native = {f"native/part{number}.cc": fill(PART, NUMBER=number) for number in numbers}
    native["native/sum.cu"] = fill(KERNEL, NAME="device_sum", CALL="cub::DeviceReduce::Sum")
    native["native/scan.cu"] = fill(KERNEL, NAME="device_scan", CALL="cub::DeviceScan::InclusiveSum")
    module = "".join(f"def function_{line}(x):\n    return x * {line} + NUMBER\n\n\n" for line in range(60))
    files = {f"sample/module{number}.py": fill(module, NUMBER=number) for number in range(200 * scale - 1)}
    files |= native | {
        "sample/__init__.py": "from ._core import answer, probe\n",
        "native/binding.cc": fill(
            BINDING,
            DECLARATIONS="".join(f"long part_{number}(int);\n" for number in numbers),
            CALLS=" + ".join(f"part_{number}(100)" for number in numbers),
        ),
        "pyproject.toml": fill(
            MANIFEST,
            XBUILD_TABLE=TABLES[build],
            BUILD_SYSTEM=SETUPTOOLS if build == "setup.py" else SCIKIT_BUILD_CORE,
            ARCH_LIST=[f"{arch // 10}.{arch % 10}" for arch in ARCHS],
        ),
        "CMakeLists.txt": fill(CMAKE, ARCH_LIST=" ".join(f"{arch}-real" for arch in ARCHS)),
        "meson.build": fill(MESON, PART_LIST=list(native), GENCODES=gencodes),
        "setup.py": fill(SETUP, GENCODES=gencodes),
    }
    return write_files(root, files)
