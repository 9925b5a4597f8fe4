"""How NVIDIA's libraries are found and linked."""

from support import toolchains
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
