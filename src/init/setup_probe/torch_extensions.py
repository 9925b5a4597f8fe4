"""Makes torch describe extensions instead of preparing them, and recognises a build for its stable ABI."""

from __future__ import annotations

import importlib
import os
import re
from typing import Any, Callable

from .report import Report

STABLE_ABI_MACRO = "TORCH_TARGET_VERSION"


def patch_torch(module: Any) -> None:
    """Replaces torch's helpers, which fail on a machine with no CUDA. `uses = ["torch"]` does their work."""
    setuptools: Any = importlib.import_module("setuptools")
    build_ext: Any = importlib.import_module("setuptools.command.build_ext")

    def cpp_extension(name: str, sources: list[str], *args: Any, **keywords: Any) -> Any:
        made = setuptools.Extension(name, list(map(os.fspath, sources)), *args, **keywords)
        made.xbuild_uses = ["torch"]
        return made

    def cuda_extension(name: str, sources: list[str], *args: Any, **keywords: Any) -> Any:
        has_device_link = keywords.pop("dlink", False)
        device_libraries = keywords.pop("dlink_libraries", None) or []
        made = cpp_extension(name, sources, *args, **keywords)
        made.xbuild_rdc = bool(has_device_link or device_libraries)
        made.libraries = [*made.libraries, *device_libraries]
        if not any(source.endswith(".cu") for source in made.sources):
            # Nothing else would tell that it needs the toolkit.
            made.libraries.append("cudart")
        return made

    def build_extensions(command: Any) -> None:
        for extension in command.extensions:
            sort_flags_by_compiler(extension)
        super(stand_in, command).build_extensions()

    methods = {
        "build_extensions": build_extensions,
        "with_options": classmethod(lambda command, **_: command),
        "__module__": __name__,
    }
    stand_in: Any = type("BuildExtension", (build_ext.build_ext,), methods)
    module.CppExtension = cpp_extension
    module.CUDAExtension = cuda_extension
    module.BuildExtension = stand_in


def sort_flags_by_compiler(extension: Any) -> None:
    """Leaves the extension's flags under "cxx" and "nvcc". torch gives a plain list to both, and ignores other keys."""
    flags = extension.extra_compile_args or []
    if not isinstance(flags, dict):
        flags = {"cxx": flags, "nvcc": flags}
    if flags.get("nvcc_dlink"):
        extension.xbuild_rdc = True
    extension.extra_compile_args = {compiler: list(flags.get(compiler, [])) for compiler in ("cxx", "nvcc")}


def adopt_stable_abi(report: Report) -> None:
    """Turns torch's macro for the stable ABI into `torch.stable-abi`, if all that uses torch defines it alike."""
    tables = [table for table in report.tool.get("extension", []) if "torch" in table.get("uses", [])]
    values = {str(table.get("defines", {}).get(STABLE_ABI_MACRO)) for table in tables}
    version = re.fullmatch(r"0[xX]([0-9a-fA-F]{1,2})([0-9a-fA-F]{2})0{12}(?i:u?l*)", " ".join(values))
    if not version:
        return
    report.tool.setdefault("torch", {})["stable-abi"] = f"{int(version[1], 16)}.{int(version[2], 16)}"
    for table in tables:
        del table["defines"][STABLE_ABI_MACRO]
        if not table["defines"]:
            del table["defines"]


# The patch for each module, by its name.
PATCHES: dict[str, Callable[[Any], None]] = {"torch.utils.cpp_extension": patch_torch}
