//! The fixed-size records of the format. Each lists its fields once, for both reading and writing.

use std::ops::Range;

pub const ET_EXEC: u64 = 2;
pub const ET_DYN: u64 = 3;

pub const PT_NULL: u64 = 0;
pub const PT_LOAD: u64 = 1;
pub const PT_DYNAMIC: u64 = 2;
pub const PT_INTERP: u64 = 3;
pub const PT_NOTE: u64 = 4;
pub const PT_PHDR: u64 = 6;
pub const PT_GNU_PROPERTY: u64 = 0x6474_e553;
pub const PF_W: u64 = 2;
pub const PF_R: u64 = 4;

pub const SHT_PROGBITS: u64 = 1;
pub const SHT_SYMTAB: u64 = 2;
pub const SHT_STRTAB: u64 = 3;
pub const SHT_DYNAMIC: u64 = 6;
pub const SHT_NOTE: u64 = 7;
pub const SHT_NOBITS: u64 = 8;
pub const SHT_DYNSYM: u64 = 11;
pub const SHT_GNU_VERNEED: u64 = 0x6fff_fffe;
pub const SHT_GNU_VERSYM: u64 = 0x6fff_ffff;
pub const SHF_ALLOC: u64 = 2;
pub const SHF_TLS: u64 = 0x400;

pub const DT_NULL: u64 = 0;
pub const DT_NEEDED: u64 = 1;
pub const DT_HASH: u64 = 4;
pub const DT_STRTAB: u64 = 5;
pub const DT_SYMTAB: u64 = 6;
pub const DT_STRSZ: u64 = 10;
pub const DT_SONAME: u64 = 14;
pub const DT_RPATH: u64 = 15;
pub const DT_RUNPATH: u64 = 29;
pub const DT_RELR: u64 = 36;
pub const DT_GNU_HASH: u64 = 0x6fff_fef5;
pub const DT_VERSYM: u64 = 0x6fff_fff0;
pub const DT_FLAGS_1: u64 = 0x6fff_fffb;
pub const DT_VERDEF: u64 = 0x6fff_fffc;
pub const DT_VERNEED: u64 = 0x6fff_fffe;
pub const DT_VERNEEDNUM: u64 = 0x6fff_ffff;
pub const DF_1_NODEFLIB: u64 = 0x800;

/// Word size and byte order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Encoding {
    pub is_64_bit: bool,
    pub is_big_endian: bool,
}

/// What a file was compiled for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ElfPlatform {
    pub encoding: Encoding,
    pub machine: u16,
    pub os_abi: u8,
    pub flags: u32,
}

impl ElfPlatform {
    /// The architecture as platform tags spell it, if wheels have a tag for it.
    pub fn architecture(&self) -> Option<&'static str> {
        const ARM_EABI_5_HARD_FLOAT: u32 = 0x0500_0400;
        // System V and GNU. Other systems' libraries are sometimes shipped as data.
        if !matches!(self.os_abi, 0 | 3) {
            return None;
        }
        Some(
            match (
                self.machine,
                self.encoding.is_64_bit,
                self.encoding.is_big_endian,
            ) {
                (3, false, false) => "i686",
                (21, true, true) => "ppc64",
                (21, true, false) => "ppc64le",
                (22, true, true) => "s390x",
                (40, false, false) if self.flags & 0xff00_0400 == ARM_EABI_5_HARD_FLOAT => "armv7l",
                (62, true, false) => "x86_64",
                (183, true, false) => "aarch64",
                (243, true, false) => "riscv64",
                (258, true, false) => "loongarch64",
                _ => return None,
            },
        )
    }
}

pub trait Record: Default + Copy {
    /// Visits each field in file order, with its width in bytes.
    fn fields(&mut self, word: usize, visit: &mut impl FnMut(usize, &mut u64));
}

impl Encoding {
    pub(super) fn word(self) -> usize {
        if self.is_64_bit { 8 } else { 4 }
    }

