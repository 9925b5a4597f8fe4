//! Writes `[project]`: the fields that it states, and those that are dynamic because
//! `[tool.xbuild]` gives them or adds to them.

use serde_json::Value as Json;
use toml_edit::{Array, Item, Table, Value};

use super::from_json;
use crate::init::proposed_table::{Table as JsonTable, in_any_branch, layers};
use crate::sys::lists::unique;

/// The keys of `[tool.xbuild.version]` that go with a static version too.
const VERSION_SUFFIX_KEYS: [&str; 2] = ["local", "build-number"];
/// The fields that hold one value, and so cannot be both static and dynamic.
const SINGLE_VALUES: [&str; 5] = [
    "version",
    "description",
    "readme",
    "requires-python",
    "license",
];

/// A `[project]` that states `fields`, less what `settings` gives.
pub fn new(fields: &JsonTable, settings: &JsonTable) -> Table {
    let stated = static_part(fields, settings);
    let mut table: Table = stated
        .iter()
        .map(|(field, value)| (field, from_json::project_field(field, value)))
        .collect();
    set_dynamic(&mut table, &dynamic_fields(settings));
    table
}

/// Gives the dynamic fields of an existing `project` the values in `fields`. Those that `settings`
/// gives stay dynamic, or become so.
pub fn complete(project: &mut Table, fields: &JsonTable, settings: &mut JsonTable) {
    drop_sources_of_stated_fields(project, settings);
    let mut dynamic = dynamic_fields(settings);
    let mut to_fill = listed_as_dynamic(project);
    // With no values at hand the list stays, so that the build says what is missing.
    if fields.is_empty() {
        dynamic = unique(to_fill.iter().cloned().chain(dynamic));
    }
    // setuptools reads all three kinds of entry point under the one name.
    if to_fill.iter().any(|field| field == "entry-points") {
        to_fill.extend(["scripts", "gui-scripts"].map(str::to_owned));
    }
    // setuptools takes these from `setup.py` or `setup.cfg` even if they are not listed as dynamic.
    to_fill.extend(["authors", "maintainers", "urls"].map(str::to_owned));
    // Backends had keys of their own for this, before `[project]` had one.
    if !project.get("license").is_some_and(Item::is_table_like) {
        to_fill.push("license-files".to_owned());
    }

    set_dynamic(project, &dynamic);
    for (field, value) in &static_part(fields, settings) {
        if to_fill.contains(field) {
            let item = from_json::project_field(field, value);
            project.entry(field).or_insert(item);
        }
    }
}

/// A field that the file states needs no source.
fn drop_sources_of_stated_fields(project: &Table, settings: &mut JsonTable) {
    let dynamic = listed_as_dynamic(project);
    let is_stated =
        |field: &str| project.contains_key(field) && !dynamic.iter().any(|it| it == field);
    settings.retain(|name, table| match (name.as_str(), table.as_object_mut()) {
        ("version", Some(table)) if is_stated("version") => {
            table.retain(|key, _| VERSION_SUFFIX_KEYS.contains(&key.as_str()));
            !table.is_empty()
        }
        ("metadata", Some(table)) => {
            table.retain(|key, _| !key.strip_suffix("-file").is_some_and(is_stated));
            !table.is_empty()
        }
        _ => true,
    });
}

/// The fields that `settings`, the content of `[tool.xbuild]`, gives or adds to in any branch.
fn dynamic_fields(settings: &JsonTable) -> Vec<String> {
    let keys_of = |name| {
        let tables = in_any_branch(settings, name).into_iter();
        let layers = tables.filter_map(Json::as_object).flat_map(layers);
        let keys = layers.flat_map(|layer| layer.table.keys().map(String::as_str));
        keys.filter(|key| !["if", "when"].contains(key))
    };
    let has_source = keys_of("version").any(|key| !VERSION_SUFFIX_KEYS.contains(&key));
    let version = has_source.then_some("version");
    let others = keys_of("metadata").map(|key| key.trim_end_matches("-file"));
    unique(version.into_iter().chain(others).map(str::to_owned))
}

/// `fields` without the values that `settings` reads from their sources.
fn static_part(fields: &JsonTable, settings: &JsonTable) -> JsonTable {
    let mut fields = fields.clone();
    for field in dynamic_fields(settings) {
        if SINGLE_VALUES.contains(&field.as_str()) {
            fields.shift_remove(&field);
        }
    }
    let metadata = settings.get("metadata").unwrap_or(&Json::Null);
    if metadata.get("dependencies-file").is_some() {
        fields.shift_remove("dependencies");
    }
    if let Some(Json::Object(extras)) = fields.get_mut("optional-dependencies") {
        extras.retain(|extra, _| metadata["optional-dependencies-file"].get(extra).is_none());
        if extras.is_empty() {
            fields.shift_remove("optional-dependencies");
        }
    }
    fields
}

fn listed_as_dynamic(project: &Table) -> Vec<String> {
    let list = project.get("dynamic").and_then(Item::as_array);
    let fields = list.into_iter().flatten().filter_map(Value::as_str);
    fields.map(str::to_owned).collect()
}

/// Makes `dynamic` hold just `fields`, and keeps the layout of those that it has already.
fn set_dynamic(project: &mut Table, fields: &[String]) {
    if fields.is_empty() {
        project.remove("dynamic");
        return;
    }
    let listed = listed_as_dynamic(project);
    let item = project.entry("dynamic");
    if let Some(list) = item
        .or_insert(toml_edit::value(Array::new()))
        .as_array_mut()
    {
        list.retain(|item| fields.iter().any(|field| item.as_str() == Some(field)));
        list.extend(fields.iter().filter(|field| !listed.contains(field)));
        if !list.to_string().contains('\n') {
            list.fmt();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use toml_edit::DocumentMut;

    use super::*;

    fn table(json: Json) -> JsonTable {
        serde_json::from_value(json).unwrap()
    }

    #[test]
    fn a_new_table_leaves_out_what_is_read_from_a_source() {
        let fields = json!({"version": "1", "dependencies": ["a"], "classifiers": ["b"]});
        let settings = json!({
            "version": {"git": true},
            "metadata": {"dependencies-file": "r.txt", "if": {"cuda": {"classifiers": ["c"]}}},
        });
        assert_eq!(
            new(&table(fields), &table(settings)).to_string(),
            "classifiers = [\"b\"]\ndynamic = [\"version\", \"dependencies\", \"classifiers\"]\n"
        );
    }

    #[test]
    fn a_stated_field_keeps_its_additions_and_loses_its_source() {
        let text = "version = '1'\ndependencies = ['a']\ndynamic = ['readme']  # why\n";
        let mut project: DocumentMut = text.parse().unwrap();
        let mut settings = table(json!({
            "version": {"file": "V", "local": "x"},
            "metadata": {"dependencies-file": "r.txt", "dependencies": ["b"]},
        }));
        complete(&mut project, &table(json!({"readme": "R"})), &mut settings);
        let kept = json!({"version": {"local": "x"}, "metadata": {"dependencies": ["b"]}});
        assert_eq!(settings, table(kept));
        let expected = text.replace("'readme'", "\"dependencies\"") + "readme = \"R\"\n";
        assert_eq!(project.to_string(), expected);
    }
}
