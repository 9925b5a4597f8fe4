//! Makes an assembled wheel find its libraries: anywhere with `--repair`, and otherwise on this machine.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Grid, Variant};
use crate::package::Wheel;
use crate::repair::{self, Host, Options, Platform, Report};
use crate::sys::error::usage;

impl Grid<'_> {
    /// Returns a report if the wheel was repaired.
    pub(super) fn link_up(&self, variant: &Variant, wheel: &mut Wheel) -> Result<Option<Report>> {
        let context = self.context;
        let sites = &variant.python.site_dirs;
        let host = Host {
            env: context.env,
            cache: &context.cache,
            fingerprints: &context.fingerprints,
            library_dirs: &variant.plan.library_dirs,
            site_packages: &sites.iter().map(|site| site.path.clone()).collect::<Vec<_>>(),
        };
        if self.request.repair {
            let report = repair::repair(wheel, &self.repair_options(variant)?, &host)?;
            context.progress.repaired(&report);
            return Ok(Some(report));
        }
        let temporary = sites.iter().filter(|site| site.is_temporary).filter_map(|site| site.path.ancestors().nth(3));
        let passing = [self.source.as_path(), &self.build_dir].into_iter().chain(temporary);
        // A project in the root directory does not make the whole system its source tree.
        let passing: Vec<PathBuf> = passing.filter(|dir| dir.parent().is_some()).map(Path::to_owned).collect();
        repair::relocate(wheel, &passing, &host)?.iter().for_each(|warning| context.progress.warn(warning));
        Ok(None)
    }

    fn repair_options(&self, variant: &Variant) -> Result<Options> {
        let mut options = Options::from_manifest(&variant.settings.repair)?;
        options.cuda_major = variant.toolkit.as_ref().map(|toolkit| toolkit.version.major());
        if let Some(level) = self.request.manylinux {
            options.plat = Platform::requested(&format!("manylinux_2_{}", level.glibc_minor()))?;
        } else if let (None, Some(plat)) = (&variant.settings.repair.plat, self.context.env.get("AUDITWHEEL_PLAT")) {
            let blame = |error| usage(format!("AUDITWHEEL_PLAT: {error}"), "correct or unset it");
            options.plat = Platform::requested(plat).map_err(blame)?;
        }
        Ok(options)
    }
}
