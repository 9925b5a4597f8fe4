"""How NVIDIA's libraries are found and linked."""

import pytest

from support import toolchains
from support.projects import write_files
from support.repairs import write_wheel
from support.toolchains import call, distribution, project_using


def test_a_library_with_only_a_versioned_name_is_linked_by_it(xbuild, make_project, venv, cuda13, tmp_path):
    source = "#include <nccl.h>\nint ask(void) { return answer() + NCCL_MINOR; }"
    env = {"NCCL_HOME": toolchains.nccl(tmp_path / "nccl")}
    venv.install(xbuild.wheel(project_using(make_project, ["nccl"], source), f"--cuda={cuda13}", env=env))
    assert call(venv, "ask") == 42 + 27


def test_a_wrong_nccl_home_is_an_error_even_with_fetch(xbuild, make_project, cuda13, tmp_path):
    project = project_using(make_project, ["nccl"])
    error = xbuild("build", project, f"--cuda={cuda13}", "--fetch", env={"NCCL_HOME": tmp_path}, status=1).stderr
    assert f"NCCL_HOME is {tmp_path}, but it has no include/nccl.h" in error


def test_a_wheel_for_another_cuda_major_is_passed_over(xbuild, venv, cuda12, cuda13):
    toolchains.nccl(distribution(venv.site_packages, "nvidia-nccl-cu12", "2.27.3") / "nvidia/nccl")
    report = xbuild("detect", "--json", "--python", venv.python, f"--cuda={cuda12}", f"--cuda={cuda13}").json
    for_12, for_13 = (found["libraries"].get("nccl") for found in report["cuda"])
    assert (for_12["version"], for_12["runtime_dirs"][0]["in_site_packages"]) == ("2.27.3", "nvidia/nccl/lib")
    assert for_13 is None
    assert any("it is for CUDA 12" in missing["hint"] for missing in report["missing"])


ASKS_CUDNN = "#include <cudnn.h>\nint ask(void) { return 100 * CUDNN_MAJOR + answer(); }"


def cudnn(root, major):
    """A stand-in of version `major`.1.2, whose library answers with that number too."""
    toolchains.shared_library(root / f"lib/libcudnn.so.{major}", f"int answer(void) {{ return {major}; }}")
    header = f"#define CUDNN_MAJOR {major}\n#define CUDNN_MINOR 1\n#define CUDNN_PATCHLEVEL 2\nint answer(void);\n"
    return write_files(root, {"include/cudnn.h": header})


def test_a_version_in_uses_chooses_among_installations(xbuild, make_project, venv, cuda12, tmp_path):
    env = {"CMAKE_PREFIX_PATH": f"{cudnn(tmp_path / 'new', 9)}:{cudnn(tmp_path / 'old', 8)}"}
    label = '[tool.xbuild.version]\nlocal = "cudnn{{ deps.cudnn.major }}"'
    wheel = xbuild.wheel(project_using(make_project, ["cudnn < 9"], ASKS_CUDNN, label), f"--cuda={cuda12}", env=env)
    assert "+cudnn8-" in wheel.name and call(venv.install(wheel), "ask") == 808

    def refusal(uses, status, extra=""):
        project = project_using(make_project, uses, extra=extra)
        return xbuild("configure", project, f"--cuda={cuda12}", env=env, status=status).stderr

    assert "its cudnn is 9.1.2, not > 8.1.2, < 9" in refusal(["cudnn > 8.1.2", "cudnn < 9"], 1)
    assert "is not a range of versions of cudnn" in refusal(["cudnn < nine"], 2)
    assert "choose another toolkit" in refusal(["cudart >= 13"], 1)
    assert "was read as 9.1.2" in refusal(["{{ 'cudnn < 9' }}"], 2, label)


def test_fetch_takes_the_version_in_uses_and_keeps_it_from_others(xbuild, make_project, make_venv, cuda12, tmp_path):
    for major in (8, 9):
        root = cudnn(tmp_path / str(major), major)
        files = {f"nvidia/cudnn/{path.relative_to(root)}": path for path in root.glob("*/*")}
        write_wheel(tmp_path / "index", files, name="nvidia_cudnn_cu12", version=f"{major}.1.2.7", tag="py3-none-any")
    env = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": tmp_path / "index"}

    def answer(entry, *args, **more):
        project = project_using(make_project, [entry], ASKS_CUDNN)
        return call(make_venv().install(xbuild.wheel(project, f"--cuda={cuda12}", *args, env=env | more)), "ask")

    assert answer("cudnn <= 8.1.2", "--fetch") == 808
    assert answer("cudnn", "--fetch") == 909
    assert answer("cudnn <= 8.1.2") == 808
    (tmp_path / "pins.txt").write_text("nvidia-cudnn-cu12<9")
    assert answer("cudnn", "--fetch", UV_CONSTRAINT=tmp_path / "pins.txt") == 808
    assert answer("cudnn") == 909


