//! The rules for dynamic fields: those of `[project]` that `[tool.xbuild.metadata]` gives or adds
//! to (PEP 621 and PEP 808), and those of an sdist that its wheels may change (PEP 643).

use anyhow::Result;

use crate::manifest::Manifest;
use crate::manifest::expressions::{depends_only_on_files, has_expression};
use crate::manifest::field::Field;
use crate::manifest::node::TomlNode;
use crate::manifest::place::Located;
use crate::manifest::shape::{Key, Shape};
use crate::manifest::suggest::suggestion;
use crate::manifest::tables::{MetadataTable, ProjectFields};

/// Whether `[project]` lists `field` in `dynamic`.
pub fn is_dynamic(project: &TomlNode, field: &str) -> bool {
    let listed = project.get("dynamic").map_or(&[][..], TomlNode::items);
    listed.iter().any(|item| item.text() == Some(field))
}

/// The `[project]` field that a key of `[tool.xbuild.metadata]` adds to.
fn field_of(key: &str) -> &str {
    key.strip_suffix("-file").unwrap_or(key)
}

/// Checks that `[project]` and `[tool.xbuild.metadata]` agree on which fields are dynamic.
pub fn check_dynamic(project: &TomlNode, tool: &TomlNode) -> Result<()> {
    let mut added_to = Vec::new();
    for key in MetadataTable::TABLE.keys().map(Key::name) {
        let Some(&value) = tool.nested_in_any_branch("metadata", &key).first() else {
            continue;
        };
        let field = field_of(&key);
        if !is_dynamic(project, field) {
            return Err(value.error(
                format!("this adds to `{field}`, which [project] does not list as dynamic"),
                format!("add \"{field}\" to `dynamic` in [project]"),
            ));
        }
        added_to.push(field.to_owned());
    }

    if wheels_add_dependencies(project, tool) {
        added_to.push("dependencies".to_owned());
    }

    let listed: Vec<Located> = project.get("dynamic").map(Vec::read).unwrap_or_default();
    for field in &listed {
        // The version has sources of its own, which `version::check_sources` checks.
        if field.as_str() != "version" {
            check_listed_field(field, project, &added_to)?;
        }
    }
    Ok(())
}

/// Whether a wheel may require more than the manifest lists. Repair may add to its requirements,
/// and a prebuilt wheel may have more too, which is declared only if `[project]` allows it.
pub fn wheels_add_dependencies(project: &TomlNode, tool: &TomlNode) -> bool {
    let has_index = !tool.nested_in_any_branch("prebuilt", "index").is_empty();
    nvidia_depend(tool).is_some() || (has_index && is_dynamic(project, "dependencies"))
}

/// Checks one item of `dynamic`, given the fields that `[tool.xbuild.metadata]` adds to.
fn check_listed_field(field: &Located, project: &TomlNode, added_to: &[String]) -> Result<()> {
    let Some(shape) = ProjectFields::SHAPE.child(field) else {
        let mut known: Vec<String> = ProjectFields::TABLE.keys().map(Key::name).collect();
        known.push("version".to_owned());
        return Err(field.error(
            format!("`{field}` cannot be dynamic"),
            suggestion(field, &known, "fields"),
        ));
    };

    let is_static = project.get(field).is_some();
    let is_single_value = matches!(shape, Shape::Text | Shape::Either(..));
    if is_static && is_single_value {
        return Err(field.error(
            format!("`{field}` is given and also listed in `dynamic`"),
            "only lists and tables of entries can be both; remove one of the two",
        ));
    }
    if !is_static && !added_to.contains(field) {
        return Err(field.error(
            format!("`{field}` is dynamic, but nothing gives it"),
            format!("give `{field}` in [tool.xbuild.metadata], or remove it from `dynamic`"),
        ));
    }
    Ok(())
}

/// Checks that `additions` changes no entry of `fixed`. PEP 808 lets a backend only extend a table.
pub fn check_only_adds(fixed: &TomlNode, additions: &TomlNode) -> Result<()> {
    for (key, addition) in additions.entries() {
        let Some(existing) = fixed.get(key) else {
            continue;
        };
        if existing.text().is_some() {
            return Err(addition.key_place.error(
                format!("`{key}` is already given at {}", existing.place),
                "static entries cannot be changed: give it only here",
            ));
        }
        check_only_adds(existing, &addition.node)?;
    }
    Ok(())
}

/// Whether a condition or an expression may make this key of `[tool.xbuild.metadata]` differ
/// between builds.
pub fn may_vary(tool: &TomlNode, key: &str) -> bool {
    let unconditional = tool
        .get("metadata")
        .filter(|table| table.get("when").is_none())
        .and_then(|table| table.get(key));
    let is_logic = |text: &str| {
        (has_expression(text) && !depends_only_on_files(text)) || text == "if" || text == "when"
    };

    // `values` includes the unconditional one, so any other value is under a condition.
    let values = tool.nested_in_any_branch("metadata", key);
    match unconditional {
        Some(value) => values.len() > 1 || value.has_text(&is_logic),
        None => !values.is_empty(),
    }
}

/// The `nvidia` key of `[tool.xbuild.repair]`, if it may be `"depend"` in some variant. Repair then
/// adds to the wheel's dependencies.
pub fn nvidia_depend(tool: &TomlNode) -> Option<&TomlNode> {
    let mut values = tool.nested_in_any_branch("repair", "nvidia").into_iter();
    values.find(|value| value.text() != Some("bundle"))
}

/// A warning if repair may add to `dependencies`, though `[project]` tells installers that they are
/// static.
pub fn static_dependencies_warning(manifest: &Manifest) -> Option<String> {
    let place = &nvidia_depend(&manifest.tool)?.place;
    (!is_dynamic(&manifest.project, "dependencies")).then(|| {
        format!(
            "{place}: `nvidia = \"depend\"` adds to the wheel's dependencies, but [project] has \
             them as static, so an installer that reads the sources may leave NVIDIA's wheels \
             out; add \"dependencies\" to `dynamic` in [project]"
        )
    })
}

/// The headers of core metadata that a key of `[tool.xbuild.metadata]` bears on.
pub fn headers_of(key: &str) -> &'static [&'static str] {
    match field_of(key) {
        "description" => &["Summary"],
        "readme" => &["Description", "Description-Content-Type"],
        "requires-python" => &["Requires-Python"],
        "license" => &["License", "License-Expression", "License-File"],
        "license-files" => &["License-File"],
        "authors" => &["Author", "Author-email"],
        "maintainers" => &["Maintainer", "Maintainer-email"],
        "keywords" => &["Keywords"],
        "classifiers" => &["Classifier"],
        "urls" => &["Project-URL"],
        "dependencies" => &["Requires-Dist"],
        "optional-dependencies" => &["Provides-Extra", "Requires-Dist"],
        "import-names" => &["Import-Name"],
        "import-namespaces" => &["Import-Namespace"],
        _ => &[],
    }
}
