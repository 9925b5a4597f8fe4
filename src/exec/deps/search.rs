//! Which of the names that a command looked up exist in which of its search directories.
//!
//! A result depends on these hits, and not on the search path itself. So a new header that hides
//! another causes a rebuild, while a directory that holds nothing that the source asks for, such as
//! another Python's headers, does not.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::DiscoveredDeps;
use crate::exec::graph::StepNode;
use crate::plan::Roots;
use crate::sys::digest::Digest;
use crate::sys::fingerprints::Signature;
use crate::sys::memo::Memo;

/// Says which names a directory has.
#[derive(Clone)]
pub enum Listing {
    Entries(Arc<HashSet<OsString>>),
    /// The directory has not been read, and is asked for each name.
    Unread(PathBuf),
}

impl Listing {
    fn contains(&self, name: &OsStr) -> bool {
        match self {
            Self::Entries(names) => names.contains(name),
            Self::Unread(dir) => dir.join(name).symlink_metadata().is_ok(),
        }
    }
}

/// Lists directories, and reads one again only if it has changed.
#[derive(Default)]
pub struct DirListings {
    known: Memo<Signature, Listing>,
    /// If set, no directory outside these is read.
    scope: Option<Vec<PathBuf>>,
}

impl DirListings {
    pub fn only_below(dirs: Vec<PathBuf>) -> Self {
        Self {
            scope: Some(dirs),
            ..Self::default()
        }
    }

    /// The entries of `dir`. A directory that cannot be read has none.
    pub fn of(&self, dir: &Path) -> Listing {
        if let Some(scope) = &self.scope
            && !scope.iter().any(|top| dir.starts_with(top))
        {
            return Listing::Unread(dir.to_owned());
        }
        let now = SystemTime::now();
        let Ok(signature) = Signature::of(dir) else {
            return Listing::Entries(Arc::default());
        };
        // A directory that changed within this tick of the clock could change again unnoticed.
        if signature.is_reliable_at(now) {
            self.known.get(&signature, || read_listing(dir))
        } else {
            read_listing(dir)
        }
    }
}

fn read_listing(dir: &Path) -> Listing {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    Listing::Entries(Arc::new(entries.map(|entry| entry.file_name()).collect()))
}

/// Names such as `sys/types.h`. They are grouped by their first component, so that one listing of a
/// directory rules most of them out.
#[derive(Default, Serialize, Deserialize)]
pub struct NameSet(Vec<(String, Vec<String>)>);

impl NameSet {
    pub fn new(names: BTreeSet<String>) -> Self {
        let mut groups = BTreeMap::<String, Vec<String>>::new();
        for name in names {
            let first = name.split('/').next().unwrap_or_default().to_owned();
            groups.entry(first).or_default().push(name);
        }
        Self(groups.into_iter().collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|it| &it.1).map(String::as_str)
    }

    /// How many different first components the names have.
    pub fn group_count(&self) -> usize {
        self.0.len()
    }

    /// The names that exist below `dir`. `known_to_exist` spares listing most subdirectories.
    pub fn found_in<'a>(
        &'a self,
        dir: &Path,
        known_to_exist: &HashSet<&OsStr>,
        list: impl Fn(&Path) -> Listing,
    ) -> Vec<&'a str> {
        let top = list(dir);
        let may_exist =
            |first: &str| ["..", ".", ""].contains(&first) || top.contains(OsStr::new(first));
        let groups = self.0.iter().filter(|(first, _)| may_exist(first));

        let prefix = dir.join("");
        let mut subdirs = HashMap::default();
        // This loop runs for each header of each step, so it keeps one buffer for the path.
        let mut path = OsString::new();
        let mut found = Vec::new();
        for name in groups.flat_map(|(_, names)| names) {
            if let Some((parent, file)) = name.rsplit_once('/') {
                path.clear();
                path.extend([prefix.as_os_str(), name.as_ref()]);
                if !known_to_exist.contains(&*path) {
                    let listing = subdirs
                        .entry(parent)
                        .or_insert_with(|| list(&dir.join(parent)));
                    if !listing.contains(OsStr::new(file)) {
                        continue;
                    }
                }
            }
            found.push(name.as_str());
        }
        found
    }
}

/// A search directory, and the looked-up names that exist in it.
pub struct SearchHit<'a> {
    pub dir: PathBuf,
    pub names: Vec<&'a str>,
}

/// Looks for the names of `deps` in each directory that the step searches, in order, and leaves out
/// the directories that have none.
pub fn hits<'d, 'p>(
    deps: &'d DiscoveredDeps,
    node: &StepNode,
    known_to_exist: impl Iterator<Item = &'p PathBuf>,
    list: impl Fn(&Path) -> Listing,
) -> Vec<SearchHit<'d>> {
    let known_to_exist = known_to_exist.map(|path| path.as_os_str()).collect();
    let implicit = deps
        .implicit_search_dirs
        .iter()
        .filter_map(|dir| node.roots.resolve(dir));

    let mut hits = Vec::new();
    for dir in implicit.chain(node.step.search.iter().cloned()) {
        let names = deps.names.found_in(&dir, &known_to_exist, &list);
        if !names.is_empty() {
            hits.push(SearchHit { dir, names });
        }
    }
    hits
}

/// The hits as they are stored: each directory's portable path, with a digest of its names.
pub fn summarize(hits: &[SearchHit], roots: &Roots) -> Vec<(String, Digest)> {
    hits.iter()
        .map(|hit| (roots.portable(&hit.dir), Digest::of(hit.names.join("\0"))))
        .collect()
}
