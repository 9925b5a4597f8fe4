//! What a run tells the rest of the program, as it goes and at its end.

use std::time::Instant;

use serde::Serialize;

use super::graph::{BuildGraph, StepNode};
use crate::phases::PhaseTime;
use crate::plan::{Cost, Kind};

/// What became of a step. The names are values in `--json`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// The step was clean: its outputs were already right.
    Fresh,
    /// The step's outputs were restored, from the cache or from the same step of another wheel.
    Cached,
    Ran,
    Failed,
    /// The step has not been brought up to date: this is a dry run, or another step failed.
    Pending,
}

/// One step of a run. What is not skipped here is in `--json`.
#[derive(Debug, Serialize)]
pub struct StepReport {
    #[serde(rename = "label")]
    pub description: String,
    pub kind: Kind,
    /// The build target or table that the step belongs to.
    #[serde(rename = "target")]
    pub owner: String,
    /// The name of the wheel's graph, such as `cp312-cu130`.
    pub variant: String,
    pub outcome: Outcome,
    /// Why the step was not clean.
    pub reason: Option<String>,
    pub command: Vec<String>,
    /// Seconds from the start of the run.
    pub start: f64,
    pub seconds: f64,
    /// The most that it had at once. Zero unless the command was started.
    pub threads: usize,
    /// Empty unless the command was run in phases.
    pub phases: Vec<PhaseReport>,
    /// What the command was measured to need, if it succeeded.
    #[serde(skip)]
    pub cost: Option<Cost>,
    /// Everything that the command printed for the user.
    #[serde(skip)]
    pub printed: String,
    /// Why an optional step was skipped or its output not used, or why the command ran whole. That costs only time.
    #[serde(skip)]
    pub remark: Option<String>,
    /// Whether `remark` is shown even without `--verbose` or `--explain`.
    #[serde(skip)]
    pub shows_remarks: bool,
    #[serde(skip)]
    pub error: Option<anyhow::Error>,
}

impl StepReport {
    /// The report of a step that has not been checked yet.
    pub(super) fn new(node: &StepNode) -> Self {
        Self {
            description: node.step.description.clone(),
            kind: node.step.kind,
            owner: node.step.owner.clone(),
            variant: node.variant.to_owned(),
            outcome: Outcome::Pending,
            reason: None,
            command: node.step.argv(1),
            start: 0.0,
            seconds: 0.0,
            threads: 0,
            phases: Vec::new(),
            cost: None,
            printed: String::new(),
            remark: None,
            shows_remarks: node.step.shows_remarks,
            error: None,
        }
    }

    /// The step's kind and description, such as `compile src/a.c`.
    pub fn title(&self) -> String {
        format!("{} {}", self.kind.name(), self.description)
    }
}

/// One phase of a step. Its fields mean what those of the step do.
#[derive(Debug, Serialize)]
pub struct PhaseReport {
    #[serde(rename = "label")]
    pub name: String,
    pub outcome: Outcome,
    pub start: f64,
    pub seconds: f64,
}

impl PhaseReport {
    pub(super) fn new(phase: &PhaseTime, run_began: Instant) -> Self {
        Self {
            name: phase.name.clone(),
            outcome: if phase.was_restored {
                Outcome::Cached
            } else {
                Outcome::Ran
            },
            start: (phase.started - run_began).as_secs_f64(),
            seconds: (phase.ended - phase.started).as_secs_f64(),
        }
    }
}

#[derive(Debug, Default)]
pub struct BuildReport {
    pub steps: Vec<StepReport>,
    /// The chain of dependent steps that took longest, as indexes into `steps`.
    pub critical_path: Vec<usize>,
}

impl BuildReport {
    pub fn count(&self, outcome: Outcome) -> usize {
        self.steps
            .iter()
            .filter(|step| step.outcome == outcome)
            .count()
    }

    /// Adds the report of a later run, which began `start` seconds after the first.
    pub fn append(&mut self, mut later: Self, start: f64) {
        for step in &mut later.steps {
            step.start += start;
            for phase in &mut step.phases {
                phase.start += start;
            }
        }
        let path = later.critical_path.iter().map(|it| it + self.steps.len());
        self.critical_path.extend(path);
        self.steps.extend(later.steps);
    }

    /// Drops the optional steps that never ran, from a report that has a step for each node.
    pub(super) fn without_unused_optional_steps(self, graph: &BuildGraph) -> Self {
        let mut steps = Vec::new();
        let mut new_indexes = vec![None; graph.nodes.len()];
        for (id, step) in self.steps.into_iter().enumerate() {
            let is_unused = graph.nodes[id].is_optional() && step.outcome == Outcome::Pending;
            if !is_unused {
                new_indexes[id] = Some(steps.len());
                steps.push(step);
            }
        }

        let critical_path = self
            .critical_path
            .iter()
            .filter_map(|&id| new_indexes[id])
            .collect();
        Self {
            steps,
            critical_path,
        }
    }
}

/// How far a run has come.
#[derive(Debug, Clone, Copy)]
pub struct RunProgress {
    pub done: usize,
    /// The number of steps, which grows when an optional step turns out to be wanted.
    pub total: usize,
    /// An estimate for the rest of the run.
    pub seconds_left: f64,
}

/// Hears of a run as it goes. All calls come from the thread that started the run.
pub trait StepListener {
    /// The step's command is about to start. A step that is retried alone starts twice.
    fn started(&self, step: &StepReport, progress: RunProgress);

    /// The step is now running the `phases` that this text lists.
    fn in_phases(&self, _step: &StepReport, _phases: &str, _progress: RunProgress) {}

    /// The step has its outcome, whether or not a command was started for it.
    fn finished(&self, step: &StepReport, progress: RunProgress);

    fn warn(&self, message: &str);
}
