//! Changing a file's names and search path.
//!
//! No string is ever overwritten, because the linker lets strings share their tails. New ones go behind a
//! copy of the string table, in a segment added at the end of the file.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::dynamic::Linking;
use super::file::Elf;
use super::pieces::{Overwrites, Patch, Piece};
use super::records::*;
use super::room::{Block, MOVABLE_TABLES, Room};
use super::symbols::{UNVERSIONED, VERSION_INDEX_BITS};

const SMALLEST_PAGE: u64 = 4096;
const MAX_PADDING: u64 = 1 << 30;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Edits {
    pub soname: Option<String>,
    /// Needed libraries, from the old name to the new.
    pub rename: BTreeMap<String, String>,
    /// Needed libraries to drop, along with the versions needed from them.
    pub remove: BTreeSet<String>,
    pub search_path: Option<SearchPath>,
}

/// Replaces both RPATH and RUNPATH. An empty list leaves neither.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum SearchPath {
    /// Comes before `LD_LIBRARY_PATH`, and also serves the libraries that the file loads.
    Rpath(Vec<String>),
    Runpath(Vec<String>),
}

impl Edits {
    /// What a file's linking is after these edits.
    pub fn applied_to(&self, linking: &Linking) -> Linking {
        let new_name = |name: &String| self.rename.get(name).unwrap_or(name).clone();
        let mut result = linking.clone();
        result.soname = self.soname.clone().or(result.soname);
        result.needed = linking
            .needed
            .iter()
            .filter(|name| !self.remove.contains(*name))
            .map(new_name)
            .collect();
        result
            .version_needs
            .retain(|need| !self.remove.contains(&need.library));
        result
            .version_needs
            .iter_mut()
            .for_each(|need| need.library = new_name(&need.library));
        let joined = |entries: &[String]| (!entries.is_empty()).then(|| entries.join(":"));
        match &self.search_path {
            Some(SearchPath::Rpath(entries)) => {
                (result.rpath, result.runpath) = (joined(entries), None)
            }
            Some(SearchPath::Runpath(entries)) => {
                (result.rpath, result.runpath) = (None, joined(entries))
            }
            None => {}
        }
        result
    }
}

impl Elf<'_> {
    /// `None` if the file already is as the edits ask. The result is read back and checked.
    pub fn patch(&self, edits: &Edits) -> Result<Option<Patch>> {
        let before = self.linking()?;
        let after = edits.applied_to(&before);
        if after == before {
            return Ok(None);
        }
        ensure!(self.is_dynamic(), "it is not dynamically linked");
        let mut patcher = Patcher::new(self)?;
        patcher.edit_dynamic(&after)?;
        patcher.edit_version_needs(edits)?;
        let patch = patcher.finish()?;
        self.read_back(patch, &after).map(Some)
    }

    /// Returns the patch if the file that it gives links as expected. Tables that overlap can spoil it.
    pub(super) fn read_back(&self, patch: Patch, expected: &Linking) -> Result<Patch> {
        let found =
            Elf::parse(&patch.clone().over(self.source)).and_then(|patched| patched.linking());
        ensure!(
            found.is_ok_and(|found| found == *expected),
            "its tables are laid out in a way that cannot be patched"
        );
        Ok(patch)
    }
}

struct Patcher<'a> {
    elf: &'a Elf<'a>,
    header: Header,
    segments: Vec<Segment>,
    sections: Vec<Section>,
    dynamic: Vec<DynamicEntry>,
    overwrites: Overwrites,
    old_strings: Range<u64>,
    new_strings: Vec<u8>,
    /// Where each name that the dynamic section uses is in the string table.
    names: BTreeMap<String, u64>,
}

/// The added segment, as it is being filled.
struct Addition {
    offset: u64,
    address: u64,
    content: Patch,
}

impl Addition {
    /// Pads to `align`, and returns the offset and address of what comes next.
    fn next(&mut self, align: u64) -> (u64, u64) {
        let skip = (self.offset + self.content.size()).next_multiple_of(align) - self.offset;
        self.content.pad_to(skip);
        (self.offset + skip, self.address + skip)
    }
}

