"""After any sequence of changes, the incremental wheel equals one built elsewhere with no cache."""

import os
import re

import pytest

from support import calc
from support.commands import run
from support.projects import write_files
from support.worlds import World

MANIFEST = (
    calc.MANIFEST.replace("*.c", "*.c*")
    + """
library-dirs = ["prebuilt"]
libraries = ["extra"]
cflags = ["-DFLAG=%d"]
uses = ["parts"]
precompile = true

[[tool.xbuild.library]]
name = "parts"
kind = "shared"
sources = ["parts/*.c*"]
precompile = true
include-dirs = ["first", "include"]

[tool.xbuild.features]
fancy = { env = "CALC_FANCY" }

[[tool.xbuild.header]]
path = "config.h"
off = "zero"
defines = { FANCY = "{{ fancy }}", LEVEL = "{{ env.LEVEL | default(0) }}" }
"""
)
HEADERS = ["a.h", "b.h", "sub/c.h"]
INCLUDE_DIRS = ["native", "parts", "first", "include"]


class NativeWorld(World):
    def __init__(self, root, seed, is_cxx, is_monorepo):
        super().__init__(root, seed, is_monorepo)
        self.is_cxx = is_cxx
        native = {name: text for name, text in calc.FILES.items() if name.endswith((".c", ".h"))}
        write_files(self.tree, native)
        write_files(self.project, {"pyproject.toml": self.manifest(0), "calc/__init__.py": ""})
        # Python.h takes longer to compile than all the rest.
        module = "int extra(void); void *PyInit__core(void) { return (void *)(long)(extra() + FLAG); }"
        write_files(self.tree, {"native/module.c": module, "parts/base.c": "int base;"})
        write_files(self.tree, {f"include/{name}": self.header(name) for name in HEADERS})
        for _ in range(16 if is_cxx else 4):
            self.change_add_source()
        self.change_static_library()
        self.change_compiler()

    def manifest(self, flag):
        return re.sub(r'"(native/|parts/|first"|include")', rf'"{self.up}\1', MANIFEST % flag)

    def header(self, name):
        nested = '#include "b.h"\n' if name == "a.h" else ""
        return f"#pragma once\n{nested}static const int {name[-3]} = {self.number()};\n"

    def source(self):
        name = self.random.choice(HEADERS)
        included = self.random.choice([f'"{name}"', f"<{name}>"])
        if self.is_cxx and self.random.random() < 0.8:
            # Sources that begin alike have their headers precompiled.
            name, included = "a.h", '"a.h"'
        value = f"{name[-3]} + FANCY + LEVEL + {self.number()}"
        return f"""
            #include {included}
            #include "config.h"
            __attribute__((used)) static int value(void) {{ return {value}; }}
            __attribute__((used)) static const char file[] = __FILE__;
        """

    def new_source_path(self):
        folder, number = self.random.choice(["native", "parts"]), self.random.randrange(6)
        return self.tree / folder / f"s{number}.{'cc' if self.is_cxx else 'c'}"

    def change_add_source(self):
        self.write(self.new_source_path(), self.source())

    def change_edit_header(self):
        name = self.random.choice(HEADERS)
        self.write(self.pick(*(f"{folder}/{name}" for folder in INCLUDE_DIRS)), self.header(name))

    def change_shadow_header(self):
        name = self.random.choice(HEADERS)
        self.write(self.tree / self.random.choice(INCLUDE_DIRS[:-1]) / name, self.header(name))

    def change_keep_size_and_time(self):
        path = self.pick("*/[ab].h", "*/sub/c.h", "*/s?.c*")
        before = path.stat()
        self.write(
            path,
            path.read_bytes().replace(b" 10", b" 20")
            if b" 10" in path.read_bytes()
            else path.read_bytes().replace(b" 20", b" 10"),
        )
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def change_rename_source(self):
        if path := self.pick("*/s?.c*"):
            path.rename(self.new_source_path())

    def change_move_header(self):
        name = self.random.choice(HEADERS[:2])
        if path := self.pick(*(f"{folder}/{name}" for folder in INCLUDE_DIRS[:-1])):
            write_files(self.tree, {"first/.keep": ""})
            path.rename(self.tree / self.random.choice(INCLUDE_DIRS) / name)

    def change_delete(self):
        self.delete("*/s?.c*", *(f"{folder}/{name}" for folder in INCLUDE_DIRS[:-1] for name in HEADERS))

    def change_flag(self):
        self.write(self.project / "pyproject.toml", self.manifest(self.number()))

    def change_feature(self):
        self.flags = self.random.choice([[], ["--feature", "fancy"], ["--no-feature", "fancy"]])

    def change_variable(self):
        name, values = self.random.choice(
            [
                ("CXXFLAGS" if self.is_cxx else "CFLAGS", ["-O1", "-g", "-Os -g"]),
                ("LDFLAGS", ["-Wl,-z,now"]),
                ("LEVEL", ["1", "2"]),
                ("CALC_FANCY", ["ON", "OFF"]),
                ("SOURCE_DATE_EPOCH", ["1700000000"]),
            ]
        )
        self.env[name] = self.random.choice([None, *values])

    def change_compiler(self):
        extra = self.random.choice(["", "-fstack-protector-all", "-fno-omit-frame-pointer"])
        variable, program = ("CXX", "g++") if self.is_cxx else ("CC", "gcc")
        self.env[variable] = calc.compiler_wrapper(self.root / "cc", compiler=f"{program} {extra}")

    def change_static_library(self):
        write_files(self.project, {"prebuilt/extra.c": f"int extra(void) {{ return {self.number()}; }}"})
        run("gcc", "-fPIC", "-c", "extra.c", cwd=self.project / "prebuilt")
        run("ar", "rcsD", "libextra.a", "extra.o", cwd=self.project / "prebuilt")


SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.heavy) for seed in range(1, 30))]


@pytest.mark.parametrize("seed", SEEDS)
def test_incremental_equals_clean(xbuild, tmp_path, record_property, seed):
    world = NativeWorld(tmp_path, seed, is_cxx=seed % 2 == 1, is_monorepo=seed % 3 == 0)
    world.check_changes(xbuild, record_property)
    assert any(tmp_path.glob("clean*/**/build/**/*.gch/*")) == world.is_cxx
