//! Tells which processor a shared library or an archive is for.

use std::path::Path;

use crate::binary::archive;
use crate::binary::elf::Elf;
use crate::target::Arch;

/// The processor of the library at `path`, or `None` if that cannot be told, as for a linker
/// script. Like GNU ld, this judges an archive by its first member.
pub fn arch_of_library(path: &Path) -> Option<Arch> {
    let file = fs_err::File::open(path).ok()?;
    let platform = match Elf::parse(&file) {
        Ok(elf) => elf.target,
        Err(_) => archive::platform_of_objects(&file)?,
    };
    Arch::parse(platform.architecture()?)
}
