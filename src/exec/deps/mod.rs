//! Discovered dependencies: what a step turned out to depend on when it ran.
//!
//! After a command, `collect` makes a [`DiscoveredDeps`] from the files that the command `reported`
//! (most often in a `depfile`), from what the step's scanner adds, and from a `search` of its
//! directories. For an observed step, `observer` lists the `observed` paths instead, without the
//! `irrelevant` ones, and with the originals of those that were `copied`. Before a result is used
//! again, `verify` compares all of that with the disk.

mod collect;
mod copied;
mod depfile;
mod irrelevant;
mod last_reads;
mod observed;
mod observer;
mod reported;
mod search;
mod verify;

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use collect::CollectedDeps;
pub use copied::CopiedFiles;
pub use depfile::prerequisites;
pub use last_reads::{LastReads, files_in_depfile};
pub use observed::ObservedPaths;
pub use observer::{Observation, Observer};
pub use reported::locate;
pub use search::{DirListings, Listing, NameSet};
pub use verify::DepsChecker;

use crate::sys::digest::Digest;
use crate::sys::fingerprints::Fingerprints;
use crate::sys::observe::Unobserved;

/// What must be unchanged, besides the cache key, for a step's result to be used again.
/// Each `String` that stands for a file or a directory is a portable path.
#[derive(Default, Serialize, Deserialize)]
pub struct DiscoveredDeps {
    /// The files that the command read, apart from the step's declared inputs.
    pub files: Vec<(String, Digest)>,
    /// The names that the command looked up in its search directories.
    names: NameSet,
    /// The directories of the project's files that the command read. It searches those first.
    implicit_search_dirs: Vec<String>,
    /// Each searched directory that has any of `names`, in order, with a digest of which it has.
    search_hits: Vec<(String, Digest)>,
    /// The value of `SOURCE_DATE_EPOCH`, if the result depends on it.
    source_date_epoch: Option<u64>,
    /// A digest of when the inputs and `files` were modified, if the result depends on that.
    file_times: Option<Digest>,
    /// The project's directory at the time, if the command reports only absolute paths. Such a
    /// report does not tell which files outside the project were reached from within it.
    project_dir: Option<PathBuf>,
    /// For a step that is observed, all that it touched. The fields above are empty unless it also
    /// reports what it read.
    pub observed: Option<Result<ObservedPaths, Unobserved>>,
    /// The roots whose real path is written in an output. The result suits only builds that have
    /// these roots in the same place.
    pub embedded_roots: Vec<(String, PathBuf)>,
}

impl DiscoveredDeps {
    /// As in [`ObservedPaths`]. It is empty for a step that was not observed.
    pub fn written_outside(&self) -> &[(String, Digest)] {
        match &self.observed {
            Some(Ok(paths)) => &paths.written_outside,
            _ => &[],
        }
    }
}

/// Collects and checks discovered dependencies for one run. Every answer is of the disk as it is
/// at that moment: its caches are keyed by what the kernel says of each file and directory.
pub struct DepsTracker<'a> {
    fingerprints: &'a Fingerprints,
    listings: Arc<DirListings>,
    source_date_epoch: u64,
}

impl<'a> DepsTracker<'a> {
    pub fn new(fingerprints: &'a Fingerprints, source_date_epoch: u64) -> Self {
        Self {
            fingerprints,
            listings: Arc::default(),
            source_date_epoch,
        }
    }

    /// A tracker that only answers a scanner's questions, for a command that is no step.
    pub fn with_listings(fingerprints: &'a Fingerprints, listings: Arc<DirListings>) -> Self {
        Self {
            listings,
            ..Self::new(fingerprints, 0)
        }
    }

    /// A checker for one batch of steps, of which none depends on another.
    pub fn checker(&self) -> DepsChecker<'_> {
        DepsChecker::new(self)
    }
}
