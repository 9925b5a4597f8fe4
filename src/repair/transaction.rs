//! Replaces several files together, or none of them.
//!
//! A file is replaced and never written to, because conda and uv link installed files to their
//! caches.

use std::fs::Permissions;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tempfile::{Builder, TempPath};

pub const TEMPORARY_PREFIX: &str = ".xbuild-repair-";

/// A set of files to replace. If it is dropped before `commit` succeeds, all is taken back.
#[derive(Default)]
pub struct Transaction {
    /// Each new file, with its destination.
    staged: Vec<(TempPath, PathBuf)>,
    /// Each file that has been put in place, with a backup of the one that was there.
    placed: Vec<(PathBuf, Option<TempPath>)>,
    created_dirs: Vec<PathBuf>,
}

impl Transaction {
    /// Writes the new file beside its destination, and returns where.
    pub fn stage(
        &mut self,
        path: &Path,
        mut content: impl Read,
        permissions: Permissions,
    ) -> io::Result<PathBuf> {
        let directory = path.parent().unwrap_or(path);
        let missing: Vec<_> = directory
            .ancestors()
            .take_while(|dir| !dir.exists())
            .collect();
        for dir in missing.into_iter().rev() {
            fs_err::create_dir(dir)?;
            self.created_dirs.push(dir.to_owned());
        }
        let mut file = Builder::new()
            .prefix(TEMPORARY_PREFIX)
            .tempfile_in(directory)?;
        io::copy(&mut content, &mut file)?;
        file.as_file().set_permissions(permissions)?;
        let staged = file.path().to_owned();
        self.staged.push((file.into_temp_path(), path.to_owned()));
        Ok(staged)
    }

    /// Moves the staged files into place, in the order that they were staged.
    pub fn commit(mut self) -> io::Result<()> {
        for (staged, path) in std::mem::take(&mut self.staged) {
            let backup = back_up(&path)?;
            fs_err::rename(&staged, &path)?;
            self.placed.push((path, backup));
        }
        self.placed.clear();
        self.created_dirs.clear();
        Ok(())
    }
}

/// Keeps the file at `path` under a temporary name beside it. `None` if there is no such file.
fn back_up(path: &Path) -> io::Result<Option<TempPath>> {
    if path.symlink_metadata().is_err() {
        return Ok(None);
    }
    let directory = path.parent().unwrap_or(path);
    let backup = Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .make_in(directory, |backup| link_or_copy(path, backup))?;
    Ok(Some(backup.into_temp_path()))
}

/// Makes a hard link, or a copy on a file system that has none.
fn link_or_copy(path: &Path, backup: &Path) -> io::Result<()> {
    match fs_err::hard_link(path, backup) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            fs_err::copy(path, backup)?;
            Ok(())
        }
        linked => linked,
    }
}

impl Drop for Transaction {
    /// Errors are ignored here, since the one that caused the rollback is being reported.
    fn drop(&mut self) {
        for (path, backup) in self.placed.drain(..).rev() {
            let _ = match backup {
                Some(backup) => std::fs::rename(&backup, &path),
                None => std::fs::remove_file(&path),
            };
        }
        self.staged.clear();
        for dir in self.created_dirs.iter().rev() {
            let _ = std::fs::remove_dir(dir);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_failure_halfway_leaves_the_tree_as_it_was() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("old"), "before").unwrap();
        std::fs::create_dir(dir.path().join("blocked")).unwrap();
        let mut transaction = Transaction::default();
        for name in ["new/dir/file", "old", "blocked", "later"] {
            transaction
                .stage(
                    &dir.path().join(name),
                    &b"after"[..],
                    Permissions::from_mode(0o644),
                )
                .unwrap();
        }
        assert!(transaction.commit().is_err());
        let names = walkdir::WalkDir::new(dir.path())
            .min_depth(1)
            .sort_by_file_name()
            .into_iter();
        assert_eq!(
            names
                .map(|entry| entry.unwrap().file_name().to_owned())
                .collect::<Vec<_>>(),
            ["blocked", "old"]
        );
        assert_eq!(std::fs::read(dir.path().join("old")).unwrap(), b"before");
    }
}
