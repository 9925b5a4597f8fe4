//! Checks and runs steps for the scheduler, on the real disk and with real commands.
//!
//! `attempt` runs a command once, and records its result if that can be trusted. This file decides
//! what follows when it cannot be, or when the command fails. `in_phases` runs the command's own
//! programs in its place. `audit` serves xbuild's own tests.

mod attempt;
mod audit;
mod in_phases;

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result};

use self::attempt::{Attempt, StepRun};
use super::check::{CheckResult, check_or_restore};
use super::deps::DepsTracker;
use super::graph::StepNode;
use super::process::{CommandOutput, ProcessGroup, StdoutUse};
use super::result_cache::ResultCache;
use super::schedule::{Grant, RunResult, Runner, StepError};
use super::shared_files::Turns;
use super::{Session, outputs};
use crate::plan::compiler_cache::NO_CACHE_VARIABLE;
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
    fn run_plain(&self, node: &StepNode, grant: &Grant) -> RunResult {
        let mut run = StepRun::new(self, node, grant, None);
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
        grant: &Grant,
        input: &OptionalInput,
    ) -> RunResult {
        let mut run = StepRun::new(self, node, grant, Some(input));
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

        let mut result = self.run_plain(node, grant);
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
        grant: &Grant,
        optional: &dyn OptionalStep,
    ) -> RunResult {
        let result = self.run_plain(node, grant);
        let Some(StepError::Failed(error) | StepError::OutOfMemory(error)) = &result.error else {
            return result;
        };
        RunResult {
            remark: Some(optional.remark_on_failure(&result.printed, &error.to_string())),
            error: outputs::clear(node.step).err().map(StepError::from),
            ..RunResult::default()
        }
    }

    /// Runs one command line in the step's directory and environment, with `variables` added.
    fn execute(
        &self,
        node: &StepNode,
        argv: &[String],
        variables: &[(String, String)],
        stdout_use: StdoutUse,
    ) -> Result<CommandOutput> {
        let StepNode { step, roots, .. } = node;
        let session = self.session;
        let (program, arguments) = argv.split_first().context("the command is empty")?;

        let mut command = session.env.command(program);
        command
            .args(arguments)
            .args(step.color_flag.filter(|_| session.color))
            .current_dir(&roots.source)
            .env("PWD", &roots.source)
            .envs(step.env.iter().chain(&step.search_paths).cloned())
            .env("SOURCE_DATE_EPOCH", self.source_date_epoch.to_string());
        // The step has its share of the cores already, and must not take more from make.
        command.env_remove("MAKEFLAGS").env_remove("MFLAGS");
        // Nothing may be written into the source tree.
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        if !session.cache.keeps_results() {
            command.env(NO_CACHE_VARIABLE, "1");
        }
        command.envs(variables.iter().cloned());

        let output = self.processes.run(command, &roots.build, stdout_use);
        output.with_context(|| format!("cannot run {program}"))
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

    fn run(&self, node: &StepNode, grant: &Grant) -> RunResult {
        sleep_until(self.earliest_start);
        if let Some(input) = &node.step.optional_input
            && has_entries(&input.dir)
        {
            self.run_with_optional_input(node, grant, input)
        } else if let Some(optional) = &node.step.optional {
            self.run_optional(node, grant, optional.as_ref())
        } else {
            self.run_plain(node, grant)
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
