//! Has a project's own backend build its sdist.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::hooks::{Distribution, Hooks};
use super::workspace::{self, Workspace};
use crate::detect::Python;
use crate::exec::BuildDir;
use crate::fetch::Toolbox;
use crate::manifest::OwnBackend;
use crate::plan::backend_job::BackendDirs;
use crate::sys::env::Env;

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

/// Builds the sdist, and gives its path to `take`, after which it is gone.
pub fn build_sdist<T>(
    job: SdistJob,
    env: &Env,
    toolbox: &Toolbox,
    take: impl FnOnce(&Path) -> Result<T>,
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
    hooks.provide(
        &hooks.requirements(Distribution::Sdist)?,
        torch_site,
        toolbox,
    )?;
    let taken = take(&hooks.build(Distribution::Sdist)?)?;
    workspace::remove(&dirs.work())?;
    Ok(taken)
}
