"""Extensions and static libraries, as they stand when setuptools is about to compile them."""

from __future__ import annotations

import copy
import importlib
import os
import re
import sys
import sysconfig
from pathlib import Path
from typing import Any

from .intercept import SetupCall
from .members import as_globs
from .report import Report, distinct, literal, without_empty
from .watch import Refused

# Each package that `uses` knows, by its directory in site-packages.
KNOWN_PACKAGES = {
    "jaxlib": "jax",
    "mpi4py": "mpi4py",
    "nanobind": "nanobind",
    "numpy": "numpy",
    "pybind11": "pybind11",
    "tensorflow": "tensorflow",
    "torch": "torch",
}
CUDA_LIBRARIES = {
    **{name: name for name in ["cublas", "cudart", "cudnn", "cufft", "cupti", "curand", "cusolver", "cusparse"]},
    **{"cuda": "cuda-driver", "cudart_static": "cudart", "nccl": "nccl", "nvrtc": "nvrtc"},
}
CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C", ".cu")
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".pxd", ".pxi")


def describe(call: SetupCall, scratch: Path, report: Report) -> None:
    distribution = call.distribution
    limited_api = distribution.get_option_dict("bdist_wheel").get("py_limited_api", ("", ""))[1]
    if re.fullmatch(r"cp3\d+", str(limited_api)):
        report.tool["abi3"] = f"3.{limited_api[3:]}"
    own_libraries = []
    for name, build in distribution.libraries or []:
        target = Target(report, build.get("sources", []))
        target.add_include_dirs(build.get("include_dirs") or [])
        target.add_macros(build.get("macros") or [])
        target.add_compile_flags(build.get("cflags") or [])
        report.add_table("library", {"name": name, "kind": "static", **target.table()})
        own_libraries.append(name)
    has_cmake = "cmake_source_dir" in call.arguments
    for extension in prepared(distribution, scratch, report):
        name = ".".join(filter(None, [distribution.ext_package, extension.name.replace("/", ".")]))
        sources = [os.fspath(source) for source in extension.sources]
        if any(source.endswith(".py") for source in sources):
            report.notes.append(f"{name} stays plain Python: xbuild compiles only .pyx files with Cython")
        elif sources:
            report.add_table("extension", {"name": name, **convert(extension, own_libraries, report)})
        elif (report.root / "CMakeLists.txt").exists():
            has_cmake = True
        else:
            report.notes.append(f"{name} has no sources: build it with a `command`, and ship it with `files`")
    if has_cmake:
        add_cmake(call.arguments, report)


def add_cmake(arguments: dict[str, Any], report: Report) -> None:
    """`arguments` may hold scikit-build's."""
    # xbuild tells CMake where the Python and its packages are.
    args = [arg for arg in arguments.get("cmake_args") or [] if not any(path and path in arg for path in sys.path[1:])]
    args = [literal(arg).replace(sys.executable, "{{ python.executable }}") for arg in args]
    args = [arg.replace(str(report.root), "{{ dirs.source }}") for arg in args]
    source, dest = (report.path(arguments.get(key) or ".") for key in ("cmake_source_dir", "cmake_install_dir"))
    for package in report.tool["packages"]:
        if f"{dest}/".startswith(f"{package}/"):
            dest = os.path.relpath(dest, os.path.dirname(package) or ".")
    report.add_table("cmake", {"source": source, "args": args, "dest": dest})
    report.notes.append("the `cmake` table is a start: check its `defines`, and its `dest` or `collect`")


def prepared(distribution: Any, scratch: Path, report: Report) -> list[Any]:
    """Runs build_ext, the project's own if it has one, and takes each extension instead of compiling it."""
    if not distribution.ext_modules:
        return []
    taken: list[Any] = []

    def take(command: Any, extension: Any) -> None:
        extension, compiler = copy.copy(extension), command.compiler
        extension.include_dirs = [*extension.include_dirs, *compiler.include_dirs]
        extension.library_dirs = [*extension.library_dirs, *compiler.library_dirs]
        extension.libraries = [*extension.libraries, *compiler.libraries]
        extension.define_macros = [*compiler.macros, *extension.define_macros]
        extension.swig_opts = [*command.swig_opts, *extension.swig_opts]
        taken.append(extension)

    declared = list(distribution.ext_modules)
    for name in ["distutils.command.build_ext", "setuptools.command.build_ext", "Cython.Distutils.build_ext"]:
        module: Any = sys.modules.get(name) if name.startswith("Cython") else importlib.import_module(name)
        if module:
            module.build_ext.build_extension = take
    keep_objects_in(scratch)
    distribution.get_option_dict("build")["build_base"] = ("xbuild", str(scratch))
    distribution.get_option_dict("build_ext").update(inplace=("xbuild", "0"), parallel=("xbuild", 0))
    distribution.libraries = None
    try:
        distribution.run_command("build_ext")
    except (Exception, SystemExit, Refused) as error:
        why: str | None = f"it {error}" if isinstance(error, Refused) else f"{type(error).__name__}: {error}"
    else:
        why = None if taken else "it compiles by its own means"
    for extension in declared:
        if any(extension.name == other.name for other in taken):
            continue
        if why:
            report.notes.append(f"build_ext was not followed to its end ({why}), so flags that it adds may be missing")
        elif extension.sources:
            report.notes.append(f"build_ext skips the extension {extension.name} on this machine, so it was left out")
            continue
        taken.append(extension)
    return taken


