//! Has a project's own backend build its sdist.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::hooks::{Distribution, Hooks};
use super::workspace::{self, Workspace};
use crate::detect::Python;
use crate::exec::{BuildDir, Observer};
use crate::fetch::Toolbox;
use crate::manifest::OwnBackend;
use crate::plan::Roots;
use crate::plan::backend_job::BackendDirs;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::sys::fingerprints::Fingerprints;

pub struct SdistJob<'a> {
    pub backend: &'a OwnBackend,
    pub config_settings: &'a [(String, String)],
    pub project: &'a Path,
    pub python: Arc<Python>,
    pub torch_site: Option<PathBuf>,
    /// The directory for the copy and the log.
    pub build_dir: PathBuf,
    /// xbuild's build and output directories.
    pub own_dirs: &'a [PathBuf],
}

/// Builds the sdist, and gives its path to `take`, after which it is gone. `take` is also told which of
/// the user's files the backend wrote.
pub fn build_sdist<T>(
    job: SdistJob,
    env: &Env,
    toolbox: &Toolbox,
    take: impl FnOnce(&Path, &[PathBuf]) -> Result<T>,
) -> Result<T> {
    let torch_site = job.torch_site.as_deref();
    let python = toolbox.with_torch_before(&job.python, torch_site, |it| {
        toolbox.with_all_build_requirements(it, &job.backend.requires)
    })?;
    let _lock = BuildDir::open(&job.build_dir, false, || ())?;
    let dirs = BackendDirs(&job.build_dir);
    workspace::remove(&dirs.work())?;
    let workspace = Workspace::copy(job.project, &dirs.work(), job.own_dirs, env)?;

    let mut hooks = Hooks::new(
        job.backend,
        job.config_settings,
        &workspace,
        python,
        env,
        dirs.log(),
    )?;
    let roots = Roots::new(job.project, &job.build_dir);
    let observer = Observer {
        env,
        roots: &roots,
        fingerprints: &Fingerprints::new(Arc::new(Cache::open(env)?)),
        own_paths: vec![hooks.scratch_dir().to_owned(), dirs.log()],
        looking_up_by_stat: Vec::new(),
        copied: Some(&workspace.copied),
    };
    let (sdist, observation) =
        hooks.build_observed(Distribution::Sdist, torch_site, toolbox, &observer)?;
    let written = observation.map(|it| workspace.written_by(&it, &roots));
    let taken = take(&sdist, &written.unwrap_or_default())?;
    workspace::remove(&dirs.work())?;
    Ok(taken)
}
