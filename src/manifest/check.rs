//! Checks keys, types and the names in expressions, in every branch whatever its condition.

use anyhow::Result;

use super::expressions::{JinjaCode, check_names, has_expression};
use super::node::{TomlEntry, TomlNode, TomlTable, TomlValue};
use super::place::Place;
use super::shape::{Key, Shape, TableShape};
use super::suggest::suggestion;
use super::tables::{PresetTable, RootTable};

/// Whether conditions and expressions apply in the value that is checked.
#[derive(Clone, Copy)]
pub enum Syntax<'a> {
    /// Values stand for themselves, as in `[project]`.
    Literal,
    /// `when`, `if` and `{{ }}` apply, and may read these features.
    Expressions { features: &'a [String] },
}

/// Checks that `node` has `shape`, at every depth. `subject` is what messages call the value.
pub fn check(node: &TomlNode, shape: Shape, subject: &str, syntax: Syntax) -> Result<()> {
    if let Syntax::Expressions { features } = syntax
        && let Some(text) = node.text()
        && has_expression(text)
    {
        check_string(text, &node.place, features)?;
        // An expression's type is checked once it is evaluated, but it can never give a table.
        if !shape.is_table() && !shape.item().is_some_and(Shape::is_table) {
            return Ok(());
        }
    }

    match shape.fitting(node) {
        None => return Err(wrong_type(node, shape, subject)),
        Some(Shape::List(item_shape)) => {
            let subject = format!("each item of {subject}");
            for item in node.items() {
                check(item, *item_shape, &subject, syntax)?;
            }
        }
        Some(table) if table.is_table() => {
            for (key, entry) in node.entries() {
                check_entry(key, entry, table, syntax)?;
            }
        }
        Some(_) => {}
    }
    Ok(())
}

/// Checks one entry of a table whose shape is `parent`.
fn check_entry(key: &str, entry: &TomlEntry, parent: Shape, syntax: Syntax) -> Result<()> {
    if let Syntax::Expressions { features } = syntax {
        // In a map, whose keys the user chooses, `when` is a key like any other, and so is an `if`
        // that holds no table.
        match (key, parent, &entry.node.value) {
            ("when", Shape::Table(_), _) => return check_when(&entry.node, features),
            ("if", _, TomlValue::Table(branches)) => {
                return check_branches(branches, parent, features);
            }
            ("if", Shape::Table(_), _) => {
                return Err(entry.key_place.error(
                    "`if` holds sub-tables, as in `if.cuda.sources = [...]`",
                    "to keep or drop the whole table, write `when = \"<condition>\"`",
                ));
            }
            (_, Shape::Map(_), _) if has_expression(key) => {
                check_string(key, &entry.key_place, features)?;
            }
            _ => {}
        }
    }

    match (parent.child(key), parent) {
        (Some(shape), _) => check(&entry.node, shape, &format!("`{key}`"), syntax),
        (None, Shape::Table(table)) => Err(unknown_key(key, &entry.key_place, table, syntax)),
        (None, _) => Ok(()),
    }
}

fn check_when(when: &TomlNode, features: &[String]) -> Result<()> {
    match &when.value {
        TomlValue::Bool(_) => Ok(()),
        TomlValue::Text(condition) => check_condition(condition, &when.place, features),
        _ => Err(wrong_type(when, Shape::Text, "`when`")),
    }
}

/// Checks the sub-tables of `if`, each of which has the shape of the table that holds it.
fn check_branches(branches: &TomlTable, shape: Shape, features: &[String]) -> Result<()> {
    for (condition, branch) in branches {
        if branch.node.table().is_none() {
            return Err(branch.key_place.error(
                format!("`if.{condition}` must be a table"),
                "write `if.<condition>.<key> = <value>`",
            ));
        }
        check_condition(condition, &branch.key_place, features)?;
        check(
            &branch.node,
            shape,
            "a branch",
            Syntax::Expressions { features },
        )?;
    }
    Ok(())
}

/// Checks the syntax of a condition, and the names that it reads.
pub fn check_condition(condition: &str, place: &Place, features: &[String]) -> Result<()> {
    let code = JinjaCode::of_condition(condition, place)?;
    check_names(&code.names(), features, place)
}

/// Checks the syntax of a string that holds `{{ }}`, and the names that it reads.
fn check_string(text: &str, place: &Place, features: &[String]) -> Result<()> {
    let code = JinjaCode::of_string(text, place)?;
    check_names(&code.names(), features, place)
}

fn unknown_key(key: &str, place: &Place, table: &TableShape, syntax: Syntax) -> anyhow::Error {
    let mut known: Vec<String> = table.keys().map(Key::name).collect();
    let belongs_to_root = RootTable::TABLE.keys().any(|known| known.name() == key);
    let hint = match syntax {
        _ if key == "presets" && table.name == PresetTable::TABLE.name => {
            "name each preset in the `presets` of an extension, library or executable".to_owned()
        }
        _ if belongs_to_root => format!("`{key}` belongs directly under [tool.xbuild]"),
        Syntax::Literal if key == "if" || key == "when" => {
            "conditions work only in [tool.xbuild]: see [tool.xbuild.metadata]".to_owned()
        }
        Syntax::Literal => suggestion(key, &known, "keys"),
        Syntax::Expressions { .. } => {
            known.extend(["when".to_owned(), "if".to_owned()]);
            suggestion(key, &known, "keys")
        }
    };
    place.error(
        format!("unknown key `{key}` in the {} table", table.name),
        hint,
    )
}

fn wrong_type(node: &TomlNode, shape: Shape, subject: &str) -> anyhow::Error {
    let expected = shape.describe();
    let article = if expected.starts_with('"') { "" } else { "a " };
    let found = match &node.value {
        TomlValue::Text(text) if text.len() < 40 => format!("the string \"{text}\""),
        TomlValue::Number(number) => format!("the number {number}"),
        _ => node.type_name().to_owned(),
    };
    node.error(
        format!("{subject} must be {article}{expected}, not {found}"),
        wrong_type_hint(node, shape),
    )
}

/// The remedy for writing `found` where `expected` belongs, if that is a common mistake.
fn wrong_type_hint(found: &TomlValue, expected: Shape) -> &'static str {
    match (found, expected) {
        (TomlValue::Table(_), Shape::List(Shape::Table(_))) => {
            "give its header double brackets, as in [[tool.xbuild.extension]]"
        }
        (TomlValue::List(_), Shape::Table(_)) => "give its header single brackets",
        (TomlValue::Text(_), Shape::List(Shape::Text)) => {
            "write one string per item, as in [\"a\", \"b\"]"
        }
        (TomlValue::Text(_), Shape::Bool) => {
            "write true or false without quotes; in an expression, `| bool` reads ON/OFF"
        }
        (
            TomlValue::Number(_) | TomlValue::Date,
            Shape::Text | Shape::Scalar | Shape::Either(Shape::Text, _),
        ) => "put it in quotes",
        (TomlValue::List(_), Shape::Map(_)) => "write it as { NAME = value, OTHER = value }",
        (TomlValue::Table(_), Shape::Text | Shape::Scalar) => "a key that holds a dot needs quotes",
        (TomlValue::Bool(_), Shape::Table(table)) if table.name == "feature" => {
            "write { default = true }"
        }
        _ => "",
    }
}
