"""Puts together all that one run shows the project in place of the real machine."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from .callers import Callers
from .confinement import Confinement
from .gpu import Gpu
from .host import NAMES_A_COMPILER, disguise_host
from .imports import OLD_VERSIONS, OptionalImports
from .intercept import Patches
from .listings import watch_listings
from .lookups import disguise_lookups
from .machine import Machine, disguise_python
from .programs import Programs
from .raised_version import NAMES_ALPHA_OR_BETA, raise_version
from .reads import Reads
from .report import Report
from .request import Request
from .twins import add_twins
from .variables import Variables
from .watch import Watch


class Disguise:
    """Is in force from its creation on."""

    def __init__(self, request: Request, report: Report) -> None:
        self.report = report
        self.reads = reads = Reads()
        callers = Callers(report)
        if request.raised_version:
            raise_version(reads, **request.raised_version)
        add_twins(request.twinned)
        disguise_host(request, callers, reads)

        self.machine = Machine(request, callers, reads)
        self.gpu = Gpu(request, callers, reads)
        self.variables = Variables(request, callers, reads)
        self.programs = Programs(request, callers, reads, self.machine, self.gpu)
        self.imports = OptionalImports(request, callers, reads)
        for part in (self.machine, self.gpu, self.variables, self.programs, self.imports):
            part.disguise()
        disguise_python(request, callers, reads)
        disguise_lookups(request, callers, reads)
        watch_listings(callers, report)
        self.confinement = Confinement(request, callers, reads)
        self.watch = Watch(report, callers, self.gpu, is_offline=request.is_offline)

        self.cuda_label: str | None = None

    def patches(self) -> list[Patches]:
        """The patches for the modules that the project may import."""
        return [
            {"setuptools": lambda _: self.machine.disguise_distutils()},
            {"torch": self.gpu.patch_torch, "torch.utils.cpp_extension": self.gpu.patch_cpp_extension},
            dict.fromkeys(OLD_VERSIONS, self.imports.disguise_version),
        ]

    def adjust(self, distribution: Any) -> None:
        """Prepares the distribution that the script has made for being described."""
        self.cuda_label = self.gpu.take_label(distribution.metadata)

    def finish(self) -> None:
        """Replaces the markers in the finished report, and adds the notes on what was seen."""
        self.confinement.raise_any_refusal()
        if self.cuda_label:
            self.report.tool.setdefault("version", {})["local"] = self.cuda_label
        self.programs.replace_outputs(self.report)
        self.variables.replace_markers(self.report)
        self.gpu.add_notes(self.report)
        self.watch.add_notes()
        self.imports.add_reads(self.report.requires)
        self.reads.compiler_names = self.watch.first_line_with(NAMES_A_COMPILER)
        self.reads.names_alpha_or_beta = bool(self.watch.first_line_with(NAMES_ALPHA_OR_BETA))

    def reads_as_json(self) -> dict[str, Any]:
        self.reads.files = self.watch.in_project(list(self.watch.read))
        self.reads.downloads = self.watch.has_downloaded
        return asdict(self.reads)
