//! Results go to standard output; everything else goes to standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

use anyhow::{Result, bail};
use indicatif::{HumanBytes, MultiProgress, ProgressDrawTarget};
use serde::Serialize;

use crate::sys::error::Problem;

// The ANSI styles for `Ui::paint`.
pub(super) const BOLD_RED: &str = "1;31";
const BOLD_YELLOW: &str = "1;33";
const BOLD_CYAN: &str = "1;36";

/// How much progress is shown, as `-q` and `-v` choose.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

/// The terminal, or whatever stands in for it.
pub struct Ui {
    pub verbosity: Verbosity,
    /// Whether results are printed as JSON.
    pub json: bool,
    /// Whether standard error is coloured. Standard output never is.
    pub color: bool,
    /// The progress bars, which are taken off the terminal while a line is printed.
    pub(super) bars: MultiProgress,
    /// The first error in writing a result, which `check_results` reports.
    write_error: OnceLock<io::Error>,
}

impl Ui {
    pub fn new(verbosity: Verbosity, json: bool, color: bool) -> Self {
        let draws_bars = verbosity == Verbosity::Normal && io::stderr().is_terminal();
        let target = if draws_bars {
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

    /// Prints a result on standard output. A closed pipe is the reader's choice, not an error.
    pub fn result(&self, text: impl Display) {
        let written = self.bars.suspend(|| writeln!(io::stdout(), "{text}"));
        if let Err(error) = written
            && error.kind() != io::ErrorKind::BrokenPipe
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

    /// Prints what another program has printed, byte for byte. Its failure to do so would be its own.
    pub fn pass_on(&self, stdout: &[u8], stderr: &[u8]) {
        let _ = io::stdout()
            .write_all(stdout)
            .and_then(|()| io::stdout().flush());
        let _ = io::stderr().write_all(stderr);
    }

    /// Prints progress that `-q` hides.
    pub fn note(&self, text: impl Display) {
        if self.verbosity >= Verbosity::Normal {
            self.diagnostic(text);
        }
    }

    /// Prints progress that only `-v` shows.
    pub fn detail(&self, text: impl Display) {
        if self.verbosity == Verbosity::Verbose {
            self.diagnostic(text);
        }
    }

    pub fn warn(&self, text: impl Display) {
        self.diagnostic(format!("{} {text}", self.paint(BOLD_YELLOW, "warning:")));
    }

    /// Prints an error with its causes, and its remedy if it has one.
    pub fn error(&self, error: &anyhow::Error) {
        self.diagnostic(format!("{} {error:#}", self.paint(BOLD_RED, "error:")));
        if let Some(Problem { hint, .. }) = Problem::of(error)
            && !hint.is_empty()
        {
            self.diagnostic(format!("{} {hint}", self.paint(BOLD_CYAN, "hint:")));
        }
    }

    /// Prints a line on standard error, whatever the verbosity.
    pub(super) fn diagnostic(&self, text: impl Display) {
        // One write keeps the line whole. If it fails, there is nowhere left to say so.
        let line = format!("{text}\n");
        let _ = self
            .bars
            .suspend(|| io::stderr().write_all(line.as_bytes()));
    }

    /// `text` in an ANSI style, if colour is on. The result suits only standard error.
    pub(super) fn paint(&self, style: &str, text: &str) -> String {
        if self.color {
            format!("\x1b[{style}m{text}\x1b[0m")
        } else {
            text.to_owned()
        }
    }
}

/// Lays out rows as aligned columns, with no final line end.
pub fn table<Row: AsRef<[String]>>(rows: &[Row]) -> String {
    let widths = column_widths(rows);
    let mut lines = Vec::new();
    for row in rows {
        let mut line = String::new();
        for (cell, width) in row.as_ref().iter().zip(&widths) {
            line += &format!("{cell:width$}  ");
        }
        lines.push(line.trim_end().to_owned());
    }
    lines.join("\n")
}

/// The number of characters in the longest cell of each column. Rows may differ in length.
fn column_widths<Row: AsRef<[String]>>(rows: &[Row]) -> Vec<usize> {
    let mut widths = Vec::new();
    for row in rows {
        let cells = row.as_ref();
        widths.resize(widths.len().max(cells.len()), 0);
        for (width, cell) in widths.iter_mut().zip(cells) {
            *width = cell.chars().count().max(*width);
        }
    }
    widths
}

/// A number of bytes in a unit that suits it, as `1.50 MiB`.
pub fn size(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}
