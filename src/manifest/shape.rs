//! The typed model's description of itself. The checker, the JSON Schema and the reference page all read it.

use super::node::{Node, Value};
use super::place::Located;

#[derive(Debug, Clone, Copy)]
pub enum Shape {
    Text,
    Bool,
    Integer,
    /// A string, number or boolean.
    Scalar,
    Choice(&'static [&'static str]),
    List(&'static Shape),
    /// A table whose keys the user chooses.
    Map(&'static Shape),
    Table(&'static TableShape),
    Either(&'static Shape, &'static Shape),
}

#[derive(Debug)]
pub struct TableShape {
    pub name: &'static str,
    pub own_keys: &'static [Key],
    /// A table whose keys this one has too.
    pub shares: Option<&'static TableShape>,
}

#[derive(Debug)]
pub struct Key {
    pub field: &'static str,
    pub doc: &'static str,
    pub shape: Shape,
}

impl Key {
    pub fn name(&self) -> String {
        self.field.replace('_', "-")
    }

    fn is_named(&self, written: &str) -> bool {
        self.field
            .bytes()
            .map(|byte| if byte == b'_' { b'-' } else { byte })
            .eq(written.bytes())
    }
}

impl TableShape {
    pub fn keys(&self) -> impl Iterator<Item = &'static Key> + use<> {
        self.own_keys
            .iter()
            .chain(self.shares.into_iter().flat_map(|shared| shared.own_keys))
    }
}

impl Shape {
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

    /// This shape, or the alternative of it, that `value` has on its surface.
    pub fn fitting(self, value: &Value) -> Option<Shape> {
        let fits = match (self, value) {
            (Self::Either(first, second), _) => {
                return first.fitting(value).or_else(|| second.fitting(value));
            }
            (Self::Choice(choices), Value::Text(text)) => choices.contains(&text.as_str()),
            (Self::Integer, Value::Number(number)) => number.parse::<u32>().is_ok(),
            (Self::Text | Self::Scalar, Value::Text(_))
            | (Self::Bool | Self::Scalar, Value::Bool(_))
            | (Self::Scalar, Value::Number(_))
            | (Self::List(_), Value::List(_))
            | (Self::Map(_) | Self::Table(_), Value::Table(_)) => true,
            _ => false,
        };
        fits.then_some(self)
    }

    /// Such as "list of strings".
    pub fn describe(self) -> String {
        let several = |shape: &Shape| match shape {
            Self::Text => "strings".to_owned(),
            Self::List(_) => "lists".to_owned(),
            Self::Map(_) | Self::Table(_) => "tables".to_owned(),
            _ => "values".to_owned(),
        };
        match self {
            Self::Text => "string".into(),
            Self::Bool => "boolean".into(),
            Self::Integer => "whole number".into(),
            Self::Scalar => "string, number or boolean".into(),
            Self::Choice(choices) => choices
                .iter()
                .map(|it| format!("\"{it}\""))
                .collect::<Vec<_>>()
                .join(" or "),
            Self::List(item) => format!("list of {}", several(item)),
            Self::Map(values) => format!("table of {}", several(values)),
            Self::Table(_) => "table".into(),
            Self::Either(first, second) => format!("{} or {}", first.describe(), second.describe()),
        }
    }
}

/// A type that a manifest value can have.
pub trait Field: Sized {
    const SHAPE: Shape;
    /// Reads a value that has been checked against `SHAPE`.
    fn read(node: &Node) -> Self;
}

impl Field for String {
    const SHAPE: Shape = Shape::Text;

    fn read(node: &Node) -> Self {
        node.text().unwrap_or_default().to_owned()
    }
}

impl Field for bool {
    const SHAPE: Shape = Shape::Bool;

    fn read(node: &Node) -> Self {
        matches!(node.value, Value::Bool(true))
    }
}

impl Field for u32 {
    const SHAPE: Shape = Shape::Integer;

    fn read(node: &Node) -> Self {
        Scalar::read(node)
            .spelled("", "")
            .parse()
            .unwrap_or_default()
    }
}

#[derive(Debug, Clone)]
pub enum Scalar {
    Flag(bool),
    Text(String),
}

impl Scalar {
    pub fn spelled<'a>(&'a self, yes: &'a str, no: &'a str) -> &'a str {
        match self {
            Self::Flag(true) => yes,
            Self::Flag(false) => no,
            Self::Text(text) => text,
        }
    }
}

