"""What the project looked at in one run. That decides which other runs are worth making."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class VariableRead:
    line: str
    default: str | None = None
    compared: list[str] = field(default_factory=list)
    """The words that its value was compared with."""
    ignores_case: bool = False
    is_searched: bool = False
    """Whether only a part of its value was compared."""
    is_matched: bool = False
    """Whether its value was held against a regular expression."""
    is_number: bool = False
    is_copied: bool = False
    """Whether its text has reached the manifest."""


@dataclass
class Reads:
    """As `Reads` in init/survey/answer.rs."""

    os: bool = False
    arch: bool = False
    python: bool = False
    python_minors: list[int] = field(default_factory=list)
    """The minor versions that the files which look at Python's version name."""
    cuda: bool = False
    cuda_version: bool = False
    variables: dict[str, VariableRead] = field(default_factory=dict)
    flag_outputs: list[str] = field(default_factory=list)
    """What programs printed that markers can stand in for."""
    flag_queries: list[str] = field(default_factory=list)
    """The lines that ran those programs."""
    other_queries: list[str] = field(default_factory=list)
    """The lines that read any other output of a program, or a library's version."""
    trials: list[str] = field(default_factory=list)
    """The lines that tried the compiler, or asked pkg-config whether a library is there."""
    lookups: list[str] = field(default_factory=list)
    """The lines that looked for a file, a program or a library on this machine."""
    host_facts: list[str] = field(default_factory=list)
    """The lines that asked for this computer's size, name or user."""
    compiler_names: list[str] = field(default_factory=list)
    """The lines that spell a compiler's name."""
    names_alpha_or_beta: bool = False
    installed_imports: list[str] = field(default_factory=list)
    """The optional imports that succeeded, each as in `setup.py:3 imports numpy`."""
    missing_imports: list[str] = field(default_factory=list)
    """Those that failed."""
    downloads: bool = False
    leaves_copy: bool = False
    """Whether it changed a file outside the copy."""
    files: list[str] = field(default_factory=list)
    """The project's files that were read."""
    version_places: int = 0
    """In a run with a raised version: how many places there are to raise it in."""
