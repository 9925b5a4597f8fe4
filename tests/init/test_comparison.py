"""`init`'s comparison of the old build with the manifest's. Manifests that were broken by hand must each be caught."""

import subprocess

import pytest

from support import backends, frameworks, installs, repairs
from support.conversions import SCM_PYPROJECT
from support.projects import commit_all, edit, git, snapshot

# Passes the preprocessor and fails in the compiler, so a test that uses it shows that nothing was compiled.
NOT_COMPILABLE = "this is no C;\n"

SCRIPT = """
    import os, re, subprocess, tempfile
    from setuptools import Extension, setup

    def compiles(code):
        with tempfile.TemporaryDirectory() as directory:
            with open(f"{directory}/probe.c", "w") as file:
                file.write(code)
            return subprocess.run([os.environ.get("CC", "cc"), "-c", "probe.c"], cwd=directory).returncode == 0

    version = re.search('"(.*)"', open("demo/about.py").read())[1]
    with open("native/config.h", "w") as file:
        file.write(f"/* From setup.py */\\n#define HAS_INT {compiles('int x;'):d}\\n")
        file.write(f"#define HAS_QUARK {compiles('quark x;'):d}\\n")

    core = Extension(
        "demo._core",
        ["native/core.c", "native/extra.c"],
        include_dirs=["native/first", "native/second"],
        define_macros=[("SIZE", "3"), ("VERSION", f'"{version}"')],
        extra_compile_args=["-std=c99", "-ffast-math", "-O2", "-Wextra"],
        extra_link_args=["-Wl,--version-script=native/core.map"],
        libraries=["z"],
    )
    setup(
        name="Demo", version=version, description="A demo", python_requires=">=3.8,<4",
        long_description=open("README.md").read(), long_description_content_type="text/markdown",
        author="A. Author", author_email="a@example.org", url="https://example.org", license="MIT",
        install_requires=["six>=1"], extras_require={"more": ["attrs; os_name=='nt'"]},
        entry_points={"console_scripts": ["demo=demo:main"]},
        packages=["demo"], package_data={"demo": ["*.json"]}, scripts=["bin/tool"],
        libraries=[("helper", {"sources": ["native/helper.c"], "macros": [("BASE", "30")]})],
        ext_modules=[core, Extension("demo._fast", ["native/fast.cc"], undef_macros=["NDEBUG"])],
    )
"""
MANIFEST = """
    [project]
    name = "demo"
    dynamic = ["version"]
    description = "A demo"
    readme = "README.md"
    requires-python = "<4, >=3.8"
    license = "MIT"
    authors = [{ name = "A. Author", email = "a@example.org" }]
    urls.Homepage = "https://example.org"
    dependencies = ["six >= 1"]
    optional-dependencies.more = ['attrs ; os_name == "nt"']
    scripts.demo = "demo:main"

    [tool.xbuild]
    version = { file = "demo/about.py", pattern = '"(.*)"' }
    exclude = ["notes.txt"]
    header = [{ path = "config.h", defines = { HAS_INT = 1, HAS_QUARK = 0 } }]
    files = [{ from = ["bin/tool"], scheme = "scripts" }]

    [[tool.xbuild.library]]
    name = "helper"
    kind = "static"
    sources = ["native/helper.c"]
    defines = { BASE = 30 }

    [[tool.xbuild.extension]]
    name = "demo._core"
    sources = ["native/core.c", "native/extra.c"]
    include-dirs = ["native/first", "native/second"]
    defines = { VERSION = "{{ project.version | quote }}", SIZE = 3 }
    std = "c99"
    cflags = ["-ffast-math"]
    ldflags = ["-Wl,--version-script,native/core.map"]
    libraries = ["z"]
    uses = ["helper"]

    [[tool.xbuild.extension]]
    name = "demo._fast"
    sources = ["native/fast.cc"]
    cxxflags = ["-UNDEBUG"]
    uses = [ "helper" ]
"""
FILES = {
    "setup.py": SCRIPT,
    "pyproject.toml": MANIFEST,
    "README.md": "# Demo\n",
    "OTHER.md": "# Other\n",
    "LICENSE": "MIT\n",
    "demo/__init__.py": "",
    "demo/about.py": 'version = "1.2.3"\n',
    "demo/table.json": "[]\n",
    "demo/notes.txt": "",
    "bin/tool": "#!/usr/bin/env python3\nprint(1)\n",
    "other/tool": "#!/usr/bin/env python3\nprint(2)\n",
    "native/core.c": f'#include <Python.h>\n#include "config.h"\n#include <which.h>\nPyInit__core {NOT_COMPILABLE}',
    "native/extra.c": f"/* extra */ {NOT_COMPILABLE}",
    "native/helper.c": f"/* helper */ {NOT_COMPILABLE}",
    "native/fast.cc": f"PyInit__fast {NOT_COMPILABLE}",
    "native/first/which.h": "#define WHICH 1\n",
    "native/second/which.h": "#define WHICH 2\n",
    "native/core.map": "{ global: PyInit_*; local: *; };\n",
    "native/other.map": "{ global: *; };\n",
}

