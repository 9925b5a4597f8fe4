//! `xbuild sdist`.

use std::path::PathBuf;

use anyhow::Result;

use crate::exec::Limits;
use crate::pipeline::make_sdist;
use crate::sys::env::Env;
use crate::ui::Ui;

/// Write a source distribution, and print its path
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xbuild sdist
  xbuild sdist -v -o release     List the files too")]
pub struct Args {
    /// The project's directory
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Where the sdist goes [default: DIR/dist]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<()> {
    let project = env.absolute(args.dir);
    let out = args.out.map(|dir| env.absolute(dir));
    let threads = Limits::of(None, env)?.jobs;
    let sdist = make_sdist(&project, out, threads, env)?;
    for warning in &sdist.warnings {
        ui.warn(warning);
    }

    if ui.json {
        return ui.result_json(&sdist);
    }
    for file in &sdist.files {
        ui.detail(file);
    }
    ui.result(sdist.path.display());
    Ok(())
}
