"""A project's metadata, from the manifest and the files that it names to the wheel and to templates."""

import json

import pytest
from packaging.licenses import canonicalize_license_expression
from packaging.metadata import Metadata
from packaging.requirements import Requirement

from support import installs, wheels
from support.commands import run
from support.projects import DEMO_FILES, DEMO_MANIFEST, commit_all, edit, git

MANIFEST = """
    [project]
    name = "My.Demo"
    description = "Ünïcode, and {{ braces }}"
    readme = "README.md"
    requires-python = ">=3.8"
    license = "mit or apache-2.0"
    license-files = ["licenses/*"]
    authors = [{ name = "Demo, Inc.", email = "demo@example.org" }, { name = "Équipe" }]
    maintainers = [{ email = "team@example.org" }]
    keywords = ["a b", "c"]
    classifiers = ["Programming Language :: C"]
    dependencies = ["packaging"]
    optional-dependencies = { Dev_Tools = ["pytest; os_name == 'posix' or os_name == 'nt'"] }
    urls = { Source = "https://example.org/demo" }
    scripts = { my-demo = "my_demo:main" }
    entry-points."demo.plugins" = { first = "my_demo" }
    import-names = ["my_demo"]
    dynamic = ["version", "dependencies"]

    [tool.xbuild.version]
    file = "version.txt"

    [tool.xbuild.metadata]
    dependencies-file = "requirements.txt"

    [[tool.xbuild.template]]
    input = "about.py.in"
    output = "my_demo/about.py"
"""
FULL = {
    "pyproject.toml": MANIFEST,
    "README.md": "# Démo 名\n\nName: not a header\n",
    "version.txt": "# The release\n1.4.0\n",
    "requirements.txt": "# pinned\nsix==1.16.0 \\\n    --hash=sha256:00  # é\n-r more.txt\n",
    "more.txt": "tomli; python_version < '3.11'\n",
    "licenses/MIT.txt": "MIT\n",
    "about.py.in": "# é\nVERSION = {{ project.version | quote }}\nNOTE = {{ env.NOTE | default('') | quote }}\n",
    "src/my_demo/__init__.py": "def main():\n    print('ran')\n",
}


def test_every_field_reaches_metadata_that_twine_and_packaging_accept(xbuild, make_project, venv):
    wheel = xbuild.wheel(make_project(FULL))
    assert wheel.name == "my_demo-1.4.0-py3-none-any.whl"
    run(installs.tool("twine"), "check", "--strict", wheel)
    metadata = Metadata.from_email(wheels.read(wheel, "my_demo-1.4.0.dist-info/METADATA"), validate=True)
    assert (metadata.name, metadata.summary) == ("My.Demo", "Ünïcode, and {{ braces }}")
    assert metadata.description == FULL["README.md"]
    assert (metadata.license_expression, metadata.license_files) == ("MIT OR Apache-2.0", ["licenses/MIT.txt"])
    assert (metadata.author, metadata.author_email) == ("Équipe", '"Demo, Inc." <demo@example.org>')
    assert (metadata.keywords, metadata.import_names) == (["a b", "c"], ["my_demo"])
    assert [str(requirement) for requirement in metadata.requires_dist] == [
        "packaging",
        "six==1.16.0",
        'tomli; python_version < "3.11"',
        'pytest; (os_name == "posix" or os_name == "nt") and extra == "dev-tools"',
    ]
    assert wheels.read(wheel, "my_demo-1.4.0.dist-info/licenses/licenses/MIT.txt") == b"MIT\n"
    venv.install("--no-deps", wheel)
    assert run(venv.bin / "my-demo").stdout == "ran\n"
    plugins = "import importlib.metadata as m; print(*m.entry_points(group='demo.plugins').names)"
    assert venv.run(plugins) == "first"


def test_files_saved_on_windows_give_the_same_wheel(xbuild, make_project):
    clean, saved = make_project(FULL, "clean"), make_project(FULL, "my [files] é")
    for name in ["pyproject.toml", "README.md", "version.txt", "requirements.txt", "more.txt", "about.py.in"]:
        (saved / name).write_bytes(b"\xef\xbb\xbf" + (saved / name).read_bytes().replace(b"\n", b"\r\n"))
    assert xbuild.wheel(saved).read_bytes() == xbuild.wheel(clean).read_bytes()


@pytest.mark.parametrize("name", ["pyproject.toml", "README.md", "version.txt", "more.txt", "about.py.in"])
def test_a_file_in_another_encoding_is_named(xbuild, make_project, name):
    project = make_project(FULL)
    (project / name).write_bytes((project / name).read_text().encode("utf-16"))
    assert f"{name} is not UTF-8" in xbuild("wheel", project, status=2).stderr
    assert not list(project.glob("dist/*"))


