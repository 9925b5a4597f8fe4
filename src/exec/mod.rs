//! Brings graphs of steps up to date. It knows no language: each `plan::Step` says how it is run.
//!
//! # The parts
//!
//! Each wheel of a command has its own graph, and "variant" is another word for one such wheel.
//! `graph` joins the graphs of all wheels, and derives the edges from the paths that steps name.
//! `schedule` moves each step through its states, within `limits` and `slots`, and orders the work
//! by the costs in `history`. It checks and runs steps through a trait, which `runner` implements:
//! `check` says whether a step has to run, and `process` starts its command.
//!
//! # What decides a step's result
//!
//! * Its **cache key** (`cache_key`) is known beforehand: a hash of the command, its variables, and
//!   the content of its tools and declared inputs.
//! * Its **discovered dependencies** (`deps`) are learned by running it: the content of each file
//!   that it read, and which of the names that it looked up exist in which search directories.
//!
//! A compiler reports what it read. A step that runs other people's logic (CMake, a `command`, a
//! link) is **observed** instead: its discovered dependencies are every path that it or its children
//! read, looked for or listed. New files that it leaves in the build directory are its **side
//! outputs** (`side_outputs`). Where the system does not allow observing, such a step always runs.
//! A compile is observed as well if the plan or its scanner doubts that its report is complete.
//! `shared_files` looks after what the steps of several wheels write outside their build directories.
//!
//! Keys and dependencies use portable paths such as `<source>/a.c`, so a result serves other
//! checkouts and other Pythons. Inputs are compared by content, never by age. One key can have several
//! results, and a result is used only while all of its discovered dependencies are unchanged.
//!
//! # A rebuild
//!
//! A step is checked once the steps that it depends on are done. It is **clean** unless one of the
//! following holds. The first that does is the reason that `--explain` prints.
//!
//! 1. `--no-cache` was given, or the build directory has no record of the step.
//! 2. A tool, a variable, the command or a declared input differs from the record.
//! 3. A discovered dependency differs: a file's content, a directory that an output names,
//!    `SOURCE_DATE_EPOCH`, or what the search directories hold.
//! 4. An output is missing, or is not what the step left.
//!
//! For a step that is not clean, the other results with its key are tried: those of this run, and
//! then those in the cache, newest first. The first whose discovered dependencies are unchanged is
//! **restored**. If there is none the step is **dirty**, and runs. Should it write the same bytes
//! as before, the steps after it stay clean.
//!
//! Dirty steps that look set to give the same result, as those of two wheels often do, are
//! **duplicates**. One runs, and the others are then checked again, which normally restores its
//! result. An **optional** step, such as precompiling headers, only saves others time. So it is
//! not even checked until a dirty step could use its output.
//!
//! # What is stored where
//!
//! | Place | Content | Module |
//! |---|---|---|
//! | `steps/` in the build directory | Each step's last key parts and result | `db` |
//! | `fingerprints` in the build directory | Files' digests, by inode and times | `build_dir` |
//! | Memory, for one run | The results that wheels share, even with no cache | `result_cache` |
//! | The user's cache | Results by key, and their files by digest | `result_cache` |
//! | The user's cache | The time and memory that each step took | `history` |
//!
//! # When a file changes during a step
//!
//! The digests of discovered dependencies are taken after the command has ended, and so might not
//! be of what it read. `runner` therefore records a result only if no input, tool or discovered
//! file changed after the command started. Otherwise it runs the step again, and after three tries
//! fails and names the file. An observed step's own writes do not count as such a change.
//!
//! A step that fails or is interrupted records nothing. Its older record stays, and holds the
//! digests of the outputs that belong to it, so a half-written output is never taken for clean.

mod build_dir;
mod cache_key;
mod check;
mod db;
mod deps;
mod dry_run;
mod graph;
mod history;
mod limits;
mod outputs;
mod part;
mod process;
mod report;
mod result_cache;
mod runner;
mod schedule;
mod shared_files;
mod side_outputs;
mod slots;

use std::time::SystemTime;

use anyhow::Result;

pub use build_dir::BuildDir;
pub use deps::{
    CopiedFiles, DepsTracker, DirListings, Listing, NameSet, Observation, Observer, locate,
    prerequisites,
};
pub use deps::{LastReads, files_in_depfile};
pub use dry_run::preview;
pub use limits::{Limits, memory_budget};
pub use outputs::remove;
pub use part::part_of;
pub use process::{CommandOutput, ProcessGroup, StdoutUse, wait_and_measure};
pub use report::{BuildReport, Outcome, RunProgress, StepListener, StepReport};
pub use schedule::AfterFailure;
pub use slots::{Jobserver, Slots, make_wants_a_dry_run};

use self::graph::BuildGraph;
use self::history::History;
use self::runner::CommandRunner;
use crate::plan::Graph;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::sys::fingerprints::Fingerprints;

/// What a run needs besides the graphs.
#[derive(Clone, Copy)]
pub struct Session<'a> {
    /// The project's name, under which the costs of its steps are remembered.
    pub project: &'a str,
    pub env: &'a Env,
    pub cache: &'a Cache,
    pub fingerprints: &'a Fingerprints,
    /// The build directory of each wheel. Their locks must outlast every command.
    pub locks: &'a [&'a BuildDir],
    /// Whether commands should colour their diagnostics.
    pub color: bool,
    pub after_failure: AfterFailure,
    /// When xbuild started, which was before the plan read any file.
    pub began: SystemTime,
}

/// Brings every graph up to date. A failure stops its own graph and no other, and is in the report.
pub fn run(
    graphs: &[&Graph],
    session: Session,
    slots: &mut Slots,
    listener: &dyn StepListener,
) -> Result<BuildReport> {
    let graph = BuildGraph::join(graphs)?;
    let runner = CommandRunner::new(session)?;
    let mut history = History::load(session.cache, session.project);
    let costs = graph
        .nodes
        .iter()
        .map(|node| history.cost(node.step))
        .collect();

    let mut report = schedule::run(
        &graph,
        costs,
        &runner,
        slots,
        session.after_failure,
        listener,
    );
    if graphs.len() > 1 {
        shared_files::fail_conflicts(&graph, &mut report);
    }

    history.record(&graph, &report);
    Ok(report.without_unused_optional_steps(&graph))
}
