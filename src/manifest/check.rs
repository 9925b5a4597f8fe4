//! Checks keys, types and the names in expressions, in every branch whatever its condition.

use anyhow::Result;

use super::expression::{Code, has_expression};
use super::names::{check_names, suggestion};
use super::node::{Entry, Node, Value};
use super::shape::{Key, Shape, TableShape};
use super::tables::RootTable;

#[derive(Clone, Copy)]
pub enum Syntax<'a> {
    /// Values stand for themselves, as in `[project]`.
    Literal,
    /// `when`, `if` and `{{ }}` apply, and may read these features.
    Expressions { features: &'a [String] },
}

/// `label` is what messages call the value.
pub fn check(node: &Node, shape: Shape, label: &str, syntax: Syntax) -> Result<()> {
    if let (Syntax::Expressions { features }, Some(text)) =
        (syntax, node.text().filter(|text| has_expression(text)))
    {
        let code = Code::of_string(text, &node.place)?;
        check_names(&code.names(), features, &node.place)?;
        let is_table = |shape| matches!(shape, Shape::Map(_) | Shape::Table(_));
        if !is_table(shape) && !shape.item().is_some_and(is_table) {
            return Ok(());
        }
    }
    match shape
        .fitting(node)
        .ok_or_else(|| wrong_type(node, shape, label))?
    {
        Shape::List(item) => {
            let label = format!("each item of {label}");
            node.items()
                .iter()
                .try_for_each(|node| check(node, *item, &label, syntax))
        }
        table @ (Shape::Map(_) | Shape::Table(_)) => node
            .entries()
            .try_for_each(|(key, entry)| check_entry(key, entry, table, syntax)),
        _ => Ok(()),
    }
}

fn check_entry(key: &str, entry: &Entry, parent: Shape, syntax: Syntax) -> Result<()> {
    if let Syntax::Expressions { features } = syntax {
        let condition =
            |text, place| check_names(&Code::of_condition(text, place)?.names(), features, place);
        match (key, parent, &entry.node.value) {
            ("when", Shape::Table(_), Value::Bool(_)) => return Ok(()),
            ("when", Shape::Table(_), Value::Text(text)) => {
                return condition(text, &entry.node.place);
            }
            ("when", Shape::Table(_), _) => {
                return Err(wrong_type(&entry.node, Shape::Text, "`when`"));
            }
            ("if", _, Value::Table(branches)) => {
                return branches.iter().try_for_each(|(text, branch)| {
                    if branch.node.table().is_none() {
                        let hint = "write `if.<condition>.<key> = <value>`";
                        return Err(branch
                            .key
                            .error(format!("`if.{text}` must be a table"), hint));
                    }
                    condition(text, &branch.key)?;
                    check(&branch.node, parent, "a branch", syntax)
                });
            }
            ("if", Shape::Table(_), _) => {
                let hint = "to keep or drop the whole table, write `when = \"<condition>\"`";
                return Err(entry.key.error(
                    "`if` holds sub-tables, as in `if.cuda.sources = [...]`",
                    hint,
                ));
            }
            (_, Shape::Map(_), _) if has_expression(key) => {
                check_names(
                    &Code::of_string(key, &entry.key)?.names(),
                    features,
                    &entry.key,
                )?;
            }
            _ => {}
        }
    }
    match (parent.child(key), parent) {
        (Some(shape), _) => check(&entry.node, shape, &format!("`{key}`"), syntax),
        (None, Shape::Table(table)) => Err(unknown_key(key, entry, table, syntax)),
        (None, _) => Ok(()),
    }
}

fn unknown_key(key: &str, entry: &Entry, table: &TableShape, syntax: Syntax) -> anyhow::Error {
    let mut known: Vec<String> = table.keys().map(Key::name).collect();
    let belongs_to_root = RootTable::TABLE.keys().any(|known| known.name() == key);
    let hint = match syntax {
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
    entry.key.error(
        format!("unknown key `{key}` in the {} table", table.name),
        hint,
    )
}

fn wrong_type(node: &Node, shape: Shape, label: &str) -> anyhow::Error {
    let is_of_tables = matches!(shape, Shape::List(Shape::Table(_)));
    let found = match (&node.value, shape) {
        (Value::Text(text), _) if text.len() < 40 => format!("the string \"{text}\""),
        (Value::Number(number), _) => format!("the number {number}"),
        _ => node.kind().to_owned(),
    };
    let hint = match (&node.value, shape) {
        (Value::Table(_), _) if is_of_tables => {
            "give its header double brackets, as in [[tool.xbuild.extension]]"
        }
        (Value::List(_), Shape::Table(_)) => "give its header single brackets",
        (Value::Text(_), Shape::List(Shape::Text)) => {
            "write one string per item, as in [\"a\", \"b\"]"
        }
        (Value::Text(_), Shape::Bool) => {
            "write true or false without quotes; in an expression, `| bool` reads ON/OFF"
        }
        (
            Value::Number(_) | Value::Date,
            Shape::Text | Shape::Scalar | Shape::Either(Shape::Text, _),
        ) => "put it in quotes",
        (Value::List(_), Shape::Map(_)) => "write it as { NAME = value, OTHER = value }",
        (Value::Table(_), Shape::Text | Shape::Scalar) => "a key that holds a dot needs quotes",
        (Value::Bool(_), Shape::Table(table)) if table.name == "feature" => {
            "write { default = true }"
        }
        _ => "",
    };
    let expected = shape.describe();
    let article = if expected.starts_with('"') { "" } else { "a " };
    node.error(
        format!("{label} must be {article}{expected}, not {found}"),
        hint,
    )
}
