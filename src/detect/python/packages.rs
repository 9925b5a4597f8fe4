//! Finds the directory of an importable package.

use std::hash::Hash;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::describe::VARIABLES;
use super::site_dirs::installed_version;
use super::{Interpreter, Python};
use crate::detect::prefix::real;
use crate::detect::{Detector, LooseVersion, not_found};
use crate::sys::process::shell_line;
use crate::sys::watched::Watched;

const FIND_SPEC: &str = "import importlib.util, json
spec = importlib.util.find_spec(sys.argv[1])
print(json.dumps(spec.origin if spec and spec.has_location else None))";

#[derive(Default)]
pub(in crate::detect) struct InstalledPackage {
    pub dir: PathBuf,
    /// Empty if no distribution has the package's name.
    pub version: LooseVersion,
}

impl Detector {
    /// A top-level package to build against. In a cross build that is the platform's copy.
    pub(in crate::detect) fn package(
        &self,
        python: &Python,
        name: &str,
    ) -> Result<InstalledPackage> {
        let imported = self.importable_package(&python.interpreter, name)?;
        Ok(InstalledPackage {
            dir: self.platform_counterpart(python, &imported.dir, name)?,
            ..imported
        })
    }

    /// The platform's copy of a path in the interpreter's site-packages. A path elsewhere, as in an
    /// editable install, serves every platform. `package` names its owner in the error.
    pub(in crate::detect) fn platform_counterpart(
        &self,
        python: &Python,
        path: &Path,
        package: &str,
    ) -> Result<PathBuf> {
        let own_sites = &python.interpreter.site_dirs;
        let Some(relative) = own_sites
            .relative(path)
            .filter(|_| *own_sites != python.site_dirs)
        else {
            return Ok(path.to_owned());
        };
        python.site_dirs.find(relative).ok_or_else(|| {
            not_found(
                self.qualified(package),
                "pass --fetch, which takes the release that is installed here \
                 from your package index",
            )
        })
    }

    /// A top-level package as the interpreter imports it. Only one in an editable install takes a
    /// process to find.
    pub(in crate::detect) fn importable_package(
        &self,
        interpreter: &Interpreter,
        name: &str,
    ) -> Result<InstalledPackage> {
        let file = match interpreter.site_dirs.find(format!("{name}/__init__.py")) {
            Some(file) => Some(file),
            None => self.cached_for_interpreter(interpreter, (FIND_SPEC, name), |watched| {
                let file: Option<PathBuf> = self.ask(interpreter, FIND_SPEC, &[name])?;
                watched.watch_all(&file);
                Ok(file)
            })?,
        };
        let Some(dir) = file.as_deref().and_then(Path::parent) else {
            return Err(not_installed(interpreter, name));
        };
        let version = dir
            .parent()
            .and_then(|site| installed_version(site, name))
            .or_else(|| interpreter.site_dirs.installed_version(name))
            .unwrap_or_default();
        Ok(InstalledPackage {
            dir: real(dir),
            version: LooseVersion::new(&version),
        })
    }

    /// Caches an answer until something is installed for the interpreter or removed from it.
    pub(in crate::detect) fn cached_for_interpreter<T: Serialize + DeserializeOwned>(
        &self,
        interpreter: &Interpreter,
        question: impl Hash,
        probe: impl FnOnce(&mut Watched) -> Result<T>,
    ) -> Result<T> {
        self.cached_on_disk((interpreter.identity(), question), &VARIABLES, |watched| {
            watched.watch(&interpreter.executable);
            watched.watch_all(interpreter.site_dirs.paths());
            probe(watched)
        })
    }
}

fn not_installed(interpreter: &Interpreter, name: &str) -> anyhow::Error {
    let executable = interpreter.executable.to_string_lossy();
    not_found(
        format!("{name} for {executable}"),
        format!(
            "run `{}`, or add {name} to [build-system].requires and pass --fetch",
            shell_line([&executable, "-m", "pip", "install", name])
        ),
    )
}
