//! Adds to `pyproject.toml`, and keeps what is there, comments and layout included.
//!
//! Tables that exist are edited in place: `[build-system]` by `build_system`, and `[project]` by
//! `project`. New tables are laid out by `from_json`, and appended to the file's text.

mod build_system;
mod from_json;
mod project;

use std::path::Path;

use anyhow::Result;
use serde_json::Value as Json;
use toml_edit::{DocumentMut, Item, Table, Value};

pub use self::build_system::project_name;
pub use self::from_json::{are_written_as_rows, can_be_a_row};
use super::ProposedManifest;
use super::proposed_table::Table as JsonTable;
use crate::sys::error::usage;
use crate::sys::text::read_text;

const README_NAMES: [&str; 4] = ["README.md", "README.rst", "README.txt", "README"];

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
        let backend = self.backend();
        self.has_project() && backend.is_none_or(|backend| backend.starts_with("setuptools"))
    }

    /// `[build-system].build-backend`.
    pub fn backend(&self) -> Option<&str> {
        self.build_system_key("build-backend")?.as_str()
    }

    /// The file's text.
    pub fn text(&self) -> String {
        self.document.to_string()
    }

    /// The file's tables.
    pub fn to_json(&self) -> Result<Json> {
        Ok(toml::from_str(&self.text())?)
    }

    /// The requirements in `[build-system].requires`.
    pub fn build_requires(&self) -> Vec<String> {
        let Some(list) = self.build_system_key("requires").and_then(Item::as_array) else {
            return Vec::new();
        };
        let requirements = list.iter().filter_map(Value::as_str);
        requirements.map(str::to_owned).collect()
    }

    pub fn build_system_key(&self, key: &str) -> Option<&Item> {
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
        let existing = self.document.get_mut("project");
        match existing.and_then(Item::as_table_mut) {
            Some(table) => project::complete(table, &proposal.project, &mut settings),
            None => appended["project"] = Item::Table(project::new(&proposal.project, &settings)),
        }

        appended["tool"] = tool_table(&settings);
        followed_by(&self.text(), &appended, self.has_crlf)
    }
}

/// `manifest`, the text that [`Pyproject::merged_with`] gave, with more tables of `[tool.xbuild]`.
pub fn with_settings(manifest: &str, settings: &JsonTable) -> String {
    let mut appended = DocumentMut::new();
    appended["tool"] = tool_table(settings);
    let has_crlf = manifest.contains('\r');
    followed_by(&manifest.replace("\r\n", "\n"), &appended, has_crlf)
}

/// A `[tool]` that has only xbuild's `settings`.
fn tool_table(settings: &JsonTable) -> Item {
    let mut tool = Table::new();
    tool.set_implicit(true);
    tool["xbuild"] = Item::Table(from_json::settings(settings));
    Item::Table(tool)
}

fn followed_by(existing: &str, appended: &DocumentMut, has_crlf: bool) -> String {
    let appended = appended.to_string();
    let text = format!("{}\n\n{}", existing.trim_end(), appended.trim_start());
    let line_end = if has_crlf { "\r\n" } else { "\n" };
    text.trim_start_matches('\n').replace('\n', line_end)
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
