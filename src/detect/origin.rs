//! Why an answer won, and the error for there being none.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::sys::error::Problem;

/// Why a tool or library was chosen.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// What led here, such as `CUDA_HOME` or `nvcc on PATH`.
    pub reason: String,
    pub passed_over: Vec<PassedOver>,
}

/// A candidate that was looked at and not chosen.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PassedOver {
    pub path: PathBuf,
    pub why: String,
}

impl Origin {
    pub fn new(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            passed_over: Vec::new(),
        }
    }
}

impl fmt::Display for PassedOver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.why)
    }
}

/// Sits beneath the `Problem` of something that is absent, as opposed to broken or misnamed.
#[derive(Debug)]
struct Absent;

impl fmt::Display for Absent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("not found")
    }
}

impl std::error::Error for Absent {}

/// The error for something that is not installed. It reads "`subject`: not found".
pub fn not_found(subject: impl Into<String>, remedy: impl Into<String>) -> anyhow::Error {
    anyhow::Error::new(Absent).context(Problem {
        message: subject.into(),
        hint: remedy.into(),
        is_usage: false,
    })
}

/// Whether an `auto` feature may turn itself off, and `--fetch` may try to install.
pub fn is_not_found(error: &anyhow::Error) -> bool {
    error.is::<Absent>()
}

/// A remedy followed by the places that were looked at and did not serve.
pub(super) fn with_passed_over(remedy: &str, passed_over: &[PassedOver]) -> String {
    let mut text = remedy.to_owned();
    for candidate in passed_over {
        text += &format!("\n  passed over {candidate}");
    }
    text
}
