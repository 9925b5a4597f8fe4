//! The directory of one wheel's intermediate files, which one run at a time may use.

use std::collections::HashSet;
use std::fs::TryLockError;
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::{db, outputs, side_outputs};
use crate::plan::{Graph, JOBS_DIR};
use crate::sys::atomic;
use crate::sys::cache::FORMAT_VERSION;

const LOCK_FILE: &str = "lock";
/// Holds the `FORMAT_VERSION` of everything else in the directory.
const FORMAT_FILE: &str = "format";
const FINGERPRINTS_FILE: &str = "fingerprints";

/// A build directory that is locked until this value is dropped.
pub struct BuildDir {
    path: PathBuf,
    lock: fs_err::File,
}

impl BuildDir {
    /// Locks the directory, and empties it if `from_scratch` is set or its format is not ours.
    /// `before_waiting` is called if another run holds the lock.
    pub fn open(path: &Path, from_scratch: bool, before_waiting: impl FnOnce()) -> Result<Self> {
        fs_err::create_dir_all(path)?;
        let lock = fs_err::OpenOptions::new()
            .append(true)
            .create(true)
            .open(path.join(LOCK_FILE))?;
        if let Err(TryLockError::WouldBlock) = lock.file().try_lock() {
            before_waiting();
            lock.file().lock()?;
        }

        let dir = Self {
            path: path.to_owned(),
            lock,
        };
        if from_scratch || !dir.has_our_format() {
            dir.reset()?;
        }
        Ok(dir)
    }

    /// Whether `path` is the build directory of some variant.
    pub(super) fn is_at(path: &Path) -> bool {
        [LOCK_FILE, FORMAT_FILE]
            .iter()
            .all(|name| path.join(name).is_file())
    }

    /// Whether `path` is among what xbuild keeps for itself in the build directory `dir`. That changes
    /// with every run, and a search of the whole project comes across it.
    pub(super) fn is_among_records(path: &Path, dir: &Path) -> bool {
        let names = [
            LOCK_FILE,
            FORMAT_FILE,
            FINGERPRINTS_FILE,
            db::RECORDS_DIR,
            JOBS_DIR,
        ];
        path.strip_prefix(dir)
            .is_ok_and(|below| names.iter().any(|name| below.starts_with(name)))
    }

    /// Where the digests of the files that this build reads are kept between runs.
    pub fn fingerprints_file(&self) -> PathBuf {
        self.path.join(FINGERPRINTS_FILE)
    }

    /// Deletes what an earlier plan made and `graph` does not, which a compiler could otherwise
    /// still find. The files of `swept_dirs` go unless a step wrote them or they are among `texts`.
    pub fn remove_leftovers<'p>(
        &self,
        graph: &Graph,
        texts: impl Iterator<Item = &'p Path>,
        swept_dirs: &[&Path],
    ) -> Result<()> {
        let side_outputs = side_outputs::of_graph(graph);
        let outputs = graph.steps.iter().flat_map(|step| step.all_outputs());
        let mut expected: HashSet<_> = outputs.chain(&side_outputs).map(PathBuf::as_path).collect();
        for text in texts {
            expected.insert(text);
        }
        side_outputs::remove_orphans(graph, &expected)?;
        swept_dirs
            .iter()
            .try_for_each(|dir| self.sweep(dir, &expected))
    }

    /// Deletes the files under `dir` that are neither in `keep` nor below a directory in it.
    fn sweep(&self, dir: &Path, keep: &HashSet<&Path>) -> Result<()> {
        fs_err::create_dir_all(dir)?;
        // A command may have made it a link to the user's files.
        if !fs_err::canonicalize(dir)?.starts_with(fs_err::canonicalize(&self.path)?) {
            return Ok(());
        }
        let entries = WalkDir::new(dir).into_iter();
        for entry in entries.filter_entry(|entry| !keep.contains(entry.path())) {
            let entry = entry?;
            if !entry.file_type().is_dir() {
                fs_err::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    /// The descriptor of the lock. A process that inherits it keeps the directory locked.
    pub(super) fn lock_descriptor(&self) -> RawFd {
        self.lock.as_raw_fd()
    }

    fn has_our_format(&self) -> bool {
        let format = std::fs::read_to_string(self.path.join(FORMAT_FILE));
        format.is_ok_and(|format| format == FORMAT_VERSION.to_string())
    }

    fn reset(&self) -> Result<()> {
        for entry in fs_err::read_dir(&self.path)? {
            let entry = entry?;
            if entry.file_name() != LOCK_FILE {
                outputs::remove(&entry.path())?;
            }
        }
        atomic::write(&self.path.join(".gitignore"), "*\n")?;
        atomic::write(&self.path.join(FORMAT_FILE), FORMAT_VERSION.to_string())?;
        Ok(())
    }
}
