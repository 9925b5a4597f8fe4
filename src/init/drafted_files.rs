//! The project's files as they will be once the draft is written, so that it can be checked before.

use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;

use crate::manifest::{FileKind, GitDescription, GitTags, Invocation, ProjectFiles};
use crate::sys::glob::Glob;

pub(super) struct DraftedFiles<'a> {
    pub root: &'a Path,
    /// The text of each file that does not exist yet, by its path from `root`.
    pub new_files: &'a IndexMap<String, String>,
    pub existing: &'a dyn ProjectFiles,
}

impl DraftedFiles<'_> {
    fn new_text(&self, path: &Path) -> Option<&String> {
        let relative = path.strip_prefix(self.root).ok()?;
        self.new_files.get(relative.to_str()?)
    }
}

impl ProjectFiles for DraftedFiles<'_> {
    fn read_text(&self, path: &Path) -> Result<String> {
        match self.new_text(path) {
            Some(text) => Ok(text.clone()),
            None => self.existing.read_text(path),
        }
    }

    fn read_bytes(&self, path: &Path) -> Result<Vec<u8>> {
        match self.new_text(path) {
            Some(text) => Ok(text.clone().into_bytes()),
            None => self.existing.read_bytes(path),
        }
    }

    fn kind(&self, path: &Path) -> Option<FileKind> {
        match self.new_text(path) {
            Some(_) => Some(FileKind::File),
            None => self.existing.kind(path),
        }
    }

    /// A draft names its new files one by one.
    fn glob(&self, base: &Path, pattern: &Glob) -> Result<Vec<PathBuf>> {
        self.existing.glob(base, pattern)
    }

    fn glob_outputs(&self, base: &Path, pattern: &Glob) -> Result<Vec<PathBuf>> {
        self.existing.glob_outputs(base, pattern)
    }

    fn git_tags(&self) -> Result<Option<GitTags>> {
        self.existing.git_tags()
    }

    fn git_description(&self, tags: &[String]) -> Result<GitDescription> {
        self.existing.git_description(tags)
    }

    fn git_hash(&self) -> Result<Option<String>> {
        self.existing.git_hash()
    }

    fn output_of(&self, invocation: &Invocation) -> Result<String> {
        self.existing.output_of(invocation)
    }
}
