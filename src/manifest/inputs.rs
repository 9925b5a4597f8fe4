//! What resolving a manifest needs from outside: plain facts, and two traits for what is looked up on demand.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::sys::env::Env;
pub use crate::sys::git::GitDescription;
use crate::sys::glob::Glob;

/// The project's files and history.
pub trait ProjectFiles {
    fn read_text(&self, path: &Path) -> Result<String>;
    /// Follows links. `None` if nothing is there.
    fn kind(&self, path: &Path) -> Option<FileKind>;
    /// The files under `base` whose path below it matches, in any order, outside the build and output directories.
    fn glob(&self, base: &Path, pattern: &Glob) -> Result<Vec<PathBuf>>;
    /// Where the checkout stands among its version tags. `None` outside a repository.
    fn git_description(&self) -> Result<Option<GitDescription>>;
    /// The commit that is checked out. `None` outside a repository.
    fn git_hash(&self) -> Result<Option<String>>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    File,
    Directory,
}

/// What is installed on this machine.
pub trait DependencyLookup {
    /// `deps.<name>`. The name is `cuda` for the toolkit, else spelled as in `uses`.
    fn describe(&self, name: &str) -> Result<DependencyFacts>;
    /// For `auto` features: why this `uses` name cannot be had, or `None` if it can.
    /// Also asked about `cuda` (any toolkit) and `nvcc` (a toolkit with its compiler).
    fn why_missing(&self, name: &str) -> Option<String>;
}

/// `major` and `minor` are derived from `version`, and a label on it is dropped.
#[derive(Debug, Clone, Default)]
pub struct DependencyFacts {
    pub version: Option<String>,
    pub root: Option<PathBuf>,
    pub include_dirs: Vec<PathBuf>,
    pub library_dirs: Vec<PathBuf>,
    pub cxxflags: Vec<String>,
    pub ldflags: Vec<String>,
    pub cxx11_abi: Option<bool>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct PythonFacts {
    pub executable: PathBuf,
    pub version: String,
    pub major: u32,
    pub minor: u32,
    pub ext_suffix: String,
    pub include_dir: PathBuf,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct PlatformFacts {
    /// `linux` or `macos`.
    pub os: String,
    /// `x86_64` or `aarch64`.
    pub arch: String,
}

/// What is known before features settle.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub env: &'a Env,
    pub python: &'a PythonFacts,
    pub platform: &'a PlatformFacts,
    pub editable: bool,
    pub files: &'a dyn ProjectFiles,
    pub dependencies: &'a dyn DependencyLookup,
}

/// Absolute directories of one variant.
#[derive(Debug, Clone, Default)]
pub struct Dirs {
    pub build: PathBuf,
    pub generated: PathBuf,
}

#[derive(Debug, Clone, Default)]
pub struct FeatureFlags {
    /// `--feature`
    pub on: Vec<String>,
    /// `--no-feature`
    pub off: Vec<String>,
    /// `--cuda` or `--cpu`
    pub cuda: Option<bool>,
    /// `--debug`
    pub debug: bool,
}

#[derive(Debug, Clone, Default)]
pub struct VersionFlags {
    pub label: LabelChoice,
    /// `--build-number`
    pub build_number: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum LabelChoice {
    /// `version.local` or `cu<major><minor>` with CUDA on, else none.
    #[default]
    Auto,
    /// `--no-local-version`
    None,
    /// `--local-version`
    Given(String),
}
