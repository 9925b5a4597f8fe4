//! The code that a step brings along, which lets `exec` run it without knowing its language.
//!
//! Unlike the rest of the plan, these hooks are called while steps run, and may read the disk.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::graph::Step;
use super::roots::Roots;
use crate::sys::digest::Digest;

/// Changes a step's command line just before it runs. It may go only by files that the step depends
/// on, since the change is not in the cache key.
pub type AdjustCommand = fn(&Step, &mut Vec<String>);

/// Rewrites the text of each output after the command has run.
pub type RewriteOutput = Arc<dyn Fn(&str) -> String + Send + Sync>;

/// Finds what a command depended on and did not report. It is called after the command has run.
pub trait InputScanner: Sync {
    fn scan(&self, request: &ScanRequest) -> Result<ImplicitInputs>;
}

/// Fails a step whose command succeeded, because of what it read.
pub type CheckReads = fn(&ScanRequest) -> Result<()>;

/// What an [`InputScanner`] is given.
pub struct ScanRequest<'a> {
    pub step: &'a Step,
    pub roots: &'a Roots,
    /// The files that the command said it read, apart from the step's declared inputs.
    pub reported: &'a [PathBuf],
    pub files: &'a dyn FileQueries,
}

/// Questions about files that `exec` answers from its caches.
pub trait FileQueries {
    fn digest(&self, path: &Path) -> io::Result<Digest>;

    /// The file at `path` under a name without `..`, or `None` if there is no such file.
    fn locate(&self, path: &Path) -> Option<PathBuf>;

    /// The paths at which each of `names` exists below `dirs`, in the order of `dirs`.
    fn find_all(&self, names: BTreeSet<String>, dirs: &[PathBuf]) -> HashMap<String, Vec<PathBuf>>;
}

/// What an [`InputScanner`] found.
#[derive(Default)]
pub struct ImplicitInputs {
    /// More files that the result depends on, each by the path through which the command reached
    /// it. Paths at which there is no file are ignored.
    pub files: Vec<PathBuf>,
    /// Names that the command looked up in its search directories, whether or not it found them.
    pub names: BTreeSet<String>,
    /// Whether the result depends on `SOURCE_DATE_EPOCH`.
    pub reads_the_date: bool,
    /// Whether the result depends on the modification times of the files that the command read.
    pub reads_file_times: bool,
    /// The command may have looked for files whose names the scanner cannot tell, so it has to be
    /// observed.
    pub is_incomplete: bool,
    /// Files that the step's optional input may have made the command misread. Its use is sound
    /// only if the optional step read each of these too.
    pub at_risk_from_optional_input: Vec<PathBuf>,
}

/// The behaviour of a step that only saves other steps time.
///
/// Such a step runs only when a step that names it as its [`OptionalInput`] has to run, and its
/// failure fails nothing. Its output stays in the build directory, and is not hashed or cached.
pub trait OptionalStep: Send + Sync {
    /// A command that runs first, to show whether the step's own command should. It must report
    /// the files that it read just as that command would.
    fn precheck(&self) -> &[String];

    /// Given the precheck's standard output, a remark on why the step is skipped, or `None` to run.
    fn reason_to_skip(&self, precheck_output: &str, roots: &Roots) -> Option<String>;

    /// The remark for a step that failed with `error` after its command had printed `printed`.
    fn remark_on_failure(&self, printed: &str, error: &str) -> String;
}

/// The output of an [`OptionalStep`], as a step uses it. The step means the same without it.
#[derive(Clone, Default)]
pub struct OptionalInput {
    /// The directory that the optional step fills, or leaves empty. Its parent holds only files of
    /// that step, which are not tracked as dependencies: the key of the using step stands for them.
    pub dir: PathBuf,
    /// Added to the command when `dir` is not empty.
    pub args: Vec<String>,
    /// The directory whose files the plan looked at to choose this input. If one that the step
    /// depends on has changed since, the step runs again without the input.
    pub planned_from: PathBuf,
    /// The remark for a step that failed with the input, and succeeded without.
    pub remark_if_failed: &'static str,
    /// The remark for a step that ran again because its result with the input was in doubt.
    pub remark_if_unsound: &'static str,
}
