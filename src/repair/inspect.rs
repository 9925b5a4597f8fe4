//! What a wheel holds and needs, without changing it.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::analysis::Analysis;
use super::compatibility::{Compatibility, SystemRequirement};
use super::context::RepairContext;
use super::link_graph::LinkedFile;
use super::pypi;
use super::report::{LeftOutside, left_outside};
use super::tagging::review_tags;
use crate::binary::elf::GpuCode;
use crate::check::load::Finding;
use crate::loader::InstallLayout;
use crate::loader::outside::OutsideReason;
use crate::manifest::RepairOptions;
use crate::package::{MemberContent, Wheel};
use crate::spec::tags::Tags;
use crate::target::LinuxTag;

const LARGEST_SHOWN: usize = 10;

/// The report of `xbuild inspect` on one wheel.
#[derive(Default, Serialize)]
pub struct Inspection {
    pub path: PathBuf,
    pub name: String,
    pub version: String,
    pub size: u64,
    pub installed_size: u64,
    pub members: usize,
    /// The whole tags, as WHEEL lists them.
    pub tags: Vec<String>,
    /// The best platform tag that is true of the wheel as it is. `None` without Linux binaries.
    pub true_tag: Option<String>,
    /// The best platform tag after `xbuild repair` on this machine.
    pub repaired_tag: Option<String>,
    /// What keeps that tag from being an older one.
    pub floor: Vec<SystemRequirement>,
    pub to_copy: Vec<ToCopy>,
    pub left_outside: Vec<LeftOutside>,
    pub gpu_code: Vec<MemberGpuCode>,
    pub largest: Vec<MemberSize>,
    /// PyPI's reasons to refuse the wheel.
    pub pypi_rejects: Vec<String>,
    pub warnings: Vec<String>,
    /// What stands in the way of loading the wheel.
    pub findings: Vec<Finding>,
}

/// A library that a repair would copy.
#[derive(Serialize)]
pub struct ToCopy {
    pub name: String,
    pub source: PathBuf,
    pub size: u64,
    pub why: String,
}

/// The code for one GPU architecture in one member.
#[derive(Serialize)]
pub struct MemberGpuCode {
    pub file: String,
    /// The architecture, such as `sm_90a` or `compute_80`.
    pub name: String,
    #[serde(flatten)]
    pub code: GpuCode,
}

#[derive(Serialize)]
pub struct MemberSize {
    pub path: String,
    pub size: u64,
    pub compressed_size: u64,
}

pub fn inspect(
    path: &Path,
    options: &RepairOptions,
    context: &RepairContext,
) -> Result<Inspection> {
    let wheel = Wheel::read(path, rayon::current_num_threads())?;
    let name = wheel.name();
    let mut inspection = Inspection {
        path: path.to_owned(),
        name: name.name.to_string(),
        version: name.version.to_string(),
        size: fs_err::metadata(path)?.len(),
        installed_size: wheel.members.iter().map(|it| it.content.size()).sum(),
        members: wheel.members.iter().len(),
        tags: name.tags.expand(),
        largest: largest_members(&wheel),
        pypi_rejects: pypi::objections(path, &wheel)?,
        findings: context.load_findings(&wheel),
        ..Inspection::default()
    };

    let may_be_linux = |tag: &String| tag == "any" || LinuxTag::parse(tag).is_some();
    if name.tags.platforms.iter().all(may_be_linux) {
        inspection
            .add_binaries(&wheel, options, context)
            .with_context(|| format!("cannot inspect {}", path.display()))?;
    }
    Ok(inspection)
}

/// The members that take the most room in the archive, largest first.
fn largest_members(wheel: &Wheel) -> Vec<MemberSize> {
    let mut sizes = Vec::new();
    for member in wheel.members.iter() {
        if let MemberContent::Archived(archived) = &member.content {
            sizes.push(MemberSize {
                path: member.path.clone(),
                size: member.content.size(),
                compressed_size: archived.compressed_size(),
            });
        }
    }
    sizes.sort_by_key(|it| Reverse((it.compressed_size, it.size)));
    sizes.truncate(LARGEST_SHOWN);
    sizes
}

impl Inspection {
    fn add_binaries(
        &mut self,
        wheel: &Wheel,
        options: &RepairOptions,
        context: &RepairContext,
    ) -> Result<()> {
        let tags = &wheel.name().tags;
        let layout = InstallLayout::of_wheel(wheel.name().data_dir(), context.site_packages, None);
        let members = wheel.members.iter();
        let Some(analysis) = Analysis::of(members, Some(tags), &layout, options, context)? else {
            return Ok(());
        };

        for file in &analysis.graph.files {
            self.add_file(file)?;
        }
        let compatibility = Compatibility::of(&analysis.graph, &analysis.policy, options)?;
        self.left_outside = left_outside(&analysis.graph);
        self.floor = compatibility.floor();
        self.warnings = analysis.warnings.clone();
        self.add_tags(tags, &analysis, &compatibility);
        Ok(())
    }

    fn add_file(&mut self, file: &LinkedFile) -> Result<()> {
        let binary = &file.binary;
        if let Some(copy) = file.as_copy() {
            self.to_copy.push(ToCopy {
                name: binary.library_name().to_owned(),
                source: copy.real_path.clone(),
                size: binary.blob.size(),
                why: copy.why.clone(),
            });
            return Ok(());
        }
        for code in binary.with_elf(|elf| elf.gpu_code())? {
            self.gpu_code.push(MemberGpuCode {
                file: binary.path.clone(),
                name: code.to_string(),
                code,
            });
        }
        Ok(())
    }

    /// Sets the best tags, and warns of each of the wheel's own that is not true.
    fn add_tags(&mut self, tags: &Tags, analysis: &Analysis, compatibility: &Compatibility) {
        let policy = &analysis.policy;
        let plain = policy.arch.linux_tag();
        // No repair makes such a module load.
        if !analysis.misnamed_modules.is_empty() {
            self.warnings.extend_from_slice(&analysis.misnamed_modules);
            self.true_tag = Some(plain.clone());
            self.repaired_tag = Some(plain);
            return;
        }

        let review = review_tags(&tags.platforms, compatibility, policy, None);
        self.repaired_tag = Some(policy.tag_or_plain(review.best));
        let mut outside = self.left_outside.iter();
        if !self.to_copy.is_empty() || outside.any(|it| it.reason == OutsideReason::NotFound) {
            for tag in tags.platforms.iter().filter(|tag| **tag != plain) {
                let warning = format!("the tag {tag} is not true while libraries are outside");
                self.warnings.push(warning);
            }
            self.true_tag = Some(plain);
            return;
        }

        self.true_tag = self.repaired_tag.clone();
        self.warnings.extend(review.warnings);
        if tags.is_pure() {
            let warning = "the tag `any` is not true of a wheel with native code";
            self.warnings.push(warning.to_owned());
        }
    }
}
