"""An extension ships with its own package, where Python finds both."""

import pytest

from support import calc, wheels
from support.sdists import make_sdist, names


@pytest.fixture
def project_with(make_project):
    def make(name, extension, python_files, keys=""):
        manifest = f'[project]\nname = "{name}"\nversion = "1"\n[tool.xbuild]\n{keys}\n'
        manifest += f'[[tool.xbuild.extension]]\nname = "{extension}"\nsources = ["m.c"]\n'
        source = calc.MODULE.replace("PyInit__core", f"PyInit_{extension.rpartition('.')[2]}")
        source += "int left(void) { return 40; }\nint right(void) { return 2; }\n"
        code = f"from {extension} import answer\n"
        return make_project({"pyproject.toml": manifest, "m.c": source} | dict.fromkeys(python_files, code))

    return make


@pytest.mark.parametrize(
    ("name", "extension", "file", "module"),
    [
        ("myns.mypkg", "myns.mypkg._core", "src/myns/mypkg/__init__.py", "myns.mypkg"),
        ("python-foo", "foo._core", "src/foo/__init__.py", "foo"),
        ("python-foo", "_core", "src/foo/__init__.py", "foo"),
        ("other", "_foo", "foo/__init__.py", "foo"),
        ("other", "foo.bar._core", "python/foo/bar/api.py", "foo.bar.api"),
    ],
)
def test_the_extensions_package_is_found(xbuild, project_with, venv, name, extension, file, module):
    project = project_with(name, extension, [file, "tests/__init__.py"])
    wheel = xbuild.wheel(project)
    assert venv.install(wheel).run(f"from {module} import answer; print(answer())") == "42"
    assert len(wheels.payload(wheel)) == 2
    (project / ".gitignore").write_text("*.py\n")
    assert file in names(make_sdist(xbuild, project))


@pytest.mark.parametrize(("listed", "remedy"), [("src/acme/one", "src/acme"), ("src", "src/acme")])
def test_an_extension_is_not_parted_from_its_package(xbuild, project_with, venv, listed, remedy):
    files = ["src/acme/__init__.py", "src/acme/one/__init__.py"]
    project = project_with("acme-one", "acme.one._core", files, f'packages = ["{listed}"]')
    assert f'"{remedy}"' in xbuild("wheel", project, status=2).stderr
    project = project_with("acme-one", "acme.one._core", files, f'packages = ["{remedy}"]')
    assert venv.install(xbuild.wheel(project)).run("import acme.one; print(acme.one.answer())") == "42"


@pytest.mark.parametrize(
    ("extension", "file", "message"),
    [
        ("demo", "src/demo/__init__.py", "has the name of a package"),
        ("demo.sub", "demo/sub/__init__.py", "has the name of a package"),
        ("demo._core", "demo.py", "not a package"),
    ],
)
def test_an_extension_that_python_would_not_reach_is_refused(xbuild, project_with, extension, file, message):
    errors = xbuild("wheel", project_with("demo", extension, [file]), status=2).stderr
    assert message in errors and file in errors


def test_an_extension_may_stand_in_for_a_module_with_a_warning(xbuild, project_with, venv):
    result = xbuild("wheel", project_with("demo", "demo.fast", ["demo/__init__.py", "demo/fast.py"]))
    assert "hides demo/fast.py" in result.stderr
    assert venv.install(xbuild.cwd / result.lines[0]).run("import demo; print(demo.answer())") == "42"


def test_an_extension_may_go_in_a_directory_that_is_named_like_a_subpackage(xbuild, project_with, venv):
    project = project_with("demo", "native._core", ["demo/__init__.py", "demo/native/__init__.py"])
    assert venv.install(xbuild.wheel(project)).run("import demo.native; print(demo.answer())") == "42"


def test_a_swig_extension_may_have_the_name_of_its_package(xbuild, make_project, venv):
    manifest = (
        '[project]\nname = "demo"\nversion = "1"\n[[tool.xbuild.extension]]\nname = "demo"\nsources = ["demo.i"]\n'
    )
    interface = "%module demo\n%inline %{ int answer(void) { return 42; } %}"
    project = make_project({"pyproject.toml": manifest, "demo.i": interface, "demo/__init__.py": "from _demo import *"})
    assert venv.install(xbuild.wheel(project)).run("import demo; print(demo.answer())") == "42"
