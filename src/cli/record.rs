//! `xbuild __record`, through which the commands of a build that is being recorded go.

use std::path::PathBuf;
use std::process::{ExitCode, Output};

use anyhow::Result;

use crate::cc;
use crate::recording::Recorder;
use crate::sys::env::Env;
use crate::ui::Ui;

/// Records a compile or a link for another xbuild
#[derive(clap::Args)]
pub struct Args {
    /// The recording's directory
    dir: PathBuf,
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<String>,
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<ExitCode> {
    let output = Recorder::open(&args.dir, env)?.run(&args.command)?;
    Ok(end_as(&output, ui))
}

/// Prints what the command printed, and gives its exit status.
pub fn end_as(output: &Output, ui: &Ui) -> ExitCode {
    ui.pass_on(&output.stdout, &output.stderr);
    cc::end_as(output.status)
}
