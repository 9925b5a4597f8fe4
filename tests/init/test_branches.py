"""`xbuild init` on scripts that branch: it runs them for each case, and writes conditions in place of notes."""

import os

import pytest

from support import projects
from support.projects import commit_all, git, snapshot, write_files
from support.setup_scripts import MODULE, Converted, script
from support.tiers import heavy


def macros(xbuild, project, venv, *args, **options):
    """The values of A, B and C in the module that xbuild builds."""
    wheel = xbuild.wheel(project, *args, **options)
    return venv.install(wheel, "--reinstall").run("import demo; print(demo.macros)")


def programs_on_path(tmp_path, **scripts):
    directory = tmp_path / "bin"
    write_files(directory, {name: f"#!/bin/sh\n{text}\n" for name, text in scripts.items()})
    for name in scripts:
        (directory / name).chmod(0o755)
    return {"PATH": f"{directory}:{os.environ['PATH']}"}


def test_macros_follow_the_version_and_the_project_is_left_as_it_was(xbuild, make_project, venv):
    body = """
        version = open("VERSION").read().strip()
        major, minor, patch = map(int, version.split("."))
        macros.update(A=f'"{version} (ext)"', B=version.replace(".", ""), C=f"0x{major:02x}{minor:02x}{patch:02x}")
        macros.update(API_LEVEL="2")
        subprocess.run(["uname"])
        os.makedirs("left/over")
        os.remove("notes.txt")
    """
    more = "download_url=f'https://example.org/{version}.zip'"
    project = make_project(script(body, "version", more) | {"VERSION": "1.2.3\n", "notes.txt": "mine"})
    before = snapshot(project)
    converted = Converted(xbuild, project)
    assert {name: text for name, text in snapshot(project).items() if name != "pyproject.toml"} == before
    assert not (project / "left").exists()
    assert converted.notes == [] and converted.demo["defines"]["API_LEVEL"] == "2"
    assert converted.tool["metadata"]["urls"] == {"Download": "https://example.org/{{ project.version }}.zip"}

    write_files(project, {"VERSION": "4.10.0\n"})
    assert macros(xbuild, project, venv) == '("4.10.0 (ext)", 4100, 0x040a00)'


VERSION_SOURCES = {
    "literal": ("version = '1.2.3'", {}),
    "header": (
        "version = '.'.join(line.split()[2] for line in open('v.h'))",
        {"v.h": "#define V_MAJOR 1\n#define V_MINOR 2\n#define V_PATCH 3\n"},
    ),
    "tuple": ("from about import INFO; version = '%d.%d.%d' % INFO", {"about.py": "INFO = (1, 2, 3)\n"}),
    "pkg-info": ("version = open('PKG-INFO').read().split()[-1]", {"PKG-INFO": "Name: demo\nVersion: 1.2.3\n"}),
    "git": ("version = subprocess.check_output(['git', 'describe', '--tags'], text=True).strip()[1:]", {}),
}


@pytest.mark.parametrize("source", ["git", *heavy("literal", "header", "tuple", "pkg-info")])
def test_the_version_is_followed_from_any_source(xbuild, make_project, source):
    line, files = VERSION_SOURCES[source]
    commit = "os.popen('git rev-parse --short=9 HEAD').read().strip()"
    project = make_project(script(f"{line}\nmacros.update(A=version, B={commit})", "version") | files)
    commit_all(project)
    git(project, "tag", "v1.2.3")
    defines = Converted(xbuild, project).demo["defines"]
    assert defines == {"A": "{{ project.version }}", "B": "{{ project.git_hash[:9] }}"}


