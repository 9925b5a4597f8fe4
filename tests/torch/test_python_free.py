"""`python-free`: sources under torch's headers that all Pythons share."""

import json
import re
import shutil

import pytest

from support import backends, frameworks, installs
from support.builds import UNOPTIMISED, steps_run
from support.commands import run
from support.projects import DEMO_MANIFEST, edit
from support.sdists import make_sdist, unpack
from support.small_torch import KERNEL, project_files

KEY = "`python-free`"
LISTED = 'torch.python-free = ["src/*", "!src/module.cc"]'
INCLUDE = "#include <torch/extension.h>\n"
# With only C's `abs`, which takes an int, this would give 99.
HELPER = 'extern "C" int helper(void) { return 99 + 2 * abs(-0.5) + 0 * c10::minor() * sizeof(__FILE__); }\n'


def files(settings=LISTED, helper=INCLUDE + HELPER):
    return project_files(settings) | {"src/helper.cc": helper}


def outcomes(result, label):
    return sorted(step["outcome"] for step in result.json["steps"] if step["label"] == label)


@pytest.fixture
def one_python(torch_venv):
    return f"--python={torch_venv('7.11').python}"


@pytest.fixture
def two_pythons(one_python, torch_venv):
    """Flags for two Pythons, each with its own copy of one torch."""
    return [one_python, f"--python={torch_venv('7.11', installs.python('3.13')).python}"]


def test_pythons_share_listed_sources(xbuild, make_project, two_pythons, answer, cuda13):
    project = make_project(files() | {"src/kernel.cu": f"#include <torch/torch.h>\n{KERNEL}"})
    flags = [f"--cuda={cuda13}", "--cuda-archs=8.0"]
    result = xbuild("wheel", project, *two_pythons, *flags, "--json")
    assert outcomes(result, "src/helper.cc") == outcomes(result, "src/kernel.cu") == ["cached", "ran"]
    assert outcomes(result, "src/module.cc") == ["ran", "ran"]
    assert "python-free" not in result.stderr
    first, second = (project / it["path"] for it in result.json["wheels"])
    assert [answer(first, "7.11"), answer(second, "7.11", installs.python("3.13"))] == [111, 111]

    for wheel, python in zip([first, second], two_pythons, strict=True):
        shared = wheel.read_bytes()
        assert xbuild.wheel(project, python, *flags, "--no-cache").read_bytes() == shared


def test_line_tables_name_the_headers_of_the_wheels_own_torch(xbuild, make_project, torch_venv, make_venv, cuda13):
    kernel = '#include <torch/device.h>\n#line 1 "absent.in"\n__global__ void square_it(int *x) { *x = square(*x); }\n'
    project = make_project(project_files("") | {"src/kernel.cu": kernel})
    env = {"NVCC_APPEND_FLAGS": "-lineinfo -Xfatbin -compress-all"}
    for venv in [make_venv(), make_venv()]:
        shutil.copytree(torch_venv("7.11").site_packages, venv.site_packages, dirs_exist_ok=True)
        header = venv.site_packages / "torch/include/torch/device.h"
        header.write_text("__device__ inline int square(int x) { return x * x; }\n")
        flags = [f"--python={venv.python}", f"--cuda={cuda13}", "--cuda-archs=8.0"]
        assert "src/kernel.cu" in steps_run(xbuild, project, *flags, env=env)


def test_sharing_does_not_depend_on_which_site_directory_has_torch(xbuild, make_project, torch_venv, make_venv):
    first, other = torch_venv("7.11"), make_venv(installs.python("3.13"))
    (other.site_packages / "torch.pth").write_text(str(torch_venv("7.11").site_packages))
    project = make_project(files())
    assert "src/helper.cc" in steps_run(xbuild, project, "--python", first.python)
    assert outcomes(xbuild("build", project, "--python", other.python, "--json"), "src/helper.cc") == ["cached"]


def test_a_torch_with_other_headers_shares_nothing(xbuild, make_project, one_python, torch_venv):
    other = torch_venv("7.12", installs.python("3.13")).python
    result = xbuild("build", make_project(files()), one_python, "--python", other, "--json")
    assert outcomes(result, "src/helper.cc") == ["ran", "ran"]


