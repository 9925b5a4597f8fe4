//! Runs a project's install rules so that all that they install lands in the staging directory.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::destdir::CaughtFile;
use super::file_api::{InstallRule, Model};
use super::invoke::CmakeRunner;
use crate::plan::cmake_job::{CmakeJob, PACKAGES_DIR};
use crate::sys::error::{failure, usage};
use crate::sys::lists::unique;
use crate::sys::paths::normalize;

/// Where a configured project's install rules lead.
pub struct Installation<'a> {
    job: &'a CmakeJob,
    /// The directories that are installed into as they are.
    own_dirs: Vec<PathBuf>,
    /// The directory that relative destinations start from.
    prefix: PathBuf,
    /// Other directories that rules may name, each with its counterpart in the staging directory.
    redirects: Vec<(PathBuf, PathBuf)>,
}

impl<'a> Installation<'a> {
    pub fn new(job: &'a CmakeJob) -> Self {
        let mut installation = Self {
            job,
            own_dirs: vec![job.staging.clone(), job.discarded.clone()],
            prefix: job.install_prefix.clone(),
            redirects: Vec::new(),
        };
        // Projects install into their own packages, for backends that pack those afterwards.
        for package in &job.packages {
            let name = package.file_name().unwrap_or_default();
            let staged = job.staging.join(PACKAGES_DIR).join(name);
            installation.redirects.push((package.clone(), staged));
        }
        match configured_prefix(job) {
            Some(prefix) if installation.is_own(&prefix) => installation.prefix = prefix,
            Some(prefix) => {
                let staged = job.install_prefix.clone();
                installation.redirects.push((prefix, staged));
            }
            None => {}
        }
        installation
    }

    /// Refuses, before anything is built, components that the project lacks and rules that lead
    /// outside the wheel.
    pub fn check_rules(&self, model: &Model) -> Result<()> {
        self.check_components(&model.install_rules)?;
        let components = &self.job.components;
        let will_run = |rule: &&InstallRule| match components.as_slice() {
            [] => !rule.is_excluded_from_all,
            chosen => chosen.contains(&rule.component),
        };
        for rule in model.install_rules.iter().filter(will_run) {
            let Some(destination) = &rule.destination else {
                continue;
            };
            let path = normalize(&self.prefix.join(destination));
            // A path that leaves the staging directory through `..` has left `DESTDIR` too.
            let is_caught = destination.is_absolute()
                && !self.is_own(destination)
                && self.redirect(&path).is_some();
            if !self.is_own(&path) && !is_caught {
                return Err(self.outside_wheel(destination));
            }
        }
        Ok(())
    }

    fn check_components(&self, rules: &[InstallRule]) -> Result<()> {
        let known = unique(rules.iter().map(|rule| rule.component.as_str()));
        let mut chosen = self.job.components.iter();
        match chosen.find(|name| !known.contains(&name.as_str())) {
            // Before 3.21, CMake does not list the rules.
            Some(unknown) if !known.is_empty() => Err(usage(
                format!(
                    "the CMake project `{}` has no install component `{unknown}`",
                    self.job.name
                ),
                format!("`components` may name: {}", known.join(", ")),
            )),
            _ => Ok(()),
        }
    }

    /// Installs, after a build.
    pub fn run(&self, cmake: &mut CmakeRunner) -> Result<()> {
        // An `ExternalProject` installs while the project is built.
        let left_out = self.stage(cmake.caught_files())?;
        cmake.warn_of_caught_files(&left_out);

        // Install code may use the build directory for scratch, unless it holds a redirected prefix.
        let mut writable = self.own_dirs.clone();
        let build_dir = &self.job.build_dir;
        let mut redirected = self.redirects.iter().map(|(from, _)| from);
        if !redirected.any(|dir| dir.starts_with(build_dir)) {
            writable.push(build_dir.clone());
        }
        cmake.install(&self.prefix, &writable)?;

        match self.stage(cmake.caught_files())?.first() {
            Some(file) => Err(self.outside_wheel(&file.destination)),
            None => Ok(()),
        }
    }

    /// Moves `files` to their places in the staging directory, and returns those that have none.
    fn stage(&self, files: Vec<CaughtFile>) -> Result<Vec<CaughtFile>> {
        let mut homeless = Vec::new();
        for file in files {
            let Some(staged) = self.redirect(&file.destination) else {
                homeless.push(file);
                continue;
            };
            // A file that is installed both into the wheel and into the sources is there already.
            if staged.symlink_metadata().is_err() {
                fs_err::create_dir_all(staged.parent().unwrap_or(&staged))?;
                fs_err::rename(&file.path, &staged)?;
            }
        }
        Ok(homeless)
    }

    fn is_own(&self, path: &Path) -> bool {
        self.own_dirs.iter().any(|dir| path.starts_with(dir))
    }

    /// The counterpart of `path` in the staging directory, by the innermost redirect that holds it.
    fn redirect(&self, path: &Path) -> Option<PathBuf> {
        let holding = self.redirects.iter().filter(|it| path.starts_with(&it.0));
        let (from, to) = holding.max_by_key(|(from, _)| from.components().count())?;
        Some(to.join(path.strip_prefix(from).ok()?))
    }

    fn outside_wheel(&self, destination: &Path) -> anyhow::Error {
        failure(
            format!(
                "the CMake project `{}` installs into {}, which is outside the wheel",
                self.job.name,
                destination.display()
            ),
            "give install() a relative DESTINATION, leave the rule out with `components`, \
             or take the files from the build tree with `collect`",
        )
    }
}

/// The install prefix that the project ended up with. A CMakeLists can set it as a plain variable,
/// which neither CMake's cache nor its file API shows.
fn configured_prefix(job: &CmakeJob) -> Option<PathBuf> {
    let script = std::fs::read(job.build_tree().join("cmake_install.cmake")).ok()?;
    let script = String::from_utf8_lossy(&script);
    let prefix = script.lines().find_map(|line| {
        let rest = line.trim().strip_prefix("set(CMAKE_INSTALL_PREFIX \"")?;
        rest.strip_suffix("\")")
    })?;
    Some(normalize(&job.build_tree().join(prefix)))
}
