//! Holds what a step reported against what it was seen to read, under `XBUILD_OBSERVE=audit`.

use std::collections::HashSet;

use crate::exec::deps::{CollectedDeps, ObservedPaths};
use crate::exec::graph::StepNode;

/// A line that names the step, and one for each file that it read and that its result does not rest on.
pub fn unaccounted_reads(
    node: &StepNode,
    collected: &CollectedDeps,
    observed: &ObservedPaths,
) -> String {
    let StepNode { step, roots, .. } = node;
    let real = |portable: &str| roots.resolve(portable)?.canonicalize().ok();
    // These include the files of which only the existence counts, as for `__has_include`.
    let evidence = step
        .inputs
        .iter()
        .chain(&step.tools)
        .chain(&collected.files_consulted);
    let mut known: HashSet<_> = evidence.flat_map(|it| it.canonicalize()).collect();

    let mut lines = format!("audited: {}\n", step.description);
    for file in observed.files_read().filter_map(real) {
        if known.insert(file.clone()) {
            lines += &format!("unaccounted: {}\n", file.display());
        }
    }
    lines
}
