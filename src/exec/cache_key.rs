//! A step's cache key: all that is known to decide its result before it runs.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::graph::StepNode;
use crate::plan::Roots;
use crate::sys::digest::Digest;
use crate::sys::fingerprints::Fingerprints;
use crate::sys::process::shell_line;

/// How many added, and how many removed, words of a command an explanation shows.
const WORDS_SHOWN: usize = 4;

/// What goes into a cache key. The database keeps the parts, so that a change can be explained.
#[derive(Clone, PartialEq, Hash, Serialize, Deserialize)]
pub struct KeyParts {
    command: Vec<String>,
    env: Vec<(String, String)>,
    inherited_env: Vec<(String, Digest)>,
    /// Tools go by file name only, since a tool is the same wherever it is installed.
    tools: Vec<(String, Digest)>,
    /// The declared inputs, by portable path.
    inputs: Vec<(String, Digest)>,
}

impl KeyParts {
    /// The parts for the step's files as they are now.
    pub fn of(node: &StepNode, fingerprints: &Fingerprints) -> Result<Self> {
        let mut tools = Vec::new();
        for path in &node.step.tools {
            let name = path.file_name().unwrap_or_default().display().to_string();
            tools.push((name, fingerprints.digest(path)?));
        }

        let mut inputs = Vec::new();
        for path in &node.step.inputs {
            inputs.push((node.roots.portable(path), fingerprints.digest(path)?));
        }

        let mut env = node.step.env.clone();
        for (name, dirs) in &node.step.search_paths {
            env.retain(|(known, _)| known != name);
            env.push((name.clone(), node.roots.portable_text(dirs)));
        }

        Ok(Self {
            command: node.step.key.clone(),
            env,
            inherited_env: node.step.inherited_env.clone(),
            tools,
            inputs,
        })
    }

    /// The cache key. It includes xbuild's version, so releases do not share results.
    pub fn key(&self) -> Digest {
        Digest::of_value(&(env!("CARGO_PKG_VERSION"), self))
    }

    /// A hash of the tools and their variables, which all that the step runs depends on.
    pub fn toolchain(&self) -> Digest {
        Digest::of_value(&(&self.tools, &self.env, &self.inherited_env))
    }

    /// The first difference from `earlier`, in words, or `None` if there is none.
    pub fn change_since(&self, earlier: &Self, roots: &Roots) -> Option<String> {
        if self == earlier {
            return None;
        }
        Some(
            if let Some(tool) = first_difference(&earlier.tools, &self.tools) {
                format!("the tool {} changed", tool.name)
            } else if let Some(variable) = first_difference(&earlier.env, &self.env)
                .or_else(|| first_difference(&earlier.inherited_env, &self.inherited_env))
            {
                format!("the variable {} {}", variable.name, variable.how)
            } else if earlier.command != self.command {
                format!(
                    "the command changed: {}",
                    describe_edit(&earlier.command, &self.command)
                )
            } else if let Some(input) = first_difference(&earlier.inputs, &self.inputs) {
                format!("{} {}", roots.spell_portable(input.name), input.how)
            } else {
                "the order of its inputs changed".to_owned()
            },
        )
    }
}

/// An entry in which two lists of named values differ.
pub struct Difference<'a> {
    pub name: &'a str,
    /// "is new", "changed" or "is gone".
    pub how: &'static str,
}

/// The first entry of `after` that is new or changed, or else one of `before` that is gone.
pub fn first_difference<'a, T: PartialEq>(
    before: &'a [(String, T)],
    after: &'a [(String, T)],
) -> Option<Difference<'a>> {
    let mut earlier: HashMap<_, _> = before.iter().map(|(name, value)| (name, value)).collect();
    for (name, value) in after {
        let how = match earlier.get(name) {
            None => "is new",
            Some(known) if *known != value => "changed",
            Some(_) => continue,
        };
        return Some(Difference { name, how });
    }

    for (name, _) in after {
        earlier.remove(name);
    }
    let name = earlier.into_keys().min()?;
    Some(Difference {
        name,
        how: "is gone",
    })
}

/// How one command became another, such as `added -O2; removed -O3`.
fn describe_edit(before: &[String], after: &[String]) -> String {
    let mut edits = Vec::new();
    for (verb, words) in [
        ("added", only_in(after, before)),
        ("removed", only_in(before, after)),
    ] {
        if !words.is_empty() {
            edits.push(format!("{verb} {}", shell_line(words)));
        }
    }
    if edits.is_empty() {
        return "reordered".to_owned();
    }
    edits.join("; ")
}

/// The first few of `words` that `others` lacks.
fn only_in<'a>(words: &'a [String], others: &[String]) -> Vec<&'a String> {
    let others: HashSet<_> = others.iter().collect();
    words
        .iter()
        .filter(|word| !others.contains(word))
        .take(WORDS_SHOWN)
        .collect()
}
