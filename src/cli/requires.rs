//! `xbuild __requires`, which answers the backend's `get_requires_for_build_*` hooks.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::build_flags::ManifestFlag;
use crate::fetch::Toolbox;
use crate::pipeline::missing_requirements;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::ui::Ui;

/// Prints what a frontend has to install to build the project in the current directory
#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    python: String,
    /// A site directory of the environment that the build is for
    #[arg(long)]
    user_site: Vec<PathBuf>,
    #[command(flatten)]
    manifest: ManifestFlag,
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<()> {
    let toolbox = Toolbox::new(
        env,
        env.cwd().to_owned(),
        Arc::new(Cache::open(env)?),
        false,
        |_| (),
    );
    let python = toolbox.pythons(&[args.python])?.remove(0);
    for requirement in
        missing_requirements(env.cwd(), &args.manifest.file()?, &args.user_site, &python)?
    {
        ui.result(requirement);
    }
    Ok(())
}
