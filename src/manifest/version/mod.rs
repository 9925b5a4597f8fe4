//! The version, its label and the build number.
//!
//! `sources` finds the base version, which all of a project's variants share. It may come from a
//! `file`, from a `git_tag` among the project's `own_tags`, or from what an `unpacked_sdist`
//! records. This file then adds what belongs to one wheel: the label, which is PEP 440's local
//! version, and the build number.

mod file;
mod git_tag;
mod own_tags;
mod sources;
mod unpacked_sdist;

use anyhow::{Context, Result};
use pep440_rs::Version;

pub use self::sources::{base_version, check_sources};
pub use self::unpacked_sdist::{GIT_HASH_FILE, git_hash};
use super::expressions::{Evaluator, KeyFilter};
use super::inputs::{LabelChoice, VersionFlags};
use super::place::Located;
use super::tables::VersionTable;
use crate::spec::version::Label;
use crate::spec::wheel_name::BuildTag;
use crate::target::Target;

/// `version` with the label, if any, that the flags, the manifest or `target` call for.
pub fn with_label(
    version: Version,
    evaluator: &Evaluator,
    target: &Target,
    flags: &VersionFlags,
) -> Result<Version> {
    Ok(match label(evaluator, target, flags)? {
        Some(label) => label.join_to(&version),
        None => version,
    })
}

pub fn label(
    evaluator: &Evaluator,
    target: &Target,
    flags: &VersionFlags,
) -> Result<Option<Label>> {
    match &flags.label {
        LabelChoice::Given(text) => Label::parse(text)
            .context("cannot use --local-version")
            .map(Some),
        LabelChoice::Auto => automatic_label(evaluator, target),
        LabelChoice::None => Ok(None),
    }
}

/// The label when no flag chooses one. `version.local` can replace or remove the target's default
/// label, but gives none to a target that has no default.
fn automatic_label(evaluator: &Evaluator, target: &Target) -> Result<Option<Label>> {
    let Some(default) = target.default_label() else {
        return Ok(None);
    };
    // `version.local` is for CUDA builds, and may read `deps.cuda`.
    if target.gpu.is_none() {
        return Label::parse(&default).map(Some);
    }
    let table: VersionTable = evaluator.read_section("version", KeyFilter::Only(&["local"]))?;
    match table.local {
        Some(text) if text.is_empty() => Ok(None),
        Some(text) => text.parse(Label::parse).map(Some),
        None => Label::parse(&default).map(Some),
    }
}

/// The wheel's build tag: `--build-number`, else `version.build-number`. An empty one means none.
pub fn build_number(evaluator: &Evaluator, flags: &VersionFlags) -> Result<Option<String>> {
    let written = match &flags.build_number {
        Some(flag) => Located::from(flag.as_str()),
        None => {
            let keys = KeyFilter::Only(&["build-number"]);
            let table: VersionTable = evaluator.read_section("version", keys)?;
            let Some(number) = table.build_number else {
                return Ok(None);
            };
            let text = number.to_text("true", "false").trim();
            number.place.holding(text.to_owned())
        }
    };
    if written.is_empty() {
        return Ok(None);
    }
    Ok(Some(written.parse(BuildTag::parse)?.to_string()))
}
