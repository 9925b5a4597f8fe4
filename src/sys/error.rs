//! Errors that carry a remedy and an exit status.

use std::fmt;

/// An error addressed to the user. It travels inside `anyhow::Error`.
#[derive(Debug, Clone)]
pub struct Problem {
    pub message: String,
    pub hint: String,
    /// The command line or the manifest is wrong, rather than the work having failed.
    pub is_usage: bool,
}

impl Problem {
    pub fn of(error: &anyhow::Error) -> Option<&Problem> {
        error.downcast_ref()
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

/// Bad usage or a bad manifest: exit status 2.
pub fn usage(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    Problem {
        message: message.into(),
        hint: hint.into(),
        is_usage: true,
    }
    .into()
}

/// The work failed: exit status 1.
pub fn failure(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    Problem {
        message: message.into(),
        hint: hint.into(),
        is_usage: false,
    }
    .into()
}
