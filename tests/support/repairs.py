"""Small libraries and the wheels that hold them, as another tool would make them."""

import base64
import hashlib
import shutil
import sysconfig
import zipfile
from pathlib import Path

from . import installs, pins, wheels
from .commands import clean_env, run

EXTENSION = """
#include <Python.h>
%s
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core"};
PyMODINIT_FUNC PyInit__core(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "answer", %s);
    return module;
}
"""


def write_wheel(directory, files, name="demo", version="1.0", tag="py3-none-linux_x86_64", metadata=""):
    """`files` maps each member to a path, bytes or text. A path keeps its mode."""
    dist_info = f"{name}-{version}.dist-info"
    python, abi, platforms = tag.split("-")
    tags = "".join(f"Tag: {python}-{abi}-{platform}\n" for platform in platforms.split("."))
    files = files | {
        f"{dist_info}/METADATA": f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n{metadata}",
        f"{dist_info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: {str(platforms == 'any').lower()}\n{tags}",
    }
    path = Path(directory, f"{name}-{version}-{tag}.whl")
    path.parent.mkdir(parents=True, exist_ok=True)
    record = ""
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in files.items():
            info = zipfile.ZipInfo(member)
            info.external_attr = (content.stat().st_mode if isinstance(content, Path) else 0o100644) << 16
            data = content.read_bytes() if isinstance(content, Path) else content
            data = data.encode() if isinstance(data, str) else data
            archive.writestr(info, data, zipfile.ZIP_DEFLATED)
            record += f"{member},{record_hash(data)},{len(data)}\n"
        archive.writestr(f"{dist_info}/RECORD", f"{record}{dist_info}/RECORD,,\n")
    return path


def record_hash(data):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def platforms(wheel):
    return set(wheel.stem.split("-")[-1].split("."))


def copies(wheel):
    """The sorted file names in the wheel's directory of copied libraries."""
    return sorted(name.split("/")[-1] for name in wheels.payload(wheel) if ".libs/" in name and name[-1] != "/")


def copy_stems(wheel):
    """The same without hashes and versions: libfoo for libfoo-1a2b3c4d.so.1."""
    return [name.split(".")[0].split("-")[0] for name in copies(wheel)]


def patchelf():
    return installs.venv("patchelf", [pins.PATCHELF]) / "bin/patchelf"


def with_patchelf(env=None):
    """Changes to the environment that let auditwheel run."""
    return (env or {}) | {"PATH": f"{patchelf().parent}:{clean_env(env)['PATH']}"}


def auditwheel(wheel, directory, *args, env=None, status=0):
    """The wheel as auditwheel repairs it."""
    run(installs.tool("auditwheel"), "repair", wheel, "-w", directory, *args, env=with_patchelf(env), status=status)
    return next(Path(directory).glob("*.whl"), None)


def measure(*command, **options):
    """The wall seconds, CPU seconds and peak bytes of memory that a command takes."""
    # A child's peak starts at its parent's, so the parent is a small process.
    code = """if True:
        import os, sys, time
        start = time.perf_counter()
        _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
        print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
        sys.exit(status != 0)
    """
    return [float(word) for word in run(installs.BASE_PYTHON, "-IS", "-c", code, *command, **options).lines[-1].split()]


class RepairHarness:
    """Makes libraries and wheels without xbuild, and repairs them with it.

    It compiles into `work`, which `remove_work_dir` deletes so that a repaired wheel cannot lean on it.
    """

    def __init__(self, root, xbuild=None):
        self.root = Path(root)
        self.work = self.root / "work"
        self.lib = self.work / "lib"
        self.lib.mkdir(parents=True)
        self.env = {"LD_LIBRARY_PATH": self.lib}
        self.xbuild = xbuild
        self.compiler = ["gcc"]

    def link(self, path, source, *flags, language="c"):
        output = self.work / path
        output.parent.mkdir(parents=True, exist_ok=True)
        search = [f"-L{self.lib}", f"-Wl,-rpath-link,{self.lib}", "-Wl,--no-as-needed"]
        run(*self.compiler, "-fPIC", "-x", language, "-", "-x", "none", "-o", output, *search, *flags, input=source)
        return output

    def library(self, name, source="", *flags, directory="lib", **options):
        """A library whose SONAME is its name. Link it with `-l:<name>`."""
        return self.link(f"{directory}/{name}", source, "-shared", f"-Wl,-soname,{name}", *flags, **options)

    def versioned(self, version):
        """The flag that gives every symbol this version."""
        script = self.work / f"{version}.map"
        script.write_text(f"{version} {{ global: *; }};")
        return f"-Wl,--version-script={script}"

    def plugin(self, source="", *flags, **options):
        """A library to put in the wheel as demo/plugin.so, where `call_answer` finds it."""
        return self.link("out/plugin.so", source, "-shared", *flags, **options)

    def extension(self, declarations, answer, *flags, **options):
        """A module to put in the wheel as demo/_core.so."""
        source = EXTENSION % (declarations, answer)
        return self.link("out/_core.so", source, "-shared", f"-I{sysconfig.get_path('include')}", *flags, **options)

    def wheel(self, *binaries, files=None, **options):
        members = {"demo/__init__.py": ""} | {f"demo/{binary.name}": binary for binary in binaries}
        return write_wheel(self.root / "dist", members | (files or {}), **options)

    def run_repair(self, *args, env=None, **options):
        return self.xbuild("repair", *args, env=self.env | (env or {}), **options)

    def repair(self, *args, **options):
        (path,) = self.run_repair(*args, **options).lines
        return Path(path)

    def report(self, *args, **options):
        (report,) = self.run_repair("--json", *args, **options).json
        return report

    def unpacked(self, wheel):
        shutil.rmtree(self.root / "unpacked", ignore_errors=True)
        return wheels.unpack(wheel, self.root / "unpacked")

    def remove_work_dir(self):
        shutil.rmtree(self.work)


def call_answer(venv, member="demo/plugin.so", **options):
    """What the function `answer` of an installed library returns."""
    code = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).answer())"
    return int(venv.run(code, venv.site_packages / member, **options))
