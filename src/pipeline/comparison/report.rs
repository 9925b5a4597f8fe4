//! The result of a comparison.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::init::Severity;

/// How much of a value a difference shows.
const MOST_CHARS: usize = 100;

#[derive(Default)]
pub struct Comparison {
    /// The name of the variant that was built, such as `cp312-cpu`.
    pub variant: Option<String>,
    /// The worst comes first.
    pub differences: Vec<Difference>,
    /// What could not be compared, each with the reason.
    pub not_compared: Vec<String>,
}

/// One way in which the builds differ.
#[derive(Serialize)]
pub struct Difference {
    pub severity: Severity,
    pub text: String,
    /// The members, sources or binaries of which it is true.
    pub subjects: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Same,
    Different,
    /// No difference was found, but not all could be compared.
    Unknown,
}

impl Comparison {
    pub fn verdict(&self) -> Verdict {
        if !self.differences.is_empty() {
            Verdict::Different
        } else if self.not_compared.is_empty() {
            Verdict::Same
        } else {
            Verdict::Unknown
        }
    }

    pub(super) fn cannot_compare(&mut self, what_and_why: impl Into<String>) {
        self.not_compared.push(what_and_why.into());
    }

    /// Adds a difference, or adds `subject` to an equal one.
    pub(super) fn add(&mut self, severity: Severity, text: impl Into<String>, subject: &str) {
        let text = text.into();
        match self.differences.iter_mut().find(|it| it.text == text) {
            Some(equal) if equal.subjects.iter().any(|it| it == subject) => {}
            Some(equal) => equal.subjects.push(subject.to_owned()),
            None => self.differences.push(Difference {
                severity,
                text,
                subjects: vec![subject.to_owned()],
            }),
        }
    }

    /// Adds a difference unless `what` has one value in both builds. `None` is a build that lacks it.
    pub(super) fn compare_values(
        &mut self,
        severity: Severity,
        what: &str,
        [old, new]: [Option<&str>; 2],
        subject: &str,
    ) {
        let text = match (old.map(quoted), new.map(quoted)) {
            _ if old == new => return,
            (Some(old), Some(new)) => {
                format!("{what} is {old} in the old build, and {new} in the new")
            }
            (Some(old), None) => format!("only the old build has {what} {old}"),
            (None, new) => format!("only the new build has {what} {}", new.unwrap_or_default()),
        };
        self.add(severity, text, subject);
    }

    /// Adds a difference for each item that only one build has.
    pub(super) fn compare_sets(
        &mut self,
        severity: Severity,
        what: &str,
        [old, new]: [&BTreeSet<String>; 2],
        subject: &str,
    ) {
        for item in old.symmetric_difference(new) {
            let values = [old, new].map(|set| set.get(item).map(String::as_str));
            self.compare_values(severity, what, values, subject);
        }
    }
}

/// `text` in backticks, cut short if it is long.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(MOST_CHARS) {
        Some((end, _)) => format!("`{} ...`", &text[..end]),
        None => format!("`{text}`"),
    }
}

/// The first line in which two texts differ, as `old` became `new`. `None` if they are equal.
pub(super) fn first_change<S: AsRef<str> + PartialEq>(old: &[S], new: &[S]) -> Option<String> {
    let index = (0..old.len().max(new.len())).find(|&it| old.get(it) != new.get(it))?;
    let [old, new] = [old, new].map(|lines| match lines.get(index) {
        Some(line) => quoted(line.as_ref().trim()),
        None => "the end".to_owned(),
    });
    Some(format!("{old} became {new}"))
}
