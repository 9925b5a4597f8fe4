//! From the axes to the list of variants that a command builds.

use std::cmp::Reverse;

use anyhow::{Context, Result};

use super::axes::Cell;
use super::choose::{CellOutcome, ChosenTarget, choose_target};
use super::project_files::DiskFiles;
use super::variant::PlannedVariant;
use super::{Failure, Grid};
use crate::detect::Python;
use crate::manifest::Manifest;
use crate::spec::version::{Version, parse_specifiers};
use crate::sys::error::usage;
use crate::target::{Framework, MinorRelease};

/// Why a cell did not become a variant.
enum CellError {
    /// The project cannot be built for the cell's Python. `--python all` leaves such a cell out.
    UnsuitablePython(anyhow::Error),
    /// Its torch and its toolkit do not go together, for this reason.
    Unpaired(String),
    Failed(anyhow::Error),
}

/// What the variants were planned from, kept to plan one again in the middle of a build.
pub(super) struct Planning<'a> {
    manifest: Manifest,
    files: DiskFiles,
    targets: Vec<ChosenTarget<'a>>,
}

impl Planning<'_> {
    pub(super) fn files(&self) -> &DiskFiles {
        &self.files
    }
}

impl<'a> Grid<'a> {
    /// Chooses and plans the target of every cell. One that fails is added to `failures`.
    pub(super) fn plan_variants(&mut self, manifest: &Manifest) -> Result<Vec<PlannedVariant>> {
        let axes = &self.request.axes;
        let files = DiskFiles::new(&self.source, self.context.env, self.own_dirs())
            .noting_reads_in(&self.context.inputs);
        let mut variants = Vec::new();
        let mut targets = Vec::new();
        let mut last_left_out = None;
        for cell in axes.cells(&self.context.toolbox)? {
            match self.plan_cell(manifest, &files, &cell) {
                Ok((variant, target)) => {
                    add_unless_served(&mut variants, variant);
                    targets.push(target);
                }
                Err(CellError::UnsuitablePython(error)) if axes.takes_all_pythons() => {
                    let message = error.to_string();
                    let reason = message.lines().next().unwrap_or_default();
                    self.context
                        .progress
                        .note(&format!("Leaving out {}: {reason}", cell.name()));
                    last_left_out = Some(error);
                }
                Err(CellError::Unpaired(reason)) => {
                    self.context
                        .progress
                        .note(&format!("Leaving out {}: {reason}", cell.name()));
                    last_left_out = Some(nothing_pairs(&reason));
                }
                Err(CellError::UnsuitablePython(error) | CellError::Failed(error)) => {
                    self.failures.push(Failure {
                        variant: cell.name(),
                        error,
                    });
                }
            }
        }

        if let Some(error) = last_left_out
            && variants.is_empty()
            && self.failures.is_empty()
        {
            return Err(error);
        }
        check_names_differ(&variants)?;
        self.planning = Some(Planning {
            manifest: manifest.clone(),
            files,
            targets,
        });
        Ok(variants)
    }

    pub(super) fn planning(&self) -> Result<&Planning<'a>> {
        self.planning.as_ref().context("nothing has been planned")
    }

    /// A new plan for `variant`, with the same tools and the same answers from programs.
    pub(super) fn new_plan_for(&self, variant: &PlannedVariant) -> Result<PlannedVariant> {
        let planning = self.planning()?;
        let is_its_own = |it: &&ChosenTarget| {
            it.name == variant.name
                && it.target == variant.target
                && it.tools.python == variant.python
        };
        let target = planning.targets.iter().find(is_its_own);
        let target = target.context("the variant has no target")?.clone();
        self.plan_variant(&planning.manifest, &planning.files, target)
    }

    fn plan_cell(
        &self,
        manifest: &Manifest,
        files: &DiskFiles,
        cell: &Cell,
    ) -> Result<(PlannedVariant, ChosenTarget<'a>), CellError> {
        check_requires_python(manifest, &cell.python).map_err(CellError::UnsuitablePython)?;
        if self.request.axes.takes_all_pythons() {
            cell.python
                .require_headers()
                .map_err(CellError::UnsuitablePython)?;
        }
        match choose_target(self.context, self.request, manifest, files, cell)
            .map_err(CellError::Failed)?
        {
            CellOutcome::Target(chosen) => self
                .plan_variant(manifest, files, ChosenTarget::clone(&chosen))
                .map(|variant| (variant, *chosen))
                .map_err(CellError::Failed),
            CellOutcome::LeftOut(reason) => Err(CellError::Unpaired(reason)),
        }
    }
}

