//! All that `xbuild __cmake` needs to build one `[[tool.xbuild.cmake]]` table.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The variable through which the scheduler tells a step how many jobs it may run.
pub const JOBS_VARIABLE: &str = "XBUILD_STEP_JOBS";

/// The directory of `staging` that stands for site-packages. Those beside it are the wheel's other schemes.
pub const PACKAGES_DIR: &str = "platlib";

/// Relative paths start at the project root, which is the working directory of the child.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CmakeJob {
    /// The table's name, for messages.
    pub name: String,
    /// The directory of the top `CMakeLists.txt`.
    pub source: PathBuf,
    /// Owned by the child and kept between runs. CMake's build tree is `build_tree()`.
    pub work_dir: PathBuf,
    /// Emptied, then filled with the stripped results.
    pub staging: PathBuf,
    /// Below `staging`.
    pub install_prefix: PathBuf,
    /// `CMAKE_BUILD_TYPE`, unless a define sets it.
    pub profile: String,
    /// In order; a later one overrides an earlier one of the same name. They hold the compilers and their flags.
    pub defines: Vec<(String, String)>,
    /// More arguments for the configure step.
    pub args: Vec<String>,
    /// Set for CMake and all that it runs.
    pub env: BTreeMap<String, String>,
    /// What to build. None means the default target.
    pub targets: Vec<String>,
    pub cmake: PathBuf,
    /// Without it, CMake writes Makefiles.
    pub ninja: Option<PathBuf>,
    /// Files whose content is the identity of the compilers.
    pub tools: Vec<PathBuf>,
    /// The target Python's, whose libraries are reached by relative paths.
    pub site_dirs: Vec<PathBuf>,
    /// The program and its flags, to which a binary's path is added. Empty leaves binaries as they are.
    pub strip: Vec<String>,
    pub harvest: Harvest,
    /// The project's files that the build may read.
    pub inputs: Vec<PathBuf>,
    /// Receives a JSON list of the absolute paths of the files outside `work_dir` that the build read.
    pub deps_file: PathBuf,
}

/// How results get from the build tree into `staging`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Harvest {
    /// `cmake --install`.
    #[default]
    Install,
    /// Globs over the build tree, each with the directory below `PACKAGES_DIR` that its matches land in.
    Collect(Vec<(String, PathBuf)>),
}

impl CmakeJob {
    /// The `cmake` crate always builds in `build` below the directory that it is given.
    pub fn build_tree(&self) -> PathBuf {
        self.work_dir.join("build")
    }
}

/// Whether a variable of the environment steers what CMake finds, or the flags that it starts from.
pub fn is_cmake_variable(name: &str) -> bool {
    let is_setting = ["CMAKE_", "CUDA", "PKG_CONFIG"]
        .iter()
        .any(|start| name.starts_with(start))
        || ["_ROOT", "_DIR", "_HOME", "FLAGS", "LIBRARY_PATH"]
            .iter()
            .any(|end| name.ends_with(end))
        || [
            "CC",
            "CXX",
            "FC",
            "CONDA_PREFIX",
            "MACOSX_DEPLOYMENT_TARGET",
        ]
        .contains(&name);
    let is_incidental = [
        "XBUILD_", "XDG_", "CARGO_", "RUSTUP_", "UV_", "PIP_", "SSL_", "PYENV_", "CCACHE_",
        "SCCACHE_",
    ]
    .iter()
    .any(|start| name.starts_with(start))
        || ["MAKEFLAGS", "MFLAGS", "CMAKE_BUILD_PARALLEL_LEVEL"].contains(&name);
    is_setting && !is_incidental
}