@pytest.mark.heavy
def test_the_system_the_processor_and_the_python_become_conditions(xbuild, make_project):
    body = """
        is_arm = sysconfig.get_platform().endswith(("aarch64", "arm64"))
        if sys.platform == "darwin":
            options["extra_link_args"] = ["-framework", "IOKit"]
            if is_arm:
                macros["A"] = "1"
        elif sys.platform == "win32" or platform.python_implementation() == "PyPy":
            flags.append("/O2")
        if os.popen("uname -m").read().strip() == "x86_64":
            extensions.append(Extension("sse", ["sse.c"]))
        if sys.version_info >= (3, 13):
            flags.append("-Wextra")
    """
    converted = Converted(xbuild, make_project(script(body, more="python_requires='>=3.11'") | {"sse.c": ""}))
    assert converted.notes == []
    assert converted.extensions["sse"]["when"] == "platform.arch == 'x86_64'"
    assert converted.demo["if"] == {
        "platform.os == 'macos'": {"ldflags": ["-framework", "IOKit"]},
        "platform.os == 'macos' and platform.arch == 'aarch64'": {"defines": {"A": "1"}},
        "python.minor >= 13": {"cflags": ["-Wextra"]},
    }


def test_variables_become_features_and_expressions(xbuild, make_project, venv):
    body = """
        fast = os.getenv("DEMO_WITH_FAST", "0").lower() in {"1", "yes"}
        checked = os.environ.get("DEMO_CHECKS", "1") == "1"
        if fast and not checked:
            macros["A"] = "1"
        macros["B"] = str(int(os.environ.get("DEMO_BLOCK", 128)))
        flags += os.environ.get("DEMO_FLAGS", "").split()
    """
    project = make_project(script(body))
    # What is set during the conversion does not become the default.
    converted = Converted(xbuild, project, env={"DEMO_WITH_FAST": "1", "DEMO_BLOCK": "7"})
    assert converted.notes == []
    assert converted.tool["features"] == {
        "fast": {"env": "DEMO_WITH_FAST"},
        "checks": {"env": "DEMO_CHECKS", "default": True},
    }
    assert macros(xbuild, project, venv, "--feature", "fast") == "(A, 128, C)"
    env = {"DEMO_WITH_FAST": "yes", "DEMO_CHECKS": "0", "DEMO_BLOCK": "64", "DEMO_FLAGS": "-Wall -DC=3"}
    assert macros(xbuild, project, venv, env=env) == "(1, 64, 3)"


@pytest.mark.heavy
def test_words_paths_and_the_version_come_from_variables(xbuild, make_project, venv):
    body = """
        macros["A"] = {"small": "1", "large": "2"}[os.environ.get("DEMO_SIZE", "small")]
        options["include_dirs"] = ["first"] if "DEMO_HOME" not in os.environ else [os.environ["DEMO_HOME"] + "/include"]
        options["include_dirs"].append("last")
        flags += ["-include", "b.h"]
    """
    headers = {f"{place}/b.h": f"#define B {place.split('/')[0]}\n" for place in ("first", "last", "home/include")}
    project = make_project(script(body, "os.getenv('DEMO_VERSION', '0.1')") | headers)
    converted = Converted(xbuild, project)
    assert converted.tool["version"] == {"env": "DEMO_VERSION", "default": "0.1"}
    assert macros(xbuild, project, venv) == "(1, first, C)"
    assert macros(xbuild, project, venv, env={"DEMO_SIZE": "large", "DEMO_HOME": project / "home"}) == "(2, home, C)"


TORCH = {
    "torch/__init__.py": "from . import cuda, version\n__version__ = '2.11.0'\n",
    "torch/cuda.py": "def is_available():\n    return False\n",
    "torch/version.py": "cuda = None\n",
    "torch/utils/__init__.py": "",
    "torch/utils/cpp_extension.py": "CUDA_HOME = None\n",
}


def test_both_sides_of_a_test_for_a_gpu_are_kept(xbuild, make_project):
    setup = """
        import os, torch
        from setuptools import setup
        from torch.utils.cpp_extension import CUDA_HOME, CppExtension, CUDAExtension

        version = "1.0+cpu"
        if (torch.cuda.is_available() and CUDA_HOME) or os.getenv("FORCE_CUDA") == "1":
            extension = CUDAExtension("demo", ["a.cc", "k.cu"], define_macros=[("WITH_CUDA", None)])
            version = "1.0+cu101"
        else:
            extension = CppExtension("demo", ["a.cc"])
        setup(name="demo", version=version, py_modules=[], ext_modules=[extension])
    """
    converted = Converted(xbuild, make_project(TORCH | {"setup.py": setup, "a.cc": "", "k.cu": ""}))
    assert converted.manifest["project"]["version"] == "1.0"
    assert converted.tool["features"] == {"cuda": {"env": "FORCE_CUDA", "default": "auto"}}
    assert converted.demo["sources"] == ["a.cc"]
    assert converted.demo["if"] == {"cuda": {"sources": ["k.cu"], "defines": {"WITH_CUDA": True}}}