# Each is a text of the manifest, what takes its place, and part of the difference that this makes.
# These leave each other's effect alone, so one comparison can show them all.
COMPATIBLE_MUTATIONS = {
    "name": ('name = "demo"\n', 'name = "demo2"\n', "the name is `demo` in the old build, and `demo2`"),
    "summary": ('"A demo"', '"No demo"', "the summary is `A demo`"),
    "readme": ('"README.md"', '"OTHER.md"', "`# Demo` became `# Other`"),
    "pythons": ("<4, >=3.8", ">=3.8", "the range of Pythons"),
    "author": ("a@example.org", "b@example.org", "only the old build has the author `a@example.org`"),
    "requirement": ("six >= 1", "six", "only the old build has the requirement `six>=1`"),
    "marker": ('os_name == "nt"', 'os_name != "nt"', 'the requirement `attrs; os_name != "nt" and extra == "more"`'),
    "entry-point": ("demo:main", "demo:other", "the entry point `[console_scripts] demo = demo:main`"),
    "extra-member": ('"notes.txt"', '"nothing.txt"', "only the new wheel has: demo/notes.txt"),
    "missing-member": ("exclude = [", 'exclude = ["*.json", ', "only the old wheel has: demo/table.json"),
    "content": ("bin/tool", "other/tool", "the content differs: .data/scripts/tool (`print(1)` became `print(2)`)"),
    "probe": ("HAS_QUARK = 0", "HAS_QUARK = 1", "`#define HAS_QUARK 0` became `#define HAS_QUARK 1`"),
    "macro-of-library": ("BASE = 30", "BASE = 31", "`-DBASE=30` in the old build, and `-DBASE=31` in the new"),
    "macro": (", SIZE = 3", "", "only the old build has the macro `-DSIZE=3`: native/core.c (_core), native/extra.c"),
    "asserts": ('"-UNDEBUG"', '"-Wall"', "only the new build has the macro `-DNDEBUG=1`: native/fast.cc (_fast)"),
    "include-order": ('"native/first", "native/second"', '"native/second", "native/first"', "second/which.h in place"),
    "standard": ('"c99"', '"c11"', "the standard is `c99` in the old build, and `c11`"),
    "flag": ('"-ffast-math"', '"-fno-fast-math"', "the flag is `-ffast-math`"),
    "library": ('libraries = ["z"]\n', "", "only the old build has the library `z`: _core"),
    "version-script": ("core.map", "other.map", "only the new build has the link flag `-Wl,--version-script=other.map"),
    "static-library": ('uses = [ "helper" ]\n', "", "only the old build links native/helper.c: _fast"),
    "frozen-version": ('"{{ project.version | quote }}"', "'\"1.2.3\"'", "stale: the version 1.2.3 is written out"),
}
OTHER_MUTATIONS = {
    "version": ("'\"(.*)\"'", "'\"(...)'", "the version is `1.2.3` in the old build, and `1.2`"),
    "abi3": ("[tool.xbuild]\n", '[tool.xbuild]\nabi3 = "3.9"\n', "the tag is"),
    "module-name": ('"demo._fast"', '"demo.fast"', "only the old wheel has: demo/_fast."),
    "extra-source": ('["native/fast.cc"]', '["native/fast.cc", "native/extra.c"]', "only the new build links native/e"),
    "other-source": ('["native/fast.cc"]', '["native/extra.c"]', "only the old build links native/fast.cc"),
    "no-header": ('path = "config.h"', 'path = "other.h"', "the manifest does not build: compile native/core.c"),
    "no-such-library": ('libraries = ["z"]', 'libraries = ["no-such"]', "the manifest does not build"),
    "misspelt-key": ("std =", "standard =", "the manifest does not build"),
}


