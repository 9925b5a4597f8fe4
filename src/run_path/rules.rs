//! Whether and how a binary may name a directory of the build machine.

use std::path::{Path, PathBuf};

/// What the directories of the build machine mean to a wheel.
#[derive(Debug, Default)]
pub struct RunPathRules {
    /// Directories that the loader searches anyway.
    pub system_dirs: Vec<PathBuf>,
    /// Trees that an installed wheel must not rely on: source, build and temporary directories.
    pub transient_trees: Vec<PathBuf>,
    /// Trees that last even if they lie inside a transient one, such as fetched toolchains.
    pub lasting_trees: Vec<PathBuf>,
    /// The binary is only staged, and its run path is a note of what it was linked with. So `stubs`
    /// is named too, and relocation can refuse a library that exists nowhere else.
    pub is_staging: bool,
}

/// A directory of the build machine that holds shared libraries.
#[derive(Debug, Default)]
pub struct LibraryDir {
    pub path: PathBuf,
    /// `path` with every link followed, if the caller has looked.
    pub real_path: Option<PathBuf>,
    /// Its place beside the installed wheel, if it is in the wheel or in site-packages.
    pub installed: Option<PathBuf>,
    /// Its place beside the installed wheel, if it is elsewhere in the Python environment's `lib`.
    pub in_environment: Option<PathBuf>,
}

/// How a binary reaches a directory.
#[derive(Debug, PartialEq, Eq)]
pub enum Route {
    /// Through `$ORIGIN`, to this installed directory.
    FromOrigin(PathBuf),
    Absolute(PathBuf),
    /// With no entry, since the loader looks there anyway.
    LoaderDefault,
    /// Not at all.
    Forbidden,
}

impl LibraryDir {
    pub fn new(path: &Path, installed: Option<PathBuf>) -> Self {
        Self {
            path: path.to_owned(),
            installed,
            ..Self::default()
        }
    }

    fn is_under_any(&self, trees: &[PathBuf]) -> bool {
        let mut spellings = [&self.path].into_iter().chain(&self.real_path);
        spellings.any(|path| trees.iter().any(|tree| path.starts_with(tree)))
    }
}

impl RunPathRules {
    pub fn route(&self, dir: LibraryDir) -> Route {
        if self.system_dirs.contains(&dir.path) {
            return Route::LoaderDefault;
        }
        // CUDA's stubs are for linking only. At run time they would hide the real driver.
        if dir.path.ends_with("stubs") && !self.is_staging {
            return Route::Forbidden;
        }
        // This comes before the transient trees, as an environment may lie inside the source tree.
        if let Some(installed) = dir.installed {
            return Route::FromOrigin(installed);
        }

        if !dir.is_under_any(&self.transient_trees) || dir.is_under_any(&self.lasting_trees) {
            return Route::Absolute(dir.path);
        }
        match dir.in_environment {
            Some(installed) => Route::FromOrigin(installed),
            None => Route::Forbidden,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules() -> RunPathRules {
        RunPathRules {
            system_dirs: vec!["/usr/lib".into()],
            transient_trees: vec!["/project".into()],
            lasting_trees: vec!["/project/cache".into()],
            is_staging: false,
        }
    }

    fn route(path: &str, installed: Option<&str>) -> Route {
        rules().route(LibraryDir::new(path.as_ref(), installed.map(Into::into)))
    }

    #[test]
    fn each_kind_of_directory_has_its_route() {
        assert_eq!(route("/usr/lib", None), Route::LoaderDefault);
        assert_eq!(route("/project/build", None), Route::Forbidden);
        assert_eq!(route("/cuda/stubs", Some("cuda/stubs")), Route::Forbidden);
        assert_eq!(
            route("/project/.venv/torch/lib", Some("torch/lib")),
            Route::FromOrigin("torch/lib".into())
        );
        for lasting in ["/opt/lib", "/project/cache/lib"] {
            assert_eq!(route(lasting, None), Route::Absolute(lasting.into()));
        }
    }

    #[test]
    fn a_link_into_a_transient_tree_is_transient() {
        let link = LibraryDir {
            real_path: Some("/project/lib".into()),
            ..LibraryDir::new("/opt/link".as_ref(), None)
        };
        assert_eq!(rules().route(link), Route::Forbidden);
    }
}
