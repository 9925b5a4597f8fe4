//! xbuild turns a Python project with native parts into a wheel.
//!
//! The library's interface is [`cli::main`], [`spec`] and [`elf`], and those keep working from one
//! release to the next. Every other module is internal. `docs/architecture.md` says what each does,
//! and which may import which.

pub mod cli;
pub mod spec;

mod binary;
mod cc;
mod check;
mod cmake;
mod detect;
mod exec;
mod fetch;
mod init;
mod loader;
mod manifest;
mod own_backend;
mod package;
mod phases;
mod pipeline;
mod plan;
mod recording;
mod repair;
mod run_path;
mod sys;
mod target;
mod ui;

/// Reads and patches ELF files, and answers the few questions that xbuild has of Mach-O files.
pub mod elf {
    pub use crate::binary::elf::{
        Edits, Elf, ElfPlatform as Target, Encoding, GpuCode, GpuCodeKind, Import, Linking, Patch,
        Patched, SearchPath, VersionNeed,
    };
    pub use crate::binary::macho::oldest_macos;
    pub use crate::binary::{Format, ReadAt as Source, SNIFF_LENGTH, exported_symbols, sniff};
}
