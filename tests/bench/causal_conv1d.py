"""Times causal-conv1d for 2 Pythons by 2 releases of torch, from a manifest and through its own setup.py.

Run `cargo build --release`, then `python3 tests/bench/causal_conv1d.py` on a quiet machine.
"""

import re
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from bench.build import XBUILD
from bench.torch_extension import peer_env
from support import frameworks, installs, pins, wheels
from support.commands import run
from support.projects import copy_sdist
from support.venvs import Venv

TORCHES = ["2.11", "2.12"]
# The flags are the script's.
MANIFEST = """
[project]
name = "causal_conv1d"
version = "1.7.0"

[tool.xbuild]
packages = ["causal_conv1d"]

[[tool.xbuild.extension]]
name = "causal_conv1d_cuda"
sources = ["csrc/*.cpp", "csrc/*.cu"]
uses = ["torch"]
nvccflags = [
    "-U__CUDA_NO_HALF_OPERATORS__",
    "-U__CUDA_NO_HALF_CONVERSIONS__",
    "-U__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "--expt-extended-lambda",
    "--use_fast_math",
    "--ptxas-options=-v",
    "-lineinfo",
]
"""
# The script names nine architectures, which take hours. Both tools build only 8.0.
OTHER_ARCHS = r'cc_flag.append\("-gencode"\)\s+cc_flag.append\("arch=compute_(?!80)\d+,code=sm_\d+"\)'
# Without a GPU, the module can only refuse a tensor.
USE = """
    import torch, causal_conv1d_cuda
    x, weight = torch.ones(1, 8, 4), torch.ones(8, 2)
    try:
        causal_conv1d_cuda.causal_conv1d_fwd(x, weight, None, None, None, torch.empty_like(x), None, False)
    except RuntimeError as error:
        print(error)
"""


def environments():
    """The interpreter of each environment, by the parts of its wheel's name."""
    later = ["torch==2.12.0", pins.NUMPY, *pins.CUDA_13]
    return {
        ("2.11", "cp311"): frameworks.torch(),
        ("2.11", "cp313"): frameworks.torch_in_another_python(),
        ("2.12", "cp311"): installs.venv("later-torch", later) / "bin/python",
        ("2.12", "cp313"): installs.venv("later-torch3.13", later, installs.python("3.13")) / "bin/python",
    }


def timed(*command, **options):
    began = time.perf_counter()
    run(*command, timeout=7200, **options)
    return time.perf_counter() - began


def check(wheel, python, home):
    scratch = Path(tempfile.mkdtemp(dir=home))
    (module,) = wheels.unpack(wheel, scratch / "unpacked").glob("causal_conv1d_cuda*.so")
    assert wheels.gpu_code(module) == {"sm_80"}
    venv = Venv(scratch / "venv", python).install("--no-deps", "--no-cache", wheel)
    assert "x.is_cuda()" in frameworks.link_packages(python, venv).run(USE)


def with_xbuild(home, pythons):
    project = copy_sdist("causal-conv1d", "1.7.0", home)
    (project / "setup.py").unlink()
    (project / "pyproject.toml").write_text(MANIFEST)
    flags = [f"--python={it}" for it in pythons.values()] + [f"--torch={it}" for it in TORCHES]
    flags += [f"--cuda={installs.cuda13()}", "--cuda-archs=8.0"]
    seconds = timed(XBUILD.absolute(), "wheel", *flags, cwd=project, env={"XBUILD_CACHE_DIR": home / "cache"})
    for (torch, tag), python in pythons.items():
        (wheel,) = project.glob(f"dist/*torch{torch}-{tag}-*.whl")
        check(wheel, python, home)
    return seconds


def with_setup_script(home, pythons):
    project = copy_sdist("causal-conv1d", "1.7.0", home)
    script = project / "setup.py"
    script.write_text(re.sub(OTHER_ARCHS, "pass", script.read_text()))
    # The script would ask GitHub for a wheel first.
    env = peer_env(home, project) | {"CAUSAL_CONV1D_FORCE_BUILD": "TRUE"}
    seconds = 0
    for (torch, tag), python in pythons.items():
        hook = f"import setuptools.build_meta as backend; backend.build_wheel('dist/{torch}')"
        seconds += timed(python, "-c", hook, cwd=project, env=env)
        (wheel,) = project.glob(f"dist/{torch}/*-{tag}-*.whl")
        check(wheel, python, home)
    return seconds


def main():
    installs.debian()
    pythons = environments()
    # Neither tool is to pay for reading torch from the disk, or for compiling its Python files.
    for python in pythons.values():
        run(python, "-c", "import setuptools.build_meta, torch.utils.cpp_extension")
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        xbuild, script = with_xbuild(Path(ours), pythons), with_setup_script(Path(theirs), pythons)
    print(f"| xbuild | setup.py | Speed |\n|--:|--:|--:|\n| {xbuild:.0f} s | {script:.0f} s | {script / xbuild:.2f}x |")


if __name__ == "__main__":
    main()
