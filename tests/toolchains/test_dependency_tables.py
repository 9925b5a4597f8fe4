"""`dependency` tables: libraries that have a CMake package or a header, and no `.pc` file."""

import shutil
import time

import pytest

from support import arm, installs, wheels
from support.builds import UNOPTIMISED
from support.cmake import cmake_release
from support.commands import run
from support.odd_projects import table
from support.projects import edit, write_files
from support.tiers import heavy
from support.toolchains import call, detect, project_using

# A static library that needs a shared one, with usage requirements that only CMake can work out.
CONFIG = """
get_filename_component(prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
add_library(Sum::base SHARED IMPORTED)
set_target_properties(Sum::base PROPERTIES IMPORTED_LOCATION "${prefix}/lib/libsumbase.so")
add_library(Sum::Sum STATIC IMPORTED)
set_target_properties(Sum::Sum PROPERTIES
  IMPORTED_LOCATION "${prefix}/lib/libsum.a"
  INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include"
  INTERFACE_COMPILE_DEFINITIONS "$<IF:$<CONFIG:Debug>,EXTRA=0,EXTRA=2>;SUM_NAME=\\"a b\\""
  INTERFACE_COMPILE_FEATURES cxx_std_20
  INTERFACE_LINK_LIBRARIES "$<LINK_ONLY:Sum::base>")
"""
BY_CMAKE = {"cmake": "Sum"}
BY_HEADER = {"header": "sum/sum.h", "libraries": ["sum", "sumbase"], "version_macros": ["SUM_MAJOR", "SUM_MINOR"]}
SOURCE = "#include <sum/sum.h>\nint answer(void) { return sum() + EXTRA; }"


def install_sum(prefix, major, compiler="cc"):
    """Version `major`.1 of a library whose `sum()` is ten times `major`."""
    write_files(
        prefix,
        {
            "include/sum/sum.h": '#include "version.h"\nint sum(void);\n#ifndef EXTRA\n#define EXTRA 1\n#endif\n',
            "include/sum/version.h": f"#define SUM_MAJOR ({major})\n#define SUM_MINOR 1\n",
            "lib/cmake/Sum/SumConfig.cmake": CONFIG,
            "lib/cmake/Sum/SumConfigVersion.cmake": f"set(PACKAGE_VERSION {major}.1)\n",
        },
    )
    compile_input = [compiler, "-fPIC", "-xc", "-"]
    base = f"int base(void) {{ return {major}; }}"
    run(*compile_input, "-shared", "-Wl,-soname,libsumbase.so", "-olibsumbase.so", input=base, cwd=prefix / "lib")
    run(*compile_input, "-c", "-osum.o", input="int base(void); int sum(void) { return 10 * base(); }", cwd=prefix)
    run("ar", "rcs", "lib/libsum.a", "sum.o", cwd=prefix)
    return prefix


def project_with(make_project, source=SOURCE, **keys):
    project = project_using(make_project, ["my-sum"], source)
    manifest = project / "pyproject.toml"
    manifest.write_text(manifest.read_text() + table("dependency", name="my-sum", **keys))
    return project


@pytest.mark.parametrize(("keys", "answer"), [(BY_CMAKE, 32), (BY_HEADER, 31)], ids=["cmake", "header"])
def test_the_version_that_is_asked_for_is_linked_and_repaired(xbuild, make_project, venv, tmp_path, keys, answer):
    old, new = install_sum(tmp_path / "old", 2), install_sum(tmp_path / "new one", 3)
    project = project_with(make_project, version=">=3,<4", **keys)
    stamp = table("header", path="v.h", output="demo/v.h") + 'defines = { V = "{{ deps.my_sum.version }}" }\n'
    write_files(project, {"pyproject.toml": (project / "pyproject.toml").read_text() + stamp})
    env = {"CMAKE_PREFIX_PATH": f"{old}:{new}"}
    wheel = xbuild.wheel(project, "--repair", env=env)
    assert b"#define V 3.1\n" in wheels.read(wheel, "demo/v.h")

    shutil.rmtree(new)
    assert call(venv.install(wheel), "answer") == answer
    error = xbuild("build", project, env=env, status=1).stderr
    assert "`my-sum >=3, <4`: not found" in error and "it has version 2.1" in error and "pyproject.toml:" in error


