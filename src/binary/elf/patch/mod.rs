//! Changes a file's SONAME, needed libraries and search path, as patchelf does.
//!
//! `Patcher` edits copies of the headers and the dynamic section, and `version_needs` keeps the
//! symbol versions in step with them. No string is ever overwritten, because the linker lets
//! strings share their tails. New ones go behind a copy of the string table, in a segment that
//! `new_segment` adds at the end of the file. `header_space` finds a place for that segment's
//! program header.

mod header_space;
mod new_segment;
mod version_needs;

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME, DynamicTag, PT_DYNAMIC};

use super::edits::Edits;
use super::file::Elf;
use super::linking::Linking;
use super::patched::{Overwrites, Patch};
use super::structs::{DynamicEntry, FileHeader, IDENT_SIZE, ProgramHeader, SectionHeader};

/// The dynamic entries that `Edits` can change. The value of each is an offset of a string.
const EDITABLE_TAGS: [DynamicTag; 4] = [DT_NEEDED, DT_SONAME, DT_RPATH, DT_RUNPATH];

impl Elf<'_> {
    /// The patch that makes `edits`, or `None` if the file already is as they ask. The patched file
    /// is read back and checked.
    pub fn patch(&self, edits: &Edits) -> Result<Option<Patch>> {
        self.patch_and_need(edits, &[])
    }

    /// Like [`Self::patch`], and the file also needs `libraries`, after all others.
    pub(crate) fn patch_and_need(
        &self,
        edits: &Edits,
        libraries: &[String],
    ) -> Result<Option<Patch>> {
        let before = self.linking()?;
        let mut after = edits.applied_to(&before);
        after.needed.extend_from_slice(libraries);
        if after == before {
            return Ok(None);
        }
        ensure!(self.is_dynamic(), "it is not dynamically linked");

        let mut patcher = Patcher::new(self)?;
        patcher.edit_dynamic_section(&after)?;
        patcher.edit_version_needs(edits)?;
        let patch = patcher.finish()?;
        self.verify_patch(&patch, &after)?;
        Ok(Some(patch))
    }

    /// Fails unless the patched file links as `expected`. Tables that overlap can spoil a patch.
    pub(super) fn verify_patch(&self, patch: &Patch, expected: &Linking) -> Result<()> {
        let patched = patch.clone().over(self.source);
        let linking = Elf::parse(&patched).and_then(|elf| elf.linking());
        ensure!(
            linking.is_ok_and(|linking| linking == *expected),
            "its tables are laid out in a way that cannot be patched"
        );
        Ok(())
    }
}

/// A file in the course of being edited.
struct Patcher<'a> {
    /// The original file.
    elf: &'a Elf<'a>,
    // The edited copies of the original's tables, which `finish` writes.
    header: FileHeader,
    segments: Vec<ProgramHeader>,
    sections: Vec<SectionHeader>,
    dynamic: Vec<DynamicEntry>,
    strings: EditedStrings,
    overwrites: Overwrites,
}

/// The dynamic string table, and the strings that are to follow it.
struct EditedStrings {
    /// Where the table is in the original file.
    original: Range<u64>,
    appended: Vec<u8>,
    /// The offset of each string that an editable entry had, or that was appended.
    offsets: BTreeMap<String, u64>,
}

impl EditedStrings {
    fn read(elf: &Elf) -> Result<Self> {
        let mut table = elf.dynamic_strings()?;
        let mut offsets = BTreeMap::new();
        for entry in &elf.dynamic {
            if EDITABLE_TAGS.contains(&entry.tag) {
                offsets.insert(table.get(entry.value)?.into_owned(), entry.value);
            }
        }
        Ok(Self {
            original: table.file_range(),
            appended: Vec::new(),
            offsets,
        })
    }

    fn size(&self) -> u64 {
        self.original.end - self.original.start + self.appended.len() as u64
    }

