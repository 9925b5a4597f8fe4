//! What one run of `setup.py` is asked, and what it answers.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::init::Note;

/// What a variable that is named like a version is set to, in order to see where its text goes.
pub const MARKED_VERSION: &str = "97.98.99";

/// The case that a run is shown. `setup_probe/request.py` explains the fields.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Request {
    pub is_offline: bool,
    pub stays_in_copy: bool,
    pub time_limit: u64,
    pub os: Option<String>,
    pub arch: Option<String>,
    pub python_minor: Option<u32>,
    pub cuda: Option<String>,
    pub variables: BTreeMap<String, String>,
    pub marked_variables: Vec<String>,
    pub marks_outputs: bool,
    pub doubt: Option<Doubt>,
    pub doubted_line: Option<String>,
    pub twinned: Vec<String>,
    pub raised_version: Option<RaisedVersion>,
}

impl Request {
    /// Whether this shows the script all that `other` does in place of the machine, and perhaps more.
    pub fn includes(&self, other: &Self) -> bool {
        fn agrees<T: PartialEq>(own: &Option<T>, other: &Option<T>) -> bool {
            other.is_none() || own == other
        }
        agrees(&self.os, &other.os)
            && agrees(&self.arch, &other.arch)
            && agrees(&self.python_minor, &other.python_minor)
            && agrees(&self.doubt, &other.doubt)
            && self.cuda == other.cuda
            && (other.variables.iter()).all(|(name, value)| self.variables.get(name) == Some(value))
            && (other.marked_variables.iter()).all(|it| self.marked_variables.contains(it))
    }
}

/// A way to falsify what programs and the machine tell the script.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    TrialsFail,
    TrialsPass,
    OtherOutput,
    NothingFound,
    AllFound,
    ImportsFail,
    ImportsPass,
    OtherHost,
    OtherCompiler,
}

#[derive(Clone, Debug, Serialize)]
pub struct RaisedVersion {
    pub old: String,
    pub new: String,
    /// The files that the script reads.
    pub files: Vec<String>,
    /// Which of the places that spell `old` to change.
    pub place: usize,
    /// What makes a final release a pre-release, such as `rc1`. With any, a pre-release becomes final.
    pub stage: &'static str,
}

/// The outcome of a run. One that fails may still tell what the script looks at.
pub struct Run {
    pub reads: Reads,
    pub answer: Result<Answer, Failure>,
}

pub struct Failure {
    /// One line, for a note.
    pub summary: String,
    /// All that the user needs, should this be why `init` fails.
    pub error: anyhow::Error,
}

/// The manifest for one case.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Answer {
    /// An object with `project` and `tool`, which hold `[project]` and `[tool.xbuild]`.
    #[serde(skip)]
    pub tables: Json,
    pub requires: Vec<String>,
    pub new_files: IndexMap<String, String>,
    pub listings: Listings,
    pub notes: Vec<Note>,
    /// Why the project's commands did not reach their end, if they did not.
    pub stopped_build: Option<String>,
}

/// The patterns by which the script lists files. `setup_probe/report.py` explains the fields.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Listings {
    pub used: IndexMap<String, String>,
    pub one_table_each: IndexMap<String, String>,
    pub unfollowed: IndexMap<String, String>,
    pub lists: Vec<(Vec<String>, Vec<String>)>,
}

impl Answer {
    pub fn version(&self) -> &str {
        self.tables["project"]["version"]
            .as_str()
            .unwrap_or_default()
    }

    /// Whether anything is compiled by nvcc or linked with NVIDIA's libraries.
    pub fn has_cuda(&self) -> bool {
        let tool = &self.tables["tool"];
        let is_cuda = |leaf: &Leaf| match leaf.key {
            "sources" | "each" => leaf.text.ends_with(".cu"),
            "language" => leaf.text == "cuda",
            _ => false,
        };
        tool["features"].get("cuda").is_some() || leaves(tool).iter().any(is_cuda)
    }

    /// Whether a build like this one would read `[tool.xbuild.cuda]`.
    pub fn reads_cuda_table(&self) -> bool {
        self.has_cuda() || self.tables["tool"].get("cuda").is_some()
    }
}

/// What the script looked at. `setup_probe/reads.py` explains the fields.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Reads {
    pub os: bool,
    pub arch: bool,
    pub python: bool,
    pub python_minors: Vec<u32>,
    pub cuda: bool,
    pub cuda_version: bool,
    pub variables: BTreeMap<String, VariableRead>,
    pub flag_outputs: Vec<String>,
    pub flag_queries: Vec<String>,
    pub other_queries: Vec<String>,
    pub trials: Vec<String>,
    pub lookups: Vec<String>,
    pub host_facts: Vec<String>,
    pub compiler_names: Vec<String>,
    pub names_alpha_or_beta: bool,
    pub installed_imports: Vec<String>,
    pub missing_imports: Vec<String>,
    pub downloads: bool,
    pub leaves_copy: bool,
    pub files: Vec<String>,
    pub version_places: usize,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct VariableRead {
    pub line: String,
    pub default: Option<String>,
    pub compared: Vec<String>,
    pub ignores_case: bool,
    pub is_searched: bool,
    pub is_matched: bool,
    pub is_number: bool,
    pub is_copied: bool,
}

/// A string in a JSON value.
pub struct Leaf<'a> {
    /// Its JSON pointer.
    pub pointer: String,
    /// The key that it, or its list, stands under.
    pub key: &'a str,
    pub text: &'a str,
}

pub fn leaves(json: &Json) -> Vec<Leaf<'_>> {
    fn add<'a>(json: &'a Json, pointer: String, key: &'a str, found: &mut Vec<Leaf<'a>>) {
        match json {
            Json::String(text) => found.push(Leaf { pointer, key, text }),
            Json::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    add(item, format!("{pointer}/{index}"), key, found);
                }
            }
            Json::Object(fields) => {
                for (key, value) in fields {
                    let escaped = key.replace('~', "~0").replace('/', "~1");
                    add(value, format!("{pointer}/{escaped}"), key, found);
                }
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    add(json, String::new(), "", &mut found);
    found
}

/// Replaces each string of `json` for which `replacement` gives another.
pub fn rewrite_leaves(json: &mut Json, replacement: impl Fn(&Leaf) -> Option<String>) {
    let changes: Vec<_> = leaves(json)
        .into_iter()
        .filter_map(|leaf| Some((replacement(&leaf)?, leaf.pointer)))
        .collect();
    for (text, pointer) in changes {
        if let Some(value) = json.pointer_mut(&pointer) {
            *value = text.into();
        }
    }
}
