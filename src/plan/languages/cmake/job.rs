//! All that `xbuild __cmake` needs to build one `[[tool.xbuild.cmake]]` table.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::plan::Roots;

/// The variable through which the scheduler tells a step how many jobs it may run.
pub const JOBS_VARIABLE: &str = "XBUILD_STEP_JOBS";
/// The directory of `staging` that stands for site-packages. The directories beside it stand for
/// the wheel's other schemes.
pub const PACKAGES_DIR: &str = "platlib";

/// The contents of a job file. Relative paths start at the project's root, which is the working
/// directory of the child process.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CmakeJob {
    /// The table's name, for messages.
    pub name: String,
    /// The directory of the top `CMakeLists.txt`.
    pub source: PathBuf,
    /// The variant's build directory. Nothing is installed outside it.
    pub build_dir: PathBuf,
    /// The child's own directory, which is kept between runs. It holds [`Self::build_tree`].
    pub work_dir: PathBuf,
    /// The directory that is emptied, and then filled with the stripped results.
    pub staging: PathBuf,
    /// `CMAKE_INSTALL_PREFIX`, which lies below `staging`.
    pub install_prefix: PathBuf,
    /// `SKBUILD_NULL_DIR`, where projects install what they do not want in the wheel.
    pub discarded: PathBuf,
    /// The directories of the project's Python packages.
    pub packages: Vec<PathBuf>,
    /// `CMAKE_BUILD_TYPE`, unless a define sets it.
    pub profile: String,
    /// The `-D` settings, which include the compilers and their flags. A later one overrides an
    /// earlier one of the same name.
    pub defines: Vec<(String, String)>,
    /// The files that the build tree starts with: each one's path in it, and its text.
    pub generated: Vec<(PathBuf, String)>,
    /// More arguments for the configure step.
    pub args: Vec<String>,
    /// The variables to set for CMake and all that it runs.
    pub env: BTreeMap<String, String>,
    /// The targets to build. An empty list means the default target.
    pub targets: Vec<String>,
    /// The components to install. An empty list means all.
    pub components: Vec<String>,
    /// The `cmake` program.
    pub cmake: PathBuf,
    /// The `ninja` program. Without one, CMake writes Makefiles.
    pub ninja: Option<PathBuf>,
    /// The files whose content identifies the compilers and other tools.
    pub tools: Vec<PathBuf>,
    /// The target Python's site-packages directories, whose libraries are reached by relative
    /// paths.
    pub site_dirs: Vec<PathBuf>,
    /// In a cross build, those of this machine's interpreter, whose native packages are not for
    /// the target.
    pub interpreter_site_dirs: Vec<PathBuf>,
    /// The command that strips the binary named after it. Empty if binaries are to stay whole.
    pub strip: Vec<String>,
    pub harvest: Harvest,
    pub roots: Roots,
    /// Where the child reports what it was observed to touch.
    pub report_file: PathBuf,
}

/// How results get from the build tree into `staging`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Harvest {
    /// `cmake --install`.
    #[default]
    Install,
    /// Globs over the build tree, each with the directory below `staging` that its matches land in.
    Collect(Vec<(String, PathBuf)>),
}

impl CmakeJob {
    /// CMake's build tree. The `cmake` crate always puts it in `build` below its output directory.
    pub fn build_tree(&self) -> PathBuf {
        self.work_dir.join("build")
    }
}
