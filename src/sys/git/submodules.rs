//! Finds the submodules that are not checked out, in a checkout or in an archive of one.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::repository_of;
use crate::sys::paths::normalize;
use crate::sys::text::read_text;

/// The submodules of the repository around `dir`, at any depth, whose directories are empty.
pub fn empty_submodules(dir: &Path) -> Result<Vec<PathBuf>> {
    let has_list = |above: &&Path| above.join(".gitmodules").is_file();
    let top = repository_of(dir).or_else(|| dir.ancestors().find(has_list));
    let mut unread = Vec::from_iter(top.map(Path::to_owned));

    let mut empty = Vec::new();
    while let Some(repository) = unread.pop() {
        for submodule in listed_in(&repository)? {
            // An entry whose directory is gone was left behind when its submodule was removed.
            match submodule.read_dir().map(|mut entries| entries.next()) {
                Ok(None) => empty.push(submodule),
                Ok(Some(_)) if !submodule.is_symlink() => unread.push(submodule),
                _ => {}
            }
        }
    }
    Ok(empty)
}

/// The directories below `repository` that its `.gitmodules` names.
fn listed_in(repository: &Path) -> Result<Vec<PathBuf>> {
    let list = repository.join(".gitmodules");
    if !list.is_file() {
        return Ok(Vec::new());
    }
    Ok(read_text(&list)?
        .lines()
        .filter_map(|line| line.split_once('='))
        .filter(|(key, _)| key.trim() == "path")
        .map(|(_, path)| normalize(&repository.join(path.trim().trim_matches('"'))))
        .filter(|path| path.starts_with(repository) && path != repository)
        .collect())
}
