"""What reaches the linker, in which order, and which linker it is."""

import pytest

from support import calc, wheels
from support.builds import steps_run
from support.commands import run
from support.projects import DEMO_FILES, DEMO_MANIFEST, edit, write_files
from support.toolchains import call, project_using, shared_library

ASSEMBLY = ".data\n.globl two\ntwo: .long 2\n"
USES_ASSEMBLY = "extern int two; int right(void) { return two; }"
TRAMPOLINE = """
    static __attribute__((noipa)) int apply(int (*function)(void)) { return function(); }
    int right(void) { volatile int two = 2; int nested(void) { return two; } return apply(nested); }
"""


def archive(path, source, language="c"):
    path.parent.mkdir(parents=True, exist_ok=True)
    run("cc", "-c", "-fPIC", f"-x{language}", "-", "-o", path.with_suffix(".o"), input=source)
    run("ar", "rcs", path, path.with_suffix(".o"))


def only_binary(wheel, directory):
    (binary,) = wheels.unpack(wheel, directory / "unpacked").rglob("*.so")
    return binary


def stack_flags(wheel, directory):
    headers = run("readelf", "--program-headers", "--wide", only_binary(wheel, directory)).lines
    (stack,) = (line.split() for line in headers if "GNU_STACK" in line)
    return stack[6]


def test_assembly_without_a_note_leaves_the_stack_unexecutable(xbuild, tmp_path, venv):
    archive(tmp_path / "lib/libzero.a", ".data\n.globl zero\nzero: .long 0\n", "assembler")
    files = {
        "native/two.S": ASSEMBLY,
        "native/right.c": "extern int two, zero; int right(void) { return two + zero; }",
    }
    project = calc.create(tmp_path / "calc", files, 'libraries = ["zero"]\nlibrary-dirs = ["../lib"]\n')
    edit(project / "pyproject.toml", '"native/*.c"', '"native/*.[cS]"')
    wheel = xbuild.wheel(project)
    assert (stack_flags(wheel, tmp_path), calc.answer(venv, wheel)) == ("RW", 42)


