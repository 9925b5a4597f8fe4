"""The warning for a wheel that is built with CUDA and has no use for it."""

import pytest

from support.toolchains import project_using

WARNING = "no binary of the wheel holds GPU code or needs CUDA"
CALLS_RUNTIME = "#include <cuda_runtime_api.h>\nint ask(void) { int count; return cudaGetDeviceCount(&count); }"
OPENS_DRIVER = '#include <dlfcn.h>\nvoid *ask(void) { return dlopen("libcuda.so.1", RTLD_NOW); }'


@pytest.mark.parametrize(
    ("uses", "source", "extra", "warns"),
    [
        ([], "int unused;", "", True),
        (["cudart"], "int unused;", "", True),
        (["cudart"], CALLS_RUNTIME, "", False),
        (["cudart"], CALLS_RUNTIME, '[tool.xbuild.cuda]\nruntime = "shared"', False),
        ([], OPENS_DRIVER, "", False),
    ],
    ids=["nothing", "static runtime not called", "static runtime", "shared runtime", "dlopen"],
)
def test_cuda_that_nothing_uses_draws_one_warning(module_xbuild, make_project, cuda13, uses, source, extra, warns):
    project = project_using(make_project, uses, source, extra)
    for _ in ("built", "unchanged"):
        assert module_xbuild("wheel", project, f"--cuda={cuda13}").stderr.count(WARNING) == warns


def test_the_warning_follows_the_wheels_content(module_xbuild, make_project, cuda13):
    project = project_using(make_project, [], OPENS_DRIVER, '[tool.xbuild]\npackages = ["demo"]')
    assert WARNING not in module_xbuild("wheel", project, f"--cuda={cuda13}").stderr
    (project / "demo.c").write_text("int unused;")
    assert WARNING in module_xbuild("wheel", project, f"--cuda={cuda13}").stderr
    assert WARNING not in module_xbuild("wheel", project, "--cpu").stderr
    (project / "demo/kernel.ptx").write_text(".version 9.0")
    assert WARNING not in module_xbuild("wheel", project, f"--cuda={cuda13}").stderr
