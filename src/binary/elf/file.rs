//! The headers of an ELF file, and checked access to what they point at.
//!
//! A parameter named `what` names the part that is being read, for the error message.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use object::elf::{
    DT_NULL, DataEncoding, DynamicTag, ELFCLASS32, ELFCLASS64, ELFDATA2LSB, ELFDATA2MSB, ELFMAG,
    ET_DYN, ET_EXEC, FileClass, PT_DYNAMIC, ProgramType, SHF_TLS, SHN_XINDEX, SHT_NOBITS,
};

use super::encoding::{ElfStruct, Encoding};
use super::platform::ElfPlatform;
use super::string_table::StringTable;
use super::structs::{DynamicEntry, FileHeader, IDENT_SIZE, ProgramHeader, SectionHeader};
use crate::binary::ReadAt;

const MAX_SEGMENTS: u64 = 4096;
const MAX_SECTIONS: u64 = 1 << 17;
const MAX_DYNAMIC_ENTRIES: u64 = 1 << 14;
/// Long tables are read this many entries at a time.
const ENTRIES_PER_READ: u64 = 4096;

/// An ELF file whose headers have been read. All else is read from the source on demand.
pub struct Elf<'a> {
    /// What the file was compiled for.
    pub target: ElfPlatform,
    pub(super) source: &'a dyn ReadAt,
    /// The size of the file in bytes.
    pub(super) size: u64,
    pub(super) header: FileHeader,
    pub(super) segments: Vec<ProgramHeader>,
    pub(super) sections: Vec<SectionHeader>,
    /// The entries of the dynamic section before the first `DT_NULL`.
    pub(super) dynamic: Vec<DynamicEntry>,
}

impl<'a> Elf<'a> {
    /// Reads the headers and the dynamic section: a few small reads, whatever the file's size.
    pub fn parse(source: &'a dyn ReadAt) -> Result<Self> {
        let size = source.size()?;
        ensure!(size >= IDENT_SIZE, "it is too short to be an ELF file");
        let mut ident = [0; IDENT_SIZE as usize];
        source.fill(0, &mut ident)?;

        let mut elf = Self {
            target: parse_ident(ident)?,
            source,
            size,
            header: FileHeader::default(),
            segments: Vec::new(),
            sections: Vec::new(),
            dynamic: Vec::new(),
        };
        elf.header = elf.read_struct(IDENT_SIZE, "ELF header")?;
        elf.target.machine = elf.header.machine;
        elf.target.flags = elf.header.flags;

        // Objects and core files are never loaded, and may have any number of sections.
        if matches!(elf.header.kind, ET_EXEC | ET_DYN) {
            elf.segments = elf.read_program_headers()?;
            elf.sections = elf.read_section_headers()?;
            elf.dynamic = elf.read_dynamic_section()?;
        }
        Ok(elf)
    }

    /// Whether the file is a library or an executable, as opposed to an object, a core dump or
    /// detached debug data.
    pub fn is_loadable(&self) -> bool {
        self.load_segments().next().is_some() && !self.is_detached_debug_data()
    }

    /// Whether the file is dynamically linked.
    pub fn is_dynamic(&self) -> bool {
        !self.dynamic.is_empty()
    }

    /// Where the last thing that the headers describe ends. Any bytes after it were appended.
    pub fn content_end(&self) -> u64 {
        let table_size = self.sections.len() as u64 * self.header.section_header_size;
        let table_end = (self.header.section_headers_offset).saturating_add(table_size);
        let sections = self.sections.iter().map(SectionHeader::file_range);
        let segments = self.segments.iter().map(ProgramHeader::file_range);
        let ends = sections.chain(segments).map(|range| range.end);
        ends.fold(table_end, u64::max)
    }

    fn read_program_headers(&self) -> Result<Vec<ProgramHeader>> {
        let count = self.header.program_header_count;
        ensure!(
            count <= MAX_SEGMENTS,
            "it has {count} program headers, and the limit is {MAX_SEGMENTS}"
        );
        let standard_size = self.encoding().size_of::<ProgramHeader>();
        ensure!(
            count == 0 || self.header.program_header_size == standard_size,
            "its program headers have the wrong size"
        );
        let offset = self.header.program_headers_offset;
        self.read_table(offset, count, "program header table")
    }

