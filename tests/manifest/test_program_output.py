"""`run()` and the other functions that ask about the machine, and the `auto` features that go by them."""

import os

from support import wheels
from support.builds import steps_run
from support.commands import clean_env, run
from support.projects import DEMO_FILES, DEMO_MANIFEST, edit, write_files
from support.sdists import make_sdist, names, unpack
from support.toolchains import call, script

LIBRARY = """
[[tool.xbuild.library]]
name = "demo"
sources = ["demo.c"]
"""


def on_path(directory):
    return {"PATH": f"{directory}{os.pathsep}{clean_env()['PATH']}"}


def test_pg_config_gives_directories_and_values(xbuild, make_project, venv):
    keys = """
include-dirs = ["{{ run('pg_config', '--includedir') }}"]
library-dirs = ["{{ run('pg_config', '--libdir') }}"]
libraries = ["pq"]
[[tool.xbuild.template]]
input = "built.py.in"
output = "demo/built.py"
"""
    files = {
        "pyproject.toml": DEMO_MANIFEST + LIBRARY + keys,
        "demo.c": "#include <libpq-fe.h>\nint major(void) { return PQlibVersion() / 10000; }",
        "built.py.in": "AGAINST = {{ run('pg_config', '--version') | quote }}",
    }
    venv.install(xbuild.wheel(make_project(DEMO_FILES | files)))
    version = run("pg_config", "--version").stdout.strip()
    assert venv.run("import demo.built; print(demo.built.AGAINST)") == version
    assert version.startswith(f"PostgreSQL {call(venv, 'major')}.")


def test_a_program_runs_once_for_each_build_and_a_new_answer_rebuilds(xbuild, make_project, tmp_path):
    flags = "cflags = [\"{{ run('tools/flags', '$HOME; x') | split }}\"]\n"
    manifest = DEMO_MANIFEST + LIBRARY + flags + LIBRARY.replace('"demo"', '"again"') + flags
    source = "#include <it.h>\nconst char *text = TEXT;"
    project = make_project(DEMO_FILES | {"pyproject.toml": manifest, "demo.c": source, "a b/it.h": ""})
    log, answer = tmp_path / "log", tmp_path / "answer"
    script(project / "tools/flags", f'echo "$PWD $1" >> "{log}"; cat "{answer}"')

    answer.write_text("""-I'a b' '-DTEXT="first answer"'\n""")
    assert b"first answer" in wheels.read(xbuild.wheel(project), "demo/libdemo.so")
    assert log.read_text() == f"{project} $HOME; x\n"
    assert steps_run(xbuild, project) == []

    answer.write_text(answer.read_text().replace("first", "second"))
    assert b"second answer" in wheels.read(xbuild.wheel(project), "demo/libdemo.so")

    answer.unlink()
    error = xbuild("build", project, status=1).stderr
    assert "tools/flags '$HOME; x'` failed" in error and "No such file" in error and "pyproject.toml:8" in error
    (project / "tools/flags").unlink()
    error = xbuild("build", project, status=1).stderr
    assert "tools/flags`: not found" in error and "pyproject.toml:8" in error


def test_a_cross_build_does_not_ask_this_machines_program(xbuild, make_project, tmp_path):
    header = """
[[tool.xbuild.header]]
path = "config.h"
defines = { FLAVOUR = "{{ run('demo-config') }}", ANY = "{{ run('echo', 'same', any_platform=true) }}" }
"""
    project = make_project(DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + header})
    script(tmp_path / "bin/demo-config", "echo native")
    env = on_path(tmp_path / "bin") | {"CC": "aarch64-linux-gnu-gcc"}
    assert "on PATH as aarch64-linux-gnu-demo-config" in xbuild("configure", project, env=env, status=1).stderr

    script(tmp_path / "bin/aarch64-linux-gnu-demo-config", "echo arm")
    xbuild("configure", project, env=env)
    [config] = project.glob("build/xbuild/*/generated/config.h")
    assert "#define FLAVOUR arm\n" in config.read_text() and "#define ANY same\n" in config.read_text()


def test_an_sdist_keeps_the_version_that_a_program_gave(xbuild, make_project, tmp_path):
    manifest = """
        [project]
        name = "demo"
        dynamic = ["version"]
        [tool.xbuild.version]
        default = "{{ run('demo-version') }}"
    """
    project = write_files(make_project(DEMO_FILES), {"pyproject.toml": manifest})
    script(tmp_path / "bin/demo-version", "echo 4.2")
    unpacked = unpack(make_sdist(xbuild, project, env=on_path(tmp_path / "bin")), tmp_path / "unpacked")
    assert xbuild.wheel(unpacked).name.startswith("demo-4.2-")


