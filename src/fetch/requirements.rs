//! Installs what `[build-system].requires` names and an interpreter lacks.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::Toolbox;
use crate::detect::{Python, SiteDirs};
use crate::spec::requirement::Requirement;
use crate::sys::digest::Digest;
use crate::sys::error::failure;
use crate::sys::lists::unique;

/// The distributions that only supply the program of their name.
const PROGRAMS: [&str; 5] = ["cmake", "meson", "ninja", "patchelf", "swig"];
/// Most projects still list it, though setuptools has done without it since 70.1.
const OBSOLETE: &str = "wheel";

/// The build requirements, sorted by what is installed of them.
#[derive(Default)]
struct Shortfall {
    /// The requirements that are not met.
    missing: Vec<String>,
    /// Lines of a constraints file for the requirements that are met.
    constraints: Vec<String>,
    /// Descriptions of the unmet requirements of which another version is installed.
    conflicts: Vec<String>,
}

impl Shortfall {
    fn of(requires: &[String], installed: &SiteDirs) -> Result<Self> {
        let mut shortfall = Self::default();
        for text in requires {
            let requirement = Requirement::parse(text)?;
            let name = requirement.name.normalized();
            if name == env!("CARGO_PKG_NAME") {
                continue;
            }
            match (installed.installed_version(&name), &requirement.marker) {
                (Some(version), marker) if requirement.accepts(&version) => {
                    // The installer judges markers, so a requirement that is met may not apply.
                    let marker = marker
                        .as_ref()
                        .map(|marker| format!("; {marker}"))
                        .unwrap_or_default();
                    shortfall
                        .constraints
                        .push(format!("{name}{}{marker}\n", requirement.specifiers));
                    continue;
                }
                (Some(version), None) => {
                    shortfall.conflicts.push(format!(
                        "`{requirement}`, but {name} {version} is installed"
                    ));
                }
                _ => {}
            }
            shortfall.missing.push(requirement.to_string());
        }
        shortfall.missing.sort();
        shortfall.constraints.sort();
        Ok(shortfall)
    }
}

impl Toolbox<'_> {
    /// The same Python, also seeing those of `requires` that had to be fetched, now or earlier.
    pub fn with_build_requirements(
        &self,
        python: &Arc<Python>,
        requires: &[String],
    ) -> Result<Arc<Python>> {
        let shortfall = Shortfall::of(requires, &python.interpreter.site_dirs)?;
        if shortfall.missing.is_empty() {
            return Ok(python.clone());
        }
        let dir = self.requirements_dir(python, &shortfall);
        if !self.can_provide(&dir) {
            for conflict in shortfall.conflicts {
                self.detector.warn(format!(
                    "[build-system].requires has {conflict}; --fetch would supply it"
                ));
            }
            return Ok(python.clone());
        }
        self.install_requirements(python, &shortfall, &dir)?;

        self.with_site_first(python, fs_err::canonicalize(dir)?)
    }

    /// The same Python, looking in `dir` before its other site directories.
    pub fn with_site_first(&self, python: &Python, dir: PathBuf) -> Result<Arc<Python>> {
        let mut python = python.clone();
        let earlier = python
            .interpreter
            .env
            .extract_if(.., |(name, _)| name == "PYTHONPATH")
            .last();
        let inherited = match earlier {
            Some((_, dirs)) => std::env::split_paths(&dirs).collect(),
            None => self.detector.env().paths("PYTHONPATH"),
        };
        let search_path = std::env::join_paths(unique([dir.clone()].into_iter().chain(inherited)))?;
        python.interpreter.env.push((
            "PYTHONPATH".into(),
            search_path.to_string_lossy().into_owned(),
        ));
        python.interpreter.site_dirs.prepend(dir.clone());
        python.site_dirs.prepend(dir);
        Ok(Arc::new(python))
    }

    /// Like `with_build_requirements`, but fails if one of `requires` is known to be unmet. Another
    /// backend would often carry on without it, and give a wheel with version 0.0.0 or no extension.
    pub fn with_all_build_requirements(
        &self,
        python: &Arc<Python>,
        requires: &[String],
    ) -> Result<Arc<Python>> {
        let installed = &python.interpreter.site_dirs;
        let shortfall = Shortfall::of(requires, installed)?;
        let mut unmet = Vec::new();
        for text in &shortfall.missing {
            let requirement = Requirement::parse(text)?;
            let name = requirement.name.normalized();
            let version = installed.installed_version(&name);
            let is_on_path =
                PROGRAMS.contains(&name.as_str()) && self.detector.locate(&name).is_some();
            if python.is_asked_for(&requirement) == Some(true)
                && name != OBSOLETE
                && (version.is_some() || !is_on_path)
            {
                let found = version.map(|it| format!(" ({it} is installed)"));
                unmet.push(format!("`{requirement}`{}", found.unwrap_or_default()));
            }
        }
        if unmet.is_empty() || self.can_provide(&self.requirements_dir(python, &shortfall)) {
            return self.with_build_requirements(python, requires);
        }
        Err(failure(
            format!(
                "the build requires {}, which {} lacks",
                unmet.join(", "),
                python.interpreter.executable.display()
            ),
            "pass --fetch to install that in xbuild's cache, or install it for that Python",
        ))
    }

    fn requirements_dir(&self, python: &Python, shortfall: &Shortfall) -> PathBuf {
        let request = format!(
            "{}\n\n{}",
            shortfall.missing.join("\n"),
            shortfall.constraints.concat()
        );
        let digest = Digest::of(request).to_string();
        let dir = self.tools_dir.join("python").join(format!(
            "{}-{}-{digest:.12}",
            python.abi.tag(),
            python.platform_tag
        ));
        self.build_constraints(python).dir_for(&dir)
    }

    fn install_requirements(
        &self,
        python: &Python,
        shortfall: &Shortfall,
        dir: &Path,
    ) -> Result<()> {
        let (major, minor) = python.abi.version;
        let what = format!(
            "{} for Python {major}.{minor}",
            shortfall.missing.join(", ")
        );
        self.provide(dir, &what, |locked| {
            // Their dependencies are fetched too and come first on the path, so those must respect
            // the other requirements.
            let constraints = self
                .build_constraints(python)
                .and_own(shortfall.constraints.concat());
            let mut pip = self.pip_install(&python.interpreter, None, locked.dir);
            constraints.install(locked, pip.args(&shortfall.missing))
        })
    }
}
