"""xbuild's flags are those of pybind11's, nanobind's, Cython's and torch's own build code, but for stated reasons.

Each test runs that build code on the same sources, and compares the commands.
"""

import json
import os
import re
import shlex
import sysconfig

import pytest

from support import REPO, frameworks, installs
from support.commands import run
from support.flags import Recorder, compiling, linking, planned_commands
from support.odd_projects import table
from support.projects import DEMO_FILES, DEMO_MANIFEST

# Every flag that only one side may give, with the reason. docs/flags.md lists them under "Differences".
ONLY_OURS = {
    "-fno-canonical-system-headers": "the depfile then shows a link on the way to a header",
    "-pthread": "std::thread needs it before glibc 2.34",
    "-lm": "C sources that call libm need no `libraries`",
    "-O3": "all code is optimised alike, nvcc's host code too",
    "-Wl,-s": "a release build is stripped",
    "-Wl,-z,noexecstack": "glibc 2.41 does not load a module with an executable stack",
    "-std=gnu++17": "a library's minimum does not take away the compiler's default dialect",
    "-D_GLIBCXX_USE_CXX11_ABI=1": "the compiler's default need not be torch's ABI",
    "-lcudart_static": "`cuda.runtime` is static by default",
    "-lrt": "the static CUDA runtime needs it",
    "-ldl": "the static CUDA runtime needs it",
    "-lpthread": "the static CUDA runtime needs it",
}
ONLY_THEIRS = {
    "-g0": "xbuild asks for no debug information that it would have to take back",
    "-std=c++17": "see -std=gnu++17",
    "-flto": "link-time optimisation makes each rebuild slow",
    "-fno-fat-lto-objects": "see -flto",
    "-Os": "an extension often holds the code that has to be fast, beside its bindings",
    "-fno-stack-protector": "the compiler's hardening stays",
    "-mtls-dialect=gnu2": "not every compiler has it, and the gain is small",
    "-DNB_COMPACT_ASSERTIONS": "a wheel's users cannot rebuild it to see a message",
    "-ffunction-sections": "only nanobind's runtime has much code that is not used",
    "-fdata-sections": "see -ffunction-sections",
    "-Wl,--enable-new-dtags": "the linker's default decides between RPATH and RUNPATH",
    "-lcudart": "see -lcudart_static",
}

# Flags that say where files are, how a step is tracked, or what is printed.
OF_NO_EFFECT = re.compile(
    r"-[ILM].*|-c|-o|-x|-isystem.*|-W[^l].*|-Wl,(--trace|-rpath.*|-soname.*)|-f(file|debug|macro)-prefix-map=.*|-D\w+_EXPORTS"
    r"|--generate-dependencies.*|--dependency-output|--compiler-options|-ccbin.*|-Xcudafe|-Xcicc|--orig_src_path_name=.*"
    r"|--objdir-as-tempdir|--frandom-seed=.*|--threads=.*"
)
# setuptools adds the flags that Python itself was built with, which are no choice of the peer's.
OF_PYTHON = {
    word for name in ["CFLAGS", "LDSHARED", "LDFLAGS"] for word in shlex.split(sysconfig.get_config_var(name) or "")
} - {"-shared", "-DNDEBUG"}


def flags_of(command):
    words = (word.removeprefix("-Xcompiler=").strip("'") for word in command[1:])
    flags = (word for word in words if word.startswith("-") and not OF_NO_EFFECT.fullmatch(word))
    return {re.sub(r"^(-D\w+)=1$", r"\1", flag) if "_ABI" not in flag else flag for flag in flags}


def assert_alike(ours, theirs, by_setuptools=False):
    ours, theirs = flags_of(ours), flags_of(theirs)
    assert ours - theirs - ONLY_OURS.keys() == set()
    assert theirs - ours - ONLY_THEIRS.keys() - (OF_PYTHON if by_setuptools else set()) == set()


def project_of(make_project, files, root_keys="", **keys):
    manifest = f"{DEMO_MANIFEST}[tool.xbuild]\n{root_keys}\n{table('extension', name='demo.m', **keys)}"
    return make_project(DEMO_FILES | {"pyproject.toml": manifest} | files)


