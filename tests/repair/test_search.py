"""Which library a name leads to, and which libraries stay outside."""

import os

import pytest

from support import wheels
from support.commands import run
from support.projects import DEMO_FILES
from support.repairs import auditwheel, call_answer, copy_stems, platforms, write_wheel

ANSWER = "int which(void); int answer(void) { return which(); }"
PLACES = {"rpath": 1, "runpath": 2, "environment": 3}
WHICH = "int which(void) { return %d; }"


@pytest.mark.parametrize(
    ("top", "middle", "uses_environment"),
    [
        (None, "rpath", True),
        (None, "runpath", True),
        (None, "runpath", False),
        ("rpath", None, True),
        ("rpath", "runpath", False),
        ("runpath", None, True),
    ],
)
def test_the_copy_is_the_one_that_the_loader_takes(harness, venv, top, middle, uses_environment):
    """The file on top needs one in the middle, which needs a library that exists in three places."""
    for place, number in PLACES.items():
        harness.library("libleaf.so", f"int leaf(void) {{ return {number}; }}", directory=place)

    def flags(kind):
        tags = "enable" if kind == "runpath" else "disable"
        return [f"-Wl,--{tags}-new-dtags,-rpath,{harness.work / kind}"] if kind else []

    source = "int leaf(void); int which(void) { return leaf(); }"
    harness.library("libmiddle.so", source, f"-L{harness.work}/rpath", "-lleaf", *flags(middle))
    plugin = harness.plugin(ANSWER, "-lmiddle", *flags(top))
    harness.env = {
        "LD_LIBRARY_PATH": f"{harness.lib}:{harness.work / 'environment'}" if uses_environment else harness.lib
    }
    loaded = call_answer(venv, plugin, env=harness.env)
    repaired = harness.repair(harness.wheel(plugin))
    harness.remove_work_dir()
    assert call_answer(venv.install(repaired)) == loaded


def test_origin_is_the_directory_of_the_link_and_lib_is_expanded(harness, venv):
    harness.library("libleaf.so", "int leaf(void) { return 42; }", directory="view/lib64")
    flags = [f"-L{harness.work}/view/lib64", "-lleaf", "-Wl,-rpath,${ORIGIN}/$LIB"]
    real = harness.library("libmiddle.so", "int leaf(void); int which(void) { return leaf(); }", *flags)
    (harness.work / "view/libmiddle.so").symlink_to(real)
    repaired = harness.repair(
        harness.wheel(harness.plugin(ANSWER, "-lmiddle")), env={"LD_LIBRARY_PATH": harness.work / "view"}
    )
    harness.remove_work_dir()
    assert call_answer(venv.install(repaired)) == 42


def test_a_runpath_is_inherited_only_as_a_last_resort_and_with_a_warning(harness):
    harness.library("libleaf.so")
    harness.library("libmiddle.so", "", "-lleaf")
    wheel = harness.wheel(harness.plugin("", "-lmiddle", f"-Wl,--enable-new-dtags,-rpath,{harness.lib}"))
    report = harness.report(wheel, env={"LD_LIBRARY_PATH": None})
    assert len(report["copied"]) == 2 and "a RUNPATH is not inherited" in report["warnings"][0]


def test_libraries_that_need_each_other(harness, venv):
    harness.library("liba.so")
    harness.library("libb.so", "int a(void); int which(void) { return a(); }", "-la")
    os.replace(
        harness.library("liba.so", "int a(void) { return 42; }", "-lb", directory="new"), harness.lib / "liba.so"
    )
    repaired = harness.repair(harness.wheel(harness.plugin(ANSWER, "-lb")))
    harness.remove_work_dir()
    assert call_answer(venv.install(repaired)) == 42


def test_two_libraries_of_one_name_are_both_copied(harness, venv):
    plugins = {}
    for number in (1, 2):
        library = harness.library("libsame.so", f"int which(void) {{ return {number}; }}", directory=f"v{number}")
        plugins[f"demo/{number}.so"] = harness.plugin(ANSWER, library, f"-Wl,-rpath,{library.parent}").read_bytes()
    venv.install(harness.repair(harness.wheel(files=plugins)))
    assert [call_answer(venv, member) for member in plugins] == [1, 2]


@pytest.mark.parametrize("is_present", [True, False])
def test_driver_mpi_fabric_and_frameworks_stay_outside(harness, is_present):
    reasons = {
        "libcuda.so.1": "driver",
        "libnvidia-ml.so.1": "driver",
        "libmpi.so.12": "mpi",
        "libfabric.so.1": "fabric",
        "libtorch_cpu.so": "framework",
        "libtensorflow_framework.so.2": "framework",
    }
    plugin = harness.plugin("", *(harness.library(name) for name in reasons))
    wheel = harness.wheel(plugin)
    report = harness.report(wheel, "--ldpaths", harness.lib if is_present else "/nowhere")
    assert {it["name"]: it["reason"] for it in report["left_outside"] if it["reason"] != "system"} == reasons
    assert (report["copied"], report["patched"]) == ([], []) and "manylinux_2_5_x86_64" in report["tags"]
    if is_present:
        result = harness.run_repair(wheel, "--include", "libfabric.so.1")
        assert "demo.libs/libfabric.so.1" in wheels.members(result.lines[0])
        assert "the GPU driver must be the user's own" in result.stderr