/// The error for a grid of which every cell is left out, the last for `reason`.
pub(super) fn nothing_pairs(reason: &str) -> anyhow::Error {
    usage(
        format!("no torch of the grid goes with a toolkit of it: {reason}"),
        "leave out --cuda, and each torch gets the toolkit that it was built with",
    )
}

/// Adds a variant, unless one wheel for a stable ABI serves both it and an earlier one. Of those two,
/// the one with the older Python is kept: only its headers are sure to give code that runs on both.
/// Then the one with the newer torch is, whose headers know the most of any target.
fn add_unless_served(variants: &mut Vec<PlannedVariant>, new: PlannedVariant) {
    let Some(kept) = variants
        .iter_mut()
        .find(|it| is_same_stable_wheel(it, &new))
    else {
        return variants.push(new);
    };
    let rank = |it: &PlannedVariant| {
        let torch = it
            .target
            .torch()
            .and_then(|it| MinorRelease::of(&it.version));
        (it.target.python.version, Reverse(torch))
    };
    let served = if rank(&new) < rank(kept) {
        std::mem::replace(kept, new)
    } else {
        new
    };
    kept.testers.extend(served.testers);
}

/// Whether two variants differ only in their Python or torch, in no way that a stable ABI shows.
fn is_same_stable_wheel(one: &PlannedVariant, other: &PlannedVariant) -> bool {
    let generated_texts = |variant: &PlannedVariant| -> Vec<String> {
        variant
            .settings
            .generated
            .iter()
            .map(|file| file.text.clone())
            .collect()
    };
    let (torch, others_torch) = (one.target.torch(), other.target.torch());
    let stable_abi = torch.and_then(|it| it.stable_abi);
    let release = |it: Option<&Framework>| it.and_then(|it| MinorRelease::of(&it.version));
    let is_same_python = one.target.python == other.target.python;
    let is_same_torch = release(torch) == release(others_torch);

    !(is_same_python && is_same_torch)
        && (is_same_python || one.settings.abi3.is_some())
        && (is_same_torch || stable_abi.is_some())
        && one.settings.abi3 == other.settings.abi3
        && stable_abi == others_torch.and_then(|it| it.stable_abi)
        && one.target.platform == other.target.platform
        && one.target.gpu == other.target.gpu
        && one.settings.metadata.render() == other.settings.metadata.render()
        && generated_texts(one) == generated_texts(other)
}

/// Refuses, before anything compiles, two variants of which one wheel would overwrite the other.
fn check_names_differ(variants: &[PlannedVariant]) -> Result<()> {
    for (index, later) in variants.iter().enumerate() {
        let version = &later.settings.metadata.version;
        let clashes = |earlier: &&PlannedVariant| {
            let has_same_tags = earlier.target.python == later.target.python
                && earlier.target.platform == later.target.platform;
            earlier.name == later.name
                || (has_same_tags
                    && earlier.settings.metadata.version == *version
                    && earlier.settings.metadata.name == later.settings.metadata.name)
        };
        if let Some(earlier) = variants[..index].iter().find(clashes) {
            let is_stable = later
                .target
                .torch()
                .is_some_and(|it| it.stable_abi.is_some());
            let shared = if is_stable {
                "`stable-abi` makes them one, and their metadata differ: remove any pin of torch"
                    .to_owned()
            } else {
                format!("version {version}")
            };
            return Err(same_file_name(&earlier.name, &later.name, &shared));
        }
    }
    Ok(())
}

/// The error for two variants whose wheels have one name. `shared` is what they have in common.
pub(super) fn same_file_name(one: &str, other: &str, shared: &str) -> anyhow::Error {
    usage(
        format!("two wheels, {one} and {other}, would have the same file name ({shared})"),
        "give each its own local version label, as --torch does for releases of torch, \
 or build them apart with different -o",
    )
}

pub(super) fn check_requires_python(manifest: &Manifest, python: &Python) -> Result<()> {
    let Some(wanted) = manifest.requires_python() else {
        return Ok(());
    };
    let version = Version::new(python.version.numbers().into_iter().map(u64::from));
    if parse_specifiers(wanted)?.contains(&version) {
        return Ok(());
    }
    Err(usage(
        format!(
            "the project requires Python {wanted}, and {} is {}",
            python.interpreter.executable.display(),
            python.version
        ),
        "choose another with --python",
    ))
}
