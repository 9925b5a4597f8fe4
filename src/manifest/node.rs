//! TOML values that know where they were written.

use std::num::NonZeroUsize;
use std::sync::Arc;

use indexmap::IndexMap;
use toml::Spanned;
use toml::de::{DeInteger, DeValue};

use super::place::{Document, Located, Place};

/// A TOML value and its place. A value that an expression computed has the expression's place.
pub type TomlNode = Located<TomlValue>;
/// The entries of a table, in file order.
pub type TomlTable = IndexMap<String, TomlEntry>;

#[derive(Debug, Clone)]
pub enum TomlValue {
    Text(String),
    Bool(bool),
    /// A number's text, so that `1.10` stays `1.10`.
    Number(String),
    /// A date or time. No key takes one, so its value is not kept.
    Date,
    List(Vec<TomlNode>),
    Table(TomlTable),
}

/// What a table holds under one key.
#[derive(Debug, Clone)]
pub struct TomlEntry {
    pub key_place: Place,
    pub node: TomlNode,
}

impl TomlNode {
    pub(super) fn from_toml(document: &Arc<Document>, toml: &Spanned<DeValue<'_>>) -> Self {
        let value = match toml.get_ref() {
            DeValue::String(text) => TomlValue::Text(text.to_string()),
            DeValue::Boolean(flag) => TomlValue::Bool(*flag),
            DeValue::Integer(number) => TomlValue::Number(integer_text(number)),
            DeValue::Float(number) => TomlValue::Number(number.to_string()),
            DeValue::Datetime(_) => TomlValue::Date,
            DeValue::Array(items) => {
                let nodes = items.iter().map(|item| Self::from_toml(document, item));
                TomlValue::List(nodes.collect())
            }
            DeValue::Table(entries) => {
                let mut table = TomlTable::new();
                for (key, value) in entries {
                    let entry = TomlEntry {
                        key_place: Place::new(document, key.span()),
                        node: Self::from_toml(document, value),
                    };
                    table.insert(key.get_ref().to_string(), entry);
                }
                TomlValue::Table(table)
            }
        };
        Place::new(document, toml.span()).holding(value)
    }

    pub(super) fn empty_table(place: &Place) -> Self {
        place.holding(TomlValue::Table(TomlTable::new()))
    }

    pub(super) fn text(&self) -> Option<&str> {
        match &self.value {
            TomlValue::Text(text) => Some(text),
            _ => None,
        }
    }

    /// A list's items. Any other value counts as a list of one.
    pub(super) fn items(&self) -> &[TomlNode] {
        match &self.value {
            TomlValue::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// A table's entries. Any other value has none.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&String, &TomlEntry)> {
        self.table().into_iter().flatten()
    }

    pub(super) fn entries_mut(&mut self) -> impl Iterator<Item = (&String, &mut TomlEntry)> {
        let table = match &mut self.value {
            TomlValue::Table(table) => Some(table),
            _ => None,
        };
        table.into_iter().flatten()
    }

    pub(super) fn table(&self) -> Option<&TomlTable> {
        match &self.value {
            TomlValue::Table(table) => Some(table),
            _ => None,
        }
    }

    /// What this table itself holds under `key`. Its branches are not searched.
    pub(super) fn get(&self, key: &str) -> Option<&TomlNode> {
        Some(&self.table()?.get(key)?.node)
    }

    /// A table's branches, which are its sub-tables `if.<condition>`, each with its condition.
    pub(super) fn branches(&self) -> impl Iterator<Item = (&String, &TomlEntry)> {
        self.get("if").into_iter().flat_map(TomlNode::entries)
    }

    /// Every value that this table or a branch of it gives to `key`, whatever the conditions.
    pub(super) fn in_any_branch(&self, key: &str) -> Vec<&TomlNode> {
        let nested = self
            .branches()
            .flat_map(|(_, branch)| branch.node.in_any_branch(key));
        self.get(key).into_iter().chain(nested).collect()
    }

    /// The values that this table gives to `key` under no condition at all, in the order of merging.
    pub(super) fn unconditional(&self, key: &str) -> Vec<&TomlNode> {
        if self.get("when").is_some() {
            return Vec::new();
        }
        let nested = self
            .branches()
            .filter(|(condition, _)| condition.parse::<NonZeroUsize>().is_ok())
            .flat_map(|(_, branch)| branch.node.unconditional(key));
        self.get(key).into_iter().chain(nested).collect()
    }

    /// Every value of `key` in the table or list of tables under `table_key`, whatever the
    /// conditions at either level.
    pub(super) fn nested_in_any_branch(&self, table_key: &str, key: &str) -> Vec<&TomlNode> {
        self.in_any_branch(table_key)
            .into_iter()
            .flat_map(TomlNode::items)
            .flat_map(|table| table.in_any_branch(key))
            .collect()
    }

    /// Whether a key or a string anywhere in this value satisfies `test`.
    pub(super) fn has_text(&self, test: &impl Fn(&str) -> bool) -> bool {
        match &self.value {
            TomlValue::Text(text) => test(text),
            TomlValue::List(items) => items.iter().any(|item| item.has_text(test)),
            _ => self
                .entries()
                .any(|(key, entry)| test(key) || entry.node.has_text(test)),
        }
    }

    /// The value's type as messages name it, such as "a string".
    pub(super) fn type_name(&self) -> &'static str {
        match &self.value {
            TomlValue::Text(_) => "a string",
            TomlValue::Bool(_) => "a boolean",
            TomlValue::Number(_) => "a number",
            TomlValue::Date => "a date",
            TomlValue::List(_) => "a list",
            TomlValue::Table(_) => "a table",
        }
    }
}

/// Tables that are put together from others.
impl TomlNode {
    /// A copy of this table with the entries whose keys satisfy `is_kept`.
    pub(super) fn with_only(&self, is_kept: impl Fn(&str) -> bool) -> Self {
        let kept = self.entries().filter(|(key, _)| is_kept(key));
        let table = kept.map(|(key, entry)| (key.clone(), entry.clone()));
        self.place.holding(TomlValue::Table(table.collect()))
    }

    /// This table, which has no branches, with each of `layers` merged into it in turn. They become
    /// the branches `if.1`, `if.2` and so on, whose conditions are distinct and always true.
    pub(super) fn followed_by(self, layers: Vec<Self>) -> Self {
        let numbered = layers.into_iter().zip(1_usize..);
        self.with_branches(
            numbered.map(|(layer, number)| (layer.place.holding(number.to_string()), layer)),
        )
    }

    /// A table that has this one's keys while `condition` holds, and none otherwise.
    pub(super) fn only_if(self, condition: Located) -> Self {
        Self::empty_table(&self.place).with_branches([(condition, self)])
    }

    fn with_branches(mut self, branches: impl IntoIterator<Item = (Located, Self)>) -> Self {
        let entry = |key_place, node| TomlEntry { key_place, node };
        let branches = branches.into_iter();
        let branches =
            branches.map(|(condition, it)| (condition.value, entry(condition.place, it)));
        let branches = self.place.holding(TomlValue::Table(branches.collect()));
        if let TomlValue::Table(table) = &mut self.value {
            table.insert("if".to_owned(), entry(self.place.clone(), branches));
        }
        self
    }
}

/// An integer as C would read it: hexadecimal stays, while TOML's `0o` and `0b` become decimal.
fn integer_text(number: &DeInteger<'_>) -> String {
    match u128::from_str_radix(number.as_str(), number.radix()) {
        Ok(value) if number.radix() != 16 => value.to_string(),
        _ => number.to_string(),
    }
}