def compare(xbuild, project, *args, status=1, **options):
    """What `init --compare` says of a project."""
    result = xbuild("init", "--compare", project, *args, status=status, **options)
    return result.stdout + result.stderr


def convert(xbuild, project, *args, **options):
    return xbuild("init", project, "--json", *args, **options).json


def test_a_true_manifest_is_the_same_and_nothing_is_compiled_or_left(xbuild, make_project, tmp_path):
    project, temporary = make_project(FILES), tmp_path / "tmp"
    temporary.mkdir()
    before = snapshot(project, outputs=())
    said = compare(xbuild, project, status=0, env={"TMPDIR": temporary})
    assert "are the same" in said and "outside its copy" not in said
    assert snapshot(project, outputs=()) == before
    assert list(temporary.iterdir()) == []


def test_mutations_are_all_listed_and_the_worst_first(xbuild, make_project):
    project = make_project(FILES)
    for old, new, _ in COMPATIBLE_MUTATIONS.values():
        edit(project / "pyproject.toml", old, new)
    result = xbuild("init", "--compare", project, "--json", status=1)
    assert [name for name, (*_, said) in COMPATIBLE_MUTATIONS.items() if said not in result.stderr] == []
    assert result.json["verdict"] == "different"
    severities = [it["severity"] for it in result.json["differences"]]
    assert severities == sorted(severities, key=["wrong", "stale", "check"].index)


@pytest.mark.heavy
@pytest.mark.parametrize("name", [*COMPATIBLE_MUTATIONS, *OTHER_MUTATIONS])
def test_each_mutation_is_caught_alone(xbuild, make_project, name):
    old, new, said = (COMPATIBLE_MUTATIONS | OTHER_MUTATIONS)[name]
    project = make_project(FILES | {"native/extra.c": "int extra;\n", "native/fast.cc": "int PyInit__fast;\n"})
    edit(project / "pyproject.toml", old, new)
    assert said in compare(xbuild, project)


def test_a_conversion_ends_with_its_verdict_and_can_be_compared_again(xbuild, make_project):
    pyproject = """
        [project]
        name = "demo"
        version = "1.0"
        dynamic = ["dependencies"]
    """
    script = """
        from setuptools import Extension, setup
        modules = [Extension(f"demo.m{i}", [f"m{i}.c"], define_macros=[("SHARED", "1")]) for i in range(6)]
        setup(packages=["demo"], install_requires=["six"], ext_modules=modules)
    """
    sources = {f"m{i}.c": f"int PyInit_m{i};\n" for i in range(6)}
    project = make_project(sources | {"pyproject.toml": pyproject, "setup.py": script, "demo/__init__.py": ""})
    commit_all(project)
    assert "are the same" in xbuild("init", project).stderr.splitlines()[-1]
    assert git(project, "status", "--short", "--ignored") == "M pyproject.toml"

    edit(project / "pyproject.toml", "SHARED", "OTHER")
    edit(project / "pyproject.toml", '"six"', '"seven"')
    said = compare(xbuild, project)
    assert "the requirement is `six` in the old build, and `seven` in the new" in said
    assert said.count("-DSHARED=1") == 1 and "m3.c (m3), and 2 more" in said


def test_a_build_that_fails_is_not_the_same_and_the_manifest_is_written(xbuild, make_project):
    pyproject = '[build-system]\nrequires = ["setuptools", "not-installed-here"]\n'
    project = make_project(backends.setuptools_files() | {"pyproject.toml": pyproject})
    assert convert(xbuild, project, "--dry-run", "--no-compare")["verdict"] is None
    assert "no [tool.xbuild]" in compare(xbuild, project, status=2)
    report = convert(xbuild, project)
    assert report["verdict"] == "unknown" and report["written"] == [str(project / "pyproject.toml")]
    (reason,) = report["not_compared"]
    assert "not-installed-here" in reason and "--fetch" in reason


