//! Small ELF files made from a description: in any encoding, with or without section headers and
//! spare dynamic entries, and with their tables in any order.

use object::elf::*;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use crate::binary::elf::Encoding;
use crate::binary::elf::structs::{
    DynamicEntry, FileHeader, IDENT_SIZE, ProgramHeader, SectionHeader, Symbol, Vernaux, Verneed,
};

/// The content of every sample's code section.
pub const CODE: &[u8] = b"code that must stay where it is";
/// The one symbol that every sample exports.
pub const EXPORT: &str = "lib";
/// A name that only the static symbol table holds, and that stripping therefore removes.
pub const STATIC_SYMBOL: &str = "a symbol's name";
const SEARCH_PATH: &str = "/opt/lib";

/// The description of a file.
#[derive(Debug, Clone)]
pub struct SampleElf {
    pub encoding: Encoding,
    /// Each needed library, with how many versions come from it. The file imports one symbol for
    /// each version, named `{library} {version}`.
    pub needed: Vec<(String, u64)>,
    pub soname: Option<String>,
    /// `DT_RPATH` or `DT_RUNPATH`, and its text.
    pub search_path: Option<(DynamicTag, String)>,
    pub is_executable: bool,
    pub note_size: Option<usize>,
    pub has_section_headers: bool,
    pub spare_dynamic_entries: usize,
    /// Which of the seven tables follows the program headers, the interpreter and the note.
    pub first_table: usize,
    pub page_size: u64,
}

pub fn any_library_name() -> impl Strategy<Value = String> {
    (0..40u8, 0..3usize)
        .prop_map(|(number, length)| format!("lib{}{number}.so", "long".repeat(length * length)))
}

prop_compose! {
    pub fn any_sample()(
        (is_64_bit, is_big_endian) in any::<(bool, bool)>(),
        needed in prop::collection::btree_map(any_library_name(), 0..3u64, 0..5),
        soname in option::of(any_library_name()),
        search_path_tag in option::of(select(vec![DT_RPATH, DT_RUNPATH])),
        (is_executable, has_section_headers) in any::<(bool, bool)>(),
        note_words in option::of(4..24usize),
        spare_dynamic_entries in 0..3usize,
        first_table in 0..7usize,
        page_size in select(vec![4096u64, 65536]),
    ) -> SampleElf {
        SampleElf {
            encoding: Encoding { is_64_bit, is_big_endian },
            needed: needed.into_iter().collect(),
            soname,
            search_path: search_path_tag.map(|tag| (tag, SEARCH_PATH.to_owned())),
            is_executable,
            note_size: note_words.map(|words| words * 4),
            has_section_headers,
            spare_dynamic_entries,
            first_table,
            page_size,
        }
    }
}

pub fn write_at(file: &mut [u8], offset: u64, bytes: &[u8]) {
    file[offset as usize..][..bytes.len()].copy_from_slice(bytes);
}

/// A loaded section before it has a place in the file.
struct SampleSection {
    kind: SectionType,
    referrer: Referrer,
    bytes: Vec<u8>,
}

/// What leads the loader to a section.
#[derive(Clone, Copy)]
enum Referrer {
    Nothing,
    DynamicEntry(DynamicTag),
    Segment(ProgramType),
}

/// A string table in which, as with a linker, a name may share the tail of another.
struct SharingStringTable(Vec<u8>);

impl SharingStringTable {
    fn offset_of(&mut self, text: &str) -> u64 {
        let bytes = [text.as_bytes(), &[0]].concat();
        if let Some(offset) = memchr::memmem::find(&self.0, &bytes) {
            return offset as u64;
        }
        self.0.extend(&bytes);
        (self.0.len() - bytes.len()) as u64
    }
}

/// The dynamic symbols, and the two tables that give their versions.
struct SymbolTables {
    symbols: Vec<Symbol>,
    versyms: Vec<VersymIndex>,
    verneeds: Vec<u8>,
}

/// A file's bytes so far, and the headers that are written last.
struct UnfinishedFile {
    bytes: Vec<u8>,
    segments: Vec<ProgramHeader>,
    sections: Vec<SectionHeader>,
}

