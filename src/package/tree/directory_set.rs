//! A set of directories that no link or other spelling of a path can hide.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Directories known by their device and inode numbers.
pub struct DirectorySet(Vec<(u64, u64)>);

impl DirectorySet {
    /// The set of those among `directories` that exist.
    pub fn new(directories: &[PathBuf]) -> Self {
        let ids = directories.iter().filter_map(|path| device_and_inode(path));
        Self(ids.collect())
    }

    pub fn contains(&self, directory: &Path) -> bool {
        device_and_inode(directory).is_some_and(|id| self.0.contains(&id))
    }
}

fn device_and_inode(path: &Path) -> Option<(u64, u64)> {
    let metadata = std::fs::metadata(path).ok()?;
    Some((metadata.dev(), metadata.ino()))
}