    fn read_section_headers(&self) -> Result<Vec<SectionHeader>> {
        const WHAT: &str = "section header table";
        let offset = self.header.section_headers_offset;
        if offset == 0 {
            return Ok(Vec::new());
        }
        ensure!(
            self.header.section_header_size == self.encoding().size_of::<SectionHeader>(),
            "its section headers have the wrong size"
        );

        // A count that is too large for the ELF header is in the first section header.
        let count = match self.header.section_header_count {
            0 => self.read_struct::<SectionHeader>(offset, WHAT)?.size,
            count => count,
        };
        ensure!(
            count <= MAX_SECTIONS,
            "it has {count} sections, and the limit is {MAX_SECTIONS}"
        );
        self.read_table(offset, count, WHAT)
    }

    fn read_dynamic_section(&self) -> Result<Vec<DynamicEntry>> {
        const WHAT: &str = "dynamic section";
        if self.is_detached_debug_data() {
            return Ok(Vec::new());
        }
        for load in self.load_segments().filter(|load| load.file_size > 0) {
            self.check_range(load.offset, load.file_size, "code or data")?;
        }
        let Some(segment) = self.segment(PT_DYNAMIC) else {
            return Ok(Vec::new());
        };

        let count = segment.file_size / self.encoding().size_of::<DynamicEntry>();
        let offset = self.offset_of(segment.address, segment.file_size, WHAT)?;
        let mut entries: Vec<DynamicEntry> =
            self.read_table(offset, count.min(MAX_DYNAMIC_ENTRIES), WHAT)?;
        match entries.iter().position(|entry| entry.tag == DT_NULL) {
            Some(end) => entries.truncate(end),
            None if count > MAX_DYNAMIC_ENTRIES => {
                bail!("its {WHAT} passes the limit of {MAX_DYNAMIC_ENTRIES} entries")
            }
            None => bail!("its {WHAT} does not end within {count} entries"),
        }
        Ok(entries)
    }

    /// Whether the file comes from `objcopy --only-keep-debug`, which keeps the header of the
    /// dynamic section but not its bytes.
    fn is_detached_debug_data(&self) -> bool {
        let Some(dynamic) = self.segment(PT_DYNAMIC) else {
            return false;
        };
        // `.tbss` takes up no addresses, so it may share one with a real dynamic section.
        let is_emptied_dynamic_section = |section: &SectionHeader| {
            section.kind == SHT_NOBITS
                && section.address == dynamic.address
                && !section.flags.contains(SHF_TLS)
                && section.size > 0
        };
        dynamic.file_size == 0 || self.sections.iter().any(is_emptied_dynamic_section)
    }
}

/// The platform as far as `e_ident` tells it, which leaves out the machine and its flags.
fn parse_ident(ident: [u8; IDENT_SIZE as usize]) -> Result<ElfPlatform> {
    ensure!(ident.starts_with(&ELFMAG), "it is not an ELF file");
    let [_, _, _, _, class, byte_order, _version, os_abi, ..] = ident;
    let class = FileClass(class);
    let byte_order = DataEncoding(byte_order);
    ensure!(
        matches!(class, ELFCLASS32 | ELFCLASS64) && matches!(byte_order, ELFDATA2LSB | ELFDATA2MSB),
        "its ELF header names no known word size and byte order"
    );
    Ok(ElfPlatform {
        encoding: Encoding {
            is_64_bit: class == ELFCLASS64,
            is_big_endian: byte_order == ELFDATA2MSB,
        },
        machine: 0,
        os_abi,
        flags: 0,
    })
}

