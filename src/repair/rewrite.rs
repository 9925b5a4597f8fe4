//! The second half of a repair: name the copies, and patch every file that needs it.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;

use super::companions::is_nvrtc;
use super::graph::{Graph, Home, Node, Provider};
use super::layout::{Layout, after_origin, expand_origin};
use super::options::{Host, RepairOptions};
use super::provenance::package_of;
use super::report::{Copied, RepairReport};
use super::rules::{Reason, framework_dir, with_hash};
use super::search::{Library, file_name};
use super::search_path::{self, Wanted};
use crate::binary::elf::Edits;
use crate::manifest::Patcher;
use crate::package::{Member, Members};
use crate::sys::digest::Digest;
use crate::sys::error::failure;
use crate::sys::paths::{member_path, normalize};

/// A member to add, or to put in the place of another.
pub struct Change {
    /// The path of the member that goes, if it is not the new member's.
    pub removes: Option<String>,
    pub member: Member,
}

pub struct Rewrite<'a> {
    pub graph: &'a Graph,
    pub layout: &'a Layout,
    pub options: &'a RepairOptions,
    pub host: &'a Host<'a>,
    /// The start of the names of the directories that are added.
    pub package: &'a str,
    pub lib_dir: &'a str,
    /// For each library of NVIDIA's wheels, its directory under site-packages.
    pub nvidia_dirs: &'a BTreeMap<String, String>,
}

/// What becomes of one file.
#[derive(Default)]
struct Outcome {
    changes: Vec<Change>,
    copied: Option<Copied>,
    patched: Option<String>,
    warnings: Vec<String>,
}

