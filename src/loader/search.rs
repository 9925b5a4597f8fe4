//! Finds a library by name as the loader does: among the members, and on this machine.

use std::cell::{Cell, LazyCell, RefCell};
use std::collections::{HashMap, HashSet};

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::binary::{Binary, MemberBinary};
use super::layout::InstallLayout;
use super::{file_name, system_dirs};

use crate::run_path::expand_origin;
use crate::sys::error::failure;
use crate::sys::lists::unique;
use crate::sys::paths::{normalize, relative};
use crate::target::{Libc, Platform};

const ETC: &str = "/etc";
/// How many places one search may look at, which bounds the time that a hostile wheel can take.
const MAX_PROBES: usize = 4 << 20;

/// A library on this machine that is not a member.
#[derive(Clone)]
pub struct ExternalLibrary {
    /// The path by which the search reached it.
    pub path: PathBuf,
    /// `path` with every link followed.
    pub real_path: PathBuf,
    pub binary: Arc<Binary>,
}

impl ExternalLibrary {
    /// The library's `$ORIGIN`.
    pub fn dir(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The name of the file that the links lead to, such as `libfoo.so.1.2.3`.
    pub fn real_name(&self) -> String {
        let name = self.real_path.file_name().unwrap_or_default();
        name.to_string_lossy().into_owned()
    }
}

/// What a search of this machine found.
#[derive(Clone)]
pub enum LibraryHit {
    /// A member of an installed package, by its index among those that the search was given.
    Member(usize),
    External(ExternalLibrary),
}

/// The directories that are searched for every file.
pub struct SearchDirs {
    /// Directories in the position of `LD_LIBRARY_PATH`: after an RPATH, and before a RUNPATH.
    pub before_runpath: Vec<PathBuf>,
    pub after_runpath: Vec<PathBuf>,
    /// Whether the loader's configured, cached and default directories come last.
    pub uses_system: bool,
}

impl SearchDirs {
    /// What the loader searches in an empty environment.
    pub fn system_only() -> Self {
        Self {
            before_runpath: Vec::new(),
            after_runpath: Vec::new(),
            uses_system: true,
        }
    }
}

/// The directories that are searched for one file because of its run path.
#[derive(Default, Clone)]
pub struct RunPathDirs {
    /// Its RPATH, and those of the files that led to it.
    pub rpath: Vec<PathBuf>,
    pub runpath: Vec<PathBuf>,
    /// What the libraries that it loads inherit.
    pub passed_on: Vec<PathBuf>,
    /// The file was linked with `-z nodefaultlib`.
    pub skips_defaults: bool,
}

/// The search for the libraries of one set of members, all for one platform.
pub struct LibrarySearch<'a> {
    pub layout: &'a InstallLayout,
    pub platform: Platform,
    is_foreign: bool,
    cwd: &'a Path,
    /// The installed path of each member.
    member_paths: Vec<PathBuf>,
    members_by_path: HashMap<PathBuf, usize>,
    /// The members that are libraries, by file name and by SONAME.
    members_by_name: HashMap<String, Vec<usize>>,
    dirs: SearchDirs,
    configured_dirs: Vec<PathBuf>,
    default_dirs: Vec<PathBuf>,
    cached_dirs: LazyCell<HashMap<String, Vec<PathBuf>>>,
    /// The files read so far, by real path. `None` for one that is never loaded.
    files: RefCell<HashMap<PathBuf, Option<Arc<Binary>>>>,
    /// Files of this machine that will not be there when the members are installed.
    absent_files: HashSet<PathBuf>,
    probes: Cell<usize>,
    probed_paths: RefCell<HashSet<PathBuf>>,
}

impl<'a> LibrarySearch<'a> {
    /// `cwd` is where relative run path entries start.
    pub fn new(
        members: &[MemberBinary],
        layout: &'a InstallLayout,
        platform: Platform,
        dirs: SearchDirs,
        cwd: &'a Path,
    ) -> Self {
        let member_paths: Vec<_> = members
            .iter()
            .map(|it| layout.path_of(&it.member.path))
            .collect();
        let mut configured_dirs = Vec::new();
        let mut default_dirs = Vec::new();
        if dirs.uses_system {
            configured_dirs = system_dirs::configured(platform, ETC.as_ref());
            default_dirs = system_dirs::defaults(platform);
        }
        Self {
            layout,
            platform,
            is_foreign: system_dirs::is_foreign(platform),
            cwd,
            members_by_path: member_paths.iter().cloned().zip(0..).collect(),
            member_paths,
            members_by_name: index_by_name(members),
            dirs,
            configured_dirs,
            default_dirs,
            cached_dirs: LazyCell::new(|| system_dirs::cached_dirs(ETC.as_ref())),
            files: RefCell::default(),
            absent_files: HashSet::new(),
            probes: Cell::new(0),
            probed_paths: RefCell::default(),
        }
    }

