//! What is installed for a Python, read from its files wherever that is possible.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Python;
use super::describe::VARIABLES;
use crate::detect::prefix::{entries, file_name, real, text_of};
use crate::detect::remember::Watched;
use crate::detect::{Detector, Version, not_found};
use crate::sys::process::shell_line;

const FIND_SPEC: &str = "import importlib.util, json
spec = importlib.util.find_spec(sys.argv[1])
print(json.dumps(spec.origin if spec and spec.has_location else None))";

pub(in crate::detect) struct Package {
    pub dir: PathBuf,
    pub version: Version,
}

/// The version of a distribution in one site directory, with any label that it has.
pub(in crate::detect) fn installed_version(site: &Path, distribution: &str) -> Option<String> {
    let same =
        |a: u8, b: u8| a.eq_ignore_ascii_case(&b) || (b"-_.".contains(&a) && b"-_.".contains(&b));
    entries(site).iter().find_map(|path| {
        let stem = file_name(path)
            .strip_suffix(".dist-info")
            .or(file_name(path).strip_suffix(".egg-info"))?;
        let mut parts = stem.split('-');
        let name = parts.next()?;
        if name.len() != distribution.len()
            || !name
                .bytes()
                .zip(distribution.bytes())
                .all(|(a, b)| same(a, b))
        {
            return None;
        }
        parts.next().map(str::to_owned).or_else(|| {
            text_of(&path.join("PKG-INFO"))
                .lines()
                .find_map(|line| line.strip_prefix("Version: "))
                .map(str::to_owned)
        })
    })
}

impl Python {
    /// The version of a distribution, with any label that it has.
    pub fn installed_version(&self, distribution: &str) -> Option<String> {
        self.site_dirs
            .iter()
            .find_map(|site| installed_version(&site.path, distribution))
    }

    /// The first site directory that holds `relative`, joined to it.
    pub fn installed_file(&self, relative: &str) -> Option<PathBuf> {
        self.site_dirs
            .iter()
            .map(|site| site.path.join(relative))
            .find(|path| path.exists())
    }

    pub(in crate::detect) fn lacks(&self, what: &str, distribution: &str) -> anyhow::Error {
        let executable = self.executable.to_string_lossy();
        not_found(
            format!("{what} for {executable}"),
            format!(
                "run `{}`, or add {distribution} to [build-system].requires and pass --fetch",
                shell_line([&executable, "-m", "pip", "install", distribution])
            ),
        )
    }
}

impl Detector {
    /// A top-level package. One in an editable install is found by asking the import system.
    pub(in crate::detect) fn package(&self, python: &Python, name: &str) -> Result<Package> {
        let file = match python.installed_file(&format!("{name}/__init__.py")) {
            Some(file) => Some(file),
            None => self.remembered_of(python, (FIND_SPEC, name), |watched| {
                let file: Option<PathBuf> = self.ask(python, FIND_SPEC, &[name])?;
                watched.watch_all(&file);
                Ok(file)
            })?,
        };
        let dir = file
            .as_deref()
            .and_then(Path::parent)
            .ok_or_else(|| python.lacks(name, name))?;
        let beside = dir.parent().and_then(|site| installed_version(site, name));
        let version = beside
            .or_else(|| python.installed_version(name))
            .unwrap_or_default();
        Ok(Package {
            dir: real(dir),
            version: Version::new(&version),
        })
    }

    /// Keeps an answer until something is installed for the Python or removed from it.
    pub(in crate::detect) fn remembered_of<T: serde::Serialize + serde::de::DeserializeOwned>(
        &self,
        python: &Python,
        question: impl std::hash::Hash,
        probe: impl FnOnce(&mut Watched) -> Result<T>,
    ) -> Result<T> {
        self.remembered((python.identity(), question), &VARIABLES, |watched| {
            watched.watch(&python.executable);
            watched.watch_all(python.site_dirs.iter().map(|site| &site.path));
            probe(watched)
        })
    }
}
