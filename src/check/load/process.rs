//! Follows the loader from each root of a wheel, and keeps what it would load.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::PathBuf;

use anyhow::Result;

use super::locate::{FileId, Files, Found, Home, Locator};
use super::modules::Modules;
use crate::loader::{Binary, RunPathDirs};
use crate::sys::error::failure;

/// How many needed names all roots may lead to between them. The largest real wheels have 400,000.
const MAX_NEEDS: usize = 4 << 20;
/// What every Python has loaded before the first import, beside itself. Newer glibc has them in one.
const LOADED_BY_EVERY_PYTHON: [&str; 5] = [
    "libc.so.6",
    "libm.so.6",
    "libdl.so.2",
    "libpthread.so.0",
    "libutil.so.1",
];
/// `import torch` opens this with `RTLD_GLOBAL`, so its libraries serve every later module.
const TORCH_GLOBALS: &str = "libtorch_global_deps.so";

/// How a root comes to be loaded.
#[derive(Clone, Copy, PartialEq)]
pub enum RootKind {
    Module,
    /// A program that is installed on `PATH`.
    Command,
    /// A program among the package's files, which may be a tool or a test that is never run.
    OtherProgram,
    /// A library that nothing in the wheel needs: for ctypes, a plugin, or for others to link.
    OtherLibrary,
}

/// One root, and all that loading it brings in.
pub struct Load {
    pub root: FileId,
    pub kind: RootKind,
    /// The files in which symbols are looked up, in the loader's order.
    pub scope: Vec<FileId>,
    /// The first request for each name. The loader answers later ones with the same file.
    pub needs: Vec<Need>,
    file_by_name: HashMap<String, Option<FileId>>,
}

pub struct Need {
    pub by: FileId,
    pub name: String,
    pub found: Found,
}

impl Load {
    /// Whether the wheel is broken if this root does not load.
    pub fn is_essential(&self) -> bool {
        matches!(self.kind, RootKind::Module | RootKind::Command)
    }

    pub fn is_in_python(&self) -> bool {
        matches!(self.kind, RootKind::Module | RootKind::OtherLibrary)
    }

    /// The file that stands for a needed name.
    pub fn file_named(&self, name: &str) -> Option<FileId> {
        *self.file_by_name.get(name)?
    }

    /// The needed names for which there is no file to read.
    pub fn unread_libraries(&self) -> impl Iterator<Item = &str> {
        let unread = self.needs.iter().filter(|need| need.found.file().is_none());
        unread.map(|need| need.name.as_str())
    }
}

/// Every root of a wheel, each as if a new process loaded it.
pub struct Process<'a> {
    pub loads: Vec<Load>,
    pub locator: Locator<'a>,
    /// The interpreter and the libraries that it starts with. Empty if there is none to read.
    pub python: Vec<FileId>,
    /// The interpreter's RPATH, which the loader also searches for what that opens.
    python_rpath: Vec<PathBuf>,
    needs_followed: usize,
}

impl<'a> Process<'a> {
    pub fn load(mut locator: Locator<'a>, modules: &Modules) -> Result<Self> {
        let (python, python_rpath) = locator.read_python()?;
        let mut process = Self {
            loads: Vec::new(),
            locator,
            python,
            python_rpath,
            needs_followed: 0,
        };

        let members = process.files().members();
        let members: Vec<_> = members
            .filter(|id| !modules.for_other_pythons.contains(id))
            .collect();
        let mut libraries = Vec::new();
        for id in members {
            let binary = process.binary(id);
            let kind = if modules.imported.contains(&id) {
                RootKind::Module
            } else if !binary.is_executable() {
                libraries.push(id);
                continue;
            } else if process.locator.layout().is_on_path(&binary.path) {
                RootKind::Command
            } else {
                RootKind::OtherProgram
            };
            process.follow(id, kind)?;
        }
        process.follow_unreached(libraries)?;
        Ok(process)
    }

    pub fn files(&self) -> &Files {
        &self.locator.files
    }

    pub fn binary(&self, id: FileId) -> &Binary {
        &self.files()[id].binary
    }

    /// The files of `load` whose needs are judged. The system's and other distributions' files are
    /// taken to work.
    pub fn judged_files<'l>(&'l self, load: &'l Load) -> impl Iterator<Item = FileId> + 'l {
        load.scope.iter().copied().filter(|id| self.is_judged(*id))
    }

    pub fn is_judged(&self, id: FileId) -> bool {
        matches!(self.files()[id].home, Home::Wheel | Home::Machine)
    }

