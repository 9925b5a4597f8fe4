//! The dependencies of an observed step: what must be at each path for its result to hold.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::irrelevant::is_listed;
use crate::plan::Roots;
use crate::sys::digest::Digest;
use crate::sys::fingerprints::Fingerprints;
use crate::sys::observe::{Entry, FileState, list_dir};
use crate::sys::paths::{normalize, relative};

/// From this many paths on, checking them in parallel pays.
const PATHS_PER_THREAD: usize = 256;

/// What must be at a path for a result to hold.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Expected {
    /// The target of a symbolic link, as portable text.
    link: Option<String>,
    entry: ExpectedEntry,
}

/// A digest is `None` if the step did not depend on it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum ExpectedEntry {
    Absent,
    Dir {
        listing: Option<Digest>,
    },
    File {
        executable: bool,
        content: Option<Digest>,
    },
    Special,
}

/// The paths that a result rests on.
#[derive(Clone, Serialize, Deserialize)]
pub struct ObservedPaths {
    /// By portable path. A file that the step read and then changed is listed in both states, so
    /// that the step runs again on what it wrote.
    pub(super) paths: Vec<(String, Expected)>,
    /// The files among them that the step wrote outside the build directory, with what it left there.
    pub written_outside: Vec<(String, Digest)>,
    /// The project's directory at the time.
    pub(super) project_dir: PathBuf,
    /// The directory in whose hidden entries a user's tools and settings lie.
    pub(super) home: Option<PathBuf>,
}

impl Expected {
    pub(super) fn new(
        state: &FileState,
        content: impl FnOnce() -> Option<Digest>,
        listing: impl FnOnce() -> Option<Digest>,
        roots: &Roots,
    ) -> Self {
        Self {
            link: state
                .link
                .as_ref()
                .map(|it| roots.portable_text(&it.to_string_lossy())),
            entry: match state.entry {
                Entry::Absent => ExpectedEntry::Absent,
                Entry::Dir => ExpectedEntry::Dir { listing: listing() },
                Entry::File { executable, .. } => ExpectedEntry::File {
                    executable,
                    content: content(),
                },
                Entry::Special => ExpectedEntry::Special,
            },
        }
    }

    /// How what is at `path` now differs, in words that follow its name.
    fn difference(
        &self,
        path: &Path,
        roots: &Roots,
        fingerprints: &Fingerprints,
    ) -> Option<&'static str> {
        use ExpectedEntry::{Absent, Dir, File};
        let content = || {
            matches!(
                self.entry,
                File {
                    content: Some(_),
                    ..
                }
            )
            .then(|| content_of(path, fingerprints))
        };
        let listing = || {
            matches!(self.entry, Dir { listing: Some(_) })
                .then(|| digest_of_listing(path, &list_dir(path), roots))
        };
        let now = Self::new(&FileState::of(path), content, listing, roots);
        Some(match (self.entry, now.entry) {
            _ if now == *self => return None,
            (Absent, _) => "is new",
            (_, Absent) => "is gone",
            _ if now.link != self.link => "leads elsewhere",
            (Dir { .. }, Dir { .. }) => "has other entries",
            (
                File {
                    content: before, ..
                },
                File { content, .. },
            ) if before == content => "has other permissions",
            _ => "changed",
        })
    }
}

/// A file that cannot be read was of no more use to the step.
pub(super) fn content_of(path: &Path, fingerprints: &Fingerprints) -> Digest {
    fingerprints
        .digest(path)
        .unwrap_or_else(|error| Digest::of_value(&error.kind()))
}

pub(super) fn digest_of_listing(dir: &Path, entries: &[(OsString, bool)], roots: &Roots) -> Digest {
    let counted = entries
        .iter()
        .filter(|(name, _)| is_listed(&dir.join(name), roots));
    Digest::of_value(&Vec::from_iter(counted))
}

impl ObservedPaths {
    /// The first path that is not as the result needs it, in words.
    pub fn first_change(&self, roots: &Roots, fingerprints: &Fingerprints) -> Option<String> {
        let paths = self.paths.par_iter().with_min_len(PATHS_PER_THREAD);
        paths.find_map_first(|(portable, expected)| {
            let Some(path) = roots.resolve(portable).map(|it| normalize(&it)) else {
                // Nothing can be found in a directory that this build does not have.
                return (expected.entry != ExpectedEntry::Absent)
                    .then(|| format!("{portable} is gone"));
            };
            let counterpart = self.counterpart(portable, roots);
            [Some(path), counterpart]
                .into_iter()
                .flatten()
                .find_map(|path| {
                    let how = expected.difference(&path, roots, fingerprints)?;
                    Some(format!("{} {how}", roots.spell(&path)))
                })
        })
    }

    /// In another checkout, the path that stands to the project as `portable` did then.
    ///
    /// A step in `/a/project` that touched `/a/shared.h` may have asked for `../shared.h`, which from
    /// `/b/project` is another file. Both must then be as expected. A path that shares only `/` with
    /// the project, or lies among the user's tools, counts only if its counterpart exists.
    fn counterpart(&self, portable: &str, roots: &Roots) -> Option<PathBuf> {
        let path = Path::new(portable);
        if self.project_dir == roots.source || !path.is_absolute() {
            return None;
        }
        let counterpart = normalize(&roots.source.join(relative(&self.project_dir, path)));
        let in_home = self
            .home
            .as_ref()
            .and_then(|home| path.strip_prefix(home).ok());
        let is_users_tool = in_home.is_some_and(|it| {
            it.as_os_str().as_encoded_bytes().starts_with(b".") && !it.starts_with(".git")
        });
        let is_near = path.iter().nth(1) == self.project_dir.iter().nth(1) && !is_users_tool;
        (counterpart != path && path.parent().is_some() && (is_near || counterpart.exists()))
            .then_some(counterpart)
    }

    /// Every path, as it is in the build that has these roots.
    pub fn all<'a>(&'a self, roots: &'a Roots) -> impl Iterator<Item = PathBuf> + 'a {
        self.paths
            .iter()
            .filter_map(|(path, _)| roots.resolve(path))
    }

    /// The directories whose entries count.
    pub fn dirs_listed(&self) -> impl Iterator<Item = &str> {
        let paths = self.paths.iter();
        paths
            .filter(|(_, it)| matches!(it.entry, ExpectedEntry::Dir { listing: Some(_) }))
            .map(|(path, _)| path.as_str())
    }

    /// The files whose content counts.
    pub fn files_read(&self) -> impl Iterator<Item = &str> {
        let is_read = |it: &&(_, Expected)| {
            matches!(
                it.1.entry,
                ExpectedEntry::File {
                    content: Some(_),
                    ..
                }
            )
        };
        self.paths
            .iter()
            .filter(is_read)
            .map(|(path, _)| path.as_str())
    }
}
