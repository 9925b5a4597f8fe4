//! Converts `[tool.scikit-build]`, the settings of scikit-build-core. CMake goes on building the
//! project, through a `cmake` table.
//!
//! `overrides` turns the table into a list of changes, each with the `condition` that
//! `override_tests` reads from an override's `if`. This file hands each change to `cmake`, `packages` or `generate`.
//! `patterns` translates lists of files, and `package_files` finds what else scikit-build-core would
//! leave out. `metadata` and `version` replace the providers of dynamic fields, and `project_table`
//! asks scikit-build-core for the values of those that the manifest cannot follow.
//! `unconverted` knows what the other settings mean to the user.

mod cmake;
mod condition;
mod generate;
mod metadata;
mod override_tests;
mod overrides;
mod package_files;
mod packages;
mod patterns;
mod project_table;
#[cfg(test)]
mod tests;
mod unconverted;
mod version;

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use self::condition::Condition;
use self::override_tests::IS_SDIST;
use self::overrides::Change;
use self::packages::Package;
use super::proposed_table::{Table, append, child, items, literal, strings};
use super::pyproject::Pyproject;
use super::{InitRequest, Note, ProposedManifest, Severity};
use crate::fetch::Toolbox;
use crate::sys::env::Env;

const BACKEND: &str = "scikit_build_core.build";

/// Whether scikit-build-core builds the project, by itself or through a backend in its tree.
pub(super) fn is_backend_of(root: &Path, pyproject: &Pyproject) -> Result<bool> {
    let document = pyproject.to_json()?;
    let is_wrapped = !document["build-system"]["backend-path"].is_null()
        && !document["tool"]["scikit-build"].is_null()
        && !root.join("setup.py").exists();
    Ok(pyproject.has_project() && (pyproject.backend() == Some(BACKEND) || is_wrapped))
}

pub(super) fn convert(
    request: &InitRequest,
    pyproject: &Pyproject,
    toolbox: &Toolbox,
    env: &Env,
) -> Result<ProposedManifest> {
    let document = pyproject.to_json()?;
    let mut conversion = Conversion::of(&request.root, &document)?;
    if !conversion.computed_fields.is_empty() {
        let requires = pyproject.build_requires();
        let values = project_table::ask(request, &document, requires, toolbox, env)?;
        conversion.freeze_computed_fields(&values);
    }
    conversion.keep_new_files_in_sdist();
    Ok(conversion.proposal)
}

/// The note for settings that only scikit-build-core's plug-in for setuptools reads.
pub(super) fn note_of_plugin_settings(pyproject: &Pyproject) -> Result<Option<Note>> {
    let document = pyproject.to_json()?;
    let settings = overrides::flatten(&document["tool"]["scikit-build"]);
    let keys = Vec::from_iter(settings.keys().map(|key| format!("`{key}`"))).join(", ");
    let text = format!(
        "[tool.scikit-build] is not converted beside a setup.py; move {keys} to the `cmake` table"
    );
    Ok((!settings.is_empty()).then(|| Note::new(Severity::Wrong, text)))
}

/// The manifest that is being put together.
struct Conversion<'a> {
    root: &'a Path,
    /// The whole of `pyproject.toml`.
    document: &'a Value,
    proposal: ProposedManifest,
    /// The one `[[tool.xbuild.cmake]]` table.
    cmake: Table,
    /// When CMake runs.
    runs_cmake: Condition,
    /// The packages that ship under any condition.
    packages: Vec<Package>,
    /// The dynamic fields whose providers the manifest has nothing like.
    computed_fields: Vec<String>,
}

impl<'a> Conversion<'a> {
    fn of(root: &'a Path, document: &'a Value) -> Result<Self> {
        let mut conversion = Self {
            root,
            document,
            proposal: ProposedManifest::default(),
            cmake: Table::new(),
            runs_cmake: Condition::Always,
            packages: Vec::new(),
            computed_fields: Vec::new(),
        };
        // Without the key, xbuild would look for packages by its own rules.
        append(
            &mut conversion.proposal.tool,
            "packages",
            Vec::<Value>::new(),
        );

        let changes = conversion.changes();
        for change in &changes {
            conversion.convert_change(change)?;
        }
        conversion.convert_metadata(&changes);
        conversion.convert_file_lists(&changes)?;
        conversion.finish_cmake(&changes);
        conversion.note_wrapper();
        Ok(conversion)
    }

