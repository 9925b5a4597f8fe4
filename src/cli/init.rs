//! `xbuild init`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::toolchain_flags::ToolchainFlags;
use crate::init::{self, Draft, InitRequest};
use crate::pipeline::project_files::DiskFiles;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::sys::process::shell_line;
use crate::ui::Ui;

const AFTER_HELP: &str = "\
Converting runs setup.py as far as its call of setup(), and lists what it could not carry over.

Examples:
  xbuild init                  Convert the setuptools project in this directory
  xbuild init --dry-run        Only print the manifest
  xbuild init --cuda demo      Start a project with a CUDA kernel";

/// Write the manifest from an existing setup.py, or start a new project
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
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
    /// The Python that runs setup.py: a path, command or version
    /// [default: the active environment's, else python3]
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
    let draft = make_draft(&args, env, ui)?;
    let written = if args.dry_run {
        Vec::new()
    } else {
        draft.write()?
    };

    let notes = Vec::from_iter(draft.notes.iter().map(|note| note.text.as_str()));
    if ui.json {
        return ui.result_json(&json!({
            "written": written,
            "manifest": draft.manifest,
            "not_converted": notes,
        }));
    }
    if args.dry_run {
        ui.result(draft.manifest.trim_end());
    }
    for path in &written {
        ui.result(path.display());
    }
    if !notes.is_empty() {
        ui.warn(format!(
            "check these, which could not be carried over as they were:\n  * {}",
            notes.join("\n  * ")
        ));
    }
    if !args.dry_run {
        ui.note(format!("Next: {}", wheel_command(&args)));
    }
    Ok(())
}

fn make_draft(args: &Args, env: &Env, ui: &Ui) -> Result<Draft> {
    let flags = ToolchainFlags {
        fetch: args.fetch,
        ..ToolchainFlags::default()
    };
    let toolbox = flags.toolbox(env, &args.dir, Arc::new(Cache::open(env)?), ui);
    let request = InitRequest {
        root: env.absolute(&args.dir),
        name: args.name.clone(),
        cuda: args.cuda,
        python: args.python.clone(),
    };
    let files = DiskFiles::new(&request.root, env, Vec::new());
    init::draft(&request, &toolbox, env, &files)
}

/// The command that builds the wheel of the project that `args` set up.
fn wheel_command(args: &Args) -> String {
    let dir = args.dir.to_string_lossy();
    let mut words = vec!["xbuild", "wheel"];
    if dir != "." {
        words.push(&dir);
    }
    if args.cuda {
        words.push("--cuda");
    }
    if args.cuda || args.fetch {
        words.push("--fetch");
    }
    shell_line(words)
}
