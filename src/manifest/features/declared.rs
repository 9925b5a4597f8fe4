//! Collects and checks the names of a project's features.

use anyhow::Result;

use crate::manifest::check::check_condition;
use crate::manifest::expressions::{as_identifier, has_expression, is_reserved};
use crate::manifest::node::TomlNode;
use crate::manifest::place::Place;

/// `cuda`, then every feature but `debug` that any branch of `[tool.xbuild]` declares.
pub fn declared_names(tool: &TomlNode) -> Result<Vec<String>> {
    let mut names = vec!["cuda".to_owned()];
    for table in tool.in_any_branch("features") {
        add_names(table, &mut names)?;
    }
    for table in tool.in_any_branch("features") {
        check_needs(table, &names)?;
    }
    Ok(names)
}

/// Checks the conditions in the `needs` of each feature of a `features` table and its branches.
fn check_needs(table: &TomlNode, names: &[String]) -> Result<()> {
    let features = table.entries().filter(|(name, _)| *name != "if");
    let lists = features.flat_map(|(_, entry)| entry.node.in_any_branch("needs"));
    for written in lists.flat_map(TomlNode::items) {
        match written.text() {
            Some(text) if has_expression(text) => {
                return Err(written.error("a condition needs no braces", "remove `{{` and `}}`"));
            }
            Some(condition) => check_condition(condition, &written.place, names)?,
            None => {}
        }
    }
    for (_, branch) in table.branches() {
        check_needs(&branch.node, names)?;
    }
    Ok(())
}

/// Adds the features that a `features` table and its branches declare.
fn add_names(table: &TomlNode, names: &mut Vec<String>) -> Result<()> {
    for (name, entry) in table.entries() {
        match name.as_str() {
            "if" => {}
            "debug" => check_debug(&entry.node)?,
            _ => add_name(name, &entry.key_place, names)?,
        }
    }
    for (_, branch) in table.branches() {
        add_names(&branch.node, names)?;
    }
    Ok(())
}

fn add_name(name: &str, place: &Place, names: &mut Vec<String>) -> Result<()> {
    check_name(name, place)?;
    let identifier = as_identifier(name);
    match names
        .iter()
        .find(|known| as_identifier(known) == identifier)
    {
        None => names.push(name.to_owned()),
        Some(known) if known == name => {}
        Some(known) => {
            return Err(place.error(
                format!("`{name}` and `{known}` are the same name in expressions"),
                "keep one of them",
            ));
        }
    }
    Ok(())
}

fn check_name(name: &str, place: &Place) -> Result<()> {
    if is_reserved(name) {
        return Err(place.error(
            format!("`{name}` is a reserved name"),
            "call the feature something else",
        ));
    }
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || !name.chars().all(is_allowed) {
        return Err(place.error(
            format!("`{name}` cannot name a feature"),
            "use letters, digits, `-` and `_`, starting with a letter",
        ));
    }
    Ok(())
}

/// Checks that the table of the built-in `debug` does no more than give it a variable.
fn check_debug(table: &TomlNode) -> Result<()> {
    for (key, entry) in table.entries() {
        if key != "env" {
            let message = format!("`debug` cannot have `{key}`");
            return Err(entry.key_place.error(message, "it takes only `env`"));
        }
    }
    Ok(())
}
