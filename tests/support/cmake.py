"""Small CMake projects, and ways to see what they were told."""

import io
import re
import tarfile
import textwrap

from . import installs, wheels

MANIFEST = '[project]\nname = "demo"\nversion = "1.2.3rc1"\n[[tool.xbuild.cmake]]\nname = "native"\nsource = "."\n'


def project_files(rules, table='dest = "demo"', languages="NONE", files=None):
    rules = f"cmake_minimum_required(VERSION 3.18)\nproject(demo {languages})\n{textwrap.dedent(rules)}\n"
    return {"pyproject.toml": MANIFEST + table, "CMakeLists.txt": rules, "demo/__init__.py": ""} | (files or {})


def write_archive(path, files):
    """Writes a release for `FetchContent`. Like a real one's, its files are older than any build."""
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(text), 10**9
            archive.addfile(member, io.BytesIO(text.encode()))


def cmake_release(version):
    """The environment that makes xbuild run this version of CMake."""
    return {"CMAKE": installs.site_packages(installs.venv("cmake", [f"cmake=={version}"])) / "cmake/data/bin/cmake"}


def report(*names):
    """CMake code that installs the values of variables, one a line."""
    values = "".join(f"${{{name}}}\\n" for name in names)
    return f'file(WRITE ${{CMAKE_BINARY_DIR}}/seen "{values}")\ninstall(FILES ${{CMAKE_BINARY_DIR}}/seen DESTINATION .)'


def seen(wheel):
    return wheels.read(wheel, "demo/seen").decode().splitlines()


def failure(xbuild, project, *args, status=1, **options):
    """What a build prints that fails and writes no wheel."""
    result = xbuild("wheel", project, *args, status=status, **options)
    assert result.stdout == "" and not list(project.glob("dist/*"))
    assert not re.search(r"cargo:|running: | = None|build script|__cmake", result.stderr), result.stderr
    return result.stderr


def call(venv, library, function="answer"):
    """What a function without arguments returns, in a library of the installed package `demo`."""
    code = "import ctypes, sys; print(getattr(ctypes.CDLL(sys.argv[1]), sys.argv[2])())"
    return int(venv.run(code, venv.site_packages / "demo" / library, function))
