//! Makes an assembled wheel find its libraries: anywhere with `--repair`, and otherwise on this machine.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Grid, Variant};
use crate::manifest::{RepairOptions, Unparsed};
use crate::package::Wheel;
use crate::repair::{self, Host, PlatformTag, RepairReport};
use crate::sys::error::usage;

impl Grid<'_> {
    /// Whether the variant's wheel is repaired. A manylinux target implies that.
    pub(super) fn repairs(&self, variant: &Variant) -> bool {
        self.request.repair || variant.target.manylinux().is_some()
    }

    /// The compression level that the manifest sets for repaired wheels, if this is one.
    pub(super) fn compression_level(&self, variant: &Variant) -> Option<u8> {
        let level = variant.settings.repair.zip_compression_level;
        level.filter(|_| self.repairs(variant))
    }

    /// Returns a report if the wheel was repaired.
    pub(super) fn link_up(
        &self,
        variant: &Variant,
        wheel: &mut Wheel,
    ) -> Result<Option<RepairReport>> {
        if self.repairs(variant) {
            let options = self.repair_options(variant)?;
            let report = self.with_host(variant, |host| repair::repair(wheel, &options, host))?;
            self.context.progress.repaired(&report);
            return Ok(Some(report));
        }
        self.relocate(variant, wheel, &[&self.source, &self.build_dir])?;
        Ok(None)
    }

    /// The binaries will name neither `passing` nor a frontend's temporary environment.
    pub(super) fn relocate(
        &self,
        variant: &Variant,
        wheel: &mut Wheel,
        passing: &[&Path],
    ) -> Result<()> {
        let sites = &variant.python.site_dirs;
        let temporary = sites
            .iter()
            .filter(|site| site.is_temporary)
            .filter_map(|site| site.path.ancestors().nth(3));
        let passing = passing.iter().copied().chain(temporary);
        // A project in the root directory does not make the whole system its source tree.
        let passing: Vec<PathBuf> = passing
            .filter(|dir| dir.parent().is_some())
            .map(Path::to_owned)
            .collect();
        let warnings = self.with_host(variant, |host| repair::relocate(wheel, &passing, host))?;
        warnings
            .iter()
            .for_each(|warning| self.context.progress.warn(warning));
        Ok(())
    }

    fn with_host<T>(&self, variant: &Variant, work: impl FnOnce(&Host) -> T) -> T {
        work(&Host {
            env: self.context.env,
            cache: &self.context.cache,
            fingerprints: &self.context.fingerprints,
            library_dirs: &variant.plan.library_dirs,
            site_packages: &variant
                .python
                .site_dirs
                .iter()
                .map(|site| site.path.clone())
                .collect::<Vec<_>>(),
        })
    }

    fn repair_options(&self, variant: &Variant) -> Result<RepairOptions> {
        let mut options = variant.settings.repair.clone();
        options.check()?;
        options.cuda_major = variant
            .toolkit
            .as_ref()
            .map(|toolkit| toolkit.version.major());
        if let Some(level) = variant.target.manylinux() {
            options.plat = Some(Unparsed::Flag(level.policy_name()));
        } else if let (None, Some(plat)) = (
            &variant.settings.repair.plat,
            self.context.env.get("AUDITWHEEL_PLAT"),
        ) {
            let blame = |error| usage(format!("AUDITWHEEL_PLAT: {error}"), "correct or unset it");
            PlatformTag::requested(plat).map_err(blame)?;
            options.plat = Some(Unparsed::Flag(plat.to_owned()));
        }
        Ok(options)
    }
}
