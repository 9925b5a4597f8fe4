//! Headers that gcc may have passed over, and left out of its list, because it took them for one that it had read.
//!
//! Under `#pragma once` it tells files apart by content and modification time, and by content alone once precompiled.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::lookups::{Hidden, Listings, Names};
use crate::sys::fingerprints::Fingerprints;
use crate::sys::paths::normalize;

pub struct UnreadCopy {
    pub path: PathBuf,
    pub included_by: PathBuf,
    /// Only precompiled headers would make gcc pass it over.
    pub has_own_time: bool,
}

/// The files that those in `read` name in an `#include`, that were not read, and that equal a `#pragma once` header.
pub fn unread_copies(
    read: &[(PathBuf, Arc<Hidden>)],
    search: &[PathBuf],
    listings: &Listings,
    fingerprints: &Fingerprints,
) -> Vec<UnreadCopy> {
    let mut once_by_size = HashMap::<_, Vec<_>>::new();
    for (path, _) in read.iter().filter(|(_, hidden)| hidden.is_read_once) {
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
    let as_copy = |path: PathBuf| {
        let found =
            (!was_read.contains(normalize(&path).as_os_str())).then(|| path.metadata().ok())??;
        let same_size = once_by_size.get(&found.len())?;
        let digest = fingerprints.digest(&path).ok()?;
        let equal = same_size
            .iter()
            .filter(|(other, _)| fingerprints.digest(other).is_ok_and(|it| it == digest));
        let has_own_time = equal
            .map(|(_, time)| *time != found.mtime())
            .reduce(|all, this| all && this)?;
        Some((path, has_own_time))
    };

    let names = Names::new(
        read.iter()
            .flat_map(|(_, hidden)| hidden.includes.iter().cloned())
            .collect(),
    );
    let mut on_the_path = HashMap::<_, Vec<_>>::new();
    for dir in search {
        for name in names.found_in(dir, &Default::default(), |dir| listings.of(dir)) {
            on_the_path
                .entry(name)
                .or_default()
                .extend(as_copy(dir.join(name)));
        }
    }
    let mut copies = Vec::new();
    for (file, hidden) in read {
        let dir = file.parent().unwrap_or(Path::new("/"));
        for name in &hidden.includes {
            let found = as_copy(dir.join(name))
                .into_iter()
                .chain(on_the_path.get(&**name).cloned().unwrap_or_default());
            copies.extend(found.map(|(path, has_own_time)| UnreadCopy {
                path,
                included_by: file.clone(),
                has_own_time,
            }));
        }
    }
    copies
}
