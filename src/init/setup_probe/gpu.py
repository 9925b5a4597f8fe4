"""Shows the project a machine with a GPU and a CUDA toolkit, or one with neither, and notices whether it looks."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any, Callable

from .callers import Callers
from .reads import Reads
from .report import Report, Severity
from .request import Request

TOOLKIT_VARIABLES = (
    *("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAHOME", "CUDA_DIR"),
    *("CUDA_TOOLKIT_ROOT_DIR", "CUDAToolkit_ROOT"),
)
USUAL_TOOLKIT = re.compile(r"/(usr/local|opt)/cuda(?=/|$)")
GPU_PROGRAMS = ("nvcc", "nvidia-smi")
# The files of the stand-in that tell its version.
VERSION_FILES = ("version.json", "version.txt", "include/cuda.h", "include/cuda_runtime_api.h")
CAPABILITY = (8, 0)
LABEL_OF_A_VARIANT = re.compile(r"(cu(da)?\.?\d|cpu|gpu|rocm|torch|pt\d)")


class Gpu:
    def __init__(self, request: Request, callers: Callers, reads: Reads) -> None:
        self.callers = callers
        self.reads = reads
        self.is_disguised = request.cuda is not None
        self.version = None if request.cuda == "off" else request.cuda
        self.toolkit = request.scratch / "cuda"
        self.missing_files: list[str] = []
        """What the project looked for in the stand-in toolkit, and a real one may have."""
        self.line_that_asks_for_device: str | None = None

    def disguise(self) -> None:
        if not self.is_disguised:
            return
        for name in TOOLKIT_VARIABLES:
            os.environ.pop(name, None)
        if self.version:
            write_toolkit(self.toolkit, self.version)
            os.environ.update(dict.fromkeys(TOOLKIT_VARIABLES, str(self.toolkit)))
            os.environ["PATH"] = os.pathsep.join([str(self.toolkit / "bin"), *os.get_exec_path()])
        for name in ("stat", "access"):
            setattr(os, name, self.with_redirected_path(getattr(os, name)))

    def with_redirected_path(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def look_up(path: Any, *args: Any, **keywords: Any) -> Any:
            text = os.fspath(path) if isinstance(path, (str, Path)) else ""
            if USUAL_TOOLKIT.match(text) or os.path.basename(text) in GPU_PROGRAMS:
                path = self.redirect(text, is_project=bool(self.callers.frame()))
            try:
                return function(path, *args, **keywords)
            except FileNotFoundError:
                below = str(path).partition(f"{self.toolkit}/")[2]
                if self.version and is_library_file(below) and self.callers.frame():
                    self.missing_files.append(below)
                raise

        return look_up

    def redirect(self, path: str, *, is_project: bool) -> str:
        """The path that stands for one of CUDA's. Without a GPU, nothing is there."""
        if not self.is_disguised:
            return path
        usual = USUAL_TOOLKIT.match(path)
        name = os.path.basename(path)
        if is_project and (usual or name in GPU_PROGRAMS):
            self.reads.cuda = True
        if usual and is_project:
            return f"{self.toolkit}{path[usual.end() :]}"
        if name in GPU_PROGRAMS and is_project:
            return str(self.toolkit / "bin" / name)
        return path

    def notice_open(self, path: str) -> None:
        if self.version and path in (str(self.toolkit / name) for name in VERSION_FILES):
            self.reads.cuda_version = True

    def notice_program(self, name: str, line: str) -> None:
        self.reads.cuda = True
        if name == "nvcc":
            self.reads.cuda_version |= bool(self.version)
        else:
            self.line_that_asks_for_device = line

    def answer(self, with_gpu: Any, without: Any) -> Callable[..., Any]:
        def give(real: Any, *_: Any) -> Any:
            self.reads.cuda = True
            if not self.is_disguised:
                return real
            return with_gpu if self.version else without

        return give

    def patch_torch(self, torch: Any) -> None:
        """Disguises `torch`, once it is imported."""

        def cuda_version(real: Any) -> Any:
            self.reads.cuda_version |= bool(self.version)
            return self.answer(self.version, None)(real)

        def capability(*_: Any, **__: Any) -> tuple[int, int]:
            self.reads.cuda = True
            if not self.version:
                raise RuntimeError("Found no NVIDIA driver on your system")
            self.line_that_asks_for_device = self.callers.line()
            return CAPABILITY

        if hasattr(torch, "version"):
            self.callers.disguise_attribute(torch.version, "cuda", cuda_version)
        cuda = getattr(torch, "cuda", None)
        built_with = getattr(getattr(torch, "backends", None), "cuda", None)
        for module, name, answer in [
            (cuda, "is_available", self.answer(True, False)),
            (cuda, "_is_compiled", self.answer(True, False)),
            (cuda, "device_count", self.answer(1, 0)),
            (built_with, "is_built", self.answer(True, False)),
        ]:
            if hasattr(module, name):
                self.callers.disguise_function(module, name, answer)
        if cuda and self.is_disguised:
            cuda.get_device_capability = capability
            cuda.current_device = lambda: 0

    def patch_cpp_extension(self, module: Any) -> None:
        self.callers.disguise_attribute(module, "CUDA_HOME", self.answer(str(self.toolkit), None))

    def take_label(self, metadata: Any) -> str | None:
        """Takes a label such as `+cu101` off the version, since xbuild adds its own. Returns its template, if any."""
        public, _, label = str(metadata.version or "").partition("+")
        if not LABEL_OF_A_VARIANT.match(label):
            return None
        metadata.version = public
        major, _, minor = (self.version or "").partition(".")
        spelling = re.fullmatch(rf"(cu|cuda)(\.?){major}(?:(\.?){minor})?", label) if self.version else None
        if not spelling or label == f"cu{major}{minor}":
            return None
        minor_part = "" if spelling[3] is None else spelling[3] + "{{ deps.cuda.minor }}"
        return spelling[1] + spelling[2] + "{{ deps.cuda.major }}" + minor_part

    def add_notes(self, report: Report) -> None:
        if self.missing_files:
            names = ", ".join(sorted(set(self.missing_files)))
            report.note(
                Severity.CHECK,
                f"setup.py looks for {names} in the CUDA toolkit, and was converted as if that were missing; "
                'a feature with `default = "auto"` can look for a library',
            )
        if self.line_that_asks_for_device and self.version:
            report.note(
                Severity.STALE,
                f"{self.line_that_asks_for_device} asks which GPU this is, and was told compute capability 8.0; "
                'list the GPUs in `cuda.archs`, or write "native"',
            )


def is_library_file(path: str) -> bool:
    return path.endswith((".h", ".hpp", ".cuh", ".a")) or ".so" in path


def write_toolkit(root: Path, version: str) -> None:
    """Writes just enough of a toolkit for a script to find it and learn its version."""
    major, minor = map(int, version.split("."))
    number = major * 1000 + minor * 10
    banner = f"nvcc: NVIDIA (R) Cuda compiler driver\nCuda compilation tools, release {version}, V{version}.0"
    files = {
        "bin/nvcc": f"#!/bin/sh\necho '{banner}'\n",
        "bin/nvidia-smi": "#!/bin/sh\necho 8.0\n",
        "version.json": json.dumps({"cuda": {"version": f"{version}.0"}}),
        "version.txt": f"CUDA Version {version}.0\n",
        "include/cuda.h": f"#define CUDA_VERSION {number}\n",
        "include/cuda_runtime_api.h": f"#define CUDART_VERSION {number}\n",
        "include/cuda_runtime.h": "",
        **dict.fromkeys(["lib64/libcudart.so", "lib64/libcudart_static.a", "lib64/stubs/libcuda.so"], ""),
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755)
