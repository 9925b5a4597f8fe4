//! Adds to `pyproject.toml`, and keeps what is there, comments and layout included.
//!
//! Tables that exist are edited in place: `[build-system]` by `build_system`, and `[project]` here.
//! New tables are laid out by `from_json`, and appended to the file's text.

mod build_system;
mod from_json;

use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value as Json};
use toml_edit::{DocumentMut, Item, Table, Value};

use self::from_json::Nesting;
use super::ProposedManifest;
use crate::sys::error::usage;
use crate::sys::text::read_text;

const README_NAMES: [&str; 4] = ["README.md", "README.rst", "README.txt", "README"];
/// Each field of `[project]` that xbuild can compute, with the table of `[tool.xbuild]` that says
/// how.
const COMPUTABLE_FIELDS: [(&str, &str); 2] = [("version", "version"), ("dependencies", "metadata")];

pub struct Pyproject {
    document: DocumentMut,
    /// The file has Windows line ends, which the new text gets too.
    has_crlf: bool,
}

impl Pyproject {
    /// Reads the file, or starts an empty document if there is none.
    pub fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self {
                document: DocumentMut::new(),
                has_crlf: false,
            });
        }
        let document = read_text(path)?.parse().map_err(|error| {
            let message = format!("{}: {error}", path.display());
            usage(message.trim_end(), "mend the file first")
        })?;
        check_can_be_added_to(&document, path)?;
        Ok(Self {
            document,
            has_crlf: fs_err::read(path)?.contains(&b'\r'),
        })
    }

    pub fn has_project(&self) -> bool {
        self.document.contains_key("project")
    }

    /// Whether the file describes a project for setuptools, which is also what frontends use when
    /// no backend is named.
    pub fn is_for_setuptools(&self) -> bool {
        let backend = self
            .build_system_key("build-backend")
            .and_then(Item::as_str);
        self.has_project() && backend.is_none_or(|backend| backend.starts_with("setuptools"))
    }

    /// The requirements in `[build-system].requires`.
    pub fn build_requires(&self) -> Vec<String> {
        let Some(list) = self.build_system_key("requires").and_then(Item::as_array) else {
            return Vec::new();
        };
        let requirements = list.iter().filter_map(Value::as_str);
        requirements.map(str::to_owned).collect()
    }

    fn build_system_key(&self, key: &str) -> Option<&Item> {
        self.document.get("build-system")?.get(key)
    }

    /// Points `readme` at the project's README if it names a file that does not exist, which
    /// setuptools only warns of. Returns a note for the user if it made that change.
    pub fn mend_readme(&mut self, root: &Path) -> Option<String> {
        let project = self.document.get_mut("project")?.as_table_mut()?;
        let readme = project.get_mut("readme")?.as_value_mut()?;
        let named = readme.as_str()?.to_owned();
        if root.join(&named).exists() {
            return None;
        }
        let found = README_NAMES.into_iter().find(|it| root.join(it).exists())?;
        let decor = readme.decor().clone();
        *readme = found.into();
        *readme.decor_mut() = decor;
        Some(format!(
            "`readme` named {named}, which does not exist, and now names {found}"
        ))
    }

    /// The text of the file once `proposal` is merged into it.
    pub fn merged_with(mut self, proposal: &ProposedManifest) -> String {
        let mut appended = DocumentMut::new();

        let old_requires = self.build_requires();
        let build_system = match self.document.get_mut("build-system") {
            Some(existing) => existing,
            None => appended.entry("build-system").or_insert(toml_edit::table()),
        };
        if let Some(table) = build_system.as_table_mut() {
            build_system::switch_to_xbuild(table, &old_requires, &proposal.requires);
        }

        let mut settings = proposal.tool.clone();
        let computed = fields_that_xbuild_computes(&settings);
        if let Some(project) = self
            .document
            .get_mut("project")
            .and_then(Item::as_table_mut)
        {
            fill_dynamic_fields(project, &proposal.project, &computed);
            // A field that the file states needs no computing.
            for (field, table) in COMPUTABLE_FIELDS {
                if project.contains_key(field) {
                    settings.shift_remove(table);
                }
            }
        } else {
            appended["project"] = Item::Table(new_project_table(&proposal.project, &computed));
        }

        let mut tool = Table::new();
        tool.set_implicit(true);
        tool["xbuild"] = Item::Table(from_json::table(&settings, Nesting::Sections));
        appended["tool"] = Item::Table(tool);
        self.text_followed_by(&appended)
    }

    fn text_followed_by(&self, appended: &DocumentMut) -> String {
        let existing = self.document.to_string();
        let appended = appended.to_string();
        let text = format!("{}\n\n{}", existing.trim_end(), appended.trim_start());
        let line_end = if self.has_crlf { "\r\n" } else { "\n" };
        text.trim_start_matches('\n').replace('\n', line_end)
    }
}

/// Fails if the file has xbuild's settings already, or if a table that must grow is written inline.
fn check_can_be_added_to(document: &DocumentMut, path: &Path) -> Result<()> {
    let path = path.display();
    let settings = document.get("tool").and_then(|tool| tool.get("xbuild"));
    if settings.is_some() {
        return Err(usage(
            format!("{path} has [tool.xbuild] already"),
            "run `xbuild wheel`; to convert again, first remove those tables",
        ));
    }
    for key in ["build-system", "project", "tool"] {
        if document.get(key).is_some_and(|item| !item.is_table()) {
            return Err(usage(
                format!("{path}: cannot add to `{key}`"),
                format!("write it as [{key}]"),
            ));
        }
    }
    Ok(())
}

/// The fields of `[project]` that `settings`, the content of `[tool.xbuild]`, gives a source for.
fn fields_that_xbuild_computes(settings: &Map<String, Json>) -> Vec<&'static str> {
    COMPUTABLE_FIELDS
        .into_iter()
        .filter(|(_, table)| settings.contains_key(*table))
        .map(|(field, _)| field)
        .collect()
}

/// A `[project]` that states `fields`, except that those among `computed` are dynamic.
fn new_project_table(fields: &Map<String, Json>, computed: &[&str]) -> Table {
    let mut fields = fields.clone();
    fields.retain(|field, _| !computed.contains(&field.as_str()));
    if !computed.is_empty() {
        fields.insert("dynamic".to_owned(), computed.into());
    }
    from_json::table(&fields, Nesting::Inline)
}

/// Gives the dynamic fields of `project` the `values` that setuptools found for them. The fields
/// among `computed` stay dynamic, since xbuild now computes them.
fn fill_dynamic_fields(project: &mut Table, values: &Map<String, Json>, computed: &[&str]) {
    if values.is_empty() {
        return;
    }
    let Some(dynamic) = project.get_mut("dynamic").and_then(Item::as_array_mut) else {
        return;
    };
    let mut to_fill: Vec<String> = dynamic
        .iter()
        .filter_map(Value::as_str)
        .filter(|field| !computed.contains(field))
        .map(str::to_owned)
        .collect();
    // setuptools reads all three kinds of entry point under the one name.
    if to_fill.iter().any(|field| field == "entry-points") {
        to_fill.extend(["scripts", "gui-scripts"].map(str::to_owned));
    }

    dynamic.retain(|item| item.as_str().is_some_and(|field| computed.contains(&field)));
    if dynamic.is_empty() {
        project.remove("dynamic");
    }
    for (field, value) in values {
        if to_fill.contains(field) {
            let item = from_json::item(field, value, Nesting::Inline);
            project.entry(field).or_insert(item);
        }
    }
}
