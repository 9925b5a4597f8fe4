//! Static libraries.

use fs_err::File;
use object::ReadCache;
use object::read::archive::ArchiveFile;

use super::ReadAt;
use super::elf::{Elf, ElfPlatform};

/// What the first object of a static library was compiled for. `None` unless that is an ELF file.
pub fn platform_of_objects(file: &File) -> Option<ElfPlatform> {
    let cache = ReadCache::new(file.file());
    let first = ArchiveFile::parse(&cache).ok()?.members().next()?.ok()?;
    let (offset, _) = first.file_range();
    // An object's ELF header is all that `Elf::parse` reads of it.
    let mut header = [0; 64];
    file.fill(offset, &mut header).ok()?;
    Some(Elf::parse(&header.as_slice()).ok()?.target)
}
