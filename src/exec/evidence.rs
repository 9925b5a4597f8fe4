//! What a step turned out to depend on when it ran. A stored result is used only while all of it still holds.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::depfile;
use super::edges::Node;
use super::lookups::{Hidden, Listings, Names};
use super::recipe::first_change;
use crate::plan::{Discovery, Kind, Roots};
use crate::sys::digest::Digest;
use crate::sys::error::failure;
use crate::sys::fingerprints::Fingerprints;
use crate::sys::paths::normalize;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Evidence {
    read: Vec<(String, Digest)>,
    names: Names,
    /// Directories of the project's own files that were read. `#include "x"` looks there first.
    beside: Vec<String>,
    /// Each search directory that has any of `names`, in order, with a digest of which.
    found: Vec<(String, Digest)>,
    /// The value of `SOURCE_DATE_EPOCH`, if a source reads the date.
    epoch: Option<u64>,
    /// Roots whose real path is written in an output, which then serves only builds with that same root.
    pub pinned: Vec<(String, PathBuf)>,
}

/// Gathers evidence and tests it against the disk.
pub struct Examiner<'a> {
    fingerprints: &'a Fingerprints,
    epoch: u64,
    /// Of files and directories outside the build directories, which no step changes.
    listings: Listings,
    digests: Mutex<HashMap<PathBuf, Option<Digest>>>,
    hidden: Mutex<HashMap<Digest, Arc<Hidden>>>,
}

impl<'a> Examiner<'a> {
    pub fn new(fingerprints: &'a Fingerprints, epoch: u64) -> Self {
        Self { fingerprints, epoch, listings: Listings::default(), digests: Mutex::default(), hidden: Mutex::default() }
    }

    /// The first thing that no longer holds, in words.
    pub fn objection(&self, evidence: &Evidence, node: &Node) -> Option<String> {
        let roots = &node.graph.roots;
        for (file, digest) in &evidence.read {
            match self.current(file, roots) {
                Some(current) if current == *digest => {}
                Some(_) => return Some(format!("{} changed", roots.spell_portable(file))),
                None => return Some(format!("{} is gone", roots.spell_portable(file))),
            }
        }
        if let Some((_, path)) = evidence.pinned.iter().find(|(name, path)| roots.get(name) != Some(path)) {
            return Some(format!("its output names {}, which this build does not use", path.display()));
        }
        if evidence.epoch.is_some_and(|epoch| epoch != self.epoch) {
            return Some("SOURCE_DATE_EPOCH changed".to_owned());
        }
        let found = summarize(&search(evidence, node, &self.listings), roots);
        (found != evidence.found).then(|| match first_change(&evidence.found, &found) {
            Some((dir, _)) => format!("a file that it looks for came or went in {}", roots.spell_portable(dir)),
            None => "the order of its search directories changed".to_owned(),
        })
    }

    /// A digest of what the files of `evidence` hold in this build.
    pub fn present_state(&self, evidence: &Evidence, roots: &Roots) -> Digest {
        Digest::of_value(&evidence.read.iter().map(|(file, _)| self.current(file, roots)).collect::<Vec<_>>())
    }

    fn current(&self, portable: &str, roots: &Roots) -> Option<Digest> {
        let path = roots.resolve(portable)?;
        if path.starts_with(&roots.build) {
            return self.fingerprints.digest(&path).ok();
        }
        let mut digests = self.digests.lock().unwrap_or_else(PoisonError::into_inner);
        *digests.entry(path).or_insert_with_key(|path| self.fingerprints.digest(path).ok())
    }

    /// The evidence of a command that has just run, and every file that it rests on.
    pub fn gather(&self, node: &Node, stdout: &str) -> Result<(Evidence, Vec<PathBuf>)> {
        let Node { step, graph, .. } = node;
        let roots = &graph.roots;
        let mut files = discovered(node, stdout)?;
        let (mut evidence, mut names) = (Evidence::default(), BTreeSet::new());
        if step.kind == Kind::Compile {
            for file in files.iter().chain(step.inputs.first()).cloned().collect::<Vec<_>>() {
                let hidden = self.hidden_in(&file)?;
                names.extend(hidden.probes.iter().chain(&hidden.embeds).cloned());
                evidence.epoch = evidence.epoch.or(hidden.reads_the_date.then_some(self.epoch));
                let dirs = || std::iter::once(&roots.source).chain(&step.search);
                files.extend(hidden.embeds.iter().filter_map(|name| dirs().find_map(|dir| locate(&dir.join(name)))));
            }
        }
        for file in &files {
            let below = step.search.iter().filter_map(|dir| file.strip_prefix(dir).ok());
            names.extend(below.flat_map(|name| spellings(name, step.kind)));
            evidence.read.push((roots.portable(file), self.fingerprints.digest(file)?));
        }
        if step.kind != Kind::Link && !step.search.is_empty() {
            let is_own = |file: &&PathBuf| file.starts_with(&roots.source) || file.starts_with(&roots.build);
            let dirs = files.iter().chain(&step.inputs).filter(is_own).filter_map(|file| file.parent());
            evidence.beside = dirs.map(|dir| roots.portable(dir)).collect::<BTreeSet<_>>().into_iter().collect();
        }
        evidence.names = Names::new(names);
        let found = search(&evidence, node, &Listings::default());
        let mut witnesses: Vec<_> =
            found.iter().flat_map(|(dir, names)| names.iter().map(|name| dir.join(name))).collect();
        witnesses.retain(|path| path.is_file());
        evidence.found = summarize(&found, roots);
        witnesses.extend(files);
        Ok((evidence, witnesses))
    }

