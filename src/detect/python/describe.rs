//! Asks an interpreter about itself and its modules.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Python, SiteDir};
use crate::detect::prefix::{entries, real, real_dirs};
use crate::detect::{Detector, Origin, Os, Platform, Version};
use crate::sys::error::failure;
use crate::sys::lists::unique;
use crate::sys::process::stdout_of;

const DESCRIBE: &str = include_str!("describe.py");
/// `-c` puts the current directory first, where a project's own files would shadow what is installed.
const PRELUDE: &str = "import sys; sys.path[:] = filter(None, sys.path)\n";
pub(super) const VARIABLES: [&str; 4] = ["PYTHON", "_PYTHON", "HOME", "MACOSX_DEPLOYMENT_TARGET"];

#[derive(Deserialize)]
struct Introspection {
    executable: PathBuf,
    implementation: String,
    version: String,
    abi_flags: String,
    platform: String,
    ext_suffix: String,
    include_dirs: Vec<PathBuf>,
    prefix: PathBuf,
    standard_library: PathBuf,
    path: Vec<PathBuf>,
    influences: Vec<PathBuf>,
    user_site: Option<PathBuf>,
}

impl Detector {
    pub(super) fn python_at(&self, path: &Path, reason: &str) -> Result<Python> {
        let (implementation, python) =
            self.remembered((DESCRIBE, path), &VARIABLES, |watched| {
                let facts: Introspection = self.ask(
                    &Python {
                        executable: path.to_owned(),
                        ..Python::default()
                    },
                    DESCRIBE,
                    &[],
                )?;
                watched.watch_program(path);
                watched.watch_all(
                    path.ancestors()
                        .skip(1)
                        .take(2)
                        .map(|dir| dir.join("pyvenv.cfg")),
                );
                watched.watch_all(
                    facts
                        .path
                        .iter()
                        .chain(&facts.influences)
                        .chain(&facts.user_site),
                );
                watched.watch_all(facts.include_dirs.iter().map(|dir| dir.join("Python.h")));
                let files = facts.path.iter().flat_map(|dir| entries(dir));
                watched.watch_all(
                    files.filter(|file| file.extension().is_some_and(|end| end == "pth")),
                );
                Ok((facts.implementation.clone(), Python::from(facts)))
            })?;
        if implementation != "cpython" || python.version.pair() < (3, 8) {
            return Err(failure(
                format!("{} is {implementation} {}", path.display(), python.version),
                "choose CPython 3.8 or later with --python",
            ));
        }
        Ok(Python {
            origin: Origin::new(reason),
            ..python
        })
    }

    /// Runs code whose last line of output is JSON. Start-up hooks and imports may print before it.
    pub(in crate::detect) fn ask<T: DeserializeOwned>(
        &self,
        python: &Python,
        code: &str,
        args: &[&str],
    ) -> Result<T> {
        let mut command = self.env.command(&python.executable);
        command
            .envs(python.env.iter().cloned())
            .args(["-B", "-c", &format!("{PRELUDE}{code}")])
            .args(args);
        let name = python.executable.display();
        // The first lines of the error quote the code, which is of no use to the reader.
        let printed = stdout_of(&mut command).map_err(|error| {
            let error = format!("{error:#}");
            failure(
                format!(
                    "{name} failed: {}",
                    error.rsplit("` failed ").next().unwrap_or_default()
                ),
                "",
            )
        })?;
        serde_json::from_str(printed.lines().last().unwrap_or_default())
            .with_context(|| format!("{name} does not answer as Python would"))
    }
}

impl From<Introspection> for Python {
    fn from(facts: Introspection) -> Self {
        let version = Version::new(&facts.version);
        let interpreter_tag = format!("cp{}{}", version.major(), version.minor());
        let with_headers = unique(
            facts
                .include_dirs
                .iter()
                .filter(|dir| dir.join("Python.h").is_file())
                .cloned(),
        );
        let standard = real(&facts.standard_library);
        // pip's `site` holds only the hook that adds its other directories.
        let holds_none = |dir: &Path| {
            dir.ends_with("lib-dynload") || (is_temporary(dir) && dir.ends_with("site"))
        };
        let sites = real_dirs(facts.path)
            .into_iter()
            .filter(|dir| *dir != standard && !holds_none(dir));
        let arch = match facts.platform.rsplit('-').next().unwrap_or_default() {
            "arm64" => "aarch64".to_owned(),
            "universal2" => Platform::host().arch,
            other => other.to_owned(),
        };
        Self {
            executable: facts.executable,
            free_threaded: facts.abi_flags.contains('t'),
            abi_tag: format!("{interpreter_tag}{}", facts.abi_flags),
            interpreter_tag,
            version,
            platform_tag: facts.platform.replace(['-', '.'], "_"),
            platform: Platform {
                os: if facts.platform.starts_with("macosx") {
                    Os::Macos
                } else {
                    Os::Linux
                },
                arch,
            },
            ext_suffix: facts.ext_suffix,
            include_dirs: match with_headers.is_empty() {
                true => facts.include_dirs.into_iter().take(1).collect(),
                false => with_headers,
            },
            prefix: facts.prefix,
            site_dirs: sites
                .map(|path| SiteDir {
                    is_temporary: is_temporary(&path),
                    path,
                })
                .collect(),
            env: Vec::new(),
            origin: Origin::default(),
        }
    }
}

/// The names that pip, build and uv give their isolated environments.
fn is_temporary(path: &Path) -> bool {
    let mut names = path.iter().filter_map(|name| name.to_str());
    names.any(|name| {
        ["pip-build-env-", "build-env-", "builds-v"]
            .iter()
            .any(|start| name.starts_with(start))
    })
}
