//! Finds a place for one more program header.
//!
//! The table stays at the front of the file if it can: `strip` and older kernels expect it there.

use std::ops::Range;

use object::elf::{
    DT_GNU_HASH, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_VERDEF, DT_VERNEED, DT_VERSYM, DynamicTag,
    PT_INTERP, PT_NOTE, PT_NULL, SHT_DYNAMIC, SHT_NOTE, SHT_STRTAB,
};

use crate::binary::elf::file::Elf;
use crate::binary::elf::isa_level::PROPERTY_ALIGN;
use crate::binary::elf::structs::{ProgramHeader, SectionHeader, encloses, overlap};

/// The tables that can move, because only the dynamic section refers to them.
pub(super) const MOVABLE_TABLES: [DynamicTag; 6] = [
    DT_HASH,
    DT_GNU_HASH,
    DT_SYMTAB,
    DT_VERSYM,
    DT_VERDEF,
    DT_VERNEED,
];
/// The largest alignment of a range that is moved.
const MAX_ALIGN: u64 = 4096;

/// How the table of program headers takes one more.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum HeaderSpace {
    /// The header with this index is not needed, and gives up its place.
    ReplaceHeader(usize),
    /// The table grows where it is, once what follows it has moved.
    GrowTable(Displaced),
    /// The table itself moves to the new segment.
    MoveTable,
}

/// What must move to the new segment so that the table of program headers can grow.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Displaced {
    pub ranges: Vec<MovableRange>,
    pub dynamic_section: bool,
    pub section_headers: bool,
}

/// A range of the file that can be copied elsewhere as it is.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct MovableRange {
    pub range: Range<u64>,
    pub align: u64,
}

impl Elf<'_> {
    /// The least disruptive way to take one more program header.
    pub(super) fn find_header_space(&self) -> HeaderSpace {
        let is_unused = |segment: &ProgramHeader| segment.kind == PT_NULL;
        // The loader needs no notes but the GNU properties.
        let is_needless_note =
            |segment: &ProgramHeader| segment.kind == PT_NOTE && segment.align != PROPERTY_ALIGN;

        if let Some(index) = self.segments.iter().position(is_unused) {
            HeaderSpace::ReplaceHeader(index)
        } else if let Some(displaced) = self.displaced_by_growth() {
            HeaderSpace::GrowTable(displaced)
        } else if let Some(index) = self.segments.iter().rposition(is_needless_note) {
            HeaderSpace::ReplaceHeader(index)
        } else {
            HeaderSpace::MoveTable
        }
    }

    /// What lies in the way of one more program header, or `None` if the table cannot grow.
    fn displaced_by_growth(&self) -> Option<Displaced> {
        let table = self.program_headers_range();
        let new_header = table.end..table.end + self.header.program_header_size;
        let grown_table = table.start..new_header.end;
        let stays_loaded = self
            .load_segments()
            .any(|load| encloses(&load.file_range(), &grown_table));
        // Only section headers say what the bytes after the table are.
        if self.sections.len() <= 1 || !stays_loaded {
            return None;
        }

        let in_the_way: Vec<_> = self
            .sections
            .iter()
            .filter(|section| overlap(&section.file_range(), &new_header))
            .collect();
        // More sections than bytes must overlap each other, and each would cost a pass over the
        // other tables.
        if in_the_way.len() as u64 > self.header.program_header_size {
            return None;
        }

        let mut displaced = Displaced {
            section_headers: overlap(&self.section_headers_range(), &new_header),
            ..Displaced::default()
        };
        for section in in_the_way {
            if section.kind == SHT_DYNAMIC {
                displaced.dynamic_section = true;
                continue;
            }
            // The string table moves to the new segment in any case.
            if section.kind == SHT_STRTAB && Some(section.address) == self.dynamic_value(DT_STRTAB)
            {
                continue;
            }
            let movable = self.movable_range_around(section)?;
            let overlaps = |other: &&MovableRange| overlap(&other.range, &movable.range);
            match displaced.ranges.iter().find(overlaps) {
                None => displaced.ranges.push(movable),
                Some(other) if other.range == movable.range => {}
                Some(_) => return None,
            }
        }
        Some(displaced)
    }

    /// What must move together with `section`, or `None` if the section cannot move.
    fn movable_range_around(&self, section: &SectionHeader) -> Option<MovableRange> {
        let enclosing_segment = self
            .segments
            .iter()
            .filter(|segment| matches!(segment.kind, PT_INTERP | PT_NOTE))
            .filter(|segment| encloses(&segment.file_range(), &section.file_range()))
            .max_by_key(|segment| segment.file_size);
        let is_movable_table = MOVABLE_TABLES
            .iter()
            .any(|tag| self.dynamic_value(*tag) == Some(section.address));

        let movable = match enclosing_segment {
            Some(segment) => MovableRange {
                range: segment.file_range(),
                align: segment.align.max(section.align).max(1),
            },
            None if is_movable_table || section.kind == SHT_NOTE => MovableRange {
                range: section.file_range(),
                align: section.align.max(1),
            },
            None => return None,
        };
        let is_sound = section.is_allocated()
            && movable.range.start >= self.program_headers_range().end
            && movable.range.end <= self.size
            && movable.align <= MAX_ALIGN;
        is_sound.then_some(movable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::elf::tests::sample::SampleElf;

    #[test]
    fn a_heap_of_sections_behind_the_program_headers_is_not_moved_one_by_one() {
        let bytes = SampleElf::plain().bytes();
        let mut elf = Elf::parse(&bytes).unwrap();
        assert!(matches!(elf.find_header_space(), HeaderSpace::GrowTable(_)));

        elf.sections.extend([elf.sections[1]; 100]);
        assert_eq!(elf.find_header_space(), HeaderSpace::MoveTable);
    }
}
