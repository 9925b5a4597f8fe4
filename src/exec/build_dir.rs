//! The directory of one variant's intermediate files, held by one run at a time.

use std::collections::HashSet;
use std::fs::TryLockError;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use crate::sys::atomic;
use crate::sys::cache::FORMAT_VERSION;

const LOCK: &str = "lock";

pub struct BuildDir {
    path: PathBuf,
    pub(super) lock: fs_err::File,
}

impl BuildDir {
    /// Locks the directory, and empties it if its format is another or `from_scratch` is set.
    pub fn open(path: &Path, from_scratch: bool, before_waiting: impl FnOnce()) -> Result<Self> {
        fs_err::create_dir_all(path)?;
        let lock = fs_err::OpenOptions::new()
            .append(true)
            .create(true)
            .open(path.join(LOCK))?;
        if let Err(TryLockError::WouldBlock) = lock.file().try_lock() {
            before_waiting();
            lock.file().lock()?;
        }
        let (stamp, format) = (path.join("format"), FORMAT_VERSION.to_string());
        if from_scratch || std::fs::read_to_string(&stamp).ok().as_ref() != Some(&format) {
            for entry in fs_err::read_dir(path)? {
                let entry = entry?;
                if entry.file_name() != LOCK {
                    super::products::remove(&entry.path())?;
                }
            }
            atomic::write(&path.join(".gitignore"), "*\n")?;
            atomic::write(&stamp, format)?;
        }
        Ok(Self {
            path: path.to_owned(),
            lock,
        })
    }

    pub fn fingerprints_file(&self) -> PathBuf {
        self.path.join("fingerprints")
    }

    /// Deletes what is under `dir` and not in `keep`. A header left by an earlier manifest could still be included.
    pub fn sweep(&self, dir: &Path, keep: &HashSet<&Path>) -> Result<()> {
        fs_err::create_dir_all(dir)?;
        for entry in WalkDir::new(dir)
            .into_iter()
            .filter_entry(|entry| !keep.contains(entry.path()))
        {
            let entry = entry?;
            if !entry.file_type().is_dir() {
                fs_err::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}
