//! Pythons that this machine lacks: one that runs here, and for a cross build the platform's.

use std::sync::Arc;

use anyhow::Result;

use super::Toolbox;
use super::installers::conda_subdir;
use crate::detect::{Python, is_not_found, not_found};
use crate::sys::lists::unique;
use crate::target::{Platform, PythonAbi};

impl Toolbox<'_> {
    /// The Pythons that the values of `--python` name, where a version that this machine lacks is
    /// fetched. A cross build needs one too, for its generators.
    pub fn pythons(&self, requests: &[String]) -> Result<Vec<Arc<Python>>> {
        let mut located = Vec::new();
        for request in unique(requests) {
            let found = self.detector.pythons(std::slice::from_ref(request));
            located.push(match (found, PythonAbi::from_request(request)) {
                (Err(error), Some(abi)) if is_not_found(&error) => {
                    self.fetched_interpreter(&abi)?.ok_or(error)?
                }
                _ => request.clone(),
            });
        }
        self.detector.pythons(&located)
    }

    /// The path of a fetched Python for this machine. `None` if there is none and none may be.
    fn fetched_interpreter(&self, abi: &PythonAbi) -> Result<Option<String>> {
        let prefix = self.tools_dir.join("cpython").join(abi.as_request());
        if !self.can_provide(&prefix) {
            return Ok(None);
        }
        self.provide(
            &prefix,
            &format!("Python {} from conda-forge", abi.as_request()),
            |locked| {
                conda_subdir(Platform::HOST, "a fetched Python")?;
                locked.run(
                    self.conda_create(locked.dir)?
                        .args([&conda_package(abi), "pip"]),
                )
            },
        )?;
        Ok(Some(
            prefix.join("bin/python3").to_string_lossy().into_owned(),
        ))
    }

    /// The platform's Python of the same version as `native`, with the platform's copies of the
    /// distributions that the project builds against. `requires` is `[build-system].requires`, and
    /// `uses` holds the names of the manifest's `uses`.
    pub fn foreign_python(
        &self,
        native: &Python,
        requires: &[String],
        uses: &[String],
    ) -> Result<Python> {
        let platform = self.platform();
        let version = native.abi.as_request();
        let what = format!("Python {version} for {}", platform.arch);
        let prefix = self
            .tools_dir
            .join("cpython")
            .join(format!("{version}-{}", platform.arch));
        if !self.can_provide(&prefix) {
            return Err(not_found(
                what,
                "pass --fetch once, to install it from conda-forge in xbuild's cache",
            ));
        }
        self.provide(&prefix, &format!("{what} from conda-forge"), |locked| {
            // Only its headers are read. With its dependencies, the installer would try to run it.
            let mut conda = self.conda_create(locked.dir)?;
            conda
                .args(["--no-deps", &conda_package(&native.abi)])
                .env("CONDA_SUBDIR", conda_subdir(platform, "--arch")?)
                .env("CONDA_OVERRIDE_GLIBC", "2.28");
            locked.run(&mut conda)
        })?;
        let site_dirs = self.platform_site_dirs(native, requires, uses)?;
        Python::foreign(&fs_err::canonicalize(prefix)?, platform, native, site_dirs)
    }
}

/// conda-forge's CPython with this ABI. Its build string tells it from the others of its version.
pub(super) fn conda_package(abi: &PythonAbi) -> String {
    let (major, minor) = abi.version;
    let build = match (abi.version >= (3, 13), abi.is_free_threaded()) {
        (false, _) => "cpython".to_owned(),
        (true, false) => abi.interpreter_tag(),
        (true, true) => format!("{}t", abi.interpreter_tag()),
    };
    format!("python={major}.{minor}.*=*_{build}")
}
