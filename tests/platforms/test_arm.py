"""`--arch aarch64`: wheels built on x86-64, which then compute in a real Arm Python under qemu-user."""

import zlib
from pathlib import Path

import pytest

from support import arm, cxx_peers, installs, wheels
from support.builds import UNOPTIMISED, checked_wheel
from support.commands import run
from support.cuda import phases
from support.projects import DEMO_FILES, DEMO_MANIFEST

ARM = ["--arch=aarch64", f"--python={arm.VERSION}", "--fetch"]
BOTH = ["--arch=x86_64", *ARM]
SUFFIX = ".cpython-312-aarch64-linux-gnu.so"
SAXPY = "import saxpy as s; print(s.cuda_version, s.saxpy(2, [1, 2], [10, 20]))"

GENERATED = {
    "pyproject.toml": """
        [build-system]
        requires = ["cython==3.3.2", "numpy==2.4.6"]
        [project]
        name = "demo"
        version = "1"
        [[tool.xbuild.extension]]
        name = "demo.total"
        sources = ["total.pyx"]
        uses = ["numpy"]
        libraries = ["npymath"]
        [[tool.xbuild.extension]]
        name = "demo.chars"
        sources = ["chars.i"]
    """,
    "demo/__init__.py": "",
    "total.pyx": """
        cimport numpy as cnp
        cnp.import_array()
        cdef extern from "numpy/npy_math.h":
            double npy_spacing(double)
        def total(cnp.ndarray[double] values):
            return values[3] + values[4] + 3, npy_spacing(1.0)
    """,
    "chars.i": "%module chars\n%inline %{\nint is_char_signed(void) { return (char)-1 < 0; }\n%}\n",
}
USE_GENERATED = """
    import numpy
    from demo import chars, total
    print(total.total(numpy.arange(5.0)) == (10, 2**-52), chars.is_char_signed())
"""


def extension(settings="", preamble="", answer="42"):
    """A project whose module `demo.m` has a function `answer`."""
    return DEMO_FILES | {
        "pyproject.toml": f'{DEMO_MANIFEST}[[tool.xbuild.extension]]\nname = "demo.m"\nsources = ["m.c"]\n{settings}',
        "m.c": f"""
            #include <Python.h>
            {preamble}
            static PyObject *answer(PyObject *self, PyObject *unused) {{ return PyLong_FromLong({answer}); }}
            static PyMethodDef methods[] = {{{{"answer", answer, METH_NOARGS}}, {{0}}}};
            static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "m", 0, -1, methods}};
            PyMODINIT_FUNC PyInit_m(void) {{ return PyModule_Create(&module); }}
        """,
    }


def cmake_project(body, languages="C", table=""):
    return DEMO_FILES | {
        "pyproject.toml": f'{DEMO_MANIFEST}[[tool.xbuild.cmake]]\nsource = "."\ndest = "demo"\n{table}',
        "CMakeLists.txt": f"cmake_minimum_required(VERSION 3.20...4.5)\nproject(demo {languages})\n{body}\n",
    }


@pytest.mark.parametrize(("toolkit", "label", "runtime"), [("cuda13", "cu130", 13000), ("cuda12", "cu129", 12090)])
def test_a_cuda_wheel_for_grace_hopper_computes(arm_xbuild, arm_env, copy_fixture, toolkit, label, runtime):
    flags = [f"--cuda={getattr(installs, toolkit)()}", "--cuda-archs=9.0"]
    wheel = checked_wheel(arm_xbuild, copy_fixture("saxpy"), *ARM, *flags)
    assert wheel.name.startswith(f"saxpy-1.0+{label}-cp312-cp312-manylinux")
    assert "manylinux_2_28_aarch64" in wheel.name
    assert arm_env.install(wheel).run(SAXPY) == f"{runtime} [12.0, 24.0]"
    assert wheels.gpu_code(arm_env.site / f"saxpy/_core{SUFFIX}") == {"sm_90"}
    assert wheels.search_path(arm_env.site / f"saxpy/_core{SUFFIX}") == []


def test_cuda_in_phases_gives_the_wheel_of_plain_nvcc(arm_xbuild, copy_fixture, cuda13):
    args = [copy_fixture("saxpy"), *ARM, f"--cuda={cuda13}", "--cuda-archs=8.0"]
    report = arm_xbuild("wheel", *args, "--json").json
    assert any("assemble" in phases(step, "ran") for step in report["steps"])
    in_phases = Path(report["wheels"][0]["path"]).read_bytes()
    assert arm_xbuild.wheel(*args, "--launcher=env", "--no-cache").read_bytes() == in_phases


