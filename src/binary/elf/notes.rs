//! The instruction set that a file says it needs.

use anyhow::Result;

use super::file::Elf;
use super::records::*;

const NT_GNU_PROPERTY_TYPE_0: u64 = 5;
const X86_ISA_1_NEEDED: u64 = 0xc000_8002;
const MAX_NOTE_BYTES: u64 = 1 << 14;

impl Elf<'_> {
    /// The x86-64 level that the loader insists on: 1 for the baseline and for other machines, up to 4.
    pub fn isa_level(&self) -> Result<u8> {
        let mut levels = 1;
        if self.target.architecture() == Some("x86_64") && self.is_loadable() {
            // Properties are aligned to 8 bytes, which sets them apart from other notes.
            let holds_properties =
                |it: &&Segment| matches!(it.kind, PT_NOTE | PT_GNU_PROPERTY) && it.align == 8;
            for segment in self.segments.iter().filter(holds_properties) {
                let notes = self.bytes(
                    segment.offset,
                    segment.file_size.min(MAX_NOTE_BYTES),
                    "notes",
                )?;
                levels |= needed_levels(self.encoding(), &notes).unwrap_or(0);
            }
        }
        Ok(levels.ilog2() as u8 + 1)
    }
}

/// One bit for each level.
fn needed_levels(encoding: Encoding, mut notes: &[u8]) -> Option<u64> {
    loop {
        let note: Note = encoding.decode(notes.get(..12)?);
        let start = usize::try_from((12 + note.name_size).next_multiple_of(8)).ok()?;
        let length = usize::try_from(note.content_size.next_multiple_of(8)).ok()?;
        let (mut properties, rest) = notes.get(start..)?.split_at_checked(length)?;
        if note.kind == NT_GNU_PROPERTY_TYPE_0 && notes[12..].starts_with(b"GNU\0") {
            while let Some((head, content)) = properties.split_at_checked(8) {
                let (kind, size) = (encoding.number(&head[..4]), encoding.number(&head[4..]));
                if (kind, size) == (X86_ISA_1_NEEDED, 4) {
                    return Some(encoding.number(content.get(..4)?));
                }
                properties = content.get(usize::try_from(size.next_multiple_of(8)).ok()?..)?;
            }
        }
        notes = rest;
    }
}