impl<'a> Patcher<'a> {
    fn new(elf: &'a Elf<'a>) -> Result<Self> {
        let (mut strings, mut names) = (elf.dynamic_strings()?, BTreeMap::new());
        for entry in &elf.dynamic {
            if matches!(entry.tag, DT_NEEDED | DT_SONAME | DT_RPATH | DT_RUNPATH) {
                names.insert(strings.get(entry.value)?.into_owned(), entry.value);
            }
        }
        Ok(Self {
            elf,
            header: elf.header,
            segments: elf.segments.clone(),
            sections: elf.sections.clone(),
            dynamic: elf.dynamic.clone(),
            overwrites: Overwrites::default(),
            old_strings: strings.offset..strings.offset + strings.size,
            new_strings: Vec::new(),
            names,
        })
    }

    fn strings_size(&self) -> u64 {
        self.old_strings.end - self.old_strings.start + self.new_strings.len() as u64
    }

    fn name(&mut self, text: &str) -> u64 {
        let end = self.strings_size();
        *self.names.entry(text.to_owned()).or_insert_with(|| {
            self.new_strings.extend(text.bytes().chain([0]));
            end
        })
    }

    fn set(&mut self, tag: u64, value: u64) {
        self.dynamic
            .iter_mut()
            .filter(|entry| entry.tag == tag)
            .for_each(|entry| entry.value = value);
    }

    fn edit_dynamic(&mut self, after: &Linking) -> Result<()> {
        let needed = after.needed.iter().map(|name| (DT_NEEDED, Some(name)));
        let others = [
            (DT_SONAME, &after.soname),
            (DT_RPATH, &after.rpath),
            (DT_RUNPATH, &after.runpath),
        ];
        let mut entries = Vec::new();
        for (tag, text) in needed.chain(others.map(|(tag, text)| (tag, text.as_ref()))) {
            let Some(text) = text else { continue };
            ensure!(
                !text.contains('\0'),
                "the name {text:?} holds a null character"
            );
            entries.push(DynamicEntry {
                tag,
                value: self.name(text),
            });
        }
        self.dynamic
            .retain(|entry| !matches!(entry.tag, DT_NEEDED | DT_SONAME | DT_RPATH | DT_RUNPATH));
        self.dynamic.splice(0..0, entries);
        Ok(())
    }

    /// The loader aborts on a row whose library is not among the needed ones, so rows follow their libraries.
    fn edit_version_needs(&mut self, edits: &Edits) -> Result<()> {
        let mut strings = self.elf.dynamic_strings()?;
        let rows = self.elf.needs_rows()?;
        let (mut kept, mut dropped_versions) = (Vec::new(), BTreeSet::new());
        for row in &rows {
            let library = strings.get(row.file.name)?;
            if edits.remove.contains(&*library) {
                dropped_versions.extend(
                    row.versions
                        .iter()
                        .map(|version| version.index & VERSION_INDEX_BITS),
                );
            } else {
                kept.push((
                    row,
                    edits
                        .rename
                        .get(&*library)
                        .map_or(row.file.name, |name| self.name(name)),
                ));
            }
        }
        for (index, (row, name)) in kept.iter().enumerate() {
            // The first row that is kept takes the table's first place.
            let offset = if index == 0 {
                rows[0].offset
            } else {
                row.offset
            };
            let first_version = row.offset + row.file.first_version - offset;
            let next = kept
                .get(index + 1)
                .map_or(0, |(next, _)| next.offset - offset);
            let file = NeededFile {
                name: *name,
                first_version,
                next,
                ..row.file
            };
            self.overwrites
                .add(offset, self.elf.encoding().encode(&[file]))?;
        }
        if !dropped_versions.is_empty() {
            self.forget_versions(&dropped_versions, kept.len() as u64)?;
        }
        Ok(())
    }

