//! Proves a conversion: compares the wheel of a project's own backend with that of its manifest.
//!
//! These are called the *old* build and the *new* one. `builds` makes each in a copy of the checkout,
//! under a `recording` that gives stubs for objects. The two wheels are then held against each other:
//! their `metadata`, their `members`, and for `binaries` what the recordings say of them. That is each
//! link, each source's `flags`, and the `sources` and headers themselves. `frozen_version` and
//! `leftovers` look for what would differ in the next release, and `modules` for what could not be
//! imported. All of them add to one `report`.
//!
//! Before all that, `python_free` uses such a copy to complete the manifest of a torch extension.

mod binaries;
mod builds;
mod flags;
mod frozen_version;
mod leftovers;
mod members;
mod metadata;
mod modules;
mod python_free;
mod report;
mod sources;

use std::path::{Path, PathBuf};

use anyhow::Result;

use self::builds::{Builder, Built, NewBuild};
pub use self::python_free::python_free_sources;
pub use self::report::{Comparison, Difference, Verdict};
use super::axes::GpuChoice;
use crate::detect::CudaRequest;
use crate::exec::Slots;
use crate::init::{Draft, Severity};
use crate::own_backend::is_aside;
use crate::package::project_files;
use crate::recording::Language;
use crate::sys::env::Env;
use crate::sys::error::Problem;

pub struct ComparisonRequest<'a> {
    /// The project's directory.
    pub root: &'a Path,
    /// The text of `pyproject.toml` for the old build. `None` takes the project as it is.
    pub old_pyproject: Option<&'a str>,
    /// The manifest, and the files that go with it.
    pub draft: &'a Draft,
    /// As `--python` names it.
    pub python: Option<&'a str>,
    /// Compare the wheels without CUDA, also if there is a toolkit.
    pub cpu: bool,
    pub may_fetch: bool,
    /// Receives progress.
    pub note: &'a (dyn Fn(&str) + Sync),
}

/// Compares the two builds. What keeps it from doing so is in the result.
pub fn compare(request: &ComparisonRequest, env: &Env, slots: &mut Slots) -> Comparison {
    let mut comparison = Comparison::default();
    match Builder::new(request, env, slots) {
        Ok(mut builder) => {
            if let Err(error) = compare_suitable_variant(&mut builder, &mut comparison) {
                comparison.cannot_compare(builder.explain(&error));
            }
        }
        Err(error) => comparison.cannot_compare(format!("{error:#}")),
    }
    comparison.differences.sort_by_key(|it| it.severity);
    comparison
}

/// Compares the wheels with CUDA if the project has kernels, and otherwise those of a plain build.
fn compare_suitable_variant(builder: &mut Builder, comparison: &mut Comparison) -> Result<()> {
    let gpu = if builder.request.cpu {
        GpuChoice::Off
    } else if has_kernels(builder.request.root)? {
        let Some(obstacle) = compare_with_cuda(builder, comparison)? else {
            return Ok(());
        };
        comparison.cannot_compare(format!(
            "the CUDA sources, which --cpu leaves out: {obstacle}"
        ));
        GpuChoice::Off
    } else {
        GpuChoice::Unspecified
    };

    match builder.new_build(gpu) {
        Ok(new) => {
            let old = builder.old_build(&new)?;
            compare_builds(builder, &old, &new, comparison)
        }
        // A project may have no wheel without CUDA.
        Err(_) if !comparison.not_compared.is_empty() => Ok(()),
        Err(error) if is_manifest_at_fault(&error) => {
            report_failed_build(&builder.explain(&error), comparison);
            Ok(())
        }
        Err(error) => Err(error.context("the manifest cannot be built here")),
    }
}

/// Returns what keeps this machine from comparing the wheels with CUDA, if anything does.
fn compare_with_cuda(builder: &mut Builder, comparison: &mut Comparison) -> Result<Option<String>> {
    let new = match builder.new_build(GpuChoice::Cuda(CudaRequest::Any)) {
        Ok(new) => new,
        Err(error) if is_manifest_at_fault(&error) => {
            report_failed_build(&builder.explain(&error), comparison);
            return Ok(None);
        }
        Err(error) => return Ok(Some(builder.explain(&error))),
    };
    let old = builder.old_build(&new)?;
    if let Ok(new) = &new.wheel
        && compiles_cuda(new)?
        && !compiles_cuda(&old)?
    {
        let obstacle = "the old build does not compile them here, though it is given a toolkit \
                        and FORCE_CUDA=1; set the variable that turns them on";
        return Ok(Some(obstacle.to_owned()));
    }
    compare_builds(builder, &old, &new, comparison)?;
    Ok(None)
}

fn compare_builds(
    builder: &Builder,
    old: &Built,
    new: &NewBuild,
    comparison: &mut Comparison,
) -> Result<()> {
    comparison.variant = Some(new.variant.clone());
    let new = match &new.wheel {
        Ok(built) => built,
        Err(error) => {
            report_failed_build(&builder.explain(error), comparison);
            return Ok(());
        }
    };
    metadata::compare(old, new, comparison)?;
    members::compare(old, new, builder.env, comparison)?;
    modules::find_unimportable(new, comparison)?;
    leftovers::find(old, new, comparison)?;
    frozen_version::find(builder.request, &new.wheel.name().version, comparison)
}

fn report_failed_build(cause: &str, comparison: &mut Comparison) {
    let text = format!("the manifest does not build: {cause}");
    comparison.differences.push(Difference {
        severity: Severity::Wrong,
        text,
        subjects: Vec::new(),
    });
}

/// Whether `error` would be the same on any machine.
fn is_manifest_at_fault(error: &anyhow::Error) -> bool {
    Problem::of(error).is_some_and(|it| it.is_usage && it.message.contains("pyproject.toml"))
}

fn has_kernels(root: &Path) -> Result<bool> {
    let is_kernel = |path: &PathBuf| path.extension().is_some_and(|it| it == "cu");
    let files = project_files(root, &[])?.files;
    Ok(files.iter().any(|it| is_kernel(it) && !is_aside(it)))
}

fn compiles_cuda(built: &Built) -> Result<bool> {
    let compiles = built.recording.linked_compiles()?;
    Ok(compiles.iter().any(|it| it.language == Language::Cuda))
}
