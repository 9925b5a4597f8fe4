"""Commands and links run again exactly when something that they were seen to touch has changed."""

import json
import os
import shutil
import socket
import sys
import time

import pytest

from support import wheels
from support.commands import run
from support.projects import DEMO_FILES, DEMO_MANIFEST
from support.repairs import EXTENSION

OUTPUT = "{{ dirs.generated }}/out.txt"
UNOBSERVED = {"XBUILD_OBSERVE": "0"}


def command_project(script, files=None, program=("sh", "-c")):
    """One command, which declares no input. `script` prints what goes into demo/out.txt."""
    words = [*program, f'{{ {script}; }} > "$0"', OUTPUT] if program[0] == "sh" else [*program, script, OUTPUT]
    tables = f"""
        [[tool.xbuild.command]]
        run = {json.dumps(words)}
        outputs = ["{OUTPUT}"]
        [[tool.xbuild.files]]
        from = "{OUTPUT}"
        dest = "demo"
    """
    return DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + tables} | (files or {})


def build(xbuild, project, *flags, **options):
    """The outcome and the reason of the one step, and what it wrote."""
    report = xbuild("wheel", project, "--json", *flags, **options).json
    (step,) = report["steps"]
    return step["outcome"], step["reason"], wheels.read(report["wheels"][0]["path"], "demo/out.txt").decode().strip()


def point(link, target):
    link.unlink(missing_ok=True)
    link.symlink_to(target)


