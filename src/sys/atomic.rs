//! Files that appear whole or not at all.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fs_err::{File, OpenOptions};

/// Written as `.<name>.partial` and renamed by `commit`. The fixed name means that the next run takes over
/// what a killed one left, and the lock on it makes concurrent writers take turns.
pub struct AtomicFile {
    file: File,
    destination: PathBuf,
    committed: bool,
}

impl AtomicFile {
    pub fn create(destination: &Path) -> io::Result<Self> {
        let mut name = OsString::from(".");
        name.push(destination.file_name().unwrap_or_default());
        name.push(".partial");
        let partial = destination.with_file_name(name);
        if let Some(parent) = destination.parent() {
            fs_err::create_dir_all(parent)?;
        }
        loop {
            let file = OpenOptions::new()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(&partial)?;
            file.file().lock()?;
            // The writer that we waited for has renamed or removed the file that we opened.
            let opened = file.metadata()?;
            if std::fs::metadata(&partial).is_ok_and(|current| current.ino() == opened.ino()) {
                // ext4 writes out a truncated file as it is closed, even one that was empty.
                if opened.len() > 0 {
                    file.set_len(0)?;
                }
                return Ok(Self {
                    file,
                    destination: destination.to_owned(),
                    committed: false,
                });
            }
        }
    }

    pub fn file(&mut self) -> &mut File {
        &mut self.file
    }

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

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let mut pending = AtomicFile::create(path)?;
    pending.file().write_all(bytes.as_ref())?;
    pending.commit()
}

/// Leaves a file that already holds `bytes` alone, so that tools which go by time see no change.
pub fn write_if_changed(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    match std::fs::read(path) {
        Ok(current) if current == bytes.as_ref() => Ok(()),
        _ => write(path, bytes),
    }
}
