//! How a branch adds to its table: tables merge by key, lists append, and other values replace.

use crate::manifest::node::{TomlEntry, TomlNode, TomlTable, TomlValue};
use crate::manifest::shape::Shape;

/// Merges `addition` into `base`, where both are values of `key` and have `shape`.
pub fn merge(base: &mut TomlNode, addition: TomlNode, key: &str, shape: Shape) {
    if appends(&addition, key, shape) {
        base.value = TomlValue::List([base.items(), addition.items()].concat());
        return;
    }
    match (&mut base.value, addition.value) {
        (TomlValue::Table(table), TomlValue::Table(more)) => {
            for (key, entry) in more {
                let value_shape = shape.child(&key).unwrap_or(Shape::Scalar);
                merge_entry(table, key, entry, value_shape);
            }
        }
        (_, value) => *base = addition.place.holding(value),
    }
}

/// Inserts `entry`, whose value has `shape`, or merges it into what `table` has under `key`.
pub fn merge_entry(table: &mut TomlTable, key: String, entry: TomlEntry, shape: Shape) {
    if let Some(existing) = table.get_mut(&key) {
        merge(&mut existing.node, entry.node, &key, shape);
    } else {
        table.insert(key, entry);
    }
}

/// Whether `addition` goes after the earlier value of `key`, rather than in its place.
fn appends(addition: &TomlNode, key: &str, shape: Shape) -> bool {
    // A branch's GPU architectures replace the table's, or it could never narrow them.
    if matches!(key, "archs" | "only-archs") {
        return false;
    }
    match shape {
        Shape::List(_) => true,
        // Where a key takes one value or a list, only a list appends.
        _ => shape.item().is_some() && matches!(addition.value, TomlValue::List(_)),
    }
}
