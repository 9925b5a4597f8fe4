//! Files that appear whole or not at all.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fs_err::{File, OpenOptions};

/// A file that is written as `.<name>.partial` and renamed by `commit`. Dropping it discards it.
///
/// The fixed name lets the next run take over what a killed one left, and the lock on the partial
/// file makes concurrent writers take turns.
pub struct AtomicFile {
    file: File,
    destination: PathBuf,
    committed: bool,
}

impl AtomicFile {
    /// Starts an empty file, creating its directory and waiting for any other writer of it.
    pub fn create(destination: &Path) -> io::Result<Self> {
        if let Some(parent) = destination.parent() {
            fs_err::create_dir_all(parent)?;
        }

        let mut name = OsString::from(".");
        name.push(destination.file_name().unwrap_or_default());
        name.push(".partial");
        Ok(Self {
            file: open_locked_and_empty(&destination.with_file_name(name))?,
            destination: destination.to_owned(),
            committed: false,
        })
    }

    pub fn file(&mut self) -> &mut File {
        &mut self.file
    }

    /// Moves the file to its destination.
    pub fn commit(mut self) -> io::Result<()> {
        fs_err::rename(self.file.path(), &self.destination)?;
        self.committed = true;
        Ok(())
    }
}

impl Drop for AtomicFile {
    fn drop(&mut self) {
        if !self.committed {
            let _ = std::fs::remove_file(self.file.path());
        }
    }
}

fn open_locked_and_empty(path: &Path) -> io::Result<File> {
    loop {
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)?;
        file.file().lock()?;

        // The writer that held the lock may have renamed or removed the file that was opened.
        let opened = file.metadata()?;
        if !std::fs::metadata(path).is_ok_and(|current| current.ino() == opened.ino()) {
            continue;
        }

        // ext4 writes out a truncated file as it is closed, even one that was empty.
        if opened.len() > 0 {
            file.set_len(0)?;
        }
        return Ok(file);
    }
}

/// Writes `bytes` to `path` through an [`AtomicFile`].
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let mut pending = AtomicFile::create(path)?;
    pending.file().write_all(bytes.as_ref())?;
    pending.commit()
}

/// Like [`write()`], but leaves a file that already holds `bytes` alone, so that tools which go by
/// modification time see no change.
pub fn write_if_changed(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    match std::fs::read(path) {
        Ok(current) if current == bytes.as_ref() => Ok(()),
        _ => write(path, bytes),
    }
}
