//! Runs graphs of steps, and remembers their results.
//!
//! `schedule` decides what runs when, against the `Runner` trait. `workshop` is the runner that touches the world.

mod build_dir;
mod children;

mod depfile;
mod discovery;
mod edges;
mod evidence;
mod history;
mod ledger;
mod limits;
mod lookups;
mod products;
mod recipe;
mod report;
mod schedule;
mod slots;
mod trace;
mod workshop;

use std::collections::HashSet;

use anyhow::Result;

pub use build_dir::BuildDir;
pub use depfile::prerequisites;
pub use discovery::locate;
pub use limits::Limits;
pub use products::remove;
pub use report::{BuildReport, Observer, Outcome, StepReport};
pub use slots::{Jobserver, Slots, make_wants_a_dry_run};
pub use trace::{Span, chrome_trace};

use crate::plan::Graph;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::sys::fingerprints::Fingerprints;

/// What running needs besides the graphs.
#[derive(Clone, Copy)]
pub struct Session<'a> {
    pub project: &'a str,
    pub env: &'a Env,
    pub cache: &'a Cache,
    pub fingerprints: &'a Fingerprints,
    /// The build directories, whose locks must outlast every command.
    pub locks: &'a [&'a BuildDir],
    pub color: bool,
    /// When the command started.
    pub began: std::time::SystemTime,
}

/// Brings every graph up to date. A failure stops its own graph and no other.
pub fn run(
    graphs: &[&Graph],
    session: Session,
    slots: &mut Slots,
    observer: &dyn Observer,
) -> Result<BuildReport> {
    let edges = edges::Edges::of(graphs)?;
    let mut history = history::History::load(session.cache, session.project);
    let costs = edges
        .nodes
        .iter()
        .map(|node| history.cost(node.step))
        .collect();
    let workshop = workshop::Workshop::new(session)?;
    let report = schedule::run(&edges, costs, &workshop, slots, observer);
    history.learn(&edges, &report);
    Ok(report.without_idle_aids())
}

/// Says what `run` would do, and changes nothing.
pub fn preview(graphs: &[&Graph], session: Session) -> Result<BuildReport> {
    let edges = edges::Edges::of(graphs)?;
    let workshop = workshop::Workshop::new(session)?;
    let why_stale = workshop.previewer();
    let step = |node, reason: Option<String>| {
        let outcome = if reason.is_some() {
            Outcome::Pending
        } else {
            Outcome::Fresh
        };
        StepReport {
            outcome,
            reason,
            ..StepReport::new(node)
        }
    };
    let reason_for = |node: &edges::Node, pending: &HashSet<usize>| match node
        .firm_needs()
        .find(|it| pending.contains(it))
    {
        Some(needed) => Ok(Some(format!(
            "it follows {}",
            edges.nodes[needed].step.description
        ))),
        None => why_stale(node),
    };
    let (mut report, mut pending, mut called_for) =
        (BuildReport::default(), HashSet::new(), HashSet::new());
    for (index, node) in edges
        .order
        .iter()
        .map(|&index| (index, &edges.nodes[index]))
        .filter(|(_, it)| !it.is_aid())
    {
        let reason = reason_for(node, &pending)?;
        if let Some(aid) = node
            .aid
            .filter(|&aid| reason.is_some() && called_for.insert(aid))
        {
            report.steps.push(step(
                &edges.nodes[aid],
                reason_for(&edges.nodes[aid], &pending)?,
            ));
        }
        pending.extend(reason.is_some().then_some(index));
        report.steps.push(step(node, reason));
    }
    Ok(report)
}
