//! Python interpreters, and the distributions installed for them.

mod choose;
mod describe;
pub(super) mod packages;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Origin, Platform, Version};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Python {
    /// What `sys.executable` says: never a shim, and inside the virtual environment if there is one.
    pub executable: PathBuf,
    pub version: Version,
    pub free_threaded: bool,
    /// Such as `cp313`.
    pub interpreter_tag: String,
    /// Such as `cp313t`.
    pub abi_tag: String,
    /// Such as `linux_x86_64` or `macosx_11_0_arm64`.
    pub platform_tag: String,
    pub platform: Platform,
    /// Such as `.cpython-313-x86_64-linux-gnu.so`.
    pub ext_suffix: String,
    /// The first holds `Python.h`, if it is installed: see `require_headers`.
    pub include_dirs: Vec<PathBuf>,
    pub prefix: PathBuf,
    /// Where it imports distributions from, in order.
    pub site_dirs: Vec<SiteDir>,
    /// Variables that it must be run with to see fetched build requirements.
    pub env: Vec<(String, String)>,
    pub origin: Origin,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SiteDir {
    pub path: PathBuf,
    /// Part of a frontend's isolated build environment, which is deleted after the build.
    pub is_temporary: bool,
}

impl Python {
    /// What tells it from another, as part of a key.
    pub(super) fn identity(&self) -> impl std::hash::Hash + '_ {
        (
            &self.executable,
            self.site_dirs
                .iter()
                .map(|site| &site.path)
                .collect::<Vec<_>>(),
        )
    }

    /// `path` relative to the site directory that holds it.
    pub fn in_site_packages(&self, path: &Path) -> Option<PathBuf> {
        let relative = self
            .site_dirs
            .iter()
            .filter_map(|site| path.strip_prefix(&site.path).ok());
        relative
            .min_by_key(|path| path.components().count())
            .map(Path::to_owned)
    }

    /// Call this before compiling an extension. Other wheels need no headers.
    pub fn require_headers(&self) -> anyhow::Result<()> {
        if self
            .include_dirs
            .iter()
            .any(|dir| dir.join("Python.h").is_file())
        {
            return Ok(());
        }
        let (major, minor) = self.version.pair();
        let place = self
            .include_dirs
            .first()
            .map(|dir| dir.display().to_string())
            .unwrap_or_default();
        Err(crate::sys::error::failure(
            format!("{} has no Python.h in {place}", self.executable.display()),
            format!(
                "install its headers (python{major}.{minor}-dev on Debian and Ubuntu, python{major}.{minor}-devel on \
                 Fedora), or choose another Python with --python"
            ),
        ))
    }
}
