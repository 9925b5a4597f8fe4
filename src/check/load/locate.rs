//! Finds the file for a needed name: where the loader looks, and then where a package that knows
//! better might take it from.

use std::collections::{HashMap, HashSet};
use std::ops::{Index, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::LoadContext;
use super::distributions::Distributions;
use super::members::WheelBinaries;
use super::promise::Promise;
use crate::detect::this_machine;
use crate::loader::outside::{OutsideReason, never_copied};
use crate::loader::{
    Binary, ExternalLibrary, InstallLayout, LibraryHit, LibrarySearch, RunPathDirs, SearchDirs,
    file_name, is_foreign,
};
use crate::target::Libc;

/// An index into [`Files`]. The usable members come first, in their order.
pub type FileId = usize;

/// Whose a file is.
#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    Wheel,
    /// Another distribution in site-packages.
    Distribution,
    /// Every system that the wheel's tag covers has it.
    System,
    /// This machine's build of a system library, for a wheel of another processor. Only the names
    /// of its symbols carry over.
    StandIn,
    /// The interpreter or libpython.
    Python,
    /// It happens to be on this machine.
    Machine,
}

pub struct File {
    pub binary: Arc<Binary>,
    pub home: Home,
    /// Its `$ORIGIN`.
    origin: PathBuf,
}

/// Every file that has been read, each once.
#[derive(Default)]
pub struct Files {
    all: Vec<File>,
    member_count: usize,
    by_real_path: HashMap<PathBuf, FileId>,
}

impl Index<FileId> for Files {
    type Output = File;

    fn index(&self, id: FileId) -> &File {
        &self.all[id]
    }
}

impl Files {
    pub fn members(&self) -> Range<FileId> {
        0..self.member_count
    }

    /// What the copies of one library under several file names share.
    pub fn library_key(&self, id: FileId) -> (PathBuf, String) {
        let File { binary, origin, .. } = &self[id];
        (origin.clone(), binary.library_name().to_owned())
    }

    fn add(&mut self, library: ExternalLibrary, home: Home) -> FileId {
        let origin = library.dir().to_owned();
        let entry = self.by_real_path.entry(library.real_path);
        *entry.or_insert_with(|| {
            self.all.push(File {
                binary: library.binary,
                home,
                origin,
            });
            self.all.len() - 1
        })
    }
}

/// What became of a needed name.
#[derive(Clone, PartialEq)]
pub enum Found {
    /// The loader finds it, or a framework has loaded it by then.
    Reachable(FileId),
    /// The file exists, and the loader does not look there.
    OffPath(FileId),
    /// The member at this path has the name, and cannot be loaded.
    Unusable(String),
    Absent,
}

impl Found {
    pub fn file(&self) -> Option<FileId> {
        match self {
            Self::Reachable(id) | Self::OffPath(id) => Some(*id),
            Self::Unusable(_) | Self::Absent => None,
        }
    }
}

pub struct Locator<'a> {
    pub files: Files,
    pub binaries: &'a WheelBinaries<'a>,
    pub distributions: &'a Distributions<'a>,
    promise: &'a Promise,
    context: LoadContext<'a>,
    search: LibrarySearch<'a>,
    /// The search for this machine's own platform, which finds Python's libraries and stand-ins.
    host_search: LibrarySearch<'a>,
    /// The paths of the members that are not usable binaries, by file name.
    other_members: HashMap<&'a str, &'a str>,
    c_libraries: Option<Vec<FileId>>,
}