    /// Makes the search pass over these files of this machine, given by their real paths.
    pub fn without(self, absent_files: HashSet<PathBuf>) -> Self {
        Self {
            absent_files,
            ..self
        }
    }

    /// The paths that the answers so far depend on: each place that was tried, and the loader's
    /// configuration.
    pub fn paths_consulted(&self) -> Vec<PathBuf> {
        let configuration = ["ld.so.cache", "ld.so.conf", "ld.so.conf.d"];
        let configuration = configuration.map(|name| Path::new(ETC).join(name));
        let probed = self.probed_paths.borrow();
        probed.iter().cloned().chain(configuration).collect()
    }

    /// Every library that this machine's loader has in its cache, in the order of their names.
    pub fn system_libraries(&self) -> Vec<PathBuf> {
        let mut libraries = Vec::new();
        for (name, dirs) in self.cached_dirs.iter() {
            libraries.extend(dirs.iter().map(|dir| dir.join(name)));
        }
        libraries.sort_by(|a, b| (a.file_name(), a).cmp(&(b.file_name(), b)));
        libraries
    }

    fn is_musl(&self) -> bool {
        self.platform.libc == Some(Libc::Musl)
    }

    /// A missing library's name for a message. It has the platform too if that is not this
    /// machine's, where a library of that name may well be installed.
    pub fn describe_missing(&self, name: &str) -> String {
        if self.is_foreign {
            format!("{name} for {}", self.platform)
        } else {
            name.to_owned()
        }
    }

    /// What the run path of a file in `origin` comes to, given the directories that it inherits.
    pub fn run_path_dirs(
        &self,
        binary: &Binary,
        origin: &Path,
        inherited: &[PathBuf],
    ) -> Result<RunPathDirs> {
        let entries = binary.linking.search_path();
        self.count_probes(entries.len() + inherited.len())?;
        let own = entries.iter().flat_map(|entry| self.expand(entry, origin));
        let mut dirs = RunPathDirs {
            skips_defaults: binary.linking.skips_default_dirs,
            ..RunPathDirs::default()
        };

        if binary.linking.runpath.is_some() && !self.is_musl() {
            dirs.runpath = own.collect();
            dirs.passed_on = inherited.to_vec();
            return Ok(dirs);
        }
        dirs.passed_on = unique(own.chain(inherited.iter().cloned()));
        if self.is_musl() {
            // To musl both kinds are alike: both are inherited, and both follow the environment.
            dirs.runpath = dirs.passed_on.clone();
        } else {
            dirs.rpath = dirs.passed_on.clone();
        }
        Ok(dirs)
    }

    /// The directories that a run path entry may stand for. `$LIB` differs between distributions.
    pub fn expand(&self, entry: &str, origin: &Path) -> Vec<PathBuf> {
        let entry = substitute(entry, "PLATFORM", self.platform.arch.name());
        let multiarch = format!("lib/{}", self.platform.multiarch());
        let mut entries = [&multiarch, "lib64", "lib"]
            .map(|lib| substitute(&entry, "LIB", lib))
            .to_vec();
        entries.dedup();
        entries
            .iter()
            .map(|entry| expand_origin(entry, origin).unwrap_or_else(|| self.cwd.join(entry)))
            .collect()
    }

    fn member_at(&self, installed: &Path) -> Option<usize> {
        self.members_by_path.get(installed).copied()
    }

    /// The member that a needed name such as `$ORIGIN/lib/libfoo.so` leads to. The loader opens
    /// such a name without searching.
    pub fn member_by_path(&self, needed: &str, origin: &Path) -> Option<usize> {
        self.member_at(&normalize(&expand_origin(needed, origin)?))
    }

    /// The member of this name that a file's run path leads to.
    pub fn member_on_run_path(&self, name: &str, dirs: &RunPathDirs) -> Result<Option<usize>> {
        self.count_probes(dirs.rpath.len() + dirs.runpath.len())?;
        let mut dirs = dirs.rpath.iter().chain(&dirs.runpath);
        Ok(dirs.find_map(|dir| self.member_at(&normalize(&dir.join(name)))))
    }

    /// The member that could serve for `name` if a run path led to it: the nearest to `origin` with
    /// that file name, or else the only one with that SONAME. Several with one SONAME are
    /// alternatives that the package chooses from as it runs.
    ///
    /// `needed_by` is never the answer: a member that needs its own name wraps another library.
    pub fn member_anywhere(
        &self,
        name: &str,
        origin: &Path,
        needed_by: Option<usize>,
    ) -> Result<Option<usize>> {
        let mut candidates = self.members_by_name.get(name).cloned().unwrap_or_default();
        candidates.retain(|index| Some(*index) != needed_by);
        self.count_probes(candidates.len())?;
        if let [only] = candidates[..] {
            return Ok(Some(only));
        }

        candidates.retain(|index| self.member_paths[*index].ends_with(name));
        let distance = |index: &usize| relative(origin, &self.member_paths[*index]).iter().count();
        Ok(candidates.into_iter().min_by_key(distance))
    }