/// Look-ups in the headers.
impl Elf<'_> {
    pub(super) fn encoding(&self) -> Encoding {
        self.target.encoding
    }

    /// The segments that the loader maps into memory.
    pub(super) fn load_segments(&self) -> impl Iterator<Item = &ProgramHeader> {
        self.segments.iter().filter(|segment| segment.is_load())
    }

    /// The first segment of a kind.
    pub(super) fn segment(&self, kind: ProgramType) -> Option<&ProgramHeader> {
        self.segments.iter().find(|segment| segment.kind == kind)
    }

    /// The value of a dynamic entry. Like the loader, this takes the last of several.
    pub(super) fn dynamic_value(&self, tag: DynamicTag) -> Option<u64> {
        let entry = self.dynamic.iter().rfind(|entry| entry.tag == tag)?;
        Some(entry.value)
    }

    /// The bytes of the file that the program headers take up.
    pub(super) fn program_headers_range(&self) -> Range<u64> {
        let start = self.header.program_headers_offset;
        start..start + self.segments.len() as u64 * self.header.program_header_size
    }

    /// The bytes of the file that the section headers take up.
    pub(super) fn section_headers_range(&self) -> Range<u64> {
        let start = self.header.section_headers_offset;
        start..start + self.sections.len() as u64 * self.header.section_header_size
    }

    /// For each section, whether `wanted` accepts its name.
    pub(super) fn section_names_matching(
        &self,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<bool>> {
        let mut index = self.header.section_names_index;
        if index == 0 || self.sections.is_empty() {
            return Ok(vec![false; self.sections.len()]);
        }
        // An index that is too large for the ELF header is in the first section header.
        if index == u64::from(SHN_XINDEX.0) {
            index = self.sections[0].link;
        }

        let table = self.sections.get(index as usize);
        let table = table.context("its table of section names is missing")?;
        let mut names = StringTable::new(self, table.offset, table.size)?.preloaded()?;
        self.sections
            .iter()
            .map(|section| Ok(wanted(&names.get(section.name)?)))
            .collect()
    }

    /// Where in the file the loader finds the `length` bytes at `address`.
    pub(super) fn offset_of(&self, address: u64, length: u64, what: &str) -> Result<u64> {
        let offset_within = |load: &ProgramHeader| {
            let start = address.checked_sub(load.address)?;
            if start.checked_add(length)? > load.file_size {
                return None;
            }
            load.offset.checked_add(start)
        };
        // A later segment is mapped over an earlier one.
        self.load_segments()
            .filter_map(offset_within)
            .last()
            .with_context(|| format!("its {what} lies outside the loaded segments"))
    }
}

/// Reads that are checked against the size of the file.
impl Elf<'_> {
    /// Fails unless the file has `length` bytes at `offset`.
    pub(super) fn check_range(&self, offset: u64, length: u64, what: &str) -> Result<()> {
        let end = offset.checked_add(length);
        ensure!(
            end.is_some_and(|end| end <= self.size),
            "it is truncated: its {what} reaches past the end of the file"
        );
        Ok(())
    }

    /// Reads `length` bytes into memory. The caller must bound `length`.
    pub(super) fn read_bytes(&self, offset: u64, length: u64, what: &str) -> Result<Vec<u8>> {
        self.check_range(offset, length, what)?;
        let mut bytes = vec![0; length as usize];
        self.source.fill(offset, &mut bytes)?;
        Ok(bytes)
    }

    pub(super) fn read_struct<T: ElfStruct>(&self, offset: u64, what: &str) -> Result<T> {
        let bytes = self.read_bytes(offset, self.encoding().size_of::<T>(), what)?;
        Ok(self.encoding().decode(&bytes))
    }

    /// Reads a table of `count` entries into memory. The caller must bound `count`.
    pub(super) fn read_table<T: ElfStruct>(
        &self,
        offset: u64,
        count: u64,
        what: &str,
    ) -> Result<Vec<T>> {
        let mut table = Vec::new();
        self.scan_table(offset, count, what, |entry| {
            table.push(entry);
            Ok(())
        })?;
        Ok(table)
    }

    /// Calls `visit` with each of a table's `count` entries, and holds only a few in memory.
    pub(super) fn scan_table<T: ElfStruct>(
        &self,
        offset: u64,
        count: u64,
        what: &str,
        mut visit: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let entry_size = self.encoding().size_of::<T>();
        if count > 0 {
            self.check_range(offset, count.saturating_mul(entry_size), what)?;
        }
        for first in (0..count).step_by(ENTRIES_PER_READ as usize) {
            let length = ENTRIES_PER_READ.min(count - first) * entry_size;
            let bytes = self.read_bytes(offset + first * entry_size, length, what)?;
            for entry in bytes.chunks_exact(entry_size as usize) {
                visit(self.encoding().decode(entry))?;
            }
        }
        Ok(())
    }
}
