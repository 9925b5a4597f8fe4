//! Which directories to watch for a build's inputs, and which changes in them count.
//!
//! The system reports a change under the real path, so all paths here are real ones. Every directory
//! and link on the way to an input counts too, since replacing one replaces the input.

use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};
use ignore::WalkBuilder;

use super::inputs::{BuildInputs, GlobbedDir};
use crate::pipeline::editable::is_install_record;
use crate::sys::fingerprints::Signature;
use crate::sys::glob::{self, Wildcards};

/// The files that mark a virtual environment, a CMake build tree and a cache.
const TOOL_DIRECTORY_MARKS: [&str; 3] = ["pyvenv.cfg", "CMakeCache.txt", "CACHEDIR.TAG"];
/// How the names end of what editors and running programs leave beside the sources.
const SCRATCH_ENDINGS: [&str; 6] = ["~", "#", ".log", ".tmp", ".pyc", "__pycache__"];
/// How far the times of files may be behind the clock.
const CLOCK_LAG: Duration = Duration::from_millis(20);

/// Which entries of a directory count, besides those that are inputs themselves.
#[derive(PartialEq)]
enum Rule {
    AnyChange,
    /// Any that comes or goes.
    AnyEntry,
    /// One that comes or goes under a name that was looked up, and so may hide another header.
    LookedUp,
    /// One that comes or goes and matches, or is a directory that may hold matches.
    Matching(GlobbedDir),
}

#[derive(Default)]
pub struct WatchList {
    began: Option<SystemTime>,
    project: PathBuf,
    /// The build directory, as it was given and by its real path.
    build_dirs: Vec<PathBuf>,
    own_dirs: Vec<PathBuf>,
    /// Where editable installs have their records, by its real path.
    editable_dir: PathBuf,
    dirs: HashMap<PathBuf, Vec<Rule>>,
    /// The inputs, and what lies on the way to them.
    paths: HashSet<PathBuf>,
    /// The inputs whose content counts, and that the build cannot have written.
    sources: HashSet<PathBuf>,
    /// The inputs that the plan names, and that the build is not known to have written.
    declared: HashSet<PathBuf>,
    /// The paths of the files that the build read, and that are not there now.
    missing: Vec<PathBuf>,
    /// Each component of the names that were looked up.
    looked_up: HashSet<OsString>,
    /// The answers of `add`.
    real_paths: HashMap<PathBuf, Option<PathBuf>>,
}

impl WatchList {
    pub fn new(inputs: BuildInputs) -> Self {
        let build_dirs = spellings(&inputs.build_dir);
        let own_dirs = inputs.own_dirs.iter().flat_map(|dir| spellings(dir));
        let mut list = Self {
            began: Some(inputs.began),
            project: inputs.project,
            own_dirs: own_dirs.chain(build_dirs.clone()).collect(),
            build_dirs,
            editable_dir: spellings(&inputs.editable_dir).pop().unwrap_or_default(),
            ..Self::default()
        };

        for file in inputs.read {
            match list.add(&file) {
                Some(real) if !inputs.has_unknown_writes => list.sources.extend([real]),
                None if !list.is_built(&file) => list.missing.push(file),
                _ => {}
            }
        }
        for file in &inputs.declared {
            let real = list.add(file);
            list.declared.extend(real);
        }
        for real in inputs.written.iter().flat_map(|it| it.canonicalize()) {
            list.sources.remove(&real);
            list.declared.remove(&real);
        }
        for dir in list.editable_dir.ancestors() {
            list.dirs.entry(dir.to_owned()).or_default();
        }
        for path in &inputs.looked_for {
            list.add(path);
        }
        for dir in &inputs.listed {
            list.add_rule(dir, Rule::AnyEntry);
        }
        for globbed in inputs.globbed {
            list.add_rule(&globbed.dir.clone(), Rule::Matching(globbed));
        }
        for top in &inputs.trees {
            list.add_tree(top);
        }

        let names = || inputs.names.iter().map(Path::new);
        list.looked_up = names().flatten().map(OsStr::to_owned).collect();
        let subdirs = HashSet::from_iter(names().flat_map(|name| name.ancestors().skip(1)));
        for dir in &inputs.searched {
            list.add_rule(dir, Rule::LookedUp);
            let existing = subdirs
                .iter()
                .map(|it| dir.join(it))
                .filter(|it| it.is_dir());
            existing.for_each(|dir| list.add_rule(&dir, Rule::LookedUp));
        }
        list
    }

