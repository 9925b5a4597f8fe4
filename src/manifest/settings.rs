//! A manifest with every condition and expression applied.
//!
//! Paths on disk are absolute. Paths in the wheel are strings with `/`, checked to stay inside it; `""` is its root.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Serialize;

use super::place::{Located, Place};
use super::repair_options::RepairOptions;
use crate::spec::entry_points::EntryPoints;
use crate::spec::metadata::Metadata;
use crate::sys::glob::{Glob, IgnoreList};

/// Which features are on, and why.
#[derive(Debug, Clone, Default)]
pub struct Features {
    /// `cuda` first, then those declared, in file order. `debug` is not among them.
    pub all: Vec<Feature>,
    pub cuda: bool,
    pub debug: bool,
    /// CUDA is on, and a `.cu` source or a CMake project is to be built.
    pub needs_nvcc: bool,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Feature {
    pub name: String,
    pub is_on: bool,
    /// Such as `--feature nccl`, `SINGA_CUDA=OFF` or `default`.
    pub reason: String,
    /// A flag or a variable set it.
    #[serde(skip)]
    pub is_explicit: bool,
    /// Its `env`.
    #[serde(skip)]
    pub variable: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Settings {
    /// Holds the final version, label included.
    pub metadata: Metadata,
    pub entry_points: EntryPoints,
    /// Such as `project.version` or `git tag v1.2`.
    pub version_origin: String,
    pub build_number: Option<String>,
    /// Directories and `.py` files. Each lands in the wheel's root under its last name.
    pub packages: Vec<PathBuf>,
    /// Filters packages, directories in `files`, and what CMake installs, by their path in the wheel.
    pub exclude: IgnoreList,
    /// The oldest Python, as (3, minor).
    pub abi3: Option<Located<(u32, u32)>>,
    /// The default when CUDA is off.
    pub cuda: CudaSettings,
    /// Libraries, then extensions, then executables, each in file order.
    pub targets: Vec<BuildTarget>,
    /// Headers and templates.
    pub generated: Vec<Generated>,
    pub protos: Vec<Proto>,
    pub cmake: Vec<CmakeProject>,
    pub files: Vec<Files>,
    pub commands: Vec<CustomCommand>,
    pub repair: RepairOptions,
    pub warnings: Vec<String>,
}

/// All that `sdist` needs, which takes no Python, compiler or toolkit to work out.
#[derive(Debug, Clone)]
pub struct SdistSettings {
    /// Holds what every wheel will have. Fields that a wheel may add to are marked dynamic.
    pub metadata: Metadata,
    /// By path in the project.
    pub include: IgnoreList,
    pub exclude: IgnoreList,
    /// Those of every variant, as far as they can be told without expressions.
    pub packages: Vec<PathBuf>,
    /// What every variant leaves out of its packages.
    pub wheel_exclude: IgnoreList,
    /// Files that the metadata was read from, which must ship even if ignored.
    pub required: Vec<PathBuf>,
    /// Path in the sdist and text of files that stand in for the git repository.
    pub remembered: Vec<(String, String)>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct CudaSettings {
    /// Entries as written; one may hold several, as `8.0;9.0` does. Empty if not given.
    pub archs: Vec<Located>,
    pub runtime: Linkage,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Linkage {
    #[default]
    Static,
    Shared,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum BuildTargetKind {
    #[default]
    Extension,
    Library(Linkage),
    Executable {
        script: bool,
    },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum WrapperLanguage {
    #[default]
    C,
    Cxx,
}

#[derive(Debug, Clone, Default)]
pub struct BuildTarget {
    pub place: Place,
    pub kind: BuildTargetKind,
    /// Dotted for an extension. Unique among targets, protos and CMake projects.
    pub name: Located,
    /// Its directory in the wheel: an extension's package, else `dest` or the first package.
    /// `None` only for a static library that was given no `dest`, which does not ship.
    pub dest: Option<Located>,
    /// Without `.cu` files when CUDA is off.
    pub sources: Vec<Source>,
    /// Of SWIG's and Cython's output, with the default applied.
    pub language: WrapperLanguage,
    pub uses: Vec<Located>,
    pub include_dirs: Vec<PathBuf>,
    pub library_dirs: Vec<PathBuf>,
    pub libraries: Vec<String>,
    /// Such as `c11` or `gnu99`.
    pub c_std: Option<Located>,
    /// Such as `c++17` or `gnu++20`.
    pub cxx_std: Option<Located>,
    pub flags: Flags,
    pub ldflags: Vec<String>,
    pub rdc: bool,
    pub precompile: Option<bool>,
}

impl BuildTarget {
    /// `dest`, or the root of the wheel.
    pub fn dest_dir(&self) -> &str {
        self.dest.as_ref().map_or("", |dest| dest)
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Flags {
    /// `None` occurs only in a source's flags, and takes away the target's definition.
    pub defines: IndexMap<String, Option<String>>,
    pub cflags: Vec<String>,
    pub cxxflags: Vec<String>,
    pub nvccflags: Vec<String>,
    pub swigflags: Vec<String>,
    pub cythonflags: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Source {
    pub path: PathBuf,
    pub kind: SourceKind,
    /// From every `files` table that matches; they follow the target's.
    pub flags: Flags,
    /// Empty unless a `files` table gives them.
    pub archs: Vec<Located>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SourceKind {
    #[default]
    C,
    Cxx,
    Cuda,
    Assembly,
    Cython,
    Swig,
}

impl SourceKind {
    pub fn of(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()? {
            "c" => Self::C,
            "cc" | "cpp" | "cxx" | "c++" | "C" => Self::Cxx,
            "cu" => Self::Cuda,
            "S" | "s" => Self::Assembly,
            "pyx" => Self::Cython,
            "i" => Self::Swig,
            _ => return None,
        })
    }
}

/// A `header` or a `template`, rendered. It has a `path`, an `output` or both.
#[derive(Debug, Clone, Default)]
pub struct Generated {
    pub place: Place,
    pub text: String,
    /// Relative to `dirs.generated`.
    pub path: Option<Located>,
    /// Its path in the wheel.
    pub output: Option<Located>,
}

#[derive(Debug, Clone, Default)]
pub struct Proto {
    pub place: Place,
    /// `proto<N>` if not given.
    pub name: Located,
    pub root: PathBuf,
    /// All below `root`.
    pub sources: Vec<PathBuf>,
    /// The include prefix, with `/`; may be empty.
    pub cpp: Option<String>,
    /// The dotted package; may be empty.
    pub python: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct CmakeProject {
    pub place: Place,
    /// `cmake<N>` if not given.
    pub name: Located,
    /// Holds a `CMakeLists.txt`.
    pub source: PathBuf,
    /// `dirs.cmake`, which is `<dirs.build>/cmake/<name>/build`.
    pub build_dir: PathBuf,
    /// In CMake's spelling, with those of `pass-env` that are set.
    pub defines: IndexMap<String, String>,
    pub args: Vec<String>,
    pub env: IndexMap<String, String>,
    pub targets: Vec<String>,
    /// `None` whenever there is something to `collect`.
    pub dest: Option<Located>,
    /// A glob in the build tree, and the directory in the wheel that gets its files.
    pub collect: Vec<(Located<Glob>, String)>,
}

impl CmakeProject {
    /// `dest`, or the root of the wheel.
    pub fn dest_dir(&self) -> &str {
        self.dest.as_ref().map_or("", |dest| dest)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Files {
    pub scheme: Scheme,
    /// Never empty.
    pub entries: Vec<FileEntry>,
}

/// Where an installer puts a file. All but `Packages` are directories of the wheel's `.data`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Scheme {
    #[default]
    Packages,
    Scripts,
    Data,
    Headers,
}

#[derive(Debug, Clone, Default)]
pub struct FileEntry {
    /// A file or directory that exists, or that a command, header or template will write.
    pub from: Located<PathBuf>,
    /// The directory that gets the file, or the directory's contents.
    pub dest: String,
}

#[derive(Debug, Clone, Default)]
pub struct CustomCommand {
    pub place: Place,
    /// Never empty. It runs in the project's directory.
    pub run: Vec<String>,
    pub inputs: Vec<PathBuf>,
    /// Never empty, and all under `dirs.build` or `dirs.generated`.
    pub outputs: Vec<PathBuf>,
}
