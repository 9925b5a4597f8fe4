"""Wheels of a distribution called torch that is laid out as the real one, and is a few kilobytes.

Each release has C++ symbols of its own, and C symbols that stay. The versions are above any on PyPI.
"""

import zipfile
from pathlib import Path

from .commands import run
from .projects import write_files

# For each version: its CUDA, and the requirement that shows it.
RELEASES = {
    "7.9.0": (None, None),
    "7.10.1": ("12.9", "nvidia-cuda-runtime-cu12==12.9.79"),
    "7.11.0": ("13.0", "cuda-toolkit[cudart]==13.0.2"),
    "7.12.0": ("13.0", "cuda-toolkit[cudart]==13.0.2"),
}
LIBRARIES = ["c10", "torch", "torch_cpu", "torch_python", "c10_cuda", "torch_cuda"]
HEADER = """
    #ifdef __cplusplus
    namespace c10 {{ inline namespace v{minor} {{ int minor(); }} }}
    extern "C"
    #endif
    int aoti_torch_minor(void);
"""
# The ways in which the real one's headers lead to Python.
BINDING_HEADERS = {
    "torch/extension.h": "#include <torch/all.h>\n#include <torch/python.h>\n",
    "torch/torch.h": """
        #include <torch/all.h>
        #ifdef TORCH_API_INCLUDE_EXTENSION_H
        #include <torch/extension.h>
        #endif
    """,
    "torch/python.h": "#pragma once\n#include <pybind11/pybind11.h>\nnamespace py = pybind11;\n",
    "pybind11/pybind11.h": """
        #pragma once
        #include <Python.h>
        namespace pybind11 { struct object { PyObject *pointer; }; }
        #define PYBIND11_MODULE(name, variable) void bind_##name(pybind11::object variable)
    """,
}
INIT = """
    import ctypes, os
    import torch_dependency
    from .version import __version__
    ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib/libc10.so"))
"""

MODULE = """
    #include <Python.h>
    #include <torch/extension.h>

    extern "C" int helper(void);
    static PyObject *answer(PyObject *, PyObject *) { return PyLong_FromLong(helper() + CALL); }
    static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS}, {}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_core", nullptr, -1, methods};
    PyMODINIT_FUNC PyInit__core() { return PyModule_Create(&module); }
"""
MANIFEST = """
[build-system]
requires = {requires!r}
build-backend = "xbuild_wheel"
[project]
name = "demo"
version = "1.0"
dynamic = ["dependencies"]
[tool.xbuild]
metadata.dependencies = {dependencies!r}
{settings}
[[tool.xbuild.extension]]
name = "demo._core"
sources = ["src/*"]
uses = ["torch"]
"""
PIN = "torch=={{ deps.torch.major }}.{{ deps.torch.minor }}.*"
KERNEL = "__global__ void fill(int *out) { *out = 1; }\nvoid launch() { fill<<<1, 1>>>(nullptr); }\n"


def project_files(settings="", call="c10::minor()", dependencies=(PIN,), requires=("xbuild-wheel", "torch")):
    """A project whose `demo.answer()` is 100 more than the minor version of the torch that it runs in."""
    return {
        "pyproject.toml": MANIFEST.format(settings=settings, dependencies=list(dependencies), requires=list(requires)),
        "demo/__init__.py": "import torch\nfrom ._core import answer\n",
        "src/module.cc": MODULE.replace("CALL", call),
        "src/helper.cc": 'extern "C" int helper(void) { return 100; }\n',
    }


def write_wheels(directory):
    """Writes every release, and the one distribution that they require, into `directory`."""
    _write_wheel(directory, "torch_dependency", "1.0", "py3-none-any", {"torch_dependency.py": ""}, [])
    for version, (cuda, requirement) in RELEASES.items():
        minor = version.split(".")[1]
        header = HEADER.format(minor=minor)
        files = {
            "torch/__init__.py": INIT,
            "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\n",
            "torch/utils/cpp_extension.py": "",
            "torch/include/torch/all.h": header,
            **{f"torch/include/{name}": text for name, text in BINDING_HEADERS.items()},
        }
        sources = {
            "c10": f'{header}const char *abi = "__cxx11"; int c10::minor() {{ return {minor}; }}',
            "torch_cpu": f'extern "C" int aoti_torch_minor(void) {{ return {minor}; }}',
        }
        for name in LIBRARIES:
            library = directory / f"lib{name}.so"
            run(
                "c++",
                "-shared",
                "-fPIC",
                f"-Wl,-soname,{library.name}",
                "-xc++",
                "-",
                "-o",
                library,
                input=sources.get(name),
            )
            files[f"torch/lib/{library.name}"] = library.read_bytes()
            library.unlink()
        # The marker keeps installers from fetching CUDA.
        requires = ["torch-dependency", *([f"{requirement}; sys_platform == 'never'"] if requirement else [])]
        _write_wheel(directory, "torch", version, "py3-none-manylinux_2_28_x86_64", files, requires)
    return directory


def _write_wheel(directory, name, version, tag, files, requires):
    info = f"{name}-{version}.dist-info"
    requirements = "".join(f"Requires-Dist: {it}\n" for it in requires)
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requirements}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    tree = write_files(Path(directory, "unpacked", info), files)
    with zipfile.ZipFile(Path(directory, f"{name}-{version}-{tag}.whl"), "w") as archive:
        for path in files:
            archive.write(tree / path, path)
