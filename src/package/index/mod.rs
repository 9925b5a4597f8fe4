//! A static package index for each local version label, in the formats of PEP 503, 658 and 691.
//!
//! Offered every variant together, an installer takes the label that sorts last. Hence an index for each.

mod distribution;
mod pages;

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::iter::{IntoParallelRefIterator, ParallelIterator};
use serde::Serialize;
use walkdir::{DirEntry, WalkDir};

use super::tree::OwnDirs;
use crate::sys::atomic::{self, AtomicFile};
use crate::sys::digest::Digest;
use crate::sys::error::{failure, usage};
use distribution::{Distribution, is_distribution};

/// Files by label, then by normalised project name, in the order of their versions.
type Catalogue<'a> = BTreeMap<String, BTreeMap<String, Vec<&'a Distribution>>>;

#[derive(Debug, Serialize)]
pub struct Site {
    pub indexes: Vec<Index>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Index {
    pub label: String,
    pub path: PathBuf,
    pub files: Vec<String>,
}

/// Copies the wheels and sdists under `inputs` into `site`, and writes pages that list exactly those.
/// `url` is where the site will be served, for the landing page.
pub fn write_site(inputs: &[PathBuf], site: &Path, url: Option<&str>) -> Result<Site> {
    let distributions = read_distributions(inputs, site)?;
    let mut catalogue = Catalogue::new();
    for file in &distributions {
        catalogue
            .entry(file.label())
            .or_default()
            .entry(file.name.normalized())
            .or_default()
            .push(file);
    }
    let pages = pages::render(&catalogue, url)?;

    // Files go first, so that a page never links to one that is not there yet.
    distributions
        .par_iter()
        .try_for_each(|file| publish(file, &site.join(file.path_in_site())))?;
    pages
        .iter()
        .try_for_each(|(path, text)| atomic::write_if_changed(&site.join(path), text))?;
    let current = distributions
        .iter()
        .map(Distribution::path_in_site)
        .chain(pages.into_iter().map(|(path, _)| path));
    let warnings = retire_the_rest(site, &current.collect())?;

    let index = |(label, projects): (String, BTreeMap<_, Vec<&Distribution>>)| Index {
        path: site.join(&label),
        label,
        files: projects
            .values()
            .flatten()
            .map(|file| file.file_name.clone())
            .collect(),
    };
    Ok(Site {
        indexes: catalogue.into_iter().map(index).collect(),
        warnings,
    })
}

fn read_distributions(inputs: &[PathBuf], site: &Path) -> Result<Vec<Distribution>> {
    let site = OwnDirs::new(&[site.to_owned()]);
    let is_input = |entry: &DirEntry| {
        entry.depth() == 0 || !(entry.is_hidden() || site.includes(entry.path()))
    };
    let mut paths = Vec::new();
    for input in inputs {
        if !input.exists() {
            return Err(usage(
                format!("there is no {}", input.display()),
                "give the directory that holds the wheels",
            ));
        }
        for entry in WalkDir::new(input)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_input)
        {
            let entry = entry?;
            paths.extend(
                entry
                    .file_type()
                    .is_file()
                    .then(|| entry.into_path())
                    .filter(|path| is_distribution(path)),
            );
        }
    }
    if paths.is_empty() {
        let inputs: Vec<_> = inputs
            .iter()
            .map(|input| input.display().to_string())
            .collect();
        return Err(usage(
            format!("there are no wheels in {}", inputs.join(" or ")),
            "build some with `xbuild wheel`",
        ));
    }

    let mut files = paths
        .par_iter()
        .map(|path| Distribution::read(path))
        .collect::<Result<Vec<_>>>()?;
    files.sort_by(|a, b| (&a.version, &a.file_name).cmp(&(&b.version, &b.file_name)));
    files.dedup_by(|a, b| (&a.file_name, a.digest) == (&b.file_name, b.digest));
    if let Some([a, b]) = files
        .windows(2)
        .find(|pair| pair[0].file_name == pair[1].file_name)
    {
        let message = format!(
            "{} and {} have one name but differ",
            a.path.display(),
            b.path.display()
        );
        return Err(failure(
            message,
            "remove one, or give the newer one a --build-number",
        ));
    }
    Ok(files)
}

fn publish(file: &Distribution, destination: &Path) -> Result<()> {
    if Digest::of_file(destination).ok() != Some(file.digest) {
        let mut pending = AtomicFile::create(destination)?;
        io::copy(
            &mut fs_err::File::open(&file.path)?.into_parts().0,
            pending.file(),
        )?;
        pending.commit()?;
    }
    if file.is_wheel() {
        atomic::write_if_changed(&destination.with_extension("whl.metadata"), &file.metadata)?;
    }
    Ok(())
}

/// Removes the pages of earlier runs that nothing links to now. A wheel may be the only copy, so it stays.
fn retire_the_rest(site: &Path, current: &HashSet<PathBuf>) -> Result<Vec<String>> {
    let entries = WalkDir::new(site)
        .min_depth(2)
        .max_depth(3)
        .sort_by_file_name()
        .into_iter()
        .flatten();
    let others: Vec<_> = entries
        .filter(|entry| !current.contains(entry.relative_path()))
        .collect();
    for page in others
        .iter()
        .map(DirEntry::path)
        .filter(|path| pages::is_our_html(path))
    {
        fs_err::remove_file(page)?;
        let _ = std::fs::remove_file(page.with_extension("json"));
    }
    let unlisted: Vec<_> = others
        .iter()
        .filter(|entry| entry.depth() == 3 && is_distribution(entry.path()))
        .collect();
    let warning = |first: &&DirEntry| {
        format!(
            "the pages leave out {} of the files in {site}, such as {}; to list them, give {site} as an input too",
            unlisted.len(),
            first.relative_path().display(),
            site = site.display()
        )
    };
    Ok(unlisted.first().map(warning).into_iter().collect())
}
