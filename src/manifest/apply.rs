//! Applies `when` and `if`, then `{{ }}`, to turn what was written into plain values.

use anyhow::Result;

use super::check::{Syntax, check};
use super::expression::has_expression;
use super::node::{Entry, Node, Table, Value};
use super::scope::Scope;
use super::shape::{Field, Shape};
use super::tables::RootTable;

/// Which keys of a table to read. Conditions that bear on no such key are not evaluated.
#[derive(Clone, Copy)]
pub enum Keys<'a> {
    All,
    Only(&'a [&'a str]),
}

impl Keys<'_> {
    fn has(self, key: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(keys) => keys.contains(&key),
        }
    }

    fn occur_in(self, table: &Node) -> bool {
        match self {
            Self::All => true,
            Self::Only(keys) => keys.iter().any(|key| !table.in_any_branch(key).is_empty()),
        }
    }
}

impl<'a> Scope<'a> {
    /// Some keys of `[tool.xbuild]`; the other fields are left at their defaults.
    pub fn root(&self, keys: &[&str]) -> Result<RootTable> {
        Ok(self
            .read(&self.manifest.tool, Keys::Only(keys))?
            .unwrap_or_default())
    }

    /// The tables that `[tool.xbuild]` and its true branches have under `key`, as written.
    pub fn written(&self, key: &str) -> Result<Vec<&'a Node>> {
        let parts = self.parts(&self.manifest.tool, RootTable::SHAPE, Keys::Only(&[key]))?;
        Ok(parts
            .into_iter()
            .filter_map(|part| part.get(key))
            .flat_map(Node::items)
            .collect())
    }

    /// Some keys of a table such as `[tool.xbuild.version]`.
    pub fn section<T: Field>(&self, name: &str, keys: Keys) -> Result<T> {
        Ok(T::read(&self.section_node(name, T::SHAPE, keys)?))
    }

    pub fn section_node(&self, name: &str, shape: Shape, keys: Keys) -> Result<Node> {
        let mut merged: Option<Node> = None;
        let written = &self.manifest.tool;
        if written
            .in_any_branch(name)
            .into_iter()
            .any(|table| keys.occur_in(table))
        {
            for table in self.written(name)? {
                match (&mut merged, self.choose(table, shape, keys)?) {
                    (Some(merged), Some(chosen)) => merge(merged, chosen, name, shape),
                    (merged, chosen) => *merged = merged.take().or(chosen),
                }
            }
        }
        let rendered = merged
            .map(|merged| self.render(merged, shape, name))
            .transpose()?
            .flatten();
        Ok(rendered.unwrap_or_else(|| Node::empty_table(&written.place)))
    }

    /// `None` if the table's `when` is false.
    pub fn read<T: Field>(&self, table: &Node, keys: Keys) -> Result<Option<T>> {
        let Some(chosen) = self.choose(table, T::SHAPE, keys)? else {
            return Ok(None);
        };
        Ok(self.render(chosen, T::SHAPE, "")?.as_ref().map(T::read))
    }

    /// The table and its true branches, in file order. Empty if its `when` is false.
    fn parts<'n>(&self, table: &'n Node, shape: Shape, keys: Keys) -> Result<Vec<&'n Node>> {
        let is_kept = match table
            .get("when")
            .filter(|_| !matches!(shape, Shape::Map(_)))
        {
            Some(when) => when
                .text()
                .map_or(Ok(bool::read(when)), |text| self.is_true(text, &when.place))?,
            None => true,
        };
        if !is_kept {
            return Ok(Vec::new());
        }
        let mut parts = vec![table];
        for (condition, branch) in table.branches() {
            if keys.occur_in(&branch.node) && self.is_true(condition, &branch.key)? {
                parts.extend(self.parts(&branch.node, shape, keys)?);
            }
        }
        Ok(parts)
    }

    /// Settles the conditions at every depth, and leaves strings as written.
    pub fn choose(&self, node: &Node, shape: Shape, keys: Keys) -> Result<Option<Node>> {
        let value = match &node.value {
            Value::List(items) => {
                let shape = shape.item().unwrap_or(shape);
                let chosen = items
                    .iter()
                    .filter_map(|item| self.choose(item, shape, Keys::All).transpose());
                Value::List(chosen.collect::<Result<_>>()?)
            }
            Value::Table(_) => {
                let parts = self.parts(node, shape, keys)?;
                if parts.is_empty() {
                    return Ok(None);
                }
                let mut table = Table::new();
                for (key, entry) in parts.into_iter().flat_map(Node::entries) {
                    let is_branch = key == "if" && entry.node.table().is_some();
                    let Some(shape) = shape.child(key).filter(|_| keys.has(key) && !is_branch)
                    else {
                        continue;
                    };
                    if let Some(node) = self.choose(&entry.node, shape, Keys::All)? {
                        merge_entry(
                            &mut table,
                            key.clone(),
                            Entry {
                                key: entry.key.clone(),
                                node,
                            },
                            shape,
                        );
                    }
                }
                Value::Table(table)
            }
            other => other.clone(),
        };
        Ok(Some(node.place.holding(value)))
    }

    /// Evaluates every `{{ }}`. `None` if the value comes to nothing.
    fn render(&self, node: Node, shape: Shape, key: &str) -> Result<Option<Node>> {
        let Node { value, place } = node;
        let value = match value {
            Value::Text(text) if has_expression(&text) => {
                let Some(mut computed) = self.value_of(&text, &place)? else {
                    return Ok(None);
                };
                conform(&mut computed, shape);
                check(&computed, shape, &format!("`{key}`"), Syntax::Literal)?;
                computed.value
            }
            Value::List(items) => {
                let mut spliced = Vec::new();
                for item in items {
                    let shape = if item.text().is_some() {
                        shape
                    } else {
                        shape.item().unwrap_or(shape)
                    };
                    match self.render(item, shape, key)? {
                        Some(Node {
                            value: Value::List(inner),
                            ..
                        }) => spliced.extend(inner),
                        other => spliced.extend(other),
                    }
                }
                Value::List(spliced)
            }
            Value::Table(written) => {
                let mut table = Table::new();
                for (key, entry) in written {
                    let Some(shape) = shape.child(&key) else {
                        continue;
                    };
                    let name = self.render(
                        entry.key.holding(Value::Text(key.clone())),
                        Shape::Text,
                        &key,
                    )?;
                    if let (Some(name), Some(node)) = (name, self.render(entry.node, shape, &key)?)
                    {
                        merge_entry(
                            &mut table,
                            String::read(&name),
                            Entry {
                                key: entry.key,
                                node,
                            },
                            shape,
                        );
                    }
                }
                Value::Table(table)
            }
            other => other,
        };
        Ok(Some(place.holding(value)))
    }
}

