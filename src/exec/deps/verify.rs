//! Compares the discovered dependencies of an earlier result with the disk.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, Ordering};

use super::collect::digest_of_times;
use super::search::{self, Listing};
use super::{DepsTracker, DiscoveredDeps};
use crate::exec::cache_key::first_difference;
use crate::exec::graph::StepNode;
use crate::plan::Roots;
use crate::sys::digest::Digest;
use crate::sys::memo::Memo;
use crate::sys::observe::Unobserved;
use crate::sys::paths::{normalize, relative};

/// Checks discovered dependencies. Most steps read the same headers, so it looks at each file and
/// directory once and remembers the answer. It therefore serves only steps whose dependencies were
/// all done before it was made.
pub struct DepsChecker<'a> {
    tracker: &'a DepsTracker<'a>,
    /// `None` for a file that cannot be read.
    digests: Memo<OsString, Option<Digest>>,
    listings: Memo<OsString, Listing>,
    /// Counts the lists of files that have been checked, for `staggered_start`.
    checks_begun: AtomicU8,
}

impl<'a> DepsChecker<'a> {
    pub(super) fn new(tracker: &'a DepsTracker<'a>) -> Self {
        Self {
            tracker,
            digests: Memo::default(),
            listings: Memo::default(),
            checks_begun: AtomicU8::new(0),
        }
    }

    /// The first of `deps` that is different for this step now, in words, or `None` if none is.
    pub fn first_change(&self, deps: &DiscoveredDeps, node: &StepNode) -> Option<String> {
        let roots = node.roots;
        let observed_change = || match deps.observed.as_ref()? {
            Ok(paths) => paths.first_change(roots, self.tracker.fingerprints),
            Err(Unobserved(why)) => Some(format!("it cannot be observed: {why}")),
        };
        let paths: Vec<_> = deps
            .files
            .iter()
            .map(|(file, _)| roots.resolve(file))
            .collect();
        self.changed_file(deps, &paths, roots)
            .or_else(observed_change)
            .or_else(|| moved_root(deps, roots))
            .or_else(|| different_outside_file(deps, roots))
            .or_else(|| self.changed_date(deps))
            .or_else(|| changed_times(deps, node))
            .or_else(|| self.changed_search(deps, &paths, node))
    }

    /// One digest of what the files of `deps` hold now, in the build that has these roots.
    pub fn hash_current_files(&self, deps: &DiscoveredDeps, roots: &Roots) -> Digest {
        let observed = deps
            .observed
            .iter()
            .flatten()
            .flat_map(|it| it.files_read());
        let files = deps
            .files
            .iter()
            .map(|(file, _)| file.as_str())
            .chain(observed);
        let digests: Vec<_> = files
            .map(|file| self.digest(&roots.resolve(file)?))
            .collect();
        Digest::of_value(&digests)
    }

    /// `paths` has the place of each of `deps.files` in this build, or `None` if it lacks the root.
    fn changed_file(
        &self,
        deps: &DiscoveredDeps,
        paths: &[Option<PathBuf>],
        roots: &Roots,
    ) -> Option<String> {
        let current = |index: usize| self.digest(paths[index].as_ref()?);
        let differs = |index: usize| current(index) != Some(deps.files[index].1);

        let start = self.staggered_start(paths.len());
        if !(start..paths.len()).chain(0..start).any(differs) {
            return None;
        }

        // The reason must not depend on where the search started.
        let first = (0..paths.len()).find(|&index| differs(index))?;
        let how = if current(first).is_some() {
            "changed"
        } else {
            "is gone"
        };
        Some(format!(
            "{} {how}",
            roots.spell_portable(&deps.files[first].0)
        ))
    }

    /// Where to begin in a list of `length` files: at 0, 1/2, 1/4, 3/4 and so on in turn. Threads
    /// that all began at the same header would keep pace, and each would look at every file.
    fn staggered_start(&self, length: usize) -> usize {
        let turn = self.checks_begun.fetch_add(1, Ordering::Relaxed);
        length * usize::from(turn.reverse_bits()) / 256
    }

    fn changed_date(&self, deps: &DiscoveredDeps) -> Option<String> {
        let has_changed = deps.source_date_epoch? != self.tracker.source_date_epoch;
        has_changed.then(|| "SOURCE_DATE_EPOCH changed".to_owned())
    }

    /// Call this only once the files at `paths` are known to exist.
    fn changed_search(
        &self,
        deps: &DiscoveredDeps,
        paths: &[Option<PathBuf>],
        node: &StepNode,
    ) -> Option<String> {
        let hits = search::hits(deps, node, paths.iter().flatten(), |dir| self.listing(dir));
        let current = search::summarize(&hits, node.roots);
        if current == deps.search_hits {
            return None;
        }
        Some(match first_difference(&deps.search_hits, &current) {
            Some(dir) => {
                let dir = node.roots.spell_portable(dir.name);
                format!("a file that it looks for came or went in {dir}")
            }
            None => "the order of its search directories changed".to_owned(),
        })
    }

    fn digest(&self, path: &Path) -> Option<Digest> {
        self.digests.get(path.as_os_str(), || {
            self.tracker.fingerprints.digest(path).ok()
        })
    }

    fn listing(&self, dir: &Path) -> Listing {
        self.listings
            .get(dir.as_os_str(), || self.tracker.listings.of(dir))
    }
}

fn changed_times(deps: &DiscoveredDeps, node: &StepNode) -> Option<String> {
    let has_changed = deps.file_times? != digest_of_times(deps, node);
    has_changed.then(|| "it uses the modification time of a file, and one changed".to_owned())
}

fn moved_root(deps: &DiscoveredDeps, roots: &Roots) -> Option<String> {
    let mut embedded = deps.embedded_roots.iter();
    let (_, path) = embedded.find(|(name, path)| roots.get(name) != Some(path))?;
    Some(format!(
        "its output names {}, which this build does not use",
        path.display()
    ))
}

/// Guards a result from another checkout. If a command in `/a/project` reported `/a/shared.h`, it
/// may have asked for `../shared.h`. In `/b/project` it would then read `/b/shared.h`, so the
/// result does not serve there if that file exists.
fn different_outside_file(deps: &DiscoveredDeps, roots: &Roots) -> Option<String> {
    let earlier_project_dir = deps.project_dir.as_ref()?;
    let files = deps.files.iter().map(|(file, _)| Path::new(file));
    for file in files.filter(|file| file.is_absolute()) {
        let from_here = normalize(&roots.source.join(relative(earlier_project_dir, file)));
        if from_here != file && from_here.exists() {
            return Some(format!(
                "{} is not the file that it read",
                from_here.display()
            ));
        }
    }
    None
}
