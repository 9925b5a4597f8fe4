//! Where members lie once they are installed.
//!
//! A wheel is not installed anywhere yet, so its members get paths under an imaginary prefix. `$ORIGIN` then
//! works alike for wheels and for installed packages.

use std::path::{Path, PathBuf};

use crate::sys::paths::{normalize, relative};

const IMAGINARY_PREFIX: &str = "/<prefix>";
const SITE_PACKAGES: &str = "lib/python/site-packages";

pub struct Layout {
    /// The directory that the wheel's root is unpacked into.
    pub root: PathBuf,
    /// The wheel's `.data` directory. `None` for an installed package.
    data_dir: Option<String>,
    /// Installed directories, each with a directory of this machine that stands for it.
    stand_ins: Vec<(PathBuf, PathBuf)>,
}

impl Layout {
    pub fn of_wheel(data_dir: String, site_packages: &[PathBuf], prefix: Option<&Path>) -> Self {
        let root = Path::new(IMAGINARY_PREFIX).join(SITE_PACKAGES);
        let mut stand_ins = Vec::new();
        let sites = site_packages
            .iter()
            .map(|site| (root.clone(), site.as_path()));
        for (installed, real) in sites.chain(prefix.map(|prefix| (IMAGINARY_PREFIX.into(), prefix)))
        {
            let other_spelling = real
                .canonicalize()
                .ok()
                .filter(|canonical| canonical != real);
            stand_ins.extend(
                [real.to_owned()]
                    .into_iter()
                    .chain(other_spelling)
                    .map(|real| (installed.clone(), real)),
            );
        }
        Self {
            root,
            data_dir: Some(data_dir),
            stand_ins,
        }
    }

    /// `site_packages` must be canonical.
    pub fn of_installed(site_packages: &Path) -> Self {
        Self {
            root: site_packages.to_owned(),
            data_dir: None,
            stand_ins: Vec::new(),
        }
    }

    pub fn is_installed(&self) -> bool {
        self.data_dir.is_none()
    }

    pub fn path_of(&self, member: &str) -> PathBuf {
        let prefix = Path::new(IMAGINARY_PREFIX);
        let in_data = self
            .data_dir
            .as_ref()
            .and_then(|dir| member.strip_prefix(dir)?.strip_prefix('/')?.split_once('/'));
        match in_data {
            Some(("platlib" | "purelib", rest)) => self.root.join(rest),
            Some(("scripts", rest)) => prefix.join("bin").join(rest),
            Some(("data", rest)) => prefix.join(rest),
            Some((other, rest)) => prefix.join(other).join(rest),
            None => self.root.join(member),
        }
    }

    pub fn dir_of(&self, member: &str) -> PathBuf {
        self.path_of(member)
            .parent()
            .unwrap_or(&self.root)
            .to_owned()
    }

    /// Whether the way from one directory to another is the same in every installation. The way down from the
    /// prefix to site-packages is not, since it holds Python's version.
    pub fn has_fixed_way(&self, from: &Path, to: &Path) -> bool {
        self.is_installed() || from.starts_with(&self.root) || !to.starts_with(&self.root)
    }

    /// The paths of this machine that an installed path may stand for.
    pub fn on_this_machine(&self, path: &Path) -> Vec<PathBuf> {
        if !path.starts_with(IMAGINARY_PREFIX) {
            return vec![path.to_owned()];
        }
        self.stand_ins
            .iter()
            .map(|(installed, real)| normalize(&real.join(relative(installed, path))))
            .collect()
    }

    /// Where a directory of another distribution, or of the prefix, lies beside the installed members.
    pub fn as_installed(&self, real: &Path) -> Option<PathBuf> {
        if self.is_installed() {
            return real.canonicalize().ok();
        }
        let spellings = [Some(normalize(real)), real.canonicalize().ok()];
        spellings.iter().flatten().find_map(|real| {
            self.stand_ins
                .iter()
                .find_map(|(installed, base)| Some(installed.join(real.strip_prefix(base).ok()?)))
        })
    }

    /// Where a directory under an environment's `lib` lies beside the installed members.
    pub fn as_in_environment(&self, real: &Path) -> Option<PathBuf> {
        let inside = |(_, site): &(PathBuf, PathBuf)| {
            real.strip_prefix(site.ancestors().nth(2).filter(|lib| lib.ends_with("lib"))?)
                .ok()
        };
        self.stand_ins
            .iter()
            .find_map(inside)
            .map(|rest| Path::new(IMAGINARY_PREFIX).join("lib").join(rest))
    }
}

/// The rest of a search path entry that starts with `$ORIGIN`.
pub fn after_origin(entry: &str) -> Option<&str> {
    let rest = entry
        .strip_prefix("$ORIGIN")
        .or_else(|| entry.strip_prefix("${ORIGIN}"))?;
    (!rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')).then_some(rest)
}

/// The directory that an entry starting with `$ORIGIN` names, for a file in `origin`.
pub fn expand_origin(entry: &str, origin: &Path) -> Option<PathBuf> {
    let mut path = origin.as_os_str().to_owned();
    path.push(after_origin(entry)?);
    Some(path.into())
}
