//! What a repair did, as a value for the terminal and for `--json`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::compatibility::SystemRequirement;
use super::link_graph::LinkGraph;
use super::provenance::PackageId;
use crate::check::load::Finding;
use crate::loader::outside::OutsideReason;
use crate::sys::digest::Digest;

/// The result of `xbuild repair` for one of its arguments.
#[derive(Serialize)]
pub struct Repaired {
    pub input: PathBuf,
    pub output: PathBuf,
    /// The sizes are `None` for an installed package.
    pub input_size: Option<u64>,
    pub output_size: Option<u64>,
    #[serde(flatten)]
    pub report: RepairReport,
    /// What stands in the way of loading the repaired wheel. An installed package is not checked.
    pub findings: Vec<Finding>,
}

#[derive(Debug, Default, Serialize)]
pub struct RepairReport {
    /// The platform tags of the result. An installed package has none.
    pub tags: Vec<String>,
    /// What keeps the tag from being an older one.
    pub floor: Vec<SystemRequirement>,
    pub copied: Vec<Copied>,
    pub left_outside: Vec<LeftOutside>,
    /// The files that were there before and have been edited.
    pub patched: Vec<String>,
    /// The `Requires-Dist` that were added.
    pub requirements: Vec<String>,
    pub warnings: Vec<String>,
}

/// A library that was copied into the wheel.
#[derive(Debug, Serialize)]
pub struct Copied {
    /// The copy's path from the root of the wheel.
    pub path: String,
    pub source: PathBuf,
    /// The digest of the source, before any patch.
    pub sha256: Digest,
    /// The copy's size once installed.
    pub size: u64,
    pub why: String,
    /// The package that installed the source, if one did.
    pub package: Option<PackageId>,
}

/// A needed library that the wheel does not hold.
#[derive(Debug, Serialize)]
pub struct LeftOutside {
    pub name: String,
    pub reason: OutsideReason,
    /// Where the library is on this machine, if it was looked for and found.
    pub found_at: Option<PathBuf>,
    pub needed_by: Vec<String>,
}

impl RepairReport {
    /// Whether the repair changed more than the wheel's name.
    pub fn changes_files(&self) -> bool {
        !(self.copied.is_empty() && self.patched.is_empty() && self.requirements.is_empty())
    }
}

/// The libraries that stay outside, ordered by reason and then by name.
pub fn left_outside(graph: &LinkGraph) -> Vec<LeftOutside> {
    let mut libraries = BTreeMap::new();
    for outside in graph.outside() {
        let key = (outside.reason, outside.name);
        let library = libraries.entry(key).or_insert_with(|| LeftOutside {
            name: outside.name.to_owned(),
            reason: outside.reason,
            found_at: outside.found.map(|library| library.path.clone()),
            needed_by: Vec::new(),
        });
        library.needed_by.push(outside.needed_by.path.clone());
    }
    libraries.into_values().collect()
}
