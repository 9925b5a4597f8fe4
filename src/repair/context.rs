//! What a repair may know besides the files and the user's options.

use std::path::PathBuf;

use crate::check::load::{self, Finding, LoadContext};
use crate::detect::SiteDir;
use crate::package::Wheel;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::sys::fingerprints::Fingerprints;
use crate::sys::glob;
use crate::target::Platform;

/// The machine that a repair runs on, and the build that it is part of, if any.
#[derive(Clone, Copy)]
pub struct RepairContext<'a> {
    pub env: &'a Env,
    pub cache: &'a Cache,
    pub fingerprints: &'a Fingerprints,
    /// The platform that the build compiled for. `None` for another tool's files.
    pub built_for: Option<Platform>,
    /// The directories that the linker was given, and a sysroot's.
    pub library_dirs: &'a [PathBuf],
    /// Where the distributions are that `$ORIGIN/../torch/lib` and the like lead to.
    pub site_packages: &'a [PathBuf],
}

impl RepairContext<'_> {
    /// The load check's findings, as far as they can be had without running a Python. A check that
    /// fails becomes a finding too, since it must not fail the command.
    pub(super) fn load_findings(&self, wheel: &Wheel) -> Vec<Finding> {
        let site_dir = |path: &PathBuf| SiteDir {
            path: path.clone(),
            is_temporary: false,
        };
        let context = LoadContext {
            env: self.env,
            python: None,
            site_dirs: &self.site_packages.iter().map(site_dir).collect(),
            allow_undefined: &[],
            build: None,
        };
        load::check_wheel(wheel, context)
            .unwrap_or_else(|error| vec![Finding::unchecked(wheel, format!("{error:#}"))])
    }
}

/// The site-packages of the active environment and of `python3`, found without running Python.
pub fn active_site_packages(env: &Env) -> Vec<PathBuf> {
    let of_python = env
        .which("python3")
        .and_then(|python| Some(python.parent()?.parent()?.to_owned()));
    [env.path("VIRTUAL_ENV"), env.path("CONDA_PREFIX"), of_python]
        .into_iter()
        .flatten()
        .flat_map(|prefix| glob::expand(&prefix, "lib/python3*/*-packages"))
        .collect()
}