impl Field for Scalar {
    const SHAPE: Shape = Shape::Scalar;

    fn read(node: &Node) -> Self {
        match &node.value {
            Value::Text(text) | Value::Number(text) => Self::Text(text.clone()),
            _ => Self::Flag(bool::read(node)),
        }
    }
}

impl<T: Field> Field for Located<T> {
    const SHAPE: Shape = T::SHAPE;

    fn read(node: &Node) -> Self {
        node.place.holding(T::read(node))
    }
}

impl<T: Field> Field for Option<T> {
    const SHAPE: Shape = T::SHAPE;

    fn read(node: &Node) -> Self {
        Some(T::read(node))
    }
}

impl<T: Field> Field for Vec<T> {
    const SHAPE: Shape = Shape::List(&T::SHAPE);

    fn read(node: &Node) -> Self {
        node.items().iter().map(T::read).collect()
    }
}

/// A list whose brackets may be left out when it has one item.
#[derive(Debug)]
pub struct OneOrMore<T>(pub Vec<T>);

impl<T> Default for OneOrMore<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Field> Field for OneOrMore<T> {
    const SHAPE: Shape = Shape::Either(&T::SHAPE, &Vec::<T>::SHAPE);

    fn read(node: &Node) -> Self {
        Self(Vec::read(node))
    }
}

/// A table whose keys the user chooses, in file order.
#[derive(Debug)]
pub struct Map<T>(pub Vec<(Located, T)>);

impl<T> Default for Map<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Field> Field for Map<T> {
    const SHAPE: Shape = Shape::Map(&T::SHAPE);

    fn read(node: &Node) -> Self {
        Self(
            node.entries()
                .map(|(key, entry)| (entry.key.holding(key.clone()), T::read(&entry.node)))
                .collect(),
        )
    }
}

#[derive(Debug)]
pub enum Either<A, B> {
    First(A),
    Second(B),
}

impl<A: Field, B: Field> Field for Either<A, B> {
    const SHAPE: Shape = Shape::Either(&A::SHAPE, &B::SHAPE);

    fn read(node: &Node) -> Self {
        if A::SHAPE.fitting(node).is_some() {
            Self::First(A::read(node))
        } else {
            Self::Second(B::read(node))
        }
    }
}

/// Makes an enum readable from a fixed set of strings.
macro_rules! choice {
    ($name:ty { $first_text:literal => $first:ident $(, $text:literal => $variant:ident)* }) => {
        impl Field for $name {
            const SHAPE: Shape = Shape::Choice(&[$first_text $(, $text)*]);

            fn read(node: &Node) -> Self {
                match node.text() {
                    $(Some($text) => Self::$variant,)*
                    _ => Self::$first,
                }
            }
        }
    };
}

/// Declares a table: its struct, its shape and its reader. Each field is a key, with `-` for `_`.
macro_rules! table {
    (
        $title:literal: struct $name:ident $(shares $shared:ident: $shared_type:ident)? {
            $($(#[doc = $doc:literal])+ $field:ident: $type:ty,)*
        }
    ) => {
        // Not every user of a table reads its place, and the root table is read one key at a time.
        #[allow(dead_code)]
        #[derive(Debug, Default)]
        pub struct $name {
            pub place: Place,
            $(pub $shared: $shared_type,)?
            $($(#[doc = $doc])+ pub $field: $type,)*
        }

        impl $name {
            pub const TABLE: &TableShape = &TableShape {
                name: $title,
                own_keys: &[$(Key { field: stringify!($field), doc: concat!($($doc),+), shape: <$type>::SHAPE }),*],
                shares: [$(Some($shared_type::TABLE),)? None][0],
            };
        }

        impl Field for $name {
            const SHAPE: Shape = Shape::Table(Self::TABLE);

            fn read(node: &Node) -> Self {
                Self {
                    place: node.place.clone(),
                    $($shared: $shared_type::read(node),)?
                    $($field: node.get(&stringify!($field).replace('_', "-")).map(Field::read).unwrap_or_default(),)*
                }
            }
        }
    };
}

pub(super) use {choice, table};