CHANGES = {
    "an edit": ("cat v1/a", lambda root: (root / "v1/a").write_text("2"), "v1/a changed", "2"),
    "a new file": ("cat extra || echo no", lambda root: (root / "extra").write_text("2"), "extra is new", "2"),
    "a removal": ("test -e v1/a || echo no", lambda root: (root / "v1/a").unlink(), "v1/a is gone", "no"),
    "a new entry": ("echo v1/*", lambda root: (root / "v1/b").touch(), "v1 has other entries", "v1/a v1/b v1/sub"),
    "chmod": ("test -x v1/a && echo x; true", lambda root: (root / "v1/a").chmod(0o755), "other permissions", "x"),
    "a size": ("stat -c %s v1/a", lambda root: (root / "v1/a").write_text("222"), "v1/a changed", "3"),
    "a link": ("cat now/a", lambda root: point(root / "now", "v2"), "now/a changed", "other"),
    "a link that is entered": ("cd now/sub && cat ../a", lambda root: point(root / "now", "v2"), "now leads", "other"),
    "a link before ..": ("cat deep/../a", lambda root: point(root / "deep", "v2/sub"), "deep leads", "other"),
    "what its own link leads to": (
        't=$(mktemp -d); ln -s "$PWD/v1" $t/link; cat $t/link/a; rm -r $t',
        lambda root: (root / "v1/a").write_text("2"),
        "v1/a changed",
        "2",
    ),
    "a vendored wheel": ("echo v2/*", lambda root: (root / "v2/b.whl").touch(), "v2 has other", "v2/a v2/b.whl v2/sub"),
    "a file above": ("cat ../above || echo no", lambda root: (root.parent / "above").write_text("2"), "is new", "2"),
    "a script's child": ("./tool", lambda root: (root / "inner.sh").write_text("echo 2"), "inner.sh changed", "2"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_command_runs_again_after(xbuild, make_project, change):
    script, apply, reason, expected = CHANGES[change]
    files = {"v1/a": "1", "v2/a": "other", "tool": "#!/bin/sh\nsh inner.sh", "inner.sh": "echo 1", "unread": ""}
    project = make_project(command_project(script, files))
    for name in ("v1/sub", "v2/sub"):
        (project / name).mkdir()
    (project / "tool").chmod(0o755)
    point(project / "now", "v1")
    point(project / "deep", "v1/sub")
    assert build(xbuild, project)[0] == "ran"
    (project / "unread").write_text("no step reads this")
    assert build(xbuild, project)[0] == "fresh"

    apply(project)
    outcome, why, text = build(xbuild, project)
    assert (outcome, text) == ("ran", expected) and reason in why
    assert build(xbuild, project)[0] == "fresh"


def test_a_module_that_python_takes_from_its_bytecode_counts(xbuild, make_project):
    script = "import sys, helper; open(sys.argv[1], 'w').write(helper.text)"
    project = make_project(command_project(script, {"helper.py": "text = 'one'"}, program=("python3", "-c")))
    run("python3", "-m", "compileall", "helper.py", cwd=project)
    assert [build(xbuild, project)[0] for _ in range(2)] == ["ran", "fresh"]
    (project / "helper.py").write_text("text = 'three'")
    assert build(xbuild, project)[2] == "three"


def test_a_static_program_is_observed(xbuild, make_project):
    source = '#include <stdio.h>\nint main(void) { putchar(fgetc(fopen("data", "r"))); }'
    project = make_project(command_project("./reader", {"data": "1"}))
    run("cc", "-static", "-xc", "-", "-o", project / "reader", input=source)
    assert build(xbuild, project)[2] == "1"
    (project / "data").write_text("2")
    assert build(xbuild, project)[2] == "2"


def test_any_variable_counts_but_those_of_the_session_and_none_is_stored(xbuild, make_project):
    project = make_project(command_project("printf %s $TOKEN | wc -c"))
    build(xbuild, project, env={"TOKEN": "secret-one"})
    assert build(xbuild, project, env={"TOKEN": "secret-one", "OLDPWD": "/", "SHLVL": "9"})[0] == "fresh"
    assert build(xbuild, project, env={"TOKEN": "secret-one", "PIP_BUILD_TRACKER": "/new"})[0] == "fresh"
    assert build(xbuild, project, env={"TOKEN": "secret-three"}) == ("ran", "the variable TOKEN changed", "12")
    stored = [path for root in (project, xbuild.cache) for path in root.rglob("*") if path.is_file()]
    assert not any(b"secret-" in path.read_bytes() for path in stored)


def test_another_checkout_shares_a_result_only_if_what_lies_above_it_is_the_same(xbuild, make_project):
    def checkout(name, above):
        project = make_project(command_project("cat data; cat ../above || true", {"data": "a"}), f"{name}/python")
        if above:
            (project.parent / "above").write_text(above)
        return build(xbuild, project)[::2]

    assert checkout("first", "1") == ("ran", "a1")
    assert checkout("same", "1") == ("cached", "a1")
    assert checkout("other", "2") == ("ran", "a2")
    assert checkout("without", None) == ("ran", "a")
    assert checkout("with", "3") == ("ran", "a3")


def test_a_second_file_in_the_build_directory_is_kept_and_cached(xbuild, make_project):
    script = 'echo "#define N $(cat data)" > "${0%/*}/$(cat name)"'
    project = make_project(command_project(script, {"data": "1", "name": "second.h"}))

    def headers():
        return {path.name for path in project.glob("build/**/generated/*.h")}

    assert [build(xbuild, project)[0] for _ in range(2)] == ["ran", "fresh"]
    assert headers() == {"second.h"}
    shutil.rmtree(project / "build")
    assert build(xbuild, project)[0] == "cached" and headers() == {"second.h"}
    for name in ("third.h", "second.h"):
        (project / "name").write_text(name)
        build(xbuild, project)
        assert headers() == {name}


@pytest.mark.parametrize("linked", [False, True], ids=["plain", "linked"])
def test_a_directory_that_a_command_made_goes_and_returns_with_its_files(xbuild, make_project, tmp_path, linked):
    unpack = "mkdir -p new/empty new/sub; echo 1 > new/sub/a; mv new tree"
    script = f'cat data; cd -P "${{0%/*}}"; test -d tree || {{ {unpack}; }}; cat tree/sub/a'
    project = make_project(command_project(script, {"data": "a"}))
    if linked:
        (tmp_path / "elsewhere").mkdir()
        point(project / "build", tmp_path / "elsewhere")
    assert [build(xbuild, project)[0] for _ in range(2)] == ["ran", "fresh"]
    (project / "data").write_text("b")
    assert build(xbuild, project)[::2] == ("ran", "b1")
    shutil.rmtree(project / "build/xbuild")
    assert build(xbuild, project)[0] == "cached"
    assert list((project / "build/xbuild").glob("*/generated/tree/empty"))


def test_a_command_does_not_take_over_what_another_writes_into_its_directory(xbuild, make_project):
    def wait_for(path):
        return f"python3 -c 'import os, time\nwhile not os.path.exists(\"{path}\"): time.sleep(0.02)'"

    shared = "{{ dirs.build }}/shared"
    first = f"cat data; mkdir -p {shared}; {wait_for(shared + '/second')}"
    second = f"{wait_for(shared)}; cat other > {shared}/second; touch $0"
    files = command_project(first, {"data": "1", "other": "1"})
    files["pyproject.toml"] += f"""
        [[tool.xbuild.command]]
        run = {json.dumps(["sh", "-c", second, "{{ dirs.build }}/done"])}
        outputs = ["{{{{ dirs.build }}}}/done"]
    """
    project = make_project(files)
    xbuild.wheel(project, "-j2")
    (project / "data").write_text("2")
    xbuild.wheel(project, "-j2", timeout=60)
    assert list(project.glob("build/*/*/shared/second"))


def test_a_command_that_lists_the_directory_of_its_output_settles(xbuild, make_project):
    script = "import os, sys; n = len(os.listdir(os.path.dirname(sys.argv[1]))); open(sys.argv[1], 'w').write(str(n))"
    project = make_project(command_project(script, program=(sys.executable, "-I", "-c")))
    assert [build(xbuild, project)[::2] for _ in range(2)] == [("ran", "0"), ("fresh", "0")]


def test_a_command_that_reads_the_whole_project_settles(xbuild, make_project):
    project = make_project(command_project("grep -r needle . > /dev/null", {"data": "needle"}))
    assert [build(xbuild, project)[0] for _ in range(2)] == ["ran", "fresh"]


def test_a_file_that_a_command_writes_into_the_project_is_never_restored_over_an_edit(xbuild, make_project):
    project = make_project(command_project("sed -i s/old/new/ patched; cat patched", {"patched": "old"}))
    assert [build(xbuild, project)[::2] for _ in range(3)] == [("ran", "new"), ("ran", "new"), ("fresh", "new")]
    (project / "patched").write_text("old and edited")
    assert build(xbuild, project)[2] == (project / "patched").read_text() == "new and edited"


@pytest.mark.parametrize("redirect", [">", ">>"])
def test_a_file_that_a_command_leaves_in_the_project_is_made_again(xbuild, make_project, redirect):
    project = make_project(command_project(f"echo 1 {redirect} demo/made.py; date >> ../log"))
    assert [build(xbuild, project)[0] for _ in range(2)] == ["ran", "fresh"]
    (project / "demo/made.py").unlink()
    assert "demo/made.py" in wheels.payload(xbuild.wheel(project))


def test_the_output_of_a_command_that_is_gone_is_not_found(xbuild, make_project):
    extension = """
        [[tool.xbuild.extension]]
        name = "demo._core"
        sources = ["module.c"]
        include-dirs = ["{{ dirs.build }}/made"]
    """
    command = """
        [[tool.xbuild.command]]
        run = ["sh", "-c", "echo '#define N 1' > $0", "{{ dirs.build }}/made/n.h"]
        outputs = ["{{ dirs.build }}/made/n.h"]
    """
    files = {"pyproject.toml": DEMO_MANIFEST + extension + command, "module.c": EXTENSION % ('#include "n.h"', "N")}
    project = make_project(DEMO_FILES | files)
    xbuild.wheel(project)
    (project / "pyproject.toml").write_text(DEMO_MANIFEST + extension)
    assert "n.h" in xbuild("wheel", project, status=1).stderr


def test_no_cache_drops_the_result_that_it_replaces(xbuild, make_project):
    project = make_project(command_project("cat /proc/sys/kernel/random/uuid"))
    first = build(xbuild, project)[2]
    build(xbuild, project, "--no-cache")
    shutil.rmtree(project / "build")
    assert build(xbuild, project)[2] != first


def test_without_observing_a_command_always_runs_and_says_why(xbuild, make_project):
    project = make_project(command_project("cat data", {"data": "1"}))
    build(xbuild, project, env=UNOBSERVED)
    (project / "data").write_text("2")
    assert build(xbuild, project, env=UNOBSERVED) == ("ran", "it cannot be observed: XBUILD_OBSERVE is 0", "2")


def test_a_nested_run_cannot_observe_and_is_observed_itself(xbuild, make_project):
    inner = make_project(command_project("cat data", {"data": "1"}), "inner")
    twice = (
        f"{xbuild.path} build {inner} -q && {xbuild.path} build {inner} --explain 2>&1; cat {inner}/build/*/*/*/out.txt"
    )
    outer = make_project(command_project(twice))
    assert "it cannot be observed: something else observes xbuild already" in build(xbuild, outer)[2]
    (inner / "data").write_text("2")
    assert build(xbuild, outer)[2].endswith("2")


def test_a_command_that_uses_a_local_server_always_runs(xbuild, make_project):
    script = "import socket, sys; socket.socket(socket.AF_UNIX).connect('server'); open(sys.argv[1], 'w')"
    project = make_project(command_project(script, program=(sys.executable, "-c")))
    with socket.socket(socket.AF_UNIX) as server:
        descriptor = os.open(project, os.O_RDONLY)
        server.bind(f"/proc/self/fd/{descriptor}/server")
        os.close(descriptor)
        server.listen()
        build(xbuild, project)
        assert f"it uses the server at {project}/server" in build(xbuild, project)[1]


def test_a_process_that_a_command_leaves_behind_can_still_open_files(xbuild, make_project):
    later = "for try in $(seq 600); do test -e go && break; sleep 0.1; done; cp go part && mv part done"
    project = make_project(command_project(f"setsid sh -c '{later}' > /dev/null 2>&1 & true"))
    build(xbuild, project)
    (project / "go").write_text("alive")
    deadline = time.monotonic() + 60
    while not (project / "done").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert (project / "done").read_text() == "alive"


def link_project(ldflags, files):
    table = f'[[tool.xbuild.extension]]\nname = "demo._core"\nsources = ["module.c"]\nldflags = {json.dumps(ldflags)}\n'
    module = EXTENSION % ("__attribute__((weak)) extern char extra[];", "extra ? 1 : 0")
    return DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + table, "module.c": module} | files


def exported(wheel, tmp_path):
    (module,) = wheels.unpack(wheel, tmp_path / "unpacked").glob("demo/_core*.so")
    return run("nm", "--dynamic", "--defined-only", "--format=just-symbols", module).lines


@pytest.mark.parametrize("env", [{}, UNOBSERVED], ids=["observed", "unobserved"])
def test_a_link_follows_a_file_that_a_response_file_names(xbuild, make_project, tmp_path, env):
    files = {"outer.rsp": "@inner.rsp", "inner.rsp": "-Wl,symbols.ld", "symbols.ld": "first = PyInit__core;"}
    project = make_project(link_project(["@outer.rsp"], files))
    assert "first" in exported(xbuild.wheel(project, env=env), tmp_path)
    (project / "symbols.ld").write_text("second = PyInit__core;")
    assert "second" in exported(xbuild.wheel(project, env=env), tmp_path)


def test_gold_links_again_when_an_archive_that_it_did_not_need_gains_the_symbol(xbuild, make_project, tmp_path):
    project = make_project(link_project(["-fuse-ld=gold", "-Wl,-u,extra", "-Lvendor", "-lspare"], {"vendor/keep": ""}))
    for name, is_linked in [("unrelated", False), ("extra", True)]:
        run("cc", "-c", "-fPIC", "-xc", "-", "-o", tmp_path / "spare.o", input=f"char {name}[1] = {{1}};")
        run("ar", "rcs", project / "vendor/libspare.a", tmp_path / "spare.o")
        assert ("extra" in exported(xbuild.wheel(project), tmp_path)) == is_linked


def commands_project(*commands, tables=""):
    """Each command is a script, which gets `dirs.build` as $0, and the rest of its table."""
    for script, keys in commands:
        tables += f'[[tool.xbuild.command]]\nrun = ["sh", "-c", {json.dumps(script)}, "{{{{ dirs.build }}}}"]\n{keys}\n'
    return DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + tables, "data": "1"}


