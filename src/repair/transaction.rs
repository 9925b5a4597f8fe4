//! Replacing several files together, or none of them.
//!
//! A file is replaced and never written to, because conda and uv link installed files to their caches.

use std::fs::Permissions;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tempfile::{Builder, TempPath};

pub const TEMPORARY_PREFIX: &str = ".xbuild-repair-";

/// Dropped before `commit` succeeds, it takes back all that it did.
#[derive(Default)]
pub struct Transaction {
    staged: Vec<(TempPath, PathBuf)>,
    /// Each file that has been put in place, with a link to the one that was there.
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

    pub fn commit(mut self) -> io::Result<()> {
        for (staged, path) in std::mem::take(&mut self.staged) {
            let link = || {
                Builder::new()
                    .prefix(TEMPORARY_PREFIX)
                    .make_in(path.parent().unwrap_or(&path), |it| keep(&path, it))
            };
            let old = path.symlink_metadata().is_ok().then(link).transpose()?;
            fs_err::rename(&staged, &path)?;
            self.placed
                .push((path, old.map(|old| old.into_temp_path())));
        }
        self.placed.clear();
        self.created_dirs.clear();
        Ok(())
    }
}

/// Not every file system has hard links.
fn keep(path: &Path, backup: &Path) -> io::Result<()> {
    match fs_err::hard_link(path, backup) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            fs_err::copy(path, backup).map(drop)
        }
        linked => linked,
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        for (path, old) in self.placed.drain(..).rev() {
            let _ = old.map_or_else(
                || std::fs::remove_file(&path),
                |old| std::fs::rename(&old, &path),
            );
        }
        self.staged.clear();
        self.created_dirs
            .iter()
            .rev()
            .for_each(|dir| drop(std::fs::remove_dir(dir)));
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
