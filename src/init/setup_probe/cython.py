"""Makes Cython record what it is asked to translate, instead of generating code.

As under the real Cython, an extension's sources then name the C file. `translations` leads back to the `.pyx` file.
"""

from __future__ import annotations

import copy
import importlib
import importlib.util
import os
import re
import shlex
import sys
from dataclasses import dataclass, field
from typing import Any, Callable, Iterable

from .report import Report

C_SUFFIXES = (".c", ".cpp")
# The flag for each of Cython's global options that has one, when the option does not have its default.
OPTION_FLAGS = {
    "cimport_from_pyx": "--cimport-from-pyx",
    "docstrings": "--no-docstrings",
    "embed_pos_in_docstring": "--embed-positions",
    "error_on_uninitialized": "--lenient",
    "error_on_unknown_names": "--lenient",
    "generate_cleanup_code": "--cleanup={}",
    "old_style_globals": "--old-style-globals",
    "warning_errors": "--warning-errors",
}
# The global options that change the module, and that only Python code can set.
OPTIONS_WITHOUT_FLAGS = ("buffer_max_dims", "cache_builtins", "clear_to_none", "convert_range", "lookup_module_cpdef")
FLAG_VARIABLES = ("CPPFLAGS", "CFLAGS", "LDFLAGS")


@dataclass
class Translation:
    """One run of Cython."""

    source: str
    flags: list[str] = field(default_factory=list)
    include_dirs: list[str] = field(default_factory=list)
    lost_options: list[str] = field(default_factory=list)
    """The options that the script set, and that no flag can."""


translations: dict[str, Translation] = {}
"""By the normalised path of the C file, as the extension names it."""
built_in_place: list[Any] = []
"""The extensions that the `cythonize` program was asked to build, which setup() is not told of."""
original_options: dict[str, Any] = {}
original_directives: dict[str, Any] = {}
original_flags = {name: shlex.split(os.environ.get(name, "")) for name in FLAG_VARIABLES}


def patch_options(module: Any) -> None:
    """Remembers Cython's defaults, to tell later what the script has changed."""
    original_directives.update(module.get_directive_defaults())
    original_options.update({name: getattr(module, name, None) for name in (*OPTION_FLAGS, *OPTIONS_WITHOUT_FLAGS)})


def translate(sources: Iterable[Any], is_cxx: bool, options: dict[str, Any]) -> list[str]:
    """Records a run for each Cython file among `sources`, and returns the sources with C files in their place."""
    settings: Any = importlib.import_module("Cython.Compiler.Options")
    defaults = settings.get_directive_defaults()
    directives = {name: value for name, value in defaults.items() if original_directives.get(name) != value}
    if options.get("language_level"):
        directives["language_level"] = options["language_level"]
    directives.update(options.get("compiler_directives") or {})
    changed = [name for name, value in original_options.items() if getattr(settings, name, None) != value]

    flags = [f"-X{name}={value}" for name, value in directives.items()]
    flags += [f"-E{name}={value}" for name, value in (options.get("compile_time_env") or {}).items()]
    flags += [OPTION_FLAGS[name].format(int(getattr(settings, name))) for name in changed if name in OPTION_FLAGS]
    include_dirs = [str(directory) for directory in options.get("include_path") or []]
    lost = [name for name in changed if name in OPTIONS_WITHOUT_FLAGS]

    translated = []
    for source in map(os.fspath, sources):
        stem, suffix = os.path.splitext(source)
        if suffix in (".pyx", ".py"):
            output = stem + (".cpp" if is_cxx else ".c")
            translations[os.path.normpath(output)] = Translation(source, flags, include_dirs, lost)
            source = output
        translated.append(source)
    return translated


def patch_cythonize(module: Any) -> None:
    def cythonize(
        module_list: Any, exclude: Any = None, aliases: Any = None, language: Any = None, **options: Any
    ) -> Any:
        main: Any = importlib.import_module("Cython.Compiler.Main")
        settings = main.CompilationOptions(include_path=options.get("include_path") or ["."])
        context = main.Context.from_options(settings) if hasattr(main.Context, "from_options") else None
        for module_or_glob in module_list if isinstance(module_list, (list, tuple)) else [module_list]:
            for pattern in getattr(module_or_glob, "sources", [module_or_glob]):
                # Cython lists the files on the project's behalf.
                sys.audit("glob.glob", pattern, True)
        # This expands globs and applies the `# distutils:` comments.
        found, _ = module.create_extension_list(
            module_list, exclude=exclude, ctx=context, aliases=aliases, quiet=True, language=language
        )
        for extension in found:
            extension.sources = translate(extension.sources, extension.language == "c++", options)
        return found

    module.cythonize = cythonize


