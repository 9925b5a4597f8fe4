//! All that `xbuild __cmake` needs to build one `[[tool.xbuild.cmake]]` table.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The variable through which the scheduler tells a step how many jobs it may run.
pub const JOBS_VARIABLE: &str = "XBUILD_STEP_JOBS";

/// Relative paths start at the project root, which is the working directory of the child.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Job {
    /// The table's name, for messages.
    pub name: String,
    /// The directory of the top `CMakeLists.txt`.
    pub source: PathBuf,
    /// Owned by the child and kept between runs. CMake's build tree is `build_tree()`.
    pub work_dir: PathBuf,
    /// Emptied, then filled with the stripped results.
    pub staging: PathBuf,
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
    /// `cmake --install`, with `staging` as the prefix.
    #[default]
    Install,
    /// Globs over the build tree, each with the directory below `staging` that its matches land in.
    Collect(Vec<(String, PathBuf)>),
}

impl Job {
    /// The `cmake` crate always builds in `build` below the directory that it is given.
    pub fn build_tree(&self) -> PathBuf {
        self.work_dir.join("build")
    }
}
