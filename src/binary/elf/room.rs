//! Finding a place for one more program header.
//!
//! The table stays at the front of the file if it can: `strip` and older kernels expect it there.

use std::ops::Range;

use super::file::Elf;
use super::records::*;

/// Tables that only the dynamic section refers to.
pub const MOVABLE_TABLES: [u64; 6] = [
    DT_HASH,
    DT_GNU_HASH,
    DT_SYMTAB,
    DT_VERSYM,
    DT_VERDEF,
    DT_VERNEED,
];
const MAX_ALIGN: u64 = 4096;

/// A part of the file that moves to the new segment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Block {
    pub range: Range<u64>,
    pub align: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Room {
    /// The header with this index can be given up.
    Slot(usize),
    /// The table grows where it is, once what follows it has moved.
    Grow {
        blocks: Vec<Block>,
        moves_dynamic: bool,
        moves_section_table: bool,
    },
    /// The table itself moves to the new segment.
    Move,
}

impl Elf<'_> {
    pub(super) fn segment_table(&self) -> Range<u64> {
        let start = self.header.segments_at;
        start..start + self.segments.len() as u64 * self.header.segment_size
    }

    pub(super) fn section_table(&self) -> Range<u64> {
        let start = self.header.sections_at;
        start..start + self.sections.len() as u64 * self.header.section_size
    }

    pub(super) fn find_room(&self) -> Room {
        let unused = self
            .segments
            .iter()
            .position(|segment| segment.kind == PT_NULL);
        // The loader needs no note but the properties, which are aligned to 8 bytes.
        let note = || {
            self.segments
                .iter()
                .rposition(|segment| segment.kind == PT_NOTE && segment.align != 8)
        };
        unused
            .map(Room::Slot)
            .or_else(|| self.grow())
            .or_else(|| note().map(Room::Slot))
            .unwrap_or(Room::Move)
    }

    fn grow(&self) -> Option<Room> {
        let table = self.segment_table();
        let wanted = table.end..table.end + self.header.segment_size;
        let is_loaded = self
            .loads()
            .any(|load| encloses(&load.in_file(), &(table.start..wanted.end)));
        // Only section headers say what those bytes are.
        if self.sections.len() <= 1 || !is_loaded {
            return None;
        }
        let (mut blocks, mut moves_dynamic) = (Vec::<Block>::new(), false);
        let in_the_way: Vec<_> = self
            .sections
            .iter()
            .filter(|section| overlap(&section.in_file(), &wanted))
            .collect();
        // More sections than bytes overlap each other, and each costs a pass over the other tables.
        if in_the_way.len() as u64 > self.header.segment_size {
            return None;
        }
        for section in in_the_way {
            if section.kind == SHT_DYNAMIC {
                moves_dynamic = true;
            } else if (section.kind, Some(section.address)) != (SHT_STRTAB, self.value(DT_STRTAB)) {
                let block = self.block_of(section)?;
                match blocks
                    .iter()
                    .find(|other| overlap(&other.range, &block.range))
                {
                    Some(other) if other.range != block.range => return None,
                    Some(_) => {}
                    None => blocks.push(block),
                }
            }
        }
        Some(Room::Grow {
            blocks,
            moves_dynamic,
            moves_section_table: overlap(&self.section_table(), &wanted),
        })
    }

    /// What must move together with `section`, if it can move at all.
    fn block_of(&self, section: &Section) -> Option<Block> {
        let holds_it = |segment: &&Segment| {
            matches!(segment.kind, PT_INTERP | PT_NOTE)
                && encloses(&segment.in_file(), &section.in_file())
        };
        let is_table = MOVABLE_TABLES
            .iter()
            .any(|tag| self.value(*tag) == Some(section.address));
        let (range, align) = match self
            .segments
            .iter()
            .filter(holds_it)
            .max_by_key(|segment| segment.file_size)
        {
            Some(segment) => (segment.in_file(), segment.align.max(section.align)),
            None if is_table || section.kind == SHT_NOTE => (section.in_file(), section.align),
            None => return None,
        };
        let is_sound =
            range.start >= self.segment_table().end && range.end <= self.size && align <= MAX_ALIGN;
        (is_sound && section.flags & SHF_ALLOC != 0).then_some(Block {
            range,
            align: align.max(1),
        })
    }
}
