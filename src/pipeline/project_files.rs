//! A project's files and git history, as its manifest sees them.

use std::path::{Path, PathBuf};

use std::sync::OnceLock;

use anyhow::Result;
use walkdir::{DirEntry, WalkDir};

use crate::manifest::{FileKind, GitDescription, ProjectFiles};
use crate::sys::env::Env;
use crate::sys::git::Checkout;
use crate::sys::glob::{self, Glob, Wildcards};
use crate::sys::text::read_text;

pub struct DiskFiles {
    root: PathBuf,
    env: Env,
    skipped: Vec<PathBuf>,
    hash: OnceLock<Option<String>>,
    description: OnceLock<Option<GitDescription>>,
}

impl DiskFiles {
    /// Globs match nothing under `skipped`, the build and output directories, unless one holds the whole project.
    pub fn new(root: &Path, env: &Env, mut skipped: Vec<PathBuf>) -> Self {
        skipped.push(root.join(super::configure::BUILD_DIR));
        skipped.retain(|dir| !root.starts_with(dir));
        Self {
            root: root.to_owned(),
            env: env.clone(),
            skipped,
            hash: OnceLock::new(),
            description: OnceLock::new(),
        }
    }
}

/// Every wheel of one run sees the same answer.
fn once<T: Clone>(cell: &OnceLock<T>, read: impl FnOnce() -> Result<T>) -> Result<T> {
    let value = cell.get().cloned().map_or_else(read, Ok)?;
    Ok(cell.get_or_init(|| value).clone())
}

impl ProjectFiles for DiskFiles {
    fn read_text(&self, path: &Path) -> Result<String> {
        read_text(path)
    }

    fn kind(&self, path: &Path) -> Option<FileKind> {
        Some(if path.metadata().ok()?.is_dir() {
            FileKind::Directory
        } else {
            FileKind::File
        })
    }

    fn glob(&self, base: &Path, pattern: &Glob) -> Result<Vec<PathBuf>> {
        if !base.is_dir() || self.skipped.iter().any(|dir| base.starts_with(dir)) {
            return Ok(Vec::new());
        }
        let parts: Vec<&str> = pattern.as_str().split('/').collect();
        let leading = parts
            .iter()
            .take_while(|part| **part != "**")
            .map(|part| Glob::new(part));
        let leading = leading.collect::<Result<Vec<_>, _>>()?;
        let depth = if leading.len() == parts.len() {
            parts.len()
        } else {
            usize::MAX
        };
        let names_hidden = parts.iter().any(|part| part.starts_with('.'));
        let may_lead_to_a_match = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let fits = match entry.depth().checked_sub(1).map(|index| leading.get(index)) {
                None => true,
                Some(Some(part)) => glob::matches(part, &*name, Wildcards::SkipHidden),
                Some(None) => names_hidden || !name.starts_with('.'),
            };
            fits && !self.skipped.iter().any(|dir| dir == entry.path())
        };
        let matches = |path: &Path| {
            path.strip_prefix(base)
                .is_ok_and(|it| glob::matches(pattern, it, Wildcards::SkipHidden))
        };
        let mut found = Vec::new();
        for entry in WalkDir::new(base)
            .follow_links(true)
            .max_depth(depth)
            .into_iter()
            .filter_entry(may_lead_to_a_match)
        {
            match entry {
                Ok(entry) if !entry.file_type().is_dir() && matches(entry.path()) => {
                    found.push(entry.into_path())
                }
                Ok(_) => {}
                // What a link to an ancestor leads to is being listed already.
                Err(error) if error.loop_ancestor().is_some() => {}
                // A broken link is reported by whatever reads it.
                Err(error) => match error
                    .path()
                    .filter(|path| path.is_symlink() && !path.exists())
                {
                    Some(link) => found.extend(matches(link).then(|| link.to_owned())),
                    None => return Err(error.into()),
                },
            }
        }
        Ok(found)
    }

    fn git_description(&self) -> Result<Option<GitDescription>> {
        once(&self.description, || {
            let checkout = Checkout::at(&self.root, &self.env);
            match checkout.zip(self.git_hash()?) {
                Some((checkout, hash)) => checkout.describe(hash).map(Some),
                None => Ok(None),
            }
        })
    }

    fn git_hash(&self) -> Result<Option<String>> {
        once(&self.hash, || {
            Checkout::at(&self.root, &self.env).map_or(Ok(None), |checkout| checkout.hash())
        })
    }
}
