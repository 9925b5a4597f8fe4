//! `xbuild __prebuilt`, which the build backend calls on its way from an sdist to a published wheel.

use std::path::PathBuf;

use anyhow::Result;

use crate::exec::Limits;
use crate::package::WriteOptions;
use crate::pipeline::{published_sdist, write_with_version};
use crate::spec::version::parse_version;
use crate::sys::env::Env;
use crate::ui::Ui;

/// Serves the build backend's look-up of a prebuilt wheel
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Describe the sdist in the current directory as JSON, or print null if it names no index
    Describe,
    /// Write a wheel under the sdist's version, and print its path
    Adopt {
        wheel: PathBuf,
        version: String,
        out: PathBuf,
    },
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<()> {
    match args.action {
        Action::Describe => ui.result_json(&published_sdist(env.cwd(), env)?),
        Action::Adopt {
            wheel,
            version,
            out,
        } => {
            let options = WriteOptions {
                threads: Limits::of(None, env)?.jobs,
                timestamp: env.source_date_epoch()?,
                level: None,
                reuse: None,
            };
            let path = write_with_version(&wheel, parse_version(&version)?, &out, options)?;
            ui.result(path.display());
            Ok(())
        }
    }
}
