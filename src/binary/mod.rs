//! Native binaries: bytes to facts, and edits to bytes.
//!
//! `format` tells the formats apart. `elf` reads and patches the binaries of Linux, and `macho`
//! reads those of macOS. Both read through `ReadAt`, so a binary can be a file or a wheel's member.
//! `archive` looks into static libraries, `objects` into object files, and `demangle` spells C++
//! symbols for people.

pub mod archive;
pub mod demangle;
pub mod elf;
mod format;
pub mod link_inputs;
pub mod macho;
pub mod objects;
mod read_at;

use anyhow::{Result, bail};

pub use format::{Format, SNIFF_LENGTH, sniff};
pub use read_at::ReadAt;

/// The C names that a shared library exports, among those that `wanted` accepts.
pub fn exported_symbols(
    source: &dyn ReadAt,
    wanted: impl FnMut(&str) -> bool,
) -> Result<Vec<String>> {
    let start = read_start(source, SNIFF_LENGTH as u64)?;
    match sniff(&start) {
        Some(Format::Elf) => elf::Elf::parse(source)?.exports(wanted),
        Some(Format::MachO) => macho::exports(source, wanted),
        Some(Format::Universal) => macho::universal_exports(source, wanted),
        Some(Format::Archive) | None => bail!("it is not a shared library"),
    }
}

/// The first `length` bytes of `source`, or all of it if it is shorter.
fn read_start(source: &dyn ReadAt, length: u64) -> Result<Vec<u8>> {
    let mut start = vec![0; source.size()?.min(length) as usize];
    source.fill(0, &mut start)?;
    Ok(start)
}
