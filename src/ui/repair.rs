//! What a repair copied, what it left outside and why, and what that costs.

use super::console::{Ui, Verbosity, size, table};
use crate::loader::outside::OutsideReason;
use crate::repair::{LeftOutside, RepairReport, Repaired};
use crate::sys::lists::abbreviate;

impl Ui {
    /// Prints the report on standard error, and the output's path as the result.
    pub fn repaired(&self, repaired: &Repaired) {
        self.note(format!(
            "{} {}",
            self.paint("1;32", "Repaired"),
            repaired.input.display()
        ));
        self.repair_report(&repaired.report);
        self.findings(&repaired.findings);
        if let (Some(before), Some(after)) = (repaired.input_size, repaired.output_size) {
            self.note(format!("Size: {}, from {}", size(after), size(before)));
        }
        if !self.json {
            self.result(repaired.output.display());
        }
    }

    pub fn repair_report(&self, report: &RepairReport) {
        let is_verbose = self.verbosity == Verbosity::Verbose;
        for section in repair_sections(report, is_verbose).into_iter().flatten() {
            self.note(section);
        }
        if !report.patched.is_empty() {
            let most = if is_verbose { usize::MAX } else { 3 };
            self.note(format!(
                "Patched: {}",
                abbreviate(&report.patched, most, ", ")
            ));
        }
        if !report.tags.is_empty() {
            let tags = report.tags.join(".");
            match report.floor.first() {
                Some(requirement) => self.note(format!("Tag: {tags}; {requirement}")),
                None => self.note(format!("Tag: {tags}")),
            }
        }
        for warning in &report.warnings {
            self.warn(warning);
        }
    }
}

/// The tables of a report. System libraries are listed only if `is_verbose`.
fn repair_sections(report: &RepairReport, is_verbose: bool) -> [Option<String>; 3] {
    let total = size(report.copied.iter().map(|copy| copy.size).sum());
    let copied = report.copied.iter().map(|copy| {
        let origin = format!("{}, from {}", copy.why, copy.source.display());
        [copy.path.clone(), size(copy.size), origin]
    });
    let outside = report
        .left_outside
        .iter()
        .filter(|library| is_verbose || library.reason != OutsideReason::System);
    [
        section(&format!("Copied ({total} once installed)"), copied),
        section("Left outside", outside.map(outside_row)),
        list_section("Now requires", &report.requirements),
    ]
}

/// A title, and one indented line for each item. `None` without items.
pub(super) fn list_section(title: &str, items: &[String]) -> Option<String> {
    section(title, items.iter().map(std::slice::from_ref))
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
