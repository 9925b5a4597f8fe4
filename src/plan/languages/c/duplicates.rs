//! Headers that gcc may have passed over, and left out of its list, because it took them for one that it had read.
//!
//! Under `#pragma once` it tells files apart by content and modification time, and by content alone once precompiled.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::scanner::Directives;
use crate::plan::FileQueries;
use crate::sys::paths::normalize;

pub struct SkippedDuplicate {
    pub path: PathBuf,
    pub included_by: PathBuf,
    /// Only precompiled headers would make gcc pass it over.
    pub has_own_time: bool,
}

/// The files that those in `read` name in an `#include`, that were not read, and that equal a `#pragma once` header.
pub fn skipped_duplicates(
    read: &[(PathBuf, Arc<Directives>)],
    search: &[PathBuf],
    files: &dyn FileQueries,
) -> Vec<SkippedDuplicate> {
    let mut once_by_size = HashMap::<_, Vec<_>>::new();
    for (path, _) in read
        .iter()
        .filter(|(_, directives)| directives.is_read_once)
    {
        if let Ok(found) = path.metadata() {
            once_by_size
                .entry(found.len())
                .or_default()
                .push((path, found.mtime()));
        }
    }
    if once_by_size.is_empty() {
        return Vec::new();
    }
    let was_read: HashSet<_> = read.iter().map(|(path, _)| path.as_os_str()).collect();
    let as_duplicate = |path: PathBuf| {
        let found =
            (!was_read.contains(normalize(&path).as_os_str())).then(|| path.metadata().ok())??;
        let same_size = once_by_size.get(&found.len())?;
        let digest = files.digest(&path).ok()?;
        let equal = same_size
            .iter()
            .filter(|(other, _)| files.digest(other).is_ok_and(|it| it == digest));
        let has_own_time = equal
            .map(|(_, time)| *time != found.mtime())
            .reduce(|all, this| all && this)?;
        Some((path, has_own_time))
    };

    let names = read
        .iter()
        .flat_map(|(_, directives)| directives.includes.iter().cloned());
    let mut on_the_path = HashMap::<_, Vec<_>>::new();
    for (name, paths) in files.find_all(names.collect(), search) {
        on_the_path.insert(name, paths.into_iter().filter_map(as_duplicate).collect());
    }
    let mut duplicates = Vec::new();
    for (file, directives) in read {
        let dir = file.parent().unwrap_or(Path::new("/"));
        for name in &directives.includes {
            let found = as_duplicate(dir.join(name))
                .into_iter()
                .chain(on_the_path.get(&**name).cloned().unwrap_or_default());
            duplicates.extend(found.map(|(path, has_own_time)| SkippedDuplicate {
                path,
                included_by: file.clone(),
                has_own_time,
            }));
        }
    }
    duplicates
}
