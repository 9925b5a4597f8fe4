//! The findings of the load check.

use super::console::Ui;
use crate::check::load::{Finding, Severity, Verdict};

impl Ui {
    /// Prints the findings on a wheel that is written all the same. What is only unknown is for `-v`.
    pub fn findings(&self, findings: &[Finding]) {
        for finding in findings {
            match finding.severity {
                Severity::Error => self.warn(format!("the wheel will not load: {finding}")),
                Severity::Warning => self.warn(finding),
                Severity::Unknown => self.detail(labelled(finding)),
            }
        }
    }
}

/// The report of `xbuild check` on one wheel.
pub fn verdict(verdict: &Verdict) -> String {
    let outcome = match (verdict.loads, verdict.findings.is_empty()) {
        (false, _) => "will not load",
        (true, true) => "will load",
        (true, false) => "nothing found that is sure to stop it from loading",
    };
    let mut text = format!("{}: {outcome}", verdict.path.display());
    for finding in &verdict.findings {
        text += &format!("\n  {}", labelled(finding).replace('\n', "\n  "));
    }
    text
}

/// A finding with its severity in front.
pub(super) fn labelled(finding: &Finding) -> String {
    let label = match finding.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Unknown => "unknown",
    };
    format!("{label}: {finding}")
}