def test_a_file_that_the_script_writes_anew_is_stale(xbuild, make_project):
    script = """
        from setuptools import Extension, setup
        open("version.h", "w").write("#define MINOR 2\\n")
        open("demo/built.py", "w").write("minor = 2\\n")
        options = {"bdist_wheel": {"py_limited_api": "cp39"}}
        modules = [Extension("demo.m", ["m.c"], py_limited_api=True)]
        setup(name="demo", version="1.2", packages=["demo"], ext_modules=modules, options=options)
    """
    manifest = """
        [project]
        name = "demo"
        version = "1.2"
        [tool.xbuild]
        abi3 = "3.9"
        extension = [{ name = "demo.m", sources = ["m.c"] }]
    """
    source = '#include "version.h"\nint PyInit_m;\n'
    files = {"version.h": "#define MINOR 2\n", "demo/built.py": "minor = 2\n", "m.c": source}
    project = make_project(files | {"setup.py": script, "pyproject.toml": manifest, "demo/__init__.py": ""})
    (difference,) = xbuild("init", "--compare", project, "--json", status=1).json["differences"]
    assert (difference["severity"], difference["subjects"]) == ("stale", ["demo/built.py", "version.h"])


def project_that_edits(make_project, edits):
    """Has a module for each name in `edits`. The old build runs that code on its `path` after linking it."""
    script = f"""
        import shutil, subprocess
        from pathlib import Path
        from setuptools import Extension, setup
        from setuptools.command.build_ext import build_ext
        EDITS = {edits!r}

        class Editing(build_ext):
            def run(self):
                super().run()
                for name, code in EDITS.items():
                    exec(code, globals(), dict(path=Path(self.get_ext_fullpath(name))))

        modules = [Extension(name, [name + ".c"]) for name in EDITS]
        setup(name="demo", version="1", packages=[], ext_modules=modules, cmdclass=dict(build_ext=Editing))
    """
    tables = ", ".join(f'{{ name = "{name}", sources = ["{name}.c"] }}' for name in edits)
    manifest = f'[project]\nname = "demo"\nversion = "1"\n[tool.xbuild]\nextension = [{tables}]\n'
    sources = {f"{name}.c": f'const char PyInit_{name}[] = "@KEY@";\n' for name in edits}
    return make_project(sources | {"setup.py": script, "pyproject.toml": manifest})


def differences(xbuild, project):
    report = xbuild("init", "--compare", project, "--json", status=1).json
    assert report["not_compared"] == []
    return {it["text"]: it["subjects"] for it in report["differences"]}


def test_edits_after_the_link_are_differences_and_stripping_is_none(xbuild, make_project):
    patchelf = [str(repairs.patchelf()), "--add-needed", "libz.so.1", "--set-rpath", "$ORIGIN/a"]
    edits = {
        "stripped": "subprocess.check_call(['strip', path])",
        "signed": "path.write_bytes(path.read_bytes() + b'key')",
        "patched": f"subprocess.check_call([*{patchelf}, path])",
        "replaced": "shutil.copy(next(path.parent.glob('stripped.*')), path)",
    }
    assert differences(xbuild, project_that_edits(make_project, edits)) == {
        "after linking, only the old build adds 3 bytes at the end": ["signed"],
        "after linking, only the old build adds the need for libz.so.1": ["patched"],
        "after linking, only the old build adds the run path $ORIGIN/a": ["patched"],
        "only the old build links stripped.c": ["replaced"],
        "only the new build links replaced.c": ["replaced"],
    }


def test_an_edit_that_finds_nothing_in_a_stub_gets_real_code(xbuild, make_project):
    project = project_that_edits(make_project, {"m": "path.write_bytes(path.read_bytes().replace(b'@KEY@', b'12345'))"})
    assert differences(xbuild, project) == {"after linking, only the old build changes the code or data": ["m"]}


@pytest.mark.heavy
def test_libraries_of_one_name_and_size_count_by_their_content(xbuild, make_project):
    project = project_that_edits(make_project, {"m": ""})
    for value in "12":
        (project / value).mkdir()
        command = ["cc", "-shared", "-xc", "-", "-o", project / value / "libv.so"]
        subprocess.run(command, input=f"int v = {value};", text=True, check=True)
    edit(project / "setup.py", '".c"]', '".c"], libraries=["v"], library_dirs=["1"]')
    edit(project / "pyproject.toml", '["m.c"]', '["m.c"], libraries = ["v"], library-dirs = ["2"]')
    assert differences(xbuild, project) == {"the builds link different copies of the library `v`": ["m"]}


