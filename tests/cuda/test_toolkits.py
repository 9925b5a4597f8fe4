"""Which CUDA toolkit is chosen, in each layout."""

import shutil

import pytest

from support import installs, projects, toolchains, wheels
from support.commands import clean_env, run
from support.cuda import detected_toolkit
from support.toolchains import call, distribution, project_using, script

PATH = clean_env()["PATH"]


def saxpy_version(xbuild, copy_fixture, venv, *args, **options):
    wheel = xbuild.wheel(copy_fixture("saxpy"), "--cuda-archs", "8.0", *args, **options)
    return venv.install(wheel).run("from saxpy import _core; print(_core.cuda_version)")


@pytest.fixture
def installer(tmp_path, cuda12):
    return toolchains.installer_layout(tmp_path / "cuda-12.9", cuda12)


def test_pips_toolkit_has_lib_but_no_lib64(xbuild, cuda13):
    found = detected_toolkit(xbuild, "--python", installs.cuda13_env() / "bin/python")
    assert (found["layout"], found["version"], found["root"]) == ("pip", "13.0.88", str(cuda13))
    assert found["static_cudart"] == str(cuda13 / "lib/libcudart_static.a")
    assert (found["max_gcc"], found["max_clang"], found["archs"][0]) == (15, 20, 75)
    parts = {file.rsplit("/", 1)[1] for file in found["nvcc"]["files"]}
    assert parts == {"nvcc", "nvcc.profile", "cicc", "ptxas", "cudafe++", "fatbinary", "nvlink", "libdevice.10.bc"}


def test_condas_headers_are_found_under_targets(xbuild, cuda12):
    found = detected_toolkit(xbuild, env={"CONDA_PREFIX": cuda12})
    assert (found["layout"], found["origin"]["reason"], found["max_gcc"]) == ("conda", "the conda prefix", 14)
    assert found["include_dirs"] == [str(cuda12 / "targets/x86_64-linux/include")]
    assert detected_toolkit(xbuild, f"--cuda={cuda12}/targets/x86_64-linux")["root"] == str(cuda12)


def test_the_installers_layout_builds_and_has_cupti_and_a_stub(xbuild, installer, copy_fixture, venv):
    toolchains.shared_library(installer / "lib64/stubs/libcuda.so")
    toolchains.shared_library(installer / "extras/CUPTI/lib64/libcupti.so.12")
    projects.write_files(installer, {"extras/CUPTI/include/cupti.h": ""})
    found = detected_toolkit(xbuild, f"--cuda={installer}")
    assert (found["layout"], found["root"]) == ("installer", str(installer))
    driver, cupti = found["libraries"]["cuda-driver"], found["libraries"]["cupti"]
    assert (driver["link_args"], driver["runtime_dirs"]) == (["-lcuda"], [])
    assert cupti["library_dirs"] == [str(installer / "extras/CUPTI/lib64")]
    assert saxpy_version(xbuild, copy_fixture, venv, f"--cuda={installer}") == "12090"


def test_a_link_to_nvcc_and_a_wrapper_both_lead_to_its_root(xbuild, cuda13, tmp_path):
    (tmp_path / "link").mkdir()
    (tmp_path / "link/nvcc").symlink_to(cuda13 / "bin/nvcc")
    script(tmp_path / "wrap/nvcc", f'exec {cuda13}/bin/nvcc "$@"')
    for name, nvcc in (("link", cuda13 / "bin/nvcc"), ("wrap", tmp_path / "wrap/nvcc")):
        found = detected_toolkit(xbuild, env={"PATH": f"{tmp_path / name}:{PATH}"})
        assert (found["root"], found["nvcc"]["path"]) == (str(cuda13), str(nvcc))


def test_cuda_home_wins_whole_over_an_older_nvcc_on_path(xbuild, cuda12, cuda13, copy_fixture):
    env = {"CUDA_HOME": cuda13, "PATH": f"{cuda12}/bin:{PATH}"}
    result = xbuild("build", copy_fixture("saxpy"), "--dry-run", env=env)
    assert f"{cuda13}/bin/nvcc" in result.stdout and str(cuda12) not in result.stdout
    assert f"using CUDA 13.0.88 in {cuda13} (CUDA_HOME), although nvcc on PATH is CUDA 12.9" in result.stderr


