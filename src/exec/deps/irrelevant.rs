//! The paths that an observed step may touch without depending on them.

use std::path::{Path, PathBuf};

use crate::exec::BuildDir;
use crate::plan::Roots;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::sys::observe::is_of_the_system;
use crate::sys::paths::with_real_parent;

/// Sockets whose servers read nothing for a step: a launcher's compiles are known to `xbuild cc`.
const SOCKET_VARIABLES: [&str; 2] = ["SSH_AUTH_SOCK", "SCCACHE_SERVER_UDS"];
const LAUNCHER_CACHE_VARIABLES: [&str; 2] = ["CCACHE_DIR", "SCCACHE_DIR"];
/// Python checks a cached module against its source, which therefore counts in its place.
pub const BYTECODE_DIR: &str = "__pycache__";

pub struct Irrelevant<'a> {
    roots: &'a Roots,
    /// Each in the spelling that was given, and by its real path.
    trees: Vec<PathBuf>,
    /// The directory of all variants' build directories, unless the project is in it too.
    all_builds: Option<&'a Path>,
    tool_caches: Vec<PathBuf>,
    /// nvcc lists it, to choose a name. The files in it count like any others.
    temp_dir: Option<PathBuf>,
}

impl<'a> Irrelevant<'a> {
    pub fn new(env: &Env, roots: &'a Roots, own_paths: &[PathBuf]) -> Self {
        let mut trees = own_paths.to_vec();
        // xbuild's version is in every key, and pip installs it somewhere else for each build.
        trees.extend(std::env::current_exe());
        trees.extend(Cache::open(env).map(|cache| cache.results_dir()));
        trees.extend(SOCKET_VARIABLES.iter().filter_map(|name| env.path(name)));
        trees.extend(
            LAUNCHER_CACHE_VARIABLES
                .iter()
                .filter_map(|name| env.path(name)),
        );

        trees.extend(Vec::from_iter(trees.iter().filter_map(|it| {
            it.canonicalize().ok().or_else(|| with_real_parent(it))
        })));

        let in_home =
            [".cache", ".cargo", ".ccache", ".cmake"].map(|name| Some(env.home()?.join(name)));
        let tool_caches = in_home
            .into_iter()
            .chain([env.path("XDG_CACHE_HOME"), env.path("CARGO_HOME")])
            .flatten();
        Self {
            roots,
            trees,
            temp_dir: Some(env.temp_dir()).filter(|it| !it.starts_with(&roots.source)),
            all_builds: roots
                .build
                .parent()
                .filter(|it| !roots.source.starts_with(it)),
            tool_caches: tool_caches
                .filter(|it| !roots.source.starts_with(it))
                .collect(),
        }
    }

    pub fn covers(&self, path: &Path) -> bool {
        is_of_the_system(path)
            || self.temp_dir.as_deref() == Some(path)
            || self.trees.iter().any(|tree| path.starts_with(tree))
            || path.iter().any(|part| part == BYTECODE_DIR)
            || BuildDir::is_among_records(path, &self.roots.build)
            || self.is_of_another_variant(path)
    }

    /// Only a search of the whole project leads there.
    fn is_of_another_variant(&self, path: &Path) -> bool {
        let below = self
            .all_builds
            .and_then(|dir| Some((dir, path.strip_prefix(dir).ok()?)));
        below.is_some_and(|(dir, below)| match below.iter().next() {
            Some(name) => !path.starts_with(&self.roots.build) && BuildDir::is_at(&dir.join(name)),
            None => true,
        })
    }

    /// Whether what a step writes at `path` is only a tool's memory, which other runs change too.
    pub fn is_a_tools_cache(&self, path: &Path) -> bool {
        self.tool_caches.iter().any(|dir| path.starts_with(dir))
    }
}

/// Whether an entry counts in the listing of its directory. What building and testing leave behind
/// does not, or the first build would make the second run again.
pub fn is_listed(path: &Path, roots: &Roots) -> bool {
    let is_default_dir = ["build", "dist"]
        .iter()
        .any(|name| path == roots.source.join(name));
    // Wheels in other directories may be vendored ones.
    let is_built_wheel = [".whl", ".debug.zip"]
        .iter()
        .any(|it| path.to_string_lossy().ends_with(it))
        && path
            .parent()
            .is_some_and(|dir| dir == roots.source || dir == roots.source.join("dist"));
    let is_xbuilds =
        roots.build.starts_with(path) || BuildDir::is_among_records(path, &roots.build);
    !(is_default_dir || is_built_wheel || is_xbuilds || path.ends_with(BYTECODE_DIR))
}
