"""Installations laid out by hand, for what cannot be installed for real or must be changed by a test."""

from .commands import run
from .projects import write_files


def script(path, text):
    write_files(path.parent, {path.name: f"#!/bin/sh\n{text}\n"})
    path.chmod(0o755)
    return path


def shared_library(path, source="int answer(void) { return 42; }"):
    """Compiles a C library whose soname is its file name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    run("cc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-xc", "-", "-o", path, input=source)
    return path


def link_entries(source, destination):
    destination.mkdir(parents=True, exist_ok=True)
    for entry in source.iterdir():
        (destination / entry.name).symlink_to(entry)


def installer_layout(root, cuda12):
    """conda's files, arranged as NVIDIA's installer arranges them. It compiles."""
    target = root / "targets/x86_64-linux"
    for name in ("include", "lib"):
        link_entries(cuda12 / "targets/x86_64-linux" / name, target / name)
    link_entries(cuda12 / "bin", root / "bin")
    (root / "nvvm").symlink_to(cuda12 / "nvvm")
    (root / "include").symlink_to("targets/x86_64-linux/include")
    (root / "lib64").symlink_to("targets/x86_64-linux/lib")
    (root / "bin/nvcc.profile").unlink()
    profile = """
        TOP = $(_HERE_)/..
        CICC_PATH = $(TOP)/nvvm/bin
        NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
        PATH += $(CICC_PATH):$(_HERE_):
        INCLUDES += "-I$(TOP)/$(_TARGET_DIR_)/include" $(_SPACE_)
        LIBRARIES =+ $(_SPACE_) "-L$(TOP)/$(_TARGET_DIR_)/lib/stubs" "-L$(TOP)/$(_TARGET_DIR_)/lib"
    """
    return write_files(root, {"bin/nvcc.profile": profile})


def nccl(root, version=(2, 27, 3)):
    """As NVIDIA's wheel has it: with no unversioned name."""
    macros = zip(("MAJOR", "MINOR", "PATCH"), version, strict=True)
    header = "".join(f"#define NCCL_{name} {number}\n" for name, number in macros) + "int answer(void);\n"
    shared_library(root / "lib/libnccl.so.2")
    return write_files(root, {"include/nccl.h": header})


def distribution(site_packages, name, version, files=()):
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    return write_files(
        site_packages, {f"{name.replace('-', '_')}-{version}.dist-info/METADATA": metadata, **dict(files)}
    )


def project_using(make_project, uses, source="int unused;", extra=""):
    """A project with one C library, which a test can call through ctypes as `demo/libdemo.so`."""
    manifest = f"""
        {extra}
        [project]
        name = "demo"
        version = "1.0"
        [[tool.xbuild.library]]
        name = "demo"
        kind = "shared"
        dest = "demo"
        sources = ["demo.c"]
        uses = {uses!r}
    """
    return make_project({"pyproject.toml": manifest, "demo.c": source, "demo/__init__.py": ""})


def call(venv, function):
    """What a function of `project_using`'s installed library returns."""
    return int(venv.run(f"import ctypes, demo; print(ctypes.CDLL(demo.__path__[0] + '/libdemo.so').{function}())"))


def detect(xbuild, *args, **options):
    """The report of `xbuild detect`."""
    return xbuild("detect", "--json", *args, **options).json