def test_the_order_of_choice(xbuild, cuda12, cuda13, installer):
    wheels_python = ("--python", installs.cuda13_env() / "bin/python")
    env = {"CUDACXX": f"ccache {installer}/bin/nvcc -w", "CUDA_HOME": cuda12, "PATH": f"{installer}/bin:{PATH}"}
    assert detected_toolkit(xbuild, f"--cuda={cuda13}", env=env)["root"] == str(cuda13)
    assert detected_toolkit(xbuild, env=env)["nvcc"]["args"] == ["-w"]
    for variable, root in (("CUDACXX", installer), ("CUDA_HOME", cuda12), (None, cuda13)):
        assert detected_toolkit(xbuild, *wheels_python, env=env)["root"] == str(root)
        env.pop(variable, None)
    assert detected_toolkit(xbuild, env=env | {"CONDA_PREFIX": cuda12})["root"] == str(installer)


@pytest.mark.parametrize(
    ("flag", "env"),
    [("--cuda=12", {}), ("--cuda=12.9", {"CUDA_VERSION": "13.0"}), ("--cuda", {"CUDA_VERSION": "12.9.1"})],
)
def test_a_version_narrows_the_candidates(xbuild, cuda12, cuda13, flag, env):
    found = detected_toolkit(xbuild, flag, env={"CUDA_HOME": cuda13, "CONDA_PREFIX": cuda12, **env})
    assert found["root"] == str(cuda12)
    assert found["origin"]["passed_over"][0] == {"path": str(cuda13), "why": "it is CUDA 13.0.88 (CUDA_HOME)"}


def test_no_toolkit_is_an_error_and_never_a_cpu_wheel(xbuild, copy_fixture, cuda13, tmp_path):
    project = copy_fixture("saxpy")
    error = xbuild("wheel", project, "--cuda=12.1", env={"CUDA_HOME": cuda13}, status=1).stderr
    assert "CUDA 12.1" in error and f"passed over {cuda13}" in error and "--fetch" in error
    assert "no cuda_runtime_api.h" in xbuild("wheel", project, f"--cuda={tmp_path}", "--fetch", status=1).stderr
    assert not list(project.glob("dist/*")) and not (xbuild.cache / "tools").exists()


def test_a_stale_cuda_home_is_passed_over_with_a_warning(xbuild, cuda12):
    result = xbuild("detect", "--cuda", env={"CUDA_HOME": "/no/cuda", "CONDA_PREFIX": cuda12})
    assert "CUDA_HOME is /no/cuda, which is ignored: it does not exist" in result.stderr


def test_wheels_without_nvcc_serve_only_a_project_without_kernels(
    xbuild, venv, cuda12, cuda13, make_project, copy_fixture
):
    root = venv.site_packages / "nvidia/cu13"
    for name in ("include", "lib"):
        toolchains.link_entries(cuda13 / name, root / name)
    options = {"env": {"VIRTUAL_ENV": venv.prefix, "PATH": f"{cuda12}/bin:{PATH}"}}
    assert f"{cuda12}/bin/nvcc" in xbuild("build", copy_fixture("saxpy"), "--dry-run", **options).stdout
    source = "#include <cuda_runtime_api.h>\nint version(void) { int v; cudaRuntimeGetVersion(&v); return v; }"
    project = project_using(make_project, ["cudart"], source, extra='[tool.xbuild.cuda]\nruntime = "shared"')
    venv.install(xbuild.wheel(project, "--cuda", **options))
    assert wheels.search_path(venv.site_packages / "demo/libdemo.so") == ["$ORIGIN/../nvidia/cu13/lib"]
    assert call(venv, "version") == 13000


def test_wheels_of_mixed_releases_are_refused_with_the_pin_that_mends_them(xbuild, cuda13, tmp_path):
    site = distribution(tmp_path / "site", "nvidia-nvvm", "13.5.79")
    for name in ("bin", "include", "lib"):
        toolchains.link_entries(cuda13 / name, site / "nvidia/cu13" / name)
    error = xbuild("detect", f"--cuda={site}/nvidia/cu13", status=1).stderr
    assert "nvidia-nvvm 13.5.79" in error and "cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==13.0.*" in error


def test_a_toolkit_after_a_blank_is_not_taken_for_the_project(xbuild, cuda13):
    for command, word in (("wheel", "12.9"), ("detect", cuda13)):
        assert f"write --cuda={word}:" in xbuild(command, "--cuda", word, status=2).stderr


