//! Adds to `pyproject.toml`, keeping what is there, comments and layout included.

use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value as Json};
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, Value};

use super::Description;
use crate::spec::requirement::Requirement;
use crate::sys::error::usage;
use crate::sys::text::read_text;

const BACKEND: &str = "xbuild_wheel";
/// Build requirements whose work xbuild takes over.
const REPLACED: [&str; 7] = [
    "setuptools",
    "setuptools-scm",
    "wheel",
    "versioneer",
    "scikit-build",
    "scikit-build-core",
    "pytest-runner",
];
/// A list or table that is longer than this when written on one line gets several.
const LINE_WIDTH: usize = 90;

pub struct Pyproject {
    document: DocumentMut,
    has_crlf: bool,
}

impl Pyproject {
    /// Empty if there is no such file.
    pub fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self {
                document: DocumentMut::new(),
                has_crlf: false,
            });
        }
        let document: DocumentMut = read_text(path)?.parse().map_err(|error| {
            usage(
                format!("{}: {error}", path.display()).trim_end(),
                "mend the file first",
            )
        })?;
        if document
            .get("tool")
            .is_some_and(|tools| tools.get("xbuild").is_some())
        {
            let hint = "run `xbuild wheel`; to convert again, first remove those tables";
            return Err(usage(
                format!("{} has [tool.xbuild] already", path.display()),
                hint,
            ));
        }
        for key in ["build-system", "project", "tool"] {
            if document.get(key).is_some_and(|item| !item.is_table()) {
                return Err(usage(
                    format!("{}: cannot add to `{key}`", path.display()),
                    format!("write it as [{key}]"),
                ));
            }
        }
        Ok(Self {
            document,
            has_crlf: fs_err::read(path)?.contains(&b'\r'),
        })
    }

    pub fn has_project(&self) -> bool {
        self.document.contains_key("project")
    }

    /// setuptools is also what frontends use when no backend is named.
    pub fn is_for_setuptools(&self) -> bool {
        let backend = self
            .document
            .get("build-system")
            .and_then(|table| table.get("build-backend")?.as_str());
        self.has_project() && backend.is_none_or(|backend| backend.starts_with("setuptools"))
    }

    pub fn build_requires(&self) -> Vec<String> {
        let list = self
            .document
            .get("build-system")
            .and_then(|table| table.get("requires")?.as_array());
        list.into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect()
    }

    /// setuptools only warns of a readme that is not there, so projects have them. Returns what was done about it.
    pub fn mend_readme(&mut self, root: &Path) -> Option<String> {
        let readme = self
            .document
            .get_mut("project")?
            .as_table_mut()?
            .get_mut("readme")?
            .as_value_mut()?;
        let missing = readme
            .as_str()
            .filter(|name| !root.join(name).exists())?
            .to_owned();
        let found = ["README.md", "README.rst", "README.txt", "README"]
            .into_iter()
            .find(|it| root.join(it).exists())?;
        let decor = readme.decor().clone();
        *readme = found.into();
        *readme.decor_mut() = decor;
        Some(format!(
            "`readme` named {missing}, which does not exist, and now names {found}"
        ))
    }

    /// The file's new text, and what could not be carried over.
    pub(super) fn with(mut self, description: Description) -> (String, Vec<String>) {
        let Description {
            mut project,
            mut tool,
            requires,
            notes,
            ..
        } = description;
        let mut added = DocumentMut::new();
        let known = self.build_requires();
        let build_system = match self.document.get_mut("build-system") {
            Some(existing) => existing,
            None => added.entry("build-system").or_insert(toml_edit::table()),
        };
        switch_backend(build_system, &known, &requires);

        let sources = [("version", "version"), ("dependencies", "metadata")];
        let is_sourced = |field: &str| {
            sources
                .iter()
                .any(|(name, table)| *name == field && tool.contains_key(*table))
        };
        match self
            .document
            .get_mut("project")
            .and_then(Item::as_table_mut)
        {
            Some(existing) => {
                fill_dynamic_fields(existing, &project, is_sourced);
                for (_, table) in sources
                    .iter()
                    .filter(|(field, _)| existing.contains_key(field))
                {
                    tool.shift_remove(*table);
                }
            }
            None => {
                let dynamic: Vec<_> = sources
                    .iter()
                    .map(|(field, _)| *field)
                    .filter(|it| is_sourced(it))
                    .collect();
                project.retain(|field, _| !is_sourced(field));
                project
                    .extend((!dynamic.is_empty()).then(|| ("dynamic".to_owned(), dynamic.into())));
                added["project"] = Item::Table(table(&project, false));
            }
        }
        let mut tools = Table::new();
        tools.set_implicit(true);
        tools["xbuild"] = Item::Table(table(&tool, true));
        added["tool"] = Item::Table(tools);

        let text = format!(
            "{}\n\n{}",
            self.document.to_string().trim_end(),
            added.to_string().trim_start()
        );
        let text = text.trim_start_matches('\n');
        (
            if self.has_crlf {
                text.replace('\n', "\r\n")
            } else {
                text.to_owned()
            },
            notes,
        )
    }
}

fn name_of(requirement: &str) -> String {
    Requirement::parse(requirement)
        .map_or_else(|_| requirement.to_owned(), |it| it.name.normalized())
}

