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
use crate::plan::Roots;
use crate::sys::digest::Digest;
use crate::sys::sealed;

/// What one run of a step wrote, and what it turned out to depend on.
#[derive(Serialize, Deserialize)]
pub struct StepResult {
    pub deps: DiscoveredDeps,
    pub outputs: Vec<OutputFile>,
}

/// What the database holds for one step.
#[derive(Serialize, Deserialize)]
pub struct StepRecord {
    pub key_parts: KeyParts,
    pub result: Arc<StepResult>,
}

/// The step's record, or `None` if it is missing or damaged.
pub fn read(node: &StepNode) -> Option<StepRecord> {
    sealed::read(&record_path(node))
}

/// The record of the step whose only output is `output`.
pub fn read_by_output(output: &Path, roots: &Roots) -> Option<StepRecord> {
    sealed::read(&path_for_outputs([output], roots))
}

pub fn write(node: &StepNode, key_parts: KeyParts, result: Arc<StepResult>) -> io::Result<()> {
    sealed::write(&record_path(node), &StepRecord { key_parts, result })
}

/// Where the step's record is. A step is known by its outputs, which outlast edits to its command.
pub fn record_path(node: &StepNode) -> PathBuf {
    path_for_outputs(node.step.all_outputs().map(PathBuf::as_path), node.roots)
}

fn path_for_outputs<'p>(outputs: impl IntoIterator<Item = &'p Path>, roots: &Roots) -> PathBuf {
    let names: Vec<_> = outputs
        .into_iter()
        .map(|path| roots.portable(path))
        .collect();
    let digest = Digest::of(names.join("\0")).to_string();
    roots.build.join("steps").join(&digest[..32])
}
