//! ELF files: bytes to facts, and edits to bytes.
//!
//! No ELF file is held in memory whole, and nothing trusts a count or an offset that a file states.

mod dynamic;
mod fatbin;
mod file;
mod notes;
mod patch;
mod pieces;
mod records;
mod room;
#[cfg(test)]
mod sample;
mod strings;
mod strip;
mod symbols;
#[cfg(test)]
mod tests;

pub use dynamic::{Linking, VersionNeed};
pub use fatbin::{GpuCode, GpuCodeKind};
pub use file::Elf;
pub use patch::{Edits, SearchPath};
pub use pieces::{Patch, Patched};
pub use records::{ElfPlatform, Encoding};
pub use symbols::Import;
