//! What the user asks of a repair, and what it may look at.

use std::path::PathBuf;

use anyhow::Result;

use super::policy::PlatformTag;
pub use crate::manifest::RepairOptions;
use crate::spec::version::Label;
use crate::sys::cache::Cache;
use crate::sys::env::Env;
use crate::sys::error::usage;
use crate::sys::fingerprints::Fingerprints;
use crate::sys::glob;
use crate::sys::paths::normalize;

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
    /// Fails if the text of an option cannot be parsed, so that no work is done first.
    pub fn check(&self) -> Result<()> {
        self.requested_tag()?;
        self.label()?;
        Ok(())
    }

    /// The tag that `--plat` names. `None` asks for the best tag that is true.
    pub(super) fn requested_tag(&self) -> Result<Option<PlatformTag>> {
        match &self.plat {
            Some(plat) => plat.parse(PlatformTag::requested),
            None => Ok(None),
        }
    }

    /// The label that `--local-version` adds.
    pub(super) fn label(&self) -> Result<Option<Label>> {
        let given = self.local_version.as_ref();
        given.map(|text| text.parse(Label::parse)).transpose()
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
        .flat_map(|prefix| glob::expand(&prefix, "lib/python3*/*-packages"))
        .collect()
}
