//! One shape for everything that `uses` can name.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Origin, Version};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Dependency {
    pub name: String,
    /// Empty if it has none.
    pub version: Version,
    pub root: PathBuf,
    pub include_dirs: Vec<PathBuf>,
    pub library_dirs: Vec<PathBuf>,
    /// For the host compiler, with no `-I` and no `-std`. Those that nvcc lacks must be wrapped for it.
    pub compile_flags: Vec<String>,
    /// For nvcc alone, as they stand.
    pub nvcc_flags: Vec<String>,
    /// For the host compiler's link, after the objects, with no `-L` and no run-time path.
    pub link_args: Vec<String>,
    /// Where its shared libraries are, unless the loader looks there anyway.
    pub runtime_dirs: Vec<RuntimeDir>,
    /// 17 for C++17.
    pub min_cxx_std: Option<u32>,
    pub cxx11_abi: Option<bool>,
    /// The CUDA version that it was built with.
    pub cuda_version: Option<Version>,
    /// Files to compile into each target that uses it.
    pub sources: Vec<ExtraSource>,
    /// A macro to define as the last part of the extension's name.
    pub extension_name_macro: Option<String>,
    /// What an extension links as well, unless it is built for abi3.
    pub full_api_link_args: Vec<String>,
    pub origin: Origin,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RuntimeDir {
    pub path: PathBuf,
    /// Its place below site-packages, to be reached through `$ORIGIN`. Otherwise `path` is the way.
    pub in_site_packages: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ExtraSource {
    pub path: PathBuf,
    /// For this file alone.
    pub flags: Vec<String>,
}

impl Dependency {
    /// Whether this is torch or TensorFlow, whose headers make every compile slow and large.
    pub fn is_framework(&self) -> bool {
        crate::target::FrameworkKind::named(&self.name).is_some()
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