    /// Makes roots of the libraries that no earlier root loads. A wheel holds no links, so it may
    /// have one library under several file names, of which one is enough.
    fn follow_unreached(&mut self, mut libraries: Vec<FileId>) -> Result<()> {
        let needed = libraries
            .iter()
            .flat_map(|id| &self.binary(*id).linking.needed);
        let needed: HashSet<_> = needed.cloned().collect();
        // One that another needs is judged as part of that one.
        libraries.sort_by_key(|id| needed.contains(self.binary(*id).library_name()));

        let mut reached = HashSet::new();
        let mut loads_seen = 0;
        for id in libraries {
            for file in self.loads[loads_seen..].iter().flat_map(|load| &load.scope) {
                reached.insert(self.files().library_key(*file));
            }
            loads_seen = self.loads.len();
            if !reached.contains(&self.files().library_key(id)) {
                self.follow(id, RootKind::OtherLibrary)?;
            }
        }
        Ok(())
    }

    /// Loads `root` as the loader does: breadth first, and each name once.
    fn follow(&mut self, root: FileId, kind: RootKind) -> Result<()> {
        let mut walk = Walk::new(root, kind);
        let is_in_python = walk.load.is_in_python();
        let inherited = if is_in_python {
            self.python_rpath.clone()
        } else {
            Vec::new()
        };
        walk.add(root, self.binary(root), inherited);
        self.follow_queue(&mut walk)?;

        if is_in_python {
            for id in self.loaded_before(&walk.load)? {
                walk.add(id, self.binary(id), Vec::new());
            }
            self.follow_queue(&mut walk)?;
        }
        self.loads.push(walk.load);
        Ok(())
    }

    fn follow_queue(&mut self, walk: &mut Walk) -> Result<()> {
        while let Some((by, inherited)) = walk.queue.pop_front() {
            let binary = self.files()[by].binary.clone();
            self.count_needs(binary.linking.needed.len())?;
            let dirs = self.locator.run_path_dirs(by, &inherited)?;
            for name in &binary.linking.needed {
                if !walk.load.file_by_name.contains_key(name) {
                    self.follow_need(walk, by, name, &dirs)?;
                }
            }
        }
        Ok(())
    }

    fn follow_need(
        &mut self,
        walk: &mut Walk,
        by: FileId,
        name: &str,
        dirs: &RunPathDirs,
    ) -> Result<()> {
        let found = self.locator.locate(name, by, dirs)?;
        walk.load.file_by_name.insert(name.to_owned(), found.file());
        if let Some(id) = found.file() {
            walk.add(id, self.binary(id), dirs.passed_on.clone());
        }
        let name = name.to_owned();
        walk.load.needs.push(Need { by, name, found });
        Ok(())
    }

    /// The libraries whose symbols serve the root of `load` although it does not need them.
    fn loaded_before(&mut self, load: &Load) -> Result<Vec<FileId>> {
        let mut files = self.locator.c_libraries(&LOADED_BY_EVERY_PYTHON)?;
        if let Some(torch) = load.file_named("libc10.so") {
            files.extend(self.locator.beside(torch, TORCH_GLOBALS)?);
        }
        Ok(files)
    }

    fn count_needs(&mut self, count: usize) -> Result<()> {
        self.needs_followed += count;
        if self.needs_followed > MAX_NEEDS {
            return Err(failure(
                format!("its binaries need libraries more than the limit of {MAX_NEEDS} times"),
                "split the project into several wheels",
            ));
        }
        Ok(())
    }
}

/// A load in progress.
struct Walk {
    load: Load,
    in_scope: HashSet<FileId>,
    /// The files whose needs are yet to be followed, each with the RPATH that it inherits.
    queue: VecDeque<(FileId, Vec<PathBuf>)>,
}

impl Walk {
    fn new(root: FileId, kind: RootKind) -> Self {
        Self {
            load: Load {
                root,
                kind,
                scope: Vec::new(),
                needs: Vec::new(),
                file_by_name: HashMap::new(),
            },
            in_scope: HashSet::new(),
            queue: VecDeque::new(),
        }
    }

    fn add(&mut self, id: FileId, binary: &Binary, inherited: Vec<PathBuf>) {
        if !self.in_scope.insert(id) {
            return;
        }
        self.load.scope.push(id);
        self.queue.push_back((id, inherited));
        if let Some(soname) = &binary.linking.soname {
            let entry = self.load.file_by_name.entry(soname.clone());
            entry.or_insert(Some(id));
        }
    }
}
