//! Makes an assembled wheel find its libraries: anywhere with `--repair`, and otherwise on this
//! machine.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Grid, Variant};
use crate::loader::policy::parse_plat;
use crate::manifest::{RepairOptions, Unparsed};
use crate::package::Wheel;
use crate::plan::DebugInfo;
use crate::repair::{self, BuiltMembers, RepairContext, RepairReport};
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

    /// Repairs the wheel and returns the report, or else relocates it.
    pub(super) fn repair_or_relocate(
        &self,
        variant: &Variant,
        wheel: &mut Wheel,
    ) -> Result<Option<RepairReport>> {
        if !self.repairs(variant) {
            // An unpacked sdist may hold the project below its top, and is transient as a whole.
            let top = fs_err::canonicalize(&self.request.project)?;
            self.relocate(variant, wheel, &[&top, &self.build_dir])?;
            return Ok(None);
        }
        let options = self.repair_options(variant)?;
        let report =
            self.with_repair_context(variant, |context| repair::repair(wheel, &options, context))?;
        self.context.progress.repaired(&report);
        Ok(Some(report))
    }

    /// Makes the wheel's binaries name nothing under `transient_trees`, or in a frontend's
    /// temporary environment.
    pub(super) fn relocate(
        &self,
        variant: &Variant,
        wheel: &mut Wheel,
        transient_trees: &[&Path],
    ) -> Result<()> {
        // An environment's site-packages is its `lib/python3.X/site-packages`.
        let temporary_environments = variant
            .python
            .site_dirs
            .iter()
            .filter(|site| site.is_temporary)
            .filter_map(|site| site.path.ancestors().nth(3));
        // A project in the root directory does not make the whole system its source tree.
        let trees: Vec<PathBuf> = transient_trees
            .iter()
            .copied()
            .chain(temporary_environments)
            .filter(|dir| dir.parent().is_some())
            .map(Path::to_owned)
            .collect();

        let warnings =
            self.with_repair_context(variant, |context| repair::relocate(wheel, &trees, context))?;
        for warning in &warnings {
            self.context.progress.warn(warning);
        }
        Ok(())
    }

    /// Keeps the rest of the process from standing in for the symbols and libraries that were built.
    pub(super) fn isolate(
        &self,
        variant: &Variant,
        wheel: &mut Wheel,
        built: &BuiltMembers,
        is_repaired: bool,
    ) -> Result<()> {
        self.with_repair_context(variant, |context| {
            repair::isolate(wheel, built, is_repaired, variant.target.platform, context)
        })
    }

    fn with_repair_context<T>(
        &self,
        variant: &Variant,
        work: impl FnOnce(&RepairContext) -> T,
    ) -> T {
        let sites = variant.python.site_dirs.iter();
        let site_packages: Vec<_> = sites.map(|site| site.path.clone()).collect();
        work(&RepairContext {
            env: self.context.env,
            cache: &self.context.cache,
            fingerprints: &self.context.fingerprints,
            built_for: Some(variant.target.platform),
            library_dirs: &variant.library_dirs,
            site_packages: &site_packages,
        })
    }

    /// The manifest's options, with what the build decides. The tag is that of `--manylinux`, else
    /// the manifest's, else the one that `--arch` implies, else that of `AUDITWHEEL_PLAT`.
    fn repair_options(&self, variant: &Variant) -> Result<RepairOptions> {
        let mut options = variant.settings.repair.clone();
        options.check()?;
        options.strip &= variant.debug_info != Some(DebugInfo::Keep);
        options.cuda_major = variant.toolkit.as_ref().map(|it| it.version.major());

        if options.plat.is_some() && self.request.axes.manylinux.is_none() {
            return Ok(options);
        }
        if let Some(level) = variant.target.manylinux() {
            options.plat = Some(Unparsed::Flag(level.policy_name()));
        } else if let Some(plat) = self.context.env.get("AUDITWHEEL_PLAT") {
            let blame = |error| usage(format!("AUDITWHEEL_PLAT: {error}"), "correct or unset it");
            parse_plat(plat).map_err(blame)?;
            options.plat = Some(Unparsed::Flag(plat.to_owned()));
        }
        Ok(options)
    }
}