def keep_objects_in(scratch: Path) -> None:
    """Commands that try a flag would leave their object files in the project."""
    module: Any = importlib.import_module("distutils.ccompiler")
    compile_sources = module.CCompiler.compile

    def redirected(
        compiler: Any, sources: list[str], output_dir: str | None = None, *args: Any, **keywords: Any
    ) -> Any:
        return compile_sources(compiler, sources, output_dir or str(scratch), *args, **keywords)

    module.CCompiler.compile = redirected


def convert(extension: Any, own_libraries: list[str], report: Report) -> dict[str, Any]:
    target = Target(report, extension.sources)
    target.uses += [*own_libraries, *getattr(extension, "xbuild_uses", [])]
    target.rdc = getattr(extension, "xbuild_rdc", False)
    target.is_cxx |= extension.language == "c++" or "-c++" in extension.swig_opts
    # setuptools generates code beside its source, where quoted includes then find their headers.
    generating = [source for source in target.sources if source.endswith((".pyx", ".i"))]
    target.add_include_dirs([os.path.dirname(source) or "." for source in generating] + extension.include_dirs)
    target.add_macros([*extension.define_macros, *((name,) for name in extension.undef_macros)])
    target.add_compile_flags(extension.extra_compile_args or [])
    target.add_link_flags([f"-L{directory}" for directory in extension.library_dirs])
    target.add_link_flags([f"-l{name}" for name in extension.libraries if name not in own_libraries])
    target.add_link_flags([f"-Wl,-rpath,{directory}" for directory in extension.runtime_library_dirs])
    target.add_link_flags([*map(os.fspath, extension.extra_objects), *(extension.extra_link_args or [])])
    if any(source.endswith(".i") for source in generating):
        target.lists["swigflags"] = [target.word(flag) for flag in extension.swig_opts if flag != "-c++"]
    if any(source.endswith(".pyx") for source in generating):
        target.lists["cythonflags"] = cython_flags(extension, report)
        report.requires.append("cython")
    if extension.optional:
        report.notes.append(f"{extension.name} was optional, and now must compile; a feature can make it a choice")
    return target.table()


def cython_flags(extension: Any, report: Report) -> list[str]:
    def pairs(attribute: str) -> list[str]:
        return [literal(f"{key}={value}") for key, value in (getattr(extension, attribute, None) or {}).items()]

    inside = [report.relative(directory) for directory in getattr(extension, "cython_include_dirs", None) or []]
    flags = [f"-X{pair}" for pair in pairs("cython_directives")]
    flags += [f"-E{pair}" for pair in pairs("cython_compile_time_env")]
    return flags + [literal(f"-I{directory}") for directory in inside if directory]


