"""`xbuild init` on small projects of our own, with setuptools as the oracle where it can be."""

import pytest

from support import frameworks, gpu, wheels
from support.commands import run
from support.conversions import SCM_PYPROJECT, manifest, module
from support.projects import commit_all, git, snapshot, write_files


def notes(xbuild, project, *args, **options):
    return "\n".join(xbuild("init", project, "--json", *args, **options).json["not_converted"])


def test_a_new_project_builds_and_adds(xbuild, tmp_path, venv):
    assert str(tmp_path / "My Demo/pyproject.toml") in xbuild("init", "My Demo").lines
    venv.install(xbuild.wheel("My Demo"))
    assert venv.run("import my_demo as m; print(m.add([1, 2], [3, 4.5]), m.device())") == "[4.0, 6.5] cpu"
    assert "has [tool.xbuild] already" in xbuild("init", "My Demo", status=2).stderr


def test_a_new_cuda_project_has_a_kernel(xbuild, tmp_path, venv, cuda13):
    xbuild("init", "--cuda", "--name", "gpu-demo")
    assert "+cu" not in xbuild.wheel(tmp_path, "--cpu").name
    venv.install(xbuild.wheel(tmp_path, f"--cuda={cuda13}", "--cuda-archs", "8.0+PTX"))
    assert wheels.gpu_code(next(venv.site_packages.glob("gpu_demo/_core*"))) == {"sm_80", "compute_80"}
    assert venv.run("import gpu_demo; print(gpu_demo.add([1, 2], [3, 4]))") == "[4.0, 6.0]"
    gpu.require_gpu()
    assert venv.run("import gpu_demo; print(gpu_demo.device())") == "cuda"


def test_a_new_project_overwrites_nothing(xbuild, make_project):
    project = make_project({"README.md": "mine", "native/add.h": "mine", "pyproject.toml": "[tool.ruff]\nfix = true\n"})
    before = snapshot(project)
    assert "native/add.h exists already" in xbuild("init", project, status=2).stderr
    assert snapshot(project) == before
    (project / "native/add.h").unlink()
    xbuild("init", project)
    assert (project / "README.md").read_text() == "mine"
    assert manifest(project)["tool"]["ruff"] == {"fix": True}
    assert "--name" in xbuild("init", "3d", status=2).stderr


EVERYTHING = {
    "setup.py": """
        import re
        from setuptools import Extension, find_packages, setup

        setup(
            name="Every-Thing",
            version=re.search('"(.*)"', open("lib/thing/_about.py").read())[1],
            description="All {{ of }} it",
            long_description=open("README.md").read(),
            long_description_content_type="text/markdown",
            author="Demo, Inc.",
            author_email="demo@example.org",
            url="https://example.org",
            license="MIT",
            keywords="a,b",
            python_requires=">=3.8",
            install_requires=open("requirements.txt").read().splitlines(),
            extras_require={"dev": ["pytest"], "old:python_version<'3'": ["six"], ":os_name=='nt'": ["colorama"]},
            package_dir={"": "lib", "renamed": "elsewhere"},
            packages=[*find_packages("lib", exclude=["*.tests"]), "renamed"],
            py_modules=["single"],
            package_data={"thing": ["data/*.json"]},
            include_package_data=True,
            data_files=[("share/thing", ["doc/thing.1"])],
            scripts=["bin/thing-tool"],
            entry_points={"console_scripts": ["thing = thing:main"], "thing.plugins": "a = thing"},
            libraries=[("helper", {"sources": ["native/helper.c"], "macros": [("BASE", "30")]})],
            ext_package="thing",
            ext_modules=[
                Extension(
                    "_core",
                    ["native/core.c"],
                    include_dirs=["native/include"],
                    define_macros=[("ONE", None), ("GRID", "{{1,2},{3,4}}")],
                    undef_macros=["NDEBUG"],
                    extra_compile_args=["-std=c99", "-DFIVE=5"],
                    libraries=["m"],
                )
            ],
        )
    """,
    "MANIFEST.in": "include lib/thing/py.typed\n",
    "README.md": "# Thing\n",
    "LICENSE": "MIT\n",
    "requirements.txt": "# for tests\npackaging>=20\n",
    "lib/single.py": "",
    "lib/thing/__init__.py": "def main():\n    print('main')\n",
    "lib/thing/_about.py": '__version__ = "2.5"\n',
    "lib/thing/py.typed": "",
    "lib/thing/notes.txt": "",
    "lib/thing/data/a.json": "",
    "lib/thing/data/[b].csv": "",
    "lib/thing/other.json": "",
    "lib/thing/tests/__init__.py": "",
    "elsewhere/__init__.py": "",
    "doc/thing.1": "",
    "bin/thing-tool": "#!/usr/bin/env python3\nimport thing._core\nprint(thing._core.answer)\n",
    "native/helper.c": "int helper(void) { return BASE; }\n",
    "native/include/core.h": """
        int helper(void);
        static const int grid[2][2] = GRID;
        #ifndef NDEBUG
        #define TWO 2
        #endif
    """,
    "native/core.c": '#include "core.h"\n' + module("_core", "helper() + ONE + TWO + FIVE + grid[1][1]"),
}


