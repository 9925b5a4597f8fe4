//! `xbuild schema`.

use anyhow::Result;

use crate::manifest::json_schema;
use crate::ui::Ui;

/// Print the JSON Schema of [tool.xbuild], for editors and validators
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  xbuild schema > xbuild.schema.json")]
pub struct Args {}

pub fn run(_args: Args, ui: &Ui) -> Result<()> {
    ui.result_json(&json_schema())
}
