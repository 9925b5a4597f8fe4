//! `xbuild inspect`

use std::path::PathBuf;

use anyhow::Result;

use super::repair::outside_a_build;
use crate::manifest::RepairOptions;
use crate::repair;
use crate::sys::env::Env;
use crate::ui::Ui;

/// Show a wheel's tags, libraries, GPU code and largest members, and what PyPI would reject
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xbuild inspect dist/*.whl
  xbuild inspect --json dist/*.whl | jq '.[].gpu_code'")]
pub struct Args {
    #[arg(required = true, value_name = "WHEEL")]
    wheels: Vec<PathBuf>,
    /// Count these libraries as ones that users will have
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Search these instead of LD_LIBRARY_PATH and the system's directories
    #[arg(long, value_name = "DIR:DIR")]
    ldpaths: Option<String>,
    /// Accept files that need x86-64-v2 or later
    #[arg(long)]
    disable_isa_ext_check: bool,
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<()> {
    let options = RepairOptions {
        exclude: args.exclude,
        ldpaths: args
            .ldpaths
            .map(|list| RepairOptions::split_ldpaths(&list, env)),
        disable_isa_ext_check: args.disable_isa_ext_check,
        ..RepairOptions::default()
    };
    let inspect =
        |wheel: &PathBuf| outside_a_build(env, |context| repair::inspect(wheel, &options, context));

    if ui.json {
        let inspections: Vec<_> = args.wheels.iter().map(inspect).collect::<Result<_>>()?;
        return ui.result_json(&inspections);
    }
    for (index, wheel) in args.wheels.iter().enumerate() {
        let separator = if index == 0 { "" } else { "\n" };
        ui.result(format!("{separator}{}", ui.inspection(&inspect(wheel)?)));
    }
    Ok(())
}
