//! What a wheel holds and needs, without changing it.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::grade::{Demand, Grade};
use super::graph::Home;
use super::layout::Layout;
use super::options::{Host, RepairOptions};
use super::policy::PlatformTag;
use super::pypi;
use super::report::{LeftOutside, left_outside};
use super::rules::Reason;
use super::search::file_name;
use super::survey::Survey;
use super::tagging::judge_tags;
use crate::binary::elf::GpuCode;
use crate::package::{Content, Member, Wheel};

const LARGEST_SHOWN: usize = 10;

#[derive(Default, Serialize)]
pub struct Inspection {
    pub path: PathBuf,
    pub name: String,
    pub version: String,
    pub size: u64,
    pub installed_size: u64,
    pub members: usize,
    /// As WHEEL lists them.
    pub tags: Vec<String>,
    /// The best platform tag that is true of the wheel as it is. `None` without Linux binaries.
    pub true_tag: Option<String>,
    /// The same, after `xbuild repair` on this machine.
    pub repaired_tag: Option<String>,
    /// What keeps that tag from being an older one.
    pub floor: Vec<Demand>,
    pub to_copy: Vec<ToCopy>,
    pub left_outside: Vec<LeftOutside>,
    pub gpu_code: Vec<GpuCodeIn>,
    pub largest: Vec<Sizes>,
    pub pypi_rejects: Vec<String>,
    pub warnings: Vec<String>,
}

/// A library that a repair would copy.
#[derive(Serialize)]
pub struct ToCopy {
    pub name: String,
    pub source: PathBuf,
    pub size: u64,
    pub why: String,
}

#[derive(Serialize)]
pub struct GpuCodeIn {
    pub file: String,
    /// Such as `sm_90a` or `compute_80`.
    pub name: String,
    #[serde(flatten)]
    pub code: GpuCode,
}

#[derive(Serialize)]
pub struct Sizes {
    pub path: String,
    pub size: u64,
    pub compressed_size: u64,
}

pub fn inspect(path: &Path, options: &RepairOptions, host: &Host) -> Result<Inspection> {
    let wheel = Wheel::read(path, rayon::current_num_threads())?;
    let mut largest: Vec<_> = wheel.members.iter().collect();
    largest.sort_by_key(|member| Reverse((compressed_size(member), member.content.size())));
    let sizes = |member: &&Member| Sizes {
        path: member.path.clone(),
        size: member.content.size(),
        compressed_size: compressed_size(member),
    };
    let name = wheel.name();
    let mut inspection = Inspection {
        path: path.to_owned(),
        name: name.name.to_string(),
        version: name.version.to_string(),
        size: fs_err::metadata(path)?.len(),
        installed_size: wheel
            .members
            .iter()
            .map(|member| member.content.size())
            .sum(),
        members: wheel.members.iter().len(),
        tags: name.tags.expand(),
        largest: largest
            .iter()
            .filter(|it| matches!(it.content, Content::Archived(_)))
            .take(LARGEST_SHOWN)
            .map(sizes)
            .collect(),
        pypi_rejects: pypi::objections(path, &wheel)?,
        ..Inspection::default()
    };
    if name
        .tags
        .platforms
        .iter()
        .all(|tag| tag == "any" || PlatformTag::parse(tag).is_some())
    {
        inspection
            .add_binaries(&wheel, options, host)
            .with_context(|| format!("cannot inspect {}", path.display()))?;
    }
    Ok(inspection)
}

fn compressed_size(member: &Member) -> u64 {
    if let Content::Archived(archived) = &member.content {
        archived.compressed_size()
    } else {
        0
    }
}

impl Inspection {
    fn add_binaries(&mut self, wheel: &Wheel, options: &RepairOptions, host: &Host) -> Result<()> {
        let (layout, tags) = (
            Layout::of_wheel(wheel.name().data_dir(), host.site_packages, None),
            &wheel.name().tags,
        );
        let Some(Survey { policy, graph }) = Survey::of(
            wheel.members.iter(),
            &tags.platforms,
            &layout,
            options,
            host,
        )?
        else {
            return Ok(());
        };
        for node in &graph.nodes {
            let binary = &node.binary;
            match &node.home {
                Home::Member { path, .. } => {
                    let found = binary.with_elf(|elf| elf.gpu_code())?.into_iter();
                    self.gpu_code.extend(found.map(|code| GpuCodeIn {
                        file: path.clone(),
                        name: code.to_string(),
                        code,
                    }));
                }
                Home::Copy { real_path, why, .. } => {
                    let name = binary
                        .linking
                        .soname
                        .as_deref()
                        .unwrap_or(file_name(&binary.label))
                        .to_owned();
                    self.to_copy.push(ToCopy {
                        name,
                        source: real_path.clone(),
                        size: binary.blob.size(),
                        why: why.clone(),
                    });
                }
            }
        }
        let grade = Grade::of(&graph, &policy, !options.disable_isa_ext_check)?;
        let verdict = judge_tags(&tags.platforms, &grade, &policy, None);
        let repaired_tag = verdict
            .best
            .map_or(policy.plain_tag(), |level| policy.tag(level));
        (self.left_outside, self.floor, self.warnings) =
            (left_outside(&graph), grade.floor(), graph.warnings);
        let is_complete = self.to_copy.is_empty()
            && self
                .left_outside
                .iter()
                .all(|it| it.reason != Reason::NotFound);
        let claims = tags
            .platforms
            .iter()
            .filter(|tag| **tag != policy.plain_tag());
        match is_complete {
            true => self.warnings.extend(verdict.warnings),
            false => self.warnings.extend(
                claims.map(|tag| format!("the tag {tag} is not true while libraries are outside")),
            ),
        }
        if is_complete && tags.is_pure() {
            self.warnings
                .push("the tag `any` is not true of a wheel with native code".into());
        }
        self.true_tag = Some(if is_complete {
            repaired_tag.clone()
        } else {
            policy.plain_tag()
        });
        self.repaired_tag = Some(repaired_tag);
        Ok(())
    }
}
