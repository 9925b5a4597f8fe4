//! `xbuild __stage`: the child process that fills a command's `dirs.staged`.

use std::path::PathBuf;

use anyhow::Result;

use crate::package::stage;

/// Lays packages out with what has been built, as planned by another xbuild
#[derive(clap::Args)]
pub struct Args {
    /// A JSON file that lists the files
    job: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    stage(&serde_json::from_slice(&fs_err::read(&args.job)?)?)
}
