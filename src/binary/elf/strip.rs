//! Removing the symbol table and debugging data, as `strip` does, for a file of any architecture.

use std::ops::Range;

use anyhow::Result;

use super::file::Elf;
use super::pieces::{Overwrites, Patch, Piece};
use super::records::*;

const SHT_RELA: u64 = 4;
const SHT_REL: u64 = 9;
const SHT_SYMTAB_SHNDX: u64 = 18;
/// From here on, counts and indices no longer fit the ELF header.
const MANY_SECTIONS: usize = 0xff00;

impl Elf<'_> {
    /// `None` if there is nothing to remove. What is loaded stays where it is.
    pub fn strip(&self) -> Result<Option<Patch>> {
        let removed = self.sections_to_strip()?;
        if !removed.contains(&true) || self.sections.len() >= MANY_SECTIONS {
            return Ok(None);
        }
        // The size that the header states for itself is not to be trusted.
        let headers = [
            0..IDENT_SIZE + self.encoding().size_of::<Header>(),
            self.segment_table(),
        ];
        let mut in_use: Vec<_> = self
            .segments
            .iter()
            .map(Segment::in_file)
            .chain(headers)
            .collect();
        in_use.extend(
            self.sections
                .iter()
                .filter(|section| section.flags & SHF_ALLOC != 0)
                .map(Section::in_file),
        );
        in_use.retain(|range| !range.is_empty());
        in_use.sort_by_key(|range| range.start);
        let end = in_use.iter().map(|range| range.end).max().unwrap_or(0);
        self.check_range(0, end, "code or data")?;

        // Symbols name the loaded sections by index, so a section before the last of them leaves an empty header.
        let fixed = self
            .sections
            .iter()
            .rposition(|section| section.flags & SHF_ALLOC != 0)
            .unwrap_or(0);
        let kept: Vec<_> = (0..removed.len())
            .filter(|index| !removed[*index] || *index <= fixed)
            .collect();
        let new_index = |old: u64| {
            kept.binary_search(&(old as usize))
                .map_or(0, |new| new as u64)
        };
        let (mut tail, mut sections) = (Patch::default(), Vec::new());
        for &index in &kept {
            let mut section = if removed[index] {
                Section::default()
            } else {
                self.sections[index]
            };
            if section.flags & SHF_ALLOC == 0 && !section.in_file().is_empty() {
                self.check_range(section.offset, section.size, "sections")?;
                tail.pad_to(
                    (end + tail.size()).next_multiple_of(section.align.clamp(1, 4096)) - end,
                );
                let old = section.in_file();
                section.offset = end + tail.size();
                anyhow::ensure!(tail.size() <= self.size, "its sections overlap");
                tail.extend([Piece::Original(old)]);
            }
            sections.push(Section {
                link: new_index(section.link),
                ..section
            });
        }
        tail.pad_to((end + tail.size()).next_multiple_of(8) - end);
        let (sections_at, section_count) = (end + tail.size(), sections.len() as u64);
        let header = Header {
            sections_at,
            section_count,
            names_section: new_index(self.header.names_section),
            ..self.header
        };
        tail.extend([Piece::New(self.encoding().encode(&sections))]);

        let mut overwrites = Overwrites::default();
        overwrites.add(IDENT_SIZE, self.encoding().encode(&[header]))?;
        let mut patch = Patch::default();
        // After patchelf, the removed sections lie between segments. Zeros there cost nothing in a wheel.
        for Range { start, end } in in_use {
            patch.pad_to(start);
            patch.extend(overwrites.view(patch.size()..end.max(patch.size())));
        }
        patch.append(tail);
        self.read_back(patch, &self.linking()?).map(Some)
    }

    fn sections_to_strip(&self) -> Result<Vec<bool>> {
        let is_debug = |name: &str| {
            [".debug", ".zdebug", ".stab", ".gdb_index"]
                .iter()
                .any(|start| name.starts_with(start))
        };
        let mut removed = self.section_names_matching(is_debug)?;
        for (index, section) in self.sections.iter().enumerate() {
            removed[index] |= matches!(
                section.kind,
                SHT_SYMTAB | SHT_SYMTAB_SHNDX | SHT_REL | SHT_RELA
            );
            if let Some(names) = removed
                .get_mut(section.link as usize)
                .filter(|_| section.kind == SHT_SYMTAB)
            {
                *names = true;
            }
        }
        for (index, section) in self.sections.iter().enumerate() {
            removed[index] &= section.flags & SHF_ALLOC == 0
                && index > 0
                && index as u64 != self.header.names_section;
        }
        Ok(removed)
    }
}