/// What is replaced stays behind as a comment.
fn switch_backend(build_system: &mut Item, known: &[String], needed: &[String]) {
    let Some(table) = build_system.as_table_mut() else {
        return;
    };
    let is_kept = |requirement: &str| !REPLACED.contains(&name_of(requirement).as_str());
    let mut names: Vec<String> = known
        .iter()
        .map(|requirement| name_of(requirement))
        .collect();
    let mut list = table
        .get("requires")
        .and_then(Item::as_array)
        .cloned()
        .unwrap_or_default();
    let indent = list
        .iter()
        .last()
        .and_then(|last| last.decor().prefix()?.as_str()?.rsplit_once('\n'));
    let indent = indent.map(|(_, indent)| format!("\n{indent}"));
    // With no comma after the last item, what precedes the bracket belongs to that item, and must stay last.
    if let Some(last) = list.iter_mut().last() {
        let ending = last
            .decor()
            .suffix()
            .and_then(|suffix| suffix.as_str())
            .unwrap_or_default()
            .to_owned();
        last.decor_mut().set_suffix("");
        list.set_trailing(ending + list.trailing().as_str().unwrap_or_default());
    }
    // Comments live in the items' decoration, so a list with comments keeps all its items.
    if !list
        .to_string()
        .trim_end_matches(|c| c != ']')
        .contains('#')
    {
        list.retain(|item| item.as_str().is_none_or(is_kept));
    }
    for requirement in [env!("CARGO_PKG_NAME")]
        .into_iter()
        .chain(needed.iter().map(String::as_str))
    {
        if is_kept(requirement) && !names.contains(&name_of(requirement)) {
            names.push(name_of(requirement));
            list.push_formatted(
                Value::from(requirement).decorated(indent.as_deref().unwrap_or(" "), ""),
            );
        }
    }
    if !list.to_string().contains('\n') {
        list.fmt();
    }
    let mut before = format!("# Before xbuild: requires = {}\n", Array::from_iter(known));
    for key in ["build-backend", "backend-path"] {
        if let Some(old) = table.get(key).and_then(Item::as_value) {
            let line = old.clone().decorated("", "").to_string().replace('\n', " ");
            before.push_str(&format!("# Before xbuild: {key} = {line}\n"));
        }
    }
    table.remove("backend-path");
    table["requires"] = toml_edit::value(list);
    let decor = table
        .get("build-backend")
        .and_then(Item::as_value)
        .map(|old| old.decor().clone());
    let mut backend = Value::from(BACKEND);
    *backend.decor_mut() = decor.unwrap_or_default();
    table["build-backend"] = Item::Value(backend);
    if let Some(mut key) = table.key_mut("requires").filter(|_| !known.is_empty()) {
        let comments = key
            .leaf_decor()
            .prefix()
            .and_then(|prefix| prefix.as_str())
            .unwrap_or_default()
            .to_owned();
        key.leaf_decor_mut().set_prefix(comments + &before);
    }
}

/// Gives static values to the fields that setuptools computed, unless `[tool.xbuild]` now does.
fn fill_dynamic_fields(
    existing: &mut Table,
    computed: &Map<String, Json>,
    is_sourced: impl Fn(&str) -> bool,
) {
    let Some(dynamic) = existing
        .get_mut("dynamic")
        .and_then(Item::as_array_mut)
        .filter(|_| !computed.is_empty())
    else {
        return;
    };
    let mut filled: Vec<String> = dynamic
        .iter()
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect();
    filled.retain(|field| !is_sourced(field));
    dynamic.retain(|field| field.as_str().is_some_and(&is_sourced));
    if dynamic.is_empty() {
        existing.remove("dynamic");
    }
    // setuptools reads all three kinds of entry point under the one name.
    if filled.iter().any(|field| field == "entry-points") {
        filled.extend(["scripts", "gui-scripts"].map(str::to_owned));
    }
    for (field, json) in computed.iter().filter(|(field, _)| filled.contains(field)) {
        existing.entry(field).or_insert(entry(field, json, false));
    }
}

/// With `has_sections`, objects and lists of objects get headers of their own.
fn table(fields: &Map<String, Json>, has_sections: bool) -> Table {
    let mut table: Table = fields
        .iter()
        .map(|(key, json)| (key, entry(key, json, has_sections)))
        .collect();
    table.set_implicit(!fields.is_empty());
    table
}

fn entry(key: &str, json: &Json, is_section: bool) -> Item {
    let inline = value(json);
    let is_long = inline.to_string().len() > LINE_WIDTH;
    match (json, inline) {
        (Json::Object(fields), _) if key == "if" => {
            let mut branches = table(fields, true);
            branches.set_dotted(true);
            branches
                .iter_mut()
                .filter_map(|(_, branch)| branch.as_table_mut())
                .for_each(|it| it.set_dotted(true));
            Item::Table(branches)
        }
        (Json::Object(fields), _) if is_section || is_long => Item::Table(table(fields, false)),
        (Json::Array(items), _) if is_section && items.iter().any(Json::is_object) => {
            let tables = items
                .iter()
                .filter_map(Json::as_object)
                .map(|fields| table(fields, false));
            Item::ArrayOfTables(ArrayOfTables::from_iter(tables))
        }
        (_, Value::Array(mut list)) if is_long => {
            list.iter_mut()
                .for_each(|item| item.decor_mut().set_prefix("\n    "));
            list.set_trailing_comma(true);
            list.set_trailing("\n");
            toml_edit::value(list)
        }
        (_, inline) => Item::Value(inline),
    }
}

fn value(json: &Json) -> Value {
    match json {
        Json::Bool(flag) => (*flag).into(),
        Json::String(text) => text.into(),
        Json::Array(items) => Array::from_iter(items.iter().map(value)).into(),
        Json::Object(fields) => {
            InlineTable::from_iter(fields.iter().map(|(key, json)| (key, value(json)))).into()
        }
        Json::Number(_) | Json::Null => json.to_string().into(),
    }
}
