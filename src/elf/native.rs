//! Questions that apply to native code of any system.

use anyhow::{Result, bail};
use object::macho::MachHeader64;
use object::read::macho::{LoadCommandVariant, MachHeader};
use object::{Endianness, Object};

use super::file::Elf;
use super::source::Source;

/// How much of a file's start `sniff` looks at.
pub const SNIFF_LENGTH: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Elf,
    MachO,
    /// Several Mach-O files in one.
    Universal,
    /// A static library.
    Archive,
}

/// The kind of native code that a file with this start holds, if any.
pub fn sniff(start: &[u8]) -> Option<Format> {
    match start {
        [0x7f, b'E', b'L', b'F', ..] => Some(Format::Elf),
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xfe, 0xed, 0xfa, 0xce | 0xcf, ..] => {
            Some(Format::MachO)
        }
        // A Java class has the same magic, and then a version of 45 or more.
        [0xca, 0xfe, 0xba, 0xbe, 0, 0, 0, 1..45, ..] => Some(Format::Universal),
        _ => start.starts_with(b"!<arch>\n").then_some(Format::Archive),
    }
}

/// The oldest macOS that a 64-bit Mach-O file says it runs on, as major and minor.
pub fn oldest_macos(source: &dyn Source) -> Result<Option<(u32, u32)>> {
    const ROOM_FOR_COMMANDS: u64 = 1 << 20;
    let mut start = vec![0; source.size()?.min(ROOM_FOR_COMMANDS) as usize];
    source.fill(0, &mut start)?;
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

/// The C names that a shared library exports, among those that `wanted` accepts.
pub fn exported_symbols(
    source: &dyn Source,
    mut wanted: impl FnMut(&str) -> bool,
) -> Result<Vec<String>> {
    let size = source.size()?;
    let mut start = vec![0; size.min(24) as usize];
    source.fill(0, &mut start)?;
    let (offset, length) = match (sniff(&start), start.get(16..24)) {
        (Some(Format::Elf), _) => return Elf::parse(source)?.exports(wanted),
        (Some(Format::MachO), _) => (0, size),
        (Some(Format::Universal), Some(&[a, b, c, d, e, f, g, h])) => (
            u32::from_be_bytes([a, b, c, d]).into(),
            u64::from(u32::from_be_bytes([e, f, g, h])).min(size),
        ),
        _ => bail!("it is not a shared library"),
    };
    let mut bytes = vec![0; usize::try_from(length)?];
    source.fill(offset, &mut bytes)?;
    let mut names = Vec::new();
    for export in object::File::parse(bytes.as_slice())?.exports()? {
        let name = export?.into_name().into_name().unwrap_or_default();
        names.extend(
            String::from_utf8_lossy(&name)
                .strip_prefix('_')
                .filter(|name| wanted(name))
                .map(String::from),
        );
    }
    Ok(names)
}
