//! What a workspace copies, what it only links to, and what it leaves out.
//!
//! Files that git ignores are copied too, since a project may expect `make` to have run. But what an
//! earlier run of a backend left is not, or that would end up in every variant's wheel.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use ignore::WalkBuilder;
use regex_lite::Regex;
use walkdir::WalkDir;

use super::is_real_dir;
use crate::detect::{entries, file_name};
use crate::package::tree::is_tagged_extension_module;
use crate::sys::env::Env;
use crate::sys::error::usage;
use crate::sys::git::Checkout;
use crate::sys::paths::with_real_parent;

/// The most files and directories that are copied, without those that git ignores.
const MAX_ENTRIES: usize = 500_000;
/// Past either limit, a directory that git ignores is taken for data, and is linked.
const BULKY_ENTRIES: usize = 5_000;
const BULKY_BYTES: u64 = 512 << 20;

/// The files in which a project may name a directory beside its checkout.
const BUILD_SCRIPTS: [&str; 6] = [
    "setup.py",
    "setup.cfg",
    "pyproject.toml",
    "MANIFEST.in",
    "CMakeLists.txt",
    "meson.build",
];

/// The names of what setuptools, scikit-build, CMake, ninja and meson keep between builds.
static LEFTOVER: LazyLock<Regex> = LazyLock::new(|| {
    let names = [
        r"(lib|temp|bdist|src)\.(linux|macosx)-.*",
        r"scripts-3\.\d+",
        r"__pycache__|\.eggs|_skbuild|\.mesonpy-.*",
        r"CMakeCache\.txt|CMakeFiles|\.ninja_log|\.ninja_deps|meson-private",
    ];
    Regex::new(&format!("^({})$", names.join("|"))).expect("the patterns are valid")
});

/// A name that follows `..`, `parent` or their like in a script.
static NAMED_ABOVE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:\.\.|parent|parents\[\d\]|pardir)\W{1,8}([\w][\w.+-]*)").expect("it is valid")
});

pub enum Treatment {
    Copy,
    Link,
    LeaveOut,
    /// It is a `.git`.
    Repository,
}

pub struct Selection<'a> {
    project: &'a Path,
    /// The checkout, and the entries above it that are copied because a script names them.
    tops: Vec<PathBuf>,
    /// All below `tops` that git does not ignore.
    not_ignored: HashSet<PathBuf>,
    own_dirs: Vec<PathBuf>,
    env: &'a Env,
    tracked_though_ignored: OnceCell<Vec<PathBuf>>,
}

impl<'a> Selection<'a> {
    /// `top` is the directory of the checkout, which may be the project's own.
    pub fn new(
        project: &'a Path,
        top: &Path,
        own_dirs: Vec<PathBuf>,
        env: &'a Env,
    ) -> Result<Self> {
        let real = own_dirs
            .iter()
            .filter_map(|it| it.canonicalize().ok().or_else(|| with_real_parent(it)));
        let mut own_dirs = [real.collect(), own_dirs].concat();
        own_dirs.retain(|dir| holds_only_results(dir));

        let mut tops = vec![top.to_owned()];
        for name in names_above(project) {
            let above = top
                .ancestors()
                .skip(1)
                .take(super::LEVELS_ABOVE)
                .filter(|it| it.parent().is_some());
            let found = above.map(|dir| dir.join(&name)).find(|path| path.exists());
            tops.extend(found.filter(|path| !top.starts_with(path) && !is_bulky(path)));
        }

        let mut not_ignored = HashSet::new();
        // The project counts even if the checkout ignores its directory.
        for start in tops
            .iter()
            .map(PathBuf::as_path)
            .chain((project != top).then_some(project))
        {
            add_not_ignored(start, &own_dirs, &mut not_ignored)?;
        }
        Ok(Self {
            project,
            tops,
            not_ignored,
            own_dirs,
            env,
            tracked_though_ignored: OnceCell::new(),
        })
    }

    /// xbuild's directories that are not there yet, and will be after the build.
    pub fn absent_own_dirs(&self) -> impl Iterator<Item = PathBuf> {
        self.own_dirs.iter().filter(|dir| !dir.exists()).cloned()
    }

    /// What becomes of `path`, whose directory holds `beside`.
    pub fn treatment(&self, path: &Path, beside: &[PathBuf]) -> Treatment {
        let name = file_name(path);
        if self.project.starts_with(path) {
            return Treatment::Copy;
        }
        if self.own_dirs.iter().any(|dir| dir == path) {
            return Treatment::LeaveOut;
        }
        if !self.tops.iter().any(|top| path.starts_with(top)) {
            // git would take the directory for the work tree of that repository.
            return if name == ".git" {
                Treatment::LeaveOut
            } else {
                Treatment::Link
            };
        }
        if name == ".git" {
            return Treatment::Repository;
        }
        if is_not_source(path) || self.is_leftover(path, beside) {
            return Treatment::LeaveOut;
        }

        let is_outermost_ignored = !self.not_ignored.contains(path)
            && path
                .parent()
                .is_some_and(|dir| self.not_ignored.contains(dir) || self.project.starts_with(dir));
        // Through a link, a backend would take up the user's own build where that stopped.
        if is_outermost_ignored && name != "build" && is_bulky(path) && !is_build_tree(path) {
            return Treatment::Link;
        }
        Treatment::Copy
    }