    /// Searches this machine in the loader's order.
    pub fn find(&self, name: &str, dirs: &RunPathDirs) -> Result<Option<LibraryHit>> {
        let is_default = |dir: &Path| self.default_dirs.iter().any(|it| dir.starts_with(it));
        let is_allowed = |dir: &&PathBuf| !dirs.skips_defaults || !is_default(dir);
        let given = dirs
            .rpath
            .iter()
            .chain(&self.dirs.before_runpath)
            .chain(&dirs.runpath)
            .chain(self.dirs.after_runpath.iter().filter(is_allowed));
        if let Some(hit) = self.find_in(name, given)? {
            return Ok(Some(hit));
        }

        // The host's linker scripts, such as its `libc.so`, are no fault of a foreign binary.
        let may_hold_it = |dir: &&PathBuf| {
            is_allowed(dir) && (!self.is_foreign || Binary::is_elf_file(&dir.join(name)))
        };
        if let Some(hit) = self.find_in(name, self.configured_dirs.iter().filter(may_hold_it))? {
            return Ok(Some(hit));
        }
        let last = self.dirs_in_cache(name).iter().chain(&self.default_dirs);
        self.find_in(name, last.filter(may_hold_it))
    }

    fn dirs_in_cache(&self, name: &str) -> &[PathBuf] {
        if self.is_musl() || !self.dirs.uses_system {
            return &[];
        }
        self.cached_dirs.get(name).map_or(&[], Vec::as_slice)
    }

    /// Searches just these directories, which may be installed ones.
    pub fn find_in(
        &self,
        name: &str,
        dirs: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Option<LibraryHit>> {
        for dir in dirs {
            for path in self.layout.on_this_machine(&dir.as_ref().join(name)) {
                if let Some(hit) = self.open(&path)? {
                    return Ok(Some(hit));
                }
            }
        }
        Ok(None)
    }

    /// The library at `path`. One for another processor or C library is passed over, and a file
    /// that is no library is an error, as it is to the loader.
    pub fn open(&self, path: &Path) -> Result<Option<LibraryHit>> {
        self.count_probes(1)?;
        self.probed_paths.borrow_mut().insert(path.to_owned());
        if !path.is_file() {
            return Ok(None);
        }
        let real_path = fs_err::canonicalize(path)?;
        if let Some(index) = self.member_at(&real_path) {
            return Ok(Some(LibraryHit::Member(index)));
        }

        if self.absent_files.contains(&real_path) {
            return Ok(None);
        }

        match self.read_once(&real_path)? {
            Some(binary) if !self.is_for_platform(&binary) => Ok(None),
            Some(binary) if binary.is_dynamic => Ok(Some(LibraryHit::External(ExternalLibrary {
                path: path.into(),
                real_path,
                binary,
            }))),
            _ => Err(failure(
                format!("{} is not a shared library", path.display()),
                "replace or remove it",
            )),
        }
    }

    fn is_for_platform(&self, binary: &Binary) -> bool {
        let libc = binary.needed_libc();
        binary.arch == Some(self.platform.arch) && (libc.is_none() || libc == self.platform.libc)
    }

    fn read_once(&self, real_path: &Path) -> Result<Option<Arc<Binary>>> {
        let mut files = self.files.borrow_mut();
        if let Some(known) = files.get(real_path) {
            return Ok(known.clone());
        }
        let binary = Binary::of_file(real_path)?.map(Arc::new);
        files.insert(real_path.to_owned(), binary.clone());
        Ok(binary)
    }

    fn count_probes(&self, count: usize) -> Result<()> {
        self.probes.set(self.probes.get() + count);
        if self.probes.get() > MAX_PROBES {
            return Err(failure(
                format!("the search for libraries passed the limit of {MAX_PROBES} places"),
                "shorten the files' search paths",
            ));
        }
        Ok(())
    }
}

fn index_by_name(members: &[MemberBinary]) -> HashMap<String, Vec<usize>> {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for (index, MemberBinary { binary, .. }) in members.iter().enumerate() {
        if !binary.is_executable() {
            for name in unique([file_name(&binary.path), binary.library_name()]) {
                by_name.entry(name.to_owned()).or_default().push(index);
            }
        }
    }
    by_name
}

/// `entry` with `$NAME` and `${NAME}` replaced.
fn substitute(entry: &str, name: &str, value: &str) -> String {
    entry
        .replace(&format!("${{{name}}}"), value)
        .replace(&format!("${name}"), value)
}
