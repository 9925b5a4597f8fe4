//! The reports of `configure`, `build` and `wheel`.

use std::path::Path;

use super::{Ui, size, table};
use crate::exec::{BuildReport, Outcome};
use crate::pipeline::{Failure, Packed, Summary};

/// What is on and why, in full.
pub fn summary(summary: &Summary) -> String {
    let row = |name: &str, value: &str, path: Option<&Path>, reason: &str| {
        let path = path.unwrap_or("".as_ref()).display();
        let detail = if reason.is_empty() {
            path.to_string()
        } else {
            format!("{path} ({reason})")
        };
        [
            format!("  {name}"),
            value.to_owned(),
            detail.trim().to_owned(),
        ]
    };
    let profile = if summary.debug {
        "debug"
    } else {
        "optimised, stripped"
    };
    let mut rows = vec![
        row("version", &summary.version, None, summary.version_origin),
        row("profile", profile, None, ""),
    ];
    for feature in summary.features {
        let state = if feature.is_on { "on" } else { "off" };
        rows.push(row(
            &format!("feature {}", feature.name),
            state,
            None,
            &feature.reason,
        ));
    }
    rows.extend(
        summary
            .tools
            .iter()
            .map(|(name, it)| row(name, &it.value, it.path.as_deref(), &it.reason)),
    );
    format!(
        "{} for {}, in {}\n{}",
        summary.project,
        summary.name,
        summary.build_dir.display(),
        table(&rows)
    )
}

/// The same in a line or two: the CUDA toolkit is the choice that most often surprises.
pub fn headline(summary: &Summary) -> String {
    let mut text = format!(
        "Building {} {} for {}",
        summary.project, summary.version, summary.name
    );
    if let Some(cuda) = summary.tools.get("cuda") {
        let root = cuda.path.as_deref().unwrap_or("".as_ref()).display();
        text += &format!("\n  with CUDA {} in {root} ({})", cuda.value, cuda.reason);
        text.extend(
            summary
                .tools
                .get("architectures")
                .map(|archs| format!(" for {}", archs.value)),
        );
    }
    text
}

pub fn tally(report: &BuildReport, seconds: f64) -> String {
    let count = |outcome| report.count(outcome);
    let (ran, cached, fresh) = (
        count(Outcome::Ran),
        count(Outcome::Cached),
        count(Outcome::Fresh),
    );
    format!("Finished in {seconds:.2} s: {ran} run, {cached} from the cache, {fresh} up to date")
}

pub fn critical_path(report: &BuildReport) -> String {
    let steps = report
        .critical_path
        .iter()
        .map(|&index| &report.steps[index]);
    let rows: Vec<_> = steps
        .clone()
        .map(|step| {
            [
                format!("  {:.2} s", step.seconds),
                format!("{} {}", step.kind.name(), step.label),
            ]
        })
        .collect();
    format!(
        "Critical path, {:.2} s:\n{}",
        steps.map(|step| step.seconds).sum::<f64>(),
        table(&rows)
    )
}

pub fn wheels(ui: &Ui, packed: &[Packed], failures: &[Failure]) -> String {
    let made = packed.iter().map(|wheel| {
        let name = wheel
            .path
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string();
        let state = if wheel.up_to_date {
            "up to date"
        } else {
            "written"
        };
        [
            wheel.variant.clone(),
            name,
            size(wheel.size),
            state.to_owned(),
        ]
    });
    let mut failed: Vec<_> = failures
        .iter()
        .map(|failure| failure.variant.clone())
        .collect();
    failed.dedup();
    let failed = failed.into_iter().map(|variant| {
        [
            variant,
            "-".to_owned(),
            "-".to_owned(),
            ui.paint("1;31", "failed"),
        ]
    });
    table(&made.chain(failed).collect::<Vec<_>>())
}