@pytest.mark.parametrize(("entry", "expected"), [("nvjpeg >= 12", "12.4.0"), ("nvjpeg < 12.4", "12.3.")])
def test_a_part_of_the_toolkit_is_fetched_in_its_release_if_that_will_do(xbuild, make_project, cuda12, entry, expected):
    report = toolchains.detect(xbuild, project_using(make_project, [entry]), f"--cuda={cuda12}", "--fetch")
    assert report["cuda"][0]["libraries"][entry]["version"].startswith(expected)


@pytest.mark.parametrize(
    "variables",
    [
        {"CUDNN_HOME": ""},
        {"CUDNN_ROOT": ""},
        {"CUDNN_PATH": ""},
        {"CUDNN_INCLUDE_DIR": "include", "CUDNN_LIB_DIR": "lib"},
    ],
)
def test_a_variable_says_where_a_library_is(module_xbuild, cuda12, tmp_path, variables):
    root = cudnn(tmp_path / "named", 8)
    env = {name: root / below for name, below in variables.items()} | {
        "CMAKE_PREFIX_PATH": cudnn(tmp_path / "other", 9)
    }
    found = toolchains.detect(module_xbuild, f"--cuda={cuda12}", env=env)["cuda"][0]["libraries"]["cudnn"]
    assert (found["version"], found["origin"]["reason"]) == ("8.1.2", next(iter(variables)))


def test_a_variable_that_contradicts_uses_is_an_error(xbuild, make_project, cuda12, tmp_path):
    project, env = project_using(make_project, ["cudnn < 9"]), {"CUDNN_ROOT": cudnn(tmp_path / "new", 9)}
    error = xbuild("build", project, f"--cuda={cuda12}", "--fetch", env=env, status=1).stderr
    assert f"CUDNN_ROOT is {tmp_path}/new, but its cudnn is 9.1.2, not < 9" in error


def test_a_variable_that_is_left_over_is_passed_over(xbuild, make_project, cuda12, tmp_path):
    env = {"CUDNN_HOME": tmp_path / "gone", "CMAKE_PREFIX_PATH": cudnn(tmp_path / "other", 9)}
    result = xbuild("configure", project_using(make_project, ["cudnn"]), f"--cuda={cuda12}", env=env)
    assert "CUDNN_HOME is" in result.stderr and "9.1.2" in result.stdout


def test_with_cuda_off_a_name_with_versions_is_for_pkg_config(xbuild, make_project, tmp_path):
    write_files(tmp_path, {"nccl.pc": "Name: nccl\nDescription: d\nVersion: 2.3\nCflags: -DFROM_PC\n"})
    project = project_using(make_project, ["nccl >= 2"])
    assert "-DFROM_PC" in xbuild("build", project, "--dry-run", env={"PKG_CONFIG_PATH": tmp_path}).stdout


@pytest.mark.parametrize(
    ("uses", "status"), [(["nccl == 3"], 1), (["nccl != 2.3"], 1), (["nccl<3"], 0), (["nccl >= 2", "nccl < 3"], 0)]
)
def test_the_version_of_a_pc_file_is_held_to_uses(module_xbuild, make_project, cuda12, tmp_path, uses, status):
    write_files(tmp_path, {"nccl.pc": "Name: nccl\nDescription: d\nVersion: 2.3.1\nCflags: -DFROM_PC\n"})
    args = ("build", project_using(make_project, uses), "--dry-run", f"--cuda={cuda12}")
    result = module_xbuild(*args, env={"PKG_CONFIG_PATH": tmp_path}, status=status)
    assert ("-DFROM_PC" in result.stdout) == (status == 0)


def test_a_header_and_a_library_of_different_releases_are_passed_over(xbuild, make_project, cuda12, tmp_path):
    env = {"CUDNN_INCLUDE_DIR": cudnn(tmp_path / "9", 9) / "include", "CUDNN_LIB_DIR": cudnn(tmp_path / "8", 8) / "lib"}
    error = xbuild("configure", project_using(make_project, ["cudnn"]), f"--cuda={cuda12}", env=env, status=1).stderr
    assert f"its header is of cudnn 9.1.2, and its library is {tmp_path}/8/lib/libcudnn.so.8" in error
