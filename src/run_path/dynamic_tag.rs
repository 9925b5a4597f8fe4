//! RPATH or RUNPATH, for an ELF file that is patched.
//!
//! An RPATH comes before `LD_LIBRARY_PATH`, and is inherited by the libraries that the file loads.
//! A RUNPATH is neither. A file keeps the kind that it has, unless it needs an RPATH.

use crate::binary::elf::{Linking, SearchPath};

/// Why a file is patched.
#[derive(Debug, Clone, Copy)]
pub enum Patching {
    /// To note where the libraries are that CMake linked it with.
    Staging,
    /// To make an unrepaired wheel work on this machine.
    Relocating,
    /// To make a wheel portable.
    Repairing {
        /// One of the file's needed names changes.
        renames_libraries: bool,
        /// The file takes NVRTC from NVIDIA's wheel, rather than from a copy.
        uses_nvrtc_wheel: bool,
    },
}

/// NVRTC 13 has no run path of its own, and finds its builtins only through an inherited RPATH.
pub fn is_nvrtc(library: &str) -> bool {
    library.starts_with("libnvrtc.")
}

/// The edit that gives a file exactly these entries. `None` if it is right already.
pub fn edit(linking: &Linking, entries: Vec<String>, patching: Patching) -> Option<SearchPath> {
    let needs_rpath = needs_rpath(linking, &entries, patching);
    let has_runpath = linking.runpath.is_some();
    let has_wrong_kind = needs_rpath && has_runpath;
    let has_ignored_rpath =
        has_runpath && linking.rpath.is_some() && linking.rpath != linking.runpath;
    if entries == linking.search_path() && !has_wrong_kind && !has_ignored_rpath {
        return None;
    }

    let uses_rpath = linking.rpath.is_some() && !has_runpath;
    if needs_rpath || uses_rpath {
        Some(SearchPath::Rpath(entries))
    } else {
        Some(SearchPath::Runpath(entries))
    }
}

fn needs_rpath(linking: &Linking, entries: &[String], patching: Patching) -> bool {
    match patching {
        Patching::Staging => false,
        Patching::Relocating => linking.needed.iter().any(|name| is_nvrtc(name)),
        // What a repair points a file to must win over the user's `LD_LIBRARY_PATH`.
        Patching::Repairing {
            renames_libraries,
            uses_nvrtc_wheel,
        } => {
            let existing = linking.search_path();
            let gains_entries = entries.iter().any(|it| !existing.contains(&it.as_str()));
            gains_entries || renames_libraries || uses_nvrtc_wheel
        }
    }
}
