//! The stages in order, for one wheel or a grid of them: configure, build, pack.
//!
//! `axes` spans the cells that the flags ask for, `choose` settles each as a `Target`, `variant`
//! resolves the manifest and plans for it, and `grid` gathers the results. From then on a [`Grid`]
//! carries the variants through `configure`, `build` and `pack`, and one that fails leaves the
//! others going. Packing gathers `members`, has them checked against the target, lets `portable`
//! repair or relocate them, and ends with `load_check`. Under `--test`, `wheel_test` follows.
//! For a `project` that its `own_backend` builds, the members are those of that backend's wheel.
//! Building takes several `rounds` if commands decide the sources, and checks `late_outputs`.
//! `selection` narrows a build to the targets or files that are named, and `watch` tells when to
//! build again. `torch` has what is particular to that framework.
//! `editable`, `release`, `sdist` and `detect_report` serve the commands of those names, and
//! `comparison` serves `init`.

mod axes;
mod build;
mod choose;
pub mod comparison;
mod configure;
mod cuda_libraries;
mod debug_archive;
pub mod detect_report;
mod editable;
mod gpu_warnings;
mod grid;
mod late_outputs;
mod load_check;
mod members;
mod own_backend;
mod pack;
mod portable;
mod prebuilt;
mod program_output;
mod project;
pub mod project_files;
pub mod release;
mod rounds;
mod sdist;
mod selection;
mod timings;
mod torch;
mod variant;
mod variant_tools;
pub mod watch;
mod wheel_test;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use axes::Axes;
pub use load_check::LoadCheck;
pub use pack::Packed;
pub use prebuilt::{published_sdist, write_with_version};
pub use project::ManifestFile;
pub use sdist::{SdistRequest, make_sdist};
pub use timings::Timings;
pub use torch::missing_requirements;
pub use variant::{Summary, Variant};

use self::grid::Planning;
use self::watch::InputLog;
use crate::check::load::Finding;
use crate::exec::{BuildReport, StepListener};
use crate::fetch::Toolbox;
use crate::manifest::{FeatureFlags, VersionFlags};
use crate::plan::{DebugInfo, Graph};
use crate::repair::RepairReport;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::sys::fingerprints::Fingerprints;

/// The directory, within the build directory, that has one for each second manifest.
const MANIFESTS_DIR: &str = "manifests";

/// What the command line asks for. Paths are absolute.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub project: PathBuf,
    pub manifest: ManifestFile,
    pub build_dir: Option<PathBuf>,
    pub out: Option<PathBuf>,
    pub axes: Axes,
    pub cuda_archs: Option<String>,
    /// The feature flags. Their `cuda` is filled in for each cell of the grid.
    pub features: FeatureFlags,
    pub debug_info: Option<DebugInfo>,
    pub version: VersionFlags,
    pub launcher: Vec<String>,
    /// The values of `-C`.
    pub config_settings: Vec<(String, String)>,
    /// The site directories of the environment that an isolated build is for.
    pub user_sites: Vec<PathBuf>,
    pub editable: bool,
    /// Build nothing, and put only `.dist-info` in the wheel.
    pub metadata_only: bool,
    pub repair: bool,
    /// Hold each wheel back until it has passed its tests.
    pub test: bool,
    pub load_check: LoadCheck,
    /// Take nothing from an earlier build in the same directory.
    pub from_scratch: bool,
    /// The targets and files to build, as the user wrote them. None stands for all.
    pub names: Vec<PathBuf>,
    /// After a step has failed, still run those that do not need it.
    pub keep_going: bool,
}

impl Request {
    /// Where in `build_dir` this manifest keeps its variants and its editable installs.
    fn manifest_dir_in(&self, build_dir: &Path) -> PathBuf {
        match self.manifest.second() {
            Some(name) => build_dir.join(MANIFESTS_DIR).join(name),
            None => build_dir.to_owned(),
        }
    }
}

/// Receives the progress of all stages, as `StepListener` does that of steps.
pub trait Progress: StepListener {
    fn note(&self, message: &str);
    fn repaired(&self, report: &RepairReport);
    /// The findings of a load check that did not stop the wheel.
    fn checked(&self, findings: &[Finding]);
    fn wants_color(&self) -> bool;
}

/// The services that a command works with.
pub struct Context<'a> {
    pub env: &'a Env,
    pub cache: Arc<Cache>,
    pub fingerprints: Fingerprints,
    /// The toolbox of this machine, from which each target's is derived.
    pub toolbox: Toolbox<'a>,
    pub progress: &'a dyn Progress,
    pub timings: Timings,
    /// Where the stages note what the build depends on, under `--watch`.
    pub inputs: InputLog,
}

/// An error that ended one variant.
pub struct Failure {
    pub variant: String,
    pub error: anyhow::Error,
}

/// The variants of one command. One that fails moves to `failures`, and the others go on.
pub struct Grid<'a> {
    context: &'a Context<'a>,
    request: &'a Request,
    /// The real path of the project's directory.
    pub source: PathBuf,
    pub build_dir: PathBuf,
    pub out: PathBuf,
    pub variants: Vec<Variant>,
    pub failures: Vec<Failure>,
    pub report: BuildReport,
    /// By the variant's name, the steps to run if those are not all.
    parts: HashMap<String, Graph>,
    /// `None` until the variants have been planned.
    planning: Option<Planning<'a>>,
}

impl Grid<'_> {
    pub fn compile_commands_file(&self) -> PathBuf {
        self.build_dir.join("compile_commands.json")
    }
}
