//! The build directory's database: one small file for each step, with the last result that it gave.
//!
//! The encoding names no fields. A change to these types, or to those within them, needs a new
//! `sys::cache::FORMAT_VERSION`.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cache_key::KeyParts;
use super::deps::DiscoveredDeps;
use super::graph::StepNode;
use super::outputs::OutputFile;
use crate::plan::{Roots, Step};
use crate::sys::digest::Digest;
use crate::sys::sealed;

/// What one run of a step wrote, and what it turned out to depend on.
#[derive(Serialize, Deserialize)]
pub struct StepResult {
    pub deps: DiscoveredDeps,
    /// The portable paths of the files that the step wrote beyond those that it declares.
    pub side_outputs: Vec<String>,
    /// The declared outputs and the side outputs.
    pub outputs: Vec<OutputFile>,
}

/// What the database holds for one step.
#[derive(Serialize, Deserialize)]
pub struct StepRecord {
    /// The portable paths of the declared outputs, by which they are removed once the step is gone.
    pub outputs: Vec<String>,
    pub key_parts: KeyParts,
    pub result: Arc<StepResult>,
}

pub(super) const RECORDS_DIR: &str = "steps";

/// The step's record, or `None` if it is missing or damaged.
pub fn read(step: &Step, roots: &Roots) -> Option<StepRecord> {
    read_at(&record_path(step, roots))
}

pub fn read_at(path: &Path) -> Option<StepRecord> {
    sealed::read(path)
}

/// The paths of all records in the build directory.
pub fn record_paths(roots: &Roots) -> impl Iterator<Item = PathBuf> {
    let entries = std::fs::read_dir(roots.build.join(RECORDS_DIR))
        .into_iter()
        .flatten();
    entries.flatten().map(|entry| entry.path())
}

/// The record of the step whose only output is `output`.
pub fn read_by_output(output: &Path, roots: &Roots) -> Option<StepRecord> {
    sealed::read(&path_for_outputs([output], roots))
}

pub fn write(node: &StepNode, key_parts: KeyParts, result: Arc<StepResult>) -> io::Result<()> {
    let StepNode { step, roots, .. } = node;
    let outputs = step
        .all_outputs()
        .map(|path| roots.portable(path))
        .collect();
    sealed::write(
        &record_path(step, roots),
        &StepRecord {
            outputs,
            key_parts,
            result,
        },
    )
}

/// Where the step's record is. A step is known by its outputs, which outlast edits to its command.
pub fn record_path(step: &Step, roots: &Roots) -> PathBuf {
    path_for_outputs(step.all_outputs().map(PathBuf::as_path), roots)
}

fn path_for_outputs<'p>(outputs: impl IntoIterator<Item = &'p Path>, roots: &Roots) -> PathBuf {
    let names: Vec<_> = outputs
        .into_iter()
        .map(|path| roots.portable(path))
        .collect();
    let digest = Digest::of(names.join("\0")).to_string();
    roots.build.join(RECORDS_DIR).join(&digest[..32])
}
