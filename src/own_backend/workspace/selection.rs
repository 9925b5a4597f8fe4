//! What a workspace copies, what it only links to, and what it leaves out.
//!
//! All that git tracks is copied. So is what it ignores, since a project may expect `make` to have
//! run. But what an earlier run of a backend left is not, or that would end up in every variant's wheel.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;
use walkdir::WalkDir;

use super::is_real_dir;
use super::sources::{GitStatus, Sources};
use crate::binary::exported_symbols;
use crate::detect::{entries, file_name};
use crate::package::tree::is_tagged_extension_module;
use crate::sys::env::Env;
use crate::sys::paths::with_real_parent;

/// From this size on, a file that git ignores is taken for data, and is linked.
const LARGE_FILE_BYTES: u64 = 64 << 20;
/// Past either limit, so is a directory. Large files do not count towards its bytes.
const BULKY_ENTRIES: usize = 50_000;
const BULKY_BYTES: u64 = 2 << 30;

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
static BUILD_STATE: LazyLock<Regex> = LazyLock::new(|| {
    let names = [
        r"(lib|temp|bdist|src)\.(linux|macosx)-.*",
        r"scripts-3\.\d+",
        r"\.eggs|_skbuild|\.mesonpy-.*",
        r"CMakeCache\.txt|CMakeFiles|\.ninja_log|\.ninja_deps|meson-private",
    ];
    Regex::new(&format!("^({})$", names.join("|"))).expect("the patterns are valid")
});

/// A name that follows `..`, `parent` or their like in a script.
static NAMED_ABOVE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:\.\.|parent|parents\[\d\]|pardir)\W{1,8}([\w][\w.+-]*)").expect("it is valid")
});

pub enum Treatment {
    /// A directory's entries each get their own treatment, also if it is reached through a link.
    CopyDir,
    /// A file, or a link as it is.
    CopyEntry,
    Link,
    LeaveOut,
    /// It is a `.git`.
    Repository,
}

pub struct Selection<'a> {
    project: &'a Path,
    checkout: &'a Path,
    /// The entries above the checkout that are copied, because a script names them.
    named_above: Vec<PathBuf>,
    sources: Sources,
    own_dirs: Vec<PathBuf>,
}

impl<'a> Selection<'a> {
    /// `checkout` is the top of the project's repository, or else the project's own directory.
    pub fn new(
        project: &'a Path,
        checkout: &'a Path,
        own_dirs: Vec<PathBuf>,
        env: &Env,
    ) -> Result<Self> {
        let real = own_dirs
            .iter()
            .filter_map(|it| it.canonicalize().ok().or_else(|| with_real_parent(it)));
        let mut own_dirs = [real.collect(), own_dirs].concat();
        own_dirs.retain(|dir| holds_only_results(dir));

        let mut named_above = Vec::new();
        for name in names_above(project) {
            let above = checkout.ancestors().skip(1).take(super::LEVELS_ABOVE);
            let mut candidates = above
                .filter(|dir| *dir != Path::new("/"))
                .map(|dir| dir.join(&name));
            let found = candidates.find(|path| path.exists());
            named_above.extend(found.filter(|path| !checkout.starts_with(path) && !is_bulky(path)));
        }

        let mut starts = vec![checkout];
        // The project counts even if the checkout ignores its directory.
        starts.extend((project != checkout).then_some(project));
        starts.extend(named_above.iter().map(PathBuf::as_path));
        let skipped = own_dirs.clone();
        let is_skipped =
            move |path: &Path| skipped.iter().any(|dir| dir == path) || is_not_source(path);
        Ok(Self {
            sources: Sources::list(&starts, is_skipped, env)?,
            project,
            checkout,
            named_above,
            own_dirs,
        })
    }

    /// xbuild's directories that are not there yet, and will be after the build.
    pub fn absent_own_dirs(&self) -> impl Iterator<Item = PathBuf> {
        self.own_dirs.iter().filter(|dir| !dir.exists()).cloned()
    }

    /// Whether `path` is in a tree that is copied, as opposed to one beside it that is linked.
    pub fn is_in_copied_tree(&self, path: &Path) -> bool {
        path.starts_with(self.checkout) || self.named_above.iter().any(|it| path.starts_with(it))
    }

    /// Whether `path` is an object or a library that some earlier build has made.
    pub fn is_earlier_product(&self, path: &Path) -> bool {
        let name = file_name(path);
        let is_product =
            [".o", ".a", ".so"].iter().any(|end| name.ends_with(end)) || name.contains(".so.");
        is_product && self.is_ignored_by_repository(path)
    }

