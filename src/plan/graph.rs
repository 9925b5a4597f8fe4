//! What planning produces: steps that name their inputs and outputs. Edges follow from those paths.
//!
//! A [`Step`] declares all that `exec` has to know to run it and to tell whether it is up to date.
//! What cannot be said as data is in `hooks`.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::hooks::{
    AdjustCommand, CheckReads, InputScanner, OptionalInput, OptionalStep, RewriteOutput,
};
use super::roots::Roots;
use crate::phases::PhasedCommand;
use crate::sys::digest::Digest;

/// The steps of one wheel.
#[derive(Clone, Default)]
pub struct Graph {
    /// Tells the wheels of one run apart, such as `cp312-cu130`.
    pub name: String,
    pub roots: Roots,
    pub steps: Vec<Step>,
}

/// One command. It runs in the project's root, and every path here is absolute.
#[derive(Clone, Default)]
pub struct Step {
    pub kind: Kind,
    /// What the step is called in progress lines and messages, as ninja's `description`.
    pub description: String,
    /// The build target or table that the step belongs to.
    pub owner: String,

    /// Words in front of the command, such as `ccache`. They do not change the result.
    pub launcher: Vec<String>,
    pub command: Vec<String>,
    pub adjust_command: Option<AdjustCommand>,
    /// The command as far as it decides the result, with portable paths.
    pub key: Vec<String>,
    /// Variables that the command is given and that decide the result.
    pub env: Vec<(String, String)>,
    /// More variables, which hold lists of directories. They are keyed with portable paths.
    pub search_paths: Vec<(String, String)>,
    /// Digests of the inherited variables, for a command that may read any. They may be secrets.
    pub inherited_env: Vec<(String, Digest)>,
    /// Files whose content is the identity of the program.
    pub tools: Vec<PathBuf>,

    /// Files that the command is known to read. The source, if it has one, comes first.
    pub inputs: Vec<PathBuf>,
    /// Outputs of other steps that the command may turn out to read: ninja's order-only inputs.
    pub after: Vec<PathBuf>,
    pub outputs: Vec<PathBuf>,
    /// Directories whose whole content is output.
    pub trees: Vec<PathBuf>,
    /// What the command writes outside the build directory may reach a wheel, as a link's map does not.
    pub may_write_shared_files: bool,
    /// The outputs may name any file that was read, in a form that a search would not find.
    pub hides_paths_in_outputs: bool,
    pub rewrite_output: Option<RewriteOutput>,

    pub discovery: Discovery,
    /// What the command reports may not be all, so it is observed as well.
    pub is_also_observed: bool,
    /// Finds the dependencies that `discovery` leaves out.
    pub scanner: Option<&'static dyn InputScanner>,
    pub check_reads: Option<CheckReads>,
    /// Where the command looks names up, in order. A file that appears in one of these directories
    /// can hide one that was read. The command also looks beside each file of the project that it reads.
    pub search: Vec<PathBuf>,

    /// Set if this step only saves other steps time.
    pub optional: Option<Arc<dyn OptionalStep>>,
    pub optional_input: Option<OptionalInput>,
    /// The user asked for the optional step, so remarks on doing without it are always shown.
    pub shows_remarks: bool,

    /// Steps with the same name here do much the same work, which the first leaves in a cache of
    /// their own. The others wait for it, whatever their keys, and then run side by side.
    pub shared_work: Option<String>,
    pub threads: Threads,
    /// Set if the programs that the command runs can be run in its place.
    pub phases: Option<Phases>,
    /// A guess, which serves until the step has been timed.
    pub cost: Cost,
    /// `cost` is for a small first input, and a longer one takes longer.
    pub cost_grows_with_input: bool,

    /// Makes the command colour its diagnostics although it does not print to a terminal.
    pub color_flag: Option<&'static str>,
    /// The command runs others and prints the one that failed, so its own line would not help.
    pub prints_failing_command: bool,
}

impl Step {
    /// The step's phases, unless it is known beforehand to run whole.
    pub fn usable_phases(&self) -> Option<Phases> {
        (self.phases).filter(|_| self.launcher.is_empty() && !self.is_observed())
    }

    /// The most threads that the command can use when it runs whole.
    pub fn most_threads(&self) -> usize {
        match self.threads {
            Threads::One => 1,
            Threads::Flag { most, .. } => most.max(1),
            Threads::Variable(_) => usize::MAX,
        }
    }

    /// The whole command line, with the launcher and the use of any optional input.
    pub fn argv(&self, threads: usize) -> Vec<String> {
        let mut argv = self.plain_argv(threads);
        if let Some(input) = &self.optional_input {
            argv.extend(input.args.iter().cloned());
        }
        argv
    }

    /// The command line that does without the optional input.
    pub fn plain_argv(&self, threads: usize) -> Vec<String> {
        let mut argv = [&self.launcher[..], &self.command].concat();
        let threads = threads.min(self.most_threads());
        if let Threads::Flag { name, .. } = self.threads
            && threads > 1
        {
            argv.push(format!("{name}={threads}"));
        }
        argv
    }

    /// Whether the step always runs under the observer, and so may have side outputs.
    pub fn is_observed(&self) -> bool {
        self.is_also_observed || self.discovery.is_observed()
    }

    /// The paths whose writers, if they have any, must be done before the step is checked.
    pub fn prerequisites(&self) -> impl Iterator<Item = &PathBuf> {
        self.inputs.iter().chain(&self.after).chain(&self.tools)
    }

    /// The output files, and then the output directories.
    pub fn all_outputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.outputs.iter().chain(&self.trees)
    }
}

/// What a step is called in reports. Nothing about running it depends on this.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Generate,
    Precompile,
    Compile,
    Link,
    Cmake,
    Backend,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Generate => "generate",
            Self::Precompile => "precompile",
            Self::Compile => "compile",
            Self::Link => "link",
            Self::Cmake => "cmake",
            Self::Backend => "backend",
        }
    }
}

/// How a command reports the files that it read beyond its declared inputs.
#[derive(Debug, Clone, Default)]
pub enum Discovery {
    #[default]
    Nothing,
    /// A rule in make's syntax, written to this file.
    Depfile(PathBuf),
    /// A JSON list of absolute paths, written to this file.
    JsonList(PathBuf),
    /// It reports nothing, and is observed. Where that is not possible it always runs.
    Observed,
    /// It observes its own work, and writes what `exec`'s `Observer` found to this file.
    ObservesItself(PathBuf),
}

impl Discovery {
    pub fn is_observed(&self) -> bool {
        matches!(self, Self::Observed | Self::ObservesItself(_))
    }
}

/// How a command is told that it may use more than one core. The count never changes its result.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Threads {
    #[default]
    One,
    /// As `name=N`, where `N` is no more than `most`.
    Flag { name: &'static str, most: usize },
    /// In this variable of its environment.
    Variable(&'static str),
}

/// How a step's command is split.
#[derive(Clone, Copy)]
pub struct Phases {
    pub command: &'static dyn PhasedCommand,
    pub most_at_once: usize,
}

/// What one thread of a step is expected to need.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// Processor time.
    pub seconds: f64,
    /// Peak memory.
    pub bytes: u64,
}

impl Cost {
    pub fn guess(seconds: f64, mebibytes: u64) -> Self {
        Self {
            seconds,
            bytes: mebibytes << 20,
        }
    }
}
