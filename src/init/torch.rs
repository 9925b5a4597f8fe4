//! Ties the wheel of a torch extension to the torch that it is built against.
//!
//! A `setup.py` leaves that to its users. The manifest gets a pin, and a label that names torch.

use serde_json::{Value, json};

use super::proposed_table::{
    TARGET_KINDS, Table, append, branch, child, in_any_branch, items, layers, literal, strings,
};
use super::pyproject::{Pyproject, project_name, with_settings};
use super::{Draft, Note, ProposedManifest, Severity};
use crate::sys::glob::Glob;
use crate::sys::lists::unique;

const PIN: &str = "torch=={{ deps.torch.major }}.{{ deps.torch.minor }}.*";
/// The label that `--torch` gives, so that a wheel has the same name with and without that flag.
const LABEL: &str = "cu{{ deps.cuda.major }}{{ deps.cuda.minor }}\
                     torch{{ deps.torch.major }}.{{ deps.torch.minor }}";

/// Does nothing to a proposal that does not use torch.
pub(super) fn tie_to_torch(proposal: &mut ProposedManifest, pyproject: &Pyproject) {
    let conditions = conditions_for_torch(&proposal.tool);
    if conditions.is_empty() {
        return;
    }
    let is_always = conditions.iter().any(String::is_empty);
    let condition = (!is_always).then(|| conditions.join(" or "));

    let tool = &mut proposal.tool;
    let stable_abi = tool.get("torch").and_then(|it| it["stable-abi"].as_str());
    let pin = stable_abi.map_or(PIN.to_owned(), |oldest| format!("torch>={oldest}"));
    let is_stable = stable_abi.is_some();
    if !is_stable && has_cuda(tool) && !has_label(tool) {
        // A label is read only with CUDA on.
        let condition = condition.as_deref().filter(|it| *it != "cuda");
        table_for(tool, "version", condition).insert("local".to_owned(), LABEL.into());
    }
    let metadata = table_for(tool, "metadata", condition.as_deref());
    append(metadata, "dependencies", [pin]);

    // The backend builds for the user's torch, unless `requires` makes pip fetch the newest.
    let is_torch = |requirement: &String| project_name(requirement) == "torch";
    proposal.requires.retain(|it| !is_torch(it));
    if pyproject.build_requires().iter().any(is_torch) && !is_stable {
        let text = "[build-system].requires lists torch, so pip builds for the newest torch, and \
                    the wheel then requires that; remove it to build for the one that is installed";
        proposal.notes.push(Note::new(Severity::Check, text));
    }
}

impl Draft {
    /// The manifest with `python-free` for these paths. With `stable-abi` it stays as it is, since
    /// torch's headers then bring in no Python.
    pub fn manifest_with_python_free(&self, sources: &[String]) -> String {
        if sources.is_empty() || self.manifest.contains("[tool.xbuild.torch") {
            return self.manifest.clone();
        }
        let patterns = Vec::from_iter(sources.iter().map(|it| literal(&Glob::escape(it))));
        let torch = ("torch".to_owned(), json!({ "python-free": patterns }));
        with_settings(&self.manifest, &Table::from_iter([torch]))
    }
}

/// The table `name` of `tool`, or its branch for `condition`.
fn table_for<'a>(tool: &'a mut Table, name: &str, condition: Option<&str>) -> &'a mut Table {
    let table = child(tool, name);
    match condition {
        Some(condition) => branch(table, condition),
        None => table,
    }
}

/// The build targets in any branch of `tool`, each with the conditions that lead to it.
fn targets(tool: &Table) -> Vec<(Vec<&str>, &Table)> {
    let mut targets = Vec::new();
    for layer in layers(tool) {
        let lists = TARGET_KINDS.iter().filter_map(|it| layer.table.get(*it));
        for target in lists.flat_map(items).filter_map(Value::as_object) {
            let mut conditions = layer.conditions.clone();
            conditions.extend(target.get("when").and_then(Value::as_str));
            targets.push((conditions, target));
        }
    }
    targets
}

/// The conditions under each of which some target uses torch. An empty one always holds.
fn conditions_for_torch(tool: &Table) -> Vec<String> {
    let mut found = Vec::new();
    for (conditions, target) in targets(tool) {
        for layer in layers(target) {
            let uses = layer.table.get("uses").map(strings).unwrap_or_default();
            if uses.contains(&"torch") {
                found.push(all_of(&[&conditions[..], &layer.conditions].concat()));
            }
        }
    }
    unique(found)
}

fn all_of(conditions: &[&str]) -> String {
    let operand = |condition: &&str| {
        if conditions.len() > 1 && condition.contains(" or ") {
            format!("({condition})")
        } else {
            (*condition).to_owned()
        }
    };
    Vec::from_iter(conditions.iter().map(operand)).join(" and ")
}

/// Whether some variant of the project is built with CUDA.
fn has_cuda(tool: &Table) -> bool {
    let has_feature = tool.get("features").is_some_and(|it| !it["cuda"].is_null());
    let targets = targets(tool).into_iter();
    let mut sources = targets
        .flat_map(|(_, it)| in_any_branch(it, "sources"))
        .flat_map(strings);
    has_feature || sources.any(|source| source.ends_with(".cu"))
}

fn has_label(tool: &Table) -> bool {
    let version = tool.get("version").and_then(Value::as_object);
    version.is_some_and(|it| !in_any_branch(it, "local").is_empty())
}