    pub fn project(&self) -> &Path {
        &self.project
    }

    pub fn dirs(&self) -> impl Iterator<Item = &Path> {
        self.dirs.keys().map(PathBuf::as_path)
    }

    /// Whether a change at `path` may be the build's own work. Of a file that no step reads this is
    /// always so, since xbuild's output may go there.
    pub fn may_be_written(&self, path: &Path) -> bool {
        !self.sources.contains(path) && !self.is_install_record(path)
    }

    pub fn is_declared(&self, path: &Path) -> bool {
        self.declared.contains(path)
    }

    /// Whether `path` is no known input, and no file that was there before the build began.
    pub fn is_stray(&self, path: &Path) -> bool {
        let created = path.symlink_metadata().and_then(|it| it.created());
        let is_old = created.is_ok_and(|it| Some(it + CLOCK_LAG) < self.began);
        !self.paths.contains(path) && !is_old
    }

    /// Whether a change at `path` may change what a build gives.
    pub fn counts(&self, path: &Path, came_or_went: bool) -> bool {
        // A new directory has no watch yet, so a record in it would go unseen.
        let may_hold_record = came_or_went && self.editable_dir.starts_with(path) && path.is_dir();
        may_hold_record || self.is_input(path, came_or_went)
    }

    fn is_install_record(&self, path: &Path) -> bool {
        path.parent() == Some(&self.editable_dir) && is_install_record(path)
    }

    fn is_input(&self, path: &Path, came_or_went: bool) -> bool {
        if self.is_install_record(path) {
            // Its removal is likely that of the whole build directory, which a build would disturb.
            return path.exists();
        }
        if self.paths.contains(path) {
            return came_or_went || !path.is_dir();
        }
        let (Some(dir), Some(name)) = (path.parent(), path.file_name()) else {
            return false;
        };
        let fits = |rule: &Rule| match rule {
            Rule::AnyChange => !is_scratch(name) && (came_or_went || !path.is_dir()),
            _ if !came_or_went => false,
            Rule::AnyEntry => !is_scratch(name),
            Rule::LookedUp => self.looked_up.contains(name),
            Rule::Matching(it) => {
                glob::matches(&it.glob, it.from_base.join(name), Wildcards::SkipHidden)
                    || (!is_scratch(name) && path.is_dir())
            }
        };
        let is_own = |own: &PathBuf| path.starts_with(own) || own.starts_with(path);
        self.dirs.get(dir).is_some_and(|it| it.iter().any(fits))
            && !self.own_dirs.iter().any(is_own)
    }

    /// The changes that count and that the times of files show to have come after the build began.
    pub fn changed_since_build_began(&self) -> Vec<PathBuf> {
        let Some(began) = self.began else {
            return Vec::new();
        };
        let is_recent = |it: &Metadata| Signature::from(it).may_have_changed_since(began);
        let has_new_entries = |dir: &Path| dir.metadata().is_ok_and(|it| is_recent(&it));

        let mut changed = Vec::new();
        for (dir, rules) in &self.dirs {
            let came_or_went = has_new_entries(dir);
            if came_or_went && rules.contains(&Rule::AnyEntry) {
                changed.push(dir.clone());
            }
            let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
            let paths = entries.map(|entry| entry.path());
            for path in paths.filter(|path| self.is_input(path, came_or_went)) {
                let recent = path.symlink_metadata().ok().filter(is_recent);
                // What happens inside a directory on the way is judged there.
                let is_on_the_way = |it: &Metadata| it.is_dir() && self.paths.contains(&path);
                if recent.is_some_and(|it| !is_on_the_way(&it) || seems_moved(&it)) {
                    changed.push(path);
                }
            }
        }
        let has_just_gone = |file: &&PathBuf| {
            let mut above = file.ancestors().skip(1);
            above.find(|it| it.exists()).is_some_and(has_new_entries)
        };
        changed.extend(self.missing.iter().filter(has_just_gone).cloned());
        changed
    }

