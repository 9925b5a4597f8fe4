//! The features' tables, and which features require which.

use anyhow::Result;
use indexmap::IndexMap;

use crate::manifest::expressions::{Evaluator, as_identifier};
use crate::manifest::suggest::suggestion;
use crate::manifest::tables::FeatureTable;

/// Every feature with its table. Each `requires` names a feature, and they form no cycle.
pub struct FeatureGraph {
    /// `cuda`, the declared features, then `debug`. One with no table that applies has an empty one.
    pub tables: IndexMap<String, FeatureTable>,
    /// The names to offer for a misspelt one, which are all but `debug`.
    suggested_names: Vec<String>,
}

impl FeatureGraph {
    /// Reads and checks `[tool.xbuild.features]`.
    pub fn read(evaluator: &Evaluator) -> Result<Self> {
        let declared = &evaluator.manifest.feature_names;
        let mut tables = IndexMap::new();
        for name in declared.iter().map(String::as_str).chain(["debug"]) {
            tables.insert(name.to_owned(), FeatureTable::default());
        }
        for (name, table) in evaluator.read_root(&["features"])?.features.0 {
            tables.insert(name.value, table);
        }

        let graph = Self {
            tables,
            suggested_names: declared.clone(),
        };
        graph.check_requires()?;
        Ok(graph)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tables.keys().map(String::as_str)
    }

    /// The declared name of the feature that `written` means, where `-` and `_` are the same.
    pub fn find(&self, written: &str) -> Option<&str> {
        let identifier = as_identifier(written);
        self.names().find(|name| as_identifier(name) == identifier)
    }

    /// The remedy for `written`, which names no feature.
    pub fn unknown_feature_hint(&self, written: &str) -> String {
        suggestion(written, &self.suggested_names, "features")
    }

    /// The features that `name` requires, directly or not, each with the feature that lists it.
    pub fn requirements<'a>(&'a self, name: &'a str) -> IndexMap<&'a str, &'a str> {
        let mut requirements = IndexMap::new();
        let mut pending = vec![name];
        while let Some(dependent) = pending.pop() {
            for written in &self.tables[dependent].requires {
                if let Some(required) = self.find(written)
                    && !requirements.contains_key(required)
                {
                    requirements.insert(required, dependent);
                    pending.push(required);
                }
            }
        }
        requirements
    }

    fn check_requires(&self) -> Result<()> {
        for (name, table) in &self.tables {
            for written in &table.requires {
                if self.find(written).is_none() {
                    return Err(written.error(
                        format!("there is no feature `{written}`"),
                        self.unknown_feature_hint(written),
                    ));
                }
            }
            if let Some(dependent) = self.requirements(name).get(name.as_str()) {
                return Err(table.place.error(
                    format!("the feature `{name}` requires itself, through `{dependent}`"),
                    "break the circle, or make them one feature",
                ));
            }
        }
        Ok(())
    }
}
