//! Adds a loaded segment at the end of the file, and moves into it whatever needs more space.
//!
//! The segment holds, in this order: the string table, whatever made way for the new program
//! header, the dynamic section if it moves, and the program headers if they move.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use object::elf::{
    DT_STRSZ, DT_STRTAB, PF_R, PF_W, PT_DYNAMIC, PT_GNU_PROPERTY, PT_INTERP, PT_LOAD, PT_NOTE,
    PT_PHDR, ProgramFlags, SHT_DYNAMIC, SHT_STRTAB,
};

use super::Patcher;
use super::header_space::{Displaced, HeaderSpace, MOVABLE_TABLES, MovableRange};
use crate::binary::elf::file::Elf;
use crate::binary::elf::patched::{Extent, Patch};
use crate::binary::elf::structs::{ProgramHeader, SectionHeader, encloses};

const MIN_PAGE_SIZE: u64 = 4096;
/// The most zeros that may be added to a file to place the segment.
const MAX_PADDING: u64 = 1 << 30;

/// Where something is, both in the file and in memory.
#[derive(Clone, Copy)]
struct LoadPosition {
    offset: u64,
    address: u64,
}

impl LoadPosition {
    fn advanced_by(self, distance: u64) -> Self {
        Self {
            offset: self.offset + distance,
            address: self.address + distance,
        }
    }

    /// Makes `segment` describe `size` bytes at this position.
    fn assign_to_segment(self, segment: &mut ProgramHeader, size: u64) {
        segment.offset = self.offset;
        segment.address = self.address;
        segment.physical_address = self.address;
        segment.file_size = size;
        segment.memory_size = size;
    }

    /// Makes `section` describe `size` bytes at this position.
    fn assign_to_section(self, section: &mut SectionHeader, size: u64) {
        section.offset = self.offset;
        section.address = self.address;
        section.size = size;
    }
}

/// The added segment, as it is being filled.
struct NewSegment {
    start: LoadPosition,
    /// The page size: the largest alignment of the file's other segments.
    align: u64,
    content: Patch,
}

impl NewSegment {
    /// Places an empty segment after all of `elf`. It starts on a page of its own in memory, but
    /// needs no padding to a page in the file.
    fn after(elf: &Elf) -> Result<Self> {
        let alignments = elf.load_segments().map(|load| load.align);
        let align = alignments.fold(MIN_PAGE_SIZE, u64::max);
        ensure!(
            align.is_power_of_two() && align <= MAX_PADDING,
            "its segments have an impossible alignment"
        );
        let end_in_memory = elf
            .load_segments()
            .map(|load| load.address.saturating_add(load.memory_size))
            .max()
            .unwrap_or(0);
        ensure!(
            end_in_memory < 1 << 62,
            "its segments have impossible addresses"
        );

        let offset = elf.size.next_multiple_of(16);
        let address = end_in_memory.next_multiple_of(align) + offset % align;
        Ok(Self {
            start: LoadPosition { offset, address },
            align,
            content: Patch::default(),
        })
    }

    /// Moves the empty segment so that its address and offset differ as the first segment's do.
    /// Before Linux 5.18, the kernel assumes that of an executable's program headers.
    fn line_up_with_first_segment(&mut self, elf: &Elf) -> Result<()> {
        let first = elf.load_segments().next();
        let base = first
            .and_then(|first| first.address.checked_sub(first.offset))
            .filter(|base| base % self.align == 0)
            .context("its first segment is misaligned")?;
        let first_free_page = self.start.address - self.start.address % self.align;
        let offset = self.start.offset.max(first_free_page - base);
        ensure!(
            offset - self.start.offset <= MAX_PADDING,
            "it has no room for another program header"
        );
        self.start = LoadPosition {
            offset,
            address: base + offset,
        };
        Ok(())
    }

    /// Pads the content to a multiple of `align`, and returns the position of what comes next.
    fn align_end(&mut self, align: u64) -> LoadPosition {
        let end = self.start.offset + self.content.size();
        let size = end.next_multiple_of(align) - self.start.offset;
        self.content.pad_to(size);
        self.start.advanced_by(size)
    }
}

