//! `xbuild index`.

use std::path::PathBuf;

use anyhow::Result;

use crate::package::index::write_site;
use crate::ui::Ui;

/// Write a static package index for each label, such as SITE/cu130/ and SITE/cpu/
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xbuild index dist -o site
  xbuild index dist site -o site     Add to the releases that site already holds
  pip install saxpy --extra-index-url https://example.org/whl/cu130/")]
pub struct Args {
    /// Directories of wheels and sdists, or single files
    #[arg(value_name = "DIR", required = true)]
    inputs: Vec<PathBuf>,
    /// Where to write the pages and copy the files
    #[arg(short, long, value_name = "SITE")]
    out: PathBuf,
    /// Where the site will be served, for the landing page's commands
    /// [default: the browser fills it in]
    #[arg(long)]
    url: Option<String>,
    /// Also write SITE/variants/, from which uv chooses by driver and GPU. Its format is a draft
    #[arg(long)]
    variants: bool,
}

pub fn run(args: Args, ui: &Ui) -> Result<()> {
    let site = write_site(&args.inputs, &args.out, args.url.as_deref(), args.variants)?;
    for warning in &site.warnings {
        ui.warn(warning);
    }

    if ui.json {
        return ui.result_json(&site);
    }
    for index in &site.indexes {
        for file in &index.files {
            ui.detail(format!("{}: {file}", index.label));
        }
        ui.result(index.path.display());
    }
    Ok(())
}
