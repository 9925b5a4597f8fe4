//! Holds what is about to be shipped against the target, whoever built it.
//!
//! Detection refuses tools that disagree with the target, but flags, CMake projects, commands and
//! prebuilt files can still yield anything. So the binaries themselves have the last word. `native`
//! reads each one once. `platform` checks its processor and system, and `modules` that Python can
//! import it. `gpu_code` checks the output of a link for the architectures that were asked for,
//! and `cuda_use` tells whether a wheel has any use for CUDA. `ctypes` lists the files that only look
//! like modules.
//!
//! `load` needs no target, and takes any tool's finished wheel. It follows the dynamic loader.

mod ctypes;
mod cuda_use;
mod gpu_code;
pub mod load;
mod modules;
mod native;
mod platform;

use std::path::Path;

use anyhow::Result;

pub use self::ctypes::CtypesModules;
pub use self::cuda_use::CudaUse;
pub use self::modules::{initialises, module_name};
use self::native::NativeFile;
use crate::package::Members;
use crate::plan::{Artifact, Role};
use crate::target::{NativeCode, Target};

/// What the members of a wheel have to suit.
pub struct Expectation<'a> {
    pub target: &'a Target,
    /// The suffix of extension modules on the target.
    pub ext_suffix: &'a str,
    pub is_abi3: bool,
    /// The directory below which this build's own products are. Other files are prebuilt.
    pub build_dir: &'a Path,
    /// The project's own backend has made all the members, and there is no manifest to correct.
    pub is_from_backend: bool,
    pub ctypes_modules: &'a CtypesModules,
}

/// Checks the binaries that the manifest's extensions, libraries and executables were linked into.
pub fn linked_binaries(artifacts: &[Artifact], target: &Target) -> Result<()> {
    for artifact in artifacts {
        let Role::Linked {
            gpu_code,
            is_for_ctypes,
        } = &artifact.role
        else {
            continue;
        };
        if let Some(file) = NativeFile::read(&artifact.to, &artifact.from)? {
            platform::check_linked(&file, target, &artifact.place)?;
            if !is_for_ctypes {
                modules::check_linked(&file, &artifact.place)?;
            }
        }
        gpu_code::check(artifact, gpu_code)?;
    }
    Ok(())
}

/// Checks every member of a wheel, and says how far they tie it to the target.
pub fn members(members: &Members, expected: &Expectation) -> Result<NativeCode> {
    let files = NativeFile::among(members)?;
    platform::check_members(&files, expected)?;
    for file in &files {
        modules::check_member(file, expected)?;
    }
    Ok(if files.iter().any(NativeFile::is_extension_module) {
        NativeCode::ExtensionModules
    } else if files.is_empty() {
        NativeCode::Absent
    } else {
        NativeCode::Binaries
    })
}
