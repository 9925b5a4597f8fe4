//! The report of `init`: its notes, and how the two builds compare.

use crate::init::{Note, Severity};
use crate::pipeline::comparison::{Comparison, Difference, Verdict};
use crate::sys::lists::abbreviate;

/// How many files a difference names. `--verbose` and `--json` give all.
const MOST_SUBJECTS: usize = 4;

pub fn notes(notes: &[Note]) -> String {
    let lines = notes.iter().map(|it| ranked_item(it.severity, &it.text));
    format!(
        "check these, which could not be carried over as they were:{}",
        String::from_iter(lines)
    )
}

pub fn verdict(comparison: &Comparison, names_all: bool) -> String {
    let variant = comparison.variant.as_ref();
    let variant = variant.map(|it| format!(" for {it}")).unwrap_or_default();
    let mut text = match comparison.verdict() {
        Verdict::Same => format!("The old build and the new are the same{variant}."),
        Verdict::Different => format!("the old build and the new differ{variant}:"),
        Verdict::Unknown if variant.is_empty() => {
            "the old build and the new could not be compared:".to_owned()
        }
        Verdict::Unknown => {
            format!("no difference was found{variant}, but this could not be compared:")
        }
    };
    let most = if names_all { usize::MAX } else { MOST_SUBJECTS };
    text.extend(comparison.differences.iter().map(|it| difference(it, most)));
    if comparison.verdict() == Verdict::Different && !comparison.not_compared.is_empty() {
        text += "\nThis could not be compared:";
    }
    text.extend(comparison.not_compared.iter().map(|it| item(it)));
    text
}

fn difference(difference: &Difference, most_subjects: usize) -> String {
    let Difference {
        severity,
        text,
        subjects,
    } = difference;
    if subjects.is_empty() {
        return ranked_item(*severity, text);
    }
    let subjects = abbreviate(subjects, most_subjects, ", ");
    ranked_item(*severity, &format!("{text}: {subjects}"))
}

fn ranked_item(severity: Severity, text: &str) -> String {
    item(&format!("{}: {text}", severity.name()))
}

/// One item of a list, on lines of its own.
fn item(text: &str) -> String {
    format!("\n  * {}", text.replace('\n', "\n    "))
}