def test_pybind11_nanobind_and_openmp_compute(arm_xbuild, arm_env, copy_fixture):
    arm_env.install(arm_xbuild.wheel(copy_fixture("bindings"), *ARM, env=UNOPTIMISED))
    for module in ("with_pybind11", "with_nanobind"):
        assert (
            arm_env.run(f"from bindings import {module} as m; print(m.sum_to(1000), m.threads_used(3))") == "500500 3"
        )


@pytest.mark.heavy
def test_a_module_and_its_library_have_one_cxx_runtime(arm_xbuild, arm_env, make_project):
    project = make_project(cxx_peers.FILES | {"pyproject.toml": DEMO_MANIFEST + cxx_peers.TABLES})
    assert arm_env.install(arm_xbuild.wheel(project, *ARM)).run(cxx_peers.CODE) == cxx_peers.EXPECTED


def test_two_processors_share_what_cython_and_swig_generate(arm_xbuild, arm_env, make_project, make_venv):
    report = arm_xbuild("wheel", make_project(GENERATED), *BOTH, "--json", env=UNOPTIMISED).json
    assert [variant["name"] for variant in report["variants"]] == ["cp312-cpu-x86_64", "cp312-cpu-aarch64"]
    assert [variant["target"]["platform"]["arch"] for variant in report["variants"]] == ["x86_64", "aarch64"]
    ran = [(step["kind"], step["label"]) for step in report["steps"] if step["outcome"] == "ran"]
    assert sorted(label for kind, label in ran if kind == "generate") == ["chars.i", "total.pyx"]
    assert sum(kind == "compile" for kind, _ in ran) == 4

    for_x86, for_arm = (wheel["path"] for wheel in report["wheels"])
    assert for_x86.endswith("-cp312-cp312-linux_x86_64.whl")
    native = make_venv(report["variants"][0]["tools"]["Python"]["path"])
    assert native.install(for_x86, "numpy==2.4.6").run(USE_GENERATED) == "True 1"
    assert arm_env.install(for_arm, "numpy==2.4.6").run(USE_GENERATED) == "True 0"


@pytest.mark.parametrize("cmake", ["Debian's", "4.5.1"])
def test_a_scikit_build_cmakelists_builds_unchanged(arm_xbuild, arm_env, copy_fixture, cmake):
    project, env = copy_fixture("cmakemod"), {}
    if cmake != "Debian's":
        env["CMAKE"] = installs.site_packages(installs.venv("cmake", [f"cmake=={cmake}"])) / "cmake/data/bin/cmake"
        lists = project / "CMakeLists.txt"
        lists.write_text(lists.read_text().replace("3.30", "4.5"))
    wheel = checked_wheel(arm_xbuild, project, *ARM, env=env)
    # In a cross build, the FindPython of CMake 3.25 knows no SOABI, so the module has the plain suffix.
    assert f"cmakemod/_core{SUFFIX if env else '.so'}" in wheels.payload(wheel)
    assert arm_env.install(wheel).run("import cmakemod; print(cmakemod.cube(3))") == "27"
    assert arm.emulate(arm_env.sysroot, arm_env.site / "bin/cmakemod-hello") == "hello from CMake"


@pytest.mark.heavy
def test_cmake_links_the_targets_cuda_runtime(arm_xbuild, arm_env, copy_fixture, cuda13):
    wheel = arm_xbuild.wheel(copy_fixture("peerlib"), *ARM, f"--cuda={cuda13}")
    assert "-py3-none-manylinux" in wheel.name
    assert arm_env.install(wheel).run("from peerlib import native; print(native.peer_cuda_version())") == "13000"


@pytest.mark.parametrize("toolkit", ["cuda13", pytest.param("cuda12", marks=pytest.mark.heavy)])
def test_cmake_compiles_cuda_and_finds_a_library_of_the_target(arm_xbuild, arm_env, arm_zlib, copy_fixture, toolkit):
    flags = [f"--cuda={getattr(installs, toolkit)()}", "--cuda-archs=9.0"]
    wheel = arm_xbuild.wheel(copy_fixture("layered"), *ARM, *flags, env={"CMAKE_PREFIX_PATH": arm_zlib})
    printed = arm_env.install(wheel).run("import layered; print(layered.checksum('wheel'), layered.square(7))")
    # With no GPU, the kernel's launch fails, which the fixture reports as -1.
    assert printed == f"{zlib.crc32(b'wheel')} -1"
    assert wheels.gpu_code(arm_env.site / "layered/lib/liblayered_core.so.2") == {"sm_90"}