    /// Makes `path` count, with the way to it. Returns its real path if something is there.
    fn add(&mut self, path: &Path) -> Option<PathBuf> {
        if self.is_built(path) {
            return None;
        }
        if let Some(known) = self.real_paths.get(path) {
            return known.clone();
        }
        // This is the answer for a link that leads back to itself.
        self.real_paths.insert(path.to_owned(), None);
        let real = self.add_last_component(path);
        self.real_paths.insert(path.to_owned(), real.clone());
        real
    }

    fn add_last_component(&mut self, path: &Path) -> Option<PathBuf> {
        let Some(parent) = path.parent() else {
            return Some(path.to_owned());
        };
        let dir = self.add(parent)?;
        let Some(name) = path.file_name() else {
            // The path ends in `..`.
            return Some(dir.parent().unwrap_or(&dir).to_owned());
        };
        let entry = dir.join(name);
        if self.is_built(&entry) {
            return None;
        }
        self.paths.insert(entry.clone());
        self.dirs.entry(dir.clone()).or_default();
        match entry.read_link() {
            Ok(target) => self.add(&dir.join(target)),
            Err(_) => entry.exists().then_some(entry),
        }
    }

    fn add_rule(&mut self, dir: &Path, rule: Rule) {
        if let Some(real) = self.add(dir).filter(|it| it.is_dir()) {
            let rules = self.dirs.entry(real).or_default();
            if !rules.contains(&rule) {
                rules.push(rule);
            }
        }
    }

    /// Leaves out hidden directories, those of tools, and those that a `.gitignore` below `top` names.
    fn add_tree(&mut self, top: &Path) {
        if !self.add(top).is_some_and(|real| real.is_dir()) {
            return;
        }
        let own_dirs = self.own_dirs.clone();
        let walk = WalkBuilder::new(top)
            .parents(false)
            .require_git(false)
            .filter_entry(move |entry| {
                let dir = entry.path();
                entry.file_type().is_some_and(|it| it.is_dir())
                    && !is_scratch(entry.file_name())
                    && !own_dirs.iter().any(|own| own == dir)
                    && !TOOL_DIRECTORY_MARKS.iter().any(|it| dir.join(it).exists())
            })
            .build();
        for entry in walk.flatten() {
            self.add_rule(entry.path(), Rule::AnyChange);
        }
    }

    fn is_built(&self, path: &Path) -> bool {
        self.build_dirs.iter().any(|dir| path.starts_with(dir))
    }
}

/// `path` as it is, and with the links resolved in as much of it as exists.
fn spellings(path: &Path) -> Vec<PathBuf> {
    let real = path.ancestors().find_map(|existing| {
        let rest = path.strip_prefix(existing).ok()?;
        Some(existing.canonicalize().ok()?.iter().chain(rest).collect())
    });
    [path.to_owned()].into_iter().chain(real).collect()
}

fn is_scratch(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    name.starts_with('.') || SCRATCH_ENDINGS.iter().any(|end| name.ends_with(end))
}

/// A new entry sets both times of a directory, while renaming it sets only the change time.
fn seems_moved(dir: &Metadata) -> bool {
    (dir.ctime(), dir.ctime_nsec()) != (dir.mtime(), dir.mtime_nsec())
}
