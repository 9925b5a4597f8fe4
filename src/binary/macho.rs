//! Facts about Mach-O files, read through the `object` crate. xbuild never edits one.

use anyhow::{Context, Result};
use object::macho::{CPU_TYPE_ARM64, CPU_TYPE_X86_64, CpuType, MachHeader64};
use object::read::macho::{LoadCommandVariant, MachHeader};
use object::{Endianness, Object};

use super::{ReadAt, read_start};

/// How much of a file's start is searched for load commands.
const MAX_LOAD_COMMAND_BYTES: u64 = 1 << 20;
/// Where a universal binary's header gives the offset and the size of its first slice.
const FIRST_SLICE_OFFSET_AT: usize = 16;
const FIRST_SLICE_SIZE_AT: usize = 20;

/// The processor of a 64-bit Mach-O file that begins with `start`, as Apple names it.
pub fn architecture(start: &[u8]) -> Option<&'static str> {
    let cpu_type = u32::from_le_bytes(*start.get(4..)?.first_chunk()?);
    match CpuType(cpu_type) {
        CPU_TYPE_X86_64 => Some("x86_64"),
        CPU_TYPE_ARM64 => Some("arm64"),
        _ => None,
    }
}

/// The oldest macOS that a 64-bit Mach-O file says it runs on, as major and minor.
pub fn oldest_macos(source: &dyn ReadAt) -> Result<Option<(u32, u32)>> {
    let start = read_start(source, MAX_LOAD_COMMAND_BYTES)?;
    let Ok(header) = MachHeader64::<Endianness>::parse(start.as_slice(), 0) else {
        return Ok(None);
    };

    let endian = header.endian()?;
    let mut commands = header.load_commands(endian, start.as_slice(), 0)?;
    while let Some(command) = commands.next()? {
        let version = match command.variant()? {
            LoadCommandVariant::BuildVersion(build, _) => build.minos.get(endian).0,
            LoadCommandVariant::VersionMin(oldest) => oldest.version.get(endian).0,
            _ => continue,
        };
        return Ok(Some((version >> 16, version >> 8 & 0xff)));
    }
    Ok(None)
}

/// The C names that a Mach-O file exports, among those that `wanted` accepts.
pub(super) fn exports(
    source: &dyn ReadAt,
    wanted: impl FnMut(&str) -> bool,
) -> Result<Vec<String>> {
    slice_exports(source, 0, source.size()?, wanted)
}

/// The C names that the first slice of a universal binary exports, among those that `wanted`
/// accepts.
pub(super) fn universal_exports(
    source: &dyn ReadAt,
    wanted: impl FnMut(&str) -> bool,
) -> Result<Vec<String>> {
    let header = read_start(source, FIRST_SLICE_SIZE_AT as u64 + 4)?;
    let offset = universal_header_field(&header, FIRST_SLICE_OFFSET_AT)?;
    let size = universal_header_field(&header, FIRST_SLICE_SIZE_AT)?;
    slice_exports(source, offset, size.min(source.size()?), wanted)
}

fn universal_header_field(header: &[u8], offset: usize) -> Result<u64> {
    let bytes = header.get(offset..).and_then(|rest| rest.first_chunk());
    let bytes = bytes.context("it is not a shared library")?;
    Ok(u32::from_be_bytes(*bytes).into())
}

/// The exports of the Mach-O file that takes up `size` bytes of `source`, from `offset` on.
fn slice_exports(
    source: &dyn ReadAt,
    offset: u64,
    size: u64,
    mut wanted: impl FnMut(&str) -> bool,
) -> Result<Vec<String>> {
    let mut bytes = vec![0; usize::try_from(size)?];
    source.fill(offset, &mut bytes)?;

    let mut names = Vec::new();
    for export in object::File::parse(bytes.as_slice())?.exports()? {
        let symbol = export?.into_name().into_name().unwrap_or_default();
        // The symbol of a C name begins with an underscore.
        if let Some(name) = String::from_utf8_lossy(&symbol).strip_prefix('_')
            && wanted(name)
        {
            names.push(name.to_owned());
        }
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use crate::binary::exported_symbols;

    #[test]
    fn a_mach_o_library_lists_its_exports_by_their_c_names() {
        let dir = tempfile::tempdir().unwrap();
        let assembly = ".globl _PyInit_a, _other\n_PyInit_a: ret\n_other: ret\n_local: ret\n";
        std::fs::write(dir.path().join("a.s"), assembly).unwrap();
        for line in [
            "llvm-mc -triple arm64-apple-macos11 -filetype obj a.s -o a.o",
            "lld -flavor darwin -arch arm64 -platform_version macos 11 11 -dylib a.o -o a.so",
        ] {
            let words: Vec<_> = line.split(' ').collect();
            let mut command = Command::new(words[0]);
            command.args(&words[1..]).current_dir(&dir);
            assert!(command.status().unwrap().success());
        }

        let library = std::fs::read(dir.path().join("a.so")).unwrap();
        let exports = exported_symbols(&library, |name| name != "other").unwrap();
        assert_eq!(exports, ["PyInit_a"]);
    }
}
