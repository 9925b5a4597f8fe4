//! Facts about Mach-O files, read through the `object` crate. xbuild never edits one.

use anyhow::{Context, Result};
use object::macho::MachHeader64;
use object::read::macho::{LoadCommandVariant, MachHeader};
use object::{Endianness, Object};

use super::ReadAt;

/// The oldest macOS that a 64-bit Mach-O file says it runs on, as major and minor.
pub fn oldest_macos(source: &dyn ReadAt) -> Result<Option<(u32, u32)>> {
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

/// The C names that a Mach-O file exports, among those that `wanted` accepts.
pub fn exports(source: &dyn ReadAt, wanted: impl FnMut(&str) -> bool) -> Result<Vec<String>> {
    exports_at(source, 0, source.size()?, wanted)
}

/// The C names that the first file in a universal binary exports. `header` is its first 24 bytes.
pub fn universal_exports(
    source: &dyn ReadAt,
    header: &[u8],
    wanted: impl FnMut(&str) -> bool,
) -> Result<Vec<String>> {
    let field = |offset: usize| {
        let bytes = header.get(offset..).and_then(|rest| rest.first_chunk());
        let bytes = bytes.context("it is not a shared library")?;
        anyhow::Ok(u64::from(u32::from_be_bytes(*bytes)))
    };
    exports_at(source, field(16)?, field(20)?.min(source.size()?), wanted)
}

fn exports_at(
    source: &dyn ReadAt,
    offset: u64,
    length: u64,
    mut wanted: impl FnMut(&str) -> bool,
) -> Result<Vec<String>> {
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
