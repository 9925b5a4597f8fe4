//! Removes the symbol table and debugging data, as `strip` does, from a file of any architecture.
//!
//! What is loaded stays where it is. After it come the other sections that are kept, packed
//! together, and then the new section headers.

use std::ops::Range;

use anyhow::{Result, ensure};
use object::elf::{SHN_LORESERVE, SHT_REL, SHT_RELA, SHT_SYMTAB, SHT_SYMTAB_SHNDX};

use super::file::Elf;
use super::patched::{Extent, Overwrites, Patch};
use super::structs::{FileHeader, IDENT_SIZE, ProgramHeader, SectionHeader};

const DEBUG_SECTION_PREFIXES: [&str; 4] = [".debug", ".zdebug", ".stab", ".gdb_index"];
/// The largest alignment that a section keeps when it moves.
const MAX_ALIGN: u64 = 4096;
const SECTION_HEADERS_ALIGN: u64 = 8;

/// The section headers of the stripped file.
struct KeptSections {
    headers: Vec<SectionHeader>,
    /// The new index of the section that holds the names of sections.
    names_index: u64,
}

/// The part of the stripped file that follows all that is loaded.
struct UnloadedPart {
    /// The offset in the stripped file at which `content` begins.
    start: u64,
    content: Patch,
}

impl UnloadedPart {
    /// Pads the content to a multiple of `align`, and returns the offset of what comes next.
    fn align_end(&mut self, align: u64) -> u64 {
        let end = (self.start + self.content.size()).next_multiple_of(align);
        self.content.pad_to(end - self.start);
        end
    }
}

impl Elf<'_> {
    /// The patch that strips the file, or `None` if there is nothing to remove.
    pub fn strip(&self) -> Result<Option<Patch>> {
        let is_removed = self.sections_to_remove()?;
        // With this many sections, counts and indices no longer fit the ELF header.
        let has_extended_numbering = self.sections.len() >= SHN_LORESERVE.into();
        if !is_removed.contains(&true) || has_extended_numbering {
            return Ok(None);
        }

        let fixed_ranges = self.fixed_ranges();
        let fixed_end = fixed_ranges.iter().map(|range| range.end).max();
        let fixed_end = fixed_end.unwrap_or(0);
        self.check_range(0, fixed_end, "code or data")?;

        let mut kept = self.kept_sections(&is_removed);
        let mut unloaded = self.pack_unloaded_sections(&mut kept.headers, fixed_end)?;
        let header = FileHeader {
            section_headers_offset: unloaded.align_end(SECTION_HEADERS_ALIGN),
            section_header_count: kept.headers.len() as u64,
            section_names_index: kept.names_index,
            ..self.header
        };
        let section_headers = self.encoding().encode(&kept.headers);
        unloaded.content.push(Extent::New(section_headers));

        let mut patch = self.copy_fixed_ranges(&fixed_ranges, header)?;
        patch.append(unloaded.content);
        self.verify_patch(&patch, &self.linking()?)?;
        Ok(Some(patch))
    }

    /// For each section, whether stripping removes it.
    fn sections_to_remove(&self) -> Result<Vec<bool>> {
        let mut is_removed = self.section_names_matching(is_debug_section)?;
        for (index, section) in self.sections.iter().enumerate() {
            if [SHT_SYMTAB, SHT_SYMTAB_SHNDX, SHT_REL, SHT_RELA].contains(&section.kind) {
                is_removed[index] = true;
            }
            // The names of the symbols go with them.
            if section.kind == SHT_SYMTAB
                && let Some(string_table) = is_removed.get_mut(section.link as usize)
            {
                *string_table = true;
            }
        }

        for (index, section) in self.sections.iter().enumerate() {
            let holds_section_names = index as u64 == self.header.section_names_index;
            if index == 0 || section.is_allocated() || holds_section_names {
                is_removed[index] = false;
            }
        }
        Ok(is_removed)
    }

    /// The ranges of the file that must keep their offsets, sorted by start. They may overlap.
    fn fixed_ranges(&self) -> Vec<Range<u64>> {
        // The size that the ELF header states for itself is not to be trusted.
        let file_header = 0..IDENT_SIZE + self.encoding().size_of::<FileHeader>();
        let segments = self.segments.iter().map(ProgramHeader::file_range);
        let allocated_sections = self
            .sections
            .iter()
            .filter(|section| section.is_allocated())
            .map(SectionHeader::file_range);

        let mut ranges: Vec<_> = segments
            .chain([file_header, self.program_headers_range()])
            .chain(allocated_sections)
            .filter(|range| !range.is_empty())
            .collect();
        ranges.sort_by_key(|range| range.start);
        ranges
    }

    /// The section headers that remain, with their links to each other renumbered.
    fn kept_sections(&self, is_removed: &[bool]) -> KeptSections {
        // Dynamic symbols name the allocated sections by index. So a removed section that comes
        // before the last of those leaves an empty header in its place.
        let last_allocated = self.sections.iter().rposition(SectionHeader::is_allocated);
        let last_allocated = last_allocated.unwrap_or(0);
        let old_indices: Vec<_> = (0..self.sections.len())
            .filter(|&index| !is_removed[index] || index <= last_allocated)
            .collect();
        let new_index = |old: u64| old_indices.binary_search(&(old as usize)).unwrap_or(0) as u64;

        let mut headers = Vec::new();
        for &index in &old_indices {
            let mut header = if is_removed[index] {
                SectionHeader::default()
            } else {
                self.sections[index]
            };
            header.link = new_index(header.link);
            headers.push(header);
        }
        KeptSections {
            headers,
            names_index: new_index(self.header.section_names_index),
        }
    }

    /// Packs the unallocated ones among `sections` from offset `start` on, and updates their
    /// headers.
    fn pack_unloaded_sections(
        &self,
        sections: &mut [SectionHeader],
        start: u64,
    ) -> Result<UnloadedPart> {
        let mut part = UnloadedPart {
            start,
            content: Patch::default(),
        };
        for section in sections {
            let old_range = section.file_range();
            if section.is_allocated() || old_range.is_empty() {
                continue;
            }
            self.check_range(section.offset, section.size, "sections")?;
            section.offset = part.align_end(section.align.clamp(1, MAX_ALIGN));
            ensure!(part.content.size() <= self.size, "its sections overlap");
            part.content.push(Extent::Original(old_range));
        }
        Ok(part)
    }

    /// The start of the stripped file: `ranges` of the original, under the new `header`.
    fn copy_fixed_ranges(&self, ranges: &[Range<u64>], header: FileHeader) -> Result<Patch> {
        let mut overwrites = Overwrites::default();
        overwrites.add(IDENT_SIZE, self.encoding().encode(&[header]))?;

        let mut patch = Patch::default();
        for range in ranges {
            // After patchelf, removed sections lie between segments. Zeros in their place cost
            // nothing in a wheel.
            patch.pad_to(range.start);
            let copied = patch.size();
            patch.append(overwrites.apply_to(copied..range.end.max(copied)));
        }
        Ok(patch)
    }
}

fn is_debug_section(name: &str) -> bool {
    DEBUG_SECTION_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix))
}
