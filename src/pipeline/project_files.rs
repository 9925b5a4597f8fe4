//! A project's files and git history, as its manifest sees them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use walkdir::{DirEntry, WalkDir};

use super::program_output::program_output;
use super::watch::InputLog;
use crate::manifest::{FileKind, GitDescription, GitTags, Invocation, ProjectFiles};
use crate::sys::env::Env;
use crate::sys::error::Problem;
use crate::sys::git::History;
use crate::sys::glob::{self, Glob, Wildcards};
use crate::sys::memo::Memo;
use crate::sys::text::read_text;

/// The project as it is on disk. git and other programs are asked each question at most once.
pub struct DiskFiles {
    root: PathBuf,
    env: Env,
    skipped: Vec<PathBuf>,
    hash: OnceLock<Option<String>>,
    tags: OnceLock<Option<GitTags>>,
    descriptions: Memo<Vec<String>, Arc<OnceLock<GitDescription>>>,
    outputs: Memo<Invocation, Result<String, Problem>>,
    log: InputLog,
}

impl DiskFiles {
    /// Globs match nothing under `skipped`, the build and output directories, unless such a
    /// directory holds the whole project.
    pub fn new(root: &Path, env: &Env, mut skipped: Vec<PathBuf>) -> Self {
        skipped.push(root.join(super::configure::BUILD_DIR));
        skipped.retain(|dir| !root.starts_with(dir));
        Self {
            root: root.to_owned(),
            env: env.clone(),
            skipped,
            hash: OnceLock::new(),
            tags: OnceLock::new(),
            descriptions: Memo::default(),
            outputs: Memo::default(),
            log: InputLog::default(),
        }
    }

    pub(super) fn noting_reads_in(mut self, log: &InputLog) -> Self {
        self.log = log.clone();
        self
    }

    fn history(&self) -> Result<Option<History<'_>>> {
        self.log.used_git(&self.root, &self.env);
        History::of(&self.root, &self.env)
    }
}

/// The value in `cell`, which `read` fills at first, so that every wheel of a run sees the same.
fn once<T: Clone>(cell: &OnceLock<T>, read: impl FnOnce() -> Result<T>) -> Result<T> {
    if let Some(value) = cell.get() {
        return Ok(value.clone());
    }
    let value = read()?;
    Ok(cell.get_or_init(|| value).clone())
}

/// Tells from a glob which parts of a tree cannot hold a match, so that they are not walked.
struct Pruner {
    /// A glob for each component before the first `**`.
    leading: Vec<Glob>,
    max_depth: usize,
    /// Some component starts with a dot, so a match may lie in a hidden directory below `**`.
    names_hidden: bool,
}

impl Pruner {
    fn new(pattern: &Glob) -> Result<Self> {
        let components: Vec<&str> = pattern.as_str().split('/').collect();
        let leading = components.iter().take_while(|it| **it != "**");
        let leading: Vec<_> = leading.map(|it| Glob::new(it)).collect::<Result<_, _>>()?;
        let is_recursive = leading.len() < components.len();
        Ok(Self {
            max_depth: if is_recursive {
                usize::MAX
            } else {
                leading.len()
            },
            leading,
            names_hidden: components.iter().any(|it| it.starts_with('.')),
        })
    }

    fn may_lead_to_match(&self, entry: &DirEntry) -> bool {
        if entry.depth() == 0 {
            return true;
        }
        let name = entry.file_name().to_string_lossy();
        match self.leading.get(entry.depth() - 1) {
            Some(component) => glob::matches(component, &*name, Wildcards::SkipHidden),
            None => self.names_hidden || !name.starts_with('.'),
        }
    }
}

impl ProjectFiles for DiskFiles {
    fn read_text(&self, path: &Path) -> Result<String> {
        self.log.read(path);
        read_text(path)
    }

    fn read_bytes(&self, path: &Path) -> Result<Vec<u8>> {
        self.log.read(path);
        Ok(fs_err::read(path)?)
    }

    fn kind(&self, path: &Path) -> Option<FileKind> {
        self.log.looked_for(path);
        if path.metadata().ok()?.is_dir() {
            Some(FileKind::Directory)
        } else {
            Some(FileKind::File)
        }
    }

    fn glob(&self, base: &Path, pattern: &Glob) -> Result<Vec<PathBuf>> {
        self.log.looked_for(base);
        if !base.is_dir() || self.skipped.iter().any(|dir| base.starts_with(dir)) {
            return Ok(Vec::new());
        }
        walk(base, pattern, &self.skipped, &self.log)
    }

    fn glob_outputs(&self, base: &Path, pattern: &Glob) -> Result<Vec<PathBuf>> {
        if !base.is_dir() {
            return Ok(Vec::new());
        }
        walk(base, pattern, &[], &InputLog::default())
    }

    fn git_tags(&self) -> Result<Option<GitTags>> {
        once(&self.tags, || match self.git_hash()? {
            Some(_) => self.history()?.map(|history| history.tags()).transpose(),
            None => Ok(None),
        })
    }

    fn git_description(&self, tags: &[String]) -> Result<GitDescription> {
        once(&self.descriptions.get(tags, Arc::default), || {
            let history = self.history()?.context("the git repository is gone")?;
            history.describe(tags)
        })
    }

    fn git_hash(&self) -> Result<Option<String>> {
        once(&self.hash, || {
            self.history()?.map_or(Ok(None), |history| history.hash())
        })
    }

    fn output_of(&self, invocation: &Invocation) -> Result<String> {
        let run = || program_output(invocation, &self.root, &self.env, &self.log);
        let output = self.outputs.get(invocation, || {
            run().map_err(|error| Problem::summarizing(&error))
        });
        Ok(output?)
    }
}

/// The files under the directory `base`, and outside `skipped`, that match `pattern`.
fn walk(base: &Path, pattern: &Glob, skipped: &[PathBuf], log: &InputLog) -> Result<Vec<PathBuf>> {
    let pruner = Pruner::new(pattern)?;
    let is_skipped = |entry: &DirEntry| skipped.iter().any(|dir| dir == entry.path());
    let entries = WalkDir::new(base)
        .follow_links(true)
        .max_depth(pruner.max_depth)
        .into_iter()
        .filter_entry(|entry| pruner.may_lead_to_match(entry) && !is_skipped(entry));

    let mut found = Vec::new();
    for entry in entries {
        let path = match entry {
            Ok(entry) if entry.file_type().is_dir() => {
                if entry.depth() < pruner.max_depth {
                    log.globbed(entry.path(), base, pattern);
                }
                continue;
            }
            Ok(entry) => entry.into_path(),
            // What a link to an ancestor leads to is being listed already.
            Err(error) if error.loop_ancestor().is_some() => continue,
            Err(error) => match error.path() {
                // A broken link is listed, and reported by whatever reads it.
                Some(link) if link.is_symlink() && !link.exists() => link.to_owned(),
                _ => return Err(error.into()),
            },
        };
        if glob::matches(pattern, path.strip_prefix(base)?, Wildcards::SkipHidden) {
            found.push(path);
        }
    }
    Ok(found)
}
