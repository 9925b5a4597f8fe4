"""The manifest's extensions, libraries and executables: their flags and their linking."""

import shlex
import sysconfig

from support import calc, wheels
from support.commands import run
from support.projects import edit

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")


def command_for(result, source):
    (line,) = (line for line in result.lines if f" -c {source} " in f"{line} ")
    return shlex.split(line)


def test_flags_come_from_defaults_uses_the_target_the_file_and_the_environment(xbuild, tmp_path):
    manifest = """
        uses = ["openmp"]
        cflags = ["-ftarget"]
        defines = { ON = true, OFF = false, TEXT = "a b", SET = 1 }
        std = "c11"
        files."native/left.c" = { cflags = ["-ffile"], defines = { SET = 2 } }
    """
    project = calc.create(tmp_path / "calc", manifest=manifest)
    result = xbuild("build", project, "--dry-run", env={"CPPFLAGS": "-DPRE", "CFLAGS": "'-DLAST=x y'"})
    wanted = ["-O3", "-std=c11", "-fopenmp", "-DON=1", "-DTEXT=a b", "-DSET=2", "-ftarget", "-ffile", "-DPRE"]
    left = command_for(result, "native/left.c")
    assert [word for word in left if word in wanted or word.startswith(("-DOFF", "-DSET"))] == wanted
    assert left.index("-DLAST=x y") > left.index("-DPRE")
    assert "-DSET=1" in command_for(result, "native/right.c")
    assert not list(project.glob("build/**/*.o"))


def test_a_flag_for_one_of_nvccs_tools_leaves_the_host_code_optimised(xbuild, tmp_path, cuda13):
    for flags, levels in [('"-Xptxas", "-O1"', ["-O3", "-O1"]), ('"-O2"', ["-O2"])]:
        project = calc.create(tmp_path / "calc", {"native/k.cu": ""}, f"nvccflags = [{flags}]")
        edit(project / "pyproject.toml", '"native/*.c"', '"native/*.cu"')
        command = command_for(xbuild("build", project, f"--cuda={cuda13}", "--dry-run"), "native/k.cu")
        assert [word for word in command if word.startswith("-O")] == levels


def test_compiler_flags_that_need_a_runtime_reach_the_link(xbuild, tmp_path, venv):
    files = {"native/right.c": "#include <omp.h>\nint right(void) { return omp_get_num_threads(); }"}
    assert calc.answer(venv, xbuild.wheel(calc.create(tmp_path / "calc", files), env={"CFLAGS": "-fopenmp"})) == 41


def test_a_flag_for_the_preprocessor_alone_stays_out_of_the_link(xbuild, tmp_path):
    project = calc.create(tmp_path / "calc", manifest='cflags = ["-Xpreprocessor", "-fopenmp"]')
    assert "-fopenmp" not in xbuild("build", project, "--dry-run").lines[-1]


def test_the_standard_is_raised_to_what_is_used(xbuild, tmp_path):
    project = calc.create(tmp_path / "calc", {"native/a.cc": ""}, 'std = "gnu++11"\nuses = ["nanobind"]')
    edit(project / "pyproject.toml", '"native/*.c"', '"native/*.c", "native/a.cc"')
    result = xbuild("build", project, "--dry-run")
    assert "-std=gnu++17" in command_for(result, "native/a.cc")
    assert not [word for word in command_for(result, "native/left.c") if word.startswith("-std")]


def test_libraries_and_executables_find_each_other_once_installed(xbuild, tmp_path, venv):
    manifest = """
        uses = ["middle"]

        [[tool.xbuild.library]]
        name = "middle"
        kind = "static"
        sources = ["more/middle.c"]
        uses = ["base"]

        [[tool.xbuild.library]]
        name = "base"
        kind = "shared"
        dest = "calc/lib"
        sources = ["more/base.cc", "more/seven.S"]
        include-dirs = ["more/public"]

        [[tool.xbuild.executable]]
        name = "calc-tool"
        dest = "calc/bin"
        script = true
        sources = ["more/tool.c"]
        uses = ["base"]
    """
    files = {
        "native/right.c": "",
        "more/public/base.h": "int base(void);",
        "more/middle.c": "#include <base.h>\nint right(void) { return base() + 1; }",
        "more/base.cc": """
            #include <string>
            extern "C" int seven;
            extern "C" int base() { return std::stoi(std::to_string(seven)); }
        """,
        "more/seven.S": '#define N 7\n.data\n.globl seven\nseven: .long N\n.section .note.GNU-stack,""\n',
        "more/tool.c": "#include <base.h>\nint main(int count, char **words) { return base() + count; }",
    }
    project = calc.create(tmp_path / "calc", files, manifest)
    wheel = xbuild.wheel(project, "-o", tmp_path)
    project.rename(tmp_path / "gone")
    assert not [name for name in wheels.members(wheel) if name.endswith(".a")]
    assert calc.answer(venv, wheel) == 48
    run(venv.bin / "calc-tool", "one argument", status=9)
    assert wheels.search_path(venv.site_packages / "calc/bin/calc-tool") == ["$ORIGIN/../lib"]


def test_a_file_may_have_architectures_of_its_own_and_a_static_library_relocatable_code(xbuild, tmp_path, cuda13, venv):
    manifest = """
        uses = ["device"]
        files."native/own.cu".archs = ["9.0a"]

        [[tool.xbuild.library]]
        name = "device"
        kind = "static"
        sources = ["device/*.cu"]
        rdc = true
    """
    files = {
        "native/right.c": "",
        "native/own.cu": "__global__ void own(int *x) { *x = 1; }",
        "device/a.cu": "__device__ int helper() { return 1; }",
        "device/b.cu": """
            __device__ int helper();
            __global__ void k(int *x) { *x = helper(); }
            extern "C" int right() { return 2; }
        """,
    }
    project = calc.create(tmp_path / "calc", files, manifest)
    edit(project / "pyproject.toml", '"native/*.c"', '"native/*.c", "native/*.cu"')
    wheel = xbuild.wheel(project, f"--cuda={cuda13}", "--cuda-archs=8.0")
    assert calc.answer(venv, wheel) == 42
    assert wheels.gpu_code(venv.site_packages / f"calc/_core{SUFFIX}") == {"sm_80", "sm_90a"}


def test_the_default_is_stripped_and_debug_is_not(xbuild, tmp_path):
    project = calc.create(tmp_path / "calc")
    for flags, has_symbols in [([], False), (["--debug"], True)]:
        binary = wheels.unpack(xbuild.wheel(project, *flags), tmp_path / "unpacked") / f"calc/_core{SUFFIX}"
        sections = run("readelf", "--sections", binary).stdout
        assert (".debug_info" in sections, ".symtab" in sections) == (has_symbols, has_symbols)


def test_abi3_sets_the_macro_and_refuses_a_module_for_one_python(xbuild, harness, tmp_path):
    guard = {"native/guard.c": "#if Py_LIMITED_API != 0x03090000\n#error\n#endif\n"}
    manifest = '[tool.xbuild]\nabi3 = "3.9"\n'
    xbuild.wheel(calc.create(tmp_path / "calc", guard, manifest))
    name = "_old.cpython-310-x86_64-linux-gnu.so"
    old = harness.link(name, "void PyInit__old(void) {}", "-shared")
    manifest += f'[[tool.xbuild.files]]\nfrom = "{name}"\ndest = "calc"\n'
    project = calc.create(tmp_path / "calc", {name: old.read_bytes()}, manifest)
    assert f"calc/{name} loads in one Python only" in xbuild("wheel", project, status=1).stderr
