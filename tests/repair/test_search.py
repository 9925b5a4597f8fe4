"""Which library a name leads to, and which libraries stay outside."""

import os

import pytest

from support import wheels
from support.commands import run
from support.projects import DEMO_FILES
from support.repairs import auditwheel, call, platforms, stems, write_wheel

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
def test_the_copy_is_the_one_that_the_loader_takes(shop, venv, top, middle, uses_environment):
    """The file on top needs one in the middle, which needs a library that exists in three places."""
    for place, number in PLACES.items():
        shop.library("libleaf.so", f"int leaf(void) {{ return {number}; }}", directory=place)

    def flags(kind):
        tags = "enable" if kind == "runpath" else "disable"
        return [f"-Wl,--{tags}-new-dtags,-rpath,{shop.work / kind}"] if kind else []

    source = "int leaf(void); int which(void) { return leaf(); }"
    shop.library("libmiddle.so", source, f"-L{shop.work}/rpath", "-lleaf", *flags(middle))
    plugin = shop.plugin(ANSWER, "-lmiddle", *flags(top))
    shop.env = {"LD_LIBRARY_PATH": f"{shop.lib}:{shop.work / 'environment'}" if uses_environment else shop.lib}
    loaded = call(venv, plugin, env=shop.env)
    repaired = shop.repair(shop.wheel(plugin))
    shop.tear_down()
    assert call(venv.install(repaired)) == loaded


def test_origin_is_the_directory_of_the_link_and_lib_is_expanded(shop, venv):
    shop.library("libleaf.so", "int leaf(void) { return 42; }", directory="view/lib64")
    flags = [f"-L{shop.work}/view/lib64", "-lleaf", "-Wl,-rpath,${ORIGIN}/$LIB"]
    real = shop.library("libmiddle.so", "int leaf(void); int which(void) { return leaf(); }", *flags)
    (shop.work / "view/libmiddle.so").symlink_to(real)
    repaired = shop.repair(shop.wheel(shop.plugin(ANSWER, "-lmiddle")), env={"LD_LIBRARY_PATH": shop.work / "view"})
    shop.tear_down()
    assert call(venv.install(repaired)) == 42


def test_a_runpath_is_inherited_only_as_a_last_resort_and_with_a_warning(shop):
    shop.library("libleaf.so")
    shop.library("libmiddle.so", "", "-lleaf")
    wheel = shop.wheel(shop.plugin("", "-lmiddle", f"-Wl,--enable-new-dtags,-rpath,{shop.lib}"))
    report = shop.report(wheel, env={"LD_LIBRARY_PATH": None})
    assert len(report["copied"]) == 2 and "a RUNPATH is not inherited" in report["warnings"][0]


def test_libraries_that_need_each_other(shop, venv):
    shop.library("liba.so")
    shop.library("libb.so", "int a(void); int which(void) { return a(); }", "-la")
    os.replace(shop.library("liba.so", "int a(void) { return 42; }", "-lb", directory="new"), shop.lib / "liba.so")
    repaired = shop.repair(shop.wheel(shop.plugin(ANSWER, "-lb")))
    shop.tear_down()
    assert call(venv.install(repaired)) == 42


def test_two_libraries_of_one_name_are_both_copied(shop, venv):
    plugins = {}
    for number in (1, 2):
        library = shop.library("libsame.so", f"int which(void) {{ return {number}; }}", directory=f"v{number}")
        plugins[f"demo/{number}.so"] = shop.plugin(ANSWER, library, f"-Wl,-rpath,{library.parent}").read_bytes()
    venv.install(shop.repair(shop.wheel(files=plugins)))
    assert [call(venv, member) for member in plugins] == [1, 2]


@pytest.mark.parametrize("is_present", [True, False])
def test_driver_mpi_fabric_and_frameworks_stay_outside(shop, is_present):
    reasons = {
        "libcuda.so.1": "driver",
        "libnvidia-ml.so.1": "driver",
        "libmpi.so.12": "mpi",
        "libfabric.so.1": "fabric",
        "libtorch_cpu.so": "framework",
        "libtensorflow_framework.so.2": "framework",
    }
    plugin = shop.plugin("", *(shop.library(name) for name in reasons))
    wheel = shop.wheel(plugin)
    report = shop.report(wheel, "--ldpaths", shop.lib if is_present else "/nowhere")
    assert {it["name"]: it["reason"] for it in report["left_outside"] if it["reason"] != "system"} == reasons
    assert (report["copied"], report["patched"]) == ([], []) and "manylinux_2_5_x86_64" in report["tags"]
    if is_present:
        result = shop.try_repair(wheel, "--include", "libfabric.so.1")
        assert "demo.libs/libfabric.so.1" in wheels.members(result.lines[0])
        assert "the GPU driver must be the user's own" in result.stderr


def test_an_absolute_path_to_torch_becomes_a_relative_one(shop):
    flags = [shop.library(name, directory="site/torch/lib") for name in ("libc10.so", "libgomp.so.1")]
    (shop.work / "site/torch/__init__.py").touch()
    repaired = shop.repair(shop.wheel(shop.plugin("", *flags, f"-Wl,-rpath,{flags[0].parent}")))
    assert stems(repaired) == []
    assert wheels.search_path(shop.unpacked(repaired) / "demo/plugin.so") == ["$ORIGIN/../torch/lib"]


