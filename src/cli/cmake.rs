//! `xbuild __cmake`: the child process in which a CMake step runs.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::cmake;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::sys::fingerprints::Fingerprints;
use crate::ui::Ui;

/// Builds one CMake project, as planned by another xbuild
#[derive(clap::Args)]
pub struct Args {
    /// A JSON file that describes the build
    job: PathBuf,
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<()> {
    let job = serde_json::from_slice(&fs_err::read(&args.job)?)?;
    let fingerprints = Fingerprints::new(Arc::new(Cache::open(env)?));
    let warnings = cmake::run(job, env, &fingerprints)?;
    if !warnings.is_empty() {
        ui.note(warnings);
    }
    Ok(())
}
