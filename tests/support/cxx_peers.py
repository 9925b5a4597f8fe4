"""A module and a shared library that pass each other what only works with one C++ runtime."""

TABLES = """
[[tool.xbuild.library]]
name = "peer"
sources = ["peer.cc"]
std = "c++17"

[[tool.xbuild.extension]]
name = "demo._core"
sources = ["module.cc"]
uses = ["peer"]
"""

CMAKE_TABLE = '[[tool.xbuild.cmake]]\nname = "native"\n'

FILES = {
    "demo/__init__.py": "",
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        project(demo CXX)
        find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
        add_library(peer SHARED peer.cc)
        Python_add_library(_core MODULE WITH_SOABI module.cc)
        target_link_libraries(_core PRIVATE peer)
        install(TARGETS peer _core DESTINATION demo)
        add_executable(tool tool.cc)
        add_custom_command(TARGET tool POST_BUILD COMMAND tool)
    """,
    "tool.cc": '#include <iostream>\nint main() { std::cout << std::string("runs during the build"); }',
    "peer.cc": """
        #include <filesystem>
        #include <iostream>
        void fail() { std::filesystem::file_size("/no/such/file"); }
        bool is_handling() { return bool(std::current_exception()); }
        void print(double number) { std::cout << number; }
    """,
    "module.cc": """
        #include <Python.h>
        #include <iostream>
        #include <sstream>
        #include <system_error>
        void fail(), print(double);
        bool is_handling();
        struct Comma : std::numpunct<char> { char do_decimal_point() const override { return ','; } };

        static PyObject *report(PyObject *, PyObject *) {
            std::ostringstream text;
            try {
                fail();
            } catch (const std::system_error &error) {
                text << is_handling() << ' ' << (error.code() == std::errc::no_such_file_or_directory) << ' ';
            }
            text << std::uncaught_exceptions() << ' ';

            auto locale = std::cout.imbue(std::locale(std::locale::classic(), new Comma));
            auto buffer = std::cout.rdbuf(text.rdbuf());
            print(1.5);
            std::cout.rdbuf(buffer);
            std::cout.imbue(locale);
            return PyUnicode_FromString(text.str().c_str());
        }
        static PyMethodDef methods[] = {{"report", report, METH_NOARGS, nullptr}, {}};
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core", nullptr, -1, methods};
        PyMODINIT_FUNC PyInit__core() { return PyModule_Create(&definition); }
    """,
}

CODE = "import demo._core; print(demo._core.report())"
EXPECTED = "1 1 0 1,5"
