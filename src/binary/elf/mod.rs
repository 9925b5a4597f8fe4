//! ELF files: bytes to facts, and edits to bytes.
//!
//! `Elf::parse` (in `file`) reads the headers, which `structs` declares and `encoding` decodes.
//! The other files add methods to `Elf`. `linking`, `symbols`, `definitions`, `relocations`,
//! `isa_level` and `fatbin` each read one kind of fact. `patch` and `strip` change nothing on disk:
//! they return a `Patch` (in `patched`), through which the edited file is read from the original.
//!
//! No ELF file is held in memory whole, and nothing trusts a count or an offset that a file states.
//! An error's text speaks of the file as "it", since the caller adds the file's name.

mod build_id;
mod definitions;
mod edits;
mod encoding;
mod fatbin;
mod fatbin_payloads;
mod file;
mod isa_level;
mod linking;
mod patch;
mod patched;
mod platform;
mod relocations;
mod string_table;
mod strip;
mod structs;
mod symbols;
#[cfg(test)]
mod tests;
mod visibility;

pub use edits::{Edits, SearchPath};
pub use encoding::Encoding;
pub use fatbin::{GpuCode, GpuCodeKind};
pub use file::Elf;
pub use linking::{Linking, VersionNeed};
pub use patched::{Patch, Patched};
pub use platform::ElfPlatform;
pub(crate) use relocations::Binding;
pub use symbols::Import;
pub(crate) use visibility::SymbolKind;
