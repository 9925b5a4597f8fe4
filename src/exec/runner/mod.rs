//! Checks and runs steps for the scheduler, on the real disk and with real commands.
//!
//! `attempt` runs a command once, and records its result if that can be trusted. This file decides
//! what follows when it cannot be, or when the command fails. `audit` serves xbuild's own tests.

mod attempt;
mod audit;

use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;

use self::attempt::{Attempt, StepRun};
use super::check::{CheckResult, check_or_restore};
use super::deps::DepsTracker;
use super::graph::StepNode;
use super::process::ProcessGroup;
use super::result_cache::ResultCache;
use super::schedule::{RunResult, Runner, StepError};
use super::shared_files::Turns;
use super::{Session, outputs};
use crate::plan::{OptionalInput, OptionalStep};
use crate::sys::error::failure;
use crate::sys::fingerprints::{CLOCK_TICK, LONGEST_SETTLING, Signature};

/// How often a step runs before xbuild gives up on its inputs holding still.
const MOST_ATTEMPTS: usize = 3;

pub struct CommandRunner<'a> {
    session: Session<'a>,
    source_date_epoch: u64,
    /// No command starts before this time. Otherwise a file that was saved just before xbuild
    /// started would look as if it had changed while the command ran.
    earliest_start: SystemTime,
    deps: DepsTracker<'a>,
    result_cache: ResultCache<'a>,
    processes: ProcessGroup<'a>,
    turns: Turns,
}

impl<'a> CommandRunner<'a> {
    pub fn new(session: Session<'a>) -> Result<Self> {
        let source_date_epoch = session.env.source_date_epoch()?;
        Ok(Self {
            session,
            source_date_epoch,
            earliest_start: session.began + CLOCK_TICK,
            deps: DepsTracker::new(session.fingerprints, source_date_epoch),
            result_cache: ResultCache::new(session),
            processes: ProcessGroup::new(session.env, session.locks),
            turns: Turns::default(),
        })
    }

    /// Runs the step's plain command, and again if a file changes under it.
    fn run_plain(&self, node: &StepNode, threads: usize) -> RunResult {
        let mut run = StepRun::new(self, node, threads, None);
        let mut attempts = 0;
        loop {
            attempts += 1;
            let changed = match run.attempt() {
                Ok(Attempt::Recorded) => return run.finish(None),
                Ok(Attempt::Discarded { suspect }) => suspect,
                Err(error) => return run.finish(Some(error)),
            };
            self.wait_until_settled(&changed);

            if attempts == MOST_ATTEMPTS {
                let message = format!(
                    "{} changed each time that {} was being built",
                    node.roots.spell(&changed),
                    node.step.description
                );
                let error = failure(message, "stop whatever writes that file, then build again");
                return run.finish(Some(StepError::Failed(error)));
            }
        }
    }

    /// Runs the step with its optional input. On any failure or doubt the plain command decides.
    fn run_with_optional_input(
        &self,
        node: &StepNode,
        threads: usize,
        input: &OptionalInput,
    ) -> RunResult {
        let mut run = StepRun::new(self, node, threads, Some(input));
        let remark = match run.attempt() {
            Ok(Attempt::Recorded) => return run.finish(None),
            // The input is not to blame, and the scheduler will run the step again by itself.
            Err(error @ StepError::OutOfMemory(_)) => return run.finish(Some(error)),
            Err(StepError::Failed(_)) => input.remark_if_failed,
            Ok(Attempt::Discarded { suspect }) => {
                self.wait_until_settled(&suspect);
                input.remark_if_unsound
            }
        };

        let mut result = self.run_plain(node, threads);
        if result.error.is_none() {
            result.remark = Some(remark.to_owned());
        }
        result
    }

    /// Runs an optional step, and turns a failure into a remark. The steps that would have used its
    /// output do without, and their errors are the ones to show.
    fn run_optional(
        &self,
        node: &StepNode,
        threads: usize,
        optional: &dyn OptionalStep,
    ) -> RunResult {
        let result = self.run_plain(node, threads);
        let Some(StepError::Failed(error) | StepError::OutOfMemory(error)) = &result.error else {
            return result;
        };
        RunResult {
            remark: Some(optional.remark_on_failure(&result.printed, &error.to_string())),
            error: outputs::clear(node.step).err().map(StepError::from),
            ..RunResult::default()
        }
    }

    /// Sleeps until the file's last change can no longer be mistaken for a new one.
    fn wait_until_settled(&self, path: &Path) {
        let signature = Signature::of(path);
        sleep_until(signature.map_or(self.earliest_start, |signature| signature.reliable_after()));
    }
}

impl Runner for CommandRunner<'_> {
    fn batch_checker(&self) -> impl Fn(&StepNode) -> Result<CheckResult> + Sync {
        let checker = self.deps.checker();
        move |node| check_or_restore(node, self.session, &self.result_cache, &checker)
    }

    fn run(&self, node: &StepNode, threads: usize) -> RunResult {
        sleep_until(self.earliest_start);
        if let Some(input) = &node.step.optional_input
            && has_entries(&input.dir)
        {
            self.run_with_optional_input(node, threads, input)
        } else if let Some(optional) = &node.step.optional {
            self.run_optional(node, threads, optional.as_ref())
        } else {
            self.run_plain(node, threads)
        }
    }
}

fn has_entries(dir: &Path) -> bool {
    dir.read_dir()
        .is_ok_and(|mut entries| entries.next().is_some())
}

/// Whether the file is gone, or may have been written at or after `time`.
fn changed_since(path: &Path, time: SystemTime) -> bool {
    Signature::of(path).map_or(true, |it| it.may_have_changed_since(time))
}

fn sleep_until(time: SystemTime) {
    let wait = time.duration_since(SystemTime::now()).unwrap_or_default();
    std::thread::sleep(wait.min(LONGEST_SETTLING));
}
