//! Files outside the build directory, which the variants of a grid share.
//!
//! If steps of two variants leave different content in one, at least one wheel would be made from the
//! other's. [`Turns`] lets each step's content be seen, and [`fail_conflicts`] compares them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{PoisonError, RwLock};

use super::db;
use super::graph::BuildGraph;
use super::report::{BuildReport, Outcome};
use crate::sys::error::failure;

/// Runs the steps that may write shared files, side by side or alone.
#[derive(Default)]
pub struct Turns {
    lock: RwLock<()>,
    started: AtomicUsize,
    running: AtomicUsize,
}

impl Turns {
    /// Runs `work`, and says whether it happened to be alone.
    pub fn beside_others<T>(&self, work: impl FnOnce() -> T) -> (T, bool) {
        let _shared = self.lock.read().unwrap_or_else(PoisonError::into_inner);
        let number = self.started.fetch_add(1, SeqCst) + 1;
        let was_first = self.running.fetch_add(1, SeqCst) == 0;
        let result = work();
        self.running.fetch_sub(1, SeqCst);
        (result, was_first && self.started.load(SeqCst) == number)
    }

    pub fn alone<T>(&self, work: impl FnOnce() -> T) -> T {
        let _exclusive = self.lock.write().unwrap_or_else(PoisonError::into_inner);
        work()
    }
}

/// Fails each finished step that left other content in a shared file than another variant did.
pub fn fail_conflicts(graph: &BuildGraph, report: &mut BuildReport) {
    // A variant's last step to write a file decides what that variant leaves there.
    let mut writers: HashMap<_, HashMap<_, _>> = HashMap::new();
    for &id in &graph.order {
        let node = &graph.nodes[id];
        let is_done = !matches!(report.steps[id].outcome, Outcome::Pending | Outcome::Failed);
        if is_done
            && node.step.may_write_shared_files
            && let Some(record) = db::read(node.step, node.roots)
        {
            for (file, content) in record.result.deps.written_outside() {
                let by_variant = writers.entry(node.roots.spell_portable(file)).or_default();
                by_variant.insert(node.variant, (id, *content));
            }
        }
    }

    let mut files: Vec<_> = writers.into_iter().collect();
    files.sort_by(|a, b| a.0.cmp(&b.0));
    for (file, by_variant) in &files {
        for (id, content) in by_variant.values() {
            let others = by_variant.iter().filter(|(_, other)| other.1 != *content);
            let step = &mut report.steps[*id];
            if let Some(other) = others.map(|(variant, _)| variant).min()
                && step.error.is_none()
            {
                step.outcome = Outcome::Failed;
                step.error = Some(failure(
                    format!(
                        "{} writes {file}, and so does the step for {other}, with other content",
                        step.title()
                    ),
                    "write it to the build directory, which each variant has for itself, \
                     or build one variant at a time",
                ));
            }
        }
    }
}
