//! Keeps CMake's build tree as configuring left it, for as long as configuring would give the same.
//!
//! Nothing that was built is ever kept: ninja and make go by times and by what a project declares.
//! Each run builds everything, and `xbuild cc` makes that cheap.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

use crate::exec::{Observation, Observer, remove};
use crate::plan::cmake_job::CmakeJob;
use crate::sys::digest::Digest;
use crate::sys::fingerprints::Signature;
use crate::sys::sealed;

/// The record's name in the job's `work_dir`.
const RECORD_FILE: &str = "configured";
/// What the idle build that follows configuring leaves, and every later build changes.
const NINJA_LOGS: [&str; 2] = [".ninja_log", ".ninja_deps"];

/// The record of a build tree that has just been configured.
#[derive(Serialize, Deserialize)]
pub struct ConfiguredTree {
    /// The digest of the job and the environment.
    settings: Digest,
    /// What configuring touched outside the tree.
    pub observation: Observation,
    /// The warnings that configuring printed, to show again.
    pub printed: String,
    entries: BTreeMap<PathBuf, TreeEntry>,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum TreeEntry {
    Dir,
    /// A file or a link.
    File(Signature),
}

impl ConfiguredTree {
    /// Records the tree as it is now.
    pub fn save(
        job: &CmakeJob,
        observer: &Observer,
        observation: &Observation,
        printed: &str,
    ) -> Result<()> {
        for log in NINJA_LOGS {
            remove(&job.build_tree().join(log))?;
        }
        let record = Self {
            settings: settings(job, observer),
            observation: observation.clone(),
            printed: printed.to_owned(),
            entries: entries(&job.build_tree())?,
        };
        // Only a name that is not UTF-8 or a full disk fails this, and the next run then configures.
        let _ = sealed::write(&job.work_dir.join(RECORD_FILE), &record);
        Ok(())
    }

    /// Takes the tree back to how configuring left it. If a new configure might give anything else,
    /// it removes the tree instead and returns `None`.
    pub fn restore(job: &CmakeJob, observer: &Observer) -> Result<Option<Self>> {
        let path = job.work_dir.join(RECORD_FILE);
        let record = sealed::read::<Self>(&path).filter(|record| {
            record.settings == settings(job, observer) && observer.still_holds(&record.observation)
        });
        if let Some(record) = record
            && record.remove_what_was_built(&job.build_tree())?
        {
            return Ok(Some(record));
        }
        remove(&path)?;
        remove(&job.build_tree())?;
        Ok(None)
    }

    /// Returns false if the build has changed or removed something that configuring made.
    fn remove_what_was_built(&self, tree: &Path) -> Result<bool> {
        let now = entries(tree).unwrap_or_default();
        if self
            .entries
            .iter()
            .any(|(path, entry)| now.get(path) != Some(entry))
        {
            return Ok(false);
        }
        for path in now.keys().filter(|path| !self.entries.contains_key(*path)) {
            remove(path)?;
        }
        Ok(true)
    }
}

fn settings(job: &CmakeJob, observer: &Observer) -> Digest {
    let variables: Vec<_> = observer.env.significant().collect();
    Digest::of_value(&(env!("CARGO_PKG_VERSION"), job, variables))
}

fn entries(tree: &Path) -> Result<BTreeMap<PathBuf, TreeEntry>> {
    let mut entries = BTreeMap::new();
    for entry in WalkDir::new(tree) {
        let entry = entry?;
        let kind = if entry.file_type().is_dir() {
            TreeEntry::Dir
        } else {
            TreeEntry::File(Signature::from(&fs_err::symlink_metadata(entry.path())?))
        };
        entries.insert(entry.into_path(), kind);
    }
    Ok(entries)
}

/// The files and symbolic links below a directory, in a fixed order.
pub fn files_below(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(dir).sort_by_file_name().into_iter().flatten();
    entries
        .filter(|entry| !entry.file_type().is_dir())
        .map(DirEntry::into_path)
}