def test_a_glob_below_a_link_to_the_project_removes_nothing_there(xbuild, make_project):
    link = ("rm -rf $0/vendor; ln -s $PWD/vendor $0/vendor", 'outputs = ["{{ dirs.build }}/vendor/include/*.h"]')
    project = make_project(commands_project(link) | {"vendor/include/a.h": "", "vendor/include/NOTES.md": ""})
    for _ in range(2):
        xbuild("build", project)
    assert sorted(os.listdir(project / "vendor/include")) == ["NOTES.md", "a.h"]


def test_a_command_waits_for_an_input_that_its_own_glob_matches(xbuild, make_project):
    first = ("sleep 0.2; cp data $0/generated/a.py", 'outputs = ["{{ dirs.generated }}/a.py"]')
    keys = 'inputs = ["{{ dirs.generated }}/a.py"]\noutputs = ["{{ dirs.generated }}/*.py"]'
    project = make_project(commands_project(first, ("cp $0/generated/a.py $0/generated/b.py", keys)))
    for text in "12":
        (project / "data").write_text(text)
        xbuild("build", project)
        assert [path.read_text() for path in project.glob("build/**/b.py")] == [text]


def test_an_output_inside_another_commands_directory_is_refused(xbuild, make_project):
    outer, inner = (("true", f'outputs = ["{{{{ dirs.generated }}}}/{name}"]') for name in ("g/", "g/a.h"))
    assert "is an output itself" in xbuild("build", make_project(commands_project(outer, inner)), status=2).stderr
