//! Applies the conditions of tables that are in no file yet, as a build would apply them.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use minijinja::value::Serde;
use serde_json::{Map, Value as Json};

use super::expressions::{Evaluator, KeyFilter};
use super::field::Field;
use super::node::{TomlNode, TomlValue};
use super::place::Document;
use super::tables::RootTable;
use super::{Manifest, ProjectFiles, parse};
use crate::sys::env::Env;

/// Evaluates conditions under names that the caller gives, such as `platform` and the features. A
/// condition that reads any other name counts as true.
pub struct Preview<'a> {
    blank: Manifest,
    env: &'a Env,
    files: &'a dyn ProjectFiles,
}

impl<'a> Preview<'a> {
    pub fn new(env: &'a Env, files: &'a dyn ProjectFiles) -> Result<Self> {
        let text = "[project]\nname = 'preview'\nversion = '0'\n[tool.xbuild]\npackages = []\n";
        let blank = Manifest::parse(Path::new("/pyproject.toml"), text)?;
        Ok(Self { blank, env, files })
    }

    /// `tool`, the content of a `[tool.xbuild]`, without `when` and `if`. Strings stay as they are.
    pub fn tables(&self, tool: &Json, names: &Map<String, Json>) -> Result<Json> {
        let node = parse::parse_toml(&Arc::new(Document {
            path: "pyproject.toml".into(),
            text: toml::to_string(tool)?,
        }))?;
        let evaluator = self.evaluator(names);
        let active = evaluator.apply_conditions(&node, RootTable::SHAPE, KeyFilter::All)?;
        Ok(active.as_ref().map(to_json).unwrap_or_default())
    }

    pub fn holds(&self, condition: &str, names: &Map<String, Json>) -> Result<bool> {
        self.evaluator(names)
            .is_true(condition, &self.blank.tool.place)
    }

    fn evaluator(&self, names: &Map<String, Json>) -> Evaluator<'_> {
        let mut evaluator = Evaluator::new(&self.blank, self.env, self.files, "");
        evaluator.failed_conditions_give = Some(true);
        for (name, value) in names {
            evaluator.define(name, Serde(value));
        }
        evaluator
    }
}

fn to_json(node: &TomlNode) -> Json {
    match &node.value {
        TomlValue::Text(text) | TomlValue::Number(text) => text.as_str().into(),
        TomlValue::Bool(flag) => (*flag).into(),
        TomlValue::Date => Json::Null,
        TomlValue::List(items) => items.iter().map(to_json).collect(),
        TomlValue::Table(table) => {
            let entries = table.iter();
            let entries = entries.map(|(key, entry)| (key.clone(), to_json(&entry.node)));
            Json::Object(entries.collect())
        }
    }
}
