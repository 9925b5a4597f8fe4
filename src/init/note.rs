//! What a conversion leaves for the user to do.

use serde::{Deserialize, Serialize};

/// How much a note matters. The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The wheel would differ from the project's own, or not build.
    Wrong,
    /// The wheel is right today, and would be wrong after a change or on another machine.
    Stale,
    /// xbuild cannot tell, so someone has to look.
    Check,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Wrong => "wrong",
            Self::Stale => "stale",
            Self::Check => "check",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub severity: Severity,
    pub text: String,
}

impl Note {
    pub fn new(severity: Severity, text: impl Into<String>) -> Self {
        Self {
            severity,
            text: text.into(),
        }
    }
}
