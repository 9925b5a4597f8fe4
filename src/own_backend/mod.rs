//! Has a project's own PEP 517 backend build one wheel, or the sdist.
//!
//! For a wheel, [`build`] runs in a child process, `xbuild __backend`, on the planner's job. The
//! backend works in a `workspace`, which is a copy of the checkout. It finds the variant's compilers
//! as `wrappers` on its `PATH`, and the toolkit as a `cuda_view`. Each wrapper runs
//! `xbuild __compiler`, which completes the `command` and hands it to `xbuild cc`. `conventions` has
//! the variables and settings that each backend reads, and `hooks` calls it. That is observed, so the
//! step depends on just what the backend touched. A failure is shown by `transcript`. After a success,
//! `harvest` unpacks the wheel and writes a [`BackendReport`] for the stages that follow. In a build for
//! `init`'s comparison, the wrappers hand their commands to a `recording` in place of `xbuild cc`.

mod command;
mod conventions;
mod cuda_view;
mod harvest;
mod hooks;
mod sdist;
mod transcript;
mod workspace;
mod wrappers;

use std::sync::Arc;

use anyhow::Result;

pub use self::command::WrappedCommand;
pub use self::harvest::{BackendReport, is_aside};
use self::hooks::{Distribution, Hooks};
pub use self::sdist::{SdistJob, build_sdist};
pub use self::workspace::{Scratch, Workspace};
use self::wrappers::Wrappers;
use crate::exec::Observer;
use crate::fetch::Toolbox;
use crate::plan::backend_job::{BackendDirs, BackendJob};
use crate::plan::compiler_cache::RECORDING_VARIABLE;
use crate::sys::env::Env;
use crate::sys::fingerprints::Fingerprints;
use crate::sys::observe::Unobserved;
use crate::sys::sealed;

/// Fills the job's output directory, and tells the scheduler what that rests on.
pub fn build(
    job: &BackendJob,
    env: &Env,
    toolbox: &Toolbox,
    fingerprints: &Fingerprints,
) -> Result<()> {
    let roots = &job.setting.roots;
    let dirs = BackendDirs(&roots.build);
    let work = dirs.work();
    workspace::remove(&work)?;

    let python = Arc::new(toolbox.detector().python_at(&job.python, "--python")?);
    let torch_site = job.torch_site.as_deref();
    let python = toolbox.with_torch_before(&python, torch_site, |it| {
        toolbox.with_all_build_requirements(it, &job.backend.requires)
    })?;
    let mut own_dirs = job.setting.own_dirs.clone();
    own_dirs.push(roots.source.join(conventions::MESON_BUILD_DIR));
    let workspace = Workspace::copy(&roots.source, &work, &own_dirs, env)?;

    // The tools' directory is not observed, so it is apart from the copy.
    let tools_dir = work.join("tools");
    let recording = env.path(RECORDING_VARIABLE);
    let wrappers = Wrappers::install(job, &workspace, &tools_dir, recording)?;
    let mut hooks = Hooks::new(
        &job.backend,
        &job.config_settings,
        &workspace,
        python,
        env,
        dirs.log(),
    )?;
    conventions::apply(&mut hooks, job, &wrappers, &tools_dir)?;

    let observer = Observer {
        env,
        roots,
        fingerprints,
        own_paths: vec![
            tools_dir,
            hooks.scratch_dir().to_owned(),
            dirs.log(),
            workspace.boundary.clone(),
        ],
        looking_up_by_stat: Vec::new(),
        copied: Some(&workspace.copied),
    };
    let (wheel, observation) =
        hooks.build_observed(Distribution::Wheel, torch_site, toolbox, &observer)?;

    let products = workspace.earlier_products.iter();
    let reused = Vec::from_iter(
        products.filter(|path| observation.iter().any(|it| observer.has_read(it, path))),
    );
    harvest::collect(
        &wheel,
        job,
        &workspace,
        &wrappers,
        observation.as_ref().ok(),
        &reused,
    )?;
    // Whether make reuses such a file goes by times, which an observation does not hold.
    let observation = match reused.first() {
        Some(path) => Err(Unobserved(format!(
            "it uses {}, from an earlier build",
            roots.spell(path)
        ))),
        None => observation,
    };
    sealed::write(&job.setting.observation_file, &observation)?;
    Ok(workspace::remove(&work)?)
}
