//! `xbuild detect`.

use anyhow::Result;

use super::build_flags::BuildFlags;
use crate::pipeline::Timings;
use crate::pipeline::detect_report::detect_report;
use crate::sys::env::Env;
use crate::ui::{self, BuildProgress, Ui};

/// Report each tool and library: its version, its path, and why that one was chosen
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xbuild detect
  xbuild detect --python all
  xbuild detect --cuda=12.9 --cuda-archs 9.0a    Fail unless this would work
  xbuild detect --cuda --fetch --json")]
pub struct Args {
    #[command(flatten)]
    flags: BuildFlags,
}

pub fn run(Args { flags }: Args, env: &Env, ui: &Ui) -> Result<()> {
    let progress = BuildProgress::new(ui, false);
    let context = flags.context(env, ui, &progress, Timings::start())?;
    let report = detect_report(&context, &flags.request(env)?)?;

    if ui.json {
        ui.result_json(&report)?;
    } else {
        ui.result(ui::detect::report(ui, &report));
    }
    for warning in &report.warnings {
        ui.warn(warning);
    }
    match report.into_failure() {
        Some(error) => Err(error),
        None => Ok(()),
    }
}
