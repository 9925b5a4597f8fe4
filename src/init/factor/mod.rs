//! Shortens a proposal's build targets, and changes the meaning of none.
//!
//! The probe writes each target out in full. `each` makes one table of extensions that differ only
//! in their file. `shared` then moves what several tables say alike into `defaults` and `presets`,
//! which get their names from `preset_name`. Last, `conditional` writes a common `when` once.

mod conditional;
mod each;
mod preset_name;
mod settings;
mod shared;
#[cfg(test)]
mod tests;

use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value;

use super::proposed_table::{TARGET_KINDS, Table};
use crate::manifest::ProjectFiles;

/// Rewrites `tool`, the content of `[tool.xbuild]` for the project in `root`.
///
/// The script makes an extension of each file of `globs`. Those that become `each` are removed.
pub(super) fn apply(
    tool: &mut Table,
    globs: &mut IndexMap<String, String>,
    root: &Path,
    files: &dyn ProjectFiles,
) {
    each::join_extensions(tool, globs, root, files);
    shared::extract(tool);
    conditional::gather_extensions(tool);
}

/// The build targets that stand outside any `if` of `tool`.
fn targets_mut(tool: &mut Table) -> impl Iterator<Item = &mut Table> {
    let entries = tool.iter_mut();
    let lists = entries.filter(|(key, _)| TARGET_KINDS.contains(&key.as_str()));
    let targets = lists.filter_map(|(_, list)| list.as_array_mut()).flatten();
    targets.filter_map(Value::as_object_mut)
}
