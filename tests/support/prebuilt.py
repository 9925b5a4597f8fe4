"""An unpacked sdist whose manifest names an index, and whose backend's hooks can be called."""

import json
import zipfile

from . import REPO, calc, installs, projects, sdists
from .commands import XBUILD, run
from .frontends import BUILD_SYSTEM
from .sites import ONLY_THE_SITE, torch_files

# The tests learn their server's port only after the sdist is made.
TABLE = """
[tool.xbuild.prebuilt]
index = "{{ env.CALC_INDEX | default('https://127.0.0.1/unused') }}"
"""
NO_COMPILER = {"CC": "false", "CXX": "false"}
_NO_GPU = {"NV_VARIANT_PROVIDER_FORCE_CUDA_DRIVER_VERSION": "none", "NV_VARIANT_PROVIDER_FORCE_SM_ARCH": "none"}


def make_sdist(xbuild, manifest=""):
    """`manifest` continues the table of calc's extension."""
    project = calc.create(xbuild.cwd / "calc", manifest=manifest + BUILD_SYSTEM + TABLE)
    return sdists.make_sdist(xbuild, project)


class UnpackedSdist:
    def __init__(self, xbuild, manifest=""):
        self.xbuild = xbuild
        self.dist, self.site, self.out = (xbuild.cwd / name for name in ("dist", "site", "out"))
        self.root = sdists.unpack(make_sdist(xbuild, manifest), xbuild.cwd / "unpacked")
        self.index = self.site.as_uri()

    def publish(self):
        self.xbuild("index", self.dist, "-o", self.site)

    def install_torch(self, *args, **options):
        projects.write_files(self.xbuild.cwd / "packages", torch_files(*args, **options))

    def hook(self, name, *args, env=None, python=installs.BASE_PYTHON, **options):
        code = f"import json, sys, xbuild_wheel; print(xbuild_wheel.{name}(*json.loads(sys.argv[1])))"
        path = f"{REPO / 'src/python'}:{self.xbuild.cwd / 'packages'}"
        own = {"PYTHONPATH": path, "XBUILD_BINARY": XBUILD, "CALC_INDEX": self.index}
        env = self.xbuild.env | ONLY_THE_SITE | NO_COMPILER | _NO_GPU | own | (env or {})
        return run(python, "-B", "-c", code, json.dumps(args, default=str), cwd=self.root, env=env, **options)

    def taken(self, settings=None, **options):
        """The version under which the wheel that the backend returns was published."""
        (name,) = self.hook("build_wheel", self.out, settings, **options).lines
        assert name.startswith("calc-1.0-")
        with zipfile.ZipFile(self.out / name) as wheel:
            return wheel.read("calc/__init__.py").decode().split("'")[1]

    def why_compiled(self, settings=None, **options):
        """What the backend says on its way to a compile, which fails for lack of a compiler."""
        result = self.hook("build_wheel", self.out, settings, status=None, **options)
        assert result.returncode != 0 and "Traceback" not in result.stderr, result.stderr
        assert "note: compiling calc 1.0, as no prebuilt wheel can be used" in result.stderr, result.stderr
        return result.stderr
