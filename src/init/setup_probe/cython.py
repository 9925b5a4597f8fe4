"""Makes Cython describe extensions instead of generating code for them."""

from __future__ import annotations

import importlib
import sys
from typing import Any, Callable


def patch_cython_options(module: Any) -> None:
    """Remembers Cython's default directives, for `changed_directives`."""
    module.original_directives = dict(module.get_directive_defaults())


def changed_directives() -> dict[str, Any]:
    """The directives that the script has set by changing Cython's defaults."""
    options: Any = sys.modules["Cython.Compiler.Options"]
    now = options.get_directive_defaults()
    return {name: value for name, value in now.items() if options.original_directives.get(name) != value}


def patch_cython(module: Any) -> None:
    """Makes cythonize() return its extensions with their options attached, and generate no code."""

    def cythonize(
        module_list: Any, exclude: Any = None, aliases: Any = None, language: Any = None, **options: Any
    ) -> Any:
        main: Any = importlib.import_module("Cython.Compiler.Main")
        settings = main.CompilationOptions(include_path=options.get("include_path") or ["."])
        context = main.Context.from_options(settings) if hasattr(main.Context, "from_options") else None
        # This expands globs and applies the `# distutils:` comments.
        found, _ = module.create_extension_list(
            module_list, exclude=exclude, ctx=context, aliases=aliases, quiet=True, language=language
        )
        for extension in found:
            extension.cython_directives = {**changed_directives(), **(options.get("compiler_directives") or {})}
            if options.get("language_level"):
                extension.cython_directives["language_level"] = options["language_level"]
            extension.cython_include_dirs = options.get("include_path") or []
            extension.cython_compile_time_env = options.get("compile_time_env")
        return found

    module.cythonize = cythonize


def patch_old_cython_command(module: Any) -> None:
    """Keeps Cython's older build_ext from generating code."""
    module.old_build_ext.cython_sources = lambda _command, sources, _extension: sources


# The patch for each module, by its name.
PATCHES: dict[str, Callable[[Any], None]] = {
    "Cython.Build.Dependencies": patch_cython,
    "Cython.Compiler.Options": patch_cython_options,
    "Cython.Distutils.old_build_ext": patch_old_cython_command,
}
