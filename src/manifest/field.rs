//! The Rust types that manifest values are read into, and the macros that declare tables of them.

use super::node::{TomlNode, TomlValue};
use super::place::Located;
use super::shape::Shape;

/// A type that a manifest value can be read into.
pub trait Field: Sized {
    const SHAPE: Shape;
    /// Reads a value that has been checked against `SHAPE`.
    fn read(node: &TomlNode) -> Self;
}

impl Field for String {
    const SHAPE: Shape = Shape::Text;

    fn read(node: &TomlNode) -> Self {
        node.text().unwrap_or_default().to_owned()
    }
}

impl Field for bool {
    const SHAPE: Shape = Shape::Bool;

    fn read(node: &TomlNode) -> Self {
        matches!(node.value, TomlValue::Bool(true))
    }
}

impl Field for u32 {
    const SHAPE: Shape = Shape::Integer;

    fn read(node: &TomlNode) -> Self {
        match &node.value {
            TomlValue::Number(number) => number.parse().unwrap_or_default(),
            _ => 0,
        }
    }
}

/// A string, number or boolean.
#[derive(Debug, Clone)]
pub enum Scalar {
    Bool(bool),
    /// A string, or the text of a number.
    Text(String),
}

impl Scalar {
    /// The value as text, with these words for a boolean.
    pub fn to_text<'a>(&'a self, if_true: &'a str, if_false: &'a str) -> &'a str {
        match self {
            Self::Bool(true) => if_true,
            Self::Bool(false) => if_false,
            Self::Text(text) => text,
        }
    }
}

impl Field for Scalar {
    const SHAPE: Shape = Shape::Scalar;

    fn read(node: &TomlNode) -> Self {
        match &node.value {
            TomlValue::Text(text) | TomlValue::Number(text) => Self::Text(text.clone()),
            _ => Self::Bool(bool::read(node)),
        }
    }
}

impl<T: Field> Field for Located<T> {
    const SHAPE: Shape = T::SHAPE;

    fn read(node: &TomlNode) -> Self {
        node.place.holding(T::read(node))
    }
}

impl<T: Field> Field for Option<T> {
    const SHAPE: Shape = T::SHAPE;

    fn read(node: &TomlNode) -> Self {
        Some(T::read(node))
    }
}

impl<T: Field> Field for Vec<T> {
    const SHAPE: Shape = Shape::List(&T::SHAPE);

    fn read(node: &TomlNode) -> Self {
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

    fn read(node: &TomlNode) -> Self {
        Self(Vec::read(node))
    }
}

/// The entries, in file order, of a table whose keys the user chooses.
#[derive(Debug)]
pub struct Map<T>(pub Vec<(Located, T)>);

impl<T> Default for Map<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Field> Field for Map<T> {
    const SHAPE: Shape = Shape::Map(&T::SHAPE);

    fn read(node: &TomlNode) -> Self {
        let entries = node
            .entries()
            .map(|(key, entry)| (entry.key_place.holding(key.clone()), T::read(&entry.node)));
        Self(entries.collect())
    }
}

/// A value that may be written in two ways, such as a string or a table.
#[derive(Debug)]
pub enum Either<A, B> {
    First(A),
    Second(B),
}

impl<A: Field, B: Field> Field for Either<A, B> {
    const SHAPE: Shape = Shape::Either(&A::SHAPE, &B::SHAPE);

    fn read(node: &TomlNode) -> Self {
        if A::SHAPE.fitting(node).is_some() {
            Self::First(A::read(node))
        } else {
            Self::Second(B::read(node))
        }
    }
}

/// Makes an enum a [`Field`] that is read from a fixed set of strings.
macro_rules! choice {
    ($name:ty { $first_text:literal => $first:ident $(, $text:literal => $variant:ident)* }) => {
        const _: () = {
            use $crate::manifest::field::Field;
            use $crate::manifest::node::TomlNode;
            use $crate::manifest::shape::Shape;

            impl Field for $name {
                const SHAPE: Shape = Shape::Choice(&[$first_text $(, $text)*]);

                fn read(node: &TomlNode) -> Self {
                    match node.text() {
                        $(Some($text) => Self::$variant,)*
                        _ => Self::$first,
                    }
                }
            }
        };
    };
}

/// Declares a table: its struct, its shape and its reader.
///
/// Each field is a key, with `-` for `_`, and has its type's default when the key is left out.
/// `shares field: Other` gives the table the keys of `Other` too, read into that field.
macro_rules! table {
    (
        $title:literal: struct $name:ident $(shares $shared:ident: $shared_type:ident)? {
            $($(#[doc = $doc:literal])+ $field:ident: $type:ty,)*
        }
    ) => {
        // Some tables are declared only to be checked, or have a place that nothing reads.
        #[allow(dead_code)]
        #[derive(Debug, Default)]
        pub struct $name {
            pub place: $crate::manifest::Place,
            $(pub $shared: $shared_type,)?
            $($(#[doc = $doc])+ pub $field: $type,)*
        }

        // The block keeps these imports out of the module that declares the table.
        const _: () = {
            use $crate::manifest::field::Field;
            use $crate::manifest::node::TomlNode;
            use $crate::manifest::shape::{Key, Shape, TableShape};

            impl $name {
                pub const TABLE: &TableShape = &TableShape {
                    name: $title,
                    own_keys: &[$(Key {
                        field: stringify!($field),
                        doc: concat!($($doc),+),
                        shape: <$type>::SHAPE,
                    }),*],
                    // The first item is the shared table if there is one, and else `None`.
                    shares: [$(Some($shared_type::TABLE),)? None][0],
                };
            }

            impl Field for $name {
                const SHAPE: Shape = Shape::Table(Self::TABLE);

                fn read(node: &TomlNode) -> Self {
                    Self {
                        place: node.place.clone(),
                        $($shared: $shared_type::read(node),)?
                        $($field: node
                            .get(&stringify!($field).replace('_', "-"))
                            .map(Field::read)
                            .unwrap_or_default(),)*
                    }
                }
            }
        };
    };
}

pub(super) use {choice, table};
