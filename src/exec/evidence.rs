//! What a step turned out to depend on when it ran. A stored result is used only while all of it still holds.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, Ordering};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::discovery::{files_read, locate, named};
use super::edges::Node;
use super::lookups::{Listing, Listings, Names};
use super::recipe::first_change;
use crate::plan::{Discovery, FileQueries, ImplicitInputs, Lookup, Roots, ScanRequest};
use crate::sys::digest::Digest;
use crate::sys::fingerprints::Fingerprints;
use crate::sys::memo::Memo;
use crate::sys::paths::{normalize, relative};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Evidence {
    pub read: Vec<(String, Digest)>,
    names: Names,
    /// Directories of the project's own files that were read. `#include "x"` looks there first.
    beside: Vec<String>,
    /// Each search directory that has any of `names`, in order, with a digest of which.
    found: Vec<(String, Digest)>,
    /// The value of `SOURCE_DATE_EPOCH`, if a source reads the date.
    epoch: Option<u64>,
    /// The project's directory, if the tool lists absolute paths even for what it reached from there.
    origin: Option<PathBuf>,
    /// Roots whose real path is written in an output, which then serves only builds with that same root.
    pub pinned: Vec<(String, PathBuf)>,
}

/// What is learned of a command that has just run.
pub struct Findings {
    pub evidence: Evidence,
    /// Every file that the evidence rests on.
    pub witnesses: Vec<PathBuf>,
    pub at_risk: Vec<PathBuf>,
}

/// Gathers evidence and tests it against the disk.
pub struct Examiner<'a> {
    fingerprints: &'a Fingerprints,
    epoch: u64,
    listings: Listings,
}

/// One look at the disk, for testing steps of which none waits for another. Most of them read the same headers.
pub struct Glance<'a> {
    examiner: &'a Examiner<'a>,
    digests: Memo<OsString, Option<Digest>>,
    listings: Memo<OsString, Listing>,
    turn: AtomicU8,
}

impl Glance<'_> {
    /// The first thing that no longer holds, in words.
    pub fn objection(&self, evidence: &Evidence, node: &Node) -> Option<String> {
        let roots = &node.graph.roots;
        let paths: Vec<_> = evidence
            .read
            .iter()
            .map(|(file, _)| roots.resolve(file))
            .collect();
        let current = |index: usize| self.digest(paths[index].as_ref()?);
        let differs = |index: &usize| current(*index) != Some(evidence.read[*index].1);
        // Threads that began at the same header would keep pace, and each would look at all of them.
        let start = paths.len()
            * usize::from(self.turn.fetch_add(1, Ordering::Relaxed).reverse_bits())
            / 256;
        if (start..paths.len())
            .chain(0..start)
            .any(|index| differs(&index))
            && let Some(first) = (0..paths.len()).find(differs)
        {
            let how = if current(first).is_some() {
                "changed"
            } else {
                "is gone"
            };
            return Some(format!(
                "{} {how}",
                roots.spell_portable(&evidence.read[first].0)
            ));
        }
        if let Some((_, path)) = evidence
            .pinned
            .iter()
            .find(|(name, path)| roots.get(name) != Some(path))
        {
            return Some(format!(
                "its output names {}, which this build does not use",
                path.display()
            ));
        }
        if let Some(other) = evidence
            .origin
            .as_ref()
            .and_then(|origin| other_neighbour(evidence, origin, roots))
        {
            return Some(format!("{} is not the file that it read", other.display()));
        }
        if evidence
            .epoch
            .is_some_and(|epoch| epoch != self.examiner.epoch)
        {
            return Some("SOURCE_DATE_EPOCH changed".to_owned());
        }
        let list = |dir: &Path| {
            self.listings
                .get(dir.as_os_str(), || self.examiner.listings.of(dir))
        };
        let found = summarize(&search(evidence, paths.iter().flatten(), node, list), roots);
        (found != evidence.found).then(|| match first_change(&evidence.found, &found) {
            Some((dir, _)) => format!(
                "a file that it looks for came or went in {}",
                roots.spell_portable(dir)
            ),
            None => "the order of its search directories changed".to_owned(),
        })
    }

    /// A digest of what the files of `evidence` hold in this build.
    pub fn present_state(&self, evidence: &Evidence, roots: &Roots) -> Digest {
        let current = evidence
            .read
            .iter()
            .map(|(file, _)| self.digest(&roots.resolve(file)?));
        Digest::of_value(&current.collect::<Vec<_>>())
    }

    fn digest(&self, path: &Path) -> Option<Digest> {
        self.digests.get(path.as_os_str(), || {
            self.examiner.fingerprints.digest(path).ok()
        })
    }
}

impl<'a> Examiner<'a> {
    pub fn new(fingerprints: &'a Fingerprints, epoch: u64) -> Self {
        Self {
            fingerprints,
            epoch,
            listings: Listings::default(),
        }
    }

