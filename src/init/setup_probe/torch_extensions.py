"""Makes torch describe extensions instead of preparing them."""

from __future__ import annotations

import importlib
from typing import Any, Callable


def patch_torch(module: Any) -> None:
    """Replaces torch's helpers, which fail on a machine with no CUDA. `uses = ["torch"]` does their work."""
    setuptools: Any = importlib.import_module("setuptools")
    build_ext: Any = importlib.import_module("setuptools.command.build_ext")

    def extension(name: str, sources: list[str], *args: Any, **keywords: Any) -> Any:
        has_device_link = keywords.pop("dlink", False) or keywords.pop("dlink_libraries", None)
        made = setuptools.Extension(name, sources, *args, **keywords)
        made.xbuild_uses = ["torch"]
        made.xbuild_rdc = bool(has_device_link)
        return made

    methods = {"with_options": classmethod(lambda command, **_: command), "__module__": __name__}
    module.CppExtension = module.CUDAExtension = extension
    module.BuildExtension = type("BuildExtension", (build_ext.build_ext,), methods)


# The patch for each module, by its name.
PATCHES: dict[str, Callable[[Any], None]] = {"torch.utils.cpp_extension": patch_torch}
