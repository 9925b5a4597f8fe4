use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::toolchain_flags::ToolchainFlags;
use crate::init::{InitRequest, draft};
use crate::pipeline::project_files::DiskFiles;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::ui::Ui;

/// Write the manifest from an existing setup.py, or start a new project
#[derive(clap::Args)]
#[command(
    after_help = "Converting runs setup.py as far as its call of setup(), and lists what it could not carry over.

Examples:
  xbuild init                  Convert the setuptools project in this directory
  xbuild init --dry-run        Only print the manifest
  xbuild init --cuda demo      Start a project with a CUDA kernel"
)]
pub struct Args {
    /// The project's directory
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Give the new project a CUDA kernel
    #[arg(long)]
    cuda: bool,
    /// The new project's name [default: the directory's]
    #[arg(long)]
    name: Option<String>,
    /// The Python that runs setup.py: a path, command or version [default: the active environment's, else python3]
    #[arg(long, value_name = "PY")]
    python: Option<String>,
    /// Install setuptools and [build-system].requires into xbuild's cache if they are missing
    #[arg(long)]
    fetch: bool,
    /// Print the manifest instead of writing it
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<()> {
    let flags = ToolchainFlags {
        fetch: args.fetch,
        ..ToolchainFlags::default()
    };
    let toolbox = flags.toolbox(env, Arc::new(Cache::open(env)?), ui);
    let request = InitRequest {
        root: env.absolute(&args.dir),
        name: args.name,
        cuda: args.cuda,
        python: args.python,
    };
    let draft = draft(
        &request,
        &toolbox,
        env,
        &DiskFiles::new(&request.root, env, Vec::new()),
    )?;
    let written = if args.dry_run {
        Vec::new()
    } else {
        draft.write()?
    };
    if ui.json {
        return ui
            .result_json(&json!({ "written": written, "manifest": draft.manifest, "not_converted": draft.notes }));
    }
    if args.dry_run {
        ui.result(draft.manifest.trim_end());
    }
    written.iter().for_each(|path| ui.result(path.display()));
    if !draft.notes.is_empty() {
        ui.warn(format!(
            "check these, which could not be carried over as they were:\n  * {}",
            draft.notes.join("\n  * ")
        ));
    }
    if !args.dry_run {
        let dir = args.dir.to_string_lossy();
        let words = ["xbuild", "wheel"]
            .into_iter()
            .chain((dir != ".").then_some(&*dir));
        let flags = args
            .cuda
            .then_some("--cuda")
            .into_iter()
            .chain((args.cuda || args.fetch).then_some("--fetch"));
        ui.note(format!(
            "Next: {}",
            crate::sys::process::shell_line(words.chain(flags))
        ));
    }
    Ok(())
}
