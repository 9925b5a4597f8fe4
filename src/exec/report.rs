//! What a run tells the rest of the program, as it goes and at its end.

use serde::Serialize;

use super::edges::Node;
use crate::plan::{Cost, Kind};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// Its outputs were already right.
    Fresh,
    /// Its outputs came from the cache, or from the same step of another wheel.
    Cached,
    Ran,
    Failed,
    /// It needs to run and has not: a dry run, or after a failure.
    Pending,
}

#[derive(Debug, Serialize)]
pub struct StepReport {
    pub label: String,
    pub kind: Kind,
    pub target: String,
    pub variant: String,
    pub outcome: Outcome,
    /// Why it was not fresh.
    pub reason: Option<String>,
    pub command: Vec<String>,
    /// Seconds from the start of the run.
    pub start: f64,
    pub seconds: f64,
    pub threads: usize,
    /// What it would need on one thread.
    #[serde(skip)]
    pub cost: Option<Cost>,
    /// Everything that the command printed.
    #[serde(skip)]
    pub printed: String,
    /// Why precompiled headers were passed over. It costs only time.
    #[serde(skip)]
    pub remark: Option<String>,
    #[serde(skip)]
    pub shows_remarks: bool,
    #[serde(skip)]
    pub(super) is_optional: bool,
    #[serde(skip)]
    pub error: Option<anyhow::Error>,
}

impl StepReport {
    pub(super) fn new(node: &Node) -> Self {
        Self {
            label: node.step.description.clone(),
            kind: node.step.kind,
            target: node.step.owner.clone(),
            variant: node.graph.name.clone(),
            outcome: Outcome::Pending,
            reason: None,
            command: node.step.argv(1),
            start: 0.0,
            seconds: 0.0,
            threads: 0,
            cost: None,
            printed: String::new(),
            remark: None,
            shows_remarks: node.step.shows_remarks,
            is_optional: node.is_aid(),
            error: None,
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
    /// Leaves out the precompiling that no step called for.
    pub(super) fn without_idle_aids(self) -> Self {
        let is_shown = |step: &StepReport| !step.is_optional || step.outcome != Outcome::Pending;
        let shown: Vec<_> = (0..self.steps.len())
            .filter(|&index| is_shown(&self.steps[index]))
            .collect();
        let critical_path = self
            .critical_path
            .iter()
            .filter_map(|index| shown.binary_search(index).ok())
            .collect();
        Self {
            steps: self.steps.into_iter().filter(is_shown).collect(),
            critical_path,
        }
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.steps
            .iter()
            .filter(|step| step.outcome == outcome)
            .count()
    }
}

pub trait Observer {
    /// `seconds_left` estimates the rest of the run.
    fn started(&self, step: &StepReport, seconds_left: f64);
    fn finished(&self, step: &StepReport, done: usize, total: usize, seconds_left: f64);
    fn warn(&self, message: &str);
}
