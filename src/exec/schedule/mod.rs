//! Decides what runs when: the longest chain first, within the limits on jobs and memory.
//!
//! One thread owns the [`StepState`] of every step. It checks the steps that are ready, starts
//! those that are dirty on threads of their own, and waits for one to end, until none is running.
//! `workload` has the estimates that it goes by. A step that runs in phases changes its number of
//! threads through its `grant`. All contact with the disk is behind [`Runner`].

mod grant;
mod state;
mod workload;

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::channel;
use std::time::Instant;

use anyhow::Result;

pub use self::grant::Grant;

use self::grant::Event;
use self::state::{Claim, StepState, StepStates};
use self::workload::Workload;
use super::check::CheckResult;
use super::graph::{BuildGraph, StepId, StepNode};
use super::limits::Limits;
use super::report::{BuildReport, Outcome, PhaseReport, RunProgress, StepListener, StepReport};
use super::slots::{Slots, TOKEN_WAIT};
use crate::phases::PhaseTime;
use crate::plan::Cost;
use crate::sys::digest::Digest;
use crate::sys::error::failure;
use crate::sys::in_order::{MOST_THREADS, map_in_order};

/// Checks and runs single steps.
pub trait Runner: Sync {
    /// A function that checks the steps of one batch, of which none depends on another. It may
    /// therefore remember what it has seen on the disk.
    fn batch_checker(&self) -> impl Fn(&StepNode) -> Result<CheckResult> + Sync;

    /// Runs a dirty step, and records its result.
    fn run(&self, node: &StepNode, grant: &Grant) -> RunResult;
}

/// What came of running a step. The fields besides `error` are as in [`StepReport`].
#[derive(Default)]
pub struct RunResult {
    pub error: Option<StepError>,
    pub printed: String,
    pub remark: Option<String>,
    pub cost: Option<Cost>,
    pub phases: Vec<PhaseTime>,
}

