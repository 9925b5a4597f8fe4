//! Errors that carry a remedy and an exit status.

use std::{fmt, io};

/// An error addressed to the user. It travels inside `anyhow::Error`.
#[derive(Debug, Clone)]
pub struct Problem {
    pub message: String,
    /// What the user can do about it. Empty if there is nothing to suggest.
    pub hint: String,
    /// The command line or the manifest is wrong, rather than the work having failed.
    pub is_usage: bool,
}

impl Problem {
    /// The `Problem` inside `error`, beneath any context that was added to it.
    pub fn of(error: &anyhow::Error) -> Option<&Problem> {
        error.downcast_ref()
    }

    /// The whole message of `error`, with its remedy and exit status. Unlike it, this can be cloned.
    pub fn summarizing(error: &anyhow::Error) -> Self {
        let inner = Self::of(error);
        Self {
            message: format!("{error:#}"),
            hint: inner.map_or_else(String::new, |it| it.hint.clone()),
            is_usage: inner.is_some_and(|it| it.is_usage),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

/// An error for bad usage or a bad manifest, which exits with status 2.
pub fn usage(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    Problem {
        message: message.into(),
        hint: hint.into(),
        is_usage: true,
    }
    .into()
}

/// An error for work that failed, which exits with status 1.
pub fn failure(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    Problem {
        message: message.into(),
        hint: hint.into(),
        is_usage: false,
    }
    .into()
}

/// `error` with `remedy` as its hint, if it comes from a place that may not be written.
pub fn with_remedy_if_read_only(error: anyhow::Error, remedy: &str) -> anyhow::Error {
    use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
    match error.downcast_ref().map(io::Error::kind) {
        Some(PermissionDenied | ReadOnlyFilesystem) => failure(format!("{error:#}"), remedy),
        _ => error,
    }
}
