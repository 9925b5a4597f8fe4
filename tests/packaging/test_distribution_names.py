"""One directory as several distributions: `dist-name`, and a second manifest."""

import zipfile

import pytest

from support.frontends import BUILD_SYSTEM
from support.projects import edit
from support.sdists import make_sdist, names, unpack

RENAMED = {
    "pyproject.toml": BUILD_SYSTEM
    + """
[project]
name = "demo"
version = "1.0"
optional-dependencies = { plot = ["six"], all = ["Demo[plot]"] }
[tool.xbuild]
features.fast = {}
if.fast.dist-name = "demo-{{ 'fast' }}"
template = [{ input = "name.in", output = "demo/name.py" }]
""",
    "name.in": "DIST = {{ project.dist_name | quote }}\n",
    "demo/__init__.py": "",
}
MODULE = """
    #include <Python.h>
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_core", WHO, -1};
    PyMODINIT_FUNC PyInit__core(void) { return PyModule_Create(&module); }
"""


def manifest(name):
    return f"""{BUILD_SYSTEM}[project]
name = "{name}"
version = "1.0"
[[tool.xbuild.extension]]
name = "{name}._core"
sources = ["core.c"]
defines = {{ WHO = "{{{{ project.name | quote }}}}" }}
"""


TWO = {
    "pyproject.toml": manifest("demo"),
    "plugin.toml": manifest("plugin"),
    "demo/__init__.py": "",
    "plugin/__init__.py": "",
    "core.c": MODULE,
}
SECOND = "--manifest=plugin.toml"
ASK_BOTH = "import demo._core as a, plugin._core as b; print(a.__doc__, b.__doc__)"


def test_a_variant_is_a_distribution_of_its_own(xbuild, make_project, venv):
    project = make_project(RENAMED)
    wheel = xbuild.wheel(project, "--feature=fast")
    assert wheel.name.startswith("demo_fast-1.0-")
    metadata = zipfile.ZipFile(wheel).read("demo_fast-1.0.dist-info/METADATA").decode()
    assert "Requires-Dist: demo-fast[plot]" in metadata
    code = "import demo.name, importlib.metadata as m; print(demo.name.DIST, m.version(demo.name.DIST))"
    assert venv.install(wheel).run(code) == "demo-fast 1.0"

    assert xbuild.wheel(project).name.startswith("demo-1.0-")
    assert xbuild.wheel(project, "--feature=fast", "--no-dist-name").name.startswith("demo-1.0-")
    assert xbuild.wheel(project, "--dist-name=other").name.startswith("other-1.0-")
    (project / wheel.name).write_bytes(wheel.read_bytes())
    sdist = make_sdist(xbuild, project)
    assert sdist.name == "demo-1.0.tar.gz" and not [name for name in names(sdist) if name.endswith(".whl")]

    assert "--dist-name" in xbuild("wheel", project, "--dist-name=a b", status=2).stderr
    edit(project / "pyproject.toml", "'fast'", "'no name'")
    assert "`demo-no name` is not a valid name" in xbuild("wheel", project, "--feature=fast", status=2).stderr


def test_wheels_of_a_grid_may_differ_in_name_alone(xbuild, make_project, cuda13):
    project = make_project(RENAMED)
    edit(project / "pyproject.toml", "if.fast.", 'version.local = ""\nif.cuda.')
    wheels = xbuild("wheel", project, "--cpu", f"--cuda={cuda13}").stdout.split()
    assert sorted(path.rpartition("/")[2].split("-")[:2] for path in wheels) == [["demo", "1.0"], ["demo_fast", "1.0"]]

    edit(project / "pyproject.toml", "version.local", 'prebuilt.index = "https://example.org"\nversion.local')
    assert "keep one of the two" in xbuild("sdist", project, status=2).stderr


def test_a_second_manifest_builds_beside_the_first(xbuild, make_project, venv, tmp_path):
    project = make_project(TWO | {"setup.py": "raise SystemExit('not for the plugin')"})
    first, second = xbuild.wheel(project), xbuild.wheel(project, SECOND)
    assert venv.install(first, second).run(ASK_BOTH) == "demo plugin"
    for flags in [[], [SECOND]]:
        assert {step["outcome"] for step in xbuild("build", project, *flags, "--json").json["steps"]} == {"fresh"}

    unpacked = unpack(make_sdist(xbuild, project, SECOND), tmp_path / "unpacked")
    assert xbuild.wheel(unpacked).read_bytes() == second.read_bytes()
    assert xbuild.wheel(unpacked, SECOND).read_bytes() == second.read_bytes()


def test_both_manifests_can_be_installed_as_editable(xbuild, make_project, venv):
    project = make_project(TWO)
    venv.install(xbuild.wheel(project, "--editable"), xbuild.wheel(project, "--editable", SECOND))
    edit(project / "core.c", "WHO", 'WHO "!"')
    assert "pyproject.toml is refreshed only" in xbuild("build", project, SECOND).stderr
    assert venv.run(ASK_BOTH) == "demo plugin!"


def test_an_editable_install_adds_modules_to_the_other_ones_package(xbuild, make_project, venv):
    addition = manifest("plugin").replace('"plugin._core"', '"demo.more._core"') + "[tool.xbuild]\npackages = []\n"
    project = make_project(TWO | {"plugin.toml": addition})
    venv.install(xbuild.wheel(project, "--editable"), xbuild.wheel(project, "--editable", SECOND))
    assert venv.run(ASK_BOTH.replace("plugin.", "demo.more.")) == "demo plugin"


@pytest.mark.heavy
def test_frontends_pass_both_settings_on(frontends, make_project, venv):
    project = make_project(RENAMED | {"plugin.toml": TWO["plugin.toml"], "plugin/__init__.py": "", "core.c": MODULE})
    frontends.pip(venv, project, "-C", "manifest=plugin.toml")
    frontends.uv_pip(venv, project, "-C", "feature=fast")
    assert venv.run("import demo.name, plugin._core as b; print(demo.name.DIST, b.__doc__)") == "demo plugin"
    assert frontends.build(project, "-C", "feature=fast", "-C", "dist-name=auto").name.startswith("demo_fast-")


def test_a_second_manifest_that_cannot_serve_is_refused(xbuild, make_project):
    meson = '[build-system]\nrequires = ["meson-python"]\nbuild-backend = "mesonpy"\n'
    project = make_project(TWO | {"meson.toml": meson, "bare.toml": manifest("plugin").removeprefix(BUILD_SYSTEM)})
    for command, name, message in [
        ("wheel", "absent.toml", "there is no absent.toml"),
        ("wheel", "../plugin.toml", "takes a file name"),
        ("wheel", "meson.toml", "reads only pyproject.toml"),
        ("sdist", "bare.toml", "bare.toml has no [build-system]"),
    ]:
        assert message in xbuild(command, project, f"--manifest={name}", status=2).stderr
