//! From the text of `pyproject.toml` to a [`Manifest`], with every check that needs no facts.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::build_targets::presets;
use super::check::{Syntax, check};
use super::field::Field;
use super::node::TomlNode;
use super::place::{Document, Located, Place};
use super::tables::{BuildSystemTable, ProjectTable, RootTable};
use super::values::required;
use super::{BuildFiles, Manifest, OwnBackend, features, metadata, own_backend, version};
use crate::spec::name::Name;
use crate::sys::error::usage;

pub fn manifest(path: &Path, text: &str, files: &BuildFiles) -> Result<Manifest> {
    let document = Arc::new(Document {
        path: path.to_owned(),
        text: text.to_owned(),
    });
    let top = parse_toml(&document)?;
    check_for_misplaced_tables(&top)?;

    let tool = match top.get("tool").and_then(|tools| tools.get("xbuild")) {
        Some(tool) => tool.clone(),
        None => TomlNode::empty_table(&top.place),
    };
    let build_requires = build_requires(&top)?;
    let mut warning = None;
    if let Some(backend) = OwnBackend::needed_by(&top, files) {
        match own_backend::describing_key(&tool) {
            Some(key) => {
                // The key may be a slip of the pen, and the project have no `[project]`.
                check_tool_table(&tool)?;
                warning = own_backend::passed_over(&backend, &tool, &key);
            }
            None => return with_own_backend(document, &top, tool, backend, files),
        }
    }

    let Some(project) = top.get("project").cloned() else {
        return Err(usage(
            format!("{} has no [project] table", path.display()),
            "add one with `name` and `version`, or run `xbuild init` to write it from setup.py",
        ));
    };
    check(&project, ProjectTable::SHAPE, "`project`", Syntax::Literal)?;
    let feature_names = check_tool_table(&tool)?;
    let tool = presets::expand(&tool)?;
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
        own_backend: None,
        backend_uses: Vec::new(),
        warning,
    })
}

/// The manifest of a project that `backend` builds. Its `[project]` is the backend's to check.
fn with_own_backend(
    document: Arc<Document>,
    top: &TomlNode,
    tool: TomlNode,
    backend: OwnBackend,
    files: &BuildFiles,
) -> Result<Manifest> {
    let project = top.get("project").cloned();
    let project = project.unwrap_or_else(|| TomlNode::empty_table(&top.place));
    let directory = document.path.iter().nth_back(1).and_then(|it| it.to_str());
    let names = [project.get("name").and_then(TomlNode::text), directory];
    let name = names
        .into_iter()
        .flatten()
        .find_map(|it| Name::parse(it).ok());

    let script = files.setup_script.as_deref().unwrap_or_default();
    let imports_torch = script.contains("torch.utils") && script.contains("cpp_extension");
    Ok(Manifest {
        name: name.map_or_else(|| Name::parse("project"), Ok)?,
        document,
        build_requires: backend.requires.clone(),
        project,
        feature_names: check_tool_table(&tool)?,
        tool,
        own_backend: Some(backend),
        backend_uses: Vec::from_iter(imports_torch.then(|| "torch".to_owned())),
        warning: None,
    })
}

/// Checks `[tool.xbuild]`, and returns the names of its features.
fn check_tool_table(tool: &TomlNode) -> Result<Vec<String>> {
    let feature_names = features::declared_names(tool)?;
    let syntax = Syntax::Expressions {
        features: &feature_names,
    };
    check(tool, RootTable::SHAPE, "`tool.xbuild`", syntax)?;
    Ok(feature_names)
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

pub(super) fn parse_toml(document: &Arc<Document>) -> Result<TomlNode> {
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
