//! `xbuild init`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::toolchain_flags::ToolchainFlags;
use crate::exec::{Jobserver, Limits, Slots};
use crate::init::{self, Draft, InitRequest, Note};
use crate::pipeline::comparison::{self, Comparison, ComparisonRequest, Verdict};
use crate::pipeline::project_files::DiskFiles;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::sys::error::failure;
use crate::sys::process::shell_line;
use crate::ui::{self, Ui, Verbosity};

const AFTER_HELP: &str = "\
Converting runs setup.py, and lists what it could not carry over. It then compares the project's \
old build with the manifest's, in copies and without compiling the sources.

Examples:
  xbuild init                  Convert the setuptools project in this directory
  xbuild init --dry-run        Only print the manifest, and how the builds compare
  xbuild init --compare        Compare them again, after editing the manifest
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
    /// Install setuptools, [build-system].requires and a toolkit for the project's kernels into
    /// xbuild's cache if they are missing
    #[arg(long)]
    fetch: bool,
    /// Print the manifest instead of writing it
    #[arg(long)]
    dry_run: bool,
    /// Only compare the manifest that is there with the old build, and fail unless they are the same
    #[arg(long, conflicts_with_all = ["cuda", "name", "dry_run", "no_compare"])]
    compare: bool,
    /// Convert without comparing the builds
    #[arg(long)]
    no_compare: bool,
    /// Compare the builds without CUDA [default: with it, if the project has kernels]
    #[arg(long, conflicts_with_all = ["cuda", "no_compare"])]
    cpu: bool,
}

/// All that the command prints.
struct Report<'a> {
    written: Vec<PathBuf>,
    manifest: &'a str,
    notes: &'a [Note],
    comparison: Option<&'a Comparison>,
}

pub fn run(args: Args, env: &Env, ui: &Ui) -> Result<()> {
    if args.compare {
        return compare_again(&args, env, ui);
    }
    let mut draft = make_draft(&args, env, ui)?;
    // The old build needs the project as it is, so nothing is written before this.
    let comparison = if draft.is_conversion && !args.no_compare {
        let sources = in_copies(
            &args,
            &draft,
            None,
            env,
            ui,
            comparison::python_free_sources,
        )??;
        draft.manifest = draft.manifest_with_python_free(&sources);
        Some(compare(&args, &draft, None, env, ui)?)
    } else {
        None
    };
    let report = Report {
        written: if args.dry_run {
            Vec::new()
        } else {
            draft.write(&env.absolute(&args.dir))?
        },
        manifest: &draft.manifest,
        notes: &draft.notes,
        comparison: comparison.as_ref(),
    };
    if ui.json {
        return report.print_json(ui);
    }

    if args.dry_run {
        ui.result(draft.manifest.trim_end());
    }
    for path in &report.written {
        ui.result(path.display());
    }
    if !draft.notes.is_empty() {
        ui.warn(ui::comparison::notes(&draft.notes));
    }
    if !args.dry_run {
        ui.note(next_step(&args, report.comparison));
    }
    match report.comparison {
        Some(same) if same.verdict() == Verdict::Same => ui.note(verdict_text(same, ui)),
        Some(comparison) => ui.warn(verdict_text(comparison, ui)),
        None => {}
    }
    Ok(())
}

fn compare_again(args: &Args, env: &Env, ui: &Ui) -> Result<()> {
    let (draft, original) = Draft::as_written(&env.absolute(&args.dir))?;
    let comparison = compare(args, &draft, Some(&original), env, ui)?;
    if ui.json {
        let report = Report {
            written: Vec::new(),
            manifest: &draft.manifest,
            notes: &[],
            comparison: Some(&comparison),
        };
        report.print_json(ui)?;
    }
    if comparison.verdict() != Verdict::Same {
        return Err(failure(verdict_text(&comparison, ui), ""));
    }
    if !ui.json {
        ui.result(verdict_text(&comparison, ui));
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

fn compare(
    args: &Args,
    draft: &Draft,
    old_pyproject: Option<&str>,
    env: &Env,
    ui: &Ui,
) -> Result<Comparison> {
    ui.note("Comparing the project's old build with the manifest's");
    in_copies(args, draft, old_pyproject, env, ui, comparison::compare)
}

/// Runs `work`, which builds copies of the project.
fn in_copies<T>(
    args: &Args,
    draft: &Draft,
    old_pyproject: Option<&str>,
    env: &Env,
    ui: &Ui,
    work: fn(&ComparisonRequest, &Env, &mut Slots) -> T,
) -> Result<T> {
    let request = ComparisonRequest {
        root: &env.absolute(&args.dir),
        old_pyproject,
        draft,
        python: args.python.as_deref(),
        cpu: args.cpu,
        may_fetch: args.fetch,
        note: &|text| ui.note(text),
    };
    let mut slots = Slots::new(Limits::of(None, env)?, Jobserver::inherited())?;
    Ok(work(&request, env, &mut slots))
}

fn verdict_text(comparison: &Comparison, ui: &Ui) -> String {
    ui::comparison::verdict(comparison, ui.verbosity == Verbosity::Verbose)
}

impl Report<'_> {
    fn print_json(&self, ui: &Ui) -> Result<()> {
        let none = Comparison::default();
        let comparison = self.comparison.unwrap_or(&none);
        ui.result_json(&json!({
            "written": self.written,
            "manifest": self.manifest,
            "not_converted": Vec::from_iter(self.notes.iter().map(|it| &it.text)),
            "notes": self.notes,
            "verdict": self.comparison.map(Comparison::verdict),
            "variant": comparison.variant,
            "differences": comparison.differences,
            "not_compared": comparison.not_compared,
        }))
    }
}

/// What to run on the project that `args` set up.
fn next_step(args: &Args, comparison: Option<&Comparison>) -> String {
    let dir = args.dir.to_string_lossy();
    let is_unproved = comparison.is_some_and(|it| it.verdict() != Verdict::Same);
    let (advice, mut words) = if is_unproved {
        (
            "see to what follows, and then run ",
            vec!["xbuild", "init", "--compare"],
        )
    } else {
        ("", vec!["xbuild", "wheel"])
    };
    if dir != "." {
        words.push(&dir);
    }
    if let Some(python) = &args.python {
        words.extend(["--python", python]);
    }
    if args.cuda {
        words.push("--cuda");
    }
    if args.cuda || args.fetch {
        words.push("--fetch");
    }
    format!("Next: {advice}{}", shell_line(words))
}
