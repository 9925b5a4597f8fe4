"""After any sequence of changes to a CMake project, the incremental wheel equals one built elsewhere with no cache."""

import pytest

from support.cmake import write_archive
from support.projects import DEMO_FILES, DEMO_MANIFEST, git, write_files
from support.worlds import World

TABLE = '[[tool.xbuild.cmake]]\nsource = "%snative"\ndest = "demo"\ndefines = { FLAG = %d }\n'

# Nothing here tells CMake what it depends on. The old policies give extracted files the archive's times.
RULES = """
    cmake_minimum_required(VERSION 3.15)
    project(demo C)
    set(top ${CMAKE_SOURCE_DIR}/..)
    set(CACHED %d CACHE STRING "")
    include(${top}/local.cmake OPTIONAL)

    include(FetchContent)
    FetchContent_Declare(dep URL ${top}/archives/dep-%d.tar.gz)
    FetchContent_MakeAvailable(dep)

    include(CheckSymbolExists)
    check_symbol_exists(FAST ${top}/include/options.h HAVE_FAST)
    execute_process(COMMAND git describe --tags --always WORKING_DIRECTORY ${top}
      OUTPUT_VARIABLE TAG OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    file(STRINGS ${top}/data/setting.txt SETTING)
    configure_file(config.h.in config.h)

    add_custom_command(OUTPUT made.h COMMAND sh ${CMAKE_SOURCE_DIR}/make.sh ${top}/data VERBATIM)
    file(GLOB sources ${top}/src/*.c)
    add_library(demo SHARED main.c ${sources} ${dep_SOURCE_DIR}/dep.c made.h)
    target_include_directories(demo PRIVATE ${CMAKE_BINARY_DIR} ${top}/first ${top}/include)
    install(TARGETS demo DESTINATION .)
    install(DIRECTORY ${top}/assets DESTINATION . USE_SOURCE_PERMISSIONS)

    include(ExternalProject)
    ExternalProject_Add(side SOURCE_DIR ${top}/side CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=<INSTALL_DIR>)
    install(FILES ${CMAKE_BINARY_DIR}/side-prefix/lib/libside.so DESTINATION .)
"""
CONFIG = """
    #cmakedefine01 HAVE_FAST
    const char settings[] = "@TAG@ @SETTING@ @CACHED@ @FLAG@ @LOCAL@ $ENV{LEVEL} %d";
"""
FILES = {
    ".gitignore": "build/\ndist/\nlocal.cmake\n",
    "native/main.c": """
        #include <config.h>
        #include <made.h>
        #include <shared.h>
        int main_value = SHARED + MADE + HAVE_FAST;
    """,
    "native/make.sh": 'echo "#define MADE 0 $(cat "$1"/terms/*)" > made.h\n',
    "data/setting.txt": "0\n",
    "data/terms/base": "+ 1",
    "include/shared.h": "#define SHARED 1\n",
    "include/options.h": "",
    "assets/base.txt": "",
    "side/CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.15)
        project(side C)
        include_directories(../first ../include)
        add_library(side SHARED side.c)
        target_link_libraries(side -s)
        install(TARGETS side DESTINATION lib)
    """,
    "side/side.c": "#include <shared.h>\nint side_value = SHARED;\n",
}


class CmakeWorld(World):
    def __init__(self, root, seed, is_monorepo):
        super().__init__(root, seed, is_monorepo)
        self.cached = 0
        self.archive = 0
        self.tags = 0
        write_files(self.project, DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + TABLE % (self.up, 0)})
        write_files(self.tree, FILES | {"native/CMakeLists.txt": RULES % (0, 0), "native/config.h.in": CONFIG % 0})
        for number in range(3):
            self.write_archive(number, number)
        git(self.tree, "init")
        self.change_commit()
        self.change_add_source()

    def write_archive(self, number, value):
        write_archive(self.tree / f"archives/dep-{number}.tar.gz", {"dep/dep.c": f"int dep_value = {value};"})

    def change_add_source(self):
        number = self.random.randrange(4)
        text = f'#include "shared.h"\nint value{number} = SHARED + {self.number()};\nchar file{number}[] = __FILE__;'
        self.write(f"src/s{number}.c", text)

    def change_shared_header(self):
        self.write(f"{self.random.choice(['first', 'include'])}/shared.h", f"#define SHARED {self.number()}\n")

    def change_checked_header(self):
        has_symbol = (self.tree / "include/options.h").read_text()
        self.write("include/options.h", "" if has_symbol else "#define FAST 1\n")

    def change_template(self):
        self.write("native/config.h.in", CONFIG % self.number())

    def change_file_read_by_configure(self):
        self.write("data/setting.txt", f"{self.number()}\n")

    def change_optional_include(self):
        self.write("local.cmake", f"set(LOCAL {self.number()})\n")

    def change_undeclared_input(self):
        self.write(f"data/terms/t{self.random.randrange(3)}", f"+ {self.number()}")

    def change_asset(self):
        self.write(f"assets/{self.random.choice(['', 'deep/'])}a{self.random.randrange(2)}.txt", str(self.number()))

    def change_permissions(self):
        self.toggle_executable("assets/**/*.txt")

    def change_delete(self):
        self.delete("src/*.c", "first/*.h", "local.cmake", "data/terms/t?", "assets/**/a?.txt")

    def change_archive_url(self):
        self.archive = (self.archive + 1) % 3
        self.write("native/CMakeLists.txt", RULES % (self.cached, self.archive))

    def change_archive_content(self):
        self.write_archive(self.archive, self.number())

    def change_default_of_cache_variable(self):
        self.cached = self.number()
        self.write("native/CMakeLists.txt", RULES % (self.cached, self.archive))

    def change_define(self):
        self.write(self.project / "pyproject.toml", DEMO_MANIFEST + TABLE % (self.up, self.number()))

    def change_variable(self):
        name, value = self.random.choice([("LEVEL", "1"), ("CFLAGS", "-O1"), ("CMAKE_ARGS", "-DFLAG=7")])
        self.env[name] = None if self.env.get(name) else value

    def change_commit(self):
        git(self.tree, "add", "--all")
        git(self.tree, "commit", "--allow-empty", "--message=Change")

    def change_tag(self):
        self.tags += 1
        git(self.tree, "tag", "--annotate", "--message=Release", f"v{self.tags}")


def test_a_few_changes(xbuild, tmp_path, record_property):
    CmakeWorld(tmp_path, seed=0, is_monorepo=True).check_changes(xbuild, record_property, limit=4)


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(1, 7))
def test_every_change_twice(xbuild, tmp_path, record_property, seed):
    CmakeWorld(tmp_path, seed, is_monorepo=seed % 2 == 0).check_changes(xbuild, record_property)