impl<'a> Locator<'a> {
    pub fn new(
        binaries: &'a WheelBinaries<'a>,
        layout: &'a InstallLayout,
        promise: &'a Promise,
        distributions: &'a Distributions<'a>,
        context: LoadContext<'a>,
    ) -> Self {
        let search_for = |members, platform| {
            let dirs = SearchDirs {
                before_runpath: context.env.paths("LD_LIBRARY_PATH"),
                ..SearchDirs::system_only()
            };
            // A relative run path works only from one directory, which is not the user's.
            LibrarySearch::new(members, layout, platform, dirs, Path::new("/"))
        };
        let mut files = Files::default();
        files.all.extend(binaries.usable.iter().map(|it| File {
            binary: Arc::new(it.binary.clone()),
            home: Home::Wheel,
            origin: layout.dir_of(&it.member.path),
        }));
        files.member_count = files.all.len();

        let usable: HashSet<_> = binaries.usable.iter().map(|it| &it.member.path).collect();
        let others = binaries
            .wheel
            .members
            .iter()
            .filter(|it| !usable.contains(&it.path));
        Self {
            files,
            binaries,
            distributions,
            promise,
            context,
            search: search_for(&binaries.usable, promise.platform)
                .without(distributions.replaced.clone()),
            host_search: search_for(&[], this_machine()),
            other_members: others
                .map(|it| (file_name(&it.path), it.path.as_str()))
                .collect(),
            c_libraries: None,
        }
    }

    pub fn layout(&self) -> &InstallLayout {
        self.search.layout
    }

    /// The paths of this machine that the answers so far depend on.
    pub fn paths_consulted(&self) -> Vec<PathBuf> {
        let read = self.files.by_real_path.keys().cloned().collect();
        [
            self.search.paths_consulted(),
            self.host_search.paths_consulted(),
            read,
        ]
        .concat()
    }

    /// Every library that this machine's loader knows.
    pub fn system_libraries(&self) -> Vec<PathBuf> {
        self.host_search.system_libraries()
    }

    pub fn run_path_dirs(&self, id: FileId, inherited: &[PathBuf]) -> Result<RunPathDirs> {
        let File { binary, origin, .. } = &self.files[id];
        self.search.run_path_dirs(binary, origin, inherited)
    }

    /// The file for `name`, which `by` needs.
    pub fn locate(&mut self, name: &str, by: FileId, dirs: &RunPathDirs) -> Result<Found> {
        if let Some(id) = self.as_the_loader_does(name, by, dirs)? {
            return Ok(Found::Reachable(id));
        }
        if self.promise.is_system_library(name) {
            return Ok(self
                .system_library(name)?
                .map_or(Found::Absent, Found::Reachable));
        }

        let name = file_name(name);
        if let Some(id) = self
            .search
            .member_anywhere(name, &self.files[by].origin, Some(by))?
        {
            return Ok(Found::OffPath(id));
        }
        if let Some(path) = self.other_members.get(name) {
            return Ok(Found::Unusable((*path).to_owned()));
        }
        let distributions = self.distributions;
        if let Some(id) = self.find_in(name, &distributions.framework_dirs())? {
            return Ok(Found::Reachable(id));
        }
        let linked_from = self.context.build.map_or(&[][..], |it| &it.library_dirs);
        let elsewhere = [distributions.dirs_with(name), linked_from].concat();
        Ok(self
            .find_in(name, &elsewhere)?
            .map_or(Found::Absent, Found::OffPath))
    }

    fn as_the_loader_does(
        &mut self,
        name: &str,
        by: FileId,
        dirs: &RunPathDirs,
    ) -> Result<Option<FileId>> {
        let hit = if name.contains('/') {
            let origin = &self.files[by].origin;
            if let Some(member) = self.search.member_by_path(name, origin) {
                return Ok(Some(member));
            }
            let directory = name.strip_suffix(file_name(name)).unwrap_or_default();
            let dirs = self.search.expand(directory, origin);
            self.search.find_in(file_name(name), dirs)?
        } else {
            if let Some(member) = self.search.member_on_run_path(name, dirs)? {
                return Ok(Some(member));
            }
            self.search.find(name, dirs)?
        };
        Ok(hit.map(|hit| self.add(hit, name)))
    }

    /// The library `name` in the directory of another.
    pub fn beside(&mut self, other: FileId, name: &str) -> Result<Option<FileId>> {
        self.find_in(name, &[self.files[other].origin.clone()])
    }

