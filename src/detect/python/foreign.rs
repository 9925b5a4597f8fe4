//! Pythons for another processor, which are read and never run.

use std::path::Path;

use anyhow::{Context, Result};

use super::{Python, SiteDirs};
use crate::detect::platform::arch_of_file;
use crate::detect::prefix::{macro_value, text_of};
use crate::detect::{LooseVersion, Origin, this_machine};
use crate::sys::error::usage;
use crate::target::{Platform, PythonAbi};

impl Python {
    /// The CPython for `platform` that is installed in `prefix`. `native` has the same version, and
    /// lends its interpreter.
    pub fn foreign(
        prefix: &Path,
        platform: Platform,
        native: &Python,
        site_dirs: SiteDirs,
    ) -> Result<Self> {
        // Published builds are never debug builds.
        let abi = PythonAbi {
            flags: native.abi.flags.replace('d', ""),
            ..native.abi.clone()
        };
        let include_dir = prefix.join(format!("include/python{}", abi.as_request()));
        let header = include_dir.join("patchlevel.h");
        let version = macro_value(&text_of(&header), "PY_VERSION")
            .map(LooseVersion::new)
            .with_context(|| format!("{} does not define PY_VERSION", header.display()))?;
        Ok(Self {
            interpreter: native.interpreter.clone(),
            version,
            platform_tag: platform.arch.linux_tag(),
            platform,
            ext_suffix: abi.extension_suffix(platform),
            abi,
            include_dirs: vec![include_dir],
            prefix: prefix.to_owned(),
            site_dirs,
            origin: Origin::new(format!(
                "fetched for {}, in {}",
                platform.arch,
                prefix.display()
            )),
        })
    }
}

/// The error to show when `program` did not start because it is for another processor.
pub(super) fn cannot_run_here(program: &Path) -> Option<anyhow::Error> {
    let here = this_machine().arch;
    let arch = arch_of_file(program).filter(|arch| *arch != here)?;
    Some(usage(
        format!(
            "{} is a program for {arch}, and this machine is {here}",
            program.display()
        ),
        format!("give --python a version such as 3.12, and add --arch {arch} --fetch"),
    ))
}
