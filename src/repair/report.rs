//! What a repair did, as a value for the terminal and for `--json`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::grade::Demand;
use super::graph::Graph;
use super::provenance::Package;
use super::rules::Reason;
use crate::sys::digest::Digest;

#[derive(Debug, Default, Serialize)]
pub struct RepairReport {
    /// The platform tags of the result. An installed package has none.
    pub tags: Vec<String>,
    /// What keeps the tag from being an older one.
    pub floor: Vec<Demand>,
    pub copied: Vec<Copied>,
    pub left_outside: Vec<LeftOutside>,
    /// The files that were there before and have been edited.
    pub patched: Vec<String>,
    /// The `Requires-Dist` that were added.
    pub requirements: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Copied {
    /// From the root of the wheel.
    pub path: String,
    pub source: PathBuf,
    /// Of the source.
    pub sha256: Digest,
    /// Once installed.
    pub size: u64,
    pub why: String,
    pub package: Option<Package>,
}

#[derive(Debug, Serialize)]
pub struct LeftOutside {
    pub name: String,
    pub reason: Reason,
    /// Where it is on this machine, if it was looked for and found.
    pub found_at: Option<PathBuf>,
    pub needed_by: Vec<String>,
}

impl RepairReport {
    pub fn changes_files(&self) -> bool {
        !(self.copied.is_empty() && self.patched.is_empty() && self.requirements.is_empty())
    }
}

/// Ordered by reason, then by name.
pub fn left_outside(graph: &Graph) -> Vec<LeftOutside> {
    let mut libraries = BTreeMap::new();
    for (node, name, reason, library) in graph.outside() {
        let found_at = library.map(|library| library.path.clone());
        let new = || LeftOutside {
            name: name.to_owned(),
            reason,
            found_at,
            needed_by: Vec::new(),
        };
        libraries
            .entry((reason, name))
            .or_insert_with(new)
            .needed_by
            .push(node.binary.label.clone());
    }
    libraries.into_values().collect()
}

/// The first few of a list, and how many more there are.
pub fn some_of<S: AsRef<str>>(items: &[S], most: usize, separator: &str) -> String {
    let shown = items
        .iter()
        .take(most)
        .map(AsRef::as_ref)
        .collect::<Vec<_>>()
        .join(separator);
    match items.len().saturating_sub(most) {
        0 => shown,
        more => format!("{shown}{separator}and {more} more"),
    }
}