impl Rewrite<'_> {
    /// `is_taken` tells whether a member has this path.
    pub fn run(
        &self,
        is_taken: impl Fn(&str) -> bool,
        report: &mut RepairReport,
    ) -> Result<Vec<Change>> {
        let nodes = &self.graph.nodes;
        let digest = |node: &Node| match node.home {
            Home::Copy { .. } => node
                .binary
                .blob
                .original_digest(self.host.fingerprints)
                .map(Some),
            Home::Member { .. } => Ok(None),
        };
        let digests: Vec<_> = nodes
            .par_iter()
            .with_max_len(1)
            .map(digest)
            .collect::<Result<_, _>>()?;
        let paths: Vec<_> = nodes
            .iter()
            .zip(&digests)
            .map(|(node, digest)| self.path_of(node, *digest))
            .collect();
        let everywhere = self.dirs_for_every_file(&paths);
        let distinct = self.distinct_nodes(&paths, &digests)?;
        let outcome = |index: &usize| self.rewrite(*index, digests[*index], &paths, &everywhere);
        let mut changes = Vec::new();
        for outcome in distinct.par_iter().map(outcome).collect::<Vec<_>>() {
            let outcome = outcome?;
            changes.extend(outcome.changes);
            report.copied.extend(outcome.copied);
            report.patched.extend(outcome.patched);
            report.warnings.extend(outcome.warnings);
        }
        if let Some(Copied { path, source, .. }) =
            report.copied.iter().find(|copy| is_taken(&copy.path))
        {
            let message = format!("the copy of {} would replace {path}", source.display());
            return Err(failure(message, "choose another place with --lib-dir"));
        }
        report.copied.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }

    fn path_of(&self, node: &Node, digest: Option<Digest>) -> String {
        match (&node.home, digest) {
            (Home::Member { path, .. }, _) => path.clone(),
            (
                Home::Copy {
                    fixed_name: None, ..
                },
                Some(digest),
            ) => member_path(
                self.lib_dir,
                &with_hash(file_name(&node.binary.label), digest),
            ),
            (Home::Copy { fixed_name, .. }, _) => {
                member_path(self.lib_dir, fixed_name.as_deref().unwrap_or_default())
            }
        }
    }

    /// Leaves out a copy that an earlier repair made, or that was found in two places.
    fn distinct_nodes(&self, paths: &[String], digests: &[Option<Digest>]) -> Result<Vec<usize>> {
        let (mut first_at, mut distinct) = (HashMap::new(), Vec::new());
        for (index, path) in paths.iter().enumerate() {
            let first = *first_at.entry(path).or_insert(index);
            if first == index {
                distinct.push(index);
            } else if digests[first].is_some() && digests[first] != digests[index] {
                let [first, second] =
                    [first, index].map(|index| &self.graph.nodes[index].binary.label);
                let message =
                    format!("two different libraries would both be {path}: {first} and {second}");
                return Err(failure(
                    message,
                    "link against one installation, and keep the other off LD_LIBRARY_PATH",
                ));
            }
        }
        Ok(distinct)
    }

    /// The directories that every file reaches, since any of them may open what lies there.
    fn dirs_for_every_file(&self, paths: &[String]) -> Vec<PathBuf> {
        let mut dirs: Vec<_> = self
            .graph
            .included
            .iter()
            .map(|node| self.layout.dir_of(&paths[*node]))
            .collect();
        if let Some(prefix) = &self.options.prefix {
            let lib_dir = self.layout.path_of(self.lib_dir);
            dirs.extend(
                paths
                    .iter()
                    .any(|path| self.layout.dir_of(path) == lib_dir)
                    .then_some(lib_dir),
            );
            dirs.extend(
                self.layout
                    .as_installed(prefix)
                    .map(|prefix| prefix.join("lib")),
            );
        }
        dirs
    }

    fn rewrite(
        &self,
        index: usize,
        digest: Option<Digest>,
        paths: &[String],
        everywhere: &[PathBuf],
    ) -> Result<Outcome> {
        let (node, path) = (&self.graph.nodes[index], &paths[index]);
        let mut outcome = Outcome::default();
        let (mut edits, wanted) = self.wishes(node, path, paths, everywhere, &mut outcome.warnings);
        let settled = wanted.settle(path, self.layout, self.package)?;
        let linking = &node.binary.linking;
        let gains_entries = settled
            .entries
            .iter()
            .any(|entry| !linking.search_path().contains(&entry.as_str()));
        let serves_nvrtc = linking
            .needed
            .iter()
            .any(|name| is_nvrtc(name) && self.nvidia_dirs.contains_key(name));
        let as_rpath = gains_entries || serves_nvrtc || !edits.rename.is_empty();
        edits.search_path = search_path::edit(linking, settled.entries, as_rpath)
            .filter(|_| node.binary.is_dynamic);

        let mut binary = node.binary.clone();
        if self.options.strip {
            binary.blob.apply(binary.with_elf(|elf| elf.strip())?);
        }
        let patch = binary.with_elf(|elf| elf.patch(&edits))?;
        if patch.is_some() && self.options.patcher == Patcher::Forbidden {
            return Err(failure(
                format!("{} must be patched", binary.label),
                "leave out --patcher none",
            ));
        }
        binary.blob.apply(patch);

        let executable = match (&node.home, digest) {
            (Home::Copy { real_path, why, .. }, Some(sha256)) => {
                let (source, package) = (real_path.clone(), package_of(real_path, self.host));
                let size = binary.blob.size();
                outcome.copied = Some(Copied {
                    path: path.clone(),
                    source,
                    sha256,
                    size,
                    why: why.clone(),
                    package,
                });
                true
            }
            _ if !binary.blob.is_patched() && settled.launcher.is_none() => return Ok(outcome),
            (home, _) => {
                outcome.patched = Some(path.clone());
                settled.launcher.is_some()
                    || matches!(
                        home,
                        Home::Member {
                            is_executable: true,
                            ..
                        }
                    )
            }
        };
        let digest =
            digest.map_or_else(|| binary.blob.original_digest(self.host.fingerprints), Ok)?;
        let member = Member {
            path: settled.path,
            executable,
            content: binary.blob.into_content(digest),
        };
        outcome.changes = Change::placing(member, path, settled.launcher);
        Ok(outcome)
    }

    /// The names that a file must change, and what its search path must do.
    fn wishes(
        &self,
        node: &Node,
        path: &str,
        paths: &[String],
        everywhere: &[PathBuf],
        warnings: &mut Vec<String>,
    ) -> (Edits, Wanted) {
        let (mut edits, mut wanted, origin) = (
            Edits::default(),
            Wanted::default(),
            self.layout.dir_of(path),
        );
        if !node.binary.is_dynamic {
            return (edits, wanted);
        }
        let entries = node.binary.linking.search_path();
        match &node.home {
            Home::Member { .. } => entries
                .iter()
                .filter(|it| after_origin(it).is_some())
                .for_each(|it| wanted.keep(it)),
            Home::Copy {
                fixed_name: None, ..
            } => edits.soname = Some(file_name(path).to_owned()),
            Home::Copy { .. } => {}
        }
        if node.opens_companions || self.options.prefix.is_some() {
            wanted.reach(origin.clone());
        }
        let mut elsewhere = Vec::new();
        for link in &node.links {
            let mut name = file_name(&link.name);
            let by_path = expand_origin(&link.name, &origin).map(|path| normalize(&path));
            match &link.to {
                // A search could find another file of that name first. But a program may have to move.
                Provider::Node(other)
                    if by_path == Some(self.layout.path_of(&paths[*other]))
                        && !node.binary.is_executable() =>
                {
                    continue;
                }
                Provider::Node(other) => {
                    wanted.reach(self.layout.dir_of(&paths[*other]));
                    name = file_name(&paths[*other]);
                }
                // A program that embeds Python has no interpreter around it to provide the symbols.
                Provider::Outside(Reason::Python, _) if !node.binary.is_executable() => {
                    warnings.push(format!(
                        "{path} no longer needs {name}: the interpreter provides its symbols"
                    ));
                    edits.remove.insert(link.name.clone());
                    continue;
                }
                Provider::Outside(Reason::NvidiaWheel, _) => {
                    elsewhere.extend(
                        self.nvidia_dirs
                            .get(name)
                            .map(|dir| self.layout.root.join(dir)),
                    );
                }
                Provider::Outside(reason, Some(library)) => match self.installed_dir(library) {
                    Some(dir) if *reason != Reason::Driver => elsewhere.push(dir),
                    // Such a result is only for machines like this one, and must go on working there.
                    _ if *reason == Reason::NotSelected => {
                        entries
                            .iter()
                            .filter(|entry| Path::new(entry) == library.dir())
                            .for_each(|it| wanted.keep(it));
                        continue;
                    }
                    _ => {}
                },
                Provider::Outside(_, None) => {}
            }
            // The name loses its directory, which may be the only way to a library that stays outside.
            if let (Home::Member { .. }, Provider::Outside(..), Some((dir, _))) =
                (&node.home, &link.to, link.name.rsplit_once('/'))
                && after_origin(dir).is_some()
            {
                wanted.keep(dir);
            }
            if name != link.name {
                edits.rename.insert(link.name.clone(), name.to_owned());
            }
        }
        // A library outside site-packages cannot move, and is not refused over what it may never open.
        let everywhere = everywhere
            .iter()
            .filter(|dir| self.layout.has_fixed_way(&origin, dir) || node.binary.is_executable());
        everywhere
            .cloned()
            .chain(elsewhere)
            .for_each(|dir| wanted.reach(dir));
        let added = self
            .options
            .add_rpath
            .iter()
            .flat_map(|entries| entries.split(':'));
        added
            .filter(|entry| !entry.is_empty())
            .for_each(|entry| wanted.add(entry));
        (edits, wanted)
    }

    /// The directory of a library that stays outside, if it lies at a fixed place beside the members.
    fn installed_dir(&self, library: &Library) -> Option<PathBuf> {
        let dir = library.dir().canonicalize().ok()?;
        let is_in_prefix = self
            .options
            .prefix
            .as_ref()
            .is_some_and(|prefix| dir.starts_with(prefix));
        let beside = self
            .layout
            .as_installed(library.dir())
            .filter(|dir| is_in_prefix || dir.starts_with(&self.layout.root));
        beside.or_else(|| Some(self.layout.root.join(framework_dir(library)?)))
    }
}

impl Change {
    /// `member` in the place of the one at `old_path`, with the launcher that a moved program leaves.
    pub fn placing(member: Member, old_path: &str, launcher: Option<Member>) -> Vec<Self> {
        let removes = (member.path != old_path).then(|| old_path.to_owned());
        [Self { removes, member }]
            .into_iter()
            .chain(launcher.map(|member| Self {
                removes: None,
                member,
            }))
            .collect()
    }

    pub fn apply_to(self, members: &mut Members) -> Result<()> {
        match self.removes {
            Some(old_path) => {
                members.remove(&old_path);
                members.insert(self.member)
            }
            None => members.replace(self.member),
        }
    }
}
