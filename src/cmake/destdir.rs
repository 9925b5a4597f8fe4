//! The `DESTDIR` under which CMake runs, so that no install rule can overwrite the user's files.
//!
//! CMake, make and meson put `DESTDIR` in front of every path that they install to. Symbolic links
//! lead back out of it to the directories that may be written, so that install code which knows
//! nothing of `DESTDIR` still finds its files there. Everything else is caught.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::files_below;
use crate::exec::remove;

/// The directory. It is removed on drop, since its links make a loop in the file system.
pub struct Destdir {
    pub path: PathBuf,
}

/// A file that was installed into [`Destdir`] itself.
pub struct CaughtFile {
    pub path: PathBuf,
    /// The absolute path that it was meant to have.
    pub destination: PathBuf,
}

impl Destdir {
    pub fn in_dir(work_dir: &Path) -> Self {
        Self {
            path: work_dir.join(".destdir"),
        }
    }

    /// Empties the directory, and lets through what is installed below `writable`.
    pub fn reset(&self, writable: &[PathBuf]) -> Result<()> {
        remove(&self.path)?;
        fs_err::create_dir_all(&self.path)?;

        let mut dirs = writable.to_vec();
        for dir in writable {
            fs_err::create_dir_all(dir)?;
            dirs.push(fs_err::canonicalize(dir)?);
        }
        // A link inside another would be made in the real directory.
        dirs.sort();
        dirs.dedup_by(|inner, outer| inner.starts_with(outer));

        for dir in dirs {
            let link = self.path.join(dir.strip_prefix("/")?);
            // A project in `/` has no directory to link.
            if let (Some(parent), Some(_)) = (link.parent(), dir.parent()) {
                fs_err::create_dir_all(parent)?;
                fs_err::os::unix::fs::symlink(&dir, &link)?;
            }
        }
        Ok(())
    }

    /// The files that were not let through.
    pub fn caught(&self) -> Vec<CaughtFile> {
        let caught = |path: PathBuf| {
            let destination = Path::new("/").join(path.strip_prefix(&self.path).ok()?);
            let is_own_link = path.read_link().is_ok_and(|target| target == destination);
            (!is_own_link).then_some(CaughtFile { path, destination })
        };
        files_below(&self.path).filter_map(caught).collect()
    }
}

impl Drop for Destdir {
    fn drop(&mut self) {
        // The next run removes whatever is left.
        let _ = remove(&self.path);
    }
}
