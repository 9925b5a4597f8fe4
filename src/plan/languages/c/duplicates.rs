//! Finds headers that gcc may have skipped, and left out of its depfile, because it took them for
//! one that it had read.
//!
//! Under `#pragma once`, gcc tells files apart by content and modification time. Once a header is
//! precompiled, it goes by content alone.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::scanner::Directives;
use crate::plan::FileQueries;
use crate::sys::paths::normalize;

/// A file that an `#include` names, that was not read, and that equals a `#pragma once` header.
pub struct SkippedDuplicate {
    pub path: PathBuf,
    pub included_by: PathBuf,
    /// Whether its time differs from each equal header's, so that gcc would have skipped it only
    /// because of precompiled headers.
    pub differs_in_mtime: bool,
}

/// The duplicates of one compile, which `read` these files and had the include path `search`.
pub fn skipped_duplicates(
    read: &[(PathBuf, Arc<Directives>)],
    search: &[PathBuf],
    files: &dyn FileQueries,
) -> Vec<SkippedDuplicate> {
    let Some(headers) = PragmaOnceHeaders::among(read, files) else {
        return Vec::new();
    };

    // Many files include the same names, so the include path is searched once for them all.
    let names = read.iter().flat_map(|(_, it)| it.includes.iter().cloned());
    let mut on_include_path = HashMap::<String, Vec<Duplicate>>::new();
    for (name, paths) in files.find_all(names.collect(), search) {
        let duplicates = paths.into_iter().filter_map(|it| headers.duplicate_at(it));
        on_include_path.insert(name, duplicates.collect());
    }

    let mut skipped = Vec::new();
    for (file, directives) in read {
        let dir = file.parent().unwrap_or(Path::new("/"));
        for name in &directives.includes {
            let beside_file = headers.duplicate_at(dir.join(name));
            let elsewhere = on_include_path.get(name).into_iter().flatten();
            for duplicate in beside_file.iter().chain(elsewhere) {
                skipped.push(SkippedDuplicate {
                    path: duplicate.path.clone(),
                    included_by: file.clone(),
                    differs_in_mtime: duplicate.differs_in_mtime,
                });
            }
        }
    }
    skipped
}

/// A [`SkippedDuplicate`], whichever file includes it.
struct Duplicate {
    path: PathBuf,
    differs_in_mtime: bool,
}

/// The `#pragma once` headers that a compile read.
struct PragmaOnceHeaders<'a> {
    /// The path and modification time of each header, by its size.
    by_size: HashMap<u64, Vec<(&'a Path, i64)>>,
    /// Every file that the compile read, with that pragma or without.
    all_read: HashSet<&'a OsStr>,
    files: &'a dyn FileQueries,
}

impl<'a> PragmaOnceHeaders<'a> {
    /// The headers with that pragma among the files in `read`, or `None` if there are none.
    fn among(read: &'a [(PathBuf, Arc<Directives>)], files: &'a dyn FileQueries) -> Option<Self> {
        let mut by_size = HashMap::<_, Vec<_>>::new();
        for (path, directives) in read {
            if directives.has_pragma_once
                && let Ok(metadata) = path.metadata()
            {
                let same_size = by_size.entry(metadata.len()).or_default();
                same_size.push((path.as_path(), metadata.mtime()));
            }
        }
        if by_size.is_empty() {
            return None;
        }
        Some(Self {
            by_size,
            all_read: read.iter().map(|(path, _)| path.as_os_str()).collect(),
            files,
        })
    }

    /// The file at `path`, if it was not read and has the content of one of the headers.
    fn duplicate_at(&self, path: PathBuf) -> Option<Duplicate> {
        if self.all_read.contains(normalize(&path).as_os_str()) {
            return None;
        }
        let metadata = path.metadata().ok()?;
        let same_size = self.by_size.get(&metadata.len())?;
        let digest = self.files.digest(&path).ok()?;

        let mtimes_of_equal: Vec<i64> = same_size
            .iter()
            .filter(|(header, _)| self.files.digest(header).is_ok_and(|it| it == digest))
            .map(|(_, mtime)| *mtime)
            .collect();
        if mtimes_of_equal.is_empty() {
            return None;
        }
        Some(Duplicate {
            path,
            differs_in_mtime: !mtimes_of_equal.contains(&metadata.mtime()),
        })
    }
}