def test_cmake_does_not_find_this_machines_library(arm_xbuild, copy_fixture):
    result = arm_xbuild("wheel", copy_fixture("layered"), *ARM, "--cpu", status=1)
    assert "Could NOT find ZLIB" in result.stderr
    assert "does not use this machine's libraries" in result.stderr


def test_an_external_project_is_cross_compiled_too(arm_xbuild, arm_env, make_project):
    body = """
        include(ExternalProject)
        ExternalProject_Add(inner SOURCE_DIR ${CMAKE_SOURCE_DIR}/inner BINARY_DIR inner INSTALL_COMMAND "")
        install(FILES ${CMAKE_BINARY_DIR}/inner/libinner.so DESTINATION .)
    """
    inner = {
        "inner/CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(inner C)\nadd_library(inner SHARED i.c)",
        "inner/i.c": "int answer(void) { return 42; }",
    }
    arm_env.install(arm_xbuild.wheel(make_project(cmake_project(body) | inner), *ARM))
    assert arm_env.run("import ctypes, demo; print(ctypes.CDLL(demo.__path__[0] + '/libinner.so').answer())") == "42"


def test_a_module_that_cmake_names_as_the_interpreter_would_gets_the_targets_suffix(arm_xbuild, arm_env, make_project):
    body = """
        execute_process(COMMAND ${Python_EXECUTABLE}
                        -c "import sysconfig; print(sysconfig.get_config_var('EXT_SUFFIX'))"
                        OUTPUT_VARIABLE suffix OUTPUT_STRIP_TRAILING_WHITESPACE)
        add_library(m MODULE m.c)
        target_include_directories(m PRIVATE ${Python_INCLUDE_DIR})
        set_target_properties(m PROPERTIES PREFIX "" SUFFIX ${suffix})
        install(TARGETS m DESTINATION .)
    """
    wheel = arm_xbuild.wheel(make_project(extension() | cmake_project(body)), *ARM)
    assert wheels.payload(wheel) == ["demo/__init__.py", f"demo/m{SUFFIX}"]
    assert arm_env.install(wheel).run("from demo import m; print(m.answer())") == "42"


def test_the_compilers_own_runtime_is_bundled_for_a_plain_flag(arm_xbuild, arm_env, make_project):
    project = make_project(extension('cflags = ["-fopenmp"]', "#include <omp.h>", "omp_get_max_threads() > 0"))
    assert arm_env.install(arm_xbuild.wheel(project, *ARM)).run("from demo import m; print(m.answer())") == "1"


def test_a_library_that_only_this_machine_has_is_named(arm_xbuild, make_project):
    project = make_project(extension('uses = ["yaml-0.1"]'))
    result = arm_xbuild("wheel", project, *BOTH, status=1)
    assert "the library `yaml-0.1` for aarch64 Linux: not found" in result.stderr
    assert "PKG_CONFIG_PATH_aarch64_unknown_linux_gnu" in result.stderr
    assert [wheel.name for wheel in project.glob("dist/*.whl")] == ["demo-1-cp312-cp312-linux_x86_64.whl"]


@pytest.mark.parametrize("name", ["mpi", "protobuf"])
def test_a_built_in_library_of_this_machine_is_not_taken(arm_xbuild, make_project, name):
    result = arm_xbuild("wheel", make_project(extension(f'uses = ["{name}"]')), *ARM, status=1)
    assert f"{name} for aarch64 linux: not found" in result.stderr.lower()


def test_this_machines_headers_are_not_seen(arm_xbuild, make_project):
    result = arm_xbuild("wheel", make_project(extension(preamble="#include <yaml.h>")), *ARM, status=1)
    assert "yaml.h: No such file" in result.stderr
    assert "a build for aarch64 Linux does not use this machine's libraries" in result.stderr


