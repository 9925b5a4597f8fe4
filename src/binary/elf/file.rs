//! The headers of a file, and checked access to what they point at.

use anyhow::{Context, Result, bail, ensure};

use super::records::*;
use super::strings::Strings;
use crate::binary::ReadAt;

const MAX_SEGMENTS: u64 = 4096;
const MAX_SECTIONS: u64 = 1 << 17;
const MAX_DYNAMIC_ENTRIES: u64 = 1 << 14;
/// Long tables are read this many records at a time.
const BATCH: u64 = 4096;

pub struct Elf<'a> {
    pub target: ElfPlatform,
    pub(super) source: &'a dyn ReadAt,
    pub(super) size: u64,
    pub(super) header: Header,
    pub(super) segments: Vec<Segment>,
    pub(super) sections: Vec<Section>,
    /// Up to, and without, the first `DT_NULL`.
    pub(super) dynamic: Vec<DynamicEntry>,
}

impl<'a> Elf<'a> {
    /// Reads the headers and the dynamic section: a few small reads, whatever the file's size.
    pub fn parse(source: &'a dyn ReadAt) -> Result<Self> {
        let size = source.size()?;
        let mut ident = [0; IDENT_SIZE as usize];
        ensure!(size >= IDENT_SIZE, "it is too short to be an ELF file");
        source.fill(0, &mut ident)?;
        ensure!(ident.starts_with(b"\x7fELF"), "it is not an ELF file");
        ensure!(
            matches!(ident[4..6], [1 | 2, 1 | 2]),
            "its ELF header names no known word size and byte order"
        );
        let encoding = Encoding {
            is_64_bit: ident[4] == 2,
            is_big_endian: ident[5] == 2,
        };
        let mut elf = Self {
            target: ElfPlatform {
                encoding,
                machine: 0,
                os_abi: ident[7],
                flags: 0,
            },
            source,
            size,
            header: Header::default(),
            segments: Vec::new(),
            sections: Vec::new(),
            dynamic: Vec::new(),
        };
        elf.header = elf.record(IDENT_SIZE, "ELF header")?;
        (elf.target.machine, elf.target.flags) =
            (elf.header.machine as u16, elf.header.flags as u32);
        // Objects and core files are never loaded, and may have any number of sections.
        if matches!(elf.header.kind, ET_EXEC | ET_DYN) {
            elf.segments = elf.read_segments()?;
            elf.sections = elf.read_sections()?;
            elf.dynamic = elf.read_dynamic()?;
        }
        Ok(elf)
    }

    /// Whether this is a library or an executable, as opposed to an object, a core dump or detached debug data.
    pub fn is_loadable(&self) -> bool {
        self.loads().next().is_some() && !self.is_detached_debug_data()
    }

    pub fn is_dynamic(&self) -> bool {
        !self.dynamic.is_empty()
    }

    fn read_segments(&self) -> Result<Vec<Segment>> {
        let Header {
            segments_at,
            segment_count: count,
            segment_size,
            ..
        } = self.header;
        ensure!(
            count <= MAX_SEGMENTS,
            "it has {count} program headers, and the limit is {MAX_SEGMENTS}"
        );
        let is_standard = segment_size == self.encoding().size_of::<Segment>();
        ensure!(
            count == 0 || is_standard,
            "its program headers have the wrong size"
        );
        self.records(segments_at, count, "program header table")
    }

    fn read_sections(&self) -> Result<Vec<Section>> {
        let Header {
            sections_at,
            section_count,
            section_size,
            ..
        } = self.header;
        if sections_at == 0 {
            return Ok(Vec::new());
        }
        ensure!(
            section_size == self.encoding().size_of::<Section>(),
            "its section headers have the wrong size"
        );
        let count = match section_count {
            0 => {
                self.record::<Section>(sections_at, "section header table")?
                    .size
            }
            count => count,
        };
        ensure!(
            count <= MAX_SECTIONS,
            "it has {count} sections, and the limit is {MAX_SECTIONS}"
        );
        self.records(sections_at, count, "section header table")
    }

    fn read_dynamic(&self) -> Result<Vec<DynamicEntry>> {
        if self.is_detached_debug_data() {
            return Ok(Vec::new());
        }
        for load in self.loads().filter(|load| load.file_size > 0) {
            self.check_range(load.offset, load.file_size, "code or data")?;
        }
        let Some(segment) = self.segment(PT_DYNAMIC) else {
            return Ok(Vec::new());
        };
        let count = segment.file_size / self.encoding().size_of::<DynamicEntry>();
        let offset = self.offset_of(segment.address, segment.file_size, "dynamic section")?;
        let mut entries: Vec<DynamicEntry> =
            self.records(offset, count.min(MAX_DYNAMIC_ENTRIES), "dynamic section")?;
        match entries.iter().position(|entry| entry.tag == DT_NULL) {
            Some(end) => entries.truncate(end),
            None if count > MAX_DYNAMIC_ENTRIES => {
                bail!("its dynamic section passes the limit of {MAX_DYNAMIC_ENTRIES} entries")
            }
            None => bail!("its dynamic section does not end within {count} entries"),
        }
        Ok(entries)
    }

