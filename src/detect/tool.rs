//! A program that a build step runs.

use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::{LooseVersion, Origin};
use crate::sys::env::Env;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    /// Absolute.
    pub path: PathBuf,
    /// Arguments that always come first, as `cc` does in `zig cc`.
    pub args: Vec<String>,
    /// Variables that it must be run with.
    pub env: Vec<(String, String)>,
    pub version: LooseVersion,
    /// Every file whose content decides what it outputs.
    pub files: Vec<PathBuf>,
    /// Where a generator's own importable files are, if it must be told.
    pub include_dirs: Vec<PathBuf>,
    pub origin: Origin,
}

impl Tool {
    /// A program that is all in one file.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self {
            files: vec![path.clone()],
            path,
            ..Self::default()
        }
    }

    /// The start of its command line.
    pub fn argv(&self) -> Vec<String> {
        std::iter::once(self.path.to_string_lossy().into_owned())
            .chain(self.args.iter().cloned())
            .collect()
    }

    pub fn command(&self, env: &Env) -> Command {
        let mut command = env.command(&self.path);
        command.args(&self.args).envs(self.env.iter().cloned());
        command
    }
}
