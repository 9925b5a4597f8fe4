//! What a repair changes in one file: its SONAME, its needed names and its run path.

use std::path::{Path, PathBuf};

use super::link_graph::{FileSource, LinkGraph, LinkedFile, NeededLibrary, Provider};
use super::nvidia_wheels::NvidiaWheels;
use crate::binary::elf::Edits;
use crate::loader::outside::{OutsideReason, framework_dir};
use crate::loader::{ExternalLibrary, InstallLayout, file_name};
use crate::manifest::RepairOptions;
use crate::run_path::{RunPath, expand_origin, starts_at_origin};
use crate::sys::paths::normalize;

/// The edits of one file. Its run path is not yet spelled, since the file may have to move.
#[derive(Default)]
pub struct PlannedEdits {
    /// The changes to names. `search_path` is left unset.
    pub names: Edits,
    pub run_path: RunPath,
    pub warnings: Vec<String>,
}

/// Plans the edits of any file of a graph.
pub struct EditPlanner<'a> {
    graph: &'a LinkGraph,
    /// The path in the repaired wheel of each file of the graph.
    paths: &'a [String],
    layout: &'a InstallLayout,
    options: &'a RepairOptions,
    nvidia: &'a NvidiaWheels,
    /// The installed directories that every file reaches, since any may open what lies there.
    common_dirs: Vec<PathBuf>,
}

impl<'a> EditPlanner<'a> {
    pub fn new(
        graph: &'a LinkGraph,
        paths: &'a [String],
        copies_dir: &str,
        layout: &'a InstallLayout,
        options: &'a RepairOptions,
        nvidia: &'a NvidiaWheels,
    ) -> Self {
        let included = graph.included.iter();
        let mut common_dirs: Vec<_> = included.map(|it| layout.dir_of(&paths[*it])).collect();
        if let Some(prefix) = &options.prefix {
            let copies_dir = layout.path_of(copies_dir);
            if paths.iter().any(|path| layout.dir_of(path) == copies_dir) {
                common_dirs.push(copies_dir);
            }
            if let Some(prefix) = layout.as_installed(prefix) {
                common_dirs.push(prefix.join("lib"));
            }
        }
        Self {
            graph,
            paths,
            layout,
            options,
            nvidia,
            common_dirs,
        }
    }

    /// The run path has, in order: the file's own entries, the wheel's libraries, the common
    /// directories, other distributions' libraries, and `--add-rpath`.
    pub fn plan(&self, index: usize) -> PlannedEdits {
        let file = &self.graph.files[index];
        if !file.binary.is_dynamic {
            return PlannedEdits::default();
        }
        let path = &self.paths[index];
        let mut draft = Draft {
            file,
            path,
            origin: self.layout.dir_of(path),
            edits: PlannedEdits::default(),
            outside_dirs: Vec::new(),
        };

        draft.start();
        if file.dlopens_neighbours || self.options.prefix.is_some() {
            draft.edits.run_path.reach(draft.origin.clone());
        }
        for needed in &file.needed {
            match &needed.provider {
                Provider::File(other) => self.link_inside(&mut draft, needed, *other),
                Provider::Outside(reason, found) => {
                    self.link_outside(&mut draft, needed, *reason, found.as_ref());
                }
            }
        }

        let mut edits = draft.edits;
        for dir in &self.common_dirs {
            // A library outside site-packages cannot move. It is not refused over what it may
            // never open.
            if self.layout.has_fixed_path(&draft.origin, dir) || file.binary.is_executable() {
                edits.run_path.reach(dir.clone());
            }
        }
        for dir in draft.outside_dirs {
            edits.run_path.reach(dir);
        }
        let added = self.options.add_rpath.iter().flat_map(|it| it.split(':'));
        for entry in added.filter(|entry| !entry.is_empty()) {
            edits.run_path.add_literal(entry);
        }
        edits
    }

