"""Real builds whose compiles go through `xbuild cc`."""

import shlex
import shutil

import pytest

from support import frameworks, installs
from support.commands import run
from support.projects import edit, write_files
from support.toolchains import script

PROGRAM = {
    "src/main.c": """
        #include <stdio.h>
        int left(void), right(void);
        int main(void) { printf("%d", left() + right()); }
    """,
    "src/left.c": "#include <left.h>\nint left(void) { return LEFT; }",
    "src/right.c": '#include "right.h"\nint right(void) { return RIGHT; }',
    "src/right.h": "#define RIGHT 2",
    "include/left.h": "#define LEFT 40",
    "first/.keep": "",
}
ALL_RAN, ALL_CACHED = ["ran"] * 3, ["cached"] * 3

MAKEFILE = b"""
OBJECTS = src/main.o src/left.o src/right.o
CPPFLAGS = -Ifirst -I$(CURDIR)/include -MMD -MP
program: $(OBJECTS)
\t$(CC) -o $@ $^
-include $(OBJECTS:.o=.d)
"""

CMAKE = """
    cmake_minimum_required(VERSION 3.18)
    project(program C)
    configure_file(include/left.h generated/left.h COPYONLY)
    add_executable(program src/main.c src/left.c src/right.c)
    target_include_directories(program PRIVATE first ${CMAKE_BINARY_DIR}/generated)
"""

MESON = """
    project('program', 'c', default_options: ['buildtype=release'])
    executable('program', 'src/main.c', 'src/left.c', 'src/right.c', include_directories: ['first', 'include'])
"""


def test_make(cc, make_project):
    def build(project):
        run("make", "-j4", f"CC={shlex.join(map(str, cc.words))} gcc", cwd=project, env=cc.env)
        return run(project / "program").stdout, cc.outcomes()

    first, second = (make_project(PROGRAM | {"Makefile": MAKEFILE}, name) for name in ["one", "two"])
    assert build(first) == ("42", ALL_RAN)
    assert build(second) == ("42", ALL_CACHED)
    shutil.rmtree(first)
    # make learns of this header only from the depfile that the hit has written.
    edit(second / "include/left.h", "40", "50")
    assert build(second) == ("52", ["ran"])


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_cmake(cc, make_project, generator):
    def build(project, name):
        launcher = f"-DCMAKE_C_COMPILER_LAUNCHER={cc.xbuild.path};cc"
        run("cmake", "-G", generator, "-B", name, launcher, "-DCMAKE_BUILD_TYPE=Release", cwd=project)
        run("cmake", "--build", name, "-j4", cwd=project, env=cc.env)
        return run(project / name / "program").stdout, cc.outcomes()

    first, second = (make_project(PROGRAM | {"CMakeLists.txt": CMAKE}, name) for name in ["one", "number two"])
    assert build(first, "build") == ("42", ALL_RAN)
    assert build(second, "../elsewhere") == ("42", ALL_CACHED)
    edit(second / "src/right.h", "2", "3")
    assert build(second, "../elsewhere") == ("43", ["ran"])
    write_files(first, {"first/left.h": "#define LEFT 60"})
    assert build(first, "fresh") == ("62", ["cached", "cached", "ran"])


def test_meson(cc, make_project):
    meson = installs.venv("meson", ["meson==1.9.1"]) / "bin/meson"
    for name, outcomes in [("one", ALL_RAN), ("two", ALL_CACHED)]:
        project = make_project(PROGRAM | {"meson.build": MESON}, name)
        run(meson, "setup", "build", cwd=project, env=cc.env | {"CC": f"{shlex.join(map(str, cc.words))} gcc"})
        cc.entries()
        run("ninja", "-C", "build", cwd=project, env=cc.env)
        assert (run(project / "build/program").stdout, cc.outcomes()) == ("42", outcomes)


def test_setuptools_shares_objects_between_environments(cc, make_project, make_venv):
    files = {
        "setup.py": """
            from setuptools import Extension, setup
            setup(name="demo", ext_modules=[Extension("demo", ["demo.c"])])
        """,
        "demo.c": """
            #include <Python.h>
            static PyModuleDef module = {PyModuleDef_HEAD_INIT, "demo", "42"};
            PyMODINIT_FUNC PyInit_demo(void) { return PyModuleDef_Init(&module); }
        """,
    }
    project = make_project(files)
    env = cc.env | {"CC": f"{shlex.join(map(str, cc.words))} gcc"}
    env["PYTHONPATH"] = installs.site_packages(installs.build_env())
    for outcome in ["ran", "cached"]:
        python = make_venv().prefix / "bin/python"
        run(python, "setup.py", "build_ext", "--inplace", "--force", cwd=project, env=env)
        assert cc.outcomes() == [outcome]
        assert run(python, "-c", "import demo; print(demo.__doc__)", cwd=project).lines == ["42"]


@pytest.mark.heavy
def test_torchs_build_extension(cc, make_project):
    files = {
        "setup.py": """
            from setuptools import setup
            from torch.utils.cpp_extension import BuildExtension, CUDAExtension
            modules = [CUDAExtension("demo", ["m.cc", "k.cu"])]
            setup(name="demo", ext_modules=modules, cmdclass={"build_ext": BuildExtension})
        """,
        "m.cc": """
            #include <Python.h>
            #include <c10/core/ScalarType.h>
            int answer();
            static PyModuleDef module = {PyModuleDef_HEAD_INIT, "demo"};
            PyMODINIT_FUNC PyInit_demo() {
                PyObject *made = PyModule_Create(&module);
                PyModule_AddIntConstant(made, "answer", answer() + c10::elementSize(c10::kHalf));
                return made;
            }
        """,
        "k.cu": "#include <c10/util/Half.h>\n__global__ void k(c10::Half *x) { *x = 1; }\nint answer() { return 40; }",
    }
    project, python = make_project(files), frameworks.torch()
    toolkit = installs.site_packages(python.parents[1]) / "nvidia/cu13"
    # NVIDIA's wheel has the runtime only under its versioned name.
    (project / "libcudart.so").symlink_to(toolkit / "lib/libcudart.so.13")
    launcher = shlex.join(map(str, cc.words))
    env = cc.env | {"CXX": script(project / "bin/g++", f'exec {launcher} g++ "$@"')}
    env |= {"PYTORCH_NVCC": f"{launcher} {toolkit}/bin/nvcc"}
    env |= {"CUDA_HOME": toolkit, "TORCH_CUDA_ARCH_LIST": "8.0", "LDFLAGS": f"-L{project}"}
    for outcome in ["ran", "cached"]:
        run(python, "setup.py", "build_ext", "--inplace", "--force", cwd=project, env=env)
        assert cc.outcomes() == [outcome] * 2
        shutil.rmtree(project / "build")
        assert run(python, "-c", "import torch, demo; print(demo.answer)", cwd=project).lines == ["42"]
