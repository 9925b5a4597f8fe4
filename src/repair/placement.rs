//! Putting together a file's run-time search path.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexSet;

use super::layout::{Layout, expand_origin};
use crate::binary::elf::{Linking, SearchPath};
use crate::package::Member;
use crate::spec::launcher::launcher_script;
use crate::sys::error::failure;
use crate::sys::paths::{from_origin, normalize};

/// What a file's search path must do, in order of precedence.
#[derive(Default)]
pub struct Wanted(Vec<Entry>);

enum Entry {
    /// An entry that the file has. It leads to the same place if the file moves.
    Written(String),
    /// An entry that the user gave.
    Literal(String),
    /// An installed directory to reach through `$ORIGIN`.
    Reach(PathBuf),
}

/// Where a file goes, and its entries there.
pub struct Settled {
    pub path: String,
    pub entries: Vec<String>,
    /// What takes the place of a program that had to move.
    pub launcher: Option<Member>,
}

impl Wanted {
    pub fn keep(&mut self, entry: &str) {
        self.0.push(Entry::Written(entry.to_owned()));
    }

    pub fn add(&mut self, entry: &str) {
        self.0.push(Entry::Literal(entry.to_owned()));
    }

    pub fn reach(&mut self, directory: PathBuf) {
        self.0.push(Entry::Reach(directory));
    }

    /// `package` names the directory that a program moves to when no fixed way leads from `bin` to its libraries.
    pub fn settle(&self, member: &str, layout: &Layout, package: &str) -> Result<Settled> {
        let origin = layout.dir_of(member);
        let has_way = |entry: &Entry| !matches!(entry, Entry::Reach(dir) if !layout.has_fixed_way(&origin, dir));
        if self.0.iter().all(has_way) {
            return Ok(Settled {
                path: member.into(),
                entries: self.entries(&origin, &origin)?,
                launcher: None,
            });
        }
        let (data_dir, inside) = member.split_once('/').unwrap_or_default();
        let Some(program) = inside
            .strip_prefix("scripts/")
            .or_else(|| inside.strip_prefix("data/bin/"))
        else {
            return Err(failure(
                format!(
                    "{member} needs libraries in site-packages, and no fixed path leads there from where it is installed"
                ),
                "move it into a package, or put the libraries beside it with --lib-dir",
            ));
        };
        let path = format!("{package}.scripts/{program}");
        let launcher = Member {
            executable: true,
            ..Member::bytes(
                format!("{data_dir}/scripts/{program}"),
                launcher_script(&path),
            )
        };
        Ok(Settled {
            entries: self.entries(&origin, &layout.dir_of(&path))?,
            path,
            launcher: Some(launcher),
        })
    }

    fn entries(&self, old_origin: &Path, origin: &Path) -> Result<Vec<String>> {
        let (mut entries, mut reached) = (IndexSet::new(), HashSet::new());
        for entry in &self.0 {
            let (text, directory) = match entry {
                Entry::Written(text) => (
                    Some(text),
                    expand_origin(text, old_origin).map(|dir| normalize(&dir)),
                ),
                Entry::Literal(text) => (Some(text), None),
                Entry::Reach(directory) => (None, Some(normalize(directory))),
            };
            let is_new = directory
                .as_ref()
                .is_none_or(|directory| reached.insert(directory.clone()));
            match (text, directory) {
                (Some(text), directory) if directory.is_none() || origin == old_origin => {
                    entries.insert(text.clone())
                }
                (_, Some(directory)) if is_new => entries.insert(way_to(origin, &directory)?),
                _ => false,
            };
        }
        Ok(entries.into_iter().collect())
    }
}

fn way_to(origin: &Path, directory: &Path) -> Result<String> {
    let entry = from_origin("$ORIGIN", origin, directory);
    match entry.contains(':') {
        true => Err(failure(
            format!("a search path cannot hold {entry}, because of its `:`"),
            "rename that directory",
        )),
        false => Ok(entry),
    }
}

/// The edit that gives a file these entries, as an RPATH if `as_rpath` and else as the kind that it has.
pub fn edit(linking: &Linking, entries: Vec<String>, as_rpath: bool) -> Option<SearchPath> {
    let is_runpath = linking.runpath.is_some();
    let has_ignored_rpath =
        is_runpath && linking.rpath.is_some() && linking.rpath != linking.runpath;
    if entries == linking.search_path() && !has_ignored_rpath && !(as_rpath && is_runpath) {
        return None;
    }
    Some(if as_rpath || linking.rpath.is_some() && !is_runpath {
        SearchPath::Rpath(entries)
    } else {
        SearchPath::Runpath(entries)
    })
}
