//! Stores a file once that several fetched directories have. torch's wheels for two Pythons differ in
//! a few megabytes of their gigabyte.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::sys::digest::Digest;

/// Replaces each file below `dir` that one of `others` has at the same path by a hard link to that.
pub(super) fn share_equal_files(dir: &Path, others: &[PathBuf]) -> Result<()> {
    let entries = WalkDir::new(dir).into_iter().flatten();
    let files = Vec::from_iter(
        entries
            .filter(|it| it.file_type().is_file())
            .map(|it| it.into_path()),
    );
    files.par_iter().try_for_each(|file| {
        let below = file.strip_prefix(dir)?;
        let Some(equal) = others
            .iter()
            .map(|it| it.join(below))
            .find(|it| is_equal(it, file))
        else {
            return Ok(());
        };
        // A file system without hard links keeps the copy.
        let link = PathBuf::from(format!("{}.link", file.display()));
        if std::fs::hard_link(equal, &link).is_ok() {
            fs_err::rename(link, file)?;
        }
        Ok(())
    })
}

fn is_equal(one: &Path, other: &Path) -> bool {
    let shape = |path: &Path| path.metadata().ok().map(|it| (it.len(), it.permissions()));
    shape(one) == shape(other)
        && Digest::of_file(one).is_ok_and(|it| Digest::of_file(other).ok() == Some(it))
}
