//! The directories that a Python imports distributions from, read without running it.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::detect::prefix::{entries, file_name, text_of};

/// A directory such as `site-packages`.
#[derive(Debug, Clone, PartialEq, Hash, Serialize)]
pub struct SiteDir {
    pub path: PathBuf,
    /// Whether it is part of a frontend's isolated environment, which is deleted after the build.
    pub is_temporary: bool,
}

/// Site directories in the order of `sys.path`.
#[derive(Debug, Clone, Default, PartialEq, Hash, Serialize)]
pub struct SiteDirs(Vec<SiteDir>);

impl FromIterator<SiteDir> for SiteDirs {
    fn from_iter<I: IntoIterator<Item = SiteDir>>(dirs: I) -> Self {
        Self(dirs.into_iter().collect())
    }
}

impl SiteDirs {
    pub fn iter(&self) -> impl Iterator<Item = &SiteDir> {
        self.0.iter()
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.iter().map(|site| site.path.as_path())
    }

    /// Puts a directory of xbuild's cache before the others.
    pub fn prepend(&mut self, path: PathBuf) {
        self.0.retain(|site| site.path != path);
        self.0.insert(
            0,
            SiteDir {
                path,
                is_temporary: false,
            },
        );
    }

    /// Puts a directory that outlasts the build after the others.
    pub fn append(&mut self, path: PathBuf) {
        self.0.push(SiteDir {
            path,
            is_temporary: false,
        });
    }

    /// `path` relative to the closest site directory that holds it.
    pub fn relative(&self, path: &Path) -> Option<PathBuf> {
        self.paths()
            .filter_map(|site| path.strip_prefix(site).ok())
            .min_by_key(|below| below.components().count())
            .map(Path::to_owned)
    }

    /// The file `relative` in the first site directory that has it.
    pub fn find(&self, relative: impl AsRef<Path>) -> Option<PathBuf> {
        self.paths()
            .map(|site| site.join(&relative))
            .find(|path| path.exists())
    }

    /// The version of a distribution, with any label that it has.
    pub fn installed_version(&self, distribution: &str) -> Option<String> {
        self.paths()
            .find_map(|site| installed_version(site, distribution))
    }
}

/// The version of a distribution in one site directory, with any label that it has.
pub(in crate::detect) fn installed_version(site: &Path, distribution: &str) -> Option<String> {
    entries(site).iter().find_map(|path| {
        let name = file_name(path);
        let stem = name
            .strip_suffix(".dist-info")
            .or(name.strip_suffix(".egg-info"))?;
        let mut parts = stem.split('-');
        if !is_same_name(parts.next()?, distribution) {
            return None;
        }
        // The `.egg-info` of an editable install has no version in its name.
        parts.next().map(str::to_owned).or_else(|| {
            text_of(&path.join("PKG-INFO"))
                .lines()
                .find_map(|line| line.strip_prefix("Version: "))
                .map(str::to_owned)
        })
    })
}

/// Whether two spellings name one distribution.
pub(super) fn is_same_name(one: &str, other: &str) -> bool {
    let is_separator = |byte: &u8| b"-_.".contains(byte);
    one.len() == other.len()
        && one
            .bytes()
            .zip(other.bytes())
            .all(|(a, b)| a.eq_ignore_ascii_case(&b) || (is_separator(&a) && is_separator(&b)))
}
