//! Which of a build target's sources one variant compiles, given its CUDA and GPU architectures.

use std::path::PathBuf;

use anyhow::Result;

use super::BuildTargetReader;
use super::only_archs::{self, ArchFilters};
use crate::manifest::place::Located;
use crate::manifest::settings::{SourceFile, SourceKind};

impl BuildTargetReader<'_> {
    /// Takes out the `sources` that this variant does not compile. Returns those among them that
    /// `only-archs` leaves out. A wheel without CUDA has no architectures.
    pub(super) fn narrow_to_variant(
        &self,
        sources: &mut Vec<SourceFile>,
        filters: &ArchFilters,
    ) -> Result<Vec<PathBuf>> {
        if !self.cuda {
            drop_cuda_sources(sources);
            let left_out = sources.extract_if(.., |it| filters.contains_key(&it.path));
            Ok(left_out.map(|it| it.path).collect())
        } else if filters.is_empty() {
            Ok(Vec::new())
        } else {
            only_archs::apply(filters, &self.evaluator.wheel_archs()?, sources)
        }
    }

    /// Fails if narrowing has left the build target `name` with no `sources`.
    pub(super) fn require_sources(
        &self,
        name: &Located,
        sources: &[SourceFile],
        left_out_by_archs: &[PathBuf],
    ) -> Result<()> {
        if !sources.is_empty() {
            return Ok(());
        }
        if left_out_by_archs.is_empty() {
            return Err(name.error(
                format!("`{name}` has only .cu sources, and CUDA is off"),
                "add `when = \"cuda\"` to leave it out of CPU builds, or pass --cuda",
            ));
        }
        let reason = if self.cuda {
            format!("the wheel is for {}", self.evaluator.wheel_archs()?.list)
        } else {
            "CUDA is off".to_owned()
        };
        Err(name.error(
            format!("`only-archs` leaves `{name}` no sources, since {reason}"),
            "leave it out of such wheels, as with \
             `when = \"cuda and deps.cuda.archs | only_archs('9.0a')\"`, or change --cuda-archs",
        ))
    }
}

/// Takes out the `.cu` files. One that `language = "cuda"` sends to nvcc goes back to the compiler
/// of its suffix.
fn drop_cuda_sources(sources: &mut Vec<SourceFile>) {
    for source in sources.iter_mut() {
        source.kind = SourceKind::of(&source.path).unwrap_or(source.kind);
    }
    sources.retain(|source| source.kind != SourceKind::Cuda);
}
