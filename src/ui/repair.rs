//! What a repair copied, what it left outside and why, and what that costs.

use super::console::{Ui, Verbosity, size, table};
use crate::repair::{LeftOutside, Reason, RepairReport, Repaired, some_of};

impl Ui {
    /// The report on standard error, and the path as the result.
    pub fn repaired(&self, repaired: &Repaired) {
        self.note(format!(
            "{} {}",
            self.paint("1;32", "Repaired"),
            repaired.input.display()
        ));
        self.repair_report(&repaired.report);
        if let (Some(before), Some(after)) = (repaired.input_size, repaired.output_size) {
            self.note(format!("Size: {}, from {}", size(after), size(before)));
        }
        if !self.json {
            self.result(repaired.output.display());
        }
    }

    pub fn repair_report(&self, report: &RepairReport) {
        let is_verbose = self.verbosity == Verbosity::Verbose;
        let copied = report.copied.iter().map(|copy| {
            [
                copy.path.clone(),
                size(copy.size),
                format!("{}, from {}", copy.why, copy.source.display()),
            ]
        });
        let total = size(report.copied.iter().map(|copy| copy.size).sum());
        let outside = report
            .left_outside
            .iter()
            .filter(|library| is_verbose || library.reason != Reason::System);
        let sections = [
            section(&format!("Copied ({total} once installed)"), copied),
            section("Left outside", outside.map(outside_row)),
            section(
                "Now requires",
                report.requirements.iter().map(|text| [text.clone()]),
            ),
        ];
        sections.iter().flatten().for_each(|text| self.note(text));
        if !report.patched.is_empty() {
            self.note(format!(
                "Patched: {}",
                some_of(
                    &report.patched,
                    if is_verbose { usize::MAX } else { 3 },
                    ", "
                )
            ));
        }
        if !report.tags.is_empty() {
            let why = report
                .floor
                .first()
                .map(|demand| format!("; {demand}"))
                .unwrap_or_default();
            self.note(format!("Tag: {}{why}", report.tags.join(".")));
        }
        report
            .warnings
            .iter()
            .for_each(|warning| self.warn(warning));
    }
}

pub(super) fn outside_row(library: &LeftOutside) -> [String; 2] {
    [
        library.name.clone(),
        library.reason.explanation().to_owned(),
    ]
}

/// A title, and indented columns under it. `None` without rows.
pub(super) fn section<Row: AsRef<[String]>>(
    title: &str,
    rows: impl Iterator<Item = Row>,
) -> Option<String> {
    let rows: Vec<_> = rows.collect();
    (!rows.is_empty()).then(|| format!("{title}:\n  {}", table(&rows).replace('\n', "\n  ")))
}
