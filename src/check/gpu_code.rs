//! Whether a binary holds machine code for every GPU architecture that was asked for.

use anyhow::Result;

use crate::binary::elf::Elf;
use crate::plan::Artifact;
use crate::sys::error::failure;

/// `wanted` holds names such as `sm_90a`. A binary with no GPU code at all passes, since sources
/// that have no kernel leave none.
pub fn check(artifact: &Artifact, wanted: &[String]) -> Result<()> {
    if wanted.is_empty() {
        return Ok(());
    }
    let file = fs_err::File::open(&artifact.from)?;
    let held: Vec<_> = Elf::parse(&file)?
        .gpu_code()?
        .iter()
        .map(ToString::to_string)
        .collect();
    match wanted
        .iter()
        .find(|name| !held.is_empty() && !held.contains(name))
    {
        Some(missing) => Err(failure(
            artifact.place.annotate(format!(
                "{} has no code for {missing}, which was asked for",
                artifact.to
            )),
            "look for flags in `nvccflags` or CUDAFLAGS that override it",
        )),
        None => Ok(()),
    }
}