@pytest.mark.parametrize("version", [None, *heavy("4.5.1")])
def test_cmake_is_asked_again_only_when_its_answer_may_differ(xbuild, make_project, tmp_path, version):
    first, conda = tmp_path / "first", install_sum(tmp_path / "conda", 2)
    project = project_with(make_project, **BY_CMAKE)
    env = {"CMAKE_PREFIX_PATH": first, "CONDA_PREFIX": conda, "CXXFLAGS": "-DUSERS", "LDFLAGS": "-Wl,-z,now"}
    env |= (cmake_release(version) if version else {}) | {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": tmp_path / "log/p"}
    (tmp_path / "log").mkdir()

    def found():
        for log in tmp_path.glob("log/*"):
            log.unlink()
        # Answers about files that changed in the last instants are not cached.
        time.sleep(0.05)
        library = detect(xbuild, project, env=env)["libraries"]["my-sum"]
        return library, any("cmake" in log.read_text() for log in tmp_path.glob("log/*"))

    library, _ = found()
    assert (library["version"], library["root"], library["min_cxx_std"]) == ("2.1", str(conda), 20)
    assert library["compile_flags"] == ["-DEXTRA=2", '-DSUM_NAME="a b"']
    assert library["link_args"] == [f"{conda}/lib/libsum.a", f"{conda}/lib/libsumbase.so"]
    assert found() == (library, False)

    edit(conda / "lib/cmake/Sum/SumConfigVersion.cmake", "2.1", "2.2")
    assert found()[0]["version"] == "2.2"
    install_sum(first, 3)
    assert found()[0]["root"] == str(first)


@pytest.mark.parametrize("keys", [*heavy(BY_CMAKE), BY_HEADER], ids=["cmake", "header"])
def test_a_cross_build_passes_over_this_machines_installation(xbuild, make_project, tmp_path, keys):
    compilers = {"CC": "aarch64-linux-gnu-gcc", "CXX": "aarch64-linux-gnu-g++"}
    native, for_arm = install_sum(tmp_path / "native", 2), install_sum(tmp_path / "arm", 3, compilers["CC"])
    source = '#include <stdio.h>\n#include <sum/sum.h>\nint main(void) { printf("%d", sum()); }'
    project = project_with(make_project, source, **keys)
    edit(project / "pyproject.toml", "xbuild.library", "xbuild.executable")
    edit(project / "pyproject.toml", 'kind = "shared"', "")

    error = xbuild("build", project, env=compilers | {"CMAKE_PREFIX_PATH": native}, status=1).stderr
    assert "CMAKE_PREFIX_PATH_aarch64_unknown_linux_gnu" in error and f"passed over {native}" in error
    xbuild("build", project, env=compilers | {"CMAKE_PREFIX_PATH": f"{native}:{for_arm}"})
    [program] = project.glob("build/xbuild/*/linked/demo/demo")
    assert arm.emulate(arm.DEBIAN_SYSROOT, program) == "30"


def test_a_target_in_c_gets_the_runtime_of_a_static_cxx_package(xbuild, make_project, venv, tmp_path):
    config = """
        add_library(Sum STATIC IMPORTED)
        set_target_properties(Sum PROPERTIES
          IMPORTED_LOCATION "${CMAKE_CURRENT_LIST_DIR}/libsum.a" IMPORTED_LINK_INTERFACE_LANGUAGES CXX)
    """
    prefix = write_files(tmp_path / "sum", {"SumConfig.cmake": config})
    source = 'extern "C" int sum() { try { throw 42; } catch (int it) { return it; } }'
    run("c++", "-fPIC", "-xc++", "-", "-c", "-osum.o", input=source, cwd=prefix)
    run("ar", "rcs", "libsum.a", "sum.o", cwd=prefix)
    project = project_with(make_project, "int sum(void); int answer(void) { return sum(); }", **BY_CMAKE)
    assert call(venv.install(xbuild.wheel(project, env={"CMAKE_PREFIX_PATH": prefix})), "answer") == 42


def test_c_gets_the_options_that_a_package_has_for_c(xbuild, make_project, venv, tmp_path):
    config = """
        add_library(Sum INTERFACE IMPORTED)
        set_target_properties(Sum PROPERTIES INTERFACE_COMPILE_DEFINITIONS "N=$<IF:$<COMPILE_LANGUAGE:C>,1,2>")
    """
    prefix = write_files(tmp_path / "sum", {"SumConfig.cmake": config})
    project = project_with(make_project, "int answer(void) { return N; }", **BY_CMAKE)
    assert call(venv.install(xbuild.wheel(project, env={"CMAKE_PREFIX_PATH": prefix})), "answer") == 1


def test_has_library_compares_a_tables_version_and_needs_one(xbuild, make_project, tmp_path):
    project = project_with(make_project, root=str(install_sum(tmp_path / "sum", 2)), **BY_HEADER)
    features = "".join(f"over{it}.default = \"{{{{ has_library('my-sum > {it}') }}}}\"\n" for it in (1, 3))
    edit(project / "pyproject.toml", "[project]", f"[tool.xbuild.features]\n{features}[project]")
    [variant] = xbuild("configure", project, "--json").json["variants"]
    assert [feature["name"] for feature in variant["features"] if feature["is_on"]] == ["over1"]
    edit(project / "pyproject.toml", "uses =", "if.over3.uses =")
    edit(project / "pyproject.toml", "SUM_MAJOR", "MISSPELT")
    assert "`my-sum` states no version" in xbuild("configure", project, status=2).stderr


def test_a_root_is_the_only_place_and_an_auto_feature_goes_by_it(xbuild, make_project, venv, tmp_path):
    source = "#if __has_include(<tiny.h>)\n#include <tiny.h>\n#else\n#define TINY 0\n#endif\n"
    source += "int answer(void) { return TINY; }"
    project = project_with(make_project, source, header="tiny.h", root="vendor/tiny")
    edit(project / "pyproject.toml", "uses =", "if.tiny.uses =")
    edit(project / "pyproject.toml", "[project]", "[tool.xbuild.features]\ntiny.default = 'auto'\n[project]")
    env = {"CMAKE_PREFIX_PATH": write_files(tmp_path / "other", {"include/tiny.h": "#define TINY 1"})}
    assert "the feature `tiny` is off: the library `my-sum`: not found" in xbuild("build", project, env=env).stderr
    write_files(project, {"vendor/tiny/tiny.h": "#define TINY 2"})
    assert call(venv.install(xbuild.wheel(project, env=env)), "answer") == 2


def test_an_sdist_holds_the_libraries_of_an_ignored_root_and_warns_of_its_cmake_package(xbuild, make_project):
    project = project_with(make_project, "int sum(void);", root="vendor", **BY_CMAKE, **BY_HEADER)
    write_files(project, {".gitignore": "vendor"})
    install_sum(project / "vendor", 2)
    result = xbuild("sdist", project, "--json")
    assert {"vendor/include/sum/version.h", "vendor/lib/libsum.a"} <= set(result.json["files"])
    assert "lacks `vendor/lib/cmake/Sum/SumConfig.cmake`" in str(result.json["warnings"])


@pytest.mark.heavy
def test_cmakes_targets_are_listed_when_the_choice_is_not_clear(xbuild, make_project, tmp_path):
    env = {"CMAKE_PREFIX_PATH": install_sum(tmp_path / "sum", 2)}
    project = project_with(make_project, targets=["Sum::sum"], **BY_CMAKE)
    error = xbuild("configure", project, env=env, status=2).stderr
    assert "has no target `Sum::sum`" in error and "Sum::base, Sum::Sum" in error

    write_files(tmp_path, {"sum/lib/cmake/Sum/SumConfig.cmake": "find_package(NoSuchThing REQUIRED)"})
    assert "NoSuchThing" in xbuild("configure", project, env=env, status=1).stderr


ONEDNN = """
#include <dnnl.h>
int answer(void) {
    float a[] = {6}, b[] = {7}, c[] = {0};
    dnnl_sgemm('N', 'N', 1, 1, 1, 1, a, 1, b, 1, 0, c, 1);
    return c[0];
}
"""
ONEDNN_MACROS = [f"DNNL_VERSION_{part}" for part in ["MAJOR", "MINOR", "PATCH"]]


@pytest.mark.heavy
@pytest.mark.parametrize(
    "keys",
    [{"cmake": "dnnl"}, {"header": "dnnl.h", "libraries": ["dnnl"], "version_macros": ONEDNN_MACROS}],
    ids=["cmake", "header"],
)
def test_onednn_from_conda_forge(xbuild, make_project, venv, keys):
    # Later releases need a newer libstdc++ than Debian 12 has, so their repaired wheels do not install there.
    env = {"CONDA_PREFIX": installs.conda("onednn", ["onednn=2.3=omp*"])}
    project = project_with(make_project, ONEDNN, version=">=2.3", **keys)
    assert detect(xbuild, project, env=env)["libraries"]["my-sum"]["version"] == "2.3.0"
    wheel = xbuild.wheel(project, "--repair", env=env)
    assert [name for name in wheels.payload(wheel) if name.startswith("demo.libs/libdnnl")]
    assert call(venv.install(wheel), "answer") == 42


@pytest.mark.heavy
def test_a_library_of_headers_from_conda_forge(xbuild, make_project, venv):
    env = UNOPTIMISED | {"CMAKE_PREFIX_PATH": installs.conda("json", ["nlohmann_json=3.12.0"])}
    source = '#include <nlohmann/json.hpp>\nextern "C" int answer() { return nlohmann::json::parse("[42]")[0]; }'
    project = project_with(make_project, source, cmake="nlohmann_json", version=">=3.12")
    (project / "demo.c").rename(project / "demo.cc")
    edit(project / "pyproject.toml", "demo.c", "demo.cc")
    assert call(venv.install(xbuild.wheel(project, env=env)), "answer") == 42
