//! `xbuild configure`.

use anyhow::Result;

use super::build_flags::BuildFlags;
use super::stages::{Goal, Stages};
use crate::sys::env::Env;
use crate::ui::Ui;

/// Settle features and version, and write generated headers and compile_commands.json
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xbuild configure --cuda --feature nccl
  xbuild configure && clangd --compile-commands-dir=build/xbuild")]
pub struct Args {
    #[command(flatten)]
    flags: BuildFlags,
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<()> {
    let stages = Stages {
        goal: Goal::Configure,
        flags: &args.flags,
        request: args.flags.request(env)?,
        explain: false,
    };
    stages.run(env, ui)
}
