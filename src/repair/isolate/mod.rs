//! Keeps whatever else a process has loaded from standing in for parts of a wheel.
//!
//! The loader takes the first symbol of a name in the process, and the first library. So a module's
//! own `crc32` loses to zlib's in a Python that links zlib, and a wheel's `libcore.so` loses to that
//! of a wheel imported earlier. `symbols` prevents the one and `libraries` the other.
//!
//! This is done to the finished binaries, because only the whole wheel shows which definitions are
//! meant to override each other. Linkers' own options for it also differ in what they spare.

mod libraries;
mod symbols;

use std::collections::HashSet;

use anyhow::Result;

use super::context::RepairContext;
use crate::check::CtypesModules;
use crate::loader::outside::never_copied;
use crate::loader::policy::Policy;
use crate::loader::{Binary, file_name, read_binaries};
use crate::package::{Member, Wheel};
use crate::spec::nvidia::Component;
use crate::target::Platform;

/// The starts of the names of thread pools' libraries, of which a process should hold one.
const THREAD_POOLS: [&str; 4] = ["libgomp", "libomp", "libiomp", "libtbb"];

/// The paths of the members that the build made. Prebuilt files are left as they are.
pub struct BuiltMembers {
    pub all: HashSet<String>,
    /// The members that xbuild linked itself.
    pub linked: HashSet<String>,
}

/// A binary of the wheel.
struct Part {
    binary: Binary,
    exports: Vec<String>,
    /// Whether the project built it, and so has it to itself.
    is_own: bool,
    /// It stands in a module's place, and ctypes opens it.
    is_for_ctypes: bool,
}

impl Part {
    fn is_module(&self) -> bool {
        let name = file_name(&self.binary.path);
        let module = name.split('.').next().unwrap_or(name);
        let hooks = ["PyInit_", "PyModExport_"].map(|prefix| format!("{prefix}{module}"));
        self.is_for_ctypes || self.exports.iter().any(|export| hooks.contains(export))
    }

    fn is_library(&self) -> bool {
        !self.is_module() && !self.binary.is_executable()
    }
}

/// Patches the wheel's own binaries. Their run paths must be final.
pub fn isolate(
    wheel: &mut Wheel,
    built: &BuiltMembers,
    is_repaired: bool,
    platform: Platform,
    context: &RepairContext,
) -> Result<()> {
    // On macOS the linker binds each symbol to one library.
    let Some(libc) = platform.libc else {
        return Ok(());
    };
    let policy = Policy::new(libc, platform.arch)?;
    let members = wheel
        .members
        .iter()
        .filter(|it| built.all.contains(&it.path));
    let ctypes_modules = CtypesModules::of_wheel(wheel)?;
    let mut parts = Vec::new();
    for found in read_binaries(members, context.env, |_| true)?.binaries {
        let binary = found.binary;
        if binary.is_dynamic && binary.arch == Some(platform.arch) {
            parts.push(Part {
                exports: binary.with_elf(|elf| elf.exports(|_| true))?,
                is_own: !is_shared_by_process(binary.library_name(), &policy),
                is_for_ctypes: ctypes_modules.contains(&binary.path),
                binary,
            });
        }
    }

    let definitions = symbols::Definitions::of(&parts);
    // A program comes first in its own process.
    for part in parts
        .iter()
        .filter(|it| it.is_own && !it.binary.is_executable())
    {
        let mut binary = part.binary.clone();
        binary.blob.apply(definitions.protect(part)?);
        // auditwheel cannot follow a path from the wheel's root, and may still have to repair it.
        let may_pin = is_repaired || binary.path.contains('/');
        if may_pin && (part.is_module() || built.linked.contains(&binary.path)) {
            let edits = libraries::pin(&binary, &parts, platform);
            let names = libraries::names_for_linker(part, &edits);
            let patch = binary.with_elf(|elf| elf.patch_and_need(&edits, &names))?;
            binary.blob.apply(patch);
        }

        if binary.blob.is_patched() {
            let digest = binary.blob.original_digest(context.fingerprints)?;
            let member = wheel.members.get(&binary.path);
            wheel.members.replace(Member {
                executable: member.is_some_and(|member| member.executable),
                content: binary.blob.into_content(digest),
                path: binary.path,
            })?;
        }
    }
    Ok(())
}

/// Whether this is the name of a well-known library that a CMake project may install a copy of, and
/// that is better served by the copy that the process has already.
fn is_shared_by_process(name: &str, policy: &Policy) -> bool {
    policy.library_level(name).is_some()
        || never_copied(name).is_some()
        || Component::of_library(name).is_some()
        || THREAD_POOLS.iter().any(|start| name.starts_with(start))
}