@pytest.mark.heavy
def test_a_script_that_needs_nvcc_converts_without_one(xbuild, make_project, cuda13):
    body = """
        release = subprocess.check_output(["nvcc", "--version"], text=True).split("release ")[1].split(",")[0]
        if tuple(map(int, release.split("."))) >= (12, 4):
            macros["A"] = "1"
        options.update(libraries=["cudart"], include_dirs=["/usr/local/cuda/include"])
    """
    more = "install_requires=['cupy-cuda' + release.replace('.', '')]"
    project = make_project(script(body, "'1.0+cuda' + release", more))
    converted = Converted(xbuild, project)
    assert [note.partition(",")[0] for note in converted.notes] == ["setup.py fails without CUDA"]
    assert converted.demo["if"] == {"cuda and deps.cuda.version is version('>=12.4')": {"defines": {"A": "1"}}}
    assert converted.tool["metadata"]["dependencies"] == ["cupy-cuda{{ deps.cuda.major }}{{ deps.cuda.minor }}"]
    assert xbuild.wheel(project, f"--cuda={cuda13}").name.startswith("demo-1.0+cuda13.0-")


@pytest.mark.heavy
def test_a_variable_that_brings_in_cuda_switches_that_feature(xbuild, make_project):
    body = """
        variables = os.environ.copy()
        if variables.get("DEMO_CUDA", False):
            options.update(libraries=["cudart"], include_dirs=["/usr/local/cuda/include"])
            if variables.get("DEMO_NCCL", False):
                macros["A"] = "1"
    """
    converted = Converted(xbuild, make_project(script(body)))
    assert converted.notes == []
    assert converted.tool["features"] == {"cuda": {"env": "DEMO_CUDA"}, "nccl": {"env": "DEMO_NCCL"}}
    assert converted.demo["if"] == {"cuda": {"uses": ["cudart"]}, "cuda and nccl": {"defines": {"A": "1"}}}


@pytest.mark.heavy
def test_the_flags_of_an_mpi_wrapper_become_uses(xbuild, make_project):
    body = """
        printed = os.popen("mpicc -show").read().split()
        for key, option in [("include_dirs", "-I"), ("library_dirs", "-L"), ("libraries", "-l")]:
            options[key] = [word[2:] for word in printed if word.startswith(option)]
    """
    converted = Converted(xbuild, make_project(script(body)))
    assert converted.notes == [] and converted.demo == {"name": "demo", "sources": ["demo.c"], "uses": ["mpi"]}


def test_the_output_of_programs_is_asked_for_at_each_build(xbuild, make_project, venv, tmp_path):
    body = """
        def ask(*command):
            return subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.strip()
        options["include_dirs"] = [ask("demo_config", "--includedir")]
        options["include_dirs"] += [word[2:] for word in ask("demo_config", "--cppflags").split() if word[:2] == "-I"]
        options["extra_link_args"] = ask("pkg-config", "--libs", "zlib").split()
        flags += ["-include", "a.h"]
        macros["C"] = ask("demo_config", "--version")
    """
    project = make_project(script(body))
    write_files(tmp_path, {"old/a.h": "#define A old\n", "new/a.h": "#include <b.h>\n", "more/b.h": "#define A new\n"})
    config = "case $1 in --includedir) echo {};; --cppflags) echo {};; --version) echo {};; esac"
    env = programs_on_path(tmp_path, demo_config=config.format(tmp_path / "old", "", "15.1"))
    converted = Converted(xbuild, project, env=env)
    assert converted.notes == [] and converted.demo["uses"] == ["zlib"]

    programs_on_path(tmp_path, demo_config=config.format(tmp_path / "new", f"-DB=2 -I{tmp_path}/more", "16.2"))
    assert macros(xbuild, project, venv, env=env) == "(new, B, 16.2)"


