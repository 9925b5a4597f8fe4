//! Reads and writes ELF's fixed-size structures in any word size and byte order.
//!
//! The `object` crate has one type for each word size. Here one type serves all, so that the code
//! which patches a file is not generic.

use object::elf;

/// The word size and byte order of an ELF file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Encoding {
    pub is_64_bit: bool,
    pub is_big_endian: bool,
}

/// How wide a field is in the file.
pub(super) enum Width {
    Byte,
    /// Two bytes.
    Half,
    /// Four bytes.
    Word,
    /// Four bytes in a 32-bit file, and eight in a 64-bit one.
    Address,
}

/// A fixed-size structure of the format. Its one list of fields serves reading and writing.
pub(super) trait ElfStruct: Default + Copy {
    /// Calls `visit` with the width in bytes and the value of each field, in file order.
    fn visit_fields(&mut self, encoding: Encoding, visit: &mut impl FnMut(usize, &mut u64));
}

impl Encoding {
    /// The size of an address in bytes.
    pub(super) fn address_size(self) -> u64 {
        self.bytes_in(Width::Address) as u64
    }

    pub(super) fn bytes_in(self, width: Width) -> usize {
        match width {
            Width::Byte => 1,
            Width::Half => 2,
            Width::Address if self.is_64_bit => 8,
            Width::Word | Width::Address => 4,
        }
    }

    /// The size of a `T` in the file.
    pub(super) fn size_of<T: ElfStruct>(self) -> u64 {
        let mut size = 0;
        T::default().visit_fields(self, &mut |width, _| size += width as u64);
        size
    }

    /// Reads all of `bytes` as one unsigned number.
    pub(super) fn number(self, bytes: &[u8]) -> u64 {
        let append = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        if self.is_big_endian {
            bytes.iter().fold(0, append)
        } else {
            bytes.iter().rev().fold(0, append)
        }
    }

    /// Reads a `T` from the start of `bytes`, which must be long enough.
    pub(super) fn decode<T: ElfStruct>(self, mut bytes: &[u8]) -> T {
        let mut decoded = T::default();
        decoded.visit_fields(self, &mut |width, value| {
            let (field, rest) = bytes.split_at(width);
            *value = self.number(field);
            bytes = rest;
        });
        decoded
    }

    /// The bytes of a table of `T`.
    pub(super) fn encode<T: ElfStruct>(self, table: &[T]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for mut entry in table.iter().copied() {
            entry.visit_fields(self, &mut |width, value| {
                if self.is_big_endian {
                    bytes.extend(&value.to_be_bytes()[8 - width..]);
                } else {
                    bytes.extend(&value.to_le_bytes()[..width]);
                }
            });
        }
        bytes
    }
}

/// The type of a structure's field: a number, or a type of `object::elf` that wraps one.
pub(super) trait FieldValue {
    /// Lets `visit` read or change the value as a plain number that is `width` bytes wide.
    fn visit(&mut self, width: usize, visit: &mut impl FnMut(usize, &mut u64));
}

macro_rules! impl_field_value {
    (numbers: $($number:ty),*; wrappers: $($wrapper:ty),* $(,)?) => {
        $(impl FieldValue for $number {
            fn visit(&mut self, width: usize, visit: &mut impl FnMut(usize, &mut u64)) {
                let mut value = *self as u64;
                visit(width, &mut value);
                *self = value as $number;
            }
        })*
        $(impl FieldValue for $wrapper {
            fn visit(&mut self, width: usize, visit: &mut impl FnMut(usize, &mut u64)) {
                self.0.visit(width, visit);
            }
        })*
    };
}

impl_field_value! {
    numbers: u8, u16, u32, u64, i64;
    wrappers:
        elf::DynamicTag, elf::FileType, elf::NoteType, elf::ProgramFlags, elf::ProgramType,
        elf::SectionFlags, elf::SectionType, elf::SymbolInfo, elf::SymbolOther, elf::SymbolSection,
        elf::VersymIndex,
}

/// An entry of a hash table.
impl ElfStruct for u32 {
    fn visit_fields(&mut self, encoding: Encoding, visit: &mut impl FnMut(usize, &mut u64)) {
        self.visit(encoding.bytes_in(Width::Word), visit);
    }
}

/// An entry of the table that gives each symbol's version.
impl ElfStruct for elf::VersymIndex {
    fn visit_fields(&mut self, encoding: Encoding, visit: &mut impl FnMut(usize, &mut u64)) {
        self.visit(encoding.bytes_in(Width::Half), visit);
    }
}
