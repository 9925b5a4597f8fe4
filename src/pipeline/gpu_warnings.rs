//! Warns of a wheel that is for CUDA or for a GPU in name only.

use anyhow::Result;

use super::{Grid, Variant};
use crate::check::CudaUse;
use crate::package::Members;
use crate::spec::cuda_archs::Arch;

impl Grid<'_> {
    pub(super) fn warn_of_unused_gpu(&self, variant: &Variant, members: &Members) -> Result<()> {
        // A wheel from a project's own backend has had its verdict, which says more.
        let is_judged = variant.backend_report.is_some();
        if variant.target.gpu.is_none() || is_judged || self.request.metadata_only {
            return Ok(());
        }
        let found = CudaUse::of(members, &self.context.cache)?;
        let warning = if found.is_none() {
            Some(unused_cuda(variant))
        } else {
            unserved_archs(variant, &found)
        };
        if let Some(warning) = warning {
            self.context
                .progress
                .warn(&format!("{}: {warning}", variant.name));
        }
        Ok(())
    }
}

fn unused_cuda(variant: &Variant) -> String {
    let targets = &variant.settings.targets;
    let remedy = if targets.iter().any(|it| !it.left_out_by_archs.is_empty()) {
        "`only-archs` has left sources out, so see whether --cuda-archs names the right ones"
    } else if variant.settings.cmake.is_empty() {
        "list the .cu files in `sources`, or build with --cpu"
    } else {
        "turn on the CMake project's option for CUDA under `if.cuda.defines`, or build with --cpu"
    };
    format!("CUDA is on, and no binary of the wheel holds GPU code or needs CUDA; {remedy}")
}

/// The wheel's architectures that `only-archs` has taken from every source.
fn unserved_archs(variant: &Variant, found: &CudaUse) -> Option<String> {
    let is_narrowed = variant.settings.targets.iter().any(|target| {
        let mut sources = target.sources.iter();
        !target.left_out_by_archs.is_empty() || sources.any(|it| it.kept_archs.is_some())
    });
    let has_code = |wanted: &Arch| {
        let mut held = found.gpu_code.iter().map(|it| Arch {
            number: it.architecture,
            variant: it.variant,
        });
        held.any(|it| it.is_for(wanted.number))
    };
    let wanted = variant.choices.gpu_archs.as_ref().filter(|_| is_narrowed)?;
    let unserved = wanted
        .iter()
        .map(|(arch, _)| arch)
        .filter(|it| !has_code(it));
    let unserved = Vec::from_iter(unserved.map(|it| it.to_string()));
    (!unserved.is_empty()).then(|| {
        format!(
            "the wheel has no code for {}, which no `only-archs` names; take that out of its architectures",
            unserved.join(", ")
        )
    })
}
