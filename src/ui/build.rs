//! The reports of `configure`, `build` and `wheel`.

use std::path::Path;

use super::console::BOLD_RED;
use super::{Ui, size, table};
use crate::exec::{BuildReport, Outcome};
use crate::pipeline::{Failure, Packed, Summary};

/// The table of a wheel's settings and tools, each with the reason why it was chosen.
pub fn summary(summary: &Summary) -> String {
    let profile = if summary.debug {
        "debug"
    } else if summary.debug_info.is_some() {
        "optimised, with debug information"
    } else if summary.backend.is_some() {
        "the backend's"
    } else {
        "optimised, stripped"
    };
    let mut rows = vec![
        summary_row(
            "version",
            summary.version.as_deref().unwrap_or("not known yet"),
            None,
            summary.version_origin,
        ),
        summary_row("profile", profile, None, ""),
    ];
    rows.extend(
        summary
            .backend
            .map(|name| summary_row("backend", name, None, "")),
    );
    for feature in summary.features {
        let name = format!("feature {}", feature.name);
        let state = if feature.is_on { "on" } else { "off" };
        rows.push(summary_row(&name, state, None, &feature.reason));
    }
    for (name, tool) in summary.tools.iter() {
        rows.push(summary_row(
            name,
            &tool.value,
            tool.path.as_deref(),
            &tool.reason,
        ));
    }

    format!(
        "{} for {}, in {}\n{}",
        summary.project,
        summary.name,
        summary.build_dir.display(),
        table(&rows)
    )
}

fn summary_row(name: &str, value: &str, path: Option<&Path>, reason: &str) -> [String; 3] {
    let mut detail = path
        .map(|path| path.display().to_string())
        .unwrap_or_default();
    if !reason.is_empty() {
        detail += &format!(" ({reason})");
    }
    [
        format!("  {name}"),
        value.to_owned(),
        detail.trim().to_owned(),
    ]
}

/// What is being built, in a line or two. It names the CUDA toolkit, since that is the choice that
/// most often surprises.
pub fn headline(summary: &Summary) -> String {
    let version = summary
        .version
        .as_ref()
        .map(|it| format!(" {it}"))
        .unwrap_or_default();
    let mut text = format!("Building {}{version} for {}", summary.project, summary.name);
    if let Some(backend) = summary.backend {
        text += &format!(", through {backend}");
    }
    if let Some(cuda) = summary.tools.get("cuda") {
        let root = cuda.path.as_deref().unwrap_or(Path::new("")).display();
        text += &format!("\n  with CUDA {} in {root} ({})", cuda.value, cuda.reason);
        if let Some(archs) = summary.tools.get("architectures") {
            text += &format!(" for {}", archs.value);
        }
    }
    text
}

/// The last line of a build, which counts its steps by outcome.
pub fn tally(report: &BuildReport, seconds: f64) -> String {
    let ran = report.count(Outcome::Ran);
    let cached = report.count(Outcome::Cached);
    let fresh = report.count(Outcome::Fresh);
    format!("Finished in {seconds:.2} s: {ran} run, {cached} from the cache, {fresh} up to date")
}

/// The table of the chain of steps that took longest.
pub fn critical_path(report: &BuildReport) -> String {
    let steps: Vec<_> = report
        .critical_path
        .iter()
        .map(|&index| &report.steps[index])
        .collect();
    let seconds: f64 = steps.iter().map(|step| step.seconds).sum();
    let rows: Vec<_> = steps
        .iter()
        .map(|step| [format!("  {:.2} s", step.seconds), step.title()])
        .collect();
    format!("Critical path, {seconds:.2} s:\n{}", table(&rows))
}

/// The table of a grid's wheels: those that were made, and then those that failed.
pub fn wheels(ui: &Ui, packed: &[Packed], failures: &[Failure]) -> String {
    let mut rows = Vec::new();
    for wheel in packed {
        let name = wheel.path.file_name().unwrap_or_default();
        let state = if wheel.up_to_date {
            "up to date"
        } else {
            "written"
        };
        rows.push([
            wheel.variant.clone(),
            name.display().to_string(),
            size(wheel.size),
            state.to_owned(),
        ]);
    }

    let mut failed: Vec<_> = failures
        .iter()
        .map(|failure| failure.variant.clone())
        .collect();
    failed.dedup();
    for variant in failed {
        rows.push([
            variant,
            "-".to_owned(),
            "-".to_owned(),
            ui.paint(BOLD_RED, "failed"),
        ]);
    }
    table(&rows)
}
