//! `xbuild wheel`.

use std::path::PathBuf;

use anyhow::Result;

use super::build_flags::BuildFlags;
use super::stages::{Goal, Stages};
use crate::pipeline::{LoadCheck, Request};
use crate::sys::env::Env;
use crate::sys::error::usage;
use crate::ui::Ui;

/// Build wheels, and print their paths
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pip install $(xbuild wheel)
  xbuild wheel --cuda --fetch
  xbuild wheel --python 3.10 --python 3.13 --cpu --cuda=12.9 --cuda=13.0 --repair")]
pub struct Args {
    /// Where the wheels go [default: DIR/dist]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Make the wheels portable, as `xbuild repair` does
    #[arg(long)]
    repair: bool,
    /// Install each wheel, import its modules and run its tests, and write only those that pass
    #[arg(long, conflicts_with_all = ["editable", "metadata_only"])]
    test: bool,
    /// Write the wheels without checking that their binaries will load
    #[arg(long)]
    no_check: bool,
    /// Say why each step runs again
    #[arg(long)]
    explain: bool,
    /// For the backend's `build_editable`
    #[arg(long, hide = true, conflicts_with_all = ["repair", "manylinux"])]
    editable: bool,
    /// For the backend's `prepare_metadata_*`
    #[arg(long, hide = true, conflicts_with_all = ["repair", "manylinux"])]
    metadata_only: bool,
    #[command(flatten)]
    flags: BuildFlags,
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<()> {
    let request = Request {
        out: args.out.map(|dir| env.absolute(dir)),
        repair: args.repair,
        test: args.test,
        load_check: if args.no_check {
            LoadCheck::Skip
        } else {
            LoadCheck::Refuse
        },
        editable: args.editable,
        metadata_only: args.metadata_only,
        ..args.flags.request(env)?
    };
    if request.editable && request.axes.has_foreign_arch() {
        return Err(usage(
            "an editable install stays on this machine, so it cannot be for another processor",
            "leave out `arch`, or build a wheel",
        ));
    }

    let stages = Stages {
        goal: Goal::Wheel,
        flags: &args.flags,
        request,
        explain: args.explain,
    };
    stages.run(env, ui)
}
