"""Package indexes on loopback, and small wheels that claim to be built for some CUDA or torch."""

import base64
import contextlib
import functools
import hashlib
import http.server
import json
import os
import platform
import sys
import threading
import zipfile

# Nothing but the served site may answer an installer.
ONLY_THE_SITE = {name: None for name in os.environ if name.startswith(("PIP_", "UV_"))} | {
    "PIP_CONFIG_FILE": os.devnull,
    "PIP_NO_CACHE_DIR": "1",
    "UV_NO_CONFIG": "1",
    "UV_NO_CACHE": "1",
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}
PYTHON = f"cp3{sys.version_info[1]}"
MANYLINUX = f"manylinux_2_17_{platform.machine()}"
TAGS = f"{PYTHON}-{PYTHON}-{MANYLINUX}"


@contextlib.contextmanager
def serving(directory, handler=http.server.SimpleHTTPRequestHandler, tls=None):
    """Yields the address and the list of requested paths. `tls` is an `SSLContext`."""
    requests = []

    class Handler(handler):
        def log_request(self, *_):
            requests.append(self.path)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=directory)) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def gpu_machine(driver, capability="9.0"):
    """The variables with which uv and the backend take this machine for one with a GPU."""
    return {"NV_VARIANT_PROVIDER_FORCE_CUDA_DRIVER_VERSION": driver, "NV_VARIANT_PROVIDER_FORCE_SM_ARCH": capability}


def plain_wheel(directory, name, version, files, tags="py3-none-any", requires=()):
    """`files` maps paths to content, where `INFO/` stands for the `.dist-info` directory."""
    info = f"{name}-{version}.dist-info"
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = files | {
        "INFO/METADATA": "\n".join([*headers, *(f"Requires-Dist: {text}" for text in requires), ""]),
        "INFO/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tags}\n",
    }
    directory.mkdir(parents=True, exist_ok=True)
    path, record = directory / f"{name}-{version}-{tags}.whl", f"{info}/RECORD,,\n"
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in files.items():
            member, content = member.replace("INFO", info), content if isinstance(content, bytes) else content.encode()
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
            record += f"{member},sha256={digest},{len(content)}\n"
            archive.writestr(member, content)
        archive.writestr(f"{info}/RECORD", record)
    return path


def calc_wheel(directory, version, tags=TAGS, requires=(), files=None, **record):
    """A wheel whose `calc.answer()` is the version that it was published under. `record` goes into `xbuild.json`."""
    archs = "8.0;9.0+PTX" if record.get("cuda") else None
    record = {"features": {}, "debug": False, "cuda": None, "cuda_archs": archs} | record
    code = f"def answer(): return {version!r}\n"
    files = (files or {}) | {"calc/__init__.py": code, "INFO/xbuild.json": json.dumps(record)}
    return plain_wheel(directory, "calc", version, files, tags, requires)


def torch_record(version, cuda=None, stable_abi=None):
    return {"version": version, "cuda": cuda, "stable_abi": stable_abi}


def torch_files(version, cuda=None, hip=None):
    """A stand-in for torch, which must not be imported."""
    lines = [f"__version__ = {version!r}", f"cuda: Optional[str] = {cuda!r}", f"hip: Optional[str] = {hip!r}"]
    return {"torch/__init__.py": "raise SystemExit('torch was imported')\n", "torch/version.py": "\n".join(lines)}
