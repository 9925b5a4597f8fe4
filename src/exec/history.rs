//! The time and memory that a project's steps took before, which order and budget the next run.

use std::collections::BTreeMap;

use super::edges::Edges;
use super::report::BuildReport;
use crate::plan::{Cost, Step};
use crate::sys::cache::Cache;
use crate::sys::digest::Digest;

const KIND: &str = "history";

pub struct History<'a> {
    cache: &'a Cache,
    key: Digest,
    costs: BTreeMap<String, Cost>,
}

impl<'a> History<'a> {
    pub fn load(cache: &'a Cache, project: &str) -> Self {
        let key = Digest::of(project);
        Self {
            cache,
            key,
            costs: cache.get(KIND, key).unwrap_or_default(),
        }
    }

    pub fn cost(&self, step: &Step) -> Cost {
        self.costs.get(&name(step)).copied().unwrap_or_else(|| {
            // With nothing else to go by, a longer source takes longer.
            let source = step.inputs.first().filter(|_| step.cost_grows_with_input);
            let bytes = source
                .and_then(|path| path.metadata().ok())
                .map_or(0, |found| found.len());
            Cost {
                seconds: step.cost.seconds * (1.0 + bytes as f64 / 30_000.0),
                ..step.cost
            }
        })
    }

    pub fn learn(&mut self, edges: &Edges, report: &BuildReport) {
        let measured = edges
            .nodes
            .iter()
            .zip(&report.steps)
            .filter_map(|(node, done)| Some((node.step, done.cost?)));
        // Behind a launcher the work may have been done elsewhere, and an incremental tool may have had little to do.
        let whole = measured.filter(|(step, _)| step.launcher.is_empty() && step.trees.is_empty());
        let learned: Vec<_> = whole.map(|(step, cost)| (name(step), cost)).collect();
        if !learned.is_empty() {
            self.costs.extend(learned);
            self.cache.put(KIND, self.key, &self.costs);
        }
    }
}

fn name(step: &Step) -> String {
    format!("{:?} {} {}", step.kind, step.owner, step.description)
}
