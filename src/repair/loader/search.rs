//! Finding a library by name as the loader does, without running anything.

use std::cell::{Cell, LazyCell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::binary::Binary;
use super::layout::{Layout, expand_origin};
use super::options::{Host, RepairOptions};
use super::policy::{Libc, Policy};
use super::rules::{Reason, never_copied};
use super::system_dirs;
use crate::sys::error::failure;
use crate::sys::paths::{normalize, relative};

const ETC: &str = "/etc";
/// Directories looked into in one run.
const MAX_PROBES: usize = 4 << 20;

/// A library of this machine.
#[derive(Clone)]
pub struct Library {
    /// As the search reached it. Its directory is the library's `$ORIGIN`.
    pub path: PathBuf,
    /// With every link followed.
    pub real_path: PathBuf,
    pub binary: Arc<Binary>,
}

impl Library {
    pub fn dir(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub fn real_name(&self) -> String {
        self.real_path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }
}

#[derive(Clone)]
pub enum Found {
    /// By its place in the list that the `Finder` was given.
    Member(usize),
    Library(Library),
}

/// The directories that one file has the loader search.
#[derive(Default, Clone)]
pub struct FileDirs {
    /// Its RPATH, and those of the files that led to it.
    pub rpath: Vec<PathBuf>,
    pub runpath: Vec<PathBuf>,
    pub skips_defaults: bool,
}

pub struct Finder<'a> {
    pub layout: &'a Layout,
    policy: Policy,
    cwd: &'a Path,
    /// The installed path of each member.
    members: Vec<PathBuf>,
    by_path: HashMap<PathBuf, usize>,
    by_name: HashMap<String, Vec<usize>>,
    from_environment: Vec<PathBuf>,
    configured: Vec<PathBuf>,
    /// Empty if `--ldpaths` stands in for the system.
    defaults: Vec<PathBuf>,
    cached: LazyCell<HashMap<String, Vec<PathBuf>>>,
    files: RefCell<HashMap<PathBuf, Option<Arc<Binary>>>>,
    probes: Cell<usize>,
}

impl<'a> Finder<'a> {
    pub fn new<'m>(
        members: impl Iterator<Item = (&'m str, &'m Binary)>,
        layout: &'a Layout,
        policy: Policy,
        options: &RepairOptions,
        host: &Host<'a>,
    ) -> Self {
        let mut from_environment = [
            host.library_dirs,
            &host.env.paths("AUDITWHEEL_LD_LIBRARY_PATH"),
        ]
        .concat();
        let mut configured: Vec<_> = options
            .prefix
            .iter()
            .map(|prefix| prefix.join("lib"))
            .collect();
        let mut defaults = Vec::new();
        if let Some(ldpaths) = &options.ldpaths {
            configured.extend(ldpaths.iter().cloned());
        } else {
            // To the loader, an empty entry is the current directory.
            let entries = host
                .env
                .get("LD_LIBRARY_PATH")
                .into_iter()
                .flat_map(|path| path.split([':', ';']));
            from_environment.extend(entries.map(|entry| host.env.absolute(entry)));
            configured.extend(system_dirs::configured(&policy, ETC.as_ref()));
            defaults = system_dirs::defaults(&policy);
        }
        let (mut paths, mut by_name) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for (index, (member, binary)) in members.enumerate() {
            paths.push(layout.path_of(member));
            let file_name = file_name(member);
            let soname = binary
                .linking
                .soname
                .as_deref()
                .filter(|soname| *soname != file_name);
            for name in [file_name]
                .into_iter()
                .chain(soname)
                .filter(|_| !binary.is_executable())
            {
                by_name.entry(name.to_owned()).or_default().push(index);
            }
        }
        Self {
            layout,
            policy,
            cwd: host.env.cwd(),
            by_path: paths.iter().cloned().zip(0..).collect(),
            members: paths,
            by_name,
            from_environment,
            configured,
            defaults,
            cached: LazyCell::new(|| system_dirs::cached_dirs(ETC.as_ref())),
            files: RefCell::default(),
            probes: 0.into(),
        }
    }

    /// What a file in `origin` searches, given the RPATH that it inherits. Also returns what it passes on.
    pub fn dirs_of(
        &self,
        binary: &Binary,
        origin: &Path,
        inherited: &[PathBuf],
    ) -> Result<(FileDirs, Vec<PathBuf>)> {
        self.count_probes(binary.linking.search_path().len() + inherited.len())?;
        let own = binary
            .linking
            .search_path()
            .into_iter()
            .flat_map(|entry| self.expand(entry, origin));
        let mut dirs = FileDirs {
            skips_defaults: binary.linking.skips_default_dirs,
            ..FileDirs::default()
        };
        if self.policy.libc == Libc::Glibc && binary.linking.runpath.is_some() {
            dirs.runpath = own.collect();
            return Ok((dirs, inherited.to_vec()));
        }
        let chain: indexmap::IndexSet<_> = own.chain(inherited.iter().cloned()).collect();
        let chain = Vec::from_iter(chain);
        match self.policy.libc {
            Libc::Glibc => dirs.rpath = chain.clone(),
            // musl makes no difference between the two: both are inherited, and both come after the environment.
            Libc::Musl => dirs.runpath = chain.clone(),
        }
        Ok((dirs, chain))
    }

    /// `$LIB` differs between distributions, so an entry may stand for several directories.
    pub fn expand(&self, entry: &str, origin: &Path) -> Vec<PathBuf> {
        let with = |entry: &str, name: &str, value: &str| {
            entry
                .replace(&format!("${{{name}}}"), value)
                .replace(&format!("${name}"), value)
        };
        let entry = with(entry, "PLATFORM", self.policy.architecture);
        let libs = [
            &format!("lib/{}", system_dirs::multiarch(&self.policy)),
            "lib64",
            "lib",
        ];
        let mut entries = libs.map(|lib| with(&entry, "LIB", lib)).to_vec();
        entries.dedup();
        entries
            .iter()
            .map(|entry| expand_origin(entry, origin).unwrap_or_else(|| self.cwd.join(entry)))
            .collect()
    }

    fn member_at(&self, installed: &Path) -> Option<usize> {
        self.by_path.get(installed).copied()
    }

    /// The member that a needed name such as `$ORIGIN/lib/libfoo.so` leads to. The loader searches for no such name.
    pub fn member_by_path(&self, needed: &str, origin: &Path) -> Option<usize> {
        self.member_at(&normalize(&expand_origin(needed, origin)?))
    }

    /// The member that a file's own directories lead to.
    pub fn member_in(&self, name: &str, dirs: &FileDirs) -> Result<Option<usize>> {
        self.count_probes(dirs.rpath.len() + dirs.runpath.len())?;
        Ok(dirs
            .rpath
            .iter()
            .chain(&dirs.runpath)
            .find_map(|dir| self.member_at(&normalize(&dir.join(name)))))
    }

    /// The nearest member with this file name, or else the only one with this SONAME. Several with one SONAME
    /// are alternatives that the package chooses from as it runs. A driver in a wheel is a stub, and a `user`
    /// that needs its own name wraps another library.
    pub fn member_named(
        &self,
        name: &str,
        origin: &Path,
        user: Option<usize>,
    ) -> Result<Option<usize>> {
        let candidates = self
            .by_name
            .get(name)
            .filter(|_| never_copied(name) != Some(Reason::Driver));
        let candidates: Vec<_> = candidates
            .into_iter()
            .flatten()
            .copied()
            .filter(|it| Some(*it) != user)
            .collect();
        self.count_probes(candidates.len())?;
        let named = candidates
            .iter()
            .copied()
            .filter(|index| self.members[*index].ends_with(name));
        let nearest =
            named.min_by_key(|index| relative(origin, &self.members[*index]).components().count());
        Ok(nearest.or(if let [only] = candidates[..] {
            Some(only)
        } else {
            None
        }))
    }

    /// Searches this machine in the loader's order.
    pub fn find(&self, name: &str, dirs: &FileDirs) -> Result<Option<Found>> {
        let is_default = |path: &Path| {
            self.defaults
                .iter()
                .any(|default| path.starts_with(default))
        };
        let is_allowed = |path: &&PathBuf| !dirs.skips_defaults || !is_default(path);
        let first = dirs
            .rpath
            .iter()
            .chain(&self.from_environment)
            .chain(&dirs.runpath);
        if let Some(found) =
            self.find_in(name, first.chain(self.configured.iter().filter(is_allowed)))?
        {
            return Ok(Some(found));
        }
        let uses_cache = self.policy.libc == Libc::Glibc && !self.defaults.is_empty();
        let cached = uses_cache
            .then(|| self.cached.get(name))
            .flatten()
            .into_iter()
            .flatten();
        self.find_in(name, cached.chain(&self.defaults).filter(is_allowed))
    }

    pub fn find_in(
        &self,
        name: &str,
        dirs: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Option<Found>> {
        for dir in dirs {
            for path in self.layout.on_this_machine(&dir.as_ref().join(name)) {
                if let Some(found) = self.open(&path)? {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }

    /// Like the loader, this passes over a library for another architecture, and stops at a file that is none.
    pub fn open(&self, path: &Path) -> Result<Option<Found>> {
        self.count_probes(1)?;
        if !path.is_file() {
            return Ok(None);
        }
        let real_path = fs_err::canonicalize(path)?;
        if let Some(index) = self.member_at(&real_path) {
            return Ok(Some(Found::Member(index)));
        }
        if !self.files.borrow().contains_key(&real_path) {
            let binary = Binary::of_file(&real_path)?.map(Arc::new);
            self.files.borrow_mut().insert(real_path.clone(), binary);
        }
        match self.files.borrow()[&real_path].clone() {
            Some(binary) if binary.target.architecture() != Some(self.policy.architecture) => {
                Ok(None)
            }
            Some(binary) if binary.is_dynamic => Ok(Some(Found::Library(Library {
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

    fn count_probes(&self, count: usize) -> Result<()> {
        self.probes.set(self.probes.get() + count);
        match self.probes.get() <= MAX_PROBES {
            true => Ok(()),
            false => Err(failure(
                format!("the search for libraries passed the limit of {MAX_PROBES} places"),
                "shorten the files' search paths",
            )),
        }
    }
}

/// The last part of a member's path or of a needed name.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