def test_each_processor_of_a_grid_gets_its_own_library(arm_xbuild, arm_env, arm_zlib, make_project):
    project = make_project(extension('uses = ["zlib"]', "#include <zlib.h>", 'crc32(0, (const Bytef *)"wheel", 5)'))
    env = {"PKG_CONFIG_PATH": installs.conda("zlib", ["zlib=1.3.1"]) / "lib/pkgconfig"}
    refusal = arm_xbuild("wheel", project, *ARM, env=env, status=1).stderr
    assert "the library `zlib` for aarch64 Linux" in refusal and "is for x86_64" in refusal

    env["PKG_CONFIG_PATH_aarch64_unknown_linux_gnu"] = arm_zlib / "lib/pkgconfig"
    _, for_arm = arm_xbuild("wheel", project, *BOTH, env=env).lines
    assert arm_env.install(for_arm).run("from demo import m; print(m.answer())") == str(zlib.crc32(b"wheel"))


def test_a_pure_project_gives_one_wheel_for_both_processors(arm_xbuild, make_project):
    assert arm_xbuild.wheel(make_project(DEMO_FILES), *BOTH).name == "demo-1-py3-none-any.whl"


def test_the_same_wheel_comes_from_another_directory_and_with_no_fetch(arm_xbuild, make_project):
    files = extension(preamble="const char *volatile file = __FILE__;")
    first = arm_xbuild.wheel(make_project(files, "one"), *ARM)
    second = arm_xbuild.wheel(make_project(files, "another place"), *ARM[:-1], "--no-cache")
    assert (first.name, first.read_bytes()) == (second.name, second.read_bytes())


def test_without_fetch_the_remedy_is_named(xbuild, make_project):
    result = xbuild("wheel", make_project(extension()), "--arch=aarch64", status=1)
    assert "for aarch64: not found" in result.stderr and "--fetch" in result.stderr


def test_a_named_compiler_is_used_and_its_sibling_is_found_by_the_triple(arm_xbuild, copy_fixture, tmp_path):
    env = {"CC": "gcc", "CC_aarch64_unknown_linux_gnu": "aarch64-linux-gnu-gcc"}
    report = arm_xbuild("wheel", copy_fixture("saxpy"), *ARM, "--cpu", "--json", env=env).json
    assert report["variants"][0]["tools"]["C++ compiler"]["reason"] == "aarch64-linux-gnu-g++ on PATH"
    wheel = report["wheels"][0]["path"]
    assert wheel.endswith("-cp312-cp312-linux_aarch64.whl")
    assert arm.ArmEnvironment(tmp_path / "site", arm.DEBIAN_SYSROOT).install(wheel).run(SAXPY) == "0 [12.0, 24.0]"


def test_this_machines_compiler_in_cc_is_passed_over_with_a_warning(arm_xbuild, make_project):
    result = arm_xbuild("wheel", make_project(extension()), *ARM, env={"CC": "gcc", "AR": "ar", "STRIP": "strip"})
    assert "the one in CC is not used" in result.stderr
    assert result.stdout.strip().endswith("manylinux_2_28_aarch64.whl")


def test_detect_reports_each_processor(arm_xbuild):
    report = arm_xbuild("detect", *BOTH, "--cpu", "--json").json
    (for_arm,) = report["other_platforms"]
    assert [it["compilers"]["c"]["target"]["arch"] for it in (report, for_arm)] == ["x86_64", "aarch64"]
    assert for_arm["python"][0]["ext_suffix"] == SUFFIX
    assert "mpi" in report["libraries"] and "mpi" not in for_arm["libraries"]
    assert for_arm["programs"]["swig"] == report["programs"]["swig"]


def test_a_frontend_passes_the_processor_as_a_setting(arm_xbuild, frontends, copy_fixture):
    wheel = frontends.build(copy_fixture("saxpy"), "--wheel", "-Carch=aarch64", "-Cfetch=true", "-Ccpu=true")
    assert wheel.name.endswith("manylinux_2_28_aarch64.whl")


def test_an_editable_install_cannot_be_for_another_processor(xbuild, make_project):
    result = xbuild("wheel", make_project(extension()), "--editable", "--arch=aarch64", status=2)
    assert "editable install stays on this machine" in result.stderr


def test_a_prebuilt_library_of_this_machine_needs_its_counterpart(arm_xbuild, make_project):
    project = make_project(extension() | {"l.c": "int one(void) { return 1; }"})
    run("gcc", "-shared", "l.c", "-o", "demo/libone-x86_64.so", cwd=project)
    refusal = arm_xbuild("wheel", project, *ARM, status=1).stderr
    assert "libone-x86_64.so, is for x86_64 Linux, and the wheel is for aarch64 Linux" in refusal

    run("aarch64-linux-gnu-gcc", "-shared", "l.c", "-o", "demo/libone-aarch64.so", cwd=project)
    assert "demo/libone-x86_64.so" in wheels.payload(arm_xbuild.wheel(project, *ARM))