def test_the_wheel_holds_what_setuptools_would_put_in_it(xbuild, make_project, venv, build_python, tmp_path):
    theirs, ours = make_project(EVERYTHING, "theirs"), make_project(EVERYTHING, "ours")
    run(build_python, "-c", "from setuptools import build_meta; build_meta.build_wheel('dist')", cwd=theirs)
    (expected,) = theirs.glob("dist/*.whl")
    before = snapshot(ours)
    assert xbuild("init", ours, "--dry-run").stdout.startswith("[build-system]") and snapshot(ours) == before
    xbuild("init", ours)
    assert set(snapshot(ours)) == {*before, "pyproject.toml"}

    wheel = xbuild.wheel(ours)
    assert (wheel.name, wheels.payload(wheel)) == (expected.name, wheels.payload(expected))
    got, wanted = wheels.metadata(wheel), wheels.metadata(expected)
    for field in ["Name", "Summary", "License", "License-File", "Keywords", "Requires-Python", "Provides-Extra"]:
        assert got.get_all(field) == wanted.get_all(field), field
    assert (got.get_payload(), got["Author-email"]) == ("# Thing\n", '"Demo, Inc." <demo@example.org>')
    assert len(got.get_all("Requires-Dist")) == len(wanted.get_all("Requires-Dist")) == 4
    venv.install(wheel)
    assert (run(venv.bin / "thing-tool").stdout, run(venv.bin / "thing").stdout) == ("42\n", "main\n")
    assert (venv.prefix / "share/thing/thing.1").exists()

    write_files(ours, {"lib/thing/_about.py": '__version__ = "2.6"\n'})
    assert "-2.6-" in xbuild.wheel(ours).name


def test_an_existing_pyproject_loses_nothing(xbuild, make_project):
    original = (
        "# Top comment\n[build-system]\nrequires = [\n  'setuptools',  # why\n  'numpy',\n]\n"
        "build-backend = 'setuptools.build_meta'  # here\n\n"
        "[project]\nname   =   'demo'  # spaced\ndynamic = ['version', 'readme', 'dependencies']\n\n"
        "[tool.setuptools.dynamic]\nversion.attr = 'demo.VERSION'\nreadme.file = 'README.rst'\n"
        "dependencies.file = 'needs.txt'\n\n[tool.ruff]  # lint\nline-length = 99\n# The end\n"
    )
    files = {"demo/__init__.py": "VERSION = '3.1'\n", "README.rst": "Demo\n", "needs.txt": "six\n"}
    project = make_project(files | {"pyproject.toml": original.replace("\n", "\r\n").encode()})
    xbuild("init", project)
    text = (project / "pyproject.toml").read_bytes().decode()
    assert text.count("\n") == text.count("\r\n")
    changed = [line for line in original.splitlines() if line not in text]
    assert changed == ["build-backend = 'setuptools.build_meta'  # here", original.splitlines()[10]]
    assert 'build-backend = "xbuild_wheel"  # here' in text and "# Before xbuild: build-backend = 'setuptools" in text
    assert manifest(project)["build-system"]["requires"] == ["setuptools", "numpy", "xbuild-wheel"]
    metadata = wheels.metadata(xbuild.wheel(project))
    assert (metadata["Version"], metadata["Requires-Dist"], metadata.get_payload()) == ("3.1", "six", "Demo\n")


def test_what_cannot_be_carried_over_is_listed(xbuild, make_project):
    script = """
        import subprocess
        from setuptools import Extension, setup
        from setuptools.command.build_ext import build_ext
        from setuptools.command.install import install

        class Make(build_ext):
            def build_extensions(self):
                self.compiler.compile(["a.c"])
                subprocess.check_call(["make"])
                super().build_extensions()

        class Install(install):
            pass

        setup(
            name="demo", version="1", cmdclass={"build_ext": Make, "install": Install}, rust_extensions=["a"],
            data_files=[("/etc", ["a.c"])], ext_modules=[Extension("a", ["a.c"])],
        )
    """
    project = make_project({"setup.py": script, "a.c": module("a")})
    listed = notes(xbuild, project)
    for part in ["(Install)", "runs make", "/etc", "rust_extensions"]:
        assert part in listed
    assert set(snapshot(project)) == {"setup.py", "a.c", "pyproject.toml"}
    assert manifest(project)["tool"]["xbuild"]["extension"] == [{"name": "a", "sources": ["a.c"]}]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("import no_such_module", "install no_such_module"),
        ("x = (", "SyntaxError"),
        ("print('set FOO first'); raise SystemExit(3)", "set FOO first"),
        ("pass", "without calling setup()"),
        ("import os; os._exit(0)", "stopped Python"),
    ],
)
def test_a_failing_script_is_explained_and_nothing_is_written(xbuild, make_project, script, expected):
    project = make_project({"setup.py": script})
    assert expected in xbuild("init", project, status=1).stderr
    assert list(snapshot(project)) == ["setup.py"]