def patch_old_command(module: Any) -> None:
    def cython_sources(command: Any, sources: list[str], extension: Any) -> list[str]:
        def setting(name: str) -> Any:
            return getattr(extension, f"cython_{name}", None) or getattr(command, f"cython_{name}", None)

        options = {
            "compiler_directives": setting("directives"),
            "compile_time_env": setting("compile_time_env"),
            "include_path": setting("include_dirs"),
        }
        return translate(sources, bool(setting("cplus")) or extension.language == "c++", options)

    module.old_build_ext.cython_sources = cython_sources


def patch_program(module: Any) -> None:
    """Makes `cythonize --inplace` hand over its extensions, with the flags that were set for it in variables."""

    def added_to(name: str) -> list[str]:
        flags = shlex.split(os.environ.get(name, ""))
        # A prefix map names a temporary directory. xbuild gives its own.
        return [flag for flag in flags if flag not in original_flags[name] and "-prefix-map=" not in flag]

    def run_distutils(arguments: tuple[Any, list[Any]]) -> None:
        for extension in map(copy.copy, arguments[1]):
            # The caller may be working in a temporary copy of the project.
            extension.sources = [in_working_directory(source) for source in extension.sources]
            extension.include_dirs = [os.path.relpath(it) if is_here(it) else it for it in extension.include_dirs]
            extension.depends = []
            extension.extra_compile_args = [*added_to("CPPFLAGS"), *added_to("CFLAGS"), *extension.extra_compile_args]
            extension.extra_link_args = [*added_to("LDFLAGS"), *extension.extra_link_args]
            built_in_place.append(extension)

    module.run_distutils = run_distutils


def is_here(path: str) -> bool:
    return not os.path.relpath(path).startswith("..")


def in_working_directory(source: str) -> str:
    """`source` as a relative path, under which its translation is then found too."""
    relative = os.path.relpath(source)
    translation = translations.get(os.path.normpath(source))
    if translation:
        translation.source = os.path.relpath(translation.source)
        translations[relative] = translation
    return relative


def source_of(c_file: str) -> str | None:
    """The Cython file beside `c_file` that it was generated from, or would be."""
    stem, suffix = os.path.splitext(c_file)
    if suffix not in C_SUFFIXES:
        return None
    if not os.path.exists(c_file):
        return f"{stem}.pyx" if os.path.exists(f"{stem}.pyx") else None
    source = next((stem + suffix for suffix in (".pyx", ".py") if os.path.exists(stem + suffix)), None)
    if source is None:
        return None
    with open(c_file, "rb") as file:
        return source if b"Generated by Cython" in file.read(200) else None


class OldOutput:
    """Hides the C that Cython once generated, so that the script acts as in a fresh checkout and runs Cython."""

    def __init__(self, files: list[str], report: Report) -> None:
        script = (report.root / "setup.py").read_bytes() if "setup.py" in files else b""
        found = list(filter(source_of, files)) if re.search(rb"""cythonize|\.pyx['"]""", script) else []
        if found:
            report.wanted_requirements.append("cython")
        paths = [report.root / path for path in found] if importlib.util.find_spec("Cython") else []
        self.hidden = [(path, path.read_bytes(), path.stat()) for path in paths]
        for path in paths:
            path.unlink()

    def restore(self) -> None:
        """Puts the files back as they were, since the script may have named them without running Cython."""
        for path, content, status in self.hidden:
            path.write_bytes(content)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


# The patch for each module, by its name.
PATCHES: dict[str, Callable[[Any], None]] = {
    "Cython.Build.Cythonize": patch_program,
    "Cython.Build.Dependencies": patch_cythonize,
    "Cython.Compiler.Options": patch_options,
    "Cython.Distutils.old_build_ext": patch_old_command,
}
