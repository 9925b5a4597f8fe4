//! Small ELF files made from a description, for the tests: any encoding, with or without sections and spare room.

use proptest::prelude::*;

use super::records::*;

#[derive(Debug, Clone)]
pub struct Sample {
    pub encoding: Encoding,
    /// Each needed library, with how many versions come from it.
    pub needed: Vec<(String, u64)>,
    pub soname: Option<String>,
    pub search_path: Option<(u64, String)>,
    pub is_executable: bool,
    pub note_size: Option<usize>,
    pub has_sections: bool,
    pub spare_entries: usize,
    /// Which of the tables follows the program headers, the interpreter and the note.
    pub first_table: usize,
    pub page: u64,
}

pub const CODE: &[u8] = b"code that must stay where it is";
pub const EXPORT: &str = "lib";

pub fn name() -> impl Strategy<Value = String> {
    (0..40u8, 0..3usize)
        .prop_map(|(number, length)| format!("lib{}{number}.so", "long".repeat(length * length)))
}

pub fn sample() -> impl Strategy<Value = Sample> {
    let encoding = any::<(bool, bool)>().prop_map(|(is_64_bit, is_big_endian)| Encoding {
        is_64_bit,
        is_big_endian,
    });
    let needed = prop::collection::btree_map(name(), 0..3u64, 0..5).prop_map(Vec::from_iter);
    let search_path = prop::option::of((
        prop::sample::select(vec![DT_RPATH, DT_RUNPATH]),
        Just("/opt/lib".to_owned()),
    ));
    let note_size = prop::option::of((0..20usize).prop_map(|words| 16 + words * 4));
    let layout = (
        any::<bool>(),
        note_size,
        any::<bool>(),
        0..3usize,
        0..7usize,
        prop::sample::select(vec![4096, 65536]),
    );
    (
        encoding,
        needed,
        prop::option::of(name()),
        search_path,
        layout,
    )
        .prop_map(|(encoding, needed, soname, search_path, layout)| {
            let (is_executable, note_size, has_sections, spare_entries, first_table, page) = layout;
            Sample {
                encoding,
                needed,
                soname,
                search_path,
                is_executable,
                note_size,
                has_sections,
                spare_entries,
                first_table,
                page,
            }
        })
}

/// A section's content, and the dynamic entry or the segment that points at it.
struct Part {
    kind: u64,
    tag: Option<u64>,
    segment: Option<u64>,
    bytes: Vec<u8>,
}