impl Patcher<'_> {
    /// Adds the segment to the edited tables, and returns the bytes that follow the original file.
    pub(super) fn add_segment(&mut self, dynamic_has_outgrown: bool) -> Result<Patch> {
        let elf = self.elf;
        let encoding = elf.encoding();
        let space = elf.find_header_space();
        let displaced = match &space {
            HeaderSpace::GrowTable(displaced) => displaced,
            HeaderSpace::ReplaceHeader(_) | HeaderSpace::MoveTable => &Displaced::default(),
        };

        let mut segment = NewSegment::after(elf)?;
        if space == HeaderSpace::MoveTable && elf.segment(PT_INTERP).is_some() {
            segment.line_up_with_first_segment(elf)?;
        }

        self.move_strings(&mut segment);
        for movable in &displaced.ranges {
            self.move_range(movable, &mut segment);
        }
        let mut flags = PF_R;
        if dynamic_has_outgrown || displaced.dynamic_section {
            self.move_dynamic_section(&mut segment);
            // The loader writes to the dynamic section.
            flags |= PF_W;
        }
        self.add_program_header(&space, flags, &mut segment)?;

        // The section headers are not loaded, so they follow the end of the segment.
        if displaced.section_headers {
            self.header.section_headers_offset = segment.align_end(encoding.address_size()).offset;
            let table = encoding.encode(&self.sections);
            segment.content.push(Extent::New(table));
        }

        let mut appended = Patch::default();
        appended.pad_to(segment.start.offset - elf.size);
        appended.append(segment.content);
        Ok(appended)
    }

    /// Copies the string table into the segment, with the new strings after it.
    fn move_strings(&mut self, segment: &mut NewSegment) {
        let position = segment.align_end(1);
        let content = &mut segment.content;
        content.push(Extent::Original(self.strings.original.clone()));
        content.push(Extent::New(self.strings.appended.clone()));

        let size = self.strings.size();
        self.set_dynamic_value(DT_STRTAB, position.address);
        self.set_dynamic_value(DT_STRSZ, size);
        let old_address = self.elf.dynamic_value(DT_STRTAB);
        for section in &mut self.sections {
            if section.kind == SHT_STRTAB
                && Some(section.address) == old_address
                && section.is_allocated()
            {
                position.assign_to_section(section, size);
            }
        }
    }

    /// Moves a range of the file into the segment, and updates all that points into it.
    fn move_range(&mut self, movable: &MovableRange, segment: &mut NewSegment) {
        let range = &movable.range;
        let start = segment.align_end(movable.align);
        let bytes = self.overwrites.apply_to(range.clone());
        segment.content.append(bytes);
        self.overwrites.discard(range);

        let is_moved = |part: Range<u64>| !part.is_empty() && encloses(range, &part);
        let new_position = |old_offset: u64| start.advanced_by(old_offset - range.start);

        // If several sections have a table's address, the table follows the first of them.
        let mut unmoved_tables = MOVABLE_TABLES.to_vec();
        let elf = self.elf;
        for (index, old) in elf.sections.iter().enumerate() {
            if !is_moved(old.file_range()) {
                continue;
            }
            let position = new_position(old.offset);
            self.sections[index].offset = position.offset;
            self.sections[index].address = position.address;
            let is_this_section = |tag: &mut _| elf.dynamic_value(*tag) == Some(old.address);
            for tag in unmoved_tables.extract_if(.., is_this_section) {
                self.set_dynamic_value(tag, position.address);
            }
        }

        for header in &mut self.segments {
            if matches!(header.kind, PT_INTERP | PT_NOTE | PT_GNU_PROPERTY)
                && is_moved(header.file_range())
            {
                let size = header.file_size;
                new_position(header.offset).assign_to_segment(header, size);
            }
        }
    }

    /// Writes the dynamic section into the segment. Its entries must have their final values.
    fn move_dynamic_section(&mut self, segment: &mut NewSegment) {
        let encoding = self.elf.encoding();
        let position = segment.align_end(encoding.address_size());
        let bytes = encoding.encode(&self.dynamic);
        let size = bytes.len() as u64;
        segment.content.push(Extent::New(bytes));

        for header in &mut self.segments {
            if header.kind == PT_DYNAMIC {
                position.assign_to_segment(header, size);
            }
        }
        for section in &mut self.sections {
            if section.kind == SHT_DYNAMIC {
                position.assign_to_section(section, size);
            }
        }
    }

    /// Adds the program header of the segment, which must be complete but for the program headers.
    fn add_program_header(
        &mut self,
        space: &HeaderSpace,
        flags: ProgramFlags,
        segment: &mut NewSegment,
    ) -> Result<()> {
        if let HeaderSpace::ReplaceHeader(index) = space {
            self.segments.remove(*index);
        }
        self.header.program_header_count = self.segments.len() as u64 + 1;
        let table_size = self.header.program_header_count * self.header.program_header_size;

        if *space != HeaderSpace::MoveTable {
            self.update_phdr_segment(None, table_size);
            return self.insert_load_header(segment, flags, segment.content.size());
        }

        let encoding = self.elf.encoding();
        let position = segment.align_end(encoding.address_size());
        self.header.program_headers_offset = position.offset;
        self.update_phdr_segment(Some(position), table_size);
        self.insert_load_header(segment, flags, segment.content.size() + table_size)?;
        let table = encoding.encode(&self.segments);
        segment.content.push(Extent::New(table));
        Ok(())
    }

    /// Updates `PT_PHDR`, the program header that describes the table of program headers.
    fn update_phdr_segment(&mut self, moved_to: Option<LoadPosition>, table_size: u64) {
        for header in &mut self.segments {
            if header.kind == PT_PHDR {
                let position = moved_to.unwrap_or(LoadPosition {
                    offset: header.offset,
                    address: header.address,
                });
                position.assign_to_segment(header, table_size);
            }
        }
    }

    /// Inserts a `PT_LOAD` for the first `size` bytes of the segment. It goes after the others,
    /// since the loader needs them in the order of their addresses.
    fn insert_load_header(
        &mut self,
        segment: &NewSegment,
        flags: ProgramFlags,
        size: u64,
    ) -> Result<()> {
        let end = segment.start.advanced_by(size);
        ensure!(
            self.elf.encoding().is_64_bit || end.offset.max(end.address) <= u32::MAX.into(),
            "a 32-bit file has no room for another segment"
        );
        let mut load = ProgramHeader {
            kind: PT_LOAD,
            flags,
            align: segment.align,
            ..ProgramHeader::default()
        };
        segment.start.assign_to_segment(&mut load, size);

        let last_load = self.segments.iter().rposition(ProgramHeader::is_load);
        let index = last_load.map_or(0, |last| last + 1);
        self.segments.insert(index, load);
        Ok(())
    }
}