    pub(super) fn size_of<R: Record>(self) -> u64 {
        let mut size = 0;
        R::default().fields(self.word(), &mut |width, _| size += width as u64);
        size
    }

    pub(super) fn number(self, bytes: &[u8]) -> u64 {
        let append = |sum: u64, byte: &u8| sum << 8 | u64::from(*byte);
        if self.is_big_endian {
            bytes.iter().fold(0, append)
        } else {
            bytes.iter().rev().fold(0, append)
        }
    }

    /// `bytes` must hold a whole record.
    pub(super) fn decode<R: Record>(self, mut bytes: &[u8]) -> R {
        let mut record = R::default();
        record.fields(self.word(), &mut |width, value| {
            let (field, rest) = bytes.split_at(width);
            (*value, bytes) = (self.number(field), rest);
        });
        record
    }

    pub(super) fn encode<R: Record>(self, records: &[R]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for mut record in records.iter().copied() {
            record.fields(self.word(), &mut |width, value| match self.is_big_endian {
                true => bytes.extend(&value.to_be_bytes()[8 - width..]),
                false => bytes.extend(&value.to_le_bytes()[..width]),
            });
        }
        bytes
    }
}

/// Declares a record from its fields' widths, where 0 stands for a word. `wide` gives the order in
/// 64-bit files where that differs.
macro_rules! record {
    ($(#[$doc:meta])* $name:ident { $($field:ident: $width:literal),* } $(wide { $($wide:ident: $wide_width:literal),* })?) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
        pub struct $name { $(pub $field: u64),* }

        impl Record for $name {
            fn fields(&mut self, word: usize, visit: &mut impl FnMut(usize, &mut u64)) {
                $(if word == 8 {
                    $(visit($wide_width, &mut self.$wide);)*
                    return;
                })?
                $(visit(if $width == 0 { word } else { $width }, &mut self.$field);)*
            }
        }
    };
}

/// The bytes before `Header`, which read the same in every encoding.
pub const IDENT_SIZE: u64 = 16;

record!(Header {
    kind: 2,
    machine: 2,
    version: 4,
    entry: 0,
    segments_at: 0,
    sections_at: 0,
    flags: 4,
    size: 2,
    segment_size: 2,
    segment_count: 2,
    section_size: 2,
    section_count: 2,
    names_section: 2
});
record!(
    Segment { kind: 4, offset: 4, address: 4, physical: 4, file_size: 4, memory_size: 4, flags: 4, align: 4 }
    wide { kind: 4, flags: 4, offset: 8, address: 8, physical: 8, file_size: 8, memory_size: 8, align: 8 }
);
record!(Section {
    name: 4,
    kind: 4,
    flags: 0,
    address: 0,
    offset: 0,
    size: 0,
    link: 4,
    info: 4,
    align: 0,
    entry_size: 0
});
record!(DynamicEntry { tag: 0, value: 0 });
record!(
    Symbol { name: 4, value: 4, size: 4, info: 1, other: 1, section: 2 }
    wide { name: 4, info: 1, other: 1, section: 2, value: 8, size: 8 }
);
record!(
    /// `Elf_Verneed`: a library that versions are needed from.
    NeededFile { revision: 2, count: 2, name: 4, first_version: 4, next: 4 }
);
record!(
    /// `Elf_Vernaux`: one version needed from a library.
    NeededVersion { hash: 4, flags: 2, index: 2, name: 4, next: 4 }
);
record!(Note {
    name_size: 4,
    content_size: 4,
    kind: 4
});
record!(Half { value: 2 });
record!(Word { value: 4 });

impl Segment {
    pub fn in_file(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.file_size)
    }
}

impl Section {
    pub fn in_file(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(if self.kind == SHT_NOBITS {
            0
        } else {
            self.size
        })
    }
}

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

pub fn encloses(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}
