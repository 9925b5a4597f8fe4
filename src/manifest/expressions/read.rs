//! Reads parts of `[tool.xbuild]` through both passes, into the structs of `tables`.

use anyhow::Result;

use super::conditions::KeyFilter;
use super::evaluator::Evaluator;
use super::merge::merge;
use crate::manifest::field::Field;
use crate::manifest::node::TomlNode;
use crate::manifest::shape::Shape;
use crate::manifest::tables::RootTable;

impl<'a> Evaluator<'a> {
    /// Reads these keys of `[tool.xbuild]`, and leaves the other fields at their defaults.
    pub fn read_root(&self, keys: &[&str]) -> Result<RootTable> {
        let root = self.read_table(&self.manifest.tool, KeyFilter::Only(keys))?;
        Ok(root.unwrap_or_default())
    }

    /// Reads some keys of `table`. `None` if its `when` is false.
    pub fn read_table<T: Field>(&self, table: &TomlNode, keys: KeyFilter) -> Result<Option<T>> {
        let Some(active) = self.apply_conditions(table, T::SHAPE, keys)? else {
            return Ok(None);
        };
        Ok(self.render(active, T::SHAPE, "")?.as_ref().map(T::read))
    }

    /// Reads some keys of the table `[tool.xbuild.<name>]`.
    pub fn read_section<T: Field>(&self, name: &str, keys: KeyFilter) -> Result<T> {
        Ok(T::read(&self.section_node(name, T::SHAPE, keys)?))
    }

    /// Like `read_section`, but gives the plain TOML table, which is empty if nothing applies.
    pub fn section_node(&self, name: &str, shape: Shape, keys: KeyFilter) -> Result<TomlNode> {
        let tool = &self.manifest.tool;
        let empty = || TomlNode::empty_table(&tool.place);
        let candidates = tool.in_any_branch(name);
        if !candidates.iter().any(|table| keys.concerns(table)) {
            return Ok(empty());
        }

        let mut merged: Option<TomlNode> = None;
        for table in self.unevaluated_tables(name)? {
            let Some(active) = self.apply_conditions(table, shape, keys)? else {
                continue;
            };
            match &mut merged {
                Some(merged) => merge(merged, active, name, shape),
                None => merged = Some(active),
            }
        }
        match merged {
            Some(merged) => Ok(self.render(merged, shape, name)?.unwrap_or_else(empty)),
            None => Ok(empty()),
        }
    }

    /// The tables that `[tool.xbuild]` and its true branches have under `key`, with their own
    /// conditions and expressions still as written.
    pub fn unevaluated_tables(&self, key: &str) -> Result<Vec<&'a TomlNode>> {
        let tool = &self.manifest.tool;
        let layers = self.active_layers(tool, RootTable::SHAPE, KeyFilter::Only(&[key]))?;
        Ok(layers
            .into_iter()
            .filter_map(|layer| layer.get(key))
            .flat_map(TomlNode::items)
            .collect())
    }
}
