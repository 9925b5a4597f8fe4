use std::sync::Arc;

use anyhow::Result;

use super::build_flags::BuildFlags;
use crate::fetch::Interest;
use crate::pipeline::read_manifest;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::sys::error::usage;
use crate::ui::{self, Ui};

/// Report each tool and library: its version, its path, and why that one was chosen
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xbuild detect
  xbuild detect --python all
  xbuild detect --cuda=12.9 --cuda-archs 9.0a    # fails unless this would work
  xbuild detect --cuda --fetch --json")]
pub struct Args {
    #[command(flatten)]
    flags: BuildFlags,
}

pub fn run(Args { flags }: Args, env: &Env, ui: &Ui) -> Result<()> {
    let project = env.absolute(&flags.dir);
    if !project.is_dir() {
        return Err(usage(format!("{} is not a directory", project.display()), "give a project's directory, or none"));
    }
    // Someone else's pyproject.toml, or a broken one, should not stand between the user and the report.
    let manifest = project.join("pyproject.toml").is_file().then(|| read_manifest(&project)).and_then(|read| {
        read.inspect_err(|error| ui.warn(format!("the project is left out of the report: {error:#}"))).ok()
    });
    let cache = Cache::open(env)?;
    let cache = Arc::new(if flags.no_cache { cache.without_results() } else { cache });
    let chosen = &flags.toolchain;
    let survey = chosen.toolbox(env, cache.clone(), ui).survey(&Interest {
        pythons: &chosen.python,
        cuda: chosen.cuda_requests(),
        cpu: chosen.cpu,
        cuda_archs: chosen.cuda_archs.as_deref(),
        build_requires: manifest.as_ref().map_or(&[], |manifest| manifest.build_requires()),
        uses: manifest.as_ref().map(|manifest| manifest.outside_uses()).unwrap_or_default(),
    });
    cache.trim();
    if ui.json {
        ui.result_json(&survey)?;
    } else {
        ui.result(ui::detect::report(ui, &survey));
    }
    survey.warnings.iter().for_each(|warning| ui.warn(warning));
    survey.failure.map_or(Ok(()), Err)
}
