//! The members of a wheel that are named like modules, but that ctypes or cffi opens.
//!
//! A wheel records them in `xbuild.json`, so that `xbuild check` and `--test` agree with its build.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::package::Wheel;
use crate::plan::{Artifact, Role};

/// The extensions that have `ctypes = true`, by their paths in the wheel.
#[derive(Default, Deserialize)]
pub struct CtypesModules {
    #[serde(default, rename = "ctypes")]
    members: BTreeSet<String>,
}

impl CtypesModules {
    pub fn of_artifacts(artifacts: &[Artifact]) -> Self {
        let is_for_ctypes = |it: &&Artifact| match it.role {
            Role::Linked { is_for_ctypes, .. } => is_for_ctypes,
            _ => false,
        };
        let members = artifacts.iter().filter(is_for_ctypes);
        Self {
            members: members.map(|it| it.to.clone()).collect(),
        }
    }

    /// Those that `wheel` records. Another tool's wheel has none.
    pub fn of_wheel(wheel: &Wheel) -> Result<Self> {
        match wheel.members.get(&wheel.dist_info("xbuild.json")) {
            Some(member) => serde_json::from_str(&member.read_text()?)
                .with_context(|| format!("{} is malformed", member.path)),
            None => Ok(Self::default()),
        }
    }

    /// Adds them to `record`, the content of `xbuild.json`.
    pub fn add_to(&self, record: &mut Value) {
        if !self.members.is_empty() {
            record["ctypes"] = json!(self.members);
        }
    }

    pub fn contains(&self, member: &str) -> bool {
        self.members.contains(member)
    }
}
