//! What a run would do, found out without changing anything.

use std::collections::HashSet;

use anyhow::Result;

use super::Session;
use super::cache_key::KeyParts;
use super::check::{Freshness, freshness};
use super::deps::{DepsChecker, DepsTracker};
use super::graph::{BuildGraph, StepId};
use super::report::{BuildReport, Outcome, StepReport};
use crate::plan::Graph;

/// Reports each step as fresh or pending. A pending step might still come from the cache.
pub fn preview(graphs: &[&Graph], session: Session) -> Result<BuildReport> {
    let graph = BuildGraph::join(graphs)?;
    let tracker = DepsTracker::new(session.fingerprints, session.env.source_date_epoch()?);
    let mut dry_run = DryRun {
        graph: &graph,
        session,
        checker: tracker.checker(),
        pending: HashSet::new(),
    };

    let mut report = BuildReport::default();
    let mut wanted_optional_steps = HashSet::new();
    for &id in &graph.order {
        let node = &graph.nodes[id];
        if node.is_optional() {
            continue;
        }
        let step = dry_run.report(id)?;
        if step.outcome == Outcome::Pending {
            dry_run.pending.insert(id);
            if let Some(optional) = node.optional_dependency
                && wanted_optional_steps.insert(optional)
            {
                report.steps.push(dry_run.report(optional)?);
            }
        }
        report.steps.push(step);
    }
    Ok(report)
}

struct DryRun<'a> {
    graph: &'a BuildGraph<'a>,
    session: Session<'a>,
    checker: DepsChecker<'a>,
    /// The steps that have been found to need a run.
    pending: HashSet<StepId>,
}

impl DryRun<'_> {
    fn report(&self, id: StepId) -> Result<StepReport> {
        let mut report = StepReport::new(&self.graph.nodes[id]);
        report.reason = self.reason_to_run(id)?;
        if report.reason.is_none() {
            report.outcome = Outcome::Fresh;
        }
        Ok(report)
    }

    fn reason_to_run(&self, id: StepId) -> Result<Option<String>> {
        let node = &self.graph.nodes[id];
        // The inputs of such a step are yet to be made, so it cannot be checked.
        if let Some(earlier) = node.required().find(|id| self.pending.contains(id)) {
            let earlier = &self.graph.nodes[earlier].step.description;
            return Ok(Some(format!("it follows {earlier}")));
        }

        let key_parts = KeyParts::of(node, self.session.fingerprints)?;
        Ok(
            match freshness(node, &key_parts, self.session, &self.checker) {
                Freshness::Clean(_) => None,
                Freshness::OutOfDate(reason) => Some(reason),
            },
        )
    }
}
