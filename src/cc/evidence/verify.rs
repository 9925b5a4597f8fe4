//! Holds the evidence of a result against a command, and says where the result's files are now.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::mentions::contains;
use super::{Evidence, ReadFile, anchor_prefixes, summarize};
use crate::cc::command::RecordedPaths;
use crate::cc::compile::Compile;
use crate::cc::depfile::without_leading_dot;
use crate::cc::prefix_maps::Use;
use crate::sys::fingerprints::Signature;

/// How a command spells the files of a result that another command made.
pub struct Moves<'e> {
    /// The new path of each file that has moved, by its old path.
    files: HashMap<&'e str, String>,
    /// The old prefix of each anchor that has moved.
    old_prefixes: Vec<&'e str>,
}

impl Evidence {
    /// Where the files are for `compile`, or `None` if it might give another result.
    pub fn verify(&self, compile: &Compile) -> Option<Moves<'_>> {
        let epoch = self.source_date_epoch.as_deref();
        if self.cwd.as_ref().is_some_and(|cwd| *cwd != compile.cwd)
            || epoch.is_some_and(|it| Some(it) != compile.env.get("SOURCE_DATE_EPOCH"))
        {
            return None;
        }

        let untouched = self.untouched_files(compile);
        let hits = compile.search_hits(&self.names, &untouched);
        if !hits
            .iter()
            .map(|hit| hit.summary())
            .eq(self.search_hits.iter().copied())
        {
            return None;
        }
        let prefixes = anchor_prefixes(&compile.line, hits.iter().map(|hit| hit.dir));
        let mut old_prefixes = Vec::new();
        for (anchor, prefix) in self.anchors.iter().zip(&prefixes) {
            if anchor.prefix != *prefix {
                if anchor.is_pinned || !prefix.starts_with('/') {
                    return None;
                }
                old_prefixes.push(anchor.prefix.as_str());
            }
        }

        let mut paths = Vec::with_capacity(self.files.len());
        for file in &self.files {
            let path = self.path_of(file, &prefixes)?;
            let has_content = || {
                let digest = || compile.fingerprints.digest(Path::new(&*path)).ok();
                (file.path == path && untouched.contains(OsStr::new(&file.path)))
                    || digest() == Some(file.digest)
            };
            if !self.is_shown_alike(file, &path, compile) || !has_content() {
                return None;
            }
            paths.push(path);
        }
        let now = paths.iter().map(|path| path.as_ref());
        let beside = compile.hits_beside(&self.files, now, self.searches_cwd, &self.names);
        if summarize(&beside) != self.hits_beside_files {
            return None;
        }

        let moved = self
            .files
            .iter()
            .zip(paths)
            .filter(|(file, path)| file.path != *path);
        Some(Moves {
            files: moved
                .map(|(file, path)| (file.path.as_str(), path.into_owned()))
                .collect(),
            old_prefixes,
        })
    }

    /// The files that are where and as they were. One whose anchors the command lacks belongs to
    /// another checkout, and is not looked at.
    fn untouched_files(&self, compile: &Compile) -> HashSet<&OsStr> {
        let prefixes = anchor_prefixes(&compile.line, &compile.search);
        let anchors = self.anchors.iter();
        let is_kept: Vec<_> = anchors
            .map(|it| prefixes.contains(&it.prefix.as_str()))
            .collect();
        let is_untouched = |file: &&ReadFile| {
            file.signature.is_some()
                && file.anchors.iter().all(|&anchor| is_kept[anchor])
                && Signature::of(Path::new(&file.path)).ok() == file.signature
        };
        let files = self.files.iter().filter(is_untouched);
        files.map(|file| OsStr::new(&file.path)).collect()
    }

    /// The first of `paths` by which the compile read no file.
    pub fn first_unread<'p>(&self, paths: &'p [String]) -> Option<&'p String> {
        let read: HashSet<_> = self.files.iter().map(|file| file.path.as_str()).collect();
        paths
            .iter()
            .find(|path| !read.contains(without_leading_dot(path)))
    }

    /// The path of `file` once the anchors have `prefixes`, unless its anchors disagree on that.
    fn path_of<'f>(&self, file: &'f ReadFile, prefixes: &[&str]) -> Option<Cow<'f, str>> {
        let mut paths = file.anchors.iter().map(|&anchor| {
            let (old, new) = (&self.anchors[anchor].prefix, prefixes[anchor]);
            match file.path.strip_prefix(old) {
                Some(rest) if old != new => Cow::Owned(format!("{new}{rest}")),
                _ => Cow::Borrowed(file.path.as_str()),
            }
        });
        let first = paths.next().unwrap_or(Cow::Borrowed(&file.path));
        paths.all(|other| other == first).then_some(first)
    }

    /// Whether the object would show `file` as it did, now that the file is at `path`.
    fn is_shown_alike(&self, file: &ReadFile, path: &str, compile: &Compile) -> bool {
        let (old_maps, new_maps) = (&self.prefix_maps, &compile.line.prefix_maps);
        if file.path == path && old_maps == new_maps {
            return true;
        }
        let is_alike = |it: Use| old_maps.apply(&file.path, it) == new_maps.apply(path, it);
        if compile.line.recorded_paths > RecordedPaths::OnRequest {
            return is_alike(Use::Macro) && is_alike(Use::DebugInfo);
        }
        // An unmapped path that the object shows has pinned its anchors.
        let is_free = |&anchor: &usize| !self.anchors[anchor].is_pinned;
        let is_hidden =
            file.anchors.iter().any(is_free) && !old_maps.covers(&file.path, Use::Macro);
        is_hidden || is_alike(Use::Macro)
    }
}

impl Moves<'_> {
    pub fn respell<'a>(&'a self, path: &'a str) -> &'a str {
        self.files.get(path).map_or(path, String::as_str)
    }

    /// Diagnostics with each file at its new path. `None` if they name a directory that has moved
    /// in some other way.
    pub fn respell_text(&self, text: &[u8]) -> Option<Vec<u8>> {
        let mut named: Vec<_> = self
            .files
            .iter()
            .filter(|(old, _)| contains(text, old))
            .collect();
        named.sort_by_key(|(old, _)| std::cmp::Reverse(old.len()));

        let mut respelled = Vec::with_capacity(text.len());
        let mut rest = text;
        while let Some((&first, after_first)) = rest.split_first() {
            let starts_with = |path: &str| first == b'/' && rest.starts_with(path.as_bytes());
            if let Some((old, new)) = named.iter().find(|(old, _)| starts_with(old)) {
                respelled.extend_from_slice(new.as_bytes());
                rest = &rest[old.len()..];
            } else if self.old_prefixes.iter().any(|prefix| starts_with(prefix)) {
                return None;
            } else {
                respelled.push(first);
                rest = after_first;
            }
        }
        Some(respelled)
    }
}
