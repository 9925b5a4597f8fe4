//! Makes a binary need the wheel's own libraries by their paths from `$ORIGIN`.
//!
//! glibc then takes no other library of that name for them. The files keep their names and their
//! SONAMEs, so `ctypes` and other projects find them by those.

use std::path::{Path, PathBuf};

use super::Part;
use crate::binary::elf::Edits;
use crate::loader::{Binary, file_name};
use crate::run_path::{self, Patching, expand_origin};
use crate::sys::paths::{normalize, relative};
use crate::target::{Libc, Platform};

const ABOVE_ORIGIN: &str = "$ORIGIN/..";

/// The edits that tie `binary` to each of `parts` that its run path leads to.
pub fn pin(binary: &Binary, parts: &[Part], platform: Platform) -> Edits {
    let mut edits = Edits::default();
    // musl does not expand `$ORIGIN` in a needed name, and installers rename what is below `.data`.
    let top = binary.path.split('/').next().unwrap_or_default();
    if platform.libc != Some(Libc::Glibc) || top.ends_with(".data") {
        return edits;
    }
    let origin = installed_dir(binary);
    for name in &binary.linking.needed {
        if let Some(library) = own_library(binary, name, parts) {
            let path = path_from_origin(&origin, &installed_dir(library).join(name));
            edits.rename.insert(name.clone(), path);
        }
    }

    // auditwheel does not expand it either. It appends the name to each directory of the run path
    // and tidies the text, so that `..` cancels `$ORIGIN`. From the directory above, that arrives.
    let mut entries = binary.linking.search_path();
    let goes_up = edits.rename.values().any(|it| it.starts_with(ABOVE_ORIGIN));
    if goes_up && !entries.contains(&ABOVE_ORIGIN) {
        entries.push(ABOVE_ORIGIN);
        let entries = entries.into_iter().map(str::to_owned).collect();
        edits.search_path = run_path::edit(&binary.linking, entries, Patching::Relocating);
    }
    edits
}

/// The names that `part` must still need after `pin`, behind the paths.
///
/// GNU ld links a program with a library only if it finds all that the library needs, and it does
/// not follow a path from `$ORIGIN`. The loader has read the path by then, so the name adds nothing
/// that could come before it.
pub fn names_for_linker(part: &Part, pinned: &Edits) -> Vec<String> {
    if part.is_module() {
        return Vec::new();
    }
    pinned.rename.keys().cloned().collect()
}

/// The library that is meant by `name`, if it is the project's own and can be needed by its path.
fn own_library<'p>(binary: &Binary, name: &str, parts: &'p [Part]) -> Option<&'p Binary> {
    // glibc looks for the library of a symbol version by the unexpanded name, and aborts.
    let mut versioned = binary.linking.version_needs.iter();
    if versioned.any(|need| need.library == name) {
        return None;
    }
    // Several of one name are alternatives, of which the package loads one beforehand.
    let mut namesakes = parts.iter().filter(|it| it.binary.library_name() == name);
    let library = namesakes.next().filter(|it| it.is_own)?;
    if namesakes.next().is_some() || file_name(&library.binary.path) != name {
        return None;
    }

    let origin = installed_dir(binary);
    let entries = binary.linking.search_path();
    let mut dirs = entries.iter().filter_map(|it| expand_origin(it, &origin));
    dirs.any(|dir| normalize(&dir) == installed_dir(&library.binary))
        .then_some(&library.binary)
}

/// The directory of a member, with the wheel's root for the file system's.
fn installed_dir(binary: &Binary) -> PathBuf {
    let mut dir = Path::new("/").join(&binary.path);
    dir.pop();
    dir
}

/// The path of `library` by way of the directory above `origin`, unless that is outside the wheel.
fn path_from_origin(origin: &Path, library: &Path) -> String {
    match origin.parent() {
        Some(above) => format!("{ABOVE_ORIGIN}/{}", relative(above, library).display()),
        None => format!("$ORIGIN/{}", relative(origin, library).display()),
    }
}
