//! Static libraries.

use std::path::Path;

use anyhow::Result;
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

/// The symbols that a static library's index lists.
pub fn defined_symbols(path: &Path) -> Result<Vec<String>> {
    let cache = ReadCache::new(File::open(path)?.into_file());
    let mut names = Vec::new();
    for symbol in ArchiveFile::parse(&cache)?.symbols()?.into_iter().flatten() {
        names.push(String::from_utf8_lossy(symbol?.name()).into_owned());
    }
    Ok(names)
}
