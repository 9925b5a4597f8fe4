//! Converts facts to Jinja values, and Jinja's results to TOML values.

use std::path::{Path, PathBuf};

use anyhow::Result;
use minijinja::Value;
use minijinja::value::ValueKind;

use crate::manifest::inputs::DependencyFacts;
use crate::manifest::node::{TomlNode, TomlValue};
use crate::manifest::place::Place;

/// The most items that one expression may put in a list.
const LIST_LIMIT: usize = 100_000;

pub fn path_value(path: &Path) -> Value {
    Value::from(path.to_string_lossy().into_owned())
}

fn paths_value(paths: &[PathBuf]) -> Value {
    let values: Vec<Value> = paths.iter().map(|path| path_value(path)).collect();
    Value::from(values)
}

/// The members of `deps.<name>`. What is not known is left out, so that reading it is an error.
pub fn dependency_members(facts: DependencyFacts) -> Vec<(&'static str, Value)> {
    let with_label = facts.version.as_deref();
    let version = with_label.and_then(|version| version.split('+').next());
    let number = |index| version_number(version?, index).map(Value::from);
    let members = [
        ("version", version.map(Value::from)),
        ("major", number(0)),
        ("minor", number(1)),
        ("root", facts.root.as_deref().map(path_value)),
        ("include_dirs", Some(paths_value(&facts.include_dirs))),
        ("library_dirs", Some(paths_value(&facts.library_dirs))),
        ("cxxflags", Some(Value::from(facts.cxxflags))),
        ("ldflags", Some(Value::from(facts.ldflags))),
        ("cxx11_abi", facts.cxx11_abi.map(Value::from)),
    ];
    let known = members
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)));
    known.collect()
}

/// The number that starts the dotted part of `version` at `index`. A part that is left out is 0.
pub fn version_number(version: &str, index: usize) -> Option<u64> {
    let part = version.split('.').nth(index).unwrap_or("0");
    let digits = part.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok()
}

/// The result of the expression at `place`, as a TOML value. Jinja's `none` gives `None`, and is
/// left out of lists.
pub fn to_node(value: &Value, place: &Place) -> Result<Option<TomlNode>> {
    let converted = match value.kind() {
        ValueKind::None => return Ok(None),
        ValueKind::Bool => TomlValue::Bool(value.is_true()),
        ValueKind::Number => TomlValue::Number(value.to_string()),
        ValueKind::String => TomlValue::Text(value.to_string()),
        ValueKind::Seq | ValueKind::Iterable => TomlValue::List(to_nodes(value, place)?),
        ValueKind::Undefined => return Err(place.error("an item of this list is not defined", "")),
        _ => {
            return Err(place.error(
                "this expression is not a string, number, boolean or list",
                "name one member of it, as in `deps.cuda.version`",
            ));
        }
    };
    Ok(Some(place.holding(converted)))
}

fn to_nodes(list: &Value, place: &Place) -> Result<Vec<TomlNode>> {
    let items: Vec<Value> = list.try_iter()?.take(LIST_LIMIT + 1).collect();
    if items.len() > LIST_LIMIT {
        return Err(place.error(format!("this list has more than {LIST_LIMIT} items"), ""));
    }
    items
        .iter()
        .filter_map(|item| to_node(item, place).transpose())
        .collect()
}
