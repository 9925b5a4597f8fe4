//! `xbuild build`.

use std::mem;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::build_flags::BuildFlags;
use super::stages::{Goal, Stages};
use super::watch;
use crate::exec::make_wants_a_dry_run;
use crate::pipeline::Request;
use crate::sys::env::Env;
use crate::sys::error::usage;
use crate::sys::paths::relative;
use crate::ui::Ui;

/// Configure, generate, compile and link
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xbuild build --cuda --cuda-archs native
  xbuild build --explain --dry-run
  xbuild build demo._core native/kernel.cu    Only this extension and this source
  xbuild build --watch                        Keep an editable install up to date")]
pub struct Args {
    /// Build only these targets or files, and what they need. DIR may be left out before them
    #[arg(index = 2, value_name = "TARGET|FILE")]
    names: Vec<PathBuf>,
    /// Print the commands of the steps that are not up to date, and run none
    #[arg(long)]
    dry_run: bool,
    /// After a step fails, still run all that do not need it
    #[arg(short, long)]
    keep_going: bool,
    /// Build again whenever a file that the build depends on changes, until Ctrl-C
    #[arg(long, conflicts_with_all = ["dry_run", "no_cache"])]
    watch: bool,
    /// Say why each step runs again
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    flags: BuildFlags,
}

pub fn run(mut args: Args, env: &Env, ui: &Ui) -> Result<()> {
    args.tell_project_from_names(env)?;
    let goal = if args.dry_run {
        Goal::DryRun
    } else {
        Goal::Build
    };
    let stages = Stages {
        goal,
        flags: &args.flags,
        request: Request {
            names: args.names,
            keep_going: args.keep_going,
            ..args.flags.request(env)?
        },
        explain: args.explain,
    };
    // Without a project there is nothing to watch, and a single run says so.
    if args.watch
        && stages.request.manifest.is_in(&stages.request.project)
        && !make_wants_a_dry_run(env)
    {
        watch::run(&stages, env, ui)
    } else {
        stages.run(env, ui)
    }
}

impl Args {
    /// The first argument is the project if it is one, whatever the targets are called. Otherwise it
    /// is a name in the project of the current directory.
    fn tell_project_from_names(&mut self, env: &Env) -> Result<()> {
        let manifest = self.flags.manifest.file()?;
        let is_project = |dir: &Path| manifest.is_in(dir);
        let first = env.absolute(&self.flags.dir);
        if !is_project(&first) {
            if is_project(env.cwd()) {
                let name = mem::replace(&mut self.flags.dir, ".".into());
                self.names.insert(0, name);
            } else if first.is_file() {
                let file = self.flags.dir.display();
                return Err(usage(
                    format!("`{file}` is a file, and the current directory is no project"),
                    format!("give the project's directory first: xbuild build DIR {file}"),
                ));
            } else if !first.exists()
                && let Some(project) = env.cwd().ancestors().find(|dir| is_project(dir))
            {
                let name = self.flags.dir.display();
                let project = relative(env.cwd(), project);
                return Err(usage(
                    format!("`{name}` is no directory, and the current directory is no project"),
                    format!(
                        "give the project's directory first: xbuild build {} {name}",
                        project.display()
                    ),
                ));
            }
        }
        let mut names = self.names.iter();
        names.try_for_each(|name| self.flags.refuse_toolkit_as(name, "a target", env))
    }
}
