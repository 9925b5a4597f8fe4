//! How a build target is compiled because of the binaries that its code ends up in.

use std::collections::HashMap;

use anyhow::Result;

use super::Planner;
use super::usage::{Usage, Used};
use crate::manifest::{BuildTarget, BuildTargetKind, Linkage};

/// What is known of the binaries that hold or load a build target's code.
#[derive(Clone, Copy, Default)]
pub struct LinkedInto {
    /// All of them are programs, so no Python loads the code.
    pub only_executables: bool,
    /// All of them are modules that keep their C++ symbols to themselves.
    pub only_hiding_modules: bool,
}

impl<'a> Planner<'a> {
    /// The answer for each build target, by its name. An unused static library has none.
    pub(super) fn linked_into(&self) -> Result<HashMap<&'a str, LinkedInto>> {
        let mut by_name = HashMap::<&str, LinkedInto>::new();
        for binary in &self.inputs.settings.targets {
            let is_archive = binary.kind == BuildTargetKind::Library(Linkage::Static);
            // An archive that ships may be linked into anything.
            if is_archive && binary.dest.is_none() {
                continue;
            }
            let usage = self.resolve_uses(binary)?;
            let this = LinkedInto {
                only_executables: matches!(binary.kind, BuildTargetKind::Executable { .. }),
                only_hiding_modules: hides_symbols(binary, &usage),
            };
            for part in usage.libraries().chain([binary]) {
                let all = by_name.entry(&part.name).or_insert(this);
                all.only_executables &= this.only_executables;
                all.only_hiding_modules &= this.only_hiding_modules;
            }
        }
        Ok(by_name)
    }
}

/// Whether `binary` is a module of pybind11 or nanobind, which hide symbols so that two modules
/// do not share the static variables of inline functions. A module that links a shared library of
/// the project has to share those with the library, and hides nothing. Nor does one that
/// ctypes opens.
fn hides_symbols(binary: &BuildTarget, usage: &Usage) -> bool {
    let may_share_variables = |used: &Used| match used {
        Used::Library(library) => {
            library.kind == BuildTargetKind::Library(Linkage::Shared)
                && library.runtime_of.is_none()
        }
        Used::Generated(exports) => !exports.library_dirs.is_empty(),
        Used::Outside(_) => false,
    };
    binary.kind == BuildTargetKind::Extension
        && !binary.is_for_ctypes
        && usage.outside().any(|it| it.hides_symbols)
        && !usage.all.iter().any(may_share_variables)
}
