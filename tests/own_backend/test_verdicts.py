"""A backend's wheel that is not what was asked for."""

import shutil

from support import wheels
from support.backends import setuptools_files

DOWNLOADS = """
    import urllib.request
    from setuptools.command.bdist_wheel import bdist_wheel

    class Download(bdist_wheel):
        def run(self):
            if os.environ.get("DEMO_FORCE_BUILD"):
                return super().run()
            os.makedirs(self.dist_dir, exist_ok=True)
            url = os.environ["WHEEL"]
            urllib.request.urlretrieve(url, os.path.join(self.dist_dir, os.path.basename(url)))
"""


def test_a_downloaded_wheel_is_refused_with_the_variable_to_set(xbuild, make_project, answer, tmp_path):
    project = make_project(setuptools_files(DOWNLOADS, keywords='version="1.0", cmdclass={"bdist_wheel": Download}'))
    built = xbuild.wheel(project, env={"DEMO_FORCE_BUILD": "1"})
    assert answer(built) == 42

    prebuilt = tmp_path / built.name
    shutil.move(built, prebuilt)
    error = xbuild("wheel", project, env={"WHEEL": prebuilt.as_uri()}, status=1).stderr
    assert "downloaded a wheel" in error
    assert "DEMO_FORCE_BUILD" in error
    assert not built.exists()


def test_an_optional_extension_that_fails_is_an_error(xbuild, make_project):
    project = make_project(setuptools_files(extension="optional=True") | {"src/value.c": "#error no\n"})
    for _ in range(2):
        error = xbuild("wheel", project, status=1).stderr
        assert "src/value.c failed to build, and the wheel has no native code" in error
    assert wheels.payload(xbuild.wheel(project, "--no-check")) == ["demo/__init__.py"]


def test_a_pure_wheel_from_native_sources_draws_a_warning(xbuild, make_project):
    script = """
        import os
        from setuptools import Extension, setup
        modules = [Extension("demo._core", ["src/module.c"])] if os.environ.get("DEMO_BUILD_EXT") else []
        setup(name="demo", version="1.0", packages=["demo"], ext_modules=modules)
    """
    result = xbuild("wheel", make_project(setuptools_files() | {"setup.py": script}), "--repair")
    assert result.lines[0].endswith("py3-none-any.whl")
    assert "no native code, though the project has src/module.c" in result.stderr
    assert "DEMO_BUILD_EXT" in result.stderr


def test_a_module_for_another_processor_is_refused(xbuild, make_project):
    script = 'os.environ.update(CC="aarch64-linux-gnu-gcc", LDSHARED="aarch64-linux-gnu-gcc -shared", CFLAGS="-O1")'
    source = "void *PyInit__core(void) { return 0; }"
    project = make_project(setuptools_files(script) | {"src/module.c": source})
    assert "aarch64" in xbuild("wheel", project, status=1).stderr.partition(", is for ")[2]


def test_a_module_in_a_wheel_that_claims_to_be_pure_gets_true_tags(xbuild, make_project, answer):
    script = """
        import os, sysconfig
        from setuptools import setup
        os.system(f"$CC -shared -fPIC -I{sysconfig.get_path('include')} src/*.c -o demo/_core.so")
        setup(name="demo", version="1.0", packages=["demo"], package_data={"demo": ["*.so"]})
    """
    wheel = xbuild.wheel(make_project(setuptools_files() | {"setup.py": script}))
    assert wheel.name == "demo-1.0-cp311-cp311-linux_x86_64.whl"
    assert wheels.metadata(wheel, "WHEEL")["Root-Is-Purelib"] == "false"
    assert answer(wheel) == 42
