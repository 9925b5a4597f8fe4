//! `xbuild release`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use glob::Pattern;
use serde_json::{Map, Value, json};

use super::stages::{Goal, Stages};
use super::wheel::WheelFlags;
use crate::exec::{Limits, make_wants_a_dry_run};
use crate::package::index::write_site;
use crate::pipeline::release::{self, Shard};
use crate::pipeline::{Context, Packed, Request, SdistRequest, Timings, make_sdist};
use crate::sys::env::Env;
use crate::ui::{BuildProgress, Ui};

/// Build the manifest's grid of wheels and the sdist, and print their paths
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xbuild release --fetch --site site
  xbuild release --fetch --list                 The variants' names, for a CI matrix
  xbuild release --fetch --only 'cp313-cu130-*'")]
pub struct Args {
    /// Print the variants' names, and build nothing
    #[arg(long, conflicts_with = "site")]
    list: bool,
    /// Build only the variants whose names match, and the sdist only if `sdist` does. Repeatable
    #[arg(long, value_name = "GLOB")]
    only: Vec<Pattern>,
    /// Also add what was built to the package index in this directory
    #[arg(long, value_name = "DIR")]
    site: Option<PathBuf>,
    /// Give that site the index of `xbuild index --variants` too
    #[arg(long, requires = "site")]
    variants: bool,
    #[command(flatten)]
    wheel: WheelFlags,
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<()> {
    let flags = &args.wheel.flags;
    let mut request = args.wheel.request(env)?;
    let progress = BuildProgress::new(ui, false);
    let context = flags.context(env, ui, &progress, Timings::start())?;
    let shard = release::select(&context, &mut request, &args.only)?;
    if args.list {
        return list(&shard, ui);
    }

    // The sdist comes first, because it is quick and may fail.
    let has_sdist = shard.has_sdist && !make_wants_a_dry_run(env);
    let site = args.site.map(|dir| env.absolute(dir));
    let sdist = has_sdist
        .then(|| write_sdist(&request, site.as_deref(), &context, ui))
        .transpose()?;
    let finish = |wheels: &[Packed], is_complete: bool| {
        if let Some(path) = sdist.as_ref().filter(|_| !ui.json) {
            ui.result(path.display());
        }
        let files = wheels.iter().map(|it| it.path.clone()).chain(sdist.clone());
        let site = site.as_ref().filter(|_| is_complete);
        let site = site
            .map(|dir| add_to_site(files.collect(), dir, args.variants, ui))
            .transpose()?;
        Ok(Map::from_iter([
            ("sdist".to_owned(), json!(sdist)),
            ("site".to_owned(), json!(site)),
        ]))
    };
    let stages = Stages {
        goal: Goal::Wheel,
        flags,
        request,
        explain: args.wheel.explain,
    };
    stages.run_and_then(env, ui, finish)
}

fn list(shard: &Shard, ui: &Ui) -> Result<()> {
    let names = Vec::from_iter(shard.variants.iter().map(|it| &it.name));
    if ui.json {
        return ui.result_json(&json!({ "variants": names }));
    }
    for name in names {
        ui.result(name);
    }
    Ok(())
}

fn write_sdist(
    request: &Request,
    site: Option<&Path>,
    context: &Context,
    ui: &Ui,
) -> Result<PathBuf> {
    let of_sdist = SdistRequest {
        project: request.project.clone(),
        manifest: request.manifest.clone(),
        out: request.out.clone(),
        threads: Limits::of(None, context.env)?.jobs,
        site: site.map(Path::to_owned),
        python: request
            .axes
            .pythons
            .first()
            .filter(|it| *it != "all")
            .cloned(),
        torch: request.axes.torch.last().cloned(),
        config_settings: request.config_settings.clone(),
    };
    let sdist = make_sdist(&of_sdist, context.env, || Ok(context.toolbox.clone()))?;
    for warning in &sdist.warnings {
        ui.warn(warning);
    }
    Ok(sdist.path)
}

/// The releases that `site` holds already stay listed.
fn add_to_site(
    mut files: Vec<PathBuf>,
    site: &Path,
    with_variants: bool,
    ui: &Ui,
) -> Result<Value> {
    files.extend(site.is_dir().then(|| site.to_owned()));
    let summary = write_site(&files, site, None, with_variants)?;
    for warning in &summary.warnings {
        ui.warn(warning);
    }
    ui.note(format!("The index is in {}", site.display()));
    Ok(json!(summary))
}