class Target:
    """Sorts a target's flags into the manifest's keys."""

    def __init__(self, report: Report, sources: list[str]) -> None:
        self.report = report
        self.sources = [path for path in map(os.fspath, sources) if not path.endswith(HEADER_SUFFIXES)]
        self.is_cxx = any(source.endswith(CXX_SUFFIXES) for source in self.sources)
        self.uses: list[str] = []
        self.defines: dict[str, str | bool] = {}
        self.standards: dict[bool, str] = {}
        self.rdc = False
        keys = ["include-dirs", "library-dirs", "libraries", "cflags", "cxxflags", "nvccflags", "ldflags"]
        self.lists: dict[str, list[str]] = {key: [] for key in keys}

    def word(self, flag: str) -> str:
        return literal(flag).replace(str(self.report.root), "{{ dirs.source }}")

    def is_supplied(self, directory: str) -> bool:
        """Whether xbuild supplies this directory, by itself or through what this adds to `uses`."""
        path = Path(os.path.abspath(directory))
        for name, module in list(sys.modules.items()):
            is_package = "." not in name and "__path__" in getattr(module, "__dict__", {})
            homes = [Path(home) for home in module.__path__] if is_package else []
            is_inside = any(home in path.parents and self.report.relative(home) is None for home in homes)
            if is_inside and (name in KNOWN_PACKAGES or hasattr(module, "get_include")):
                self.uses.append(KNOWN_PACKAGES.get(name, f"python:{name}"))
                self.report.requires.append(KNOWN_PACKAGES.get(name, name))
                return True
        toolkits = [parent for parent in path.parents if (parent / "bin/nvcc").exists() and parent != Path("/usr")]
        pythons = [*sysconfig.get_paths().values(), sysconfig.get_config_var("LIBDIR"), f"{sys.exec_prefix}/include"]
        return str(path) in pythons or (bool(toolkits) and toolkits[0] != Path("/"))

    def add_include_dirs(self, directories: list[Any]) -> None:
        # Some scripts pass an object whose text is the path, to delay an import.
        texts = [str(directory) or "." for directory in directories]
        self.lists["include-dirs"] += [self.report.path(text) for text in texts if not self.is_supplied(text)]

    def add_macros(self, macros: list[tuple[Any, ...]]) -> None:
        for name, *value in macros:
            if not value:
                self.defines.pop(name, None)
                self.add_compile_flags([f"-U{name}"])
            elif name != "Py_LIMITED_API" or "abi3" not in self.report.tool:
                name, is_joined, joined = name.partition("=")
                self.defines[name] = self.word(joined) if is_joined else value[0] is None or self.word(str(value[0]))

    def add_compile_flags(self, flags: list[str] | dict[str, list[str]]) -> None:
        has_c = any(source.endswith(".c") for source in self.sources) or not self.is_cxx
        host_keys = ["cflags"] * has_c + ["cxxflags"] * self.is_cxx
        if isinstance(flags, dict):
            self.add_nvcc_flags(flags.get("nvcc", []))
            flags = [flag for key, more in flags.items() if key != "nvcc" for flag in more]
        words = iter(flags)
        for flag in words:
            if flag.startswith("-std="):
                self.standards["++" in flag] = flag[5:]
            elif flag.startswith("-I"):
                self.add_include_dirs([flag[2:] or next(words, "")])
            elif flag.startswith("-D"):
                self.add_macros([(flag[2:] or next(words, ""), None)])
            elif flag == "-fopenmp":
                self.uses.append("openmp")
            # pybind11 adds -g0, which would defeat --debug.
            elif flag not in ("-g0", "-fPIC", "-O3"):
                for key in host_keys:
                    self.lists[key].append(self.word(flag))

    def add_nvcc_flags(self, flags: list[str]) -> None:
        words = iter(flags)
        for flag in words:
            if flag.startswith("-std="):
                self.standards[True] = flag[5:]
            elif flag in ("-rdc=true", "--relocatable-device-code=true"):
                self.rdc = True
            elif re.match(r"-gencode|--generate-code|-arch|--gpu-architecture", flag):
                self.add_architecture(flag if re.search(r"\d", flag) or "=" in flag else next(words, ""))
            else:
                self.lists["nvccflags"].append(self.word(flag))

    def add_architecture(self, flag: str) -> None:
        archs = self.report.tool.setdefault("cuda", {}).setdefault("archs", [])
        archs += re.findall(r"\b(?:native|all-major|all)$", flag)
        for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d[af]?)", flag.rpartition("code=")[2]):
            archs.append(f"{major}.{minor}" + ("+PTX" if kind == "compute" or "code=" not in flag else ""))
        archs[:] = [arch for arch in distinct(archs) if f"{arch}+PTX" not in archs]

    def add_link_flags(self, flags: list[str]) -> None:
        for flag in flags:
            if flag.startswith("-L") and flag[2:]:
                self.lists["library-dirs"] += [] if self.is_supplied(flag[2:]) else [self.report.path(flag[2:])]
            elif flag.startswith("-l") and flag[2:] in CUDA_LIBRARIES:
                self.uses.append(CUDA_LIBRARIES[flag[2:]])
                self.report.tool["features"] = {"cuda": {"default": True}}
            elif flag.startswith("-l") and flag[2:]:
                self.lists["libraries"].append(literal(flag[2:]))
            elif flag in ("-fopenmp", "-lgomp"):
                self.uses.append("openmp")
            elif not (flag.startswith("-Wl,-rpath,") and self.is_supplied(flag[11:])):
                self.lists["ldflags"].append(self.word(flag))

    def table(self) -> dict[str, Any]:
        has_cxx_source = any(source.endswith(CXX_SUFFIXES) for source in self.sources)
        generates = any(source.endswith((".pyx", ".i")) for source in self.sources)
        if self.is_cxx and not has_cxx_source and not generates:
            self.lists["libraries"].append("stdc++")
        if "torch" in self.uses:
            self.report.requires.append("torch")
        if any(flag.endswith("=native") for flags in self.lists.values() for flag in flags):
            self.report.notes.append("a flag such as -march=native was kept, so the wheel may not run on other CPUs")
        standards = list(self.standards.values())
        lists = {key: distinct(words) if key.endswith("-dirs") else words for key, words in self.lists.items()}
        return without_empty(
            {
                "sources": as_globs(self.sources, self.report),
                "language": "c++" if self.is_cxx and generates and not has_cxx_source else None,
                "uses": distinct(self.uses),
                "std": standards[0] if len(standards) == 1 else standards,
                "defines": self.defines,
                **lists,
                "rdc": self.rdc,
            }
        )
