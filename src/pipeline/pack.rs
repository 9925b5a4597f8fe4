//! From built variants to wheels on disk.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::{Failure, Grid, Variant, binaries};
use crate::exec::Slots;
use crate::package::{Member, Members, Reuse, Wheel, WriteOptions};
use crate::spec::tags::Tags;
use crate::spec::wheel_name::BuildTag;
use crate::sys::digest::Digest;
use crate::sys::error::usage;

#[derive(Debug, Serialize)]
pub struct Packed {
    pub variant: String,
    pub path: PathBuf,
    pub size: u64,
    pub up_to_date: bool,
    pub repair: Option<crate::repair::RepairReport>,
}

impl Grid<'_> {
    pub fn pack(&mut self, slots: &mut Slots) -> Result<Vec<Packed>> {
        let context = self.context;
        let reuse = Some(Reuse {
            cache: &context.cache,
            fingerprints: &context.fingerprints,
        });
        let options = WriteOptions {
            threads: slots.hold(usize::MAX),
            timestamp: context.env.source_date_epoch()?,
            level: None,
            reuse,
        };
        let (mut packed, mut failures) = (Vec::new(), Vec::new());
        let mut named: Vec<(Wheel, &Variant)> = Vec::new();
        for variant in &self.variants {
            let mut write = || {
                let mut wheel = self.assemble(variant)?;
                if self.request.editable && !self.request.metadata_only {
                    self.make_editable(variant, &mut wheel)?;
                }
                let repair = self.link_up(variant, &mut wheel)?;
                let name = wheel.name().to_string();
                match named
                    .iter()
                    .find(|(known, _)| known.name().to_string() == name)
                {
                    // The wheel turned out not to depend on the Python.
                    Some((known, _)) if contents(known)? == contents(&wheel)? => return Ok(()),
                    Some((_, earlier)) => {
                        return Err(same_name(&earlier.name, &variant.name, &name));
                    }
                    None => named.push((wheel.clone(), variant)),
                }
                let level = self.compression_level(variant);
                let written = wheel.write(&self.out, WriteOptions { level, ..options })?;
                packed.push(Packed {
                    variant: variant.name.clone(),
                    path: written.path,
                    size: written.size,
                    up_to_date: written.was_up_to_date,
                    repair,
                });
                Ok(())
            };
            let error = context
                .timings
                .stage(&format!("pack {}", variant.name), &mut write)
                .err();
            failures.extend(error.map(|error| Failure {
                variant: variant.name.clone(),
                error,
            }));
        }
        slots.hold(1);
        self.failures.extend(failures);
        Ok(packed)
    }

    pub(super) fn assemble(&self, variant: &Variant) -> Result<Wheel> {
        let settings = &variant.settings;
        let build = settings
            .build_number
            .as_deref()
            .map(BuildTag::parse)
            .transpose()?;
        let (tags, members) = if self.request.metadata_only {
            (Tags::pure(), Members::default())
        } else {
            self.contents(variant)?
        };
        let mut wheel = Wheel::new(
            &settings.metadata,
            &settings.entry_points,
            &self.source,
            build,
            tags,
            members,
        )?;
        wheel.members.insert(Member::bytes(
            wheel.dist_info("xbuild.json"),
            variant_record(variant),
        ))?;
        Ok(wheel)
    }

    fn contents(&self, variant: &Variant) -> Result<(Tags, Members)> {
        let settings = &variant.settings;
        let mut members = self.package_members(variant)?;
        self.add_built_members(variant, &mut members)?;
        if members.iter().len() == 0
            && settings.metadata.dependencies.is_empty()
            && settings.metadata.optional_dependencies.is_empty()
        {
            let name = settings.metadata.name.escaped();
            return Err(usage(
                "the wheel would be empty",
                format!("put the package in src/{name}, or name it in `packages` of [tool.xbuild]"),
            ));
        }
        Ok((binaries::tags(variant, &members)?, members))
    }
}

fn contents(wheel: &Wheel) -> Result<Vec<(&str, Digest)>> {
    wheel
        .members
        .iter()
        .map(|member| Ok((member.path.as_str(), member.content.digest()?)))
        .collect()
}

/// Installers cache wheels without regard to settings, so a wheel says which variant it is.
fn variant_record(variant: &Variant) -> String {
    let features: serde_json::Map<_, _> = variant
        .features
        .all
        .iter()
        .map(|feature| (feature.name.clone(), feature.is_on.into()))
        .collect();
    let record = json!({
        "features": features,
        "debug": variant.features.debug,
        "cuda": variant.toolkit.as_ref().map(|toolkit| &toolkit.version),
        "cuda_archs": variant.choices.get("architectures").map(|choice| &choice.value),
    });
    format!("{record:#}\n")
}

pub(super) fn same_name(one: &str, other: &str, shared: &str) -> anyhow::Error {
    let message =
        format!("two wheels, {one} and {other}, would have the same file name ({shared})");
    usage(
        message,
        "give each its own local version label, or build them apart with different -o",
    )
}
