//! `xbuild __backend`, the child process in which a project's own backend runs, and
//! `xbuild __compiler`, which that backend's compilers lead to.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::cc;
use crate::fetch::Toolbox;
use crate::own_backend::{self, WrappedCommand};
use crate::plan::backend_job::BackendJob;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::sys::fingerprints::Fingerprints;
use crate::ui::Ui;

/// Has a project's own backend build one wheel, as planned by another xbuild
#[derive(clap::Args)]
pub struct Args {
    /// A JSON file that describes the build
    job: PathBuf,
}

/// Runs the compiler behind a wrapper
#[derive(clap::Args)]
pub struct CompilerArgs {
    /// A JSON file that describes the compilers
    settings: PathBuf,
    /// The wrapper's name
    name: String,
    #[arg(last = true)]
    args: Vec<String>,
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<()> {
    let job: BackendJob = serde_json::from_slice(&fs_err::read(&args.job)?)?;
    let cache = Arc::new(Cache::open(env)?);
    let project_dir = job.setting.roots.source.clone();
    let toolbox = Toolbox::new(
        env,
        project_dir,
        cache.clone(),
        job.setting.may_fetch,
        |text| ui.note(text),
    );
    own_backend::build(&job, env, &toolbox, &Fingerprints::new(cache))
}

pub fn run_compiler(args: CompilerArgs, env: &Env, ui: &Ui) -> Result<ExitCode> {
    let command = WrappedCommand::new(&args.settings, &args.name, args.args, env)?;
    if let Some(recorder) = command.recorder()? {
        return Ok(super::record::end_as(&recorder.run(&command.words)?, ui));
    }
    let words = Vec::from_iter(command.words.iter().map(OsString::from));
    if command.compiles() {
        return super::cc::run_words(&words, false, &command.env, ui, |status| {
            command.report(status.success())
        });
    }
    let status = command.env.command(&words[0]).args(&words[1..]).status();
    let status = status.with_context(|| format!("cannot run {}", words[0].display()))?;
    command.report(status.success())?;
    Ok(cc::end_as(status))
}