    fn convert_change(&mut self, change: &Change) -> Result<()> {
        let Change {
            key,
            condition,
            value,
        } = change;
        let text = value.as_str().unwrap_or_default();
        match key.as_str() {
            "build.requires" => self.add_requirements(&strings(value), condition),
            "generate" => {
                for entry in items(value) {
                    self.generate(entry, condition)?;
                }
            }
            "wheel.build-tag" => {
                let version = child(&mut self.proposal.tool, "version");
                set(version, condition, "build-number", literal(text));
            }
            "wheel.force-include" => self.force_include(value, condition),
            "wheel.license-files" => self.license_files(&strings(value), condition),
            "wheel.packages" => self.add_packages(value, condition),
            "wheel.py-api" => self.python_api(text, condition),
            // These are read together, once the packages are known.
            "sdist.exclude" | "sdist.include" | "sdist.inclusion-mode" | "wheel.exclude" => {}
            _ if key.starts_with("metadata.") => {}
            _ if self.convert_for_cmake(change) => {}
            _ => {
                if let Some(note) = unconverted::note(key, value) {
                    self.note(note.severity, note.text);
                }
            }
        }
        Ok(())
    }

    fn note_wrapper(&mut self) {
        let backend = &self.document["build-system"]["build-backend"];
        if let Some(backend) = backend.as_str().filter(|it| *it != BACKEND) {
            let text = format!(
                "the project's own backend `{backend}` no longer runs; \
                 what it adds to scikit-build-core is not converted"
            );
            self.note(Severity::Check, text);
        }
    }

    /// `[build-system].requires` has no conditions but environment markers.
    fn add_requirements(&mut self, requirements: &[&str], condition: &Condition) {
        let marker = condition.marker();
        // What only a checkout needs, such as a generator, can be installed for an sdist too.
        let is_checkout = *condition == Condition::expression(IS_SDIST).negated();
        let is_always = is_checkout || *condition == Condition::Always;
        for &requirement in requirements {
            let is_plain = !requirement.contains('{');
            let written = match &marker {
                _ if is_plain && is_always => requirement.to_owned(),
                // A URL needs the space.
                Some(marker) if is_plain && !requirement.contains(';') => {
                    format!("{requirement} ; {marker}")
                }
                _ => {
                    let text = format!(
                        "the build requirement `{requirement}` is not in [build-system].requires, \
                         which cannot say when it applies: {condition}"
                    );
                    self.note(Severity::Check, text);
                    continue;
                }
            };
            self.proposal.requires.push(written);
        }
    }

    /// `py3` needs no key: a wheel with no extension module gets that tag.
    fn python_api(&mut self, tags: &str, condition: &Condition) {
        let minors = Vec::from_iter(tags.split('.').filter_map(|it| it.strip_prefix("cp3")));
        if minors.iter().any(|minor| minor.ends_with('t')) {
            let text = "`wheel.py-api` asks for the stable ABI of free-threaded Python; \
                        xbuild gives each such Python a wheel of its own";
            self.note(Severity::Check, text);
        }
        let oldest = minors.iter().find(|minor| !minor.ends_with('t'));
        let abi3 = oldest.map(|minor| format!("3.{minor}"));
        if abi3.is_some() || *condition != Condition::Always {
            set(
                &mut self.proposal.tool,
                condition,
                "abi3",
                abi3.unwrap_or_default(),
            );
        }
    }

    fn note(&mut self, severity: Severity, text: impl Into<String>) {
        let note = Note::new(severity, text);
        if !self.proposal.notes.contains(&note) {
            self.proposal.notes.push(note);
        }
    }
}

/// Gives `key` a value in `table`, or in its branch for `condition`, merging as a branch would.
fn set(table: &mut Table, condition: &Condition, key: &str, value: impl Into<Value>) {
    let table = match condition {
        Condition::Always => table,
        Condition::Never => return,
        _ => last_branch_for(child(table, "if"), condition.to_string(), key),
    };
    match value.into() {
        Value::Array(list) => append(table, key, list),
        Value::Object(entries) => child(table, key).extend(entries),
        value => {
            table.insert(key.to_owned(), value);
        }
    }
}

/// A branch for `condition` after which none has `key`, so that what is put in it merges last.
fn last_branch_for<'a>(branches: &'a mut Table, mut condition: String, key: &str) -> &'a mut Table {
    let is_overridden = |condition: &String| {
        let mut later = branches.iter().skip_while(|it| it.0 != condition).skip(1);
        later.any(|(_, branch)| branch.get(key).is_some())
    };
    // A table has each key once, so another branch for the same condition needs another spelling.
    while is_overridden(&condition) {
        condition = format!("({condition})");
    }
    child(branches, &condition)
}
