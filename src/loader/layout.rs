//! Where members lie once they are installed.
//!
//! A wheel is not installed anywhere yet, so its members get paths under an imaginary prefix.
//! `$ORIGIN` then works alike for wheels and for installed packages.

use std::path::{Path, PathBuf};

use crate::sys::paths::{normalize, relative};

const IMAGINARY_PREFIX: &str = "/<prefix>";
const SITE_PACKAGES: &str = "lib/python/site-packages";

/// Maps between members, their installed paths, and directories of this machine.
pub struct InstallLayout {
    /// The directory that the wheel's root is unpacked into.
    pub site_packages: PathBuf,
    /// The wheel's `.data` directory. `None` for an installed package.
    data_dir: Option<String>,
    mounts: Vec<Mount>,
}

/// A directory of this machine that stands for one under the imaginary prefix.
struct Mount {
    installed: PathBuf,
    real: PathBuf,
}

impl InstallLayout {
    /// The layout of a wheel that will be installed beside the distributions of `site_dirs`, and
    /// perhaps into a conda prefix like `prefix`.
    pub fn of_wheel(data_dir: String, site_dirs: &[PathBuf], prefix: Option<&Path>) -> Self {
        let site_packages = Path::new(IMAGINARY_PREFIX).join(SITE_PACKAGES);
        let mut layout = Self {
            site_packages: site_packages.clone(),
            data_dir: Some(data_dir),
            mounts: Vec::new(),
        };
        for site in site_dirs {
            layout.mount(&site_packages, site);
        }
        if let Some(prefix) = prefix {
            layout.mount(IMAGINARY_PREFIX.as_ref(), prefix);
        }
        layout
    }

    /// The layout of a package in `site_packages`, which must be canonical.
    pub fn of_installed(site_packages: &Path) -> Self {
        Self {
            site_packages: site_packages.to_owned(),
            data_dir: None,
            mounts: Vec::new(),
        }
    }

    /// Mounts `real` as it is spelled, and with its links followed.
    fn mount(&mut self, installed: &Path, real: &Path) {
        let canonical = real.canonicalize().ok().filter(|it| it != real);
        for real in [real.to_owned()].into_iter().chain(canonical) {
            let installed = installed.to_owned();
            self.mounts.push(Mount { installed, real });
        }
    }

    fn is_installed(&self) -> bool {
        self.data_dir.is_none()
    }

    /// The installed path of a member.
    pub fn path_of(&self, member: &str) -> PathBuf {
        let prefix = Path::new(IMAGINARY_PREFIX);
        let in_data = self
            .data_dir
            .as_ref()
            .and_then(|dir| member.strip_prefix(dir)?.strip_prefix('/')?.split_once('/'));
        match in_data {
            Some(("platlib" | "purelib", rest)) => self.site_packages.join(rest),
            Some(("scripts", rest)) => prefix.join("bin").join(rest),
            Some(("data", rest)) => prefix.join(rest),
            Some((other, rest)) => prefix.join(other).join(rest),
            None => self.site_packages.join(member),
        }
    }

    /// The installed directory of a member, which is its `$ORIGIN`.
    pub fn dir_of(&self, member: &str) -> PathBuf {
        let path = self.path_of(member);
        path.parent().unwrap_or(&self.site_packages).to_owned()
    }

    /// Whether a member is installed as a command on `PATH`.
    pub fn is_on_path(&self, member: &str) -> bool {
        self.dir_of(member) == Path::new(IMAGINARY_PREFIX).join("bin")
    }

    /// The path of a member below site-packages, if it is installed there.
    pub fn in_site_packages(&self, member: &str) -> Option<String> {
        let path = self.path_of(member);
        Some(
            path.strip_prefix(&self.site_packages)
                .ok()?
                .to_str()?
                .to_owned(),
        )
    }

    /// Whether the relative path from one directory to another is the same in every installation.
    /// The path down from the prefix to site-packages is not, since it holds Python's version.
    pub fn has_fixed_path(&self, from: &Path, to: &Path) -> bool {
        self.is_installed()
            || from.starts_with(&self.site_packages)
            || !to.starts_with(&self.site_packages)
    }

    /// The paths of this machine that an installed path may stand for.
    pub(super) fn on_this_machine(&self, path: &Path) -> Vec<PathBuf> {
        if !path.starts_with(IMAGINARY_PREFIX) {
            return vec![path.to_owned()];
        }
        self.mounts
            .iter()
            .map(|mount| normalize(&mount.real.join(relative(&mount.installed, path))))
            .collect()
    }

    /// The installed path of a directory of another distribution, or of the conda prefix.
    pub fn as_installed(&self, real: &Path) -> Option<PathBuf> {
        if self.is_installed() {
            return real.canonicalize().ok();
        }
        let translate = |real: &Path| {
            let mut mounts = self.mounts.iter();
            mounts.find_map(|it| Some(it.installed.join(real.strip_prefix(&it.real).ok()?)))
        };
        translate(&normalize(real)).or_else(|| translate(&real.canonicalize().ok()?))
    }

    /// The installed path of a directory under the `lib` of a mounted Python environment.
    pub fn as_in_environment(&self, real: &Path) -> Option<PathBuf> {
        let below_lib = self.mounts.iter().find_map(|site| {
            let lib = site.real.ancestors().nth(2)?;
            real.strip_prefix(lib).ok().filter(|_| lib.ends_with("lib"))
        })?;
        Some(Path::new(IMAGINARY_PREFIX).join("lib").join(below_lib))
    }
}
