"""Calls one PEP 517 hook of a project's own backend. Its argument is the file of a request from `hooks.rs`."""

from __future__ import annotations

import importlib
import importlib.machinery
import json
import os
import platform
import re
import site
import sys
import sysconfig
from typing import Any, Iterator

# Each build of Python has compile flags of its own, which would keep Pythons from sharing an object.
STANDARD_FLAGS = ["-O3", "-DNDEBUG", "-fno-strict-overflow", "-Wall"]
# Those of its flags that say where headers are and what the code is for.
KEPT_FLAGS = re.compile(r"(?:^| )((?:-I|-isystem|-isysroot|-arch) *\S+|-m32|-m64|-mmacosx\S+)")


def use_compilers(compilers: dict[str, str], is_cross_build: bool, links_plainly: bool) -> None:
    """Changes what setuptools and scripts learn from `sysconfig` of how to compile."""
    config = sysconfig.get_config_vars()
    kept = [] if is_cross_build else KEPT_FLAGS.findall(config.get("CFLAGS") or "")
    config["CFLAGS"] = " ".join(STANDARD_FLAGS + kept)
    for compiler, linker in [("CC", "LDSHARED"), ("CXX", "LDCXXSHARED")]:
        if compiler in compilers:
            old, command = config.get(compiler) or "", config.get(linker) or ""
            flags = command[len(old) :] if command.startswith(old) and not is_cross_build else " -shared"
            if links_plainly:
                flags = re.sub(r" -(Wl,|f)\S+", "", flags)
            config[compiler], config[linker] = compilers[compiler], compilers[compiler] + flags
    config["AR"] = "ar"
    # Before setuptools 60, distutils takes its own copy of these variables.
    for name, module in sys.modules.items():
        if name.startswith("_sysconfigdata"):
            module.build_time_vars.update(config)


def pose_as(machine: str) -> None:
    """Scripts choose sources and flags by the processor that they are told of."""
    uname = os.uname_result((*os.uname()[:4], machine))
    os.uname = lambda: uname
    platform.processor = lambda: machine
    vars(platform)["_uname_cache"] = None


def pretend_gpu() -> None:
    """Scripts leave their kernels out unless torch finds a GPU."""
    loader = importlib.machinery.SourceFileLoader
    execute = loader.exec_module

    def exec_module(self: Any, module: Any) -> None:
        execute(self, module)
        if module.__name__ == "torch" and hasattr(module, "cuda") and not module.cuda.is_available():
            vars(module.cuda).update(
                is_available=lambda: True,
                device_count=lambda: 1,
                current_device=lambda: 0,
                get_device_capability=lambda device=None: (8, 0),
            )

    loader.exec_module = exec_module  # type: ignore[method-assign]


class SortedEntries:
    """What `os.scandir` returns, in the order of the names."""

    def __init__(self, entries: Any) -> None:
        with entries:
            self.entries: Iterator[os.DirEntry[Any]] = iter(sorted(entries, key=lambda entry: entry.name))

    def __iter__(self) -> SortedEntries:
        return self

    def __next__(self) -> os.DirEntry[Any]:
        return next(self.entries)

    def __enter__(self) -> SortedEntries:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def close(self) -> None:
        pass


class Sorted:
    """One of the functions that list a directory. Like those, it does not become a method in a class."""

    def __init__(self, listing: Any, sort: Any) -> None:
        self.listing, self.sort = listing, sort

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.sort(self.listing(*args, **keywords))


def sort_listings() -> None:
    """The order of `glob("*.c")` is the file system's, and becomes that of the code in the binary."""
    vars(os).update(listdir=Sorted(os.listdir, sorted), scandir=Sorted(os.scandir, SortedEntries))


def keep_bytecode_below(directories: list[str]) -> None:
    """Compiling setuptools anew would be most of a hook's time. The project's own bytecode could reach its wheel."""
    loader = importlib.machinery.SourceFileLoader
    write = loader.set_data

    def set_data(self: Any, path: str, *args: Any, **keywords: Any) -> None:
        if any(os.path.realpath(path).startswith(directory + os.sep) for directory in directories):
            write(self, path, *args, **keywords)

    loader.set_data = set_data  # type: ignore[method-assign]
    sys.dont_write_bytecode = False


def load_backend(name: str, path: list[str]) -> Any:
    sys.path[:0] = [os.path.abspath(directory) for directory in path]
    module, _, attributes = name.partition(":")
    backend = importlib.import_module(module.strip())
    for attribute in filter(None, attributes.strip().split(".")):
        backend = getattr(backend, attribute)
    return backend


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        request = json.load(file)
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(os.path.realpath(__file__))]
    keep_bytecode_below(request["bytecode_dirs"])
    for directory in request["fetched_dirs"]:
        site.addsitedir(directory)
    sort_listings()
    if request["compilers"]:
        use_compilers(request["compilers"], request["machine"] is not None, request["links_plainly"])
    if request["machine"]:
        pose_as(request["machine"])
    if request["pretends_gpu"]:
        pretend_gpu()

    backend = load_backend(request["backend"], request["backend_path"])
    if request["hook"].startswith("get_requires") and not hasattr(backend, request["hook"]):
        result = []
    else:
        result = getattr(backend, request["hook"])(*request["args"], request["config_settings"] or None)
    with open(request["result_file"], "w", encoding="utf-8") as file:
        json.dump(result, file)


# A backend's worker processes may import this file.
if __name__ == "__main__":
    main()
