//! The second pass over a table: replaces each `{{ }}`, in values and in keys, by its value.

use anyhow::Result;

use super::evaluator::Evaluator;
use super::jinja::has_expression;
use super::merge::merge_entry;
use crate::manifest::check::{Syntax, check};
use crate::manifest::field::Field;
use crate::manifest::node::{TomlEntry, TomlNode, TomlTable, TomlValue};
use crate::manifest::shape::Shape;

impl Evaluator<'_> {
    /// `node`, which is the value of `key`, with every expression evaluated and checked against its
    /// shape. `None` if the node is an expression whose value is Jinja's `none`.
    pub(super) fn render(
        &self,
        node: TomlNode,
        shape: Shape,
        key: &str,
    ) -> Result<Option<TomlNode>> {
        let TomlNode { value, place } = node;
        let value = match value {
            TomlValue::Text(text) if has_expression(&text) => {
                let Some(mut computed) = self.value_of(&text, &place)? else {
                    return Ok(None);
                };
                coerce(&mut computed, shape);
                check(&computed, shape, &format!("`{key}`"), Syntax::Literal)?;
                computed.value
            }
            TomlValue::List(items) => TomlValue::List(self.render_list(items, shape, key)?),
            TomlValue::Table(table) => TomlValue::Table(self.render_table(table, shape)?),
            other => other,
        };
        Ok(Some(place.holding(value)))
    }

    /// Renders the items of a list of `shape`. An item that gives a list is spliced in.
    fn render_list(&self, items: Vec<TomlNode>, shape: Shape, key: &str) -> Result<Vec<TomlNode>> {
        let mut spliced = Vec::new();
        for item in items {
            // An expression may give several items, so it has the shape of the whole list.
            let item_shape = match item.value {
                TomlValue::Text(_) => shape,
                _ => shape.item().unwrap_or(shape),
            };
            let Some(rendered) = self.render(item, item_shape, key)? else {
                continue;
            };
            match rendered.value {
                TomlValue::List(inner) => spliced.extend(inner),
                _ => spliced.push(rendered),
            }
        }
        Ok(spliced)
    }

    /// Renders the keys and values of a table. An entry is dropped if either gives `none`.
    fn render_table(&self, table: TomlTable, shape: Shape) -> Result<TomlTable> {
        let mut rendered = TomlTable::new();
        for (key, TomlEntry { key_place, node }) in table {
            let Some(value_shape) = shape.child(&key) else {
                continue;
            };
            let key_node = key_place.holding(TomlValue::Text(key.clone()));
            let new_key = self.render(key_node, Shape::Text, &key)?;
            let new_value = self.render(node, value_shape, &key)?;
            if let (Some(new_key), Some(node)) = (new_key, new_value) {
                let entry = TomlEntry { key_place, node };
                merge_entry(&mut rendered, String::read(&new_key), entry, value_shape);
            }
        }
        Ok(rendered)
    }
}

/// Lets a computed number stand for a string, and a computed item for a list of one.
fn coerce(node: &mut TomlNode, shape: Shape) {
    if shape.fitting(node).is_none() {
        match (&node.value, shape) {
            (_, Shape::List(_)) => node.value = TomlValue::List(vec![node.clone()]),
            (TomlValue::Number(number), _) => node.value = TomlValue::Text(number.clone()),
            _ => {}
        }
    }
    if let (TomlValue::List(items), Some(item_shape)) = (&mut node.value, shape.item()) {
        for item in items {
            coerce(item, item_shape);
        }
    }
}
