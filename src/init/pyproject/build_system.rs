//! Makes xbuild the backend in `[build-system]`. The old settings stay behind as comments.

use toml_edit::{Array, Item, RawString, Table, Value};

use crate::spec::requirement::Requirement;

const BACKEND_MODULE: &str = "xbuild_wheel";
const BACKEND_DISTRIBUTION: &str = env!("CARGO_PKG_NAME");
/// The build requirements whose work xbuild takes over.
const REPLACED_REQUIREMENTS: [&str; 9] = [
    "setuptools",
    "setuptools-scm",
    "wheel",
    "versioneer",
    "scikit-build",
    "scikit-build-core",
    "dynamic-metadata",
    "hatch-fancy-pypi-readme",
    "pytest-runner",
];

/// Edits `table`, whose `requires` holds `old_requires`. The build turned out to need `needed` too.
pub fn switch_to_xbuild(table: &mut Table, old_requires: &[String], needed: &[String]) {
    let comment = comment_on_old_settings(table, old_requires);

    let old_list = table.get("requires").and_then(Item::as_array);
    let mut list = old_list.cloned().unwrap_or_default();
    edit_requires(&mut list, old_requires, needed);
    table.remove("backend-path");
    table["requires"] = toml_edit::value(list);

    let mut backend = Value::from(BACKEND_MODULE);
    if let Some(old) = table.get("build-backend").and_then(Item::as_value) {
        *backend.decor_mut() = old.decor().clone();
    }
    table["build-backend"] = Item::Value(backend);

    if !old_requires.is_empty()
        && let Some(mut key) = table.key_mut("requires")
    {
        let comments = format!("{}{comment}", decor_text(key.leaf_decor().prefix()));
        key.leaf_decor_mut().set_prefix(comments);
    }
}

fn comment_on_old_settings(table: &Table, old_requires: &[String]) -> String {
    let requires = Array::from_iter(old_requires);
    let mut comment = format!("# Before xbuild: requires = {requires}\n");
    for key in ["build-backend", "backend-path"] {
        if let Some(old) = table.get(key).and_then(Item::as_value) {
            let one_line = old.clone().decorated("", "").to_string().replace('\n', " ");
            comment += &format!("# Before xbuild: {key} = {one_line}\n");
        }
    }
    comment
}

/// Drops the requirements that xbuild replaces, and adds xbuild and `needed` in the list's layout.
fn edit_requires(list: &mut Array, old_requires: &[String], needed: &[String]) {
    let item_prefix = item_prefix(list);
    detach_ending_from_last_item(list);
    // A generator that the manifest runs may import setuptools.
    let keeps_setuptools = needed.iter().any(|it| it == "setuptools");
    let is_replaced = |requirement: &str| {
        is_replaced(requirement) && !(keeps_setuptools && project_name(requirement) == "setuptools")
    };
    // Comments live in the items' decoration, so a list with comments keeps all its items.
    if !has_comments(list) {
        list.retain(|item| !item.as_str().is_some_and(is_replaced));
    }

    let mut listed = Vec::from_iter(old_requires.iter().map(String::as_str));
    let needed = needed.iter().map(String::as_str);
    for requirement in [BACKEND_DISTRIBUTION].into_iter().chain(needed) {
        // The project's own entries say which versions it needs, and where.
        let is_old = old_requires
            .iter()
            .any(|it| project_name(it) == requirement.to_lowercase());
        if !is_replaced(requirement)
            && !is_old
            && !listed.iter().any(|it| says_as_much(it, requirement))
        {
            listed.push(requirement);
            list.push_formatted(Value::from(requirement).decorated(&item_prefix, ""));
        }
    }

    let is_one_line = !list.to_string().contains('\n');
    if is_one_line {
        list.fmt();
    }
}

/// A project is listed again for other versions or another marker. Installers heed both entries.
fn says_as_much(listed: &str, requirement: &str) -> bool {
    let after_name = |text: &str| {
        let rest = text.trim_start_matches(|it: char| it.is_alphanumeric() || "-_. ".contains(it));
        rest.replace([' ', '"', '\''], "")
    };
    let wanted = after_name(requirement);
    project_name(listed) == project_name(requirement)
        && ((wanted.is_empty() && !listed.contains(';')) || wanted == after_name(listed))
}

/// What goes before a new item: a line break and the last item's indent, if that item begins a
/// line.
fn item_prefix(list: &Array) -> String {
    let last_prefix = list.iter().last().and_then(|last| last.decor().prefix());
    match decor_text(last_prefix).rsplit_once('\n') {
        Some((_, indent)) => format!("\n{indent}"),
        None => " ".to_owned(),
    }
}

/// With no comma after the last item, what precedes the closing bracket belongs to that item. This
/// hands it to the list, so that it stays last when items are added.
fn detach_ending_from_last_item(list: &mut Array) {
    let Some(last) = list.iter_mut().last() else {
        return;
    };
    let ending = decor_text(last.decor().suffix()).to_owned();
    last.decor_mut().set_suffix("");
    list.set_trailing(ending + decor_text(Some(list.trailing())));
}

/// Whether there is a comment before the list's closing bracket.
fn has_comments(list: &Array) -> bool {
    let text = list.to_string();
    text.trim_end_matches(|c| c != ']').contains('#')
}

/// The spaces and comments that `toml_edit` keeps on one side of an item.
fn decor_text(side: Option<&RawString>) -> &str {
    side.and_then(RawString::as_str).unwrap_or_default()
}

fn is_replaced(requirement: &str) -> bool {
    REPLACED_REQUIREMENTS.contains(&project_name(requirement).as_str())
}

/// The normalised name in `requirement`, or its whole text if it does not parse.
pub fn project_name(requirement: &str) -> String {
    match Requirement::parse(requirement) {
        Ok(parsed) => parsed.name.normalized(),
        Err(_) => requirement.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_is_listed_again_only_for_other_versions_or_machines() {
        let old = ["CMake", "Cython >= 3", "a; os_name == 'nt'"].map(str::to_owned);
        let needed = [
            "cmake>=3.30",
            "cython",
            "cython>=3",
            "a ; os_name==\"nt\"",
            "a; os_name=='posix'",
        ];
        let mut list = Array::new();
        edit_requires(&mut list, &old, &needed.map(str::to_owned));
        let added = Vec::from_iter(list.iter().filter_map(Value::as_str));
        assert_eq!(added, [BACKEND_DISTRIBUTION, needed[0], needed[4]]);
    }
}