    /// `objcopy --only-keep-debug` keeps the headers of what it removes.
    fn is_detached_debug_data(&self) -> bool {
        self.segment(PT_DYNAMIC).is_some_and(|dynamic| {
            let is_hollow = |section: &Section| {
                (section.kind, section.address, section.flags & SHF_TLS)
                    == (SHT_NOBITS, dynamic.address, 0)
                    && section.size > 0
            };
            dynamic.file_size == 0 || self.sections.iter().any(is_hollow)
        })
    }

    pub(super) fn encoding(&self) -> Encoding {
        self.target.encoding
    }

    pub(super) fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments
            .iter()
            .filter(|segment| segment.kind == PT_LOAD)
    }

    pub(super) fn segment(&self, kind: u64) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.kind == kind)
    }

    /// The value of a dynamic entry. Like the loader, this takes the last of several.
    pub(super) fn value(&self, tag: u64) -> Option<u64> {
        self.dynamic
            .iter()
            .rfind(|entry| entry.tag == tag)
            .map(|entry| entry.value)
    }

    /// For each section, whether `wanted` accepts its name.
    pub(super) fn section_names_matching(
        &self,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<bool>> {
        const IN_FIRST_SECTION: u64 = 0xffff;
        let index = match (self.header.names_section, self.sections.first()) {
            (0, _) | (_, None) => return Ok(vec![false; self.sections.len()]),
            (IN_FIRST_SECTION, Some(first)) => first.link,
            (index, _) => index,
        };
        let table = self
            .sections
            .get(index as usize)
            .context("its table of section names is missing")?;
        let mut strings = Strings::new(self, table.offset, table.size)?.expect_many()?;
        self.sections
            .iter()
            .map(|section| Ok(wanted(&strings.get(section.name)?)))
            .collect()
    }

    /// Where in the file the loader finds the `length` bytes at `address`.
    pub(super) fn offset_of(&self, address: u64, length: u64, what: &str) -> Result<u64> {
        let within = |load: &Segment| {
            let start = address.checked_sub(load.address)?;
            (start.checked_add(length)? <= load.file_size)
                .then(|| load.offset.checked_add(start))?
        };
        self.loads()
            .filter_map(within)
            .last()
            .with_context(|| format!("its {what} lies outside the loaded segments"))
    }

    pub(super) fn check_range(&self, offset: u64, length: u64, what: &str) -> Result<()> {
        let fits = offset
            .checked_add(length)
            .is_some_and(|end| end <= self.size);
        ensure!(
            fits,
            "it is truncated: its {what} reaches past the end of the file"
        );
        Ok(())
    }

    /// The caller bounds `length`.
    pub(super) fn bytes(&self, offset: u64, length: u64, what: &str) -> Result<Vec<u8>> {
        self.check_range(offset, length, what)?;
        let mut bytes = vec![0; length as usize];
        self.source.fill(offset, &mut bytes)?;
        Ok(bytes)
    }

    pub(super) fn record<R: Record>(&self, offset: u64, what: &str) -> Result<R> {
        Ok(self
            .encoding()
            .decode(&self.bytes(offset, self.encoding().size_of::<R>(), what)?))
    }

    /// The caller bounds `count`.
    pub(super) fn records<R: Record>(&self, offset: u64, count: u64, what: &str) -> Result<Vec<R>> {
        let mut records = Vec::new();
        self.for_each_record(offset, count, what, |record| {
            records.push(record);
            Ok(())
        })?;
        Ok(records)
    }

    pub(super) fn for_each_record<R: Record>(
        &self,
        offset: u64,
        count: u64,
        what: &str,
        mut visit: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        let size = self.encoding().size_of::<R>();
        if count > 0 {
            self.check_range(offset, count.saturating_mul(size), what)?;
        }
        for first in (0..count).step_by(BATCH as usize) {
            let bytes = self.bytes(offset + first * size, BATCH.min(count - first) * size, what)?;
            bytes
                .chunks_exact(size as usize)
                .try_for_each(|record| visit(self.encoding().decode(record)))?;
        }
        Ok(())
    }
}
