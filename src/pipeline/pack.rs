//! The `wheel` stage: from built variants to wheels on disk.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::grid::same_file_name;
use super::load_check::allowed_symbols;
use super::members::built_members;
use super::torch::torch_record;
use super::wheel_test::TestReport;
use super::{Failure, Grid, Variant};
use crate::check::load::{ALLOWED_SYMBOLS_KEY, Finding};
use crate::check::{self, CtypesModules, Expectation};
use crate::exec::Slots;
use crate::package::{ArchiveCache, Member, Members, Wheel, WriteOptions};
use crate::repair::RepairReport;
use crate::spec::tags::Tags;
use crate::spec::wheel_name::BuildTag;
use crate::sys::digest::Digest;
use crate::sys::error::usage;

/// A wheel on disk.
#[derive(Debug, Serialize)]
pub struct Packed {
    pub variant: String,
    pub path: PathBuf,
    pub size: u64,
    /// Whether the file was right already, and so was left alone.
    pub up_to_date: bool,
    pub repair: Option<RepairReport>,
    /// The archive of `--debug-info split`.
    pub debug_archive: Option<PathBuf>,
    pub tests: Vec<TestReport>,
    /// What the load check warns of, and what it could not tell.
    pub findings: Vec<Finding>,
}

/// A wheel that this command has written, and its variant.
struct Earlier<'a> {
    wheel: Wheel,
    variant: &'a Variant,
}

impl Grid<'_> {
    /// Writes the wheel of every variant. Those that fail are added to `failures`.
    pub fn pack(&mut self, slots: &mut Slots) -> Result<Vec<Packed>> {
        let context = self.context;
        let options = WriteOptions {
            threads: slots.hold(usize::MAX),
            timestamp: context.env.source_date_epoch()?,
            level: None,
            reuse: Some(ArchiveCache {
                cache: &context.cache,
                fingerprints: &context.fingerprints,
            }),
        };
        let mut packed = Vec::new();
        let mut failures = Vec::new();
        let mut earlier = Vec::new();
        for variant in self.in_packing_order() {
            let stage = format!("pack {}", variant.name);
            match context
                .timings
                .stage(&stage, || self.pack_variant(variant, options, &mut earlier))
            {
                Ok(wheel) => packed.extend(wheel),
                Err(error) => failures.push(Failure {
                    variant: variant.name.clone(),
                    error,
                }),
            }
        }
        slots.hold(1);
        self.failures.extend(failures);
        Ok(packed)
    }

    /// `None` if an earlier variant gave the same wheel, as when it does not depend on the Python.
    fn pack_variant<'v>(
        &self,
        variant: &'v Variant,
        options: WriteOptions,
        earlier: &mut Vec<Earlier<'v>>,
    ) -> Result<Option<Packed>> {
        let mut wheel = match &variant.backend_report {
            Some(report) => match self.backend_wheel(variant, report)? {
                Some(wheel) => wheel,
                None => return Ok(None),
            },
            None => self.assemble(variant)?,
        };
        self.warn_of_unused_gpu(variant, &wheel.members)?;
        if self.request.editable && !self.request.metadata_only {
            self.make_editable(variant, &mut wheel)?;
        }
        self.check_against_torch(variant, &wheel)?;
        let built = built_members(variant, &wheel.members);
        let debug_archive = self.split_debug_info(variant, &mut wheel, &built)?;
        let repair = self.repair_or_relocate(variant, &mut wheel)?;
        // A backend has linked its binaries as the project means them to be.
        if variant.backend_report.is_none() {
            self.isolate(variant, &mut wheel, &built, repair.is_some())?;
        }
        // An editable install's binaries are in its tree, and were checked when that was refreshed.
        let findings = if self.request.editable {
            Vec::new()
        } else {
            self.check_loading(variant, &wheel)?
        };

        let name = wheel.name().to_string();
        if let Some(namesake) = earlier
            .iter()
            .find(|it| it.wheel.name().to_string() == name)
        {
            if variant.is_served_by_wheel_of(namesake.variant) {
                wheel = namesake.wheel.clone();
            } else if member_digests(&namesake.wheel)? != member_digests(&wheel)? {
                return Err(same_file_name(&namesake.variant.name, &variant.name, &name));
            }
            // Each Python that shares the wheel tests a copy, and only one is published.
            if !self.request.test {
                return Ok(None);
            }
        }
        earlier.push(Earlier {
            wheel: wheel.clone(),
            variant,
        });

        let level = self.compression_level(variant);
        let directory = self.packing_dir(variant);
        let written = wheel.write(&directory, WriteOptions { level, ..options })?;
        let debug_archive = debug_archive
            .map(|archive| archive.write(&wheel, &directory, options))
            .transpose()?;
        Ok(Some(Packed {
            variant: variant.name.clone(),
            path: written.path,
            size: written.size,
            up_to_date: written.was_up_to_date,
            repair,
            debug_archive,
            tests: Vec::new(),
            findings,
        }))
    }

    /// The variant's wheel as a value, before its binaries are given their search paths.
    pub(super) fn assemble(&self, variant: &Variant) -> Result<Wheel> {
        let settings = &variant.settings;
        let build_tag = settings
            .build_number
            .as_deref()
            .map(BuildTag::parse)
            .transpose()?;
        let (tags, members) = if self.request.metadata_only {
            (Tags::pure(), Members::default())
        } else {
            let members = self.all_members(variant)?;
            (checked_tags(variant, &members)?, members)
        };
        let mut wheel = Wheel::new(
            &settings.metadata,
            &settings.entry_points,
            &self.source,
            build_tag,
            tags,
            members,
        )?;
        let archs = variant.choices.gpu_archs.as_ref().map(ToString::to_string);
        add_variant_record(&mut wheel, variant, archs)?;
        Ok(wheel)
    }

    fn all_members(&self, variant: &Variant) -> Result<Members> {
        let mut members = self.package_members(variant)?;
        self.add_built_members(variant, &mut members)?;

        let metadata = &variant.settings.metadata;
        let has_requirements =
            !metadata.dependencies.is_empty() || !metadata.optional_dependencies.is_empty();
        if members.iter().len() == 0 && !has_requirements {
            let name = metadata.name.escaped();
            return Err(usage(
                "the wheel would be empty",
                format!("put the package in src/{name}, or name it in `packages` of [tool.xbuild]"),
            ));
        }
        Ok(members)
    }
}