def test_a_torch_of_another_cuda_names_both_and_a_toolkit_that_matches(xbuild, venv, make_project, cuda12, cuda13):
    version = "__version__ = '2.8.0+cu128'\ncuda: Optional[str] = '12.8'\n"
    files = {"torch/__init__.py": "raise SystemExit(1)", "torch/version.py": version, "torch/lib/libc10.so": "__cxx11"}
    distribution(venv.site_packages, "torch", "2.8.0", files)
    args = ("configure", project_using(make_project, ["torch"]), "--python", venv.python)
    env = {"CUDA_HOME": cuda13, "CONDA_PREFIX": cuda12}
    error = xbuild(*args, "--cuda", env=env, status=1).stderr
    assert f"{venv.site_packages}/torch was built with CUDA 12.8" in error
    assert f"{cuda13} (CUDA_HOME) is CUDA 13.0.88" in error and f"--cuda={cuda12}" in error
    assert "minor versions" in xbuild(*args, f"--cuda={cuda12}", env=env).stderr


def debian_slice():
    """The compiler of Debian 12's nvidia-cuda-toolkit, unpacked, with PyPI's files in place of its 1.5 GB of others."""
    packages = ["nvidia-cuda-toolkit", "g++-11", "gcc-11", "cpp-11", "libstdc++-11-dev", "libgcc-11-dev"]
    runtime = ["nvidia-cuda-runtime-cu11==11.8.89", "nvidia-cuda-nvcc-cu11==11.8.89"]

    def install(directory):
        apt, usr = directory / "apt", directory / "usr"
        source = "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian"
        projects.write_files(apt, {"list": f"{source} bookworm main non-free\n", "lists/partial/.keep": ""})
        settings = {"Etc::SourceList": "list", "Etc::SourceParts": "none", "State::Lists": "lists", "Cache": "."}
        apt_get = ["apt-get", *(f"-oDir::{name}={apt / value}" for name, value in settings.items())]
        run(*apt_get, "update")
        run(*apt_get, "download", *packages, cwd=apt)
        for archive in apt.glob("*.deb"):
            run("dpkg", "--extract", archive, directory)
        run(installs.uv(), "pip", "install", "--python", installs.BASE_PYTHON, "--target", apt / "wheels", *runtime)
        for name in ("cuda_runtime", "cuda_nvcc"):
            shutil.copytree(apt / "wheels/nvidia" / name / "include", usr / "include", dirs_exist_ok=True)
        shutil.copytree(apt / "wheels/nvidia/cuda_runtime/lib", usr / "lib/x86_64-linux-gnu", dirs_exist_ok=True)
        shutil.rmtree(apt)
        profile = usr / "lib/nvidia-cuda-toolkit/bin/nvcc.profile"
        profile.unlink()
        profile.write_text(
            f"NVVMIR_LIBRARY_DIR = $(_HERE_)/../libdevice\nPATH += $(_HERE_):{usr}/bin:\nINCLUDES += -I{usr}/include\n"
        )

    return installs.provide("debian-cuda", packages + runtime, install) / "usr"


@pytest.mark.heavy
def test_debians_toolkit_builds_with_the_older_gcc_that_the_error_names(xbuild, copy_fixture, venv):
    usr = debian_slice()
    env = {"PATH": f"{PATH}:{usr}/bin"}
    assert f"set CUDAHOSTCXX={usr}/bin/g++-11" in xbuild("detect", "--cuda", env=env, status=1).stderr
    env["CUDAHOSTCXX"] = usr / "bin/g++-11"
    for flag in ("--cuda", f"--cuda={usr}/lib/cuda"):
        found = detected_toolkit(xbuild, flag, env=env)
        assert (found["layout"], found["root"], found["version"]) == ("debian", str(usr), "11.8.89")
    project = copy_fixture("saxpy")
    assert 'runtime = "shared"' in xbuild("build", project, env=env, status=1).stderr
    projects.edit(project / "pyproject.toml", "[project]", '[tool.xbuild.cuda]\nruntime = "shared"\n[project]')
    wheel = xbuild.wheel(project, "--cuda-archs", "7.0", env=env)
    assert venv.install(wheel).run("import saxpy; print(saxpy._core.version)") == "1.0+cu118"