def test_a_trial_of_the_compiler_gives_a_condition_and_a_note(xbuild, make_project):
    body = """
        def accepts(flag):
            return subprocess.run(["cc", flag, "-fsyntax-only", "-xc", "-"], input=b"").returncode == 0
        flags += filter(accepts, ["-mavx2", "-fwrapv"])
    """
    converted = Converted(xbuild, make_project(script(body)))
    assert converted.demo["cflags"] == ["-fwrapv"]
    assert converted.demo["if"] == {"platform.arch == 'x86_64'": {"cflags": ["-mavx2"]}}
    (note,) = converted.notes
    assert note.startswith("setup.py:6 tries the compiler") and "cflags -fwrapv" in note


def test_a_case_that_fails_or_would_download_is_noted(xbuild, make_project, tmp_path):
    body = """
        if platform.system() == "Darwin":
            sys.exit("no Metal here")
        if os.getenv("DEMO_PREBUILT"):
            os.system("true && curl")
    """
    env = programs_on_path(tmp_path, curl=f"touch {tmp_path}/downloaded")
    converted = Converted(xbuild, make_project(script(body)), env=env)
    on_macos, with_variable = converted.notes
    assert "fails on macOS" in on_macos and "no Metal here" in on_macos
    assert "fails with DEMO_PREBUILT set" in with_variable and "runs curl" in with_variable
    assert "if" not in converted.demo and not (tmp_path / "downloaded").exists()


@pytest.mark.heavy
def test_a_value_that_changes_with_each_run_gives_no_condition(xbuild, make_project):
    body = "import time\nmacros.update(A=str(time.time_ns()), B=sys.platform)"
    converted = Converted(xbuild, make_project(script(body)))
    assert converted.demo["if"] == {"platform.os == 'macos'": {"defines": {"B": "darwin"}}}
    assert len(converted.notes) == 1 and "computes `A` anew" in converted.notes[0]


def test_what_the_manifest_cannot_follow_is_noted(xbuild, make_project, tmp_path):
    body = f"""
        import datetime, shutil
        if os.path.exists({str(tmp_path)!r}): macros["HAS_DIR"] = None
        if shutil.which("no-such-assembler"): macros["HAS_ASSEMBLER"] = None
        if int(os.environ.get("LEVEL", "0")) >= 2: macros["HIGH"] = None
        if "omp" in os.environ.get("PARTS", "").split(","): macros["OMP"] = None
        macros.update(ABI=open("ABI").read().strip(), BUILT=str(datetime.date.today()))
    """
    notes = Converted(xbuild, make_project({**script(body), "ABI": "7\n"})).notes
    expected = ["macro ABI", "macro BUILT", "values of LEVEL", "values of PARTS", "HAS_DIR", "HAS_ASSEMBLER"]
    assert [part for part in expected if part not in "\n".join(notes)] == [] and len(notes) == 5


def test_what_another_builder_would_get_otherwise_is_noted(xbuild, make_project, tmp_path):
    body = """
        import importlib.util, multiprocessing, re, socket
        macros.update(THREADS=str(multiprocessing.cpu_count()), HOST=socket.gethostname())
        if "clang" in os.environ.get("CC", sysconfig.get_config_var("CC")): flags.append("-fno-vectorize")
        try:
            import absent.headers
            macros["WITH_ABSENT"] = absent.headers.version()
        except ImportError:
            pass
        if importlib.util.find_spec("present"): macros["WITH_PRESENT"] = None
        if re.compile("sm_9.").match(os.environ.get("TARGET", "")): macros["HOPPER"] = None
        version = "1.2.3"
        if "dev" in version: macros["CHECKED"] = None
        if int(version.split(".")[0]) >= 2: flags.append("-Werror")
    """
    write_files(tmp_path / "site", {"present.py": ""})
    notes = Converted(xbuild, make_project(script(body, "version")), env={"PYTHONPATH": tmp_path / "site"}).notes
    expected = [
        ("setup.py:6 asks for the computer's size", "THREADS", "HOST"),
        ("setup.py:7 tells gcc from clang", "-fno-vectorize"),
        ("setup.py:9 imports absent", "WITH_ABSENT"),
        ("setup.py:13 imports present", "WITH_PRESENT"),
        ("setup.py:14 tells more values of TARGET",),
        ("rc1.dev0", "CHECKED"),
        ("a version like 21.27.29,", "-Werror"),
    ]
    assert [parts for parts in expected if not any(all(it in note for it in parts) for note in notes)] == []
    assert len(notes) == len(expected)


