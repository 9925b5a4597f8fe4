//! What must hold, besides the cache key, for a result to be used again.
//!
//! A compiler spells each file as a directory of the command followed by the names in `#include`
//! lines. Such a directory is an **anchor**: the source's, that of an `-include`, or a search
//! directory. Another checkout or virtual environment has its anchors elsewhere. They are paired
//! with the result's in order, counting only the search directories that hold a name that the
//! compile looked up. Each file then **moves** with its anchor, and must have the same content there.
//! An anchor is **pinned**, and cannot move, if its path may have reached the object.
//!
//! After a compile, `files` finds each file's anchors, `mentions` reads the files for what bears on
//! caching, `pins` decides which anchors can move, and `collect` joins the three. `verify` holds the
//! outcome against another command.
//!
//! Paths are kept as the compiler spells them. A relative one is opened as it is, since `xbuild cc`
//! runs in the compiler's directory.

mod collect;
mod files;
mod mentions;
mod pins;
mod verify;

use std::ffi::OsStr;
use std::path::Path;

use foldhash::HashSet;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

pub use collect::Ran;
pub use mentions::TIME_MACROS;

use super::command::CommandLine;
use super::compile::Compile;
use super::prefix_maps::PrefixMaps;
use super::search_path::{DirKind, SearchDir, dir_prefix};
use crate::exec::{Listing, NameSet};
use crate::sys::digest::Digest;
use crate::sys::fingerprints::Signature;

/// Up to this many names, it is quicker to ask a directory for each than to list it.
const FEW_NAMES: usize = 32;

#[derive(Serialize, Deserialize)]
pub struct Evidence {
    files: Vec<ReadFile>,
    /// The names that the compile looked up.
    names: NameSet,
    /// Each search directory that has any of `names`, in order, with a digest of which it has.
    search_hits: Vec<(DirKind, Digest)>,
    /// Whether names were looked up in the working directory, as for `-include` and `.incbin`.
    searches_cwd: bool,
    /// A digest of which of `names` are in that directory, and beside the files that look there.
    hits_beside_files: Digest,
    /// The source's, those of forced includes, and then one for each of `search_hits`.
    anchors: Vec<Anchor>,
    prefix_maps: PrefixMaps,
    /// The working directory, if the object names it.
    cwd: Option<String>,
    /// The value of `SOURCE_DATE_EPOCH`, if the object holds the date.
    source_date_epoch: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct ReadFile {
    path: String,
    digest: Digest,
    /// Spares hashing the file while it stays where and as it was.
    signature: Option<Signature>,
    /// The indexes of the anchors from which the compiler may have reached it.
    anchors: Vec<usize>,
    /// Whether it asks for names that are looked up in its own directory first.
    searches_beside: bool,
}

#[derive(Serialize, Deserialize)]
struct Anchor {
    prefix: String,
    is_pinned: bool,
}

/// The prefixes of a command's anchors, given the search directories that count.
fn anchor_prefixes<'a>(
    line: &'a CommandLine,
    dirs: impl IntoIterator<Item = &'a SearchDir>,
) -> Vec<&'a str> {
    let named = std::iter::once(&line.source).chain(&line.forced_includes);
    named
        .map(|file| dir_prefix(file))
        .chain(dirs.into_iter().map(|dir| dir.prefix.as_str()))
        .collect()
}

/// A search directory, and the looked-up names that exist in it.
struct SearchHit<'a> {
    dir: &'a SearchDir,
    names: Vec<&'a str>,
}

impl SearchHit<'_> {
    fn summary(&self) -> (DirKind, Digest) {
        (self.dir.kind, Digest::of(self.names.join("\0")))
    }
}

impl Compile<'_> {
    /// The search directories that have any of `names`, in order. `existing` are paths that need no
    /// looking for.
    fn search_hits<'s>(
        &'s self,
        names: &'s NameSet,
        existing: &HashSet<&OsStr>,
    ) -> Vec<SearchHit<'s>> {
        let hit = |dir: &'s SearchDir| SearchHit {
            dir,
            names: self.names_in(&dir.prefix, names, existing),
        };
        let hits = self.search.iter().map(hit);
        hits.filter(|hit| !hit.names.is_empty()).collect()
    }

    /// The directories that are searched before the search path, each with the `names` that it has.
    /// `paths` says where each of `files` is now.
    fn hits_beside<'s>(
        &self,
        files: &[ReadFile],
        paths: impl Iterator<Item = &'s str>,
        searches_cwd: bool,
        names: &'s NameSet,
    ) -> Vec<(&'s str, Vec<&'s str>)> {
        let searching = paths.zip(files).filter(|(_, file)| file.searches_beside);
        let dirs = searching.map(|(path, _)| dir_prefix(path));
        let dirs: IndexSet<_> = dirs.chain(searches_cwd.then_some("")).collect();
        dirs.into_iter()
            .map(|dir| (dir, self.names_in(dir, names, &HashSet::default())))
            .collect()
    }

    /// Those of `names` that exist in the directory whose files start with `prefix`.
    fn names_in<'n>(
        &self,
        prefix: &str,
        names: &'n NameSet,
        existing: &HashSet<&OsStr>,
    ) -> Vec<&'n str> {
        let dir = Path::new(if prefix.is_empty() { "." } else { prefix });
        names.found_in(dir, existing, |dir| {
            if names.group_count() <= FEW_NAMES {
                Listing::Unread(dir.to_owned())
            } else {
                self.listings.of(dir)
            }
        })
    }
}

/// A digest of which names some directories have, wherever those are.
fn summarize(hits: &[(&str, Vec<&str>)]) -> Digest {
    Digest::of_value(&hits.iter().map(|(_, names)| names).collect::<Vec<_>>())
}
