//! `xbuild sdist`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::build_flags::{BackendFlags, ManifestFlag};
use super::toolchain_flags::parse_torch;
use crate::detect::TorchRequest;
use crate::exec::Limits;
use crate::fetch::Toolbox;
use crate::pipeline::{SdistRequest, make_sdist};
use crate::sys::cache::Cache;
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
    #[command(flatten)]
    manifest: ManifestFlag,
    /// Where the sdist goes [default: DIR/dist]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The Python that runs the project's own backend [default: the active environment's, else python3]
    #[arg(long, value_name = "PY")]
    python: Option<String>,
    /// The release of torch that it gets
    #[arg(long, value_name = "VERSION", value_parser = parse_torch)]
    torch: Option<TorchRequest>,
    /// Install what that backend requires into xbuild's cache
    #[arg(long)]
    fetch: bool,
    #[command(flatten)]
    backend: BackendFlags,
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<()> {
    let request = SdistRequest {
        project: env.absolute(args.dir),
        manifest: args.manifest.file()?,
        out: args.out.map(|dir| env.absolute(dir)),
        threads: Limits::of(None, env)?.jobs,
        site: None,
        python: args.python,
        torch: args.torch,
        config_settings: args.backend.config_settings(),
    };
    let toolbox = || {
        Ok(Toolbox::new(
            env,
            request.project.clone(),
            Arc::new(Cache::open(env)?),
            args.fetch,
            |text| ui.note(text),
        ))
    };
    let sdist = make_sdist(&request, env, toolbox)?;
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
