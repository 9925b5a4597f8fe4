//! The compile flags that the link needs too, because their code calls a run-time library.

use std::iter;

use anyhow::Result;

use crate::plan::build_target::BuildTargetContext;
use crate::plan::{Planner, languages, starts_with_any, unique};

/// The starts of compiler flags whose code needs a run-time library or a linker pass, which the
/// same flag brings in when it is given to the link.
const NEEDED_AT_LINK: [&str; 15] = [
    "-stdlib=",
    "-fopenmp",
    "-fopenacc",
    "-ftree-parallelize-loops=",
    "-fgnu-tm",
    "-fsplit-stack",
    "-fsanitize",
    "-flto",
    "--coverage",
    "-coverage",
    "-fprofile-arcs",
    "-fprofile-generate",
    "-fprofile-instr-generate",
    "-fcs-profile-generate",
    "--sysroot=",
];

/// Each such flag that any object in the binary may have been compiled with, once.
pub fn runtime_flags(planner: &Planner, context: &BuildTargetContext) -> Result<Vec<String>> {
    let mut needed = Vec::new();
    let mut previous = String::new();
    for flag in compile_flags(planner, context)? {
        // What follows `-Xpreprocessor` or `-Xclang` is hidden from the driver on purpose.
        if !previous.starts_with("-X") && starts_with_any(&flag, &NEEDED_AT_LINK) {
            needed.push(flag.clone());
        }
        previous = flag;
    }
    Ok(unique(needed))
}

/// The flags that dependencies, the manifest and the environment give the C and C++ compilers.
fn compile_flags(planner: &Planner, context: &BuildTargetContext) -> Result<Vec<String>> {
    let mut all = Vec::new();
    for dependency in context.usage.outside() {
        all.extend_from_slice(&dependency.compile_flags);
    }
    for owner in context.linked_in() {
        let of_sources = owner.sources.iter().map(|source| &source.flags);
        for flags in iter::once(&owner.flags).chain(of_sources) {
            all.extend_from_slice(&flags.cflags);
            all.extend_from_slice(&flags.cxxflags);
        }
        for source in &owner.sources {
            let language = languages::of(source.kind);
            all.extend(language.host_compiler_flags(planner, owner, source)?);
        }
    }
    for variable in ["CPPFLAGS", "CFLAGS", "CXXFLAGS"] {
        all.extend(planner.inputs.env.words(variable)?);
    }
    Ok(all)
}