    /// What becomes of `path`, whose directory holds `beside`.
    pub fn treatment(&self, path: &Path, beside: &[PathBuf]) -> Treatment {
        let name = file_name(path);
        let copy = if is_real_dir(path) {
            Treatment::CopyDir
        } else {
            Treatment::CopyEntry
        };
        let status = self.sources.status(path);
        if self.project.starts_with(path) {
            return Treatment::CopyDir;
        }
        if status == GitStatus::Tracked {
            return copy;
        }
        if self.own_dirs.iter().any(|dir| dir == path) {
            return Treatment::LeaveOut;
        }
        if !self.is_in_copied_tree(path) {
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

        // Through a link, a backend would take up the user's own build where that stopped.
        let may_be_built_in = || path.is_dir() && (name == "build" || has_build_state(path));
        let is_linked_data = status == GitStatus::Ignored && self.is_data(path);
        if (is_linked_data || path.is_symlink()) && may_be_built_in() && !self.leads_upwards(path) {
            Treatment::CopyDir
        } else if is_linked_data {
            Treatment::Link
        } else {
            copy
        }
    }

    /// Whether following the link at `path` would copy the directory that holds it, without end.
    fn leads_upwards(&self, path: &Path) -> bool {
        let real_parent = path.parent().and_then(|it| it.canonicalize().ok());
        path.canonicalize()
            .ok()
            .zip(real_parent)
            .is_none_or(|(end, dir)| dir.starts_with(&end) || self.project.starts_with(&end))
    }

    /// Whether something that git ignores is too large to copy.
    fn is_data(&self, path: &Path) -> bool {
        if !is_real_dir(path) {
            return path
                .symlink_metadata()
                .is_ok_and(|it| it.len() >= LARGE_FILE_BYTES);
        }
        let dir = path.parent().unwrap_or(path);
        let is_outermost =
            self.sources.status(dir) != GitStatus::Ignored || self.project.starts_with(dir);
        // Scripts walk their packages for data, and a walk passes over a link.
        let mut within = dir
            .ancestors()
            .take_while(|it| it.starts_with(self.project));
        is_outermost && !within.any(|it| it.join("__init__.py").exists()) && is_bulky(path)
    }

    fn is_leftover(&self, path: &Path, beside: &[PathBuf]) -> bool {
        let name = file_name(path);
        // setuptools builds a pure project in `lib`, beside `bdist.<platform>`.
        let is_bdist_dir = |it: &PathBuf| {
            file_name(it).starts_with("bdist.") && BUILD_STATE.is_match(file_name(it))
        };
        if BUILD_STATE.is_match(name)
            || name == "__pycache__"
            || (name == "lib" && beside.iter().any(is_bdist_dir))
        {
            return true;
        }
        // In an sdist, its list of files stands in for git's.
        if name.ends_with(".egg-info") {
            return !self.project.join("PKG-INFO").exists();
        }
        name.ends_with(".so") && self.is_ignored_by_repository(path) && is_extension_module(path)
    }

    /// An sdist may hold on purpose what its `.gitignore` matches.
    fn is_ignored_by_repository(&self, path: &Path) -> bool {
        self.sources.status(path) == GitStatus::Ignored && !self.project.join("PKG-INFO").exists()
    }
}

fn is_extension_module(path: &Path) -> bool {
    let init_functions = || {
        exported_symbols(&fs_err::File::open(path)?, |name| {
            name.starts_with("PyInit_")
        })
    };
    is_tagged_extension_module(file_name(path)) || init_functions().is_ok_and(|it| !it.is_empty())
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

fn has_build_state(dir: &Path) -> bool {
    let mut entries = WalkDir::new(dir)
        .max_depth(2)
        .into_iter()
        .flatten()
        .take(BULKY_ENTRIES);
    entries.any(|it| BUILD_STATE.is_match(&it.file_name().to_string_lossy()))
}

fn is_bulky(path: &Path) -> bool {
    let mut bytes = 0;
    let entries = WalkDir::new(path)
        .follow_root_links(false)
        .into_iter()
        .flatten();
    entries.enumerate().any(|(count, entry)| {
        let size = entry.metadata().map_or(0, |it| it.len());
        bytes += if size < LARGE_FILE_BYTES { size } else { 0 };
        count > BULKY_ENTRIES || bytes > BULKY_BYTES
    })
}

/// Whether one of xbuild's directories has nothing of the project's, as `-o .` would.
fn holds_only_results(dir: &Path) -> bool {
    const ENDINGS: [&str; 5] = [
        ".whl",
        ".tar.gz",
        ".debug.zip",
        "compile_commands.json",
        "timings.json",
    ];
    entries(dir).iter().all(|path| {
        let name = file_name(path);
        let is_variant = path.join("lock").is_file();
        is_variant || name.starts_with('.') || ENDINGS.iter().any(|end| name.ends_with(end))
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
