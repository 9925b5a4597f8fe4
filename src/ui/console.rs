//! Results go to standard output; everything else goes to standard error.

use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

use anyhow::{Result, bail};
use indicatif::{MultiProgress, ProgressDrawTarget};
use serde::Serialize;

use crate::sys::error::Problem;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

pub struct Ui {
    pub verbosity: Verbosity,
    pub json: bool,
    pub color: bool,
    pub(super) bars: MultiProgress,
    write_error: OnceLock<io::Error>,
}

impl Ui {
    pub fn new(verbosity: Verbosity, json: bool, color: bool) -> Self {
        let draws = verbosity == Verbosity::Normal && io::stderr().is_terminal();
        let target = if draws {
            ProgressDrawTarget::stderr()
        } else {
            ProgressDrawTarget::hidden()
        };
        Self {
            verbosity,
            json,
            color,
            bars: MultiProgress::with_draw_target(target),
            write_error: OnceLock::new(),
        }
    }

    /// One result, on standard output. A closed pipe is the reader's choice, not an error.
    pub fn result(&self, text: impl std::fmt::Display) {
        let written = self.bars.suspend(|| writeln!(io::stdout(), "{text}"));
        if let Some(error) = written
            .err()
            .filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
        {
            self.write_error.get_or_init(|| error);
        }
    }

    /// Fails if a result was lost, as on a full disk.
    pub fn check_results(&self) -> Result<()> {
        match self.write_error.get() {
            Some(error) => bail!("cannot write to standard output: {error}"),
            None => Ok(()),
        }
    }

    pub fn result_json(&self, value: &impl Serialize) -> Result<()> {
        self.result(serde_json::to_string_pretty(value)?);
        Ok(())
    }

    /// Progress that `-q` hides.
    pub fn note(&self, text: impl std::fmt::Display) {
        if self.verbosity >= Verbosity::Normal {
            self.diagnostic(text);
        }
    }

    /// Progress that only `-v` shows.
    pub fn detail(&self, text: impl std::fmt::Display) {
        if self.verbosity == Verbosity::Verbose {
            self.diagnostic(text);
        }
    }

    pub fn warn(&self, text: impl std::fmt::Display) {
        self.diagnostic(format!("{} {text}", self.paint("1;33", "warning:")));
    }

    pub fn error(&self, error: &anyhow::Error) {
        self.diagnostic(format!("{} {error:#}", self.paint("1;31", "error:")));
        if let Some(problem) = Problem::of(error).filter(|problem| !problem.hint.is_empty()) {
            self.diagnostic(format!("{} {}", self.paint("1;36", "hint:"), problem.hint));
        }
    }

    pub(super) fn diagnostic(&self, text: impl std::fmt::Display) {
        self.bars
            .suspend(|| drop(io::stderr().write_all(format!("{text}\n").as_bytes())));
    }

    /// Only for standard error, which is what `color` was decided for.
    pub(super) fn paint(&self, style: &str, text: &str) -> String {
        if self.color {
            format!("\x1b[{style}m{text}\x1b[0m")
        } else {
            text.to_owned()
        }
    }
}

/// Rows as aligned columns, with no final line end.
pub fn table<Row: AsRef<[String]>>(rows: &[Row]) -> String {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.as_ref().get(column))
            .map(|cell| cell.chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.iter().map(|row| row.as_ref().len()).max().unwrap_or(0))
        .map(width)
        .collect();
    let line = |row: &Row| {
        let cells = row
            .as_ref()
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}
