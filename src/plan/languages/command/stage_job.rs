//! What `xbuild __stage` is told: the files to lay out as they will be in the wheel.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct StageJob {
    /// The empty directory that stands for the root of the wheel.
    pub tree: PathBuf,
    pub packages: Vec<PathBuf>,
    /// What is added to the packages. A later file replaces an earlier one.
    pub parts: Vec<StagedPart>,
    /// The path and the text of `METADATA`. Many packages read their version from it on import.
    pub metadata: (String, String),
    /// The lines of `exclude`.
    pub exclude: Vec<String>,
    /// xbuild's build and output directories, which no package includes.
    pub own_dirs: Vec<PathBuf>,
    /// In a cross build, CMake names modules with the first, and the wheel has the second.
    pub ext_suffixes: (String, String),
}

#[derive(Serialize, Deserialize)]
pub enum StagedPart {
    /// A file, with its path in the wheel.
    File { from: PathBuf, to: String },
    /// A file or the contents of a directory, for the wheel's directory `dest`.
    Files {
        from: PathBuf,
        /// Chooses among the files of a directory.
        glob: Option<String>,
        dest: String,
    },
}
