//! The last step of a repair: name the copies, and patch every file that needs it.

use std::collections::HashMap;

use anyhow::Result;
use rayon::prelude::*;

use super::context::RepairContext;
use super::copy_rules::with_hash;
use super::edits::EditPlanner;
use super::link_graph::{FileSource, LinkGraph, LinkedFile};
use super::nvidia_wheels::NvidiaWheels;
use super::placement::{MemberChange, Placement};
use super::provenance::package_of;
use super::report::{Copied, RepairReport};
use crate::binary::elf::Edits;
use crate::loader::{Binary, Blob, InstallLayout, file_name};
use crate::manifest::{PatcherChoice, RepairOptions};
use crate::run_path::{self, Patching, is_nvrtc};
use crate::sys::digest::Digest;
use crate::sys::error::failure;
use crate::sys::paths::member_path;

/// Turns a link graph into changes to the members.
pub struct Rewriter<'a> {
    pub graph: &'a LinkGraph,
    pub layout: &'a InstallLayout,
    pub options: &'a RepairOptions,
    pub context: &'a RepairContext<'a>,
    /// The name that `<package>.scripts` starts with.
    pub package: &'a str,
    /// Where copies go, from the root of the wheel.
    pub copies_dir: &'a str,
    pub nvidia: &'a NvidiaWheels,
}

/// Where a file of the graph is in the repaired wheel, unless it is a program that has to move.
struct NamedFile {
    path: String,
    /// The SHA-256 of a copy's source. `None` for a member.
    source_digest: Option<Digest>,
}

/// What becomes of one file. A member that is right already has no changes.
#[derive(Default)]
struct RewrittenFile {
    changes: Vec<MemberChange>,
    copied: Option<Copied>,
    /// The path of a member that was edited.
    patched: Option<String>,
    warnings: Vec<String>,
}

impl Rewriter<'_> {
    /// Returns the changes, and lists them in `report`. `is_member` tells whether a path is taken.
    pub fn run(
        &self,
        is_member: impl Fn(&str) -> bool,
        report: &mut RepairReport,
    ) -> Result<Vec<MemberChange>> {
        // Hashing a large library takes long, so each file is a job of its own.
        let files = self.graph.files.par_iter().with_max_len(1);
        let named: Vec<_> = files.map(|it| self.name(it)).collect::<Result<_>>()?;
        let paths: Vec<_> = named.iter().map(|it| it.path.clone()).collect();
        let planner = EditPlanner::new(
            self.graph,
            &paths,
            self.copies_dir,
            self.layout,
            self.options,
            self.nvidia,
        );

        // Collected first, so that the same input always gives the same error.
        let rewritten: Vec<_> = self
            .distinct_files(&named)?
            .into_par_iter()
            .map(|index| self.rewrite(index, &named[index], &planner))
            .collect();
        let mut changes = Vec::new();
        for file in rewritten {
            let file = file?;
            changes.extend(file.changes);
            report.copied.extend(file.copied);
            report.patched.extend(file.patched);
            report.warnings.extend(file.warnings);
        }

        if let Some(copy) = report.copied.iter().find(|copy| is_member(&copy.path)) {
            let source = copy.source.display();
            let message = format!("the copy of {source} would replace {}", copy.path);
            return Err(failure(message, "choose another place with --lib-dir"));
        }
        report.copied.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }

    fn name(&self, file: &LinkedFile) -> Result<NamedFile> {
        let binary = &file.binary;
        let Some(copy) = file.as_copy() else {
            return Ok(NamedFile {
                path: binary.path.clone(),
                source_digest: None,
            });
        };
        let digest = binary.blob.original_digest(self.context.fingerprints)?;
        let name = match &copy.fixed_name {
            Some(name) => name.clone(),
            None => with_hash(file_name(&binary.path), digest),
        };
        Ok(NamedFile {
            path: member_path(self.copies_dir, &name),
            source_digest: Some(digest),
        })
    }

    /// The indices of the files, less any copy that an earlier repair made or that was found twice.
    fn distinct_files(&self, named: &[NamedFile]) -> Result<Vec<usize>> {
        let mut first_at_path = HashMap::new();
        let mut distinct = Vec::new();
        for (index, file) in named.iter().enumerate() {
            let first = *first_at_path.entry(&file.path).or_insert(index);
            let first_digest = named[first].source_digest;
            if first == index {
                distinct.push(index);
            } else if first_digest.is_some() && first_digest != file.source_digest {
                return Err(failure(
                    format!(
                        "two different libraries would both be {}: {} and {}",
                        file.path,
                        self.graph.files[first].binary.path,
                        self.graph.files[index].binary.path
                    ),
                    "link against one installation, and keep the other off LD_LIBRARY_PATH",
                ));
            }
        }
        Ok(distinct)
    }

    fn rewrite(
        &self,
        index: usize,
        named: &NamedFile,
        planner: &EditPlanner,
    ) -> Result<RewrittenFile> {
        let file = &self.graph.files[index];
        let planned = planner.plan(index);
        let placement =
            Placement::choose(&named.path, &planned.run_path, self.layout, self.package)?;
        let edits = self.with_run_path(planned.names, &file.binary, &placement);
        let blob = self.patch(&file.binary, &edits)?;

        let mut rewritten = RewrittenFile {
            warnings: planned.warnings,
            ..RewrittenFile::default()
        };
        if file.as_copy().is_none() && !blob.is_patched() && !placement.moves() {
            return Ok(rewritten);
        }
        let digest = match named.source_digest {
            Some(digest) => digest,
            None => blob.original_digest(self.context.fingerprints)?,
        };
        let is_executable = match &file.source {
            FileSource::Member { is_executable } => {
                rewritten.patched = Some(named.path.clone());
                *is_executable
            }
            FileSource::Copy(copy) => {
                rewritten.copied = Some(Copied {
                    path: named.path.clone(),
                    source: copy.real_path.clone(),
                    sha256: digest,
                    size: blob.size(),
                    why: copy.why.clone(),
                    package: package_of(&copy.real_path, self.context),
                });
                true
            }
        };
        rewritten.changes = placement.into_changes(blob.into_content(digest), is_executable);
        Ok(rewritten)
    }

    /// `edits`, with the run path that the file needs in its place.
    fn with_run_path(&self, mut edits: Edits, binary: &Binary, placement: &Placement) -> Edits {
        if binary.is_dynamic {
            let is_from_wheel = |name: &String| self.nvidia.dirs.contains_key(name);
            let mut needed = binary.linking.needed.iter();
            let patching = Patching::Repairing {
                renames_libraries: !edits.rename.is_empty(),
                uses_nvrtc_wheel: needed.any(|name| is_nvrtc(name) && is_from_wheel(name)),
            };
            let entries = placement.entries.clone();
            edits.search_path = run_path::edit(&binary.linking, entries, patching);
        }
        edits
    }

    /// The file's bytes, stripped if that is asked for, and then edited.
    fn patch(&self, binary: &Binary, edits: &Edits) -> Result<Blob> {
        let mut binary = binary.clone();
        if self.options.strip {
            binary.blob.apply(binary.with_elf(|elf| elf.strip())?);
        }
        let patch = binary.with_elf(|elf| elf.patch(edits))?;
        if patch.is_some() && self.options.patcher == PatcherChoice::Forbidden {
            return Err(failure(
                format!("{} must be patched", binary.path),
                "leave out --patcher none",
            ));
        }
        binary.blob.apply(patch);
        Ok(binary.blob)
    }
}