def test_an_absolute_path_to_torch_becomes_a_relative_one(harness):
    flags = [harness.library(name, directory="site/torch/lib") for name in ("libc10.so", "libgomp.so.1")]
    (harness.work / "site/torch/__init__.py").touch()
    repaired = harness.repair(harness.wheel(harness.plugin("", *flags, f"-Wl,-rpath,{flags[0].parent}")))
    assert copy_stems(repaired) == []
    assert wheels.search_path(harness.unpacked(repaired) / "demo/plugin.so") == ["$ORIGIN/../torch/lib"]


def test_exclude_matches_versioned_names_and_warns_of_a_miss(harness):
    wheel = harness.wheel(harness.plugin("", harness.library("libfoo.so.5"), harness.library("libfoobar.so.5")))
    result = harness.run_repair(wheel, "--exclude", "libfoo.so", "--exclude", "libfou*")
    assert copy_stems(result.lines[0]) == ["libfoobar"]
    assert "`libfou*` matches no library" in result.stderr and "`libfoo.so` matches" not in result.stderr


def test_only_keeps_the_tag_honest(harness):
    wheel = harness.wheel(harness.plugin("", harness.library("libfoo.so.5"), harness.library("libbar.so.1")))
    repaired = harness.repair(wheel, "--only", "libfoo*")
    assert (copy_stems(repaired), platforms(repaired)) == (["libfoo"], {"linux_x86_64"})
    assert "libbar.so.1" in harness.run_repair(wheel, "--only", "libfoo*", "--plat", "manylinux2014", status=1).stderr
    assert "manylinux1_x86_64" in platforms(harness.repair(wheel, "--only", "libfoo*", "--exclude", "libbar.so"))


def test_every_missing_library_is_named_with_its_user(harness):
    harness.library("libmiddle.so", "", harness.library("libdeep.so.3", directory="gone"))
    wheel = harness.wheel(harness.plugin("", "-lmiddle", harness.library("libnear.so.1", directory="gone")))
    error = harness.run_repair(wheel, status=1).stderr
    assert (
        "libnear.so.1, needed by demo/plugin.so" in error
        and f"libdeep.so.3, needed by {harness.lib}/libmiddle.so" in error
    )
    assert "LD_LIBRARY_PATH" in error and not (harness.root / "wheelhouse").exists()


def test_another_systems_binaries_and_debug_files_are_left_alone(harness):
    plugin = harness.plugin("", "-g", harness.library("libfoo.so"))
    run("objcopy", "--only-keep-debug", plugin, debug := harness.work / "plugin.debug")
    relocatable = harness.link("part.o", "int x;", "-c")
    static = harness.link("static", "void _start(void) {}", "-static", "-nostdlib")
    harness.compiler = ["aarch64-linux-gnu-gcc"]
    foreign = harness.library("libarm.so", "", harness.library("libgone.so", directory="arm"), directory="arm")
    others = [debug, relocatable, static, foreign]
    wheel = harness.wheel(plugin, *others)
    result = harness.run_repair(wheel, "--add-rpath", "$ORIGIN/more")
    assert "not for x86_64 with glibc, and so left alone: demo/libarm.so" in result.stderr
    assert all(wheels.read(result.lines[0], f"demo/{path.name}") == path.read_bytes() for path in others)


def test_a_library_that_later_levels_promise_is_copied_only_for_earlier_ones(harness):
    wheel = harness.wheel(harness.plugin("", harness.library("libexpat.so.1")))
    for number, flags in enumerate([[], ["--plat", "manylinux1_x86_64"]]):
        ours, theirs = (
            harness.repair(wheel, *flags),
            auditwheel(wheel, harness.root / str(number), *flags, env=harness.env),
        )
        assert (ours.name, copy_stems(ours)) == (theirs.name, copy_stems(theirs)) and len(copy_stems(ours)) == number


def test_a_stub_of_the_driver_in_the_wheel_is_not_put_on_the_path(harness):
    stub = harness.library("libcuda.so.1")
    assert (
        harness.report(harness.wheel(harness.plugin("", stub), files={"demo/stubs/libcuda.so.1": stub}))["patched"]
        == []
    )


def test_a_wrapper_that_is_named_like_its_library_gets_a_copy_of_it(harness, venv):
    library = harness.library("libfoo.so", WHICH % 42)
    repaired = harness.repair(harness.wheel(harness.link("out/libfoo.so", ANSWER, "-shared", library)))
    harness.remove_work_dir()
    assert copy_stems(repaired) == ["libfoo"] and call_answer(venv.install(repaired), "demo/libfoo.so") == 42


def test_a_name_that_starts_with_origin_leads_where_it_says(harness, xbuild, make_project, make_venv):
    far = harness.link("far/libwhich.so", WHICH % 42, "-shared", "-Wl,-soname,$ORIGIN/far/libwhich.so")
    near, plugin = harness.library("libwhich.so", WHICH % 1), harness.plugin(ANSWER, far, "-Wl,-rpath,$ORIGIN")
    files = {"demo/plugin.so": plugin, "demo/libwhich.so": near, "demo/far/libwhich.so": far}
    built = xbuild.wheel(make_project(DEMO_FILES | {name: path.read_bytes() for name, path in files.items()}))
    assert call_answer(make_venv().install(built)) == 42
    assert call_answer(make_venv().install(harness.repair(built))) == 42


def test_a_name_that_starts_with_origin_still_reaches_another_distribution(harness, venv):
    library = harness.link("libwhich.so", WHICH % 42, "-shared", "-Wl,-soname,$ORIGIN/../other/libwhich.so")
    other = write_wheel(harness.root, {"other/libwhich.so": library}, name="other")
    repaired = harness.repair(harness.wheel(harness.plugin(ANSWER, library)), "--exclude", "libwhich.so")
    assert call_answer(venv.install(repaired, other)) == 42
