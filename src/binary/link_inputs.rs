//! Objects, archives and shared libraries as a linker sees them, on 64-bit little-endian Linux.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};
use object::elf::{
    SHF_EXECINSTR, SHN_UNDEF, STB_GLOBAL, STB_GNU_UNIQUE, STB_LOCAL, STB_WEAK, Sym64, SymbolInfo,
    VERSYM_HIDDEN, VersymIndex,
};
use object::read::archive::ArchiveFile;
use object::read::elf::{ElfFile64, FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, ReadCache, ReadRef, U16, U64};

/// Whether the object at `path`, or one in that archive, has a note that asks for an executable
/// stack. What cannot be read as either does not ask, and is left to the linker.
pub fn asks_for_executable_stack(path: &Path) -> bool {
    let Ok(file) = std::fs::File::open(path) else {
        return false;
    };
    let data = ReadCache::new(file);
    let Ok(archive) = ArchiveFile::parse(&data) else {
        return has_executable_stack_note(&data).unwrap_or(false);
    };
    archive.members().map_while(Result::ok).any(|member| {
        let (offset, size) = member.file_range();
        has_executable_stack_note(data.range(offset, size)).unwrap_or(false)
    })
}

fn has_executable_stack_note<'d>(data: impl ReadRef<'d>) -> Option<bool> {
    let header = object::elf::FileHeader64::<LE>::parse(data).ok()?;
    let sections = header.sections(LE, data).ok()?;
    let (_, note) = sections.section_by_name(LE, b".note.GNU-stack")?;
    Some(note.sh_flags(LE).contains(SHF_EXECINSTR))
}

/// The names in the index of an archive, which are those that its objects define.
pub fn archive_symbols(archive: &[u8]) -> Result<HashSet<String>> {
    let index = ArchiveFile::parse(archive)?.symbols()?;
    let names = index.context("it has no index")?;
    names
        .map(|symbol| Ok(String::from_utf8_lossy(symbol?.name()).into_owned()))
        .collect()
}

/// Edits a shared library so that a linker binds only to the symbols that `is_offered` accepts,
/// given the name and the default version. Returns their names.
///
/// The others are marked as a library marks the old versions of a symbol.
pub fn offer_only(
    library: &mut [u8],
    is_offered: impl Fn(&str, &str) -> bool,
) -> Result<HashSet<String>> {
    let original = library.to_vec();
    let elf = ElfFile64::<LE>::parse(&*original)?;
    let sections = elf.elf_section_table();
    let versions = sections.versions(LE, &*original)?;
    let (versions, (versyms, _)) = versions
        .zip(sections.gnu_versym(LE, &*original)?)
        .context("its symbols have no versions")?;
    let symbols = elf.elf_dynamic_symbol_table();

    let mut offered = HashSet::new();
    for (symbol, versym) in symbols.iter().zip(versyms) {
        let index: VersymIndex = versym.0.get(LE);
        if symbol.is_undefined(LE) || index.is_hidden() {
            continue;
        }
        let Some(version) = versions.version(index.index())? else {
            continue;
        };
        let name = str::from_utf8(symbols.symbol_name(LE, symbol)?)?;
        if is_offered(name, str::from_utf8(version.name())?) {
            offered.insert(name.to_owned());
        } else {
            let hidden = U16::new(LE, index.with(VERSYM_HIDDEN));
            overwrite(library, offset_in(&original, versym), &hidden);
        }
    }
    Ok(offered)
}

/// Edits the objects of an archive so that they import each of `names`, in place of defining it.
/// The archive's index is out of date afterwards.
///
/// Symbols that the loader would make unique in the process become weak, so that the code that
/// remains shares no data with another build of the same library.
pub fn import_instead(archive: &mut [u8], names: &HashSet<String>) -> Result<()> {
    let original = archive.to_vec();
    for member in ArchiveFile::parse(&*original)?.members() {
        let elf = ElfFile64::<LE>::parse(member?.data(&*original)?)?;
        let symbols = elf.elf_symbol_table();
        for symbol in symbols.iter() {
            if symbol.is_undefined(LE) || symbol.st_bind() == STB_LOCAL {
                continue;
            }
            let mut edited: Sym64<LE> = *symbol;
            if names.contains(str::from_utf8(symbols.symbol_name(LE, symbol)?)?) {
                edited.st_info = SymbolInfo::new(STB_GLOBAL, symbol.st_type());
                edited.st_shndx = U16::new(LE, SHN_UNDEF);
                edited.st_value = U64::new(LE, 0);
                edited.st_size = U64::new(LE, 0);
            } else if symbol.st_bind() == STB_GNU_UNIQUE {
                edited.st_info = SymbolInfo::new(STB_WEAK, symbol.st_type());
            }
            overwrite(archive, offset_in(&original, symbol), &edited);
        }
    }
    Ok(())
}

/// Where in `bytes` a structure lies that was parsed from them.
fn offset_in<T>(bytes: &[u8], structure: &T) -> usize {
    std::ptr::from_ref(structure).addr() - bytes.as_ptr().addr()
}

fn overwrite<T: object::Pod>(bytes: &mut [u8], offset: usize, value: &T) {
    bytes[offset..][..size_of::<T>()].copy_from_slice(object::bytes_of(value));
}