impl SampleElf {
    /// A 64-bit library that needs one version from one other.
    pub fn plain() -> Self {
        Self {
            encoding: Encoding {
                is_64_bit: true,
                is_big_endian: false,
            },
            needed: vec![("libc.so.6".into(), 1)],
            soname: None,
            search_path: None,
            is_executable: false,
            note_size: None,
            has_section_headers: true,
            spare_dynamic_entries: 0,
            first_table: 0,
            page_size: 4096,
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut strings = SharingStringTable(format!("\0{SEARCH_PATH}\0").into());
        let mut dynamic = self.named_entries(&mut strings);
        let tables = self.symbol_tables(&mut strings);
        dynamic.push(DynamicEntry {
            tag: DT_STRSZ,
            value: strings.0.len() as u64,
        });
        let mut file = self.lay_out(self.loaded_sections(tables, strings), dynamic);

        let encoding = self.encoding;
        let mut header = FileHeader {
            kind: if self.is_executable { ET_EXEC } else { ET_DYN },
            machine: EM_X86_64.0,
            version: 1,
            program_headers_offset: self.file_header_size(),
            size: self.file_header_size(),
            program_header_size: encoding.size_of::<ProgramHeader>(),
            program_header_count: file.segments.len() as u64,
            ..FileHeader::default()
        };
        if self.has_section_headers {
            self.add_section_headers(&mut file, &mut header);
        }

        let class = 1 + u8::from(encoding.is_64_bit);
        let byte_order = 1 + u8::from(encoding.is_big_endian);
        let ident = [&ELFMAG[..], &[class, byte_order, 1]].concat();
        write_at(&mut file.bytes, 0, &ident);
        write_at(&mut file.bytes, IDENT_SIZE, &encoding.encode(&[header]));
        let program_headers = encoding.encode(&file.segments);
        write_at(&mut file.bytes, self.file_header_size(), &program_headers);
        file.bytes
    }

    fn file_header_size(&self) -> u64 {
        IDENT_SIZE + self.encoding.size_of::<FileHeader>()
    }

    /// The dynamic entries that name a library or a directory.
    fn named_entries(&self, strings: &mut SharingStringTable) -> Vec<DynamicEntry> {
        let needed = self.needed.iter().map(|(name, _)| (DT_NEEDED, name));
        let soname = self.soname.iter().map(|name| (DT_SONAME, name));
        let search_path = self.search_path.iter().map(|(tag, path)| (*tag, path));
        needed
            .chain(soname)
            .chain(search_path)
            .map(|(tag, text)| DynamicEntry {
                tag,
                value: strings.offset_of(text),
            })
            .collect()
    }

    fn symbol_tables(&self, strings: &mut SharingStringTable) -> SymbolTables {
        /// The size of a `Verneed`, and of a `Vernaux`.
        const STEP: u64 = 16;
        let function = |name, section| Symbol {
            name,
            info: SymbolInfo::new(STB_GLOBAL, STT_FUNC),
            section,
            ..Symbol::default()
        };
        let export = function(strings.offset_of(EXPORT), SymbolSection(1));
        let mut tables = SymbolTables {
            symbols: vec![Symbol::default(), export],
            versyms: vec![VER_NDX_LOCAL.into(), VER_NDX_GLOBAL.into()],
            verneeds: Vec::new(),
        };

        let mut libraries = self
            .needed
            .iter()
            .filter(|(_, count)| *count > 0)
            .peekable();
        while let Some(&(ref library, version_count)) = libraries.next() {
            let verneed = Verneed {
                revision: VER_NEED_CURRENT,
                version_count,
                name: strings.offset_of(library),
                first_version: STEP,
                next: libraries.peek().map_or(0, |_| STEP * (1 + version_count)),
            };
            tables.verneeds.extend(self.encoding.encode(&[verneed]));
            for number in 1..=version_count {
                let vernaux = Vernaux {
                    index: VersymIndex(tables.versyms.len() as u16),
                    name: strings.offset_of(&format!("V_{number}")),
                    next: if number == version_count { 0 } else { STEP },
                    ..Vernaux::default()
                };
                let name = strings.offset_of(&format!("{library} V_{number}"));
                tables.verneeds.extend(self.encoding.encode(&[vernaux]));
                tables.symbols.push(function(name, SHN_UNDEF));
                tables.versyms.push(vernaux.index);
            }
        }
        tables
    }

    /// The loaded sections in file order. The dynamic section has no bytes yet.
    fn loaded_sections(
        &self,
        tables: SymbolTables,
        strings: SharingStringTable,
    ) -> Vec<SampleSection> {
        let section = |kind, referrer, bytes| SampleSection {
            kind,
            referrer,
            bytes,
        };
        let table = |kind, tag, bytes| section(kind, Referrer::DynamicEntry(tag), bytes);

        let mut sections = Vec::new();
        if self.is_executable {
            let path = b"/lib/ld.so\0".to_vec();
            sections.push(section(SHT_PROGBITS, Referrer::Segment(PT_INTERP), path));
        }
        if let Some(size) = self.note_size {
            let note = vec![b'n'; size];
            sections.push(section(SHT_NOTE, Referrer::Segment(PT_NOTE), note));
        }

        let encoding = self.encoding;
        let hash_header = [1, tables.symbols.len() as u32];
        let mut others = vec![
            table(SHT_HASH, DT_HASH, encoding.encode(&hash_header)),
            table(SHT_DYNSYM, DT_SYMTAB, encoding.encode(&tables.symbols)),
            table(SHT_STRTAB, DT_STRTAB, strings.0),
            table(SHT_GNU_VERSYM, DT_VERSYM, encoding.encode(&tables.versyms)),
            table(SHT_GNU_VERNEED, DT_VERNEED, tables.verneeds),
            section(SHT_DYNAMIC, Referrer::Segment(PT_DYNAMIC), Vec::new()),
            section(SHT_PROGBITS, Referrer::Nothing, CODE.to_vec()),
        ];
        others.rotate_left(self.first_table);
        others.retain(|section| section.kind == SHT_DYNAMIC || !section.bytes.is_empty());
        sections.extend(others);
        sections
    }

    /// Places `sections` in one loaded segment, after space for the headers. `dynamic` holds the
    /// dynamic entries that are not addresses.
    fn lay_out(
        &self,
        sections: Vec<SampleSection>,
        mut dynamic: Vec<DynamicEntry>,
    ) -> UnfinishedFile {
        // Besides what the sections call for, there are `PT_PHDR`, `PT_LOAD` and `DT_NULL`.
        let mut segment_count = 2;
        let mut entry_count = dynamic.len() + 1 + self.spare_dynamic_entries;
        for section in &sections {
            match section.referrer {
                Referrer::Nothing => {}
                Referrer::DynamicEntry(_) => entry_count += 1,
                Referrer::Segment(_) => segment_count += 1,
            }
        }
        let table_size = segment_count * self.encoding.size_of::<ProgramHeader>();
        let mut file = UnfinishedFile {
            bytes: vec![0; (self.file_header_size() + table_size) as usize],
            segments: vec![self.segment(PT_PHDR, self.file_header_size(), table_size, 8)],
            sections: vec![SectionHeader::default()],
        };

        let mut dynamic_offset = 0;
        for mut section in sections {
            file.bytes.resize(file.bytes.len().next_multiple_of(8), 0);
            if section.kind == SHT_DYNAMIC {
                dynamic_offset = file.bytes.len() as u64;
                let empty_entries = vec![DynamicEntry::default(); entry_count];
                section.bytes = self.encoding.encode(&empty_entries);
            }
            self.append_section(section, &mut file, &mut dynamic);
        }
        let dynamic = self.encoding.encode(&dynamic);
        write_at(&mut file.bytes, dynamic_offset, &dynamic);

        let mut load = self.segment(PT_LOAD, 0, file.bytes.len() as u64, self.page_size);
        // As with a `.bss`, the segment is longer in memory than in the file.
        load.memory_size += 5000;
        file.segments.push(load);
        file
    }

    /// Appends a loaded section to `file`, along with its header and what refers to it.
    fn append_section(
        &self,
        section: SampleSection,
        file: &mut UnfinishedFile,
        dynamic: &mut Vec<DynamicEntry>,
    ) {
        let offset = file.bytes.len() as u64;
        let size = section.bytes.len() as u64;
        let address = self.address_of(offset);
        file.bytes.extend(section.bytes);
        file.sections.push(SectionHeader {
            kind: section.kind,
            flags: SHF_ALLOC,
            address,
            offset,
            size,
            align: 4,
            ..SectionHeader::default()
        });
        match section.referrer {
            Referrer::Nothing => {}
            Referrer::DynamicEntry(tag) => dynamic.push(DynamicEntry {
                tag,
                value: address,
            }),
            Referrer::Segment(kind) => file.segments.push(self.segment(kind, offset, size, 4)),
        }
    }

    /// Appends a static symbol table, its strings, the section names and the section headers.
    fn add_section_headers(&self, file: &mut UnfinishedFile, header: &mut FileHeader) {
        let symbol_names_index = file.sections.len() as u64 + 1;
        for (kind, link, bytes) in [
            (SHT_SYMTAB, symbol_names_index, vec![0; 48]),
            (SHT_STRTAB, 0, format!("\0{STATIC_SYMBOL}\0").into()),
            (SHT_STRTAB, 0, vec![0]),
        ] {
            file.sections.push(SectionHeader {
                kind,
                link,
                offset: file.bytes.len() as u64,
                size: bytes.len() as u64,
                ..SectionHeader::default()
            });
            file.bytes.extend(bytes);
        }

        file.bytes.resize(file.bytes.len().next_multiple_of(8), 0);
        header.section_headers_offset = file.bytes.len() as u64;
        header.section_header_size = self.encoding.size_of::<SectionHeader>();
        header.section_header_count = file.sections.len() as u64;
        header.section_names_index = header.section_header_count - 1;
        file.bytes.extend(self.encoding.encode(&file.sections));
    }

    fn address_of(&self, offset: u64) -> u64 {
        let base = if self.is_executable { 0x40_0000 } else { 0 };
        base + offset
    }

    fn segment(&self, kind: ProgramType, offset: u64, size: u64, align: u64) -> ProgramHeader {
        ProgramHeader {
            kind,
            flags: PF_R,
            offset,
            address: self.address_of(offset),
            physical_address: self.address_of(offset),
            file_size: size,
            memory_size: size,
            align,
        }
    }
}
