//! `xbuild build`.

use anyhow::Result;

use super::build_flags::BuildFlags;
use super::stages::{Goal, Stages};
use crate::sys::env::Env;
use crate::ui::Ui;

/// Configure, generate, compile and link
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xbuild build --cuda --cuda-archs native
  xbuild build --explain --dry-run")]
pub struct Args {
    /// Print the commands of the steps that are not up to date, and run none
    #[arg(long)]
    dry_run: bool,
    /// Say why each step runs again
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    flags: BuildFlags,
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<()> {
    let goal = if args.dry_run {
        Goal::DryRun
    } else {
        Goal::Build
    };
    let stages = Stages {
        goal,
        flags: &args.flags,
        request: args.flags.request(env)?,
        explain: args.explain,
    };
    stages.run(env, ui)
}
