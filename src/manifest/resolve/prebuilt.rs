//! `[tool.xbuild.prebuilt]`, and what else the manifest says of which published wheel may stand in
//! for a build. Nothing here depends on a variant, so it takes no Python, compiler or toolkit.

use std::collections::BTreeMap;

use anyhow::Result;
use regex_lite::Regex;
use serde::Serialize;

use crate::manifest::Manifest;
use crate::manifest::expressions::{Evaluator, as_identifier};
use crate::manifest::inputs::ProjectFiles;
use crate::manifest::node::{TomlNode, TomlValue};
use crate::sys::env::Env;

const TOO_EARLY_HINT: &str = "the index serves every variant, so it can depend only on env";
const INDEX_SCHEMES: [&str; 3] = ["https://", "http://", "file://"];
/// The keys of `[tool.xbuild]` that have no say in what an sdist's wheel holds.
const KEYS_BESIDE_THE_BUILD: [&str; 5] = ["prebuilt", "release", "sdist", "test", "version"];

#[derive(Debug, Serialize)]
pub struct PrebuiltSettings {
    /// The address of the site.
    pub index: String,
    /// The outside libraries that some variant uses.
    pub uses: Vec<String>,
    /// The features that are on or off for everyone who does not ask otherwise.
    pub fixed_features: BTreeMap<String, bool>,
    /// The variables that are set, and that the manifest reads to decide what is built.
    pub variables: Vec<String>,
}

/// `None` if the manifest names no index.
pub fn settings(
    manifest: &Manifest,
    env: &Env,
    files: &dyn ProjectFiles,
) -> Result<Option<PrebuiltSettings>> {
    let evaluator = Evaluator::new(manifest, env, files, TOO_EARLY_HINT);
    let index = evaluator.read_root(&["prebuilt"])?.prebuilt.index;
    let Some(index) = index.filter(|index| !index.is_empty()) else {
        return Ok(None);
    };
    if !INDEX_SCHEMES.iter().any(|scheme| index.starts_with(scheme)) {
        return Err(index.error(
            format!("`{index}` is not the address of a site"),
            "write it like https://example.org/whl",
        ));
    }
    if let Some(name) = manifest.tool.in_any_branch("dist-name").first() {
        return Err(name.error(
            "`prebuilt` looks for wheels under the project's name, and `dist-name` gives them others",
            "keep one of the two: with `prebuilt`, labels tell the variants apart",
        ));
    }
    Ok(Some(PrebuiltSettings {
        index: index.value,
        uses: manifest.outside_uses(),
        fixed_features: fixed_features(manifest),
        variables: variables_in_use(manifest, env),
    }))
}

/// The values that any branch gives to `key` in the table of the feature `name`.
fn feature_values<'a>(manifest: &'a Manifest, name: &str, key: &str) -> Vec<&'a TomlNode> {
    let tables = manifest.tool.nested_in_any_branch("features", name);
    let values = tables.into_iter().flat_map(|it| it.in_any_branch(key));
    values.flat_map(TomlNode::items).collect()
}

/// Leaves out each feature whose default depends on the machine or on another feature.
fn fixed_features(manifest: &Manifest) -> BTreeMap<String, bool> {
    let names = manifest.feature_names.iter();
    let required: Vec<_> = names
        .clone()
        .flat_map(|name| feature_values(manifest, name, "requires"))
        .filter_map(|node| node.text().map(as_identifier))
        .collect();
    let fixed_default = |name: &str| {
        let defaults = feature_values(manifest, name, "default");
        let all_are = |state| {
            let is_state = |it: &&TomlNode| matches!(it.value, TomlValue::Bool(on) if on == state);
            defaults.iter().all(is_state)
        };
        if all_are(false) {
            return (!required.contains(&as_identifier(name))).then_some(false);
        }
        let table = manifest.tool.get("features")?.get(name)?;
        let stands_alone = feature_values(manifest, name, "requires").is_empty();
        (all_are(true) && table.get("default").is_some() && stands_alone).then_some(true)
    };
    names
        .filter(|name| *name != "cuda")
        .filter_map(|name| Some((name.clone(), fixed_default(name)?)))
        .collect()
}

fn variables_in_use(manifest: &Manifest, env: &Env) -> Vec<String> {
    let features = manifest.feature_names.iter().map(String::as_str);
    let switches: Vec<_> = features
        .chain(["debug"])
        .flat_map(|name| feature_values(manifest, name, "env"))
        .filter_map(TomlNode::text)
        .collect();
    let reading = Regex::new(r#"\benv(?:\.|\[\s*['"])(\w+)"#).expect("the pattern is valid");
    let is_read = |name: &str| {
        let reads = |text: &str| reading.captures_iter(text).any(|it| &it[1] == name);
        let mut entries = manifest.tool.entries();
        entries.any(|(key, entry)| {
            !KEYS_BESIDE_THE_BUILD.contains(&key.as_str()) && entry.node.has_text(&reads)
        })
    };
    env.iter()
        .filter(|(name, value)| !value.is_empty() && (switches.contains(name) || is_read(name)))
        .map(|(name, _)| name.to_owned())
        .collect()
}