def test_assembly_under_cmake_leaves_the_stack_unexecutable(xbuild, make_project, tmp_path):
    files = {
        "pyproject.toml": f'{DEMO_MANIFEST}[[tool.xbuild.cmake]]\nname = "native"\n',
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.15)
            project(demo C ASM)
            add_library(two SHARED two.S right.c)
            install(TARGETS two)
        """,
        "two.S": ASSEMBLY,
        "right.c": USES_ASSEMBLY,
    }
    assert stack_flags(xbuild.wheel(make_project(DEMO_FILES | files)), tmp_path) == "RW"


@pytest.mark.parametrize(
    ("files", "manifest"),
    [({"native/right.c": TRAMPOLINE}, ""), ({}, 'ldflags = ["-Wl,-z,execstack"]')],
    ids=["by a nested function", "by ldflags"],
)
def test_the_stack_is_executable_if_that_is_asked_for(xbuild, tmp_path, files, manifest):
    project = calc.create(tmp_path / "calc", files, manifest)
    xbuild("build", project)
    (binary,) = project.glob("build/**/linked/calc/*.so")
    headers = run("readelf", "--program-headers", "--wide", binary).lines
    assert ["RWE" in line for line in headers if "GNU_STACK" in line] == [True]


@pytest.fixture
def pkg_config_env(tmp_path):
    """`outer` is an archive that needs zlib, and another archive that needs libyaml."""
    prefix = tmp_path / "prefix"
    inner = "#include <yaml.h>\nint inner(void) { return yaml_get_version_string() ? 40 : 0; }"
    outer = "#include <zlib.h>\nint inner(void);\nint outer(void) { return inner() + adler32(0, 0, 0) + 1; }"
    archive(prefix / "lib/libinner.a", inner)
    archive(prefix / "lib/libouter.a", outer)
    start = f"Name: n\nDescription: d\nVersion: 1\nLibs: -L{prefix}/lib"
    files = {
        "inner.pc": f"{start} -linner\nLibs.private: -lyaml\n",
        "outer.pc": f"{start} -louter -lpthread\nLibs.private: -lz\nRequires.private: inner\n",
    }
    return {"PKG_CONFIG_PATH": write_files(prefix / "lib/pkgconfig", files)}


def test_private_libraries_are_linked_for_an_archive_and_not_for_a_shared_library(
    xbuild, make_project, tmp_path, venv, pkg_config_env
):
    project = project_using(make_project, ["outer"], "int outer(void); int answer(void) { return outer(); }")
    assert call(venv.install(xbuild.wheel(project, env=pkg_config_env)), "answer") == 42

    shared_library(tmp_path / "prefix/lib/libouter.so", "int outer(void) { return 7; }")
    (link,) = xbuild("build", project, "--dry-run", env=pkg_config_env).lines
    assert "-louter" in link and "-lyaml" not in link


@pytest.mark.parametrize(
    ("manifest", "env"),
    [('nvccflags = ["-Xcompiler", "-fopenmp"]', {}), ("", {"CUDAFLAGS": "--compiler-options=-Wall,-fopenmp"})],
)
def test_nvccs_host_flags_bring_their_runtime(xbuild, tmp_path, venv, cuda13, manifest, env):
    source = """
        #include <omp.h>
        extern "C" int right() {
            int threads = 0;
            #pragma omp parallel num_threads(2) reduction(+ : threads)
            threads += 1;
            return threads;
        }
    """
    project = calc.create(tmp_path / "calc", {"native/right.c": "", "native/right.cu": source}, manifest)
    edit(project / "pyproject.toml", '"native/*.c"', '"native/*.c", "native/*.cu"')
    assert calc.answer(venv, xbuild.wheel(project, f"--cuda={cuda13}", "--cuda-archs=8.0", env=env)) == 42


def test_a_dependencys_compile_flags_bring_their_runtime(xbuild, make_project, tmp_path, venv):
    write_files(tmp_path, {"loops.pc": "Name: n\nDescription: d\nVersion: 1\nCflags: -fopenmp\n"})
    project = project_using(make_project, ["loops"], "#include <omp.h>\nint answer() { return omp_get_num_threads(); }")
    assert call(venv.install(xbuild.wheel(project, env={"PKG_CONFIG_PATH": tmp_path})), "answer") == 1


@pytest.mark.parametrize(
    ("ldflags", "variable", "is_needed"),
    [
        ([], "-Wl,--as-needed", False),
        ([], "-Wl,--no-as-needed", True),
        (["-Wl,--no-as-needed"], "-Wl,--as-needed", True),
        (["-Wl,--no-as-needed", "-lz", "-Wl,--as-needed"], "-Wl,--as-needed", False),
    ],
)
def test_as_needed_acts_on_the_libraries(xbuild, tmp_path, ldflags, variable, is_needed):
    project = calc.create(tmp_path / "calc", manifest=f'libraries = ["yaml"]\nldflags = {ldflags}')
    needed = wheels.dynamic(only_binary(xbuild.wheel(project, env={"LDFLAGS": variable}), tmp_path), "NEEDED")
    assert ("libyaml-0.so.2" in needed, "libz.so.1" in needed) == (is_needed, "-lz" in ldflags)


def test_whole_archive_alone_acts_on_the_libraries(xbuild, tmp_path, venv):
    plugin = "extern int registered; __attribute__((constructor)) static void start(void) { registered = 2; }"
    archive(tmp_path / "lib/libplugin.a", plugin)
    manifest = 'libraries = ["plugin"]\nlibrary-dirs = ["../lib"]\nldflags = ["-Wl,--whole-archive"]'
    files = {"native/right.c": "int registered; int right(void) { return registered; }"}
    assert calc.answer(venv, xbuild.wheel(calc.create(tmp_path / "calc", files, manifest))) == 42


@pytest.mark.parametrize("linker", ["mold", "lld", "gold"])
def test_another_linker_links_and_follows_its_libraries(xbuild, tmp_path, venv, linker):
    env = {"LDFLAGS": f"-fuse-ld={linker}"}
    library = tmp_path / "a lib (new)/libright.a"
    archive(library, "int right(void) { return 2; }")
    manifest = f'libraries = ["right"]\nlibrary-dirs = ["{library.parent}"]'
    project = calc.create(tmp_path / "calc", {"native/right.c": ""}, manifest)
    wheel = xbuild.wheel(project, env=env)
    assert calc.answer(venv, wheel) == 42 and steps_run(xbuild, project, env=env) == []
    assert linker.encode() in only_binary(wheel, tmp_path).read_bytes().lower()

    archive(library, "int right(void) { return 3; }")
    assert calc.answer(venv, xbuild.wheel(project, env=env)) == 43
