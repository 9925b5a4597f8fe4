//! What resolving a manifest needs from outside: plain facts, flags, and two traits for what is
//! looked up on demand.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::place::Located;
use crate::spec::cuda_archs::ArchList;
use crate::spec::name::Name;
use crate::sys::env::Env;
pub use crate::sys::git::{GitDescription, GitTag, GitTags};
use crate::sys::glob::Glob;

/// The project's files and history.
pub trait ProjectFiles {
    /// The text of a UTF-8 file.
    fn read_text(&self, path: &Path) -> Result<String>;
    /// The content of a file in any encoding.
    fn read_bytes(&self, path: &Path) -> Result<Vec<u8>>;
    /// What is at `path`, following links. `None` if nothing is there.
    fn kind(&self, path: &Path) -> Option<FileKind>;
    /// The files under `base` whose path below it matches `pattern`, in any order. The build and
    /// output directories are left out.
    fn glob(&self, base: &Path, pattern: &Glob) -> Result<Vec<PathBuf>>;
    /// Like `glob`, for what steps have left in the build directory.
    fn glob_outputs(&self, base: &Path, pattern: &Glob) -> Result<Vec<PathBuf>>;
    /// The tags that lead up to the project's commit. `None` if it has no commit.
    fn git_tags(&self) -> Result<Option<GitTags>>;
    /// Where the project's commit stands among `tags`, which are one or more of `git_tags`.
    fn git_description(&self, tags: &[String]) -> Result<GitDescription>;
    /// The project's commit. `None` if it is in no repository and no archive of one.
    fn git_hash(&self) -> Result<Option<String>>;
    /// What a program prints in the project's directory. It runs at most once for one build.
    fn output_of(&self, invocation: &Invocation) -> Result<String>;
}

/// A program, with the arguments and the added variables to run it with.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Invocation {
    /// An absolute path, or a name to look up on `PATH`.
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
}

/// What a program's output has to be true of, which matters in a cross build.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum OutputIsAbout {
    WheelsPlatform,
    AnyPlatform,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    File,
    Directory,
}

/// Answers questions about the libraries and programs that are installed on this machine.
pub trait DependencyLookup {
    /// The facts of `deps.<name>`. The name is `cuda` for the toolkit, else spelled as in `uses`.
    fn describe(&self, name: &str) -> Result<DependencyFacts>;
    /// Like `describe`, before a toolkit is chosen. For NVIDIA's libraries it finds the one that
    /// a build with this need for nvcc would choose.
    fn describe_early(&self, name: &str, needs_nvcc: bool) -> Result<DependencyFacts>;
    /// Why the library that `uses` calls `name` cannot be had, or `None` if it can. `auto` features
    /// ask this, and also ask about `cuda` (any toolkit) and `nvcc` (a toolkit with its compiler).
    fn why_missing(&self, name: &str) -> Result<Option<String>>;
    /// Why this machine cannot run the program `name`, or `None` if it can.
    fn why_no_program(&self, name: &str) -> Result<Option<String>> {
        let found = self.program(name, OutputIsAbout::AnyPlatform);
        Ok(found.err().map(|error| format!("{error:#}")))
    }
    /// How to run the program `name`, which is a bare name or an absolute path.
    fn program(&self, name: &str, about: OutputIsAbout) -> Result<Invocation>;
    /// The wheel's GPU architectures, given the `archs` of `[tool.xbuild.cuda]`.
    fn wheel_archs(&self, in_manifest: &[Located]) -> Result<WheelArchs>;
}

/// The GPU architectures of a wheel, whichever setting chose them.
#[derive(Debug, Clone)]
pub struct WheelArchs {
    pub list: ArchList,
    /// The major and minor version of the toolkit that builds them.
    pub cuda: (u32, u32),
}

/// What expressions read as `deps.<name>`.
#[derive(Debug, Clone, Default)]
pub struct DependencyFacts {
    /// The version, from which `major` and `minor` are derived. A label such as `+cu128` is dropped.
    pub version: Option<String>,
    pub root: Option<PathBuf>,
    pub include_dirs: Vec<PathBuf>,
    pub library_dirs: Vec<PathBuf>,
    pub cxxflags: Vec<String>,
    pub ldflags: Vec<String>,
    /// Whether the library was built with libstdc++'s C++11 ABI, where that is known.
    pub cxx11_abi: Option<bool>,
}

/// What expressions read as `python`.
#[derive(Debug, Clone, Default, Serialize)]
pub struct PythonFacts {
    pub executable: PathBuf,
    pub version: String,
    pub major: u32,
    pub minor: u32,
    /// The ending of an extension module's file, such as `.cpython-312-x86_64-linux-gnu.so`.
    pub ext_suffix: String,
    pub include_dir: PathBuf,
}

/// What expressions read as `platform`.
#[derive(Debug, Clone, Default, Serialize)]
pub struct PlatformFacts {
    /// `linux` or `macos`.
    pub os: String,
    /// `x86_64` or `aarch64`.
    pub arch: String,
}

/// What a manifest can learn about a build before its features are decided.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub env: &'a Env,
    pub python: &'a PythonFacts,
    pub platform: &'a PlatformFacts,
    /// The build is for an editable install.
    pub editable: bool,
    pub files: &'a dyn ProjectFiles,
    pub dependencies: &'a dyn DependencyLookup,
}

/// The absolute directories of one variant, which expressions read as `dirs`.
#[derive(Debug, Clone, Default)]
pub struct Dirs {
    pub build: PathBuf,
    /// Where headers, templates and commands write their files.
    pub generated: PathBuf,
}

/// The command-line flags that turn features on and off.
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

/// The command-line flags that bear on a wheel's name and version.
#[derive(Debug, Clone, Default)]
pub struct VersionFlags {
    pub label: LabelChoice,
    /// `--build-number`
    pub build_number: Option<String>,
    pub dist_name: DistNameChoice,
}

/// Which distribution a wheel belongs to.
#[derive(Debug, Clone, Default)]
pub enum DistNameChoice {
    /// The manifest's `dist-name`, or else `project.name`.
    #[default]
    Auto,
    /// `--no-dist-name`
    Project,
    /// `--dist-name`
    Given(Name),
}

/// Which label the version gets: its local part, such as the `cu128` of `1.0+cu128`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum LabelChoice {
    /// With CUDA on, `version.local` or else `cu<major><minor>`. With CUDA off, no label.
    #[default]
    Auto,
    /// `--no-local-version`
    None,
    /// `--local-version`
    Given(String),
}
