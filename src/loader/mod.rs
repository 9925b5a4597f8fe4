//! A model of the dynamic loader: which file would it open for a needed name? Nothing is run.
//!
//! `binary` reads the facts of ELF files from a `blob` of bytes, `layout` says where a wheel's
//! members lie once installed, and `search` looks among those and in this machine's `system_dirs`.
//! `policy` says which libraries every system of a tag has, and `outside` which ones come with a
//! driver or a framework. `check` and `repair` both build on this module.

mod binary;
mod blob;
mod layout;
pub mod outside;
pub mod policy;
mod search;
mod system_dirs;

pub use binary::{Binary, ElfMembers, MemberBinary, read_binaries};
pub use blob::Blob;
pub use layout::InstallLayout;
pub use search::{ExternalLibrary, LibraryHit, LibrarySearch, RunPathDirs, SearchDirs};
pub use system_dirs::{is_foreign, machine_libc};

/// The last part of a member's path or of a needed name.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
