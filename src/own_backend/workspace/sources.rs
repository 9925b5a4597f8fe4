//! Which of a checkout's files are the project's sources, as git sees it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ignore::WalkBuilder;

use crate::sys::env::Env;
use crate::sys::error::usage;
use crate::sys::git::Checkout;

/// The most files and directories that are copied, without those that git ignores.
const MAX_ENTRIES: usize = 500_000;

#[derive(Clone, Copy, PartialEq)]
pub enum GitStatus {
    /// It is in the index, or is a directory with something that is.
    Tracked,
    Untracked,
    /// A `.gitignore` matches it, whether or not there is a repository.
    Ignored,
}

pub struct Sources {
    tracked: HashSet<PathBuf>,
    not_ignored: HashSet<PathBuf>,
}

impl Sources {
    /// Lists what is below `starts`, without entering the directories that `is_skipped`. The first of
    /// them is the checkout.
    pub fn list(
        starts: &[&Path],
        is_skipped: impl Fn(&Path) -> bool + Clone + Send + Sync + 'static,
        env: &Env,
    ) -> Result<Self> {
        let mut not_ignored = HashSet::new();
        for start in starts {
            let is_skipped = is_skipped.clone();
            let mut walk = WalkBuilder::new(start);
            walk.standard_filters(false)
                .git_ignore(true)
                .git_exclude(true)
                .require_git(false);
            walk.filter_entry(move |entry| {
                !entry.path().ends_with(".git") && !is_skipped(entry.path())
            });
            for entry in walk.build().flatten() {
                not_ignored.insert(entry.into_path());
                if not_ignored.len() > MAX_ENTRIES {
                    return Err(usage(
                        format!(
                            "{} holds more than {MAX_ENTRIES} files, and its backend works in a copy",
                            start.display()
                        ),
                        "list the directories of data in .gitignore, and they are linked and not copied",
                    ));
                }
            }
        }
        Ok(Self {
            tracked: tracked_in(starts[0], env),
            not_ignored,
        })
    }

    pub fn status(&self, path: &Path) -> GitStatus {
        if self.tracked.contains(path) {
            GitStatus::Tracked
        } else if self.not_ignored.contains(path) {
            GitStatus::Untracked
        } else {
            GitStatus::Ignored
        }
    }
}

/// A repository that git cannot read is the backend's to complain of, if that asks.
fn tracked_in(checkout: &Path, env: &Env) -> HashSet<PathBuf> {
    let repository = Checkout::at(checkout, env).filter(|_| checkout.join(".git").exists());
    let files = repository
        .and_then(|it| it.tracked_files().ok())
        .unwrap_or_default();
    let with_dirs = files.iter().flat_map(|file| file.ancestors());
    with_dirs
        .map(|below| checkout.iter().chain(below).collect())
        .collect()
}