@pytest.mark.heavy
def test_a_write_outside_the_copy_is_told(xbuild, make_project, tmp_path):
    temporary = tmp_path / "far/from/the/project"
    temporary.mkdir(parents=True)
    xbuild.env["TMPDIR"] = temporary
    project = project_that_edits(make_project, {"m": ""})
    edit(project / "setup.py", "modules = [", f"Path({str(project)!r}, 'log.txt').write_text('')\nmodules = [")
    assert f"The old build wrote {project}/log.txt, outside its copy" in compare(xbuild, project, status=0)


def test_a_module_needs_its_init_function_after_preprocessing(xbuild, make_project):
    project = project_that_edits(make_project, dict.fromkeys(["pasted", "inactive", "opened"], ""))
    (project / "pasted.c").write_text("#define MODULE(name) int PyInit_##name;\nMODULE(pasted)\n")
    (project / "inactive.c").write_text("#ifdef _WIN32\nint PyInit_inactive;\n#endif\n")
    (project / "opened.c").write_text("int function;\n")
    edit(project / "pyproject.toml", '"opened", ', '"opened", ctypes = true, ')
    (text,) = differences(xbuild, project)
    assert text.startswith("no source defines PyInit_inactive")


GENERATOR_SCRIPT = """
    import subprocess
    from setuptools import Extension, setup
    subprocess.run(["cc", "-c", "generate.c"], check=True)
    subprocess.run(["cc", "generate.o", "-o", "generate"], check=True)
    answer = subprocess.run(["./generate"], capture_output=True, text=True).stdout or "0"
    modules = [Extension("m", ["generate.c"], define_macros=[("ANSWER", answer)])]
    setup(name="demo", version="1", packages=[], ext_modules=modules)
"""


def test_a_build_that_runs_what_it_compiles_gets_real_code(xbuild, make_project):
    manifest = """
        [project]
        name = "demo"
        version = "1"
        [tool.xbuild]
        extension = [{ name = "m", sources = ["generate.c"], defines = { ANSWER = 0 } }]
    """
    source = '#include <stdio.h>\nint main(void) { printf("42"); }\n'
    said = compare(
        xbuild, make_project({"setup.py": GENERATOR_SCRIPT, "pyproject.toml": manifest, "generate.c": source})
    )
    assert "compiled in full" in said and "`-DANSWER=42` in the old build, and `-DANSWER=0`" in said


@pytest.mark.heavy
def test_cython_and_swig_are_compared_by_what_they_write(xbuild, make_project):
    script = """
        from Cython.Build import cythonize
        from setuptools import Extension, setup
        modules = cythonize(["demo/half.pyx", "demo/same.pyx"], compiler_directives={"cdivision": True})
        modules.append(Extension("_twice", ["twice.i"], swig_opts=["-DFACTOR=2"]))
        setup(name="demo", version="1", packages=["demo"], include_package_data=False, ext_modules=modules)
    """
    manifest = """
        [project]
        name = "demo"
        version = "1"
        [tool.xbuild]
        exclude = ["*.pyx"]
        extension = [
            { name = "demo.half", sources = ["demo/half.pyx"] },
            { name = "demo.same", sources = ["demo/same.pyx"], cythonflags = ["-Xcdivision=True"] },
            { name = "_twice", sources = ["twice.i"], swigflags = ["-DFACTOR=3"] },
        ]
    """
    files = dict.fromkeys(["demo/half.pyx", "demo/same.pyx"], "def half(int x, int y):\n    return x // y\n")
    files |= {"twice.i": "%module twice\n%constant int factor = FACTOR;\n", "demo/__init__.py": ""}
    said = compare(xbuild, make_project(files | {"setup.py": script, "pyproject.toml": manifest}))
    assert "writes other code, so its flags or inputs differ: demo/half.c" in said
    assert "writes other code, so its flags or inputs differ: twice_wrap.c" in said
    assert "same" not in said


CMAKE_LISTS = """
    cmake_minimum_required(VERSION 3.24)
    project(demo C)
    include(CheckCSourceCompiles)
    check_c_source_compiles("int main(void) { quark x; }" HAS_QUARK)
    if(HAS_QUARK)
      message(FATAL_ERROR "a test for a feature got a stub")
    endif()
    find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
    add_library(value SHARED src/value.c)
    target_compile_definitions(value PRIVATE VALUE=${VALUE})
    Python_add_library(_core MODULE WITH_SOABI src/module.c)
    target_link_libraries(_core PRIVATE value)
    set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN")
    install(TARGETS _core value DESTINATION demo)
"""


