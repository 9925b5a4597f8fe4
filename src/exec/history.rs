//! The time and memory that a project's steps took before, which order and budget the next run.

use std::collections::BTreeMap;

use super::graph::BuildGraph;
use super::report::BuildReport;
use crate::plan::{Cost, Step};
use crate::sys::cache::Cache;
use crate::sys::digest::Digest;

/// The section of the user's cache that holds the costs of each project.
const SECTION: &str = "history";
/// A source of this size is taken to need twice the time that the plan guessed.
const BYTES_TO_DOUBLE: f64 = 30_000.0;

pub struct History<'a> {
    cache: &'a Cache,
    project_key: Digest,
    /// By `step_name`.
    costs: BTreeMap<String, Cost>,
}

impl<'a> History<'a> {
    pub fn load(cache: &'a Cache, project: &str) -> Self {
        let project_key = Digest::of(project);
        Self {
            cache,
            project_key,
            costs: cache.get(SECTION, project_key).unwrap_or_default(),
        }
    }

    /// What the step took when it last ran, or else a guess.
    pub fn cost(&self, step: &Step) -> Cost {
        self.costs
            .get(&step_name(step))
            .copied()
            .unwrap_or_else(|| guess_cost(step))
    }

    /// Stores the costs that were measured in a run. `report` has a step for each node.
    pub fn record(&mut self, graph: &BuildGraph, report: &BuildReport) {
        let mut has_news = false;
        for (node, step_report) in graph.nodes.iter().zip(&report.steps) {
            if let Some(cost) = step_report.cost
                && does_all_its_work(node.step)
            {
                self.costs.insert(step_name(node.step), cost);
                has_news = true;
            }
        }
        if has_news {
            self.cache.put(SECTION, self.project_key, &self.costs);
        }
    }
}

/// Whether one run shows what the step costs. Behind a launcher the work may be done elsewhere, and
/// a tool that fills a directory may be incremental, and have had little to do.
fn does_all_its_work(step: &Step) -> bool {
    step.launcher.is_empty() && step.trees.is_empty()
}

fn guess_cost(step: &Step) -> Cost {
    let mut cost = step.cost;
    if step.cost_grows_with_input
        && let Some(source) = step.inputs.first()
        && let Ok(metadata) = source.metadata()
    {
        cost.seconds *= 1.0 + metadata.len() as f64 / BYTES_TO_DOUBLE;
    }
    cost
}

/// A name that is the same in every wheel and every checkout of the project.
fn step_name(step: &Step) -> String {
    format!("{:?} {} {}", step.kind, step.owner, step.description)
}
