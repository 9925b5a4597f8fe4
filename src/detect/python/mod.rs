//! Python installations, and the distributions installed for them.
//!
//! `candidates` lists the programs that may be a Python, `describe` asks each about itself, and
//! `choose` picks those that `--python` means. `foreign` reads one for another processor, which
//! cannot be asked. `site_dirs`, `distribution` and `packages` read what is installed, from files
//! wherever that is possible.

mod candidates;
mod choose;
mod describe;
mod distribution;
mod foreign;
pub(super) mod packages;
pub(super) mod site_dirs;

use std::hash::Hash;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

pub use self::distribution::Distribution;
pub use self::site_dirs::{SiteDir, SiteDirs};
use super::{LooseVersion, Origin};
use crate::spec::marker;
use crate::spec::requirement::Requirement;
use crate::sys::error::failure;
use crate::target::{Os, Platform, PythonAbi};

/// The Python that a wheel is built against. In a cross build, only its `interpreter` can be run.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Python {
    #[serde(flatten)]
    pub interpreter: Interpreter,
    pub version: LooseVersion,
    #[serde(flatten)]
    pub abi: PythonAbi,
    /// What `sysconfig` calls the platform, such as `linux_x86_64` or `macosx_11_0_arm64`.
    pub platform_tag: String,
    pub platform: Platform,
    /// The suffix of extension modules, such as `.cpython-313-x86_64-linux-gnu.so`.
    pub ext_suffix: String,
    /// The directories of its headers. The first has `Python.h`, unless `require_headers` fails.
    pub include_dirs: Vec<PathBuf>,
    pub prefix: PathBuf,
    /// Where the headers and libraries of distributions such as numpy are taken from.
    pub site_dirs: SiteDirs,
    pub origin: Origin,
}

/// The program that runs Cython, pip and the project's scripts. It has the version of the Python
/// that is built against, and outside a cross build it is that Python.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Interpreter {
    /// `sys.executable`: never a shim, and inside the virtual environment if there is one.
    pub executable: PathBuf,
    /// The variables that let it import fetched build requirements.
    pub env: Vec<(String, String)>,
    #[serde(skip)]
    pub prefix: PathBuf,
    /// Where it imports distributions from.
    #[serde(skip)]
    pub site_dirs: SiteDirs,
    /// The directories of headers that it reports to a build system that asks.
    #[serde(skip)]
    pub include_dirs: Vec<PathBuf>,
    /// The suffix that it reports.
    #[serde(skip)]
    pub ext_suffix: String,
}

impl Interpreter {
    /// What tells this interpreter from another, as part of a cache key.
    pub(super) fn identity(&self) -> impl Hash + '_ {
        (&self.executable, &self.site_dirs)
    }
}

impl Python {
    /// What tells this installation from another, as part of a cache key.
    pub(super) fn identity(&self) -> impl Hash + '_ {
        (self.interpreter.identity(), &self.site_dirs, self.platform)
    }

    /// This installation's headers and distributions, standing in for those of another platform.
    /// That is how a cross compiler in `CC` builds when `--arch` is not given.
    pub fn standing_in_for(&self, platform: Platform) -> Self {
        Self {
            platform,
            ext_suffix: self.abi.extension_suffix(platform),
            ..self.clone()
        }
    }

    /// Whether a requirement applies to this Python. `None` if only an installer can tell.
    pub fn is_asked_for(&self, requirement: &Requirement) -> Option<bool> {
        let is_linux = self.platform.os == Os::Linux;
        let (major, minor) = self.abi.version;
        let variables = |name: &str| {
            Some(match name {
                "python_version" => format!("{major}.{minor}"),
                "python_full_version" => self.version.to_string(),
                "os_name" => "posix".to_owned(),
                "sys_platform" => if is_linux { "linux" } else { "darwin" }.to_owned(),
                "platform_system" => if is_linux { "Linux" } else { "Darwin" }.to_owned(),
                "platform_machine" if is_linux => self.platform.arch.to_string(),
                "implementation_name" => "cpython".to_owned(),
                "platform_python_implementation" => "CPython".to_owned(),
                _ => return None,
            })
        };
        requirement
            .marker
            .as_ref()
            .map_or(Some(true), |it| marker::evaluate(it, &variables))
    }

    /// Fails unless `Python.h` is installed. Only wheels with an extension module need it.
    pub fn require_headers(&self) -> Result<()> {
        if self
            .include_dirs
            .iter()
            .any(|dir| dir.join("Python.h").is_file())
        {
            return Ok(());
        }
        let (major, minor) = self.abi.version;
        let expected = self.include_dirs.first().cloned().unwrap_or_default();
        Err(failure(
            format!(
                "{} has no Python.h in {}",
                self.interpreter.executable.display(),
                expected.display()
            ),
            format!(
                "install its headers (python{major}.{minor}-dev on Debian and Ubuntu, \
                 python{major}.{minor}-devel on Fedora), or choose another Python with --python"
            ),
        ))
    }
}