def scikit_build_project(make_project, value):
    manifest = f"""
        [build-system]
        # Before xbuild: requires = ["scikit-build-core"]
        # Before xbuild: build-backend = "scikit_build_core.build"
        requires = ["xbuild-wheel"]
        build-backend = "xbuild_wheel"
        [project]
        # Before xbuild: dynamic = []
        name = "demo"
        version = "1.0"
        [tool.scikit-build]
        cmake.define.VALUE = "7"
        [tool.xbuild]
        cmake = [{{ source = ".", dest = ".", defines = {{ VALUE = {value} }} }}]
    """
    files = {"pyproject.toml": manifest, "CMakeLists.txt": CMAKE_LISTS, "src/value.c": NOT_COMPILABLE}
    return make_project(backends.SOURCES | files)


def test_cmake_is_recorded_in_both_builds_and_its_tests_are_real(xbuild, make_project):
    project = scikit_build_project(make_project, 8)
    report = xbuild("init", "--compare", project, "--python", backends.python(), "--json", status=1).json
    assert report["differences"] == [
        {
            "severity": "wrong",
            "text": "the macro is `-DVALUE=7` in the old build, and `-DVALUE=8` in the new",
            "subjects": ["src/value.c (libvalue)"],
        }
    ]


@pytest.mark.heavy
def test_a_true_manifest_for_scikit_build_core_is_the_same(xbuild, make_project):
    assert "are the same" in compare(
        xbuild, scikit_build_project(make_project, 7), "--python", backends.python(), status=0
    )


@pytest.mark.heavy
def test_a_version_from_git_is_not_made_dirty_and_its_module_counts_by_its_values(xbuild, make_project):
    project = make_project({"pyproject.toml": SCM_PYPROJECT, "src/demo/__init__.py": ""})
    commit_all(project)
    git(project, "tag", "v1.2.3")
    report = convert(xbuild, project, "--fetch")
    assert [it["text"] for it in report["differences"] if "commit_id" not in it["text"]] == []
    assert report["not_compared"] == []


TORCH_FILES = {
    "setup.py": """
        import torch
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CUDAExtension
        flags = {"cxx": [], "nvcc": ["--use_fast_math", "-gencode", "arch=compute_90,code=sm_90"]}
        modules = [CUDAExtension("demo._C", ["m.cc", "k.cu"], extra_compile_args=flags)] * torch.cuda.is_available()
        setup(name="demo", version="1", packages=["demo"], ext_modules=modules, cmdclass={"build_ext": BuildExtension})
    """,
    "pyproject.toml": """
        [project]
        name = "demo"
        version = "1"
        [tool.xbuild]
        cuda.archs = ["9.0"]
        extension = [{ name = "demo._C", sources = ["m.cc", "k.cu"], uses = ["torch"], nvccflags = ["-use_fast_math"] }]
    """,
    "demo/__init__.py": "",
    "m.cc": f"#include <c10/core/Device.h>\nPyInit__C {NOT_COMPILABLE}",
    "k.cu": f"#include <c10/util/Half.h>\n{NOT_COMPILABLE}",
}


@pytest.mark.heavy
def test_a_torch_extension_is_compared_with_its_kernels(xbuild, make_project):
    project, python = make_project(TORCH_FILES), frameworks.torch()
    env = {"CUDA_HOME": installs.site_packages(python.parents[1]) / "nvidia/cu13"}
    assert "are the same for cp311-cu130" in compare(xbuild, project, "--python", python, env=env, status=0)
    edit(project / "pyproject.toml", '"9.0"', '"9.0+PTX"')
    edit(project / "pyproject.toml", '"-use_fast_math"', "")
    said = compare(xbuild, project, "--python", python, env=env)
    assert "the GPU code is `sm_90` in the old build, and `compute_90 sm_90` in the new: k.cu (_C)" in said
    assert "only the old build has the flag `-use_fast_math`: k.cu (_C)" in said


@pytest.mark.heavy
def test_kernels_that_no_toolkit_can_compare_are_not_the_same(xbuild, make_project):
    report = convert(xbuild, make_project(backends.setuptools_files() | {"src/kernel.cu": ""}), "--dry-run")
    assert (report["verdict"], report["differences"]) == ("unknown", [])
    assert report["not_compared"][0].startswith("the CUDA sources")