    /// Leads a needed name to the file `other` of the wheel.
    fn link_inside(&self, draft: &mut Draft, needed: &NeededLibrary, other: usize) {
        let other = &self.paths[other];
        // A name that is the right path already stays: a search could find another file first. But
        // a program may have to move, which would break the path.
        let by_path = expand_origin(&needed.name, &draft.origin).map(|path| normalize(&path));
        if by_path == Some(self.layout.path_of(other)) && !draft.file.binary.is_executable() {
            return;
        }
        draft.edits.run_path.reach(self.layout.dir_of(other));
        draft.rename(needed, file_name(other));
    }

    fn link_outside(
        &self,
        draft: &mut Draft,
        needed: &NeededLibrary,
        reason: OutsideReason,
        found: Option<&ExternalLibrary>,
    ) {
        let name = file_name(&needed.name);
        // A program that embeds Python has no interpreter around it to provide the symbols.
        if reason == OutsideReason::Python && !draft.file.binary.is_executable() {
            draft.edits.names.remove.insert(needed.name.clone());
            draft.edits.warnings.push(format!(
                "{} no longer needs {name}: the interpreter provides its symbols",
                draft.path
            ));
            return;
        }

        let installed_dir = match reason {
            OutsideReason::Driver => None,
            OutsideReason::NvidiaWheel => {
                let dir = self.nvidia.dirs.get(name);
                dir.map(|dir| self.layout.site_packages.join(dir))
            }
            _ => found.and_then(|library| self.installed_dir(library)),
        };
        if let Some(dir) = installed_dir {
            draft.outside_dirs.push(dir);
        } else if let (OutsideReason::NotSelected, Some(library)) = (reason, found) {
            // Such a result is only for machines like this one, and must go on working there.
            draft.keep_entries(|entry| Path::new(entry) == library.dir());
            return;
        }

        // The name loses its directory, which may be the only way to a library that stays outside.
        if let Some((dir, _)) = needed.name.rsplit_once('/')
            && starts_at_origin(dir)
            && draft.file.as_copy().is_none()
        {
            draft.edits.run_path.keep(dir);
        }
        // A framework may have its copy of a library under another name.
        let in_framework = found.filter(|_| reason == OutsideReason::Framework);
        let file = in_framework.and_then(|library| library.path.file_name()?.to_str());
        draft.rename(needed, file.unwrap_or(name));
    }

    /// The installed directory of a library that stays outside, if it has a fixed place beside the
    /// wheel: in site-packages, or in `--prefix`.
    fn installed_dir(&self, library: &ExternalLibrary) -> Option<PathBuf> {
        let real_dir = library.dir().canonicalize().ok()?;
        let prefix = self.options.prefix.as_ref();
        let is_in_prefix = prefix.is_some_and(|prefix| real_dir.starts_with(prefix));
        let site_packages = &self.layout.site_packages;
        match self.layout.as_installed(library.dir()) {
            Some(dir) if is_in_prefix || dir.starts_with(site_packages) => Some(dir),
            _ => Some(site_packages.join(framework_dir(library.dir())?)),
        }
    }
}

/// The edits of one file while they are being planned.
struct Draft<'a> {
    file: &'a LinkedFile,
    /// The file's path in the repaired wheel.
    path: &'a str,
    origin: PathBuf,
    edits: PlannedEdits,
    /// The installed directories of its libraries that stay outside.
    outside_dirs: Vec<PathBuf>,
}

impl Draft<'_> {
    /// A member keeps its relative entries. A copy starts with none, and takes its new name.
    fn start(&mut self) {
        match &self.file.source {
            FileSource::Member { .. } => self.keep_entries(starts_at_origin),
            FileSource::Copy(copy) if copy.fixed_name.is_none() => {
                self.edits.names.soname = Some(file_name(self.path).to_owned());
            }
            FileSource::Copy(_) => {}
        }
    }

    fn keep_entries(&mut self, is_kept: impl Fn(&str) -> bool) {
        for entry in self.file.binary.linking.search_path() {
            if is_kept(entry) {
                self.edits.run_path.keep(entry);
            }
        }
    }

    fn rename(&mut self, needed: &NeededLibrary, new_name: &str) {
        if needed.name != new_name {
            let renames = &mut self.edits.names.rename;
            renames.insert(needed.name.clone(), new_name.to_owned());
        }
    }
}