/// Why a step did not succeed.
pub enum StepError {
    Failed(anyhow::Error),
    /// The command seems to have run out of memory, so it may yet succeed alone.
    OutOfMemory(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for StepError {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// Which steps still start after one has failed. Those of other wheels always do.
#[derive(Clone, Copy, PartialEq)]
pub enum AfterFailure {
    /// No more of its wheel.
    StopWheel,
    /// All that do not need its outputs.
    KeepGoing,
}

/// Brings the graph up to date. `costs` and the report's steps are in the order of its nodes.
pub fn run(
    graph: &BuildGraph,
    costs: Vec<Cost>,
    runner: &impl Runner,
    slots: &mut Slots,
    after_failure: AfterFailure,
    listener: &dyn StepListener,
) -> BuildReport {
    let mut scheduler = Scheduler::new(graph, costs, slots.limits, after_failure, listener);
    let (sender, events) = channel();
    std::thread::scope(|scope| {
        loop {
            scheduler.check_ready_steps(runner, slots);
            scheduler.widen_running_steps(slots);
            while let Some((id, threads)) = scheduler.start_next(slots) {
                let events = sender.clone();
                let grant = Grant {
                    threads,
                    id,
                    events,
                };
                scope.spawn(move || {
                    let result = run_catching_panics(runner, &graph.nodes[id], &grant);
                    grant.send(Event::Ended(result));
                });
            }
            if scheduler.states.running().is_empty() {
                break;
            }

            // A token from make may let another step start before any has ended.
            let event = if slots.expects_tokens() {
                events.recv_timeout(TOKEN_WAIT).ok()
            } else {
                events.recv().ok()
            };
            match event {
                Some((id, Event::Ended(result))) => scheduler.on_run_ended(id, result),
                Some((id, Event::Wants(wanted, reply))) => {
                    // The step waits for this, unless it has panicked.
                    let _ = reply.send(scheduler.on_threads_wanted(id, wanted, slots));
                }
                Some((id, Event::InPhases(phases))) => {
                    listener.in_phases(&scheduler.reports[id], &phases, scheduler.progress());
                }
                None => {}
            }
        }
    });

    let steps = scheduler.reports;
    let critical_path = graph.critical_path(|id| steps[id].seconds);
    BuildReport {
        steps,
        critical_path,
    }
}

/// The scheduler waits for a result from every step that it starts, so a panic must give one too.
fn run_catching_panics(runner: &impl Runner, node: &StepNode, grant: &Grant) -> RunResult {
    catch_unwind(AssertUnwindSafe(|| runner.run(node, grant))).unwrap_or_else(|_| {
        let error = failure(
            "xbuild itself failed while running a step",
            "please report this",
        );
        RunResult {
            error: Some(StepError::Failed(error)),
            ..RunResult::default()
        }
    })
}

struct Scheduler<'a> {
    graph: &'a BuildGraph<'a>,
    listener: &'a dyn StepListener,
    after_failure: AfterFailure,
    began: Instant,
    states: StepStates,
    workload: Workload<'a>,
    reports: Vec<StepReport>,
    /// The `shared_work` of the steps that have run.
    shared_work_done: HashSet<&'a str>,
    /// How many threads each running step last said that it can use, if it has said so.
    threads_wanted: HashMap<StepId, usize>,
}

impl<'a> Scheduler<'a> {
    fn new(
        graph: &'a BuildGraph<'a>,
        costs: Vec<Cost>,
        limits: Limits,
        after_failure: AfterFailure,
        listener: &'a dyn StepListener,
    ) -> Self {
        let workload = Workload::new(graph, costs, limits);
        let priorities = (0..graph.nodes.len())
            .map(|id| workload.priority(id))
            .collect();
        let mut scheduler = Self {
            graph,
            listener,
            after_failure,
            began: Instant::now(),
            states: StepStates::new(priorities),
            workload,
            reports: graph.nodes.iter().map(StepReport::new).collect(),
            shared_work_done: HashSet::new(),
            threads_wanted: HashMap::new(),
        };
        for (id, node) in graph.nodes.iter().enumerate() {
            if !node.is_optional() {
                scheduler.want(id);
            }
        }
        scheduler
    }

    /// Makes an unwanted step part of the run.
    fn want(&mut self, id: StepId) {
        let required = self.graph.nodes[id].required();
        let unfinished = required
            .filter(|&id| self.states.get(id) != StepState::Done)
            .count();
        self.workload.add(id);
        self.wait_for(id, unfinished);
    }

    fn wait_for(&mut self, id: StepId, unfinished: usize) {
        let state = match unfinished {
            0 => StepState::Ready,
            _ => StepState::Waiting { unfinished },
        };
        self.states.set(id, state);
    }

    /// Checks batch after batch until no step is ready. Each batch is checked in parallel.
    fn check_ready_steps(&mut self, runner: &impl Runner, slots: &mut Slots) {
        let graph = self.graph;
        let began = self.began;
        loop {
            let batch = self.states.take_ready();
            if batch.is_empty() {
                return;
            }
            let busy = self.states.busy_threads();
            let threads = slots
                .hold(busy + batch.len().min(MOST_THREADS))
                .saturating_sub(busy);

            let check = runner.batch_checker();
            let check_one =
                |(): &mut (), id: StepId| Ok((id, began.elapsed(), check(&graph.nodes[id])));
            map_in_order(
                threads,
                batch.into_iter(),
                check_one,
                |(id, start, result)| {
                    self.reports[id].start = start.as_secs_f64();
                    self.on_checked(id, result);
                    Ok(())
                },
            )
            .expect("neither closure returns an error");
        }
    }

    fn on_checked(&mut self, id: StepId, result: Result<CheckResult>) {
        // The check of an earlier step in the same batch may have failed.
        if self.states.get(id) == StepState::Cancelled {
            return;
        }
        match result {
            Ok(CheckResult::Clean) => self.succeed(id, Outcome::Fresh),
            Ok(CheckResult::Restored { reason }) => {
                self.reports[id].reason = Some(reason);
                self.succeed(id, Outcome::Cached);
            }
            Ok(CheckResult::Dirty {
                reason,
                duplicate_key,
            }) => {
                self.reports[id].reason = Some(reason);
                self.on_dirty(id, duplicate_key);
            }
            Err(error) => self.fail(id, error),
        }
    }

    fn on_dirty(&mut self, id: StepId, mut duplicate_key: Digest) {
        let shared_work = self.graph.nodes[id].step.shared_work.as_deref();
        if shared_work.is_some_and(|name| self.shared_work_done.contains(name)) {
            // What is left is this step's own, so it waits for no other.
            duplicate_key = Digest::of_value(&id);
        }
        if self.states.is_claimed(duplicate_key) {
            self.states.set(id, StepState::Duplicate(duplicate_key));
            return;
        }

        let claim = Claim {
            duplicate_key,
            alone: false,
        };
        match self.graph.nodes[id].optional_dependency {
            Some(optional) if self.states.get(optional) != StepState::Done => {
                if self.states.get(optional) == StepState::Unwanted {
                    self.want(optional);
                }
                self.states.set(id, StepState::AwaitingOptional(claim));
            }
            _ => self.states.set(id, StepState::Queued(claim)),
        }
    }

    /// Marks the first queued step as running, if it fits, and returns it with its threads. No step
    /// overtakes the first, or a large one could wait for ever.
    fn start_next(&mut self, slots: &mut Slots) -> Option<(StepId, usize)> {
        let busy = self.states.busy_threads();
        let first = self.states.first_queued();
        let wanted = first.map_or(0, |(id, claim)| {
            self.workload.threads_for(id, claim.alone, &self.states)
        });
        // Even with nothing to start, this gives make back the tokens that are no longer in use.
        let threads = slots.hold(busy + wanted).saturating_sub(busy).min(wanted);
        let (id, claim) = first.filter(|_| threads > 0)?;

        self.states.set(id, StepState::Running { claim, threads });
        self.reports[id].start = self.now();
        self.reports[id].threads = threads;
        self.reports[id].command = self.graph.nodes[id].step.argv(threads);
        self.listener.started(&self.reports[id], self.progress());
        Some((id, threads))
    }

    /// Notes how many threads a running step can use, and returns how many it has then.
    fn on_threads_wanted(&mut self, id: StepId, wanted: usize, slots: &mut Slots) -> usize {
        self.threads_wanted.insert(id, wanted);
        self.set_threads(id, self.states.threads_of(id).min(wanted));
        self.widen_running_steps(slots);
        self.states.threads_of(id)
    }

    /// Gives free cores to the running steps that want them, unless a queued step is more urgent.
    fn widen_running_steps(&mut self, slots: &mut Slots) {
        let priority = |id| self.workload.priority(id);
        let queued = self.states.first_queued().map(|(id, _)| priority(id));
        let mut running = self.states.running().to_vec();
        running.retain(|step| !step.alone && Some(priority(step.id)) >= queued);
        running.sort_by_key(|step| std::cmp::Reverse(priority(step.id)));

        for step in running {
            let wanted = self.threads_wanted.get(&step.id).copied().unwrap_or(0);
            let more = (wanted.saturating_sub(step.threads))
                .min(self.workload.threads_that_fit(step.id, &self.states));
            if more > 0 {
                let busy = self.states.busy_threads();
                let granted = slots.hold(busy + more).saturating_sub(busy);
                self.set_threads(step.id, step.threads + granted);
            }
        }
    }

    fn set_threads(&mut self, id: StepId, threads: usize) {
        if let StepState::Running { claim, .. } = self.states.get(id) {
            self.states.set(id, StepState::Running { claim, threads });
            self.reports[id].threads = self.reports[id].threads.max(threads);
        }
    }

    fn on_run_ended(&mut self, id: StepId, result: RunResult) {
        let StepState::Running { claim, .. } = self.states.get(id) else {
            unreachable!("only a running step can end");
        };
        self.threads_wanted.remove(&id);
        let report = &mut self.reports[id];
        let phases = result.phases.iter();
        report.phases = phases.map(|it| PhaseReport::new(it, self.began)).collect();
        report.printed = result.printed;
        report.remark = result.remark;
        report.cost = result.cost;

        match result.error {
            None => {
                self.shared_work_done
                    .extend(self.graph.nodes[id].step.shared_work.as_deref());
                self.succeed(id, Outcome::Ran);
            }
            Some(StepError::Failed(error)) => self.fail(id, error),
            Some(StepError::OutOfMemory(error)) if claim.alone => {
                let hint = "it was killed although it ran alone: \
                            give the build more memory, or split the file";
                self.fail(id, failure(format!("{error:#}"), hint));
            }
            Some(StepError::OutOfMemory(error)) => {
                // The error stays in the report if the step is cancelled before its second run.
                report.error = Some(error);
                self.listener.warn(&format!(
                    "{} was killed, most likely for lack of memory; retrying it alone",
                    report.description
                ));
                self.states.set(
                    id,
                    StepState::Queued(Claim {
                        alone: true,
                        ..claim
                    }),
                );
            }
        }
    }

    /// Marks a step as done, and moves on the steps that waited for it.
    fn succeed(&mut self, id: StepId, outcome: Outcome) {
        self.states.set(id, StepState::Done);
        self.reports[id].error = None;

        let graph = self.graph;
        for &dependent in &graph.nodes[id].dependents {
            let is_required = graph.nodes[dependent].optional_dependency != Some(id);
            match self.states.get(dependent) {
                StepState::Waiting { unfinished } if is_required => {
                    self.wait_for(dependent, unfinished - 1);
                }
                StepState::AwaitingOptional(claim) if !is_required => {
                    self.states.set(dependent, StepState::Queued(claim));
                }
                _ => {}
            }
        }
        self.report_end(id, outcome);
    }

    /// Marks a step as failed, and cancels those that are not to start any more.
    fn fail(&mut self, id: StepId, error: anyhow::Error) {
        self.states.set(id, StepState::Failed);
        self.reports[id].error = Some(error);

        let nodes = &self.graph.nodes;
        let mut to_cancel = match self.after_failure {
            AfterFailure::KeepGoing => nodes[id].dependents.clone(),
            AfterFailure::StopWheel => (0..nodes.len())
                .filter(|&other| nodes[other].variant == nodes[id].variant)
                .collect(),
        };
        while let Some(other) = to_cancel.pop() {
            let is_past_cancelling = matches!(
                self.states.get(other),
                StepState::Running { .. }
                    | StepState::Done
                    | StepState::Failed
                    | StepState::Cancelled
            );
            if !is_past_cancelling {
                self.states.set(other, StepState::Cancelled);
                to_cancel.extend(&nodes[other].dependents);
            }
        }
        self.report_end(id, Outcome::Failed);
    }

    fn report_end(&mut self, id: StepId, outcome: Outcome) {
        self.workload.mark_ended(id);
        self.reports[id].seconds = self.now() - self.reports[id].start;
        self.reports[id].outcome = outcome;
        self.listener.finished(&self.reports[id], self.progress());
    }

    fn progress(&self) -> RunProgress {
        let now = self.now();
        self.workload
            .progress(self.states.running(), |id| now - self.reports[id].start)
    }

    /// The seconds since the run began.
    fn now(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }
}

#[cfg(test)]
mod tests;
