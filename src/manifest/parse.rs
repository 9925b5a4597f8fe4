//! From the text of `pyproject.toml` to a [`Manifest`], with every check that needs no facts.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::check::{Syntax, check};
use super::field::Field;
use super::node::TomlNode;
use super::place::{Document, Located, Place};
use super::tables::{BuildSystemTable, ProjectTable, RootTable};
use super::values::required;
use super::{Manifest, features, metadata, version};
use crate::spec::name::Name;
use crate::sys::error::usage;

pub fn manifest(path: &Path, text: &str) -> Result<Manifest> {
    let document = Arc::new(Document {
        path: path.to_owned(),
        text: text.to_owned(),
    });
    let top = parse_toml(&document)?;
    check_for_misplaced_tables(&top)?;

    let Some(project) = top.get("project").cloned() else {
        return Err(usage(
            format!("{} has no [project] table", path.display()),
            "add one with `name` and `version`, or run `xbuild init` to write it from setup.py",
        ));
    };
    check(&project, ProjectTable::SHAPE, "`project`", Syntax::Literal)?;
    let build_requires = build_requires(&top)?;

    let tool = match top.get("tool").and_then(|tools| tools.get("xbuild")) {
        Some(tool) => tool.clone(),
        None => TomlNode::empty_table(&project.place),
    };
    let feature_names = features::declared_names(&tool)?;
    let syntax = Syntax::Expressions {
        features: &feature_names,
    };
    check(&tool, RootTable::SHAPE, "`tool.xbuild`", syntax)?;
    metadata::check_dynamic(&project, &tool)?;
    version::check_sources(&project, &tool)?;

    let name: Located = Field::read(required(project.get("name"), &project.place, "name")?);
    Ok(Manifest {
        document,
        name: name.parse(Name::parse)?,
        build_requires,
        project,
        tool,
        feature_names,
    })
}

/// Checks `[build-system]`, if there is one, and returns its `requires`.
fn build_requires(top: &TomlNode) -> Result<Vec<String>> {
    let Some(table) = top.get("build-system") else {
        return Ok(Vec::new());
    };
    check(
        table,
        BuildSystemTable::SHAPE,
        "`build-system`",
        Syntax::Literal,
    )?;
    Ok(BuildSystemTable::read(table).requires)
}

fn parse_toml(document: &Arc<Document>) -> Result<TomlNode> {
    let table = DeTable::parse(&document.text).map_err(|error| {
        let place = Place::reported(document, error.span());
        let hint = syntax_hint(&document.text, place.start(), error.message());
        place.error(format!("invalid TOML: {}", error.message()), hint)
    })?;
    let top = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
    Ok(TomlNode::from_toml(document, &top))
}

/// The remedy for a syntax error at byte `offset` of `text`, if it is a common mistake.
fn syntax_hint(text: &str, offset: usize, message: &str) -> &'static str {
    let line_start = text[..offset].rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[line_start..].split('\n').next().unwrap_or_default();
    let before_error = &text[line_start..offset];

    if line.contains(['“', '”', '‘', '’']) {
        "use plain quotes, not typographic ones"
    } else if line.contains('\u{a0}') {
        "this line holds a no-break space, as copying from a web page leaves: retype its spaces"
    } else if line.contains('\r') {
        "save the file with LF or CRLF line ends, not CR alone"
    } else if line.starts_with("```") {
        "remove the Markdown fence"
    } else if before_error.trim_start().starts_with("if.") && !before_error.contains(['=', '"']) {
        "a condition with spaces or dots needs quotes: if.\"cuda and mpi\".<key> = ..."
    } else if message.contains("escape") {
        "a backslash stays as it is between 'single quotes'"
    } else {
        ""
    }
}

/// Refuses a near miss of `[tool.xbuild]`. Other tools own the rest of the file, so no other
/// unknown table is an error.
fn check_for_misplaced_tables(top: &TomlNode) -> Result<()> {
    let unknown_table = |name: &str, place: &Place| {
        place.error(
            format!("unknown table `{name}`"),
            "did you mean [tool.xbuild]?",
        )
    };
    for (outer, entry) in top.entries() {
        if outer == "tool" {
            for (name, tool) in entry.node.entries() {
                if is_misspelt_xbuild(name) && has_only_xbuild_keys(&tool.node) {
                    return Err(unknown_table(&format!("tool.{name}"), &tool.key_place));
                }
            }
        } else if outer == "xbuild" || entry.node.get("xbuild").is_some() {
            return Err(unknown_table(outer, &entry.key_place));
        }
    }
    Ok(())
}

fn is_misspelt_xbuild(name: &str) -> bool {
    let is_near = strsim::damerau_levenshtein(&name.to_lowercase(), "xbuild") <= 1;
    name != "xbuild" && (is_near || name == "xbuild-wheel")
}

/// Whether `table` has keys, and all of them are keys of `[tool.xbuild]`.
fn has_only_xbuild_keys(table: &TomlNode) -> bool {
    let is_xbuild_key = |key| RootTable::SHAPE.child(key).is_some();
    table.entries().next().is_some() && table.entries().all(|(key, _)| is_xbuild_key(key))
}