    fn hidden_in(&self, file: &Path) -> io::Result<Arc<Hidden>> {
        let digest = self.fingerprints.digest(file)?;
        let mut known = self.hidden.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(hidden) = known.get(&digest) {
            return Ok(hidden.clone());
        }
        Ok(known.entry(digest).or_insert(Arc::new(Hidden::in_text(&fs_err::read(file)?))).clone())
    }
}

fn search<'e>(evidence: &'e Evidence, node: &Node, lasting: &Listings) -> Vec<(PathBuf, Vec<&'e str>)> {
    let (roots, changing) = (&node.graph.roots, Listings::default());
    let beside = evidence.beside.iter().filter_map(|dir| roots.resolve(dir));
    let found = beside.chain(node.step.search.iter().cloned()).map(|dir| {
        let names = if dir.starts_with(&roots.build) { &changing } else { lasting }.find(&dir, &evidence.names);
        (dir, names)
    });
    found.filter(|(_, names)| !names.is_empty()).collect()
}

fn summarize(found: &[(PathBuf, Vec<&str>)], roots: &Roots) -> Vec<(String, Digest)> {
    found.iter().map(|(dir, names)| (roots.portable(dir), Digest::of(names.join("\0")))).collect()
}

/// The names that would have served in place of `name`. To `-lx`, that is a library of either kind.
fn spellings(name: &Path, kind: Kind) -> Vec<String> {
    let is_library =
        kind == Kind::Link && name.extension().is_some_and(|end| end == "a" || end == "so" || end == "dylib");
    let names = match is_library {
        true => ["a", "so", "dylib"].map(|end| name.with_extension(end)).to_vec(),
        false => vec![name.to_owned()],
    };
    names.iter().map(|name| name.display().to_string()).collect()
}

/// The files that the command says it read, apart from its declared inputs.
fn discovered(node: &Node, stdout: &str) -> Result<BTreeSet<PathBuf>> {
    let find = |name: &str| locate(&node.graph.roots.source.join(name));
    let mut files = BTreeSet::new();
    match &node.step.discovery {
        Discovery::Nothing => {}
        Discovery::LinkerTrace => {
            files.extend(stdout.lines().filter_map(|line| depfile::traced_paths(line).find_map(find)))
        }
        Discovery::JsonList(path) => {
            let names: Vec<String> = serde_json::from_slice(&fs_err::read(path)?)?;
            files.extend(names.iter().filter_map(|name| find(name)));
        }
        Discovery::Depfile(path) => {
            let text = fs_err::read(path).context("the command did not say which files it read")?;
            // SWIG and protoc do not escape blanks, so a name may arrive in pieces.
            let mut pieces = Vec::new();
            for piece in
                depfile::prerequisites(&String::from_utf8_lossy(&text)).into_iter().filter(|name| name != "/dev/null")
            {
                pieces.push(piece);
                if let Some(file) = find(&pieces.join(" ")) {
                    files.insert(file);
                    pieces.clear();
                }
            }
            if let Some(name) = pieces.first() {
                let message = format!("{} read `{name}`, which cannot be found now", node.step.label);
                return Err(failure(message, "if it was moved during the build, build again"));
            }
        }
    }
    for input in &node.step.inputs {
        files.remove(input);
    }
    Ok(files)
}

/// An existing file, under a name without `..`.
pub fn locate(path: &Path) -> Option<PathBuf> {
    let found = std::fs::metadata(path).ok().filter(std::fs::Metadata::is_file)?;
    let plain = normalize(path);
    // Behind a symbolic link, `..` leads elsewhere than the text suggests.
    let is_same = |other: std::fs::Metadata| (other.dev(), other.ino()) == (found.dev(), found.ino());
    if plain == path || std::fs::metadata(&plain).is_ok_and(is_same) { Some(plain) } else { path.canonicalize().ok() }
}
