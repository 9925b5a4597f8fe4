//! The directory of one wheel's intermediate files, which one run at a time may use.

use std::collections::HashSet;
use std::fs::TryLockError;
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::outputs;
use crate::sys::atomic;
use crate::sys::cache::FORMAT_VERSION;

const LOCK_FILE: &str = "lock";
/// Holds the `FORMAT_VERSION` of everything else in the directory.
const FORMAT_FILE: &str = "format";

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

    /// Where the digests of the files that this build reads are kept between runs.
    pub fn fingerprints_file(&self) -> PathBuf {
        self.path.join("fingerprints")
    }

    /// Deletes the files under `dir` that are neither in `keep` nor below a directory in it. A
    /// header that an earlier manifest generated could otherwise still be included.
    pub fn sweep(&self, dir: &Path, keep: &HashSet<&Path>) -> Result<()> {
        fs_err::create_dir_all(dir)?;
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