def test_quoted_text_survives_both_c_and_python(xbuild, make_project, venv):
    note = 'a "b" \\ ??/ /* é 名\n#error\t\x01 {{ x }} \\'
    header = """
    [[tool.xbuild.header]]
    path = "note.h"
    defines = { NOTE = "{{ env.NOTE | quote }}", AFTER = 7 }

    [[tool.xbuild.executable]]
    name = "note"
    sources = ["note.c"]
    std = "c99"
    """
    program = '#include <stdio.h>\n#include "note.h"\nint main(void) { printf("%s%d", NOTE, AFTER); }\n'
    project = make_project(FULL | {"pyproject.toml": MANIFEST + header, "note.c": program})
    venv.install("--no-deps", xbuild.wheel(project, env={"NOTE": note}))
    assert run(venv.site_packages / "my_demo/note").stdout == note + "7"
    assert venv.run("from my_demo.about import NOTE; print(NOTE)") == note


def test_the_version_follows_git_and_an_sdist_remembers_it(xbuild, make_project, tmp_path):
    project = make_project(FULL | {"about.py.in": "{{ project.git_hash }}"})
    edit(project / "pyproject.toml", 'file = "version.txt"', "git = true")
    assert "not a git checkout" in xbuild("wheel", project, status=2).stderr
    git(project, "init")
    assert "no source gives the version" in xbuild("wheel", project, status=2).stderr
    commit_all(project)
    git(project, "tag", "nightly")
    assert "git fetch --tags" in xbuild("wheel", project, status=2).stderr
    git(project, "tag", "v2.1")
    assert xbuild.wheel(project).name.startswith("my_demo-2.1-")

    git(project, "commit", "--allow-empty", "--message=More")
    commit = git(project, "rev-parse", "HEAD")
    wheel = xbuild.wheel(project)
    assert wheel.name.startswith(f"my_demo-2.1.1.dev1+g{commit[:9]}-")
    assert wheels.read(wheel, "my_demo/about.py").decode() == commit
    run("tar", "xf", *xbuild("sdist", project).lines, cwd=tmp_path)
    (unpacked,) = tmp_path.glob("my_demo-*")
    assert xbuild.wheel(unpacked).read_bytes() == wheel.read_bytes()

    edit(project / "README.md", "Démo", "Demo")
    assert ".dirty-" in xbuild.wheel(project).name


def test_a_no_break_space_in_a_requirement_is_named(xbuild, make_project):
    project = make_project(DEMO_FILES | {"pyproject.toml": f'{DEMO_MANIFEST}dependencies = ["numpy\u00a0>=1"]\n'})
    assert "U+00A0" in xbuild("wheel", project, status=2).stderr


def test_old_and_rare_requirements_are_taken_as_packaging_takes_them(xbuild, make_project):
    variables = ["os.name", "sys.platform", "platform.version", "platform.machine", "python_implementation"]
    written = [f"a; {name} == 'x'" for name in [*variables, "platform.python_implementation"]]
    written += ["a===foo", "b (>=1, === 1.0-custom_build) ; os.name == 'posix'", "c===1.0"]
    manifest = f"{DEMO_MANIFEST}dependencies = {json.dumps(written)}"
    wheel = xbuild.wheel(make_project(DEMO_FILES | {"pyproject.toml": manifest}))
    metadata = Metadata.from_email(wheels.read(wheel, "demo-1.dist-info/METADATA"), validate=True)
    assert metadata.requires_dist == [Requirement(text) for text in written]


@pytest.mark.parametrize("written", ["licenseref-x", "mit OR (LICENSEREF-My.Own-1 with llvm-exception)", "gpl-2.0+"])
def test_a_licence_is_spelled_as_packaging_spells_it(xbuild, make_project, written):
    wheel = xbuild.wheel(make_project(DEMO_FILES | {"pyproject.toml": f'{DEMO_MANIFEST}license = "{written}"'}))
    assert wheels.metadata(wheel)["License-Expression"] == canonicalize_license_expression(written)


@pytest.mark.parametrize("entry", [r'"a\u2028b" = "demo"', r'a = "demo\u2029:main"', r'"a\u0085b" = "demo"'])
def test_an_entry_point_that_python_would_read_as_two_lines_is_refused(xbuild, make_project, entry):
    manifest = f"{DEMO_MANIFEST}[project.entry-points.plugins]\n{entry}"
    assert "is not a valid" in xbuild("wheel", make_project(DEMO_FILES | {"pyproject.toml": manifest}), status=2).stderr
