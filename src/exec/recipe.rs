//! What is known to decide a step's result before it runs. Its digest is the step's cache key.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::edges::Node;
use crate::plan::Roots;
use crate::sys::digest::Digest;
use crate::sys::fingerprints::Fingerprints;
use crate::sys::process::shell_line;

#[derive(Clone, PartialEq, Hash, Serialize, Deserialize)]
pub struct Recipe {
    words: Vec<String>,
    env: Vec<(String, String)>,
    /// By file name only: a tool is the same wherever it is installed.
    tools: Vec<(String, Digest)>,
    inputs: Vec<(String, Digest)>,
}

impl Recipe {
    pub fn of(node: &Node, fingerprints: &Fingerprints) -> Result<Self> {
        let Node { step, graph, .. } = node;
        let digests = |paths: &[PathBuf], name: &dyn Fn(&PathBuf) -> String| -> Result<Vec<_>> {
            paths
                .iter()
                .map(|path| Ok((name(path), fingerprints.digest(path)?)))
                .collect()
        };
        Ok(Self {
            words: step.key.clone(),
            env: step.env.clone(),
            tools: digests(&step.tools, &|path| {
                path.file_name().unwrap_or_default().display().to_string()
            })?,
            inputs: digests(&step.inputs, &|path| graph.roots.portable(path))?,
        })
    }

    pub fn key(&self) -> Digest {
        Digest::of_value(&(env!("CARGO_PKG_VERSION"), self))
    }

    /// The first difference from an earlier recipe, in words.
    pub fn change_since(&self, earlier: &Self, roots: &Roots) -> Option<String> {
        if self == earlier {
            return None;
        }
        let change = first_change(&earlier.tools, &self.tools)
            .map(|(tool, _)| format!("the tool {tool} changed"))
            .or_else(|| {
                first_change(&earlier.env, &self.env)
                    .map(|(name, how)| format!("the variable {name} {how}"))
            })
            .or_else(|| command_change(&earlier.words, &self.words))
            .or_else(|| {
                let (input, how) = first_change(&earlier.inputs, &self.inputs)?;
                Some(format!("{} {how}", roots.spell_portable(input)))
            });
        Some(change.unwrap_or_else(|| "the order of its inputs changed".to_owned()))
    }
}

pub fn first_change<'a, T: PartialEq>(
    before: &'a [(String, T)],
    after: &'a [(String, T)],
) -> Option<(&'a str, &'static str)> {
    let mut earlier: HashMap<_, _> = before.iter().map(|(name, value)| (name, value)).collect();
    let changed = after
        .iter()
        .find_map(|(name, value)| match earlier.get(name) {
            None => Some((name.as_str(), "is new")),
            Some(known) => (*known != value).then_some((name.as_str(), "changed")),
        });
    for (name, _) in after {
        earlier.remove(name);
    }
    changed.or_else(|| Some((earlier.into_keys().min()?.as_str(), "is gone")))
}

fn command_change(before: &[String], after: &[String]) -> Option<String> {
    let only_in = |these: &[String], those: &[String], verb: &str| {
        let those: HashSet<_> = those.iter().collect();
        let words: Vec<_> = these
            .iter()
            .filter(|word| !those.contains(word))
            .take(4)
            .collect();
        (!words.is_empty()).then(|| format!("{verb} {}", shell_line(words)))
    };
    if before == after {
        return None;
    }
    let parts: Vec<_> = [
        only_in(after, before, "added"),
        only_in(before, after, "removed"),
    ]
    .into_iter()
    .flatten()
    .collect();
    Some(format!(
        "the command changed: {}",
        if parts.is_empty() {
            "reordered".to_owned()
        } else {
            parts.join("; ")
        }
    ))
}
