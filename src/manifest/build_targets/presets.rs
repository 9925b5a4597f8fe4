//! `defaults` and `presets`: keys that several build targets share.
//!
//! They are copied into each build target as soon as the manifest is checked, in the form of `if`
//! branches. So they merge as branches do, and no other code has to know of them. Every value keeps
//! the place where it was written.

use anyhow::Result;

use crate::manifest::expressions::has_expression;
use crate::manifest::field::Field;
use crate::manifest::node::{TomlNode, TomlValue};
use crate::manifest::suggest::suggestion;
use crate::manifest::tables::{BUILD_TARGET_KEYS, PresetTable};

/// `tool`, a checked `[tool.xbuild]`, with the shared keys copied into each of its build targets.
pub fn expand(tool: &TomlNode) -> Result<TomlNode> {
    let mut expanded = tool.clone();
    expand_in_branch(&mut expanded, tool)?;
    Ok(expanded)
}

/// Expands the build targets of `table`, which is a copy of `tool` or of one of its branches.
fn expand_in_branch(table: &mut TomlNode, tool: &TomlNode) -> Result<()> {
    for (key, entry) in table.entries_mut() {
        if key == "if" {
            for (_, branch) in entry.node.entries_mut() {
                expand_in_branch(&mut branch.node, tool)?;
            }
        } else if BUILD_TARGET_KEYS.contains(&key.as_str())
            && let TomlValue::List(build_targets) = &mut entry.node.value
        {
            for build_target in build_targets {
                inherit(build_target, tool)?;
            }
        }
    }
    Ok(())
}

/// Puts the defaults, and then the build target's presets, in front of its own keys.
fn inherit(build_target: &mut TomlNode, tool: &TomlNode) -> Result<()> {
    let defaults = layers_of(tool, "defaults", &|table| Ok(vec![table.clone()]))?;
    let presets = layers_of(build_target, "presets", &|names| {
        let mut layers = Vec::new();
        for name in names.items() {
            layers.extend(preset(name, tool)?);
        }
        Ok(layers)
    })?;
    let mut layers = [under_when_of(tool, defaults), presets].concat();
    if layers.is_empty() {
        return Ok(());
    }
    if let Some(name) = build_target.get("name").and_then(TomlNode::text) {
        layers.iter_mut().for_each(|it| remove_uses_of(it, name));
    }

    // `when`, `name` and the like stay where they are, since nothing can come before them.
    let is_merged = |key: &str| key == "if" || PresetTable::SHAPE.child(key).is_some();
    layers.push(build_target.with_only(is_merged));
    *build_target = build_target
        .with_only(|key| !is_merged(key))
        .followed_by(layers);
    Ok(())
}

/// The tables of the preset that `name` stands for.
fn preset(name: &TomlNode, tool: &TomlNode) -> Result<Vec<TomlNode>> {
    let text = name.text().unwrap_or_default();
    if has_expression(text) {
        return Err(name.error(
            "the name of a preset cannot be computed",
            "choose presets by a condition, as in `if.cuda.presets = [\"gpu\"]`",
        ));
    }
    let mut known = Vec::new();
    for presets in tool.in_any_branch("presets") {
        add_names(presets, &mut known);
    }
    if !known.contains(&text) {
        let hint = if known.is_empty() {
            format!("declare it as [tool.xbuild.presets.{text}]")
        } else {
            suggestion(text, &known, "presets")
        };
        return Err(name.error(format!("there is no preset `{text}`"), hint));
    }

    let layers = layers_of(tool, "presets", &|presets| {
        layers_of(presets, text, &|table| Ok(vec![table.clone()]))
    })?;
    Ok(under_when_of(tool, layers))
}

/// Adds the names that a `presets` table and its branches declare.
fn add_names<'a>(presets: &'a TomlNode, names: &mut Vec<&'a str>) {
    let own = presets.entries().map(|(name, _)| name.as_str());
    names.extend(own.filter(|name| *name != "if"));
    for (_, branch) in presets.branches() {
        add_names(&branch.node, names);
    }
}

/// The tables that `to_tables` makes of each value of `key`, in the order of merging. One that comes
/// from a branch of `table` is put under that branch's conditions.
fn layers_of(
    table: &TomlNode,
    key: &str,
    to_tables: &dyn Fn(&TomlNode) -> Result<Vec<TomlNode>>,
) -> Result<Vec<TomlNode>> {
    let mut layers = table.get(key).map_or(Ok(Vec::new()), to_tables)?;
    for (condition, branch) in table.branches() {
        let inner = under_when_of(&branch.node, layers_of(&branch.node, key, to_tables)?);
        for layer in inner {
            let condition = branch.key_place.holding(condition.clone());
            layers.push(layer.only_if(condition));
        }
    }
    Ok(layers)
}

/// `layers`, which count only while the `when` of `table` holds.
fn under_when_of(table: &TomlNode, layers: Vec<TomlNode>) -> Vec<TomlNode> {
    // A table under `when` is a preset of that name.
    let has_when = table.get("when").is_some_and(|it| it.table().is_none());
    if has_when && !layers.is_empty() {
        vec![table.with_only(|key| key == "when").followed_by(layers)]
    } else {
        layers
    }
}

/// Lets `defaults` name a library in `uses` without making that library use itself.
fn remove_uses_of(layer: &mut TomlNode, library: &str) {
    for (key, entry) in layer.entries_mut() {
        match (key.as_str(), &mut entry.node.value) {
            ("uses" | "whole-archive", TomlValue::List(names)) => {
                names.retain(|name| name.text() != Some(library));
            }
            _ => remove_uses_of(&mut entry.node, library),
        }
    }
}
