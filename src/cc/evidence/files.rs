//! The files that a compile read, each with the anchors from which it may have been reached.
//!
//! A depfile gives only paths. `/p/build/config.h` may be `config.h` in `-I/p/build`, or
//! `build/config.h` beside `/p/a.c`, and the two differ once the build directory moves. The
//! `#include` lines tell which it was.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;

use crate::cc::command::CommandLine;
use crate::cc::depfile::without_leading_dot;
use crate::cc::search_path::{below, dir_prefix};
use crate::plan::{Directives, FileQueries};

/// A compile's files by path, with the source first.
pub struct ReadFiles<'a> {
    /// The prefix of each anchor. The search directories start at `first_search_dir`.
    prefixes: &'a [&'a str],
    first_search_dir: usize,
    files: IndexMap<String, Reached>,
    /// Whether a file was read that neither an anchor nor an `#include` line accounts for.
    pub has_stray_file: bool,
}

#[derive(Default)]
pub struct Reached {
    pub anchors: BTreeSet<usize>,
    /// `None` for a file that the preprocessor did not read.
    pub directives: Option<Arc<Directives>>,
}

impl<'a> ReadFiles<'a> {
    /// `reported` are the paths in the compile's depfile.
    pub fn new(
        line: &CommandLine,
        prefixes: &'a [&'a str],
        reported: &[String],
        queries: &dyn FileQueries,
    ) -> Result<Self> {
        let mut read = Self {
            prefixes,
            first_search_dir: 1 + line.forced_includes.len(),
            files: IndexMap::new(),
            has_stray_file: false,
        };
        for path in std::iter::once(&line.source).chain(reported) {
            let path = without_leading_dot(path);
            let reached = Reached {
                directives: Some(Directives::in_file(Path::new(path), queries)?),
                anchors: BTreeSet::new(),
            };
            read.files.insert(path.to_owned(), reached);
        }

        let mut names: BTreeSet<_> = line.forced_includes.iter().cloned().collect();
        names.extend(read.files.values().flat_map(Reached::includes).cloned());
        read.find_anchors(line, &names);
        read.add_aliases(names, queries);
        Ok(read)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Reached)> {
        self.files.iter().map(|(path, file)| (path.as_str(), file))
    }

    /// Adds a file that may have been reached from any anchor above it.
    pub fn add(&mut self, path: &str) {
        let path = without_leading_dot(path);
        let anchors = self.anchors_above(path);
        self.files.entry(path.to_owned()).or_insert(Reached {
            anchors: anchors.into_iter().collect(),
            directives: None,
        });
    }

    /// The names by which the files may have been found in search directories.
    pub fn lookup_names(&self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for (path, file) in self.iter() {
            let dirs = file.anchors.range(self.first_search_dir..);
            names.extend(dirs.filter_map(|&dir| Some(below(path, self.prefixes[dir])?.to_owned())));
        }
        names
    }

    fn anchors_above(&self, path: &str) -> Vec<usize> {
        let all = 0..self.prefixes.len();
        all.filter(|&anchor| below(path, self.prefixes[anchor]).is_some())
            .collect()
    }

    /// `names` are all those that the command and the files include.
    fn find_anchors(&mut self, line: &CommandLine, names: &BTreeSet<String>) {
        let named = std::iter::once(&line.source).chain(&line.forced_includes);
        for (anchor, path) in named.enumerate() {
            self.reach(path, anchor);
        }
        let mut paths: Vec<_> = self.files.keys().cloned().collect();
        for path in &paths {
            for anchor in self.first_search_dir..self.prefixes.len() {
                if below(path, self.prefixes[anchor]).is_some_and(|name| names.contains(name)) {
                    self.reach(path, anchor);
                }
            }
        }

        // What is left was named by a macro or by the compiler, or has had its links resolved.
        paths.retain(|path| self.files[path].anchors.is_empty());
        for path in &paths {
            let anchors = self.anchors_above(path);
            self.has_stray_file |= anchors.is_empty() && !names.contains(path);
            for anchor in anchors {
                self.reach(path, anchor);
            }
        }
    }

    /// Gives `anchor` to the file at `path`, if it was read, and to those that it includes from
    /// its own directory.
    fn reach(&mut self, path: &str, anchor: usize) {
        let mut pending = vec![path.to_owned()];
        while let Some(path) = pending.pop() {
            if let Some(file) = self.files.get_mut(without_leading_dot(&path))
                && file.anchors.insert(anchor)
            {
                let dir = dir_prefix(&path);
                pending.extend(file.includes().map(|name| format!("{dir}{name}")));
            }
        }
    }

    /// Adds the other paths by which a file that was read is included. A depfile lacks them if the
    /// file has `#pragma once`, or if gcc has resolved a link. Elsewhere, or later, such a path may
    /// lead to another file.
    fn add_aliases(&mut self, mut names: BTreeSet<String>, queries: &dyn FileQueries) {
        let mut candidates = HashMap::<String, BTreeSet<usize>>::new();
        for (path, file) in self.iter() {
            for name in file.includes().filter(|name| !name.starts_with('/')) {
                let beside = format!("{}{name}", dir_prefix(path));
                candidates.entry(beside).or_default().extend(&file.anchors);
            }
        }
        names.retain(|name| !name.starts_with('/'));
        for anchor in self.first_search_dir..self.prefixes.len() {
            let prefix = self.prefixes[anchor];
            for name in queries
                .find_all(names.clone(), &[PathBuf::from(prefix)])
                .into_keys()
            {
                candidates
                    .entry(format!("{prefix}{name}"))
                    .or_default()
                    .insert(anchor);
            }
        }

        let inode = |path: &str| std::fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
        let read: HashSet<_> = self.files.keys().filter_map(|path| inode(path)).collect();
        let mut aliases: Vec<_> = (candidates.into_iter())
            .map(|(path, anchors)| (without_leading_dot(&path).to_owned(), anchors))
            .filter(|(path, _)| !self.files.contains_key(path))
            .filter(|(path, _)| inode(path).is_some_and(|it| read.contains(&it)))
            .collect();
        aliases.sort();
        for (path, anchors) in aliases {
            self.files.entry(path).or_default().anchors.extend(anchors);
        }
    }
}

impl Reached {
    pub fn includes(&self) -> impl Iterator<Item = &String> {
        self.directives.iter().flat_map(|it| &it.includes)
    }
}