USES_OF_PYTHON = {
    "module": f"{INCLUDE}PYBIND11_MODULE(other, m) {{}}",
    "namespace": f"{INCLUDE}void take(py::object);",
    "object": f"{INCLUDE}PyObject *none() {{ return Py_None; }}",
    "header": "#include <Python.h>",
    "header if present": "#if __has_include(<Python.h>)\n#include <Python.h>\n#endif",
    "part of the header": "#include <patchlevel.h>",
    "pybind11": "#include <pybind11/pybind11.h>",
    "version": f"{INCLUDE}#if PY_VERSION_HEX >= 0x030c0000\nint is_new;\n#endif",
    "configuration": f"{INCLUDE}#if SIZEOF_VOID_P == 8\nint is_wide;\n#endif",
    "system": f"{INCLUDE}#ifdef HAVE_UNISTD_H\nint has_it;\n#endif",
    "threads": f"{INCLUDE}#ifdef Py_BEGIN_ALLOW_THREADS\nint has_threads;\n#endif",
    "free threading": f"{INCLUDE}#ifdef Py_GIL_DISABLED\nint has_no_gil;\n#endif",
}


def test_a_listed_source_that_uses_python_fails_with_a_hint(xbuild, make_project, one_python):
    for name, code in USES_OF_PYTHON.items():
        project = make_project(files(helper=f"{code}\n"), name)
        error = xbuild("build", project, one_python, status=1).stderr
        assert KEY in error and re.search(r'hint: .*"!src/helper.cc"', error), name
        edit(project / "pyproject.toml", '"!src/module.cc"', '"!src/module.cc", "!src/helper.cc"')
        xbuild("build", project, one_python)


@pytest.mark.parametrize("use", ["module", "version", "system"])
def test_so_does_a_kernel(xbuild, make_project, one_python, cuda13, use):
    project = make_project(files() | {"src/kernel.cu": f"{USES_OF_PYTHON[use]}\n{KERNEL}"})
    error = xbuild("build", project, one_python, f"--cuda={cuda13}", "--cuda-archs=8.0", status=1).stderr
    assert KEY in error and re.search(r'hint: .*"!src/kernel.cu"', error)


def test_a_macro_of_pyconfig_may_be_tested_once_the_project_settles_it(xbuild, make_project, one_python, answer):
    header = "#ifdef HAVE_FORK\n#define ANSWER 100\n#else\n#define ANSWER 0\n#endif\n"
    helper = f'{INCLUDE}#include "../../answer.h"\nextern "C" int helper(void) {{ return ANSWER; }}\n'
    project = make_project(files(helper=helper))
    (project.parent / "answer.h").write_text(header)
    for _ in range(2):
        assert "answer.h tests HAVE_FORK" in xbuild("wheel", project, one_python, status=1).stderr

    edit(project / "src/helper.cc", INCLUDE, f"{INCLUDE}#define HAVE_FORK 1\n")
    assert answer(xbuild.wheel(project, one_python), "7.11") == 111
    edit(project / "src/helper.cc", "#define HAVE_FORK 1\n", "")
    edit(project / "pyproject.toml", 'uses = ["torch"]', 'uses = ["torch"]\ndefines = { HAVE_FORK = true }')
    assert answer(xbuild.wheel(project, one_python), "7.11") == 111


def test_an_object_from_before_the_key_is_not_kept(xbuild, make_project, one_python):
    project = make_project(files("# here", USES_OF_PYTHON["object"]))
    xbuild("build", project, one_python)
    edit(project / "pyproject.toml", "# here", LISTED)
    assert KEY in xbuild("build", project, one_python, status=1).stderr


def test_the_failure_of_another_source_has_no_such_hint(xbuild, make_project, one_python):
    project = make_project(files() | {"src/module.cc": "nonsense"})
    assert KEY not in xbuild("build", project, one_python, status=1).stderr


def test_nor_has_a_failure_that_is_not_about_python(xbuild, make_project, one_python):
    project = make_project(files(helper=f"{INCLUDE}int x = ;\n"))
    assert KEY not in xbuild("build", project, one_python, status=1).stderr


def test_listed_sources_have_precompiled_headers_of_their_own(xbuild, make_project, one_python):
    free = {f"src/free{n}.cc": f"{INCLUDE}int free{n}() {{ return c10::minor(); }}\n" for n in range(3)}
    bound = {f"src/bound{n}.cc": f"{INCLUDE}PyObject *bound{n}() {{ return Py_None; }}\n" for n in range(3)}
    project = make_project(
        files('torch.python-free = ["src/free*"]', f"#include <cmath>\n{INCLUDE}{HELPER}") | free | bound
    )
    edit(project / "pyproject.toml", 'uses = ["torch"]', 'uses = ["torch"]\nprecompile = true')
    result = xbuild("build", project, one_python, "--json")
    assert outcomes(result, "<torch/extension.h>") == ["ran", "ran"]
    assert "without its precompiled" not in result.stderr

    (project / "src/free0.cc").write_text(USES_OF_PYTHON["version"])
    assert KEY in xbuild("build", project, one_python, status=1).stderr