def test_a_command_that_runs_this_machines_compiler_is_caught(arm_xbuild, make_project):
    manifest = f"""{DEMO_MANIFEST}
        [[tool.xbuild.command]]
        run = ["gcc", "-shared", "l.c", "-o", "{{{{ dirs.build }}}}/libone.so"]
        outputs = ["{{{{ dirs.build }}}}/libone.so"]
        [[tool.xbuild.files]]
        from = "{{{{ dirs.build }}}}/libone.so"
        dest = "demo"
    """
    project = make_project(DEMO_FILES | {"pyproject.toml": manifest, "l.c": "int one(void) { return 1; }"})
    refusal = arm_xbuild("wheel", project, *ARM, status=1).stderr
    assert "is for x86_64 Linux, and the wheel is for aarch64 Linux" in refusal


def test_a_prebuilt_file_of_the_target_excuses_only_its_own_counterpart(arm_xbuild, make_project):
    project = make_project(DEMO_FILES | {"l.c": "int one(void) { return 1; }"})
    run("gcc", "-shared", "l.c", "-o", "demo/libone.so", cwd=project)
    run("aarch64-linux-gnu-gcc", "-shared", "l.c", "-o", "demo/libother.so", cwd=project)
    assert "libone.so, is for x86_64 Linux" in arm_xbuild("wheel", project, *ARM, status=1).stderr


def test_a_built_module_does_not_excuse_a_prebuilt_namesake(arm_xbuild, make_project):
    project = make_project(extension() | {"demo/other/__init__.py": "", "l.c": "int one(void) { return 1; }"})
    run("gcc", "-shared", "l.c", "-o", "demo/other/m.so", cwd=project)
    assert "other/m.so, is for x86_64 Linux" in arm_xbuild("wheel", project, *ARM, status=1).stderr


def test_a_static_library_of_this_machine_is_caught(arm_xbuild, make_project):
    project = make_project(extension() | {"l.c": "int one(void) { return 1; }"})
    run("gcc", "-c", "l.c", cwd=project)
    run("ar", "rcs", "demo/libone.a", "l.o", cwd=project)
    assert "libone.a, is for x86_64 Linux" in arm_xbuild("wheel", project, *ARM, status=1).stderr


def test_the_manifests_plat_wins_over_the_level_that_arch_implies(arm_xbuild, make_project):
    project = make_project(extension('[tool.xbuild.repair]\nplat = "manylinux_2_34_aarch64"'))
    assert "manylinux_2_34_aarch64" in arm_xbuild.wheel(project, *ARM).name


def test_the_targets_own_flags_find_a_library_that_is_then_bundled(arm_xbuild, arm_env, make_project):
    files = extension('libraries = ["one"]', "int one(void);", "one() + EXTRA") | {"l.c": "int one(void) { return 1; }"}
    project = make_project(files | {"arm/.keep": ""})
    run("aarch64-linux-gnu-gcc", "-shared", "l.c", "-o", "arm/libone.so", cwd=project)
    env = {
        "CFLAGS": "-DEXTRA=0",
        "CFLAGS_aarch64_unknown_linux_gnu": "-DEXTRA=10",
        "LDFLAGS_aarch64_unknown_linux_gnu": "-Wl,-L,arm",
    }
    arm_env.install(arm_xbuild.wheel(project, *ARM, env=env))
    assert arm_env.run("from demo import m; print(m.answer())") == "11"


def test_cmake_reads_the_users_toolchain_file_and_the_targets_prefix_path(arm_xbuild, arm_zlib, make_project):
    body = """
        if(NOT FROM_USER)
          message(FATAL_ERROR "the user's toolchain file was not read")
        endif()
        find_package(ZLIB REQUIRED)
        find_package(Python REQUIRED COMPONENTS Interpreter Development)
        install(FILES ${ZLIB_INCLUDE_DIR}/zconf.h DESTINATION .)
    """
    project = make_project(cmake_project(body) | {"mine.cmake": "set(FROM_USER ON)"})
    env = {"CMAKE_TOOLCHAIN_FILE": project / "mine.cmake", "CMAKE_PREFIX_PATH_aarch64_unknown_linux_gnu": arm_zlib}
    assert "demo/zconf.h" in wheels.payload(arm_xbuild.wheel(project, *ARM, env=env))