def setuptools_commands(project, python, env=None, recorder=None):
    recorder = recorder or Recorder(project.parent / "recorder")
    compilers = {"CC": recorder.in_place_of("gcc"), "CXX": recorder.in_place_of("g++")}
    run(python, "setup.py", "build_ext", cwd=project, env=compilers | (env or {}))
    return recorder.commands()


def cmake_commands(project, python, package, line):
    """The commands of a release build that finds `package`, and makes the module `m` with `line`."""
    (project / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.18)
        project(m CXX)
        find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
        find_package({package} CONFIG REQUIRED)
        {line}
    """)
    build = project.parent / "cmake"
    defines = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
        "Python_EXECUTABLE": python,
        f"{package}_DIR": run(python, "-m", package, "--cmake_dir" if package == "nanobind" else "--cmakedir").lines[0],
    }
    run("cmake", "-S", project, "-B", build, "-GUnix Makefiles", *(f"-D{name}={it}" for name, it in defines.items()))
    lines = [entry["command"] for entry in json.loads((build / "compile_commands.json").read_text())]
    lines.append((build / "CMakeFiles/m.dir/link.txt").read_text())
    return [shlex.split(line.replace("-flto=auto", "-flto")) for line in lines]


def test_the_manual_lists_every_difference():
    _, differences = (REPO / "docs/flags.md").read_text().split("## Differences")
    assert [flag for flag in ONLY_OURS | ONLY_THEIRS if f"`{flag}`" not in differences] == []


def test_pybind11s_setuptools_helper(xbuild, make_project, build_python):
    setup = """
        from pybind11.setup_helpers import Pybind11Extension
        from setuptools import setup
        setup(packages=[], ext_modules=[Pybind11Extension("demo.m", ["m.cc"], cxx_std=14)])
    """
    project = project_of(
        make_project, {"m.cc": "", "setup.py": setup}, sources=["m.cc"], uses=["pybind11"], std="c++14"
    )
    ours, theirs = planned_commands(xbuild, project), setuptools_commands(project, build_python)
    assert_alike(compiling(ours, "m.cc"), compiling(theirs, "m.cc"), by_setuptools=True)
    assert_alike(linking(ours), [word for word in linking(theirs) if word != "-DNDEBUG"], by_setuptools=True)


def assert_links_alike(ours, theirs):
    """CMake repeats the flags of the compiles in the link, where they do nothing."""
    assert_alike(linking(ours), [word for word in linking(theirs) if word not in ("-fPIC", "-O3", "-DNDEBUG")])


def test_pybind11s_cmake_function(xbuild, make_project, build_python):
    project = project_of(make_project, {"m.cc": ""}, sources=["m.cc"], uses=["pybind11"])
    ours = planned_commands(xbuild, project)
    theirs = cmake_commands(project, build_python, "pybind11", "pybind11_add_module(m m.cc)")
    assert_alike(compiling(ours, "m.cc"), compiling(theirs, "m.cc"))
    assert_links_alike(ours, theirs)


@pytest.mark.parametrize(("key", "option"), [("", ""), ("free-threaded = true", "FREE_THREADED")])
def test_nanobinds_cmake_function(xbuild, make_project, build_python, key, option):
    project = project_of(make_project, {"m.cc": ""}, key, sources=["m.cc"], uses=["nanobind"])
    ours = planned_commands(xbuild, project)
    theirs = cmake_commands(project, build_python, "nanobind", f"nanobind_add_module(m {option} m.cc)")
    assert_alike(compiling(ours, "m.cc"), compiling(theirs, "m.cc"))
    assert_alike(compiling(ours, "nb_combined.cpp"), compiling(theirs, "nb_func.cpp"))
    assert_links_alike(ours, theirs)


CYTHON_FILES = {
    "demo/m.pyx": """
        # A comment.

        # distutils: sources = native/one.c
        # distutils: define_macros = [ON, SIZE=3, "TEXT=a b"]
        # distutils: undef_macros = GONE
        # distutils: extra_compile_args = -ffast-math
        # distutils: libraries = z
        # distutils: extra_objects = native/prebuilt.o
        cimport demo.near
        include "part.pxi"
        # distutils: libraries = too_late
    """,
    "demo/m.pxd": "# distutils: language = c++\n# distutils: sources = native/not_inherited.c\n",
    "demo/near.pxd": """
        # distutils: libraries = [z, yaml]
        # distutils: define_macros = NOT_INHERITED
        # distutils: extra_link_args = -Wl,-z,now
        from demo.deep.far cimport *
    """,
    "demo/part.pxi": '# distutils: libraries = not_read\ncimport top\n"""\ncimport unused\n"""\n',
    "demo/deep/__init__.py": "",
    "demo/deep/__init__.pxd": "",
    "demo/deep/far.pxd": """
        # distutils: include_dirs = headers
        # distutils: library_dirs = libs
        # distutils: runtime_library_dirs = /opt/far/lib
        cimport demo.near
        cdef extern from "beside.h":
            pass
    """,
    "demo/deep/beside.h": "",
    "top.pxd": "# distutils: extra_compile_args = -fno-math-errno\n",
    "unused.pxd": "# distutils: libraries = unused\n",
    "native/one.c": "",
    "native/not_inherited.c": "",
    "native/prebuilt.o": "",
    "setup.py": """
        from Cython.Build import cythonize
        from setuptools import setup
        setup(packages=[], ext_modules=cythonize("demo/m.pyx"))
    """,
}


def test_cythonize(xbuild, make_project, build_python):
    project = project_of(make_project, CYTHON_FILES, sources=["demo/m.pyx"])
    ours, theirs = planned_commands(xbuild, project), setuptools_commands(project, build_python)
    assert len([words for words in ours if "-c" in words]) == len([words for words in theirs if "-c" in words]) == 2
    assert_alike(compiling(ours, "one.c"), compiling(theirs, "one.c"), by_setuptools=True)
    assert_alike(linking(ours), [word for word in linking(theirs) if word != "-DNDEBUG"], by_setuptools=True)
    # Python 3.12 spells the same request `-fno-strict-overflow`.
    assert "-fwrapv" in compiling(ours, "m.cc")
    assert_alike(compiling(ours, "m.cc"), [*compiling(theirs, "m.cpp"), "-fwrapv"], by_setuptools=True)

    for commands in (ours, theirs):
        assert {"-Iheaders", "-Idemo/deep"} < set(compiling(commands, "one.c"))
        assert {"-Llibs", "native/prebuilt.o"} < set(linking(commands))
        assert "/opt/far/lib" in " ".join(linking(commands))


@pytest.mark.heavy
def test_torchs_cuda_extension(xbuild, make_project, tmp_path):
    setup = """
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CUDAExtension
        modules = [CUDAExtension("demo.m", ["m.cc", "k.cu"])]
        setup(packages=[], ext_modules=modules, cmdclass={"build_ext": BuildExtension})
    """
    files = {"m.cc": "", "k.cu": "", "setup.py": setup}
    project = project_of(make_project, files, sources=["m.cc", "k.cu"], uses=["torch"])
    python = frameworks.torch()
    toolkit = installs.site_packages(python.parents[1]) / "nvidia/cu13"
    recorder = Recorder(tmp_path / "recorder")
    env = {"CUDA_HOME": toolkit, "TORCH_CUDA_ARCH_LIST": "8.0;9.0a"}
    ours = planned_commands(xbuild, project, "--python", python, env=env)
    nvcc = {"PYTORCH_NVCC": recorder.in_place_of(toolkit / "bin/nvcc")}
    theirs = setuptools_commands(project, python, env | nvcc, recorder)

    assert_alike(compiling(ours, "m.cc"), compiling(theirs, "m.cc"), by_setuptools=True)
    assert_alike(compiling(ours, "k.cu"), compiling(theirs, "k.cu"))
    assert_alike(linking(ours), [word for word in linking(theirs) if word != "-DNDEBUG"], by_setuptools=True)
    for source in ("m.cc", "k.cu"):
        their_dirs, our_dirs = (
            {os.path.realpath(word[2:]) for word in compiling(commands, source) if word.startswith("-I")}
            for commands in (theirs, ours)
        )
        assert {directory for directory in their_dirs if "site-packages" in directory} <= our_dirs
