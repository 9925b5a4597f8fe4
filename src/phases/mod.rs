//! Runs the programs that a compiler driver would run one after another, side by side and each
//! through the cache.
//!
//! Those programs are the **phases** of the driver's command. `nvcc` knows nvcc's, and is the only
//! [`PhasedCommand`]. It turns them into `tasks`, which start as their inputs and cores become
//! available, and keeps their outputs in the `store`. The caller lends a [`PhaseRunner`], so that
//! processes start in its process group and within its limits.

pub mod nvcc;
mod store;
mod tasks;

use std::path::Path;
use std::process::ExitStatus;
use std::time::Instant;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::sys::cache::Cache;
use crate::sys::digest::Digest;
use crate::sys::env::Env;

/// Why a command cannot be split into phases. It is no failure: the command is run whole.
pub type RunsWhole = anyhow::Error;

/// A kind of command that can be split into phases.
pub trait PhasedCommand: Sync {
    /// Makes the outputs of the command `argv`, or fails as that command would.
    fn run(&self, argv: &[String], context: Context) -> Result<Phased, RunsWhole>;
}

/// What the caller provides for one command.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub runner: &'a dyn PhaseRunner,
    pub cache: &'a Cache,
    /// Stands for the content of every program that the driver runs, and for the variables that
    /// decide what they write.
    pub toolchain: Digest,
    pub env: &'a Env,
    /// The directory in which `runner` starts programs, as their `PWD` spells it.
    pub cwd: &'a Path,
}

/// Starts the processes of one command, and says how many may run.
pub trait PhaseRunner: Sync {
    /// Runs a program to its end, with `variables` added to the command's environment.
    fn run(&self, argv: &[String], variables: &[(String, String)]) -> Result<PhaseOutput>;

    /// Tries to hold `wanted` cores, of which `busy` are in use, and gives back any beyond that.
    /// Returns how many it holds, which is at least one.
    fn hold_cores(&self, busy: usize, wanted: usize) -> usize;

    /// Hears which phases are running now.
    fn show(&self, _running: &[&str]) {}
}

/// What a phase's program printed and needed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PhaseOutput {
    /// Only successes are stored.
    #[serde(skip)]
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Processor time.
    pub seconds: f64,
    /// Peak memory.
    pub bytes: u64,
}

/// A command that was run in phases.
pub struct Phased {
    /// In the driver's own order, up to the first that failed.
    pub outputs: Vec<PhaseOutput>,
    /// In the order in which they started.
    pub phases: Vec<PhaseTime>,
}

impl Phased {
    pub fn status(&self) -> ExitStatus {
        self.outputs.last().map(|it| it.status).unwrap_or_default()
    }

    /// The processor time of all phases. One that was restored counts as when it ran.
    pub fn seconds(&self) -> f64 {
        self.outputs.iter().map(|it| it.seconds).sum()
    }

    /// The peak memory of the largest phase.
    pub fn bytes(&self) -> u64 {
        self.outputs.iter().map(|it| it.bytes).max().unwrap_or(0)
    }

    /// All that was printed, without the messages that an earlier phase has printed. Every front
    /// end reads the same source, and would repeat the warnings of the first.
    pub fn printed_once(&self) -> String {
        let mut earlier: Vec<String> = Vec::new();
        for output in &self.outputs {
            let bytes = [&output.stdout[..], &output.stderr].concat();
            let text = String::from_utf8_lossy(&bytes);
            let mut new = messages(&text);
            new.retain(|it| !earlier.contains(it));
            earlier.extend(new);
        }
        earlier.concat()
    }
}

/// Splits what a phase printed. nvcc's front ends end a message with an empty line, and gcc with the
/// line that it draws below the quoted source, unless a note follows.
fn messages(printed: &str) -> Vec<String> {
    let mut messages: Vec<String> = Vec::new();
    let mut previous = "\n";
    for line in printed.split_inclusive('\n') {
        let follows_drawing = previous.trim_start().starts_with("| ")
            && !line.starts_with(' ')
            && !line.contains(" note: ");
        match messages.last_mut() {
            Some(message) if previous != "\n" && !follows_drawing => message.push_str(line),
            _ => messages.push(line.to_owned()),
        }
        previous = line;
    }
    messages
}

/// When a phase ran or was restored.
#[derive(Debug, Clone)]
pub struct PhaseTime {
    /// Such as `cicc compute_90`.
    pub name: String,
    pub was_restored: bool,
    pub started: Instant,
    pub ended: Instant,
}
