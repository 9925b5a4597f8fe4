//! One shape for everything that `uses` can name.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{CompilerKind, LooseVersion, Origin};
use crate::target::FrameworkKind;

/// What it takes to compile against a library, link it and load it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Dependency {
    pub name: String,
    /// Empty if the library states none.
    pub version: LooseVersion,
    pub root: PathBuf,
    pub include_dirs: Vec<PathBuf>,
    pub library_dirs: Vec<PathBuf>,
    /// Flags for the host compiler, with no `-I` and no `-std`. Those that nvcc lacks must be
    /// wrapped for it.
    pub compile_flags: Vec<String>,
    /// What C gets in place of `compile_flags`, if the library tells the languages apart.
    pub c_flags: Option<Vec<String>>,
    /// Flags for nvcc alone, passed as they stand.
    pub nvcc_flags: Vec<String>,
    /// Arguments that follow the objects in the link, with no `-L` and no run-time path.
    pub link_args: Vec<String>,
    /// It has a static library of C++, so the C++ compiler has to link even a target in C.
    pub needs_cxx_runtime: bool,
    /// Where its shared libraries are, unless the loader looks there anyway.
    pub runtime_dirs: Vec<RuntimeDir>,
    /// The oldest C++ standard that its headers compile with: 17 for C++17.
    pub min_cxx_std: Option<u32>,
    /// The value of `_GLIBCXX_USE_CXX11_ABI` that it was built with, if that is known.
    pub cxx11_abi: Option<bool>,
    /// The CUDA version that it was built with.
    pub cuda_version: Option<LooseVersion>,
    /// Files to compile into each target that uses it.
    pub sources: Vec<ExtraSource>,
    /// More `compile_flags`, for when `sources` are in a shared library of their own.
    pub shared_runtime_flags: Vec<String>,
    /// A function that a shared library has to call before it uses the runtime in `sources`.
    pub library_setup_function: Option<String>,
    /// More `compile_flags`, for when the manifest says that its modules need no GIL.
    pub free_threaded_flags: Vec<String>,
    /// Its own build code compiles modules with `-fvisibility=hidden`.
    pub hides_symbols: bool,
    /// Its own build code gives nvcc no `-DNDEBUG`, so kernels check their arguments with `assert`.
    pub keeps_cuda_asserts: bool,
    /// A macro to define as the last part of the extension's name.
    pub extension_name_macro: Option<String>,
    /// What an extension links as well, unless it is built for abi3.
    pub full_api_link_args: Vec<String>,
    pub origin: Origin,
}

/// A directory that the loader has to search for a dependency's shared libraries.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RuntimeDir {
    pub path: PathBuf,
    /// The directory relative to site-packages, if it is in there and so within reach of `$ORIGIN`.
    pub in_site_packages: Option<PathBuf>,
}

/// A source file of a dependency that its users compile, as nanobind's do.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ExtraSource {
    pub path: PathBuf,
    /// Compiler flags for this file alone.
    pub flags: Vec<String>,
}

impl Dependency {
    /// A Python package in `root`, with no directories or flags yet.
    pub(super) fn of_package(root: PathBuf, version: LooseVersion) -> Self {
        Self {
            version,
            root,
            origin: Origin::new("installed for this Python"),
            ..Self::default()
        }
    }

    pub(super) fn with_origin(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    /// Whether this is torch or TensorFlow, whose headers make every compile slow and large.
    pub fn is_framework(&self) -> bool {
        FrameworkKind::named(&self.name).is_some()
    }

    pub fn flags_for(&self, compiler: CompilerKind) -> &[String] {
        match (compiler, &self.c_flags) {
            (CompilerKind::C, Some(flags)) => flags,
            _ => &self.compile_flags,
        }
    }

    /// All that another build system needs to compile against it.
    pub fn cxxflags(&self) -> Vec<String> {
        let includes = self
            .include_dirs
            .iter()
            .map(|dir| format!("-I{}", dir.display()));
        let standard = self.min_cxx_std.map(|year| format!("-std=c++{year}"));
        includes
            .chain(self.compile_flags.iter().cloned())
            .chain(standard)
            .collect()
    }

    /// All that another build system needs to link it.
    pub fn ldflags(&self) -> Vec<String> {
        let dirs = self
            .library_dirs
            .iter()
            .map(|dir| format!("-L{}", dir.display()));
        dirs.chain(self.link_args.iter().cloned()).collect()
    }
}
