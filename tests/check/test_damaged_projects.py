"""A seeded property test: whatever is done to a working project, the check agrees with a real import.

Each project has a module, a static and a shared library in C and C++, and libraries of the system. A
damage often does no harm, such as dropping a source that nothing calls, so both verdicts occur.
"""

import json
import random

import pytest

from support.loading import really_imports
from support.projects import DEMO_FILES, DEMO_MANIFEST
from support.repairs import EXTENSION

# For each system library: a declaration and a call.
SYSTEM_CALLS = {
    "yaml": ("const char *yaml_get_version_string(void);", "yaml_get_version_string()[0]"),
    "z": ("unsigned long zlibCompileFlags(void);", "zlibCompileFlags()"),
    "m": ("double cbrt(double);", "cbrt(never)"),
}
# Compiling <string> would take most of the time, and its declaration is enough for a symbol.
PRELUDE = """
#ifdef __cplusplus
#include <bits/stringfwd.h>
#define C_LINKAGE extern "C"
#else
#define C_LINKAGE
#endif
static volatile int never;
"""


class Function:
    """A function in a source of its own. One that takes a string is C++ to its callers too."""

    def __init__(self, name, chance):
        self.name = name
        self.is_cxx = chance.random() < 0.6
        self.takes_string = self.is_cxx and chance.random() < 0.6
        self.is_extern_c = not self.takes_string
        self.is_under_define = chance.random() < 0.3
        self.source = f"{name}.cpp" if self.is_cxx else f"{name}.c"
        self.callees = []
        self.system_library = chance.choice([None, None, *SYSTEM_CALLS])

    def signature(self, is_extern_c):
        parameter = "const std::string *text" if self.takes_string else "int number"
        return f"{'C_LINKAGE ' * is_extern_c}int {self.name}({parameter})"

    def text(self):
        declarations, calls = calls_of(self.callees)
        if self.system_library:
            declaration, call = SYSTEM_CALLS[self.system_library]
            declarations, calls = f"{declarations}C_LINKAGE {declaration}\n", f"{calls} + {call}"
        definition = f"{self.signature(self.is_extern_c)} {{ return {calls}; }}\n"
        if self.is_under_define:
            definition = f"#ifdef WITH_ALL\n{definition}#endif\n"
        return PRELUDE + declarations + definition


def calls_of(functions):
    declarations = "".join(f"{function.signature(not function.takes_string)};\n" for function in functions)
    return declarations, " + ".join(["1", *(f"{function.name}(0)" for function in functions)])


class Project:
    def __init__(self, chance):
        self.chance = chance
        self.tables, self.functions = {}, []
        for name, uses in [("shared", []), ("static", ["shared"]), ("demo._core", ["static", "shared"])]:
            own = [Function(f"f{len(self.functions) + index}", chance) for index in range(3)]
            for function in own:
                visible = [other for other in self.functions if function.is_cxx or not other.takes_string]
                function.callees = chance.sample(visible, min(len(visible), 2))
            self.functions += own
            self.tables[name] = {
                "sources": [function.source for function in own],
                "uses": uses,
                "libraries": sorted({function.system_library for function in own} - {None}),
                "cflags": ["-DWITH_ALL"],
                "cxxflags": ["-DWITH_ALL"],
            }
        self.called = chance.sample(self.functions, 3)
        self.tables["demo._core"]["sources"].append("module.cpp")

    def damage(self):
        table = self.chance.choice(list(self.tables.values()))
        kind = self.chance.choice(["sources", "libraries", "uses", "cxxflags", "abi", "linkage", "visibility"])
        if kind == "abi":
            table["cxxflags"].append("-D_GLIBCXX_USE_CXX11_ABI=0")
        elif kind == "linkage":
            self.chance.choice(self.functions).is_extern_c = False
        elif kind == "visibility":
            table["cflags"].append("-fvisibility=hidden")
        elif droppable := [entry for entry in table[kind] if entry != "module.cpp"]:
            table[kind].remove(self.chance.choice(droppable))

    def files(self):
        manifest = DEMO_MANIFEST
        for name, table in self.tables.items():
            header = "extension]]" if "." in name else f'library]]\nkind = "{name}"'
            manifest += f'[[tool.xbuild.{header}\nname = "{name}"\n'
            manifest += "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
        declarations, calls = calls_of(self.called)
        module = EXTENSION % (PRELUDE + declarations, calls)
        sources = {function.source: function.text() for function in self.functions}
        return DEMO_FILES | sources | {"pyproject.toml": manifest, "module.cpp": module}


def verdicts(xbuild, make_project, seed):
    """Whether each of several damaged copies of one project loads, once the check has agreed."""
    found = []
    for damages in (0, 1, 1, 2, 2):
        project = Project(random.Random(seed))
        project.chance = random.Random(f"{seed} {len(found)}")
        for _ in range(damages):
            project.damage()
        root = make_project(project.files(), f"project-{seed}-{len(found)}")
        checked = xbuild("wheel", root, status=None)
        wheel = xbuild.wheel(root, "--no-check")
        loads = really_imports(wheel)
        assert (checked.returncode == 0) == loads, f"{root}\n{checked.stderr}"
        assert xbuild("check", wheel, status=None).returncode == (0 if loads else 1), root
        assert loads or damages
        found.append(loads)
    return found[1:]


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 60), marks=pytest.mark.heavy)], ids=["few", "many"])
def test_the_verdict_equals_that_of_a_real_import(xbuild, make_project, seeds):
    found = [verdict for seed in seeds for verdict in verdicts(xbuild, make_project, seed)]
    assert min(found.count(True), found.count(False)) >= len(found) // 5
