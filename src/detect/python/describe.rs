//! Asks an interpreter about itself and its modules.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::foreign::cannot_run_here;
use super::{Interpreter, Python, SiteDir, SiteDirs};
use crate::detect::prefix::{entries, real, real_dirs};
use crate::detect::{Detector, LooseVersion, Origin};
use crate::sys::error::failure;
use crate::sys::lists::unique;
use crate::sys::process::stdout_of;
use crate::sys::watched::Watched;
use crate::target::{Arch, Libc, Platform, PythonAbi};

const DESCRIBE: &str = include_str!("describe.py");

/// `-c` puts the current directory first, where a project's files would shadow what is installed.
const PRELUDE: &str = "import sys; sys.path[:] = filter(None, sys.path)\n";

/// The starts of the names of variables that change what an interpreter answers.
pub(super) const VARIABLES: [&str; 4] = ["PYTHON", "_PYTHON", "HOME", "MACOSX_DEPLOYMENT_TARGET"];

/// What `describe.py` prints.
#[derive(Serialize, Deserialize)]
struct Introspection {
    executable: PathBuf,
    implementation: String,
    version: String,
    abi_flags: String,
    platform: String,
    host_triple: String,
    ext_suffix: String,
    include_dirs: Vec<PathBuf>,
    prefix: PathBuf,
    standard_library: PathBuf,
    path: Vec<PathBuf>,
    influences: Vec<PathBuf>,
    user_site: Option<PathBuf>,
}

impl Detector {
    /// The Python that the program at `path` runs. `reason` says what led to it.
    pub fn python_at(&self, path: &Path, reason: &str) -> Result<Python> {
        let found = self.cached_on_disk((DESCRIBE, path), &VARIABLES, |watched| {
            let program = Interpreter {
                executable: path.to_owned(),
                ..Interpreter::default()
            };
            let found: Introspection = self
                .ask(&program, DESCRIBE, &[])
                .map_err(|error| cannot_run_here(path).unwrap_or(error))?;
            found.watch(path, watched);
            Ok(found)
        })?;

        let version = LooseVersion::new(&found.version);
        if found.implementation != "cpython" || version.pair() < (3, 8) {
            return Err(failure(
                format!("{} is {} {version}", path.display(), found.implementation),
                "choose CPython 3.8 or later with --python",
            ));
        }
        let Some(platform) = found.platform() else {
            return Err(failure(
                format!(
                    "{} is for {}, which xbuild does not build for",
                    path.display(),
                    found.platform
                ),
                "choose a Python for Linux or macOS with --python",
            ));
        };
        Ok(Python {
            interpreter: Interpreter {
                executable: found.executable.clone(),
                env: Vec::new(),
                prefix: found.prefix.clone(),
                site_dirs: found.site_dirs(),
                include_dirs: unique(found.include_dirs.clone()),
                ext_suffix: found.ext_suffix.clone(),
            },
            abi: PythonAbi {
                version: version.pair(),
                flags: found.abi_flags.clone(),
            },
            version,
            platform_tag: found.platform.replace(['-', '.'], "_"),
            platform,
            include_dirs: found.header_dirs(),
            site_dirs: found.site_dirs(),
            ext_suffix: found.ext_suffix,
            prefix: found.prefix,
            origin: Origin::new(reason),
        })
    }

    /// Runs code whose last line of output is JSON. Start-up hooks and imports may print before it.
    pub(in crate::detect) fn ask<T: DeserializeOwned>(
        &self,
        interpreter: &Interpreter,
        code: &str,
        args: &[&str],
    ) -> Result<T> {
        let mut command = self.env.command(&interpreter.executable);
        command
            .envs(interpreter.env.iter().cloned())
            .args(["-B", "-c", &format!("{PRELUDE}{code}")])
            .args(args);
        let name = interpreter.executable.display();
        let printed = stdout_of(&mut command).map_err(|error| {
            // The error begins by quoting the code, which is of no use to the reader.
            let cause = error.root_cause().to_string();
            let cause = cause.rsplit("` failed ").next().unwrap_or_default();
            failure(format!("{name} failed: {cause}"), "")
        })?;
        serde_json::from_str(printed.lines().last().unwrap_or_default())
            .with_context(|| format!("{name} does not answer as Python would"))
    }
}

impl Introspection {
    /// Notes every file whose change would make the program at `path` answer differently.
    fn watch(&self, path: &Path, watched: &mut Watched) {
        watched.watch_program(path);
        watched.watch_all(
            path.ancestors()
                .skip(1)
                .take(2)
                .map(|dir| dir.join("pyvenv.cfg")),
        );
        watched.watch_all(
            self.path
                .iter()
                .chain(&self.influences)
                .chain(&self.user_site),
        );
        watched.watch_all(self.include_dirs.iter().map(|dir| dir.join("Python.h")));
        let files = self.path.iter().flat_map(|dir| entries(dir));
        watched.watch_all(files.filter(|file| file.extension().is_some_and(|end| end == "pth")));
    }

    fn platform(&self) -> Option<Platform> {
        let machine = self.platform.rsplit('-').next()?;
        if self.platform.starts_with("macosx") {
            // A universal build runs as the machine's own processor.
            return Some(Platform::macos(Arch::parse(machine).unwrap_or(Arch::HOST)));
        }
        // `sysconfig.get_platform` names the kernel's processor, even for a 32-bit Python.
        let arch = match platform_of_suffix(&self.ext_suffix) {
            Some(platform) => platform.arch,
            None if self.platform.contains("linux") => Arch::parse(machine)?,
            None => return None,
        };
        let is_musl = self.host_triple.contains("musl") || self.ext_suffix.contains("musl");
        Some(Platform::linux(
            arch,
            if is_musl { Libc::Musl } else { Libc::Glibc },
        ))
    }

    /// The include directories that hold `Python.h`, or else the one where it belongs.
    fn header_dirs(&self) -> Vec<PathBuf> {
        let dirs = self.include_dirs.iter().cloned();
        let with_headers = unique(dirs.clone().filter(|dir| dir.join("Python.h").is_file()));
        if with_headers.is_empty() {
            dirs.take(1).collect()
        } else {
            with_headers
        }
    }

    fn site_dirs(&self) -> SiteDirs {
        let standard_library = real(&self.standard_library);
        // pip's `site` holds only the hook that adds its other directories.
        let is_pips_hook = |dir: &Path| is_temporary(dir) && dir.ends_with("site");
        real_dirs(self.path.iter().cloned())
            .into_iter()
            .filter(|dir| {
                *dir != standard_library && !dir.ends_with("lib-dynload") && !is_pips_hook(dir)
            })
            .map(|path| SiteDir {
                is_temporary: is_temporary(&path),
                path,
            })
            .collect()
    }
}

/// The platform in a suffix such as `.cpython-312-aarch64-linux-gnu.so`.
fn platform_of_suffix(suffix: &str) -> Option<Platform> {
    Platform::from_multiarch(suffix.strip_suffix(".so")?.splitn(3, '-').nth(2)?)
}

/// Whether a directory is in one of the isolated environments of pip, build or uv, by its name.
fn is_temporary(path: &Path) -> bool {
    const STARTS: [&str; 3] = ["pip-build-env-", "build-env-", "builds-v"];
    path.iter()
        .filter_map(|name| name.to_str())
        .any(|name| STARTS.iter().any(|start| name.starts_with(start)))
}