/// Lets a computed number stand for a string, and a computed item for a list.
fn conform(node: &mut Node, shape: Shape) {
    if shape.fitting(node).is_none() {
        match (&node.value, shape) {
            (_, Shape::List(_)) => node.value = Value::List(vec![node.clone()]),
            (Value::Number(number), _) => node.value = Value::Text(number.clone()),
            _ => {}
        }
    }
    if let (Value::List(items), Some(item_shape)) = (&mut node.value, shape.item()) {
        items.iter_mut().for_each(|item| conform(item, item_shape));
    }
}

fn merge_entry(table: &mut Table, key: String, entry: Entry, shape: Shape) {
    match table.get_mut(&key) {
        Some(existing) => merge(&mut existing.node, entry.node, &key, shape),
        None => drop(table.insert(key, entry)),
    }
}

/// Tables merge by key, lists append (but `archs` replaces), and other values replace.
pub fn merge(base: &mut Node, addition: Node, key: &str, shape: Shape) {
    let is_list = |node: &Node| matches!(node.value, Value::List(_));
    let appends = matches!(shape, Shape::List(_)) || (is_list(&addition) && shape.item().is_some());
    if appends && key != "archs" {
        base.value = Value::List([base.items(), addition.items()].concat());
        return;
    }
    match (&mut base.value, addition.value) {
        (Value::Table(table), Value::Table(more)) => {
            for (key, entry) in more {
                let shape = shape.child(&key).unwrap_or(Shape::Scalar);
                merge_entry(table, key, entry, shape);
            }
        }
        (_, value) => *base = addition.place.holding(value),
    }
}
