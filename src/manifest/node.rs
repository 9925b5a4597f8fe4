//! TOML values that remember where they were written.

use std::sync::Arc;

use indexmap::IndexMap;
use toml::Spanned;
use toml::de::DeValue;

use super::place::{Document, Located, Place};

pub type Node = Located<Value>;
pub type Table = IndexMap<String, Entry>;

#[derive(Debug, Clone)]
pub enum Value {
    Text(String),
    Bool(bool),
    /// In decimal or as written, so that `1.10` stays `1.10`.
    Number(String),
    Date,
    List(Vec<Node>),
    Table(Table),
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: Place,
    pub node: Node,
}

impl Node {
    pub(super) fn from_toml(document: &Arc<Document>, toml: &Spanned<DeValue<'_>>) -> Self {
        let value = match toml.get_ref() {
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Boolean(flag) => Value::Bool(*flag),
            DeValue::Integer(number) => Value::Number(
                match u128::from_str_radix(number.as_str(), number.radix()) {
                    Ok(decimal) if number.radix() != 16 => decimal.to_string(),
                    _ => number.to_string(),
                },
            ),
            DeValue::Float(number) => Value::Number(number.to_string()),
            DeValue::Datetime(_) => Value::Date,
            DeValue::Array(items) => Value::List(
                items
                    .iter()
                    .map(|item| Self::from_toml(document, item))
                    .collect(),
            ),
            DeValue::Table(table) => {
                let entry = |key: &Spanned<_>, value| Entry {
                    key: Place::new(document, key.span()),
                    node: Self::from_toml(document, value),
                };
                Value::Table(
                    table
                        .iter()
                        .map(|(key, value)| (key.get_ref().to_string(), entry(key, value)))
                        .collect(),
                )
            }
        };
        Place::new(document, toml.span()).holding(value)
    }

    pub(super) fn empty_table(place: &Place) -> Self {
        place.holding(Value::Table(Table::new()))
    }

    pub(super) fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// A list's items. Anything else is a list of itself.
    pub(super) fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// A table's entries. Anything else has none.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&String, &Entry)> {
        self.table().into_iter().flatten()
    }

    pub(super) fn table(&self) -> Option<&Table> {
        match &self.value {
            Value::Table(table) => Some(table),
            _ => None,
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Node> {
        Some(&self.table()?.get(key)?.node)
    }

    /// The sub-tables `if.<expression>`.
    pub(super) fn branches(&self) -> impl Iterator<Item = (&String, &Entry)> {
        self.get("if").into_iter().flat_map(Node::entries)
    }

    /// Every value that this table or a branch of it gives to `key`, whatever the conditions.
    pub(super) fn in_any_branch(&self, key: &str) -> Vec<&Node> {
        let nested = self
            .branches()
            .flat_map(|(_, branch)| branch.node.in_any_branch(key));
        self.get(key).into_iter().chain(nested).collect()
    }

    /// Whether a key or a string anywhere in this value satisfies `test`.
    pub(super) fn has_text(&self, test: &impl Fn(&str) -> bool) -> bool {
        match &self.value {
            Value::Text(text) => test(text),
            Value::List(items) => items.iter().any(|item| item.has_text(test)),
            _ => self
                .entries()
                .any(|(key, entry)| test(key) || entry.node.has_text(test)),
        }
    }

    /// The kind of value, for "expected X, found Y".
    pub(super) fn kind(&self) -> &'static str {
        match &self.value {
            Value::Text(_) => "a string",
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::Date => "a date",
            Value::List(_) => "a list",
            Value::Table(_) => "a table",
        }
    }
}
