//! Tells which processor a shared library or an archive is for.

use std::path::Path;

use crate::binary::elf::Elf;
use crate::binary::{Format, ReadAt, SNIFF_LENGTH, sniff};
use crate::target::Arch;

/// The length of `!<arch>\n`, which starts an archive.
const ARCHIVE_MAGIC_LENGTH: u64 = 8;

/// The length of the header before each member of an archive.
const MEMBER_HEADER_LENGTH: usize = 60;

/// The processor of the library at `path`, or `None` if that cannot be told, as for a linker
/// script. Like GNU ld, this judges an archive by its first member.
pub fn arch_of_library(path: &Path) -> Option<Arch> {
    let file = fs_err::File::open(path).ok()?;
    let mut start = [0; SNIFF_LENGTH];
    file.fill(0, &mut start).ok()?;
    match sniff(&start)? {
        Format::Elf => arch_of_elf(&file),
        Format::Archive => arch_of_elf(&first_member(&file)?),
        Format::MachO | Format::Universal => None,
    }
}

fn arch_of_elf(bytes: &dyn ReadAt) -> Option<Arch> {
    Arch::parse(Elf::parse(bytes).ok()?.target.architecture()?)
}

/// The content of the first member of `archive` that is not one of the archive's own tables.
fn first_member(archive: &dyn ReadAt) -> Option<Vec<u8>> {
    let mut offset = ARCHIVE_MAGIC_LENGTH;
    loop {
        let mut header = [0; MEMBER_HEADER_LENGTH];
        archive.fill(offset, &mut header).ok()?;
        let name = header[..16].trim_ascii_end();
        let size: u64 = str::from_utf8(&header[48..58]).ok()?.trim().parse().ok()?;
        offset += MEMBER_HEADER_LENGTH as u64;
        if offset + size > archive.size().ok()? {
            return None;
        }

        let is_table = matches!(name, b"/" | b"//" | b"/SYM64/");
        if !is_table {
            let mut content = vec![0; usize::try_from(size).ok()?];
            archive.fill(offset, &mut content).ok()?;
            return Some(content);
        }
        offset += size.next_multiple_of(2);
    }
}
