//! The tables for extensions, libraries and executables, and the keys that the three share.

use crate::manifest::field::{Map, OneOrMore, Scalar, choice, table};
use crate::manifest::place::Located;
use crate::manifest::settings::{Linkage, WrapperLanguage};

table! {
    "extension": struct ExtensionTable shares common: BuildTargetTable {
        /// The dotted name of the module. Required, except with `each`, where a `*` in it is the
        /// file's stem.
        name: Option<Located>,
        /// Paths or globs, as in `sources`. Each file gives an extension of its own.
        each: Option<Located<OneOrMore<Located>>>,
        /// It is named and placed like a module, but opened by ctypes or cffi and never imported.
        ctypes: bool,
        /// The presets whose keys come before its own.
        presets: Vec<Located>,
    }
}

table! {
    "library": struct LibraryTable shares common: BuildTargetTable {
        /// The name without `lib` and suffix, by which other targets use it. Required.
        name: Option<Located>,
        /// Default: `"shared"`.
        kind: Option<Linkage>,
        /// Its directory in the wheel. Default: the first package; a static library ships only if
        /// given one.
        dest: Option<Located>,
        /// The presets whose keys come before its own.
        presets: Vec<Located>,
    }
}

table! {
    "executable": struct ExecutableTable shares common: BuildTargetTable {
        /// The program's file name. Required.
        name: Option<Located>,
        /// Its directory in the wheel. Default: the first package.
        dest: Option<Located>,
        /// Also put it on `PATH`.
        script: bool,
        /// False keeps it out of the wheel, for a program that only a `command` uses. Default: true.
        ship: Option<Located<bool>>,
        /// The presets whose keys come before its own.
        presets: Vec<Located>,
    }
}

table! {
    "preset": struct PresetTable shares common: BuildTargetTable {
        /// As in an extension. Libraries and executables take no notice of it.
        ctypes: bool,
    }
}

choice!(WrapperLanguage { "c" => C, "c++" => Cxx });

table! {
    "target": struct BuildTargetTable {
        /// Paths or globs; `!glob` removes. By suffix: C, C++, `.cu`, `.S`, Cython's `.pyx` and `.py`,
        /// and SWIG's `.i`. Required, except with `each`.
        sources: Vec<Located>,
        /// The language of SWIG's and Cython's output. Default: C++ with other C++ or CUDA sources
        /// or a C++ `std`.
        language: Option<WrapperLanguage>,
        /// What it builds against: another table's `name`, a known library, `python:<module>` or a
        /// pkg-config name.
        uses: Vec<Located>,
        /// Directories to search for headers.
        include_dirs: Vec<Located>,
        /// Directories to search for libraries.
        library_dirs: Vec<Located>,
        /// Libraries to link, named as for `-l`.
        libraries: Vec<String>,
        /// Static libraries among `uses` and `libraries` to link whole, with the objects that
        /// nothing refers to.
        whole_archive: Vec<Located>,
        /// Macros: true is 1, false is left out, anything else is written as it stands.
        defines: Map<Located<Scalar>>,
        /// The language standard, such as `"c++17"`, or one for each language, such as `["c11",
        /// "gnu++20"]`.
        std: OneOrMore<Located>,
        /// Flags for C.
        cflags: Vec<String>,
        /// Flags for C++.
        cxxflags: Vec<String>,
        /// Flags for nvcc.
        nvccflags: Vec<String>,
        /// Flags for the link.
        ldflags: Vec<String>,
        /// Patterns of symbols that the process will supply, such as `"host_*"`.
        allow_undefined: Vec<Located>,
        /// Flags for SWIG.
        swigflags: Vec<String>,
        /// Flags for Cython.
        cythonflags: Vec<String>,
        /// Compile relocatable device code, and run the device link.
        rdc: bool,
        /// Whether to precompile the headers that several C++ sources begin with. Default: where
        /// that is likely to pay.
        precompile: Option<bool>,
        /// Settings for the sources that match a glob.
        files: Map<PerFileTable>,
    }
}

/// A language that a source can be compiled as, whatever its suffix.
#[derive(Debug, Clone, Copy)]
pub enum FileLanguage {
    Cuda,
}
choice!(FileLanguage { "cuda" => Cuda });

table! {
    "per-file": struct PerFileTable {
        /// Compile these C or C++ files with nvcc. With CUDA off, they are compiled as their suffix
        /// says.
        language: Option<Located<FileLanguage>>,
        /// GPU architectures for these files, whatever the flags and variables say.
        archs: OneOrMore<Located>,
        /// Compile these files only for those of the wheel's architectures that are named, such as
        /// `"9.0a"` or `">=8.0"`, and leave them out if there is none.
        only_archs: Option<OneOrMore<Located>>,
        /// More macros. False takes away one of the target's.
        defines: Map<Located<Scalar>>,
        /// More flags for C.
        cflags: Vec<String>,
        /// More flags for C++.
        cxxflags: Vec<String>,
        /// More flags for nvcc.
        nvccflags: Vec<String>,
        /// More flags for SWIG.
        swigflags: Vec<String>,
        /// More flags for Cython.
        cythonflags: Vec<String>,
    }
}