def test_editors_see_what_the_compiler_sees(xbuild, make_project, one_python, cuda13):
    project = make_project(files() | {"src/kernel.cu": INCLUDE + KERNEL})
    xbuild("configure", project, one_python, f"--cuda={cuda13}")
    has_python = {}
    for entry in json.loads((project / "build/xbuild/compile_commands.json").read_text()):
        search = [word for word in entry["arguments"] if word.startswith("-I")]
        headers = run("c++", "-xc++", "-M", *search, entry["file"], cwd=entry["directory"]).stdout
        has_python[entry["file"].rpartition("/")[2]] = "pyconfig.h" in headers
    assert has_python == {"helper.cc": False, "kernel.cu": False, "module.cc": True}


def test_a_grid_says_what_the_key_would_save(xbuild, make_project, two_pythons):
    more = {
        "src/helper.cc": f"// For PyTorch, with no py::object.\n{INCLUDE}{HELPER}",
        "src/indirect.cc": '#include "uses_python.h"\n',
        "src/uses_python.h": USES_OF_PYTHON["object"],
        "src/configured.cc": f"{INCLUDE}#ifdef HAVE_UNISTD_H\nint has_it;\n#endif\n",
        "src/plain.cc": "int plain;\n",
    }
    project = make_project(files("") | more)
    said = xbuild("build", project, *two_pythons).stderr
    assert len(re.findall(r"src/helper.cc was compiled for each Python .* cost \d+\.\d s", said)) == 1
    (setting,) = re.findall(r"`(python-free = .*)` in \[tool.xbuild.torch\]", said)
    assert setting == 'python-free = ["src/helper.cc"]'
    assert "python-free" not in xbuild("build", project, *two_pythons).stderr

    edit(project / "pyproject.toml", "[[tool", f"torch.{setting}\n[[tool")
    result = xbuild("build", project, *two_pythons, "--json")
    assert outcomes(result, "src/helper.cc") == ["cached", "ran"]
    assert "python-free" not in result.stderr


def test_one_more_python_draws_that_note_for_a_kernel(xbuild, make_project, two_pythons, cuda13):
    project = make_project(files('torch.python-free = ["src/helper.cc"]') | {"src/kernel.cu": INCLUDE + KERNEL})
    flags = [f"--cuda={cuda13}", "--cuda-archs=8.0"]
    assert "python-free" not in xbuild("build", project, two_pythons[0], *flags).stderr
    assert f'add "src/kernel.cu" to {KEY}' in xbuild("build", project, *two_pythons, *flags).stderr


def generating(settings, name, when="true"):
    """A project with one more source, which a command generates."""
    project = files(settings) | {"made.in": INCLUDE}
    project["pyproject.toml"] += f"""
        if.{when}.sources = ["{{{{ dirs.generated }}}}/{name}"]
        [[tool.xbuild.command]]
        when = "{when}"
        run = ["cp", "made.in", "{{{{ dirs.generated }}}}/{name}"]
        outputs = ["{{{{ dirs.generated }}}}/{name}"]
    """
    return project


@pytest.mark.heavy
def test_the_note_names_a_generated_source_for_all_variants(xbuild, make_project, two_pythons):
    said = xbuild("build", make_project(generating(LISTED, "made.cc")), *two_pythons).stderr
    assert f'add "{{{{ dirs.generated }}}}/made.cc" to {KEY}' in said


@pytest.mark.parametrize("pattern", ["{{ dirs.generated }}/made.cu", "{{ dirs.build }}/**/*.cu", "**/*.cu"])
def test_the_key_may_name_what_another_variant_generates(xbuild, make_project, one_python, pattern):
    project = make_project(generating(f'torch.python-free = ["{pattern}"]', "made.cu", "cuda"))
    assert xbuild("configure", project, one_python, "--cpu", "--json").json["failures"] == []


def test_a_grid_of_torches_for_one_python_has_no_such_note(xbuild, make_project):
    result = xbuild("build", make_project(files("")), "--torch=7.10", "--torch=7.11", "--fetch", "--json")
    assert outcomes(result, "src/helper.cc") == ["ran", "ran"]
    assert "python-free" not in result.stderr