def test_exclude_matches_versioned_names_and_warns_of_a_miss(shop):
    wheel = shop.wheel(shop.plugin("", shop.library("libfoo.so.5"), shop.library("libfoobar.so.5")))
    result = shop.try_repair(wheel, "--exclude", "libfoo.so", "--exclude", "libfou*")
    assert stems(result.lines[0]) == ["libfoobar"]
    assert "`libfou*` matches no library" in result.stderr and "`libfoo.so` matches" not in result.stderr


def test_only_keeps_the_tag_honest(shop):
    wheel = shop.wheel(shop.plugin("", shop.library("libfoo.so.5"), shop.library("libbar.so.1")))
    repaired = shop.repair(wheel, "--only", "libfoo*")
    assert (stems(repaired), platforms(repaired)) == (["libfoo"], {"linux_x86_64"})
    assert "libbar.so.1" in shop.try_repair(wheel, "--only", "libfoo*", "--plat", "manylinux2014", status=1).stderr
    assert "manylinux1_x86_64" in platforms(shop.repair(wheel, "--only", "libfoo*", "--exclude", "libbar.so"))


def test_every_missing_library_is_named_with_its_user(shop):
    shop.library("libmiddle.so", "", shop.library("libdeep.so.3", directory="gone"))
    wheel = shop.wheel(shop.plugin("", "-lmiddle", shop.library("libnear.so.1", directory="gone")))
    error = shop.try_repair(wheel, status=1).stderr
    assert (
        "libnear.so.1, needed by demo/plugin.so" in error
        and f"libdeep.so.3, needed by {shop.lib}/libmiddle.so" in error
    )
    assert "LD_LIBRARY_PATH" in error and not (shop.root / "wheelhouse").exists()


def test_another_systems_binaries_and_debug_files_are_left_alone(shop):
    plugin = shop.plugin("", "-g", shop.library("libfoo.so"))
    run("objcopy", "--only-keep-debug", plugin, debug := shop.work / "plugin.debug")
    relocatable = shop.link("part.o", "int x;", "-c")
    static = shop.link("static", "void _start(void) {}", "-static", "-nostdlib")
    shop.compiler = ["aarch64-linux-gnu-gcc"]
    foreign = shop.library("libarm.so", "", shop.library("libgone.so", directory="arm"), directory="arm")
    others = [debug, relocatable, static, foreign]
    wheel = shop.wheel(plugin, *others)
    result = shop.try_repair(wheel, "--add-rpath", "$ORIGIN/more")
    assert "not for x86_64 with glibc, and so left alone: demo/libarm.so" in result.stderr
    assert all(wheels.read(result.lines[0], f"demo/{path.name}") == path.read_bytes() for path in others)


def test_a_library_that_later_levels_promise_is_copied_only_for_earlier_ones(shop):
    wheel = shop.wheel(shop.plugin("", shop.library("libexpat.so.1")))
    for number, flags in enumerate([[], ["--plat", "manylinux1_x86_64"]]):
        ours, theirs = shop.repair(wheel, *flags), auditwheel(wheel, shop.root / str(number), *flags, env=shop.env)
        assert (ours.name, stems(ours)) == (theirs.name, stems(theirs)) and len(stems(ours)) == number


def test_a_stub_of_the_driver_in_the_wheel_is_not_put_on_the_path(shop):
    stub = shop.library("libcuda.so.1")
    assert shop.report(shop.wheel(shop.plugin("", stub), files={"demo/stubs/libcuda.so.1": stub}))["patched"] == []


def test_a_wrapper_that_is_named_like_its_library_gets_a_copy_of_it(shop, venv):
    library = shop.library("libfoo.so", WHICH % 42)
    repaired = shop.repair(shop.wheel(shop.link("out/libfoo.so", ANSWER, "-shared", library)))
    shop.tear_down()
    assert stems(repaired) == ["libfoo"] and call(venv.install(repaired), "demo/libfoo.so") == 42


def test_a_name_that_starts_with_origin_leads_where_it_says(shop, xbuild, make_project, make_venv):
    far = shop.link("far/libwhich.so", WHICH % 42, "-shared", "-Wl,-soname,$ORIGIN/far/libwhich.so")
    near, plugin = shop.library("libwhich.so", WHICH % 1), shop.plugin(ANSWER, far, "-Wl,-rpath,$ORIGIN")
    files = {"demo/plugin.so": plugin, "demo/libwhich.so": near, "demo/far/libwhich.so": far}
    built = xbuild.wheel(make_project(DEMO_FILES | {name: path.read_bytes() for name, path in files.items()}))
    assert call(make_venv().install(built)) == 42
    assert call(make_venv().install(shop.repair(built))) == 42


def test_a_name_that_starts_with_origin_still_reaches_another_distribution(shop, venv):
    library = shop.link("libwhich.so", WHICH % 42, "-shared", "-Wl,-soname,$ORIGIN/../other/libwhich.so")
    other = write_wheel(shop.root, {"other/libwhich.so": library}, name="other")
    repaired = shop.repair(shop.wheel(shop.plugin(ANSWER, library)), "--exclude", "libwhich.so")
    assert call(venv.install(repaired, other)) == 42