    fn forget_versions(&mut self, dropped: &BTreeSet<u64>, rows_left: u64) -> Result<()> {
        let encoding = self.elf.encoding();
        if let Some((offset, mut table)) = self.elf.symbol_versions()? {
            for entry in table.chunks_exact_mut(2) {
                if dropped.contains(&(encoding.number(entry) & VERSION_INDEX_BITS)) {
                    entry.copy_from_slice(&encoding.encode(&[Half { value: UNVERSIONED }]));
                }
            }
            self.overwrites.add(offset, table)?;
        }
        self.set(DT_VERNEEDNUM, rows_left);
        // glibc crashes on a table of symbol versions in a file that neither needs nor defines a version.
        let has_versions = rows_left > 0 || self.elf.value(DT_VERDEF).is_some();
        self.dynamic.retain(|entry| match entry.tag {
            DT_VERNEED | DT_VERNEEDNUM => rows_left > 0,
            tag => tag != DT_VERSYM || has_versions,
        });
        for section in &mut self.sections {
            if section.kind == SHT_GNU_VERNEED {
                section.info = rows_left;
            }
            if section.kind == SHT_GNU_VERNEED && rows_left == 0
                || section.kind == SHT_GNU_VERSYM && !has_versions
            {
                (section.kind, section.link) = (SHT_PROGBITS, 0);
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Patch> {
        let (elf, encoding) = (self.elf, self.elf.encoding());
        let old_dynamic = *elf
            .segment(PT_DYNAMIC)
            .context("it has no dynamic section")?;
        let entry_size = encoding.size_of::<DynamicEntry>();
        let dynamic_fits = (self.dynamic.len() as u64) < old_dynamic.file_size / entry_size;
        // The spare entries, or those that a removal frees, must read as the end.
        self.dynamic.resize(
            self.dynamic.len().max(elf.dynamic.len()) + 1,
            DynamicEntry::default(),
        );
        let mut tail = Patch::default();
        if !dynamic_fits || !self.new_strings.is_empty() {
            tail = self.add_segment(dynamic_fits)?;
        }
        if self.segments.contains(&old_dynamic) {
            let offset = elf.offset_of(
                old_dynamic.address,
                old_dynamic.file_size,
                "dynamic section",
            )?;
            self.overwrites
                .add(offset, encoding.encode(&self.dynamic))?;
        }
        let tables = [
            (IDENT_SIZE, encoding.encode(&[self.header])),
            (self.header.segments_at, encoding.encode(&self.segments)),
            (self.header.sections_at, encoding.encode(&self.sections)),
        ];
        for (offset, bytes) in tables
            .into_iter()
            .filter(|(offset, bytes)| *offset < elf.size && !bytes.is_empty())
        {
            self.overwrites.add(offset, bytes)?;
        }
        let mut patch = Patch::default();
        patch.extend(self.overwrites.view(0..elf.size));
        patch.append(tail);
        Ok(patch)
    }

    /// Returns what goes behind the original file.
    fn add_segment(&mut self, dynamic_fits: bool) -> Result<Patch> {
        let (elf, encoding) = (self.elf, self.elf.encoding());
        let room = elf.find_room();
        let (blocks, moves_dynamic, moves_section_table) = match &room {
            Room::Grow {
                blocks,
                moves_dynamic,
                moves_section_table,
            } => (
                blocks.as_slice(),
                *moves_dynamic || !dynamic_fits,
                *moves_section_table,
            ),
            _ => (&[][..], !dynamic_fits, false),
        };
        let align = elf
            .loads()
            .map(|load| load.align)
            .fold(SMALLEST_PAGE, u64::max);
        ensure!(
            align.is_power_of_two() && align <= MAX_PADDING,
            "its segments have an impossible alignment"
        );
        let mut addition = self.place_addition(align, room == Room::Move)?;

        self.move_strings(&mut addition);
        blocks
            .iter()
            .for_each(|block| self.move_block(block, &mut addition));
        if moves_dynamic {
            self.move_dynamic(&mut addition);
        }
        if let Room::Slot(index) = room {
            self.segments.remove(index);
        }
        self.header.segment_count = self.segments.len() as u64 + 1;
        let table_size = self.header.segment_count * self.header.segment_size;
        let moved_table = (room == Room::Move).then(|| addition.next(encoding.word() as u64));
        for table in self
            .segments
            .iter_mut()
            .filter(|segment| segment.kind == PT_PHDR)
        {
            *table = placed(
                table,
                moved_table.unwrap_or((table.offset, table.address)),
                table_size,
            );
        }

        let size = addition.content.size() + moved_table.map_or(0, |_| table_size);
        let end = (addition.offset + size).max(addition.address + size);
        ensure!(
            encoding.is_64_bit || end <= u32::MAX.into(),
            "a 32-bit file has no room for another segment"
        );
        // The loader writes to the dynamic section.
        let flags = if moves_dynamic { PF_R | PF_W } else { PF_R };
        let load = Segment {
            kind: PT_LOAD,
            flags,
            align,
            ..Segment::default()
        };
        let behind_loads = self
            .segments
            .iter()
            .rposition(|segment| segment.kind == PT_LOAD)
            .map_or(0, |last| last + 1);
        self.segments.insert(
            behind_loads,
            placed(&load, (addition.offset, addition.address), size),
        );

        if let Some((offset, _)) = moved_table {
            self.header.segments_at = offset;
            addition
                .content
                .extend([Piece::New(encoding.encode(&self.segments))]);
        }
        if moves_section_table {
            self.header.sections_at = addition.next(encoding.word() as u64).0;
            addition
                .content
                .extend([Piece::New(encoding.encode(&self.sections))]);
        }
        let mut tail = Patch::default();
        tail.pad_to(addition.offset - elf.size);
        tail.append(addition.content);
        Ok(tail)
    }

    /// The segment starts on a page of its own in memory, but needs no padding in the file.
    fn place_addition(&self, align: u64, holds_segment_table: bool) -> Result<Addition> {
        let elf = self.elf;
        let end = elf
            .loads()
            .map(|load| load.address.saturating_add(load.memory_size))
            .max()
            .unwrap_or(0);
        ensure!(end < 1 << 62, "its segments have impossible addresses");
        let (page, offset) = (end.next_multiple_of(align), elf.size.next_multiple_of(16));
        let mut addition = Addition {
            offset,
            address: page + offset % align,
            content: Patch::default(),
        };
        // Before Linux 5.18, an executable's table is sought at its offset from the first segment.
        if holds_segment_table && elf.segment(PT_INTERP).is_some() {
            let base = elf
                .loads()
                .next()
                .and_then(|first| first.address.checked_sub(first.offset));
            let base = base
                .filter(|base| base % align == 0)
                .context("its first segment is misaligned")?;
            addition.offset = offset.max(page - base);
            addition.address = base + addition.offset;
            ensure!(
                addition.offset - offset <= MAX_PADDING,
                "it has no room for another program header"
            );
        }
        Ok(addition)
    }

    fn move_strings(&mut self, addition: &mut Addition) {
        let (old_address, size) = (self.elf.value(DT_STRTAB), self.strings_size());
        let (offset, address) = addition.next(1);
        addition.content.extend([
            Piece::Original(self.old_strings.clone()),
            Piece::New(self.new_strings.clone()),
        ]);
        self.set(DT_STRTAB, address);
        self.set(DT_STRSZ, size);
        for section in &mut self.sections {
            if (section.kind, Some(section.address)) == (SHT_STRTAB, old_address)
                && section.flags & SHF_ALLOC != 0
            {
                (section.offset, section.address, section.size) = (offset, address, size);
            }
        }
    }

    fn move_block(&mut self, Block { range, align }: &Block, addition: &mut Addition) {
        let (offset, address) = addition.next(*align);
        addition.content.extend(self.overwrites.view(range.clone()));
        self.overwrites.discard(range);
        let new_place = |old: u64| (offset + old - range.start, address + old - range.start);
        let is_moved = |other: Range<u64>| !other.is_empty() && encloses(range, &other);
        let mut tables = MOVABLE_TABLES
            .map(|tag| (tag, self.elf.value(tag)))
            .to_vec();
        for (index, old) in self
            .elf
            .sections
            .iter()
            .enumerate()
            .filter(|(_, section)| is_moved(section.in_file()))
        {
            let (offset, address) = new_place(old.offset);
            (self.sections[index].offset, self.sections[index].address) = (offset, address);
            for (tag, _) in tables.extract_if(.., |(_, table)| *table == Some(old.address)) {
                self.set(tag, address);
            }
        }
        for segment in &mut self.segments {
            if matches!(segment.kind, PT_INTERP | PT_NOTE | PT_GNU_PROPERTY)
                && is_moved(segment.in_file())
            {
                *segment = placed(segment, new_place(segment.offset), segment.file_size);
            }
        }
    }

    fn move_dynamic(&mut self, addition: &mut Addition) {
        let bytes = self.elf.encoding().encode(&self.dynamic);
        let ((offset, address), size) = (
            addition.next(self.elf.encoding().word() as u64),
            bytes.len() as u64,
        );
        addition.content.extend([Piece::New(bytes)]);
        for segment in self
            .segments
            .iter_mut()
            .filter(|segment| segment.kind == PT_DYNAMIC)
        {
            *segment = placed(segment, (offset, address), size);
        }
        for section in self
            .sections
            .iter_mut()
            .filter(|section| section.kind == SHT_DYNAMIC)
        {
            (section.offset, section.address, section.size) = (offset, address, size);
        }
    }
}

fn placed(segment: &Segment, (offset, address): (u64, u64), size: u64) -> Segment {
    Segment {
        offset,
        address,
        physical: address,
        file_size: size,
        memory_size: size,
        ..*segment
    }
}