impl Sample {
    pub fn bytes(&self) -> Vec<u8> {
        let (encoding, base) = (
            self.encoding,
            if self.is_executable { 0x40_0000 } else { 0 },
        );
        let (mut parts, mut dynamic) = self.parts();
        let segment_count = 2 + parts.iter().filter(|part| part.segment.is_some()).count() as u64;
        let segments_at = IDENT_SIZE + encoding.size_of::<Header>();
        let table_size = segment_count * encoding.size_of::<Segment>();
        let segment = |kind, offset, size, align| Segment {
            kind,
            flags: PF_R,
            offset,
            address: base + offset,
            physical: base + offset,
            file_size: size,
            memory_size: size,
            align,
        };
        let entry_count = dynamic.len()
            + parts.iter().filter(|part| part.tag.is_some()).count()
            + 1
            + self.spare_entries;
        let (mut segments, mut sections) = (
            vec![segment(PT_PHDR, segments_at, table_size, 8)],
            vec![Section::default()],
        );
        let mut end = segments_at + table_size;
        for part in &mut parts {
            if part.kind == SHT_DYNAMIC {
                part.bytes = vec![0; entry_count * encoding.size_of::<DynamicEntry>() as usize];
            }
            let (offset, size) = (end.next_multiple_of(8), part.bytes.len() as u64);
            let address = base + offset;
            sections.push(Section {
                kind: part.kind,
                flags: SHF_ALLOC,
                address,
                offset,
                size,
                align: 4,
                ..Section::default()
            });
            segments.extend(part.segment.map(|kind| segment(kind, offset, size, 4)));
            dynamic.extend(part.tag.map(|tag| DynamicEntry {
                tag,
                value: address,
            }));
            end = offset + size;
        }
        segments.push(Segment {
            memory_size: end + 5000,
            ..segment(PT_LOAD, 0, end, self.page)
        });
        dynamic.resize(entry_count, DynamicEntry::default());

        let mut file = vec![0; end as usize];
        for (part, section) in parts.iter().zip(&sections[1..]) {
            let bytes = if part.kind == SHT_DYNAMIC {
                &encoding.encode(&dynamic)
            } else {
                &part.bytes
            };
            file[section.offset as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        let mut header = Header {
            kind: if self.is_executable { ET_EXEC } else { ET_DYN },
            machine: 62,
            version: 1,
            segments_at,
            size: segments_at,
            segment_size: encoding.size_of::<Segment>(),
            segment_count,
            ..Header::default()
        };
        if self.has_sections {
            let unloaded = [
                (SHT_SYMTAB, vec![0; 48]),
                (SHT_STRTAB, b"\0a symbol's name\0".to_vec()),
                (SHT_STRTAB, vec![0]),
            ];
            for (kind, bytes) in unloaded {
                let link = if kind == SHT_SYMTAB {
                    sections.len() as u64 + 1
                } else {
                    0
                };
                sections.push(Section {
                    kind,
                    link,
                    offset: file.len() as u64,
                    size: bytes.len() as u64,
                    ..Section::default()
                });
                file.extend(bytes);
            }
            file.resize(file.len().next_multiple_of(8), 0);
            (header.sections_at, header.section_size) =
                (file.len() as u64, encoding.size_of::<Section>());
            (header.section_count, header.names_section) =
                (sections.len() as u64, sections.len() as u64 - 1);
            file.extend(encoding.encode(&sections));
        }
        let ident = [
            0x7f,
            b'E',
            b'L',
            b'F',
            1 + u8::from(encoding.is_64_bit),
            1 + u8::from(encoding.is_big_endian),
            1,
        ];
        let front = [
            &ident[..],
            &[0; 9],
            &encoding.encode(&[header]),
            &encoding.encode(&segments),
        ]
        .concat();
        file[..front.len()].copy_from_slice(&front);
        file
    }

    /// The loaded sections in order, and the dynamic entries that hold no address.
    fn parts(&self) -> (Vec<Part>, Vec<DynamicEntry>) {
        let (encoding, mut strings) = (self.encoding, b"\0/opt/lib\0".to_vec());
        // As a linker does, this lets a name share the tail of another.
        let mut string = |text: &str| {
            let bytes = [text.as_bytes(), &[0]].concat();
            memchr::memmem::find(&strings, &bytes).unwrap_or_else(|| {
                strings.extend(&bytes);
                strings.len() - bytes.len()
            }) as u64
        };
        let names = self.needed.iter().map(|(name, _)| (DT_NEEDED, name));
        let names = names.chain(self.soname.iter().map(|name| (DT_SONAME, name)));
        let names = names.chain(self.search_path.iter().map(|(tag, path)| (*tag, path)));
        let mut dynamic: Vec<_> = names
            .map(|(tag, text)| DynamicEntry {
                tag,
                value: string(text),
            })
            .collect();

        let global = Symbol {
            info: 0x12,
            ..Symbol::default()
        };
        let mut symbols = vec![
            Symbol::default(),
            Symbol {
                name: string(EXPORT),
                section: 1,
                ..global
            },
        ];
        let (mut versions, mut needs) = (vec![Half { value: 0 }, Half { value: 1 }], Vec::new());
        let versioned: Vec<_> = self.needed.iter().filter(|(_, count)| *count > 0).collect();
        for (row, (library, count)) in (1..).zip(&versioned) {
            let next = if row == versioned.len() {
                0
            } else {
                16 + 16 * count
            };
            needs.extend(encoding.encode(&[NeededFile {
                revision: 1,
                count: *count,
                name: string(library),
                first_version: 16,
                next,
            }]));
            for number in 1..=*count {
                let (index, next) = (versions.len() as u64, if number == *count { 0 } else { 16 });
                let version = NeededVersion {
                    index,
                    name: string(&format!("V_{number}")),
                    next,
                    ..NeededVersion::default()
                };
                needs.extend(encoding.encode(&[version]));
                symbols.push(Symbol {
                    name: string(&format!("{library} V_{number}")),
                    ..global
                });
                versions.push(Half { value: index });
            }
        }
        dynamic.push(DynamicEntry {
            tag: DT_STRSZ,
            value: strings.len() as u64,
        });
        let hash = [1, symbols.len() as u64].map(|value| Word { value });

        let table = |kind, tag, bytes| Part {
            kind,
            tag: Some(tag),
            segment: None,
            bytes,
        };
        let in_segment = |kind, segment, bytes| Part {
            kind,
            tag: None,
            segment,
            bytes,
        };
        let mut parts = vec![
            table(5, DT_HASH, encoding.encode(&hash)),
            table(SHT_DYNSYM, DT_SYMTAB, encoding.encode(&symbols)),
            table(SHT_STRTAB, DT_STRTAB, strings),
            table(SHT_GNU_VERSYM, DT_VERSYM, encoding.encode(&versions)),
            table(SHT_GNU_VERNEED, DT_VERNEED, needs),
            in_segment(SHT_DYNAMIC, Some(PT_DYNAMIC), Vec::new()),
            in_segment(SHT_PROGBITS, None, CODE.to_vec()),
        ];
        parts.rotate_left(self.first_table);
        parts.retain(|part| part.kind == SHT_DYNAMIC || !part.bytes.is_empty());
        let interpreter = self
            .is_executable
            .then(|| in_segment(SHT_PROGBITS, Some(PT_INTERP), b"/lib/ld.so\0".to_vec()));
        let note = self
            .note_size
            .map(|size| in_segment(SHT_NOTE, Some(PT_NOTE), vec![b'n'; size]));
        (
            interpreter.into_iter().chain(note).chain(parts).collect(),
            dynamic,
        )
    }
}