/// Checks the members against the target, and returns the widest tags that are true of them.
fn checked_tags(variant: &Variant, members: &Members) -> Result<Tags> {
    let abi3 = variant.settings.abi3.as_ref().map(|oldest| oldest.value);
    let expected = Expectation {
        target: &variant.target,
        ext_suffix: &variant.python.ext_suffix,
        is_abi3: abi3.is_some(),
        build_dir: &variant.dirs.build,
        is_from_backend: false,
        ctypes_modules: &CtypesModules::of_artifacts(&variant.plan.artifacts),
    };
    Ok(variant
        .target
        .tags(check::members(members, &expected)?, abi3))
}

fn member_digests(wheel: &Wheel) -> Result<Vec<(&str, Digest)>> {
    wheel
        .members
        .iter()
        .map(|member| Ok((member.path.as_str(), member.content.digest()?)))
        .collect()
}

/// Adds `xbuild.json`. Installers cache wheels without regard to settings, so a wheel says which
/// variant it is.
pub(super) fn add_variant_record(
    wheel: &mut Wheel,
    variant: &Variant,
    cuda_archs: Option<String>,
) -> Result<()> {
    let features: serde_json::Map<_, _> = variant
        .features
        .all
        .iter()
        .map(|feature| (feature.name.clone(), feature.is_on.into()))
        .collect();
    let mut record = json!({
        "features": features,
        "debug": variant.features.debug,
        "cuda": variant.toolkit.as_ref().map(|toolkit| &toolkit.version),
        "cuda_archs": cuda_archs, });
    if let Some(torch) = torch_record(variant) {
        record["torch"] = torch;
    }
    let allowed = allowed_symbols(variant);
    if !allowed.is_empty() {
        record[ALLOWED_SYMBOLS_KEY] = json!(allowed);
    }
    CtypesModules::of_artifacts(&variant.plan.artifacts).add_to(&mut record);
    wheel.members.replace(Member::bytes(
        wheel.dist_info("xbuild.json"),
        format!("{record:#}\n"),
    ))
}