def test_the_key_may_name_sources_of_other_variants_and_holds_in_the_sdist(xbuild, make_project, two_pythons, tmp_path):
    settings = 'features.extra = {}\ntorch.python-free = ["src/*.cu"]\ntorch.if."not extra".python-free = ["src/h*"]'
    project = make_project(files(settings) | {"src/kernel.cu": KERNEL})
    unpacked = unpack(make_sdist(xbuild, project), tmp_path / "unpacked")
    assert outcomes(xbuild("build", unpacked, *two_pythons, "--cpu", "--json"), "src/helper.cc") == ["cached", "ran"]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("src/*.cpp", f"`src/*.cpp` in {KEY} matches no source"),
        ("other/*.cu", f"`other/*.cu` in {KEY} matches no source"),
        ("src/*.h", f"`src/*.h` in {KEY} matches no source"),
        ("src/*.pyx", f"{KEY} selects src/wrapper.pyx"),
    ],
)
def test_a_pattern_must_select_sources_that_can_do_without_python(xbuild, make_project, one_python, pattern, message):
    more = {"other/kernel.cu": KERNEL, "src/a.h": "", "src/wrapper.pyx": ""}
    project = make_project(files(f'torch.python-free = ["{pattern}"]') | more)
    assert message in xbuild("configure", project, one_python, status=2).stderr


def test_the_key_needs_torch_and_a_manifest(xbuild, make_project):
    key = '[tool.xbuild.torch]\npython-free = ["a.cc"]\n'
    extension = '[[tool.xbuild.extension]]\nname = "demo"\nsources = ["a.cc"]\n'
    project = make_project({"pyproject.toml": DEMO_MANIFEST + key + extension, "a.cc": ""})
    assert f"{KEY} is about torch's headers" in xbuild("configure", project, status=2).stderr

    project = make_project({"pyproject.toml": key, "setup.py": backends.setup_script(), "a.cc": ""}, "own")
    error = xbuild("configure", project, "--python", backends.python(), status=2).stderr
    assert f"{KEY} is for sources that xbuild compiles, and setuptools builds this project" in error


REAL = {
    "pyproject.toml": f"""{DEMO_MANIFEST}dependencies = ["torch==2.11.*"]
[tool.xbuild.torch]
python-free = ["csrc/*.cu"]
[[tool.xbuild.extension]]
name = "demo._C"
sources = ["csrc/*"]
uses = ["torch"]
nvccflags = ["-O0"]
""",
    "demo/__init__.py": "import torch\nfrom . import _C\ntwice = torch.ops.demo.twice\n",
    "csrc/module.c": """
        #include <Python.h>
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C", NULL, -1};
        PyMODINIT_FUNC PyInit__C(void) { return PyModule_Create(&module); }
    """,
    "csrc/twice.cu": """
        #include <torch/extension.h>
        #include <ATen/cuda/CUDAContext.h>

        template <class T> __global__ void double_each(T *x) { x[blockIdx.x] *= 2; }

        static torch::Tensor twice(torch::Tensor x) {
            torch::Tensor result = x.contiguous().clone();
            if (!x.is_cuda()) return result.mul_(abs(-2.5)).div_(1.25);
            AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "twice", [&] {
                double_each<<<x.numel(), 1, 0, at::cuda::getCurrentCUDAStream()>>>(result.data_ptr<scalar_t>());
            });
            return result;
        }
        TORCH_LIBRARY(demo, library) { library.def("twice", &twice); }
    """,
}


@pytest.mark.heavy
def test_two_pythons_share_a_kernel_under_real_torch(xbuild, make_project, make_venv, cuda13):
    project, pythons = make_project(REAL), [frameworks.torch(), frameworks.torch_in_another_python()]
    flags = [*(f"--python={python}" for python in pythons), f"--cuda={cuda13}", "--cuda-archs=8.0"]
    result = xbuild("wheel", project, *flags, "--json", env=UNOPTIMISED, timeout=3600)
    assert outcomes(result, "csrc/twice.cu") == ["cached", "ran"]
    for wheel, python in zip(result.json["wheels"], pythons, strict=True):
        venv = frameworks.link_packages(python, make_venv(python).install("--no-deps", wheel["path"]))
        assert venv.run("import demo, torch; print(demo.twice(torch.arange(3.)).tolist())") == "[0.0, 2.0, 4.0]"

    edit(project / "csrc/twice.cu", "TORCH_LIBRARY(demo", "PYBIND11_MODULE(demo")
    assert KEY in xbuild("build", project, *flags, env=UNOPTIMISED, status=1).stderr
