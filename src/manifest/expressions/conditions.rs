//! The first pass over a table: applies `when` and `if`, and leaves strings as written.

use anyhow::Result;

use super::evaluator::Evaluator;
use super::merge::merge_entry;
use crate::manifest::field::Field;
use crate::manifest::node::{TomlEntry, TomlNode, TomlTable, TomlValue};
use crate::manifest::shape::Shape;

/// Which keys of a table to read. A branch that gives none of them does not have its condition
/// evaluated, so that condition may read names that only a later stage defines.
#[derive(Clone, Copy)]
pub enum KeyFilter<'a> {
    All,
    Only(&'a [&'a str]),
}

impl KeyFilter<'_> {
    fn allows(self, key: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(keys) => keys.contains(&key),
        }
    }

    /// Whether `table`, or any branch of it, may give a key that is to be read.
    pub(super) fn concerns(self, table: &TomlNode) -> bool {
        match self {
            Self::All => true,
            Self::Only(keys) => keys.iter().any(|key| !table.in_any_branch(key).is_empty()),
        }
    }
}

impl Evaluator<'_> {
    /// `node` with its conditions applied at every depth. `None` for a table whose `when` is false.
    pub fn apply_conditions(
        &self,
        node: &TomlNode,
        shape: Shape,
        keys: KeyFilter,
    ) -> Result<Option<TomlNode>> {
        let value = match &node.value {
            TomlValue::List(items) => {
                let item_shape = shape.item().unwrap_or(shape);
                let mut kept = Vec::new();
                for item in items {
                    if let Some(item) = self.apply_conditions(item, item_shape, KeyFilter::All)? {
                        kept.push(item);
                    }
                }
                TomlValue::List(kept)
            }
            TomlValue::Table(_) => {
                let layers = self.active_layers(node, shape, keys)?;
                if layers.is_empty() {
                    return Ok(None);
                }
                TomlValue::Table(self.merge_layers(&layers, shape, keys)?)
            }
            other => other.clone(),
        };
        Ok(Some(node.place.holding(value)))
    }

    /// `table`, then its true branches at every depth, in file order. Empty if its `when` is false.
    pub(super) fn active_layers<'n>(
        &self,
        table: &'n TomlNode,
        shape: Shape,
        keys: KeyFilter,
    ) -> Result<Vec<&'n TomlNode>> {
        if !self.when_holds(table, shape)? {
            return Ok(Vec::new());
        }
        let mut layers = vec![table];
        for (condition, branch) in table.branches() {
            if keys.concerns(&branch.node) && self.is_true(condition, &branch.key_place)? {
                layers.extend(self.active_layers(&branch.node, shape, keys)?);
            }
        }
        Ok(layers)
    }

    /// Whether `table` has no `when`, or a true one.
    fn when_holds(&self, table: &TomlNode, shape: Shape) -> Result<bool> {
        // In a map, whose keys the user chooses, `when` is a key like any other.
        if matches!(shape, Shape::Map(_)) {
            return Ok(true);
        }
        let Some(when) = table.get("when") else {
            return Ok(true);
        };
        match when.text() {
            Some(condition) => self.is_true(condition, &when.place),
            None => Ok(bool::read(when)),
        }
    }

    /// One table with the entries of all `layers`, each value with its own conditions applied.
    fn merge_layers(
        &self,
        layers: &[&TomlNode],
        shape: Shape,
        keys: KeyFilter,
    ) -> Result<TomlTable> {
        let mut merged = TomlTable::new();
        for (key, entry) in layers.iter().flat_map(|layer| layer.entries()) {
            let holds_branches = key == "if" && entry.node.table().is_some();
            if keys.allows(key)
                && !holds_branches
                && let Some(value_shape) = shape.child(key)
                && let Some(node) =
                    self.apply_conditions(&entry.node, value_shape, KeyFilter::All)?
            {
                let key_place = entry.key_place.clone();
                merge_entry(
                    &mut merged,
                    key.clone(),
                    TomlEntry { key_place, node },
                    value_shape,
                );
            }
        }
        Ok(merged)
    }
}
