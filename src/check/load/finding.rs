//! One result of the load check, as a value for the terminal and for `--json`.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::detect::Python;
use crate::package::Wheel;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Loading will fail.
    Error,
    /// Loading will fail unless the package or the process puts it right.
    Warning,
    /// This machine cannot tell.
    Unknown,
}

impl Severity {
    pub(super) fn error_if(is_certain: bool) -> Self {
        if is_certain {
            Self::Error
        } else {
            Self::Warning
        }
    }
}

/// What a finding is about. Within a severity they are listed in this order, causes before effects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    Malformed,
    Platform,
    Module,
    Library,
    Version,
    Symbol,
    StableAbi,
    ExecutableStack,
    StaticTls,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    pub kind: FindingKind,
    /// The member that it concerns, or the path of a library on this machine.
    pub file: String,
    pub message: String,
    /// The likely cause and the remedy. Empty if there is nothing to suggest.
    pub hint: String,
    /// The symbols that it concerns, as the linker spells them.
    pub symbols: Vec<String>,
}

impl Finding {
    pub(super) fn new(
        severity: Severity,
        kind: FindingKind,
        file: &str,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) -> Self {
        Self {
            severity,
            kind,
            file: file.to_owned(),
            message: message.into(),
            hint: hint.into(),
            symbols: Vec::new(),
        }
    }

    /// Stands for the findings of a wheel that could not be checked.
    pub fn unchecked(wheel: &Wheel, why: impl fmt::Display) -> Self {
        let file = wheel.name().to_string();
        let message = format!("whether the wheel loads was not checked: {why}");
        Self::new(Severity::Unknown, FindingKind::Platform, &file, message, "")
    }

    pub(super) fn of_other_system(wheel: &Wheel) -> Self {
        Self::unchecked(wheel, "the check follows only Linux's loader")
    }

    pub(super) fn of_unread_python(wheel: &Wheel, python: impl fmt::Display) -> Self {
        let file = wheel.name().to_string();
        let message = format!("the symbols that {python} supplies were not checked");
        Self::new(
            Severity::Unknown,
            FindingKind::Symbol,
            &file,
            message,
            "give such a Python to `xbuild check --python`",
        )
    }

    /// Whether something is wrong, as opposed to unknown.
    pub fn is_fault(&self) -> bool {
        self.severity != Severity::Unknown
    }
}

/// The result of `xbuild check` for one wheel.
#[derive(Serialize)]
pub struct Verdict {
    pub path: PathBuf,
    /// No finding is an error.
    pub loads: bool,
    /// The interpreter that the wheel was held against.
    pub python: Option<PathBuf>,
    pub findings: Vec<Finding>,
}

impl Verdict {
    pub fn new(path: &Path, python: Option<&Python>, findings: Vec<Finding>) -> Self {
        Self {
            path: path.to_owned(),
            loads: findings.iter().all(|it| it.severity != Severity::Error),
            python: python.map(|it| it.interpreter.executable.clone()),
            findings,
        }
    }
}

/// The message, with the hint indented below it.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if !self.hint.is_empty() {
            write!(f, "\n  {}", self.hint)?;
        }
        Ok(())
    }
}