def test_an_sdist_holds_what_is_read_and_warns_of_what_exists_would_miss(xbuild, make_project, tmp_path):
    manifest = """
        [project]
        name = "demo"
        version = "1.0"
        dynamic = ["readme"]
        [tool.xbuild.metadata]
        readme = { text = "{{ read('local/a.md') }} and {{ read('local/b.md') }}", content-type = "text/markdown" }
        [[tool.xbuild.library]]
        name = "demo"
        sources = ["{{ read('list.txt') | split }}"]
        cflags = ["{{ read(dirs.source ~ '/local/' ~ platform.os ~ '.txt') | split }}"]
        if."exists('local/mine') and exists('demo')".cflags = ["-g"]
        [[tool.xbuild.template]]
        input = "text.in"
        output = "demo/text.py"
    """
    files = {
        ".gitignore": "local",
        "list.txt": "local/one.c",
        "text.in": "{{ read('local/text') }}",
        "local/a.md": "first",
        "local/b.md": "second",
    }
    needed = ["local/linux.txt", "local/macos.txt", "local/one.c", "local/text"]
    files |= dict.fromkeys([*needed, "local/mine"], "")
    project = write_files(make_project(DEMO_FILES), {"pyproject.toml": manifest} | files)
    result = xbuild("sdist", project)
    sdist = xbuild.cwd / result.lines[0]
    assert [name for name in names(sdist) if name.startswith("local")] == ["local/a.md", "local/b.md", *needed]
    assert "lacks `local/mine`" in result.stderr and "lacks `demo`" not in result.stderr
    unpacked = unpack(sdist, tmp_path / "unpacked")
    assert "first and second" in (unpacked / "PKG-INFO").read_text()
    xbuild("configure", unpacked)

    with (project / "pyproject.toml").open("a") as file:
        file.write('\n[tool.xbuild.sdist]\nexclude = ["list.txt"]')
    assert "the sdist would lack `list.txt`" in xbuild("sdist", project, status=2).stderr


def test_a_program_that_prints_without_end_is_stopped(xbuild, make_project):
    manifest = DEMO_MANIFEST + LIBRARY + "cflags = [\"{{ run('yes') }}\"]"
    project = make_project(DEMO_FILES | {"pyproject.toml": manifest, "demo.c": ""})
    error = xbuild("configure", project, status=1).stderr
    assert "printed more than 64 MiB" in error and "pyproject.toml:8" in error


def test_auto_features_go_by_versions_programs_and_paths(xbuild, make_project):
    tables = """
if.flags.cflags = ["{{ run('pkg-config', '--cflags', 'no-such-library') | split }}"]
[[tool.xbuild.command]]
when = "parser"
run = ["no-such-generator"]
outputs = ["{{ dirs.generated }}/parser.c"]
[[tool.xbuild.extension]]
when = "wrapper"
name = "demo.wrapper"
sources = ["wrapper.i"]
[tool.xbuild.features]
zlib = { default = "auto", needs = "deps.zlib.version is version('>=1.2') and has_program('swig')" }
future = { default = "auto", needs = "deps.zlib.major >= 99" }
absent = { default = "auto", needs = "deps.no_such_library.major >= 1" }
vendored = { default = "auto", needs = "exists('vendor/zstd')" }
plain = { default = "{{ has_library('zlib >= 1.2') and not has_library('zlib >= 99') }}" }
ranges = { default = "{{ has_library('zlib>=1, <99') and has_library('numpy >= 1') and not has_library('numpy<1') }}" }
flags.default = "auto"
parser.default = "auto"
wrapper.default = "auto"
"""
    files = {"pyproject.toml": DEMO_MANIFEST + LIBRARY + tables, "demo.c": "", "wrapper.i": "%module wrapper"}
    project = make_project(DEMO_FILES | files)

    def features_on(**env):
        [variant] = xbuild("configure", project, "--json", env=env).json["variants"]
        return [feature["name"] for feature in variant["features"] if feature["is_on"]]

    assert features_on() == ["zlib", "plain", "ranges", "wrapper"]
    (project / "vendor/zstd").mkdir(parents=True)
    assert features_on(SWIG="/no/such/swig") == ["vendored", "plain", "ranges"]
    assert "and this is false" in xbuild("configure", project, "--feature", "future", status=1).stderr
    edit(project / "pyproject.toml", "zlib>=1,", "zlib=>1,")
    assert "`=>` cannot compare versions of zlib" in xbuild("configure", project, status=2).stderr
