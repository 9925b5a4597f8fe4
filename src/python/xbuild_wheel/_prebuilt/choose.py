"""Picks the published wheel that fits, by what each wheel's `xbuild.json` says. Labels play no part."""

from __future__ import annotations

import operator
import re
from typing import Any, NamedTuple

from .errors import Unavailable
from .machine import Machine, Numbers, Torch, dotted, installed_version, numbers
from .site import PublishedWheel

_NO_TORCH = (
    "its wheels are each for a certain torch, and no torch is visible to the build\n"
    "Install torch first. uv hides it: pass --no-build-isolation, or give torch `match-runtime`."
)
_HIDDEN_TORCH = (
    "That torch is the build environment's. If yours differs, pass --no-build-isolation, "
    "or with uv give torch `match-runtime`."
)
_COMPARISONS = {"==": operator.eq, ">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


class CudaSetting(NamedTuple):
    """What the config settings `cuda` and `cpu` ask for."""

    is_on: bool | None = None
    version: Numbers = ()


def choose(
    published: list[PublishedWheel], sdist: dict[str, Any], setting: CudaSetting, machine: Machine
) -> tuple[PublishedWheel, str]:
    """The best wheel, and what it was chosen for."""
    candidates = [wheel for wheel in published if machine.tag_rank(*wheel.tags)]
    if not candidates:
        is_unrepaired = any(wheel.tags[2].startswith("linux_") for wheel in published)
        remark = "; only repaired wheels count" if is_unrepaired else ""
        raise Unavailable(f"the index has none for {machine.describe_tags()}{remark}")

    uses_torch = any(wheel.torch for wheel in published)
    if "torch" in sdist["uses"] and not uses_torch:
        raise Unavailable("its wheels do not say which torch they are for")
    torch = machine.torch if uses_torch else None
    if uses_torch and not torch:
        raise Unavailable(_NO_TORCH)

    needs = _Needs(machine, torch, setting, sdist["fixed_features"], any(wheel.cuda for wheel in published))
    objections = [(wheel, needs.objection_to(wheel)) for wheel in candidates]
    fitting = [wheel for wheel, objection in objections if not objection]
    passed_over = "".join(f"\n{wheel.filename} {objection}" for wheel, objection in objections if objection)
    if not fitting:
        raise Unavailable(f"none fits {needs}{passed_over}")
    best = max(fitting, key=needs.rank)

    reason = f"It fits {needs}."
    if torch and torch.is_build_requirement:
        reason += f"\n{_HIDDEN_TORCH}"
    if not best.cuda and not torch and setting.is_on is None:
        reason += passed_over
    return best, reason


class _Needs(NamedTuple):
    machine: Machine
    # `None` if the wheels do not use torch.
    torch: Torch | None
    setting: CudaSetting
    features: dict[str, bool]
    release_has_cuda: bool

    def __str__(self) -> str:
        parts = [str(self.torch)] if self.torch else []
        if self.setting.is_on is not None:
            parts.append(f"the setting cuda={dotted(self.setting.version) or str(self.setting.is_on).lower()}")
        elif self.release_has_cuda and not self.torch:
            driver = self.machine.driver
            parts.append(f"a driver for CUDA {dotted(driver)}" if driver else "a machine with no NVIDIA driver")
        return " and ".join(parts) or self.machine.describe_tags()

    def objection_to(self, wheel: PublishedWheel) -> str | None:
        if wheel.xbuild.get("debug"):
            return "is a debug build"
        for name, is_on in self.features.items():
            if wheel.xbuild.get("features", {}).get(name, is_on) != is_on:
                return f"has the feature `{name}` {'off' if is_on else 'on'}"
        return self._torch_objection(wheel) or (self._cuda_objection(wheel) if wheel.cuda else self._cpu_objection())

    def _torch_objection(self, wheel: PublishedWheel) -> str | None:
        if not wheel.torch or not self.torch:
            return None
        own, built = self.torch.version, wheel.torch["version"]
        for text in wheel.requires:
            # An installer would replace the user's torch to meet it.
            if re.match(r"torch *[<>=][^;]*$", text) and _admits(text[len("torch") :], numbers(own)) is False:
                return f"requires {text}"
        if oldest := wheel.torch.get("stable_abi"):
            return None if numbers(oldest)[:2] <= numbers(own)[:2] else f"needs torch {oldest} or later"
        # Only the final releases of one minor version share a C++ ABI.
        are_final = all(re.fullmatch(r"[\d.]+(\.post\d+)?", version) for version in (own, built))
        fits = numbers(own)[:2] == numbers(built)[:2] if are_final else own == built
        return None if fits else f"is for torch {built}"

    def _cpu_objection(self) -> str | None:
        torch_has_gpu = self.torch and (self.torch.cuda or self.torch.is_rocm)
        wants_gpu = self.setting.is_on if self.setting.is_on is not None else torch_has_gpu and self.release_has_cuda
        return "has no CUDA; -C cpu=true takes it all the same" if wants_gpu else None

    def _cuda_objection(self, wheel: PublishedWheel) -> str | None:
        is_for = f"is for CUDA {dotted(wheel.cuda)}"
        if self.setting.is_on is False or wheel.cuda[: len(self.setting.version)] != self.setting.version:
            return is_for
        if self.torch and self.torch.cuda[:1] != wheel.cuda[:1]:
            return is_for
        if not self.torch and not self.setting.version:
            # Any driver of a major version runs what a toolkit of that version builds.
            driver = self.machine.driver
            if driver[:1] < wheel.cuda[:1] and (driver or not self.setting.is_on):
                return f"{is_for}; -C cuda={dotted(wheel.cuda)} takes it all the same"
        if self.machine.gpus and not self._gpus_served(wheel):
            return f"has no code for a GPU of compute capability {' or '.join(map(dotted, self.machine.gpus))}"
        return None

    def _gpus_served(self, wheel: PublishedWheel) -> int:
        archs = (wheel.xbuild.get("cuda_archs") or "").split(";")
        compiles_ptx = self.machine.driver >= wheel.cuda
        return sum(any(not arch or _runs_on(arch, gpu, compiles_ptx) for arch in archs) for gpu in self.machine.gpus)

    def rank(self, wheel: PublishedWheel) -> tuple[object, ...]:
        """Orders wheels that all fit, the best last."""
        wanted = self.torch.cuda if self.torch else self.machine.driver if wheel.cuda else ()
        is_newer = bool(wanted) and wheel.cuda > wanted
        built = wheel.torch or {}
        return (
            bool(wheel.cuda),
            self._gpus_served(wheel) if wheel.cuda else 0,
            # The newest CUDA up to the wanted one, and else the oldest after it.
            not is_newer,
            tuple(-part for part in wheel.cuda) if is_newer else wheel.cuda,
            numbers(built.get("cuda"))[:2] == wanted,
            bool(self.torch and built.get("version") == self.torch.version),
            self.machine.tag_rank(*wheel.tags),
            (numbers(wheel.build_tag), wheel.build_tag),
            -len(wheel.version),
            wheel.filename,
        )


def _runs_on(arch: str, gpu: Numbers, compiles_ptx: bool) -> bool:
    """`arch` is such as `8.0`, `9.0a`, `10.0f` or `12.0+PTX`."""
    built = numbers(arch)
    if "a" in arch:
        return gpu == built
    reaches_later_majors = arch.endswith("+PTX") and "f" not in arch and compiles_ptx
    return built <= gpu and (built[0] == gpu[0] or reaches_later_majors)


def unresolved_requirements(wheel: PublishedWheel, known: list[str]) -> list[str]:
    """What the wheel requires beyond `known`, as repair or a condition may add, and what is not installed either."""
    added = [text for text in wheel.requires if text not in known and not re.search(r";.*\bextra\b", text)]
    return [text for text in added if not _is_installed(text)]


def _is_installed(requirement: str) -> bool:
    """False also for a requirement in a form that xbuild never adds."""
    parts = re.fullmatch(r"([\w.-]+) *([^;@\[]*)(;.*)?", requirement)
    version = numbers(installed_version(parts[1])) if parts else ()
    return bool(parts and version and _admits(parts[2], version))


def _admits(specifiers: str, version: Numbers) -> bool | None:
    """`None` for specifiers in a form that is not known."""
    for text in filter(None, specifiers.replace(" ", "").split(",")):
        clause = re.fullmatch(r"([<>]=?|==)([\d.]+?)(\.\*)?", text)
        if not clause:
            return None
        bound = numbers(clause[2])
        length = len(bound) if clause[3] else max(len(bound), len(version))
        padding = (0,) * length
        if not _COMPARISONS[clause[1]]((version + padding)[:length], (bound + padding)[:length]):
            return False
    return True
