//! The types of manifest values, as data. The checker, the JSON Schema and the reference page all
//! read them, so the three cannot disagree.

use super::node::TomlValue;

/// The type that a value must have.
#[derive(Debug, Clone, Copy)]
pub enum Shape {
    Text,
    Bool,
    /// A whole number that fits a `u32`.
    Integer,
    /// A string, number or boolean.
    Scalar,
    /// One of these strings.
    Choice(&'static [&'static str]),
    List(&'static Shape),
    /// A table whose keys the user chooses, and whose values all have this shape.
    Map(&'static Shape),
    /// A table with a fixed set of keys.
    Table(&'static TableShape),
    Either(&'static Shape, &'static Shape),
}

/// The keys of a table that `table!` declares.
#[derive(Debug)]
pub struct TableShape {
    /// What messages, the schema and the reference call the table.
    pub name: &'static str,
    pub own_keys: &'static [Key],
    /// A table whose keys this one has too.
    pub shares: Option<&'static TableShape>,
}

/// One key of a table.
#[derive(Debug)]
pub struct Key {
    /// The name of the struct's field, which has `_` where the key has `-`.
    pub field: &'static str,
    /// The field's doc comment, which is the key's text in the schema and the reference.
    pub doc: &'static str,
    pub shape: Shape,
}

impl Key {
    /// The key as a manifest spells it.
    pub fn name(&self) -> String {
        self.field.replace('_', "-")
    }

    /// Whether `written` is this key, without the allocation of `name`.
    fn is_named(&self, written: &str) -> bool {
        self.field
            .bytes()
            .map(|byte| if byte == b'_' { b'-' } else { byte })
            .eq(written.bytes())
    }
}

impl TableShape {
    /// The table's own keys, then those that it shares.
    pub fn keys(&self) -> impl Iterator<Item = &'static Key> + use<> {
        self.own_keys
            .iter()
            .chain(self.shares.into_iter().flat_map(|shared| shared.own_keys))
    }
}

impl Shape {
    pub fn is_table(self) -> bool {
        matches!(self, Self::Map(_) | Self::Table(_))
    }

    /// The shape of what a table holds under `key`.
    pub fn child(self, key: &str) -> Option<Shape> {
        match self {
            Self::Map(values) => Some(*values),
            Self::Table(table) => table
                .keys()
                .find(|known| known.is_named(key))
                .map(|known| known.shape),
            Self::Either(first, second) => first.child(key).or_else(|| second.child(key)),
            _ => None,
        }
    }

    /// The shape of a list's items.
    pub fn item(self) -> Option<Shape> {
        match self {
            Self::List(item) => Some(*item),
            Self::Either(first, second) => first.item().or_else(|| second.item()),
            _ => None,
        }
    }

    /// This shape, or its first alternative, that `value` fits. The items of a list and the entries
    /// of a table are not looked at.
    pub fn fitting(self, value: &TomlValue) -> Option<Shape> {
        let fits = match (self, value) {
            (Self::Either(first, second), _) => {
                return first.fitting(value).or_else(|| second.fitting(value));
            }
            (Self::Choice(choices), TomlValue::Text(text)) => choices.contains(&text.as_str()),
            (Self::Integer, TomlValue::Number(number)) => number.parse::<u32>().is_ok(),
            (Self::Text | Self::Scalar, TomlValue::Text(_))
            | (Self::Bool | Self::Scalar, TomlValue::Bool(_))
            | (Self::Scalar, TomlValue::Number(_))
            | (Self::List(_), TomlValue::List(_))
            | (Self::Map(_) | Self::Table(_), TomlValue::Table(_)) => true,
            _ => false,
        };
        fits.then_some(self)
    }

    /// The shape in words, such as "list of strings".
    pub fn describe(self) -> String {
        match self {
            Self::Text => "string".into(),
            Self::Bool => "boolean".into(),
            Self::Integer => "whole number".into(),
            Self::Scalar => "string, number or boolean".into(),
            Self::Choice(choices) => format!("\"{}\"", choices.join("\" or \"")),
            Self::List(item) => format!("list of {}", item.plural()),
            Self::Map(values) => format!("table of {}", values.plural()),
            Self::Table(_) => "table".into(),
            Self::Either(first, second) => format!("{} or {}", first.describe(), second.describe()),
        }
    }

    fn plural(self) -> &'static str {
        match self {
            Self::Text => "strings",
            Self::List(_) => "lists",
            Self::Map(_) | Self::Table(_) => "tables",
            _ => "values",
        }
    }
}
