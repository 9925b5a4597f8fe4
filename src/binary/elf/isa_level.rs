//! The level of the x86-64 instruction set that a file's notes say it needs.

use anyhow::Result;
use object::elf::{
    GNU_PROPERTY_X86_ISA_1_NEEDED, NT_GNU_PROPERTY_TYPE_0, PT_GNU_PROPERTY, PT_NOTE,
};

use super::encoding::Encoding;
use super::file::Elf;
use super::structs::NoteHeader;

/// How much of a segment is searched for the note.
const MAX_NOTE_BYTES: u64 = 1 << 14;
/// The alignment of GNU property notes, which sets their segment apart from that of other notes.
pub(super) const PROPERTY_ALIGN: u64 = 8;

impl Elf<'_> {
    /// The x86-64 level that the loader insists on, from 1 to 4. It is 1 for the baseline, and for
    /// other processors.
    pub fn isa_level(&self) -> Result<u8> {
        if self.target.architecture() != Some("x86_64") || !self.is_loadable() {
            return Ok(1);
        }
        let mut level_bits = 1;
        for segment in &self.segments {
            if matches!(segment.kind, PT_NOTE | PT_GNU_PROPERTY) && segment.align == PROPERTY_ALIGN
            {
                let length = segment.file_size.min(MAX_NOTE_BYTES);
                let notes = self.read_bytes(segment.offset, length, "notes")?;
                level_bits |= needed_level_bits(self.encoding(), &notes).unwrap_or(0);
            }
        }
        Ok(level_bits.ilog2() as u8 + 1)
    }
}

/// The "ISA needed" property among `notes`, which has one bit for each level. `None` if the notes
/// end, or stop making sense, before it.
fn needed_level_bits(encoding: Encoding, mut notes: &[u8]) -> Option<u64> {
    let header_size = encoding.size_of::<NoteHeader>();
    loop {
        let (header, name) = notes.split_at_checked(header_size as usize)?;
        let header: NoteHeader = encoding.decode(header);
        let content_start = padded(header_size + header.name_size)?;
        let content_size = padded(header.content_size)?;
        let (mut properties, later_notes) =
            notes.get(content_start..)?.split_at_checked(content_size)?;

        if header.kind == NT_GNU_PROPERTY_TYPE_0 && name.starts_with(b"GNU\0") {
            // A property is its type and its size, of four bytes each, and then its data.
            while let Some((type_and_size, data)) = properties.split_at_checked(8) {
                let kind = encoding.number(&type_and_size[..4]);
                let size = encoding.number(&type_and_size[4..]);
                if kind == u64::from(GNU_PROPERTY_X86_ISA_1_NEEDED.0) && size == 4 {
                    return Some(encoding.number(data.get(..4)?));
                }
                properties = data.get(padded(size)?..)?;
            }
        }
        notes = later_notes;
    }
}

fn padded(size: u64) -> Option<usize> {
    size.next_multiple_of(PROPERTY_ALIGN).try_into().ok()
}