    /// The offset of `text` in the table, to which it is appended if it is new.
    fn intern(&mut self, text: &str) -> u64 {
        if let Some(offset) = self.offsets.get(text) {
            return *offset;
        }
        let offset = self.size();
        self.appended.extend(text.as_bytes());
        self.appended.push(0);
        self.offsets.insert(text.to_owned(), offset);
        offset
    }
}

impl<'a> Patcher<'a> {
    fn new(elf: &'a Elf<'a>) -> Result<Self> {
        Ok(Self {
            elf,
            header: elf.header,
            segments: elf.segments.clone(),
            sections: elf.sections.clone(),
            dynamic: elf.dynamic.clone(),
            strings: EditedStrings::read(elf)?,
            overwrites: Overwrites::default(),
        })
    }

    /// Changes the value of every dynamic entry that has `tag`.
    fn set_dynamic_value(&mut self, tag: DynamicTag, value: u64) {
        for entry in &mut self.dynamic {
            if entry.tag == tag {
                entry.value = value;
            }
        }
    }

    /// Replaces all editable entries with those of `wanted`, at the front of the dynamic section.
    fn edit_dynamic_section(&mut self, wanted: &Linking) -> Result<()> {
        let texts_by_tag = [
            (DT_NEEDED, wanted.needed.as_slice()),
            (DT_SONAME, wanted.soname.as_slice()),
            (DT_RPATH, wanted.rpath.as_slice()),
            (DT_RUNPATH, wanted.runpath.as_slice()),
        ];
        let mut entries = Vec::new();
        for (tag, texts) in texts_by_tag {
            for text in texts {
                ensure!(
                    !text.contains('\0'),
                    "the name {text:?} holds a null character"
                );
                let value = self.strings.intern(text);
                entries.push(DynamicEntry { tag, value });
            }
        }

        self.dynamic
            .retain(|entry| !EDITABLE_TAGS.contains(&entry.tag));
        self.dynamic.splice(0..0, entries);
        Ok(())
    }

    /// Lays out the edited file: the original with its tables overwritten, and then a new segment
    /// if something has outgrown its place.
    fn finish(mut self) -> Result<Patch> {
        let elf = self.elf;
        let encoding = elf.encoding();
        let old_dynamic = elf.segment(PT_DYNAMIC);
        let old_dynamic = *old_dynamic.context("it has no dynamic section")?;
        let capacity = old_dynamic.file_size / encoding.size_of::<DynamicEntry>();
        let dynamic_has_outgrown = self.dynamic.len() as u64 >= capacity;
        // The entry after the last, and any that a removal frees, must read as `DT_NULL`.
        let entry_count = self.dynamic.len().max(elf.dynamic.len()) + 1;
        self.dynamic.resize(entry_count, DynamicEntry::default());

        let appended = if dynamic_has_outgrown || !self.strings.appended.is_empty() {
            self.add_segment(dynamic_has_outgrown)?
        } else {
            Patch::default()
        };

        let dynamic_stays = self.segments.contains(&old_dynamic);
        if dynamic_stays {
            let size = old_dynamic.file_size;
            let offset = elf.offset_of(old_dynamic.address, size, "dynamic section")?;
            let bytes = encoding.encode(&self.dynamic);
            self.overwrites.add(offset, bytes)?;
        }
        self.overwrite_headers()?;

        let mut patch = self.overwrites.apply_to(0..elf.size);
        patch.append(appended);
        Ok(patch)
    }

    /// Writes the ELF header, and each header table that has not moved past the original's end.
    fn overwrite_headers(&mut self) -> Result<()> {
        let encoding = self.elf.encoding();
        let header = self.header;
        let tables = [
            (IDENT_SIZE, encoding.encode(&[header])),
            (
                header.program_headers_offset,
                encoding.encode(&self.segments),
            ),
            (
                header.section_headers_offset,
                encoding.encode(&self.sections),
            ),
        ];
        for (offset, bytes) in tables {
            if offset < self.elf.size && !bytes.is_empty() {
                self.overwrites.add(offset, bytes)?;
            }
        }
        Ok(())
    }
}
