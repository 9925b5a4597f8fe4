//! The fixed-size structures of the format.
//!
//! Offsets, addresses, sizes and counts are all `u64`, whatever their width in the file.

use std::ops::Range;

use object::elf::{
    DynamicTag, FileType, NoteType, PT_LOAD, ProgramFlags, ProgramType, SHF_ALLOC, SHT_NOBITS,
    SectionFlags, SectionType, SymbolInfo, SymbolOther, SymbolSection, VersymIndex,
};

use super::encoding::{ElfStruct, Encoding, FieldValue, Width};

/// The size of `e_ident`, the bytes before `FileHeader`, which read the same in every encoding.
pub(super) const IDENT_SIZE: u64 = 16;

/// Declares a structure from its fields in file order, each as `name: Type = Width`.
/// `order_in_64_bit` lists the fields again where 64-bit files order them differently.
macro_rules! elf_struct {
    (
        $(#[$doc:meta])*
        struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty = $width:ident,)* }
        $(order_in_64_bit { $($reordered:ident),* })?
    ) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
        pub(super) struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl ElfStruct for $name {
            fn visit_fields(
                &mut self,
                encoding: Encoding,
                visit: &mut impl FnMut(usize, &mut u64),
            ) {
                // Each field's width, in a variable of the field's name.
                $(let $field = encoding.bytes_in(Width::$width);)*
                $(if encoding.is_64_bit {
                    $(self.$reordered.visit($reordered, visit);)*
                    return;
                })?
                $(self.$field.visit($field, visit);)*
            }
        }
    };
}

elf_struct! {
    /// `Elf_Ehdr`, after its `e_ident`.
    struct FileHeader {
        kind: FileType = Half,
        machine: u16 = Half,
        version: u64 = Word,
        entry_point: u64 = Address,
        program_headers_offset: u64 = Address,
        section_headers_offset: u64 = Address,
        flags: u32 = Word,
        /// The size of this header, with `e_ident`.
        size: u64 = Half,
        program_header_size: u64 = Half,
        program_header_count: u64 = Half,
        section_header_size: u64 = Half,
        section_header_count: u64 = Half,
        /// The index of the section that holds the names of sections.
        section_names_index: u64 = Half,
    }
}

elf_struct! {
    /// `Elf_Phdr`: describes a segment, which is how the loader sees the file.
    struct ProgramHeader {
        kind: ProgramType = Word,
        offset: u64 = Address,
        address: u64 = Address,
        physical_address: u64 = Address,
        file_size: u64 = Address,
        memory_size: u64 = Address,
        flags: ProgramFlags = Word,
        align: u64 = Address,
    }
    order_in_64_bit {
        kind, flags, offset, address, physical_address, file_size, memory_size, align
    }
}

elf_struct! {
    /// `Elf_Shdr`: describes a section, which is how linkers and `strip` see the file.
    struct SectionHeader {
        /// An offset into the table of section names.
        name: u64 = Word,
        kind: SectionType = Word,
        flags: SectionFlags = Address,
        address: u64 = Address,
        offset: u64 = Address,
        size: u64 = Address,
        /// The index of a related section, such as the string table of a symbol table.
        link: u64 = Word,
        info: u64 = Word,
        align: u64 = Address,
        entry_size: u64 = Address,
    }
}

elf_struct! {
    /// `Elf_Dyn`: an entry of the dynamic section. The default value ends the section.
    struct DynamicEntry {
        tag: DynamicTag = Address,
        value: u64 = Address,
    }
}

elf_struct! {
    /// `Elf_Sym`: an entry of a symbol table.
    struct Symbol {
        /// An offset into the string table.
        name: u64 = Word,
        value: u64 = Address,
        size: u64 = Address,
        info: SymbolInfo = Byte,
        other: SymbolOther = Byte,
        section: SymbolSection = Half,
    }
    order_in_64_bit { name, info, other, section, value, size }
}

elf_struct! {
    /// `Elf_Verneed`: a library that symbol versions are needed from.
    struct Verneed {
        revision: u16 = Half,
        version_count: u64 = Half,
        /// The library's name, as an offset into the string table.
        name: u64 = Word,
        /// The distance from this structure to its first `Vernaux`.
        first_version: u64 = Word,
        /// The distance to the next `Verneed`, or 0 in the last.
        next: u64 = Word,
    }
}

elf_struct! {
    /// `Elf_Vernaux`: one symbol version that is needed from a library.
    struct Vernaux {
        hash: u64 = Word,
        flags: u64 = Half,
        /// The number by which symbols refer to this version.
        index: VersymIndex = Half,
        /// The version's name, as an offset into the string table.
        name: u64 = Word,
        /// The distance to the library's next `Vernaux`, or 0 in the last.
        next: u64 = Word,
    }
}

elf_struct! {
    /// `Elf_Verdef`: a symbol version that the file defines.
    struct Verdef {
        revision: u16 = Half,
        flags: u64 = Half,
        /// The number by which symbols refer to this version.
        index: u16 = Half,
        name_count: u64 = Half,
        hash: u64 = Word,
        /// The distance from this structure to its first `Elf_Verdaux`, which starts with the
        /// offset of the version's name in the string table.
        first_name: u64 = Word,
        /// The distance to the next `Verdef`, or 0 in the last.
        next: u64 = Word,
    }
}

elf_struct! {
    /// `Elf_Rel`: a place that the loader fills in.
    struct Relocation {
        address: u64 = Address,
        /// The symbol's index, above the relocation's type.
        info: u64 = Address,
    }
}

elf_struct! {
    /// `Elf_Rela`
    struct RelocationWithAddend {
        address: u64 = Address,
        info: u64 = Address,
        addend: u64 = Address,
    }
}

elf_struct! {
    /// `Elf_Nhdr`: the start of a note, which the note's name and content follow.
    struct NoteHeader {
        name_size: u64 = Word,
        content_size: u64 = Word,
        kind: NoteType = Word,
    }
}

impl ProgramHeader {
    /// Whether the loader maps this segment into memory.
    pub fn is_load(&self) -> bool {
        self.kind == PT_LOAD
    }

    /// The bytes of the file that the segment takes up.
    pub fn file_range(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.file_size)
    }
}

impl SectionHeader {
    /// Whether the section is in memory at run time.
    pub fn is_allocated(&self) -> bool {
        self.flags.contains(SHF_ALLOC)
    }

    /// The bytes of the file that the section takes up: none for one like `.bss`.
    pub fn file_range(&self) -> Range<u64> {
        let size = if self.kind == SHT_NOBITS {
            0
        } else {
            self.size
        };
        self.offset..self.offset.saturating_add(size)
    }
}

/// Whether two ranges share a byte.
pub(super) fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

pub(super) fn encloses(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}
