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
    #[command(flatten)]
    wheel: WheelFlags,
    /// For the backend's `build_editable`
    #[arg(long, hide = true, conflicts_with_all = ["repair", "manylinux", "test"])]
    editable: bool,
    /// For the backend's `prepare_metadata_*`
    #[arg(long, hide = true, conflicts_with_all = ["repair", "manylinux", "test"])]
    metadata_only: bool,
    /// A site directory of the environment that an isolated build is for
    #[arg(long, hide = true)]
    user_site: Vec<PathBuf>,
}

/// The flags that `wheel` and `release` share.
#[derive(clap::Args)]
pub struct WheelFlags {
    /// Where the wheels go [default: DIR/dist]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Make the wheels portable, as `xbuild repair` does
    #[arg(long)]
    repair: bool,
    /// Install each wheel, import its modules and run its tests, and write only those that pass
    #[arg(long)]
    test: bool,
    /// Write the wheels without checking that their binaries will load
    #[arg(long)]
    no_check: bool,
    /// After a step fails, still run all that do not need it
    #[arg(short, long)]
    keep_going: bool,
    /// Say why each step runs again
    #[arg(long)]
    pub explain: bool,
    #[command(flatten)]
    pub flags: BuildFlags,
}

impl WheelFlags {
    pub fn request(&self, env: &Env) -> Result<Request> {
        Ok(Request {
            out: self.out.as_ref().map(|dir| env.absolute(dir)),
            repair: self.repair,
            test: self.test,
            keep_going: self.keep_going,
            load_check: if self.no_check {
                LoadCheck::Skip
            } else {
                LoadCheck::Refuse
            },
            ..self.flags.request(env)?
        })
    }
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<()> {
    let request = Request {
        editable: args.editable,
        metadata_only: args.metadata_only,
        user_sites: args.user_site,
        ..args.wheel.request(env)?
    };
    if request.editable && request.axes.has_foreign_arch() {
        return Err(usage(
            "an editable install stays on this machine, so it cannot be for another processor",
            "leave out `arch`, or build a wheel",
        ));
    }

    let stages = Stages {
        goal: Goal::Wheel,
        flags: &args.wheel.flags,
        request,
        explain: args.wheel.explain,
    };
    stages.run(env, ui)
}
