"""After any changes to what commands read without declaring it, the incremental wheel equals a clean one."""

import os

import pytest

from support.commands import clean_env
from support.projects import DEMO_FILES, DEMO_MANIFEST, write_files
from support.worlds import World

TABLES = """
[[tool.xbuild.command]]
run = ["sh", "UP./tools/survey.sh", "UP.", "{{ dirs.build }}/survey.txt"]
outputs = ["{{ dirs.build }}/survey.txt"]

[[tool.xbuild.command]]
run = ["python3", "UP./tools/embed.py", "{{ dirs.build }}/survey.txt", "{{ dirs.generated }}/survey.h"]
inputs = ["{{ dirs.build }}/survey.txt"]
outputs = ["{{ dirs.generated }}/survey.h"]

[[tool.xbuild.library]]
name = "demo"
kind = "shared"
sources = ["UP./native/demo.c"]
"""
OPTIONAL_COMMAND = """
[[tool.xbuild.command]]
run = ["cp", "UP./data/base.h", "{{ dirs.generated }}/optional.h"]
outputs = ["{{ dirs.generated }}/optional.h"]
"""
SURVEY = """
    exec > "$2"
    cd "$1"
    echo %d "$LEVEL"
    ls data
    cat data/*.txt current/value
    for file in data/*.txt; do test -x "$file" && echo "$file runs"; done
    test -f settings/local && cat settings/local
    stamp
"""
FILES = {
    "tools/survey.sh": SURVEY % 0,
    "tools/embed.py": """
        import pathlib, sys
        import helper
        numbers = [helper.FIRST, *pathlib.Path(sys.argv[1]).read_bytes()]
        pathlib.Path(sys.argv[2]).write_text(f"#define SURVEY {', '.join(map(str, numbers))}")
    """,
    "tools/helper.py": "FIRST = 0",
    "native/demo.c": """
        #include <survey.h>
        #if __has_include(<optional.h>)
        #include <optional.h>
        #else
        #define OPTIONAL 0
        #endif
        int survey[] = {OPTIONAL, SURVEY};
    """,
    "data/base.h": "#define OPTIONAL 1",
    "data/base.txt": "",
    "releases/1/value": "1",
    "releases/2/value": "2",
}


class CommandWorld(World):
    def __init__(self, root, seed, is_monorepo):
        super().__init__(root, seed, is_monorepo)
        write_files(self.project, DEMO_FILES | {"pyproject.toml": self.manifest(OPTIONAL_COMMAND)})
        write_files(self.tree, FILES)
        (self.tree / "current").symlink_to("releases/1")
        self.write_program("late")
        path = os.pathsep.join([str(root / "early"), str(root / "late"), clean_env()["PATH"]])
        # Python would trust its bytecode of an edited module that keeps its size and time.
        self.env = {"PATH": path, "PYTHONDONTWRITEBYTECODE": "1"}

    def manifest(self, more):
        return DEMO_MANIFEST + (TABLES + more).replace("UP.", self.up + ".")

    def write_program(self, directory):
        write_files(self.root, {f"{directory}/stamp": f"#!/bin/sh\necho {directory} {self.number()}\n"})
        (self.root / directory / "stamp").chmod(0o755)

    def change_script(self):
        self.write("tools/survey.sh", SURVEY % self.number())

    def change_imported_module(self):
        self.write("tools/helper.py", f"FIRST = {self.number()}")

    def change_listed_file(self):
        self.write(f"data/d{self.random.randrange(3)}.txt", str(self.number()))

    def change_copied_file(self):
        self.write("data/base.h", f"#define OPTIONAL {self.number()}")

    def change_file_that_is_looked_for(self):
        self.write("settings/local", str(self.number()))

    def change_rename(self):
        if path := self.pick("data/d?.txt"):
            path.rename(path.with_name(f"d{self.random.randrange(3)}.txt"))

    def change_delete(self):
        self.delete("data/d?.txt", "settings/local")

    def change_permissions(self):
        self.toggle_executable("data/*.txt")

    def change_link(self):
        link = self.tree / "current"
        other = "releases/2" if link.readlink().name == "1" else "releases/1"
        link.unlink()
        link.symlink_to(other)

    def change_file_behind_link(self):
        self.write(self.pick("releases/*/value"), str(self.number()))

    def change_program_on_path(self):
        self.write_program(self.random.choice(["early", "late"]))

    def change_variable(self):
        self.env["LEVEL"] = self.random.choice([None, "1", "2"])

    def change_add_or_remove_command(self):
        manifest = self.project / "pyproject.toml"
        self.write(manifest, self.manifest("" if "optional.h" in manifest.read_text() else OPTIONAL_COMMAND))


def test_a_few_changes(xbuild, tmp_path, record_property):
    CommandWorld(tmp_path, seed=0, is_monorepo=True).check_changes(xbuild, record_property, limit=16)


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(1, 13))
def test_every_change_twice(xbuild, tmp_path, record_property, seed):
    CommandWorld(tmp_path, seed, is_monorepo=seed % 2 == 0).check_changes(xbuild, record_property)
