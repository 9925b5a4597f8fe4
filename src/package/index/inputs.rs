//! Finds and reads the wheels and sdists that a site is to list.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::iter::{IntoParallelRefIterator, ParallelIterator};
use walkdir::{DirEntry, WalkDir};

use super::distribution::{DistributionFile, is_distribution};
use super::variants;
use crate::package::tree::DirectorySet;
use crate::sys::error::{failure, usage};

/// The wheels and sdists under `inputs`, each once, in the order of their versions.
pub fn read_distributions(inputs: &[PathBuf], site: &Path) -> Result<Vec<DistributionFile>> {
    let paths = find_distributions(inputs, site)?;
    if paths.is_empty() {
        let inputs: Vec<_> = inputs.iter().map(|input| input.to_string_lossy()).collect();
        return Err(usage(
            format!("there are no wheels in {}", inputs.join(" or ")),
            "build some with `xbuild wheel`",
        ));
    }

    let mut files = paths
        .par_iter()
        .map(|path| DistributionFile::read(path))
        .collect::<Result<Vec<_>>>()?;
    files.sort_by(|a, b| (&a.version, &a.file_name).cmp(&(&b.version, &b.file_name)));
    files.dedup_by(|a, b| a.file_name == b.file_name && a.digest == b.digest);

    for (file, next) in files.iter().zip(&files[1..]) {
        if file.file_name == next.file_name {
            return Err(failure(
                format!(
                    "{} and {} have one name but differ",
                    file.path.display(),
                    next.path.display()
                ),
                "remove one, or give the newer one a --build-number",
            ));
        }
    }
    Ok(files)
}

/// Walks `inputs`, but enters neither hidden directories nor `site` unless they are inputs too.
/// An index of variants is never entered.
fn find_distributions(inputs: &[PathBuf], site: &Path) -> Result<Vec<PathBuf>> {
    let site = DirectorySet::new(&[site.to_owned()]);
    let is_visited = |entry: &DirEntry| {
        let is_wanted = entry.depth() == 0 || !(entry.is_hidden() || site.contains(entry.path()));
        is_wanted && !variants::is_index(entry.path())
    };

    let mut paths = Vec::new();
    for input in inputs {
        if !input.exists() {
            return Err(usage(
                format!("there is no {}", input.display()),
                "give the directory that holds the wheels",
            ));
        }
        let walk = WalkDir::new(input).follow_links(true).sort_by_file_name();
        for entry in walk.into_iter().filter_entry(is_visited) {
            let entry = entry?;
            if entry.file_type().is_file() && is_distribution(entry.path()) {
                paths.push(entry.into_path());
            }
        }
    }
    Ok(paths)
}
