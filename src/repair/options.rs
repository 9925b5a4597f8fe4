//! What the user asks of a repair, and what it may look at.

use std::path::PathBuf;

use anyhow::Result;

use super::policy::PlatformTag;
use super::system_dirs::matches;
use crate::manifest::Repair;
use crate::spec::version::Label;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::sys::error::usage;
use crate::sys::fingerprints::Fingerprints;
use crate::sys::paths::normalize;

/// Each field is the flag of the same name.
#[derive(Debug, Clone, Default)]
pub struct RepairOptions {
    /// `None` takes the best tag that is true.
    pub plat: Option<PlatformTag>,
    pub only_plat: bool,
    pub exclude: Vec<String>,
    /// Names, or absolute paths.
    pub include: Vec<String>,
    pub only: Vec<String>,
    pub lib_dir: Option<String>,
    pub lib_sdir: Option<String>,
    pub depend_on_nvidia: bool,
    /// Settles NVIDIA's wheels where the libraries' names fit several versions of CUDA.
    pub cuda_major: Option<u32>,
    pub add_rpath: Vec<String>,
    pub prefix: Option<PathBuf>,
    /// In place of `LD_LIBRARY_PATH` and the system's directories.
    pub ldpaths: Option<Vec<PathBuf>>,
    pub local_version: Option<Label>,
    pub strip: bool,
    pub no_update_tags: bool,
    pub disable_isa_ext_check: bool,
    /// `--patcher none`: fail if a file needs an edit.
    pub forbid_patching: bool,
}

/// The machine that a repair runs on.
#[derive(Clone, Copy)]
pub struct Host<'a> {
    pub env: &'a Env,
    pub cache: &'a Cache,
    pub fingerprints: &'a Fingerprints,
    /// The directories that the linker was given, and a sysroot's. They come before `LD_LIBRARY_PATH`.
    pub library_dirs: &'a [PathBuf],
    /// Where the distributions are that `$ORIGIN/../torch/lib` and the like lead to.
    pub site_packages: &'a [PathBuf],
}

impl RepairOptions {
    pub fn from_manifest(table: &Repair) -> Result<Self> {
        let table = table.clone();
        let plat = table
            .plat
            .map(|plat| PlatformTag::requested(&plat).map_err(|error| plat.place.blame(error)));
        let label = table
            .local_version
            .map(|label| Label::parse(&label).map_err(|error| table.place.blame(error)));
        Ok(Self {
            plat: plat.transpose()?.flatten(),
            only_plat: table.only_plat,
            exclude: table.exclude,
            include: table.include,
            only: table.only,
            lib_dir: table.lib_dir,
            lib_sdir: table.lib_sdir,
            depend_on_nvidia: table.depend_on_nvidia,
            cuda_major: None,
            add_rpath: table.add_rpath,
            prefix: table.prefix,
            ldpaths: table.ldpaths,
            local_version: label.transpose()?,
            strip: table.strip,
            no_update_tags: table.no_update_tags,
            disable_isa_ext_check: table.disable_isa_ext_check,
            forbid_patching: false,
        })
    }

    pub(super) fn with_canonical_prefix(&self) -> Result<Self> {
        let canonical = |prefix: &PathBuf| match prefix.canonicalize() {
            Ok(prefix) if prefix.is_dir() => Ok(prefix),
            _ => Err(usage(
                format!("the prefix {} is not a directory", prefix.display()),
                "give the environment's root",
            )),
        };
        Ok(Self {
            prefix: self.prefix.as_ref().map(canonical).transpose()?,
            ..self.clone()
        })
    }

    /// Where copies go, from the root of the wheel. It is empty for the root itself.
    pub(super) fn lib_dir(&self, package: &str) -> Result<String> {
        let default = || format!("{package}{}", self.lib_sdir.as_deref().unwrap_or(".libs"));
        let given = self.lib_dir.clone().unwrap_or_else(default);
        let path = normalize(given.as_ref());
        if path.is_absolute() || path.starts_with("..") {
            let hint = "give a directory inside it, such as `--lib-dir torch/lib`";
            return Err(usage(
                format!("`{given}` lies outside the wheel or site-packages"),
                hint,
            ));
        }
        Ok(path.to_string_lossy().into_owned())
    }
}

/// The site-packages of the active environment and of `python3`, found without running Python.
pub fn active_site_packages(env: &Env) -> Vec<PathBuf> {
    let of_python = env
        .which("python3")
        .and_then(|python| Some(python.parent()?.parent()?.to_owned()));
    let prefixes = [env.path("VIRTUAL_ENV"), env.path("CONDA_PREFIX"), of_python]
        .into_iter()
        .flatten();
    prefixes
        .flat_map(|prefix| matches(&prefix, "lib/python3*/*-packages"))
        .collect()
}