    pub fn glance(&self) -> Glance<'_> {
        Glance {
            examiner: self,
            digests: Memo::default(),
            listings: Memo::default(),
            turn: AtomicU8::new(0),
        }
    }

    pub fn gather(&self, node: &Node, stdout: &str) -> Result<Findings> {
        let Node { step, graph, .. } = node;
        let roots = &graph.roots;
        let mut files = files_read(node, stdout)?;
        let implicit = match step.scanner {
            Some(scanner) => {
                let reported: Vec<_> = files.keys().cloned().collect();
                scanner.scan(&ScanRequest {
                    step,
                    roots,
                    reported: &reported,
                    files: self,
                })?
            }
            None => ImplicitInputs::default(),
        };
        files.extend(implicit.files.iter().filter_map(|path| named(path, roots)));
        let mut names = implicit.names;
        let mut evidence = Evidence {
            epoch: implicit.reads_the_date.then_some(self.epoch),
            ..Evidence::default()
        };
        for (file, name) in &files {
            let below = step
                .search
                .iter()
                .filter_map(|dir| file.strip_prefix(dir).ok());
            match step.lookup {
                Lookup::Names(names_of) => names.extend(names_of(file)),
                Lookup::RelativePath => names.extend(below.map(|name| name.display().to_string())),
            }
            evidence
                .read
                .push((name.clone(), self.fingerprints.digest(file)?));
        }
        if matches!(step.lookup, Lookup::RelativePath) && !step.search.is_empty() {
            let is_own =
                |file: &&PathBuf| file.starts_with(&roots.source) || file.starts_with(&roots.build);
            let dirs = files
                .keys()
                .chain(&step.inputs)
                .filter(is_own)
                .filter_map(|file| file.parent());
            evidence.beside = dirs
                .map(|dir| roots.portable(dir))
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect();
        }
        evidence.origin =
            matches!(step.discovery, Discovery::JsonList(_)).then(|| roots.source.clone());
        evidence.names = Names::new(names);
        let found = search(&evidence, files.keys(), node, |dir| self.listings.of(dir));
        let mut witnesses: Vec<_> = found
            .iter()
            .flat_map(|(dir, names)| names.iter().map(|name| dir.join(name)))
            .collect();
        witnesses.retain(|path| path.is_file());
        evidence.found = summarize(&found, roots);
        witnesses.extend(files.into_keys());
        Ok(Findings {
            evidence,
            witnesses,
            at_risk: implicit.at_risk_from_optional_input,
        })
    }
}

impl FileQueries for Examiner<'_> {
    fn digest(&self, path: &Path) -> io::Result<Digest> {
        self.fingerprints.digest(path)
    }

    fn locate(&self, path: &Path) -> Option<PathBuf> {
        locate(path)
    }

    fn find_all(&self, names: BTreeSet<String>, dirs: &[PathBuf]) -> HashMap<String, Vec<PathBuf>> {
        let names = Names::new(names);
        let mut found = HashMap::<_, Vec<_>>::new();
        for dir in dirs {
            for name in names.found_in(dir, &Default::default(), |dir| self.listings.of(dir)) {
                found
                    .entry(name.to_owned())
                    .or_default()
                    .push(dir.join(name));
            }
        }
        found
    }
}

/// A file outside the project that stands to this checkout as a different one, which was read, stood to `origin`.
fn other_neighbour(evidence: &Evidence, origin: &Path, roots: &Roots) -> Option<PathBuf> {
    let outside = evidence
        .read
        .iter()
        .map(|(file, _)| Path::new(file))
        .filter(|file| file.is_absolute());
    let mut counterparts =
        outside.map(|file| (file, normalize(&roots.source.join(relative(origin, file)))));
    counterparts
        .find(|(file, other)| file != other && other.exists())
        .map(|(_, other)| other)
}

fn search<'e, 'p>(
    evidence: &'e Evidence,
    read: impl Iterator<Item = &'p PathBuf>,
    node: &Node,
    list: impl Fn(&Path) -> Listing,
) -> Vec<(PathBuf, Vec<&'e str>)> {
    let read = read.map(|path| path.as_os_str()).collect();
    let beside = evidence
        .beside
        .iter()
        .filter_map(|dir| node.graph.roots.resolve(dir));
    let found = beside.chain(node.step.search.iter().cloned()).map(|dir| {
        let names = evidence.names.found_in(&dir, &read, &list);
        (dir, names)
    });
    found.filter(|(_, names)| !names.is_empty()).collect()
}

fn summarize(found: &[(PathBuf, Vec<&str>)], roots: &Roots) -> Vec<(String, Digest)> {
    found
        .iter()
        .map(|(dir, names)| (roots.portable(dir), Digest::of(names.join("\0"))))
        .collect()
}
