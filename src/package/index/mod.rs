//! A static site with a package index for each local version label, in the formats of PEP 503, 658
//! and 691.
//!
//! Offered every variant together, an installer takes the label that sorts last. Hence an index for
//! each. `inputs` finds the wheels and sdists, and `distribution` reads one. `pages` renders what
//! installers read, and `landing` what people read. `catalog` lists the wheels for the build
//! backend, and `variants` adds an index of wheel variants. This file writes them all into the site.

mod catalog;
mod distribution;
mod inputs;
mod landing;
mod pages;
mod variants;

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::iter::{IntoParallelRefIterator, ParallelIterator};
use serde::Serialize;
use walkdir::WalkDir;

use self::distribution::{DistributionFile, is_distribution};
use self::variants::VariantIndex;
use crate::sys::atomic::{self, AtomicFile};
use crate::sys::digest::Digest;

/// How deep in the site the page of an index lies, at `LABEL/index.html`.
const INDEX_DEPTH: usize = 2;
/// How deep in the site a project's page and files lie, in `LABEL/PROJECT/`.
const PROJECT_DEPTH: usize = 3;

/// The files of one index by normalised project name, each project's in the order of their
/// versions.
type FilesByProject<'a> = BTreeMap<String, Vec<&'a DistributionFile>>;
type FilesByLabel<'a> = BTreeMap<String, FilesByProject<'a>>;

/// What `write_site` did. This is the command's `--json` output.
#[derive(Debug, Serialize)]
pub struct SiteSummary {
    pub indexes: Vec<IndexSummary>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct IndexSummary {
    pub label: String,
    /// The directory of the index.
    pub path: PathBuf,
    /// The names of the wheels and sdists that the index lists.
    pub files: Vec<String>,
}

/// Copies the wheels and sdists under `inputs`, which are directories or files, into `site`, and
/// writes pages that list exactly those. `url` is where the site will be served, for the landing
/// page.
pub fn write_site(
    inputs: &[PathBuf],
    site: &Path,
    url: Option<&str>,
    with_variants: bool,
) -> Result<SiteSummary> {
    let distributions = inputs::read_distributions(inputs, site)?;
    let by_label = group_by_label(&distributions, DistributionFile::index_label);

    // Files go first, so that a page never links to one that is not there yet.
    let VariantIndex {
        files: variant_files,
        mut warnings,
    } = if with_variants {
        variants::write_files(&distributions, site)?
    } else {
        VariantIndex::default()
    };
    distributions
        .par_iter()
        .try_for_each(|file| publish(file, &site.join(file.path_in_site())))?;
    let variants = group_by_label(&variant_files, |_| variants::DIRECTORY.to_owned());
    let mut pages = pages::render(&by_label, &variants, url)?;
    pages.push(catalog::render(&distributions)?);
    for page in &pages {
        atomic::write_if_changed(&site.join(&page.path), &page.text)?;
    }

    let file_paths = distributions.iter().map(DistributionFile::path_in_site);
    let page_paths = pages.into_iter().map(|page| page.path);
    let mut leftovers = leftovers_in(site, &file_paths.chain(page_paths).collect());
    if variants::is_index(&site.join(variants::DIRECTORY)) {
        // Its files are copies, and its pages stay as they are unless it is written.
        leftovers.retain(|path| {
            !path.starts_with(variants::DIRECTORY) || (with_variants && !is_distribution(path))
        });
        if !with_variants {
            let index = site.join(variants::DIRECTORY);
            warnings.push(format!(
                "{} is left as it was; to update it, pass --variants",
                index.display()
            ));
        }
    }
    remove_our_pages(site, &leftovers)?;

    let indexes = by_label
        .iter()
        .chain(&variants)
        .map(|(label, projects)| summarize_index(site, label, projects))
        .collect();
    warnings.extend(unlisted_files_warning(site, &leftovers));
    Ok(SiteSummary { indexes, warnings })
}

fn group_by_label(
    distributions: &[DistributionFile],
    label_of: fn(&DistributionFile) -> String,
) -> FilesByLabel<'_> {
    let mut by_label = FilesByLabel::new();
    for file in distributions {
        let by_project = by_label.entry(label_of(file)).or_default();
        let files = by_project.entry(file.name.normalized()).or_default();
        files.push(file);
    }
    by_label
}

fn summarize_index(site: &Path, label: &str, projects: &FilesByProject) -> IndexSummary {
    let files = projects.values().flatten();
    IndexSummary {
        label: label.to_owned(),
        path: site.join(label),
        files: files.map(|file| file.file_name.clone()).collect(),
    }
}

/// Copies a file into the site unless it is there already, and puts a wheel's METADATA beside it.
fn publish(file: &DistributionFile, destination: &Path) -> Result<()> {
    if Digest::of_file(destination).ok() != Some(file.digest) {
        let mut pending = AtomicFile::create(destination)?;
        let (mut source, _) = fs_err::File::open(&file.path)?.into_parts();
        io::copy(&mut source, pending.file())?;
        pending.commit()?;
    }
    if file.is_wheel() {
        atomic::write_if_changed(&destination.with_extension("whl.metadata"), &file.metadata)?;
    }
    Ok(())
}

/// The paths in the site's indexes that are not among `current`. All are relative to the site.
fn leftovers_in(site: &Path, current: &HashSet<PathBuf>) -> Vec<PathBuf> {
    WalkDir::new(site)
        .min_depth(INDEX_DEPTH)
        .max_depth(PROJECT_DEPTH)
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .map(|entry| entry.relative_path().to_owned())
        .filter(|path| !current.contains(path))
        .collect()
}

/// Removes the pages that earlier runs wrote from among `leftovers`.
fn remove_our_pages(site: &Path, leftovers: &[PathBuf]) -> Result<()> {
    for path in leftovers {
        let path = site.join(path);
        if pages::is_our_html(&path) {
            fs_err::remove_file(&path)?;
            let _ = std::fs::remove_file(path.with_extension("json"));
        }
    }
    Ok(())
}

/// The warning for any wheels and sdists among `leftovers`. Each may be the only copy, so it stays.
fn unlisted_files_warning(site: &Path, leftovers: &[PathBuf]) -> Option<String> {
    let unlisted: Vec<_> = leftovers
        .iter()
        .filter(|path| path.iter().count() == PROJECT_DEPTH && is_distribution(path))
        .collect();
    let example = unlisted.first()?.display();
    let count = unlisted.len();
    let site = site.display();
    Some(format!(
        "the pages leave out {count} of the files in {site}, such as {example}; \
         to list them, give {site} as an input too"
    ))
}