def test_cython_swig_and_flags_from_a_custom_command(xbuild, make_project, venv):
    script = """
        from distutils.core import Extension, setup
        from Cython.Build import cythonize
        from setuptools.command.build_ext import build_ext

        class WithNumpy(build_ext):
            def finalize_options(self):
                super().finalize_options()
                import numpy
                self.include_dirs.append(numpy.get_include())

        swig = Extension("demo._twice", ["demo/twice.i"], swig_opts=["-c++", "-DFACTOR=2"])
        cython = cythonize("demo/*.pyx", compiler_directives={"cdivision": True})
        commands = {"build_ext": WithNumpy}
        setup(name="demo", version="1", packages=["demo"], ext_modules=[swig, *cython], cmdclass=commands)
    """
    files = {
        "demo/__init__.py": "",
        "demo/twice.i": """
            %module twice
            %{
            #include "twice.h"
            %}
            %include "twice.h"
            %constant int factor = FACTOR;
        """,
        "demo/twice.h": "namespace demo { inline int twice(int x) { return 2 * x; } }\n",
        "demo/half.pyx": """
            # distutils: define_macros=DIVISOR=2
            cdef extern from "numpy/numpyconfig.h":
                int DIVISOR
            def half(int x):
                return x // DIVISOR
        """,
    }
    project = make_project({"setup.py": script, **files})
    xbuild("init", project)
    assert set(snapshot(project)) == {"setup.py", "pyproject.toml", *files}
    assert manifest(project)["build-system"]["requires"] == ["xbuild-wheel", "numpy", "cython"]
    venv.install(xbuild.wheel(project, env={"CFLAGS": "-O0", "CXXFLAGS": "-O0"}))
    assert venv.run("from demo import half, twice; print(half.half(-7), twice.twice(4), twice.factor)") == "-3 8 2"


TORCH_SCRIPT = """
    from setuptools import setup
    from torch.utils.cpp_extension import BuildExtension, CUDAExtension

    nvcc = ["--use_fast_math", "-gencode", "arch=compute_80,code=sm_80"]
    nvcc += ["-gencode=arch=compute_90,code=[sm_90,compute_90]"]
    setup(
        name="torchop", version="0.1", packages=["torchop"],
        ext_modules=[
            CUDAExtension(
                "torchop._C", SOURCES, define_macros=[("WITH_CUDA", None)],
                extra_compile_args={"cxx": ["-Wall"], "nvcc": nvcc},
            )
        ],
        cmdclass={"build_ext": BuildExtension.with_options(use_ninja=False)},
    )
"""


def test_a_torch_extension_becomes_uses_torch(xbuild, make_project):
    files = dict.fromkeys(["torchop/__init__.py", "torch/__init__.py", "torch/utils/__init__.py"], "")
    script = TORCH_SCRIPT.replace("SOURCES", '["a.cc", "k.cu"]')
    project = make_project(files | {"setup.py": script, "torch/utils/cpp_extension.py": ""})
    assert notes(xbuild, project) == ""
    tool = manifest(project)["tool"]["xbuild"]
    assert tool["cuda"] == {"archs": ["8.0", "9.0+PTX"]}
    assert tool["extension"] == [
        {
            "name": "torchop._C",
            "sources": ["a.cc", "k.cu"],
            "uses": ["torch"],
            "defines": {"WITH_CUDA": True},
            "cxxflags": ["-Wall"],
            "nvccflags": ["--use_fast_math"],
        }
    ]


@pytest.mark.heavy
def test_a_real_torch_extension_converts_and_loads(xbuild, copy_fixture, venv):
    project, python = copy_fixture("torchop"), frameworks.torch()
    (project / "pyproject.toml").unlink()
    sources = sorted(str(path.relative_to(project)) for path in project.glob("csrc/*.c[cu]"))
    write_files(project, {"setup.py": TORCH_SCRIPT.replace("SOURCES", repr(sources))})
    xbuild("init", project, "--python", python)
    wheel = xbuild.wheel(project, "--python", python, "--cuda-archs", "8.0")
    frameworks.link_packages(python, venv.install(wheel))
    assert venv.run("import torchop._C as c; print(c.__name__)") == "torchop._C"


def test_a_version_from_git_tags_keeps_its_module(xbuild, make_project, venv):
    project = make_project({"pyproject.toml": SCM_PYPROJECT, "src/demo/__init__.py": "", "src/demo/tracked.json": ""})
    commit_all(project)
    git(project, "tag", "v1.0")
    xbuild("init", project, "--fetch")
    commit_all(project)
    git(project, "tag", "v1.1")
    wheel = xbuild.wheel(project)
    assert wheels.payload(wheel) == ["demo/__init__.py", "demo/_version.py", "demo/tracked.json"]
    assert venv.install(wheel).run("from demo._version import *; print(version, version_tuple)") == "1.1 (1, 1, 0)"