    /// The C library of the wheel's platform. `of_glibc` names its parts.
    pub fn c_libraries(&mut self, of_glibc: &[&str]) -> Result<Vec<FileId>> {
        if let Some(known) = &self.c_libraries {
            return Ok(known.clone());
        }
        let is_musl = self.promise.platform.libc == Some(Libc::Musl);
        let mut files = Vec::new();
        for name in if is_musl { &["libc.so"] } else { of_glibc } {
            files.extend(self.system_library(name)?);
        }
        Ok(self.c_libraries.insert(files).clone())
    }

    /// A library that the tag promises, or a stand-in for it.
    fn system_library(&mut self, name: &str) -> Result<Option<FileId>> {
        let platform = self.promise.platform;
        let no_run_path = RunPathDirs::default();
        if platform.libc == Some(Libc::Musl) && Libc::of_library(name) == platform.libc {
            // musl's loader is its C library too.
            let loader = format!("/lib/ld-musl-{}.so.1", platform.arch);
            let hit = self.search.open(loader.as_ref())?;
            return Ok(hit.map(|hit| self.add(hit, name)));
        }
        Ok(match self.host_search.find(name, &no_run_path)? {
            Some(LibraryHit::External(library)) if is_foreign(platform) => {
                Some(self.files.add(library, Home::StandIn))
            }
            hit => hit.map(|hit| self.add(hit, name)),
        })
    }

    /// Searches directories that the loader does not, where a file may as well be a linker script.
    fn find_in(&mut self, name: &str, dirs: &[PathBuf]) -> Result<Option<FileId>> {
        for dir in dirs
            .iter()
            .filter(|dir| Binary::is_elf_file(&dir.join(name)))
        {
            if let Some(hit) = self.search.find_in(name, [dir])? {
                return Ok(Some(self.add(hit, name)));
            }
        }
        Ok(None)
    }

    fn add(&mut self, hit: LibraryHit, name: &str) -> FileId {
        let library = match hit {
            LibraryHit::Member(id) => return id,
            LibraryHit::External(library) => library,
        };
        let home = if never_copied(file_name(name)) == Some(OutsideReason::Python) {
            Home::Python
        } else if self.distributions.hold(&library.real_path) {
            Home::Distribution
        } else if self.promise.is_system_library(name) {
            Home::System
        } else {
            Home::Machine
        };
        self.files.add(library, home)
    }

    /// Reads the interpreter and the libraries that it starts with, and returns them with its
    /// RPATH. In a cross build that is this machine's interpreter, whose symbols are the same.
    pub fn read_python(&mut self) -> Result<(Vec<FileId>, Vec<PathBuf>)> {
        let executable = self.context.python.map(|it| &it.interpreter.executable);
        let Some(path) = executable.filter(|path| Binary::is_elf_file(path)) else {
            return Ok(Default::default());
        };
        let real_path = fs_err::canonicalize(path)?;
        let Some(binary) = Binary::of_file(&real_path)? else {
            return Ok(Default::default());
        };
        let interpreter = ExternalLibrary {
            path: real_path.clone(),
            real_path,
            binary: Arc::new(binary),
        };
        let dirs = self
            .host_search
            .run_path_dirs(&interpreter.binary, interpreter.dir(), &[])?;

        let is_foreign = is_foreign(self.promise.platform);
        let mut files = vec![self.files.add(interpreter.clone(), Home::Python)];
        for name in &interpreter.binary.linking.needed {
            files.extend(match self.host_search.find(name, &dirs)? {
                Some(LibraryHit::External(library)) if is_foreign => {
                    Some(self.files.add(library, Home::StandIn))
                }
                hit => hit.map(|hit| self.add(hit, name)),
            });
        }
        Ok((
            files,
            if is_foreign {
                Vec::new()
            } else {
                dirs.passed_on
            },
        ))
    }
}