def test_a_look_at_the_builder_that_changes_nothing_is_not_noted(xbuild, make_project):
    body = """
        try:
            import pypandoc
        except ImportError:
            print(os.cpu_count(), "gcc", "dev", os.listdir("."))
        try:
            import tomllib, wheel
        except ImportError:
            pass
        try:
            import simplejson as json
        except ImportError:
            import json
        macros["A"] = json.dumps(1)
    """
    converted = Converted(xbuild, make_project(script(body)))
    assert converted.notes == [] and converted.demo["sources"] == ["demo.c"]


@pytest.mark.heavy
def test_an_extension_that_a_failed_trial_leaves_out_is_noted(xbuild, make_project):
    body = """
        from distutils.ccompiler import new_compiler
        open("trial.c", "w").write("#include <no/such/library.h>")
        try:
            os.remove(*new_compiler().compile(["trial.c"]))
            extensions.append(Extension("fast", ["fast.c"]))
        except Exception:
            pass
    """
    (note,) = Converted(xbuild, make_project(script(body) | {"fast.c": ""})).notes
    assert "tries the compiler" in note and "the extension fast" in note


def test_the_version_is_read_from_its_source_and_not_from_a_file_that_agrees_today(xbuild, make_project):
    files = {"vendored.py": 'version = "1.2.3"\n', "about.py": '__version__ = "1.2.3"\n'}
    project = make_project({**script("import vendored, about", version="about.__version__"), **files})
    assert Converted(xbuild, project).tool["version"]["file"] == "about.py"


def test_a_fallback_for_a_failed_build_is_not_taken(xbuild, make_project):
    text = """
        import platform, sys
        from setuptools import Extension, setup
        assert platform.uname().system and sys.version_info >= (3, 8)
        modules = [Extension("demo", ["demo.c"])]
        try:
            setup(name="demo", version="1", ext_modules=modules)
        except:
            modules.clear()
            setup(name="demo", version="1")
    """
    converted = Converted(xbuild, make_project({"setup.py": text, "demo.c": MODULE}))
    assert converted.demo["sources"] == ["demo.c"] and converted.notes == []


def test_the_script_imports_as_under_its_backend_and_may_look_above(xbuild, make_project):
    files = script("import packaging.version\noptions['include_dirs'] = [os.path.abspath('../include')]")
    files["pyproject.toml"] = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
    files |= dict.fromkeys(["setuptools.py", "packaging.py", "json.py"], "raise SystemExit('stale')")
    checkout = make_project({f"python/{name}": text for name, text in files.items()} | {"include/a.h": ""})
    commit_all(checkout)
    converted = Converted(xbuild, checkout / "python")
    assert converted.notes == [] and converted.demo["include-dirs"] == ["../include"]


@pytest.mark.heavy
def test_a_release_reports_its_next_version(xbuild, venv, tmp_path):
    project = projects.copy_sdist("psutil", "7.2.2", tmp_path)
    converted = Converted(xbuild, project, "--fetch")
    assert converted.extensions["psutil._psutil_osx"]["when"] == "platform.os == 'macos'"
    (project / "PKG-INFO").unlink()
    module = project / "psutil/__init__.py"
    module.write_text(module.read_text().replace("7.2.2", "9.4.1"))
    venv.install(xbuild.wheel(project, "--fetch"))
    assert venv.run("import psutil._psutil_linux as m; print(m.version)") == "941"
