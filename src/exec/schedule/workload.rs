//! The expected cost of the work that is left, and what follows from it: the order of steps, the
//! threads that each gets, and the time to go.

use super::state::{RunningStep, StepStates};
use crate::exec::graph::{BuildGraph, StepId};
use crate::exec::limits::Limits;
use crate::exec::report::RunProgress;
use crate::plan::Cost;

pub struct Workload<'a> {
    graph: &'a BuildGraph<'a>,
    limits: Limits,
    /// For each step, what one of its threads is expected to need.
    costs: Vec<Cost>,
    /// For each step, the seconds from its start to the end of the longest chain that it begins.
    chain_seconds: Vec<f64>,
    /// The expected seconds of all wanted steps that have not ended.
    seconds_of_work: f64,
    wanted: usize,
    ended: usize,
}

impl<'a> Workload<'a> {
    /// No step counts until it is added.
    pub fn new(graph: &'a BuildGraph<'a>, costs: Vec<Cost>, limits: Limits) -> Self {
        Self {
            graph,
            limits,
            chain_seconds: graph.chain_seconds(|id| costs[id].seconds),
            costs,
            seconds_of_work: 0.0,
            wanted: 0,
            ended: 0,
        }
    }

    pub fn add(&mut self, id: StepId) {
        self.wanted += 1;
        self.seconds_of_work += self.costs[id].seconds;
    }

    pub fn mark_ended(&mut self, id: StepId) {
        self.ended += 1;
        self.seconds_of_work -= self.costs[id].seconds;
    }

    /// The step that begins the longest chain has the highest priority.
    pub fn priority(&self, id: StepId) -> u64 {
        // Many steps wait for an optional step, and would leave cores idle if it came last.
        if self.graph.nodes[id].is_optional() {
            return u64::MAX;
        }
        (self.chain_seconds[id] * 1e6) as u64
    }

    /// How many threads a queued step should start with now. Zero means that it has to wait.
    pub fn threads_for(&self, id: StepId, alone: bool, states: &StepStates) -> usize {
        let running = states.running();
        // With nothing running, a step starts even if it does not fit. Otherwise it never would.
        let at_least = usize::from(running.is_empty());
        if alone || running.iter().any(|step| step.alone) {
            return at_least;
        }

        // A step gets the cores that nothing else wants, or more if it would finish last by far.
        let cost = self.costs[id];
        let free_cores = self.limits.jobs.saturating_sub(states.busy_threads());
        let all_work = self.seconds_of_work.max(cost.seconds).max(1e-3);
        let share_of_work = (cost.seconds * self.limits.jobs as f64 / all_work).round() as usize;
        let share_of_free = free_cores / states.queued_count();
        let step = self.graph.nodes[id].step;
        let wanted = match step.usable_phases() {
            // It gives back each thread that it cannot use.
            Some(phases) => phases.most_at_once,
            None => (share_of_work.max(share_of_free)).clamp(1, step.most_threads()),
        };
        wanted.min(self.threads_that_fit(id, states)).max(at_least)
    }

    /// How many more threads of this step the free cores and memory allow.
    pub fn threads_that_fit(&self, id: StepId, states: &StepStates) -> usize {
        let reserved =
            (states.running().iter()).map(|step| self.costs[step.id].bytes * step.threads as u64);
        let free = self.limits.memory.saturating_sub(reserved.sum());
        let in_memory = usize::try_from(free / self.costs[id].bytes.max(1)).unwrap_or(usize::MAX);
        in_memory.min(self.limits.jobs.saturating_sub(states.busy_threads()))
    }

    /// How far the run is. `elapsed` gives the seconds for which a step has been running.
    pub fn progress(
        &self,
        running: &[RunningStep],
        elapsed: impl Fn(StepId) -> f64,
    ) -> RunProgress {
        let mut work_left = self.seconds_of_work;
        let mut longest_chain: f64 = 0.0;
        for step in running {
            let threads = step.threads as f64;
            let work_done = (elapsed(step.id) * threads).min(self.costs[step.id].seconds);
            work_left -= work_done;
            longest_chain = longest_chain.max((self.chain_seconds[step.id] - work_done) / threads);
        }

        RunProgress {
            done: self.ended,
            total: self.wanted,
            seconds_left: longest_chain.max(work_left / self.limits.jobs as f64),
        }
    }
}