    fn is_leftover(&self, path: &Path, beside: &[PathBuf]) -> bool {
        let name = file_name(path);
        let has_beside = |start: &str| beside.iter().any(|it| file_name(it).starts_with(start));
        if LEFTOVER.is_match(name) || (name == "lib" && has_beside("bdist.")) {
            return true;
        }
        // In an sdist, its list of files stands in for git's.
        if name.ends_with(".egg-info") {
            return !self.project.join("PKG-INFO").exists() && !self.is_tracked(path);
        }
        let is_built_in_place =
            is_tagged_extension_module(name) && self.tops[0].join(".git").exists();
        is_built_in_place && !self.not_ignored.contains(path) && !self.is_added_by_force(path)
    }

    /// Whether git's index names `path`. Leaving that out would make the checkout dirty.
    fn is_tracked(&self, path: &Path) -> bool {
        let index = std::fs::read(self.tops[0].join(".git/index")).unwrap_or_default();
        let below = path.strip_prefix(&self.tops[0]).unwrap_or(path);
        memchr::memmem::find(&index, below.as_os_str().as_encoded_bytes()).is_some()
    }

    fn is_added_by_force(&self, path: &Path) -> bool {
        let top = &self.tops[0];
        let files = self.tracked_though_ignored.get_or_init(|| {
            let listed = Checkout::at(top, self.env).map(|it| it.tracked_though_ignored());
            listed.and_then(Result::ok).unwrap_or_default()
        });
        files.iter().any(|file| top.join(file) == path)
    }
}

fn add_not_ignored(start: &Path, own_dirs: &[PathBuf], found: &mut HashSet<PathBuf>) -> Result<()> {
    let own_dirs = own_dirs.to_vec();
    let mut walk = WalkBuilder::new(start);
    walk.standard_filters(false)
        .git_ignore(true)
        .git_exclude(true)
        .require_git(false);
    walk.filter_entry(move |entry| {
        let path = entry.path();
        !path.ends_with(".git") && !own_dirs.iter().any(|dir| dir == path) && !is_not_source(path)
    });
    for entry in walk.build().flatten() {
        found.insert(entry.into_path());
        if found.len() > MAX_ENTRIES {
            return Err(usage(
                format!(
                    "{} holds more than {MAX_ENTRIES} files, and its backend works in a copy",
                    start.display()
                ),
                "list the directories of data in .gitignore, and they are linked and not copied",
            ));
        }
    }
    Ok(())
}

/// Whether `path` is a Python environment, or the build directory of another project's xbuild.
fn is_not_source(path: &Path) -> bool {
    let is_environment = || {
        ["pyvenv.cfg", "conda-meta"]
            .iter()
            .any(|it| path.join(it).exists())
    };
    path.ends_with("build/xbuild") || (is_real_dir(path) && is_environment())
}

fn is_build_tree(dir: &Path) -> bool {
    let mut dirs = WalkDir::new(dir)
        .max_depth(2)
        .into_iter()
        .flatten()
        .take(BULKY_ENTRIES);
    dirs.any(|it| {
        LEFTOVER.is_match(&it.file_name().to_string_lossy()) && it.file_name() != "__pycache__"
    })
}

fn is_bulky(path: &Path) -> bool {
    let mut bytes = 0;
    WalkDir::new(path)
        .follow_root_links(false)
        .into_iter()
        .flatten()
        .enumerate()
        .any(|(count, entry)| {
            bytes += entry.metadata().map_or(0, |it| it.len());
            count > BULKY_ENTRIES || bytes > BULKY_BYTES
        })
}

/// Whether one of xbuild's directories has nothing of the project's, as `-o .` would.
fn holds_only_results(dir: &Path) -> bool {
    const ENDINGS: [&str; 4] = [".whl", ".tar.gz", ".zip", ".json"];
    entries(dir).iter().all(|path| {
        let is_variant = path.join("lock").is_file();
        is_variant
            || file_name(path).starts_with('.')
            || ENDINGS.iter().any(|end| file_name(path).ends_with(end))
    })
}

/// The names that the project's scripts seem to look for above their own directory. Those are copied
/// in place of being linked, because tools write beside the sources that they read.
fn names_above(project: &Path) -> HashSet<String> {
    let mut names = HashSet::new();
    for script in BUILD_SCRIPTS {
        let bytes = std::fs::read(project.join(script)).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        names.extend(NAMED_ABOVE.captures_iter(&text).map(|it| it[1].to_owned()));
    }
    names
}
