//! `xbuild completions`.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::ui::Ui;

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xbuild completions bash > ~/.local/share/bash-completion/completions/xbuild")]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args, ui: &Ui) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "xbuild", &mut script);
    ui.result(String::from_utf8(script)?.trim_end());
    Ok(())
}
