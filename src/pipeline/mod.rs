//! The stages in order, for one wheel or a grid of them: configure, build, pack.

mod binaries;
mod configure;
mod editable;
mod members;
mod pack;
mod portable;
pub mod project_files;
mod sdist;
mod survey;
mod timings;
mod tools;
mod variant;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

pub use pack::Packed;
pub use sdist::make_sdist;
pub use survey::survey;
pub use timings::Timings;
pub use variant::{Summary, Variant};

use crate::detect::CudaRequest;
use crate::exec::{self, BuildReport, Observer, Outcome, Slots};
use crate::fetch::Toolbox;
use crate::manifest::{FeatureFlags, VersionFlags};
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::sys::fingerprints::Fingerprints;
use crate::target::Manylinux;

/// What the command line asks for. Paths are absolute.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub project: PathBuf,
    pub build_dir: Option<PathBuf>,
    pub out: Option<PathBuf>,
    pub pythons: Vec<String>,
    pub cuda: Vec<CudaRequest>,
    pub cpu: bool,
    pub cuda_archs: Option<String>,
    pub manylinux: Option<Manylinux>,
    /// Its `cuda` is filled in for each variant.
    pub features: FeatureFlags,
    pub version: VersionFlags,
    pub launcher: Vec<String>,
    pub editable: bool,
    /// Nothing is built, and the wheel holds only `.dist-info`.
    pub metadata_only: bool,
    pub repair: bool,
    /// Nothing is taken from an earlier build in the same directory.
    pub from_scratch: bool,
}

/// Hears of progress as it is made.
pub trait Progress: Observer {
    fn note(&self, message: &str);
    fn repaired(&self, report: &crate::repair::RepairReport);
    fn wants_color(&self) -> bool;
}

/// What a command works with.
pub struct Context<'a> {
    pub env: &'a Env,
    pub cache: Arc<Cache>,
    pub fingerprints: Fingerprints,
    pub toolbox: Toolbox<'a>,
    pub progress: &'a dyn Progress,
    pub timings: Timings,
}

pub struct Failure {
    pub variant: String,
    pub error: anyhow::Error,
}

/// The wheels of one command. One that fails moves to `failures`, and the others go on.
pub struct Grid<'a> {
    context: &'a Context<'a>,
    request: &'a Request,
    pub source: PathBuf,
    pub build_dir: PathBuf,
    pub out: PathBuf,
    pub variants: Vec<Variant>,
    pub failures: Vec<Failure>,
    pub report: BuildReport,
}

impl Grid<'_> {
    pub fn compile_commands_file(&self) -> PathBuf {
        self.build_dir.join("compile_commands.json")
    }

    /// Fills `report` with what `build` would do.
    pub fn preview(&mut self) -> Result<()> {
        self.report = self.with_session(exec::preview)?;
        Ok(())
    }

    pub fn build(&mut self, slots: &mut Slots) -> Result<()> {
        let context = self.context;
        let run = || {
            self.with_session(|graphs, session| exec::run(graphs, session, slots, context.progress))
        };
        self.report = context.timings.stage("build", run)?;
        if self.report.count(Outcome::Failed) > 0 {
            // The variant that holds them may be about to leave the grid.
            self.save_fingerprints()?;
        }
        let mut errors: Vec<_> = self
            .report
            .steps
            .iter_mut()
            .filter(|step| step.outcome == Outcome::Failed)
            .filter_map(|step| Some((step.variant.clone(), step.error.take()?)))
            .collect();
        self.keep_going(|variant| {
            let first = errors
                .extract_if(.., |(name, _)| *name == variant.name)
                .next();
            first.map_or_else(|| binaries::check_linked(variant), |(_, error)| Err(error))
        });
        self.failures.extend(
            errors
                .into_iter()
                .map(|(variant, error)| Failure { variant, error }),
        );
        Ok(())
    }

    /// Saves what makes the next run quick.
    pub fn finish(&self) -> Result<()> {
        let context = self.context;
        self.save_fingerprints()?;
        context.cache.trim();
        if let Some(error) = context.cache.write_error() {
            context.progress.warn(&format!(
                "cannot write to the cache, so the next clean build gains nothing: {error}"
            ));
        }
        Ok(())
    }

    fn save_fingerprints(&self) -> Result<()> {
        let Some(variant) = self.variants.first() else {
            return Ok(());
        };
        Ok(self
            .context
            .fingerprints
            .save(&variant.dir.fingerprints_file())?)
    }

    fn with_session<T>(&self, work: impl FnOnce(&[&crate::plan::Graph], exec::Session) -> T) -> T {
        let Context {
            env,
            cache,
            fingerprints,
            progress,
            ..
        } = self.context;
        let graphs: Vec<_> = self
            .variants
            .iter()
            .map(|variant| &variant.plan.graph)
            .collect();
        let locks: Vec<_> = self.variants.iter().map(|variant| &variant.dir).collect();
        let project = self
            .variants
            .first()
            .map_or("", |variant| variant.settings.metadata.name.as_str());
        work(
            &graphs,
            exec::Session {
                project,
                env,
                cache,
                fingerprints,
                locks: &locks,
                color: progress.wants_color(),
                began: self.context.timings.began_at(),
            },
        )
    }

    fn keep_going(&mut self, mut work: impl FnMut(&Variant) -> Result<()>) {
        self.variants.retain(|variant| {
            let error = work(variant).err();
            let succeeded = error.is_none();
            self.failures.extend(error.map(|error| Failure {
                variant: variant.name.clone(),
                error,
            }));
            succeeded
        });
    }
}