def test_an_external_project_does_not_find_this_machines_library(arm_xbuild, make_project):
    body = """
        include(ExternalProject)
        ExternalProject_Add(inner SOURCE_DIR ${CMAKE_SOURCE_DIR}/inner BINARY_DIR inner INSTALL_COMMAND "")
        install(FILES CMakeLists.txt DESTINATION .)
    """
    inner = "cmake_minimum_required(VERSION 3.20)\nproject(inner C)\nfind_path(YAML yaml.h REQUIRED)"
    project = make_project(cmake_project(body) | {"inner/CMakeLists.txt": inner})
    assert "Could not find YAML" in arm_xbuild("wheel", project, *ARM, status=1).stderr


def test_cmake_may_use_the_interpreters_numpy_only_where_the_headers_are_equal(arm_xbuild, make_project, tmp_path):
    body = """
        execute_process(COMMAND ${Python_EXECUTABLE} -c "import numpy; print(numpy.get_include())"
                        OUTPUT_VARIABLE numpy OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
        add_library(l SHARED l.c)
        target_include_directories(l PRIVATE ${numpy})
        install(TARGETS l DESTINATION .)
    """
    files = cmake_project(body) | {"l.c": "#include <numpy/_numpyconfig.h>\nint one(void) { return 1; }"}
    files["pyproject.toml"] = '[build-system]\nrequires = ["numpy==2.4.6"]\n' + files["pyproject.toml"]
    project = make_project(files)
    arm_xbuild("wheel", project, *ARM)

    for header in tmp_path.glob("xbuild-cache/tools/python/*-linux_x86_64-*/**/_numpyconfig.h"):
        header.unlink()
        header.write_text("#define NPY_SIZEOF_LONGDOUBLE 12\n")
    refusal = arm_xbuild("wheel", project, *ARM, status=1).stderr
    assert "_numpyconfig.h, which is for this machine" in refusal


def test_a_missing_compiler_of_cross_compile_names_that_variable(arm_xbuild, make_project):
    result = arm_xbuild("wheel", make_project(extension()), *ARM, env={"CROSS_COMPILE": "absent-"}, status=1)
    assert "unset CROSS_COMPILE" in result.stderr


@pytest.mark.heavy
def test_glibc_2_17_can_be_asked_for(arm_xbuild, copy_fixture, tmp_path):
    report = arm_xbuild("wheel", copy_fixture("saxpy"), *ARM, "--cpu", "--manylinux=2_17", "--json").json
    assert report["variants"][0]["name"] == "cp312-cpu-manylinux_2_17-aarch64"
    wheel = report["wheels"][0]["path"]
    assert wheel.endswith("manylinux_2_17_aarch64.whl")
    assert arm.ArmEnvironment(tmp_path / "site", arm.fetched_sysroot(arm_xbuild)).install(wheel).run(SAXPY)


@pytest.mark.heavy
@pytest.mark.parametrize(("version", "tag"), [("3.9", "cp39"), ("3.14", "cp314"), ("3.13t", "cp313t")])
def test_a_python_that_this_machine_lacks_is_fetched_for_both(arm_xbuild, make_project, tmp_path, version, tag):
    env = {"PYENV_ROOT": tmp_path, "PATH": f"/usr/bin:{installs.micromamba().rpartition('/')[0]}"}
    paths = arm_xbuild("wheel", make_project(extension()), *BOTH[:2], "--python", version, "--fetch", env=env).lines
    assert [path.rsplit("-", 2)[1] for path in paths] == [tag, tag]
    assert f"demo/m.cpython-{tag[2:]}-aarch64-linux-gnu.so" in wheels.payload(paths[1])


@pytest.mark.heavy
def test_nvidias_libraries_are_fetched_for_the_target(arm_xbuild, arm_env, make_project, cuda13):
    answer = "({ int major, minor; nvrtcVersion(&major, &minor); major; })"
    project = make_project(extension('uses = ["nvrtc"]', "#include <nvrtc.h>", answer))
    wheel = arm_xbuild.wheel(project, *ARM, f"--cuda={cuda13}")
    assert arm_env.install(wheel).run("from demo import m; print(m.answer())") == "13"
