//! Decides how much of the previous run's build tree can be trusted.
//!
//! ninja and make go by modification times and by what a project declares. CMake never forgets a
//! cached variable or removes an old output. Whatever they could miss is thrown away before they
//! run.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::record::{FileSnapshot, RunRecord};
use crate::sys::fingerprints::Fingerprints;

/// What to keep of a build tree, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reuse {
    Nothing,
    /// Configure, generate and link from scratch, but keep the objects. ninja compiles those again
    /// whose command or headers differ.
    Objects,
    /// Leave it to CMake and the build tool to redo what has changed.
    Everything,
}

/// The most that every difference between the two runs allows to be reused.
pub fn decide(previous: &RunRecord, current: &RunRecord, fingerprints: &Fingerprints) -> Reuse {
    if current.tools != previous.tools || previous.reads.has_names_ninja_misreads {
        return Reuse::Nothing;
    }

    let is_configured = current.settings == previous.settings && previous.outputs.is_some();
    let mut reuse = if is_configured {
        Reuse::Everything
    } else {
        Reuse::Objects
    };
    for (path, before) in &previous.files {
        let now = match current.files.get(path) {
            Some(snapshot) => *snapshot,
            None => FileSnapshot::of(path, fingerprints),
        };
        reuse = reuse.min(allowed_by_known_file(previous, path, *before, now));
    }
    reuse = reuse.min(allowed_by_new_files(previous, current));

    // make keeps no log of commands and headers by which to judge the objects of an emptied tree.
    if reuse == Reuse::Objects && !current.uses_ninja {
        return Reuse::Nothing;
    }
    reuse
}

/// What can be reused, given how a file of the previous run was then and how it is now.
fn allowed_by_known_file(
    previous: &RunRecord,
    path: &Path,
    before: Option<FileSnapshot>,
    now: Option<FileSnapshot>,
) -> Reuse {
    let Some(now) = now else {
        // `file(COPY)` leaves its copy of a file that is gone.
        return Reuse::Objects;
    };
    if before.is_some_and(|before| before.digest == now.digest && before.modified <= now.modified) {
        return Reuse::Everything;
    }
    if now.modified <= previous.finished {
        // The file is older than the outputs, so the build tool would miss the change. It would
        // also miss it in a copy that CMake makes, which gets the same time.
        return Reuse::Nothing;
    }

    let is_tracked_by_build_tool = previous.reads.compiled.contains(path);
    let is_unread = is_docs_or_python_module(path) && !previous.reads.other.contains(path);
    if is_tracked_by_build_tool || is_unread {
        Reuse::Everything
    } else {
        Reuse::Objects
    }
}

/// What can be reused, given the inputs that the previous run did not have.
fn allowed_by_new_files(previous: &RunRecord, current: &RunRecord) -> Reuse {
    let new_files: Vec<&PathBuf> = current
        .inputs
        .iter()
        .filter(|path| !previous.files.contains_key(*path))
        .collect();
    let compiled = &previous.reads.compiled;

    // A new header may hide one of the same name that comes later in the search path.
    let compiled_names: HashSet<_> = compiled.iter().filter_map(|it| it.file_name()).collect();
    let mut new_names = new_files.iter().filter_map(|path| path.file_name());
    if new_names.any(|name| compiled_names.contains(name)) {
        return Reuse::Nothing;
    }

    if new_files.iter().all(|path| is_docs_or_python_module(path)) {
        return Reuse::Everything;
    }

    // A header that `__has_include` did not find is in no depfile, and may be one of the new files.
    let mut own_sources = compiled.intersection(&previous.inputs);
    if own_sources.any(|path| uses_has_include(path)) {
        Reuse::Nothing
    } else {
        Reuse::Objects
    }
}

fn uses_has_include(path: &Path) -> bool {
    std::fs::read(path).is_ok_and(|text| memmem::find(&text, b"__has_include").is_some())
}

/// Whether `path` is documentation or a module of a Python package. Such files change often, so a
/// custom command that reads one is trusted to declare it.
fn is_docs_or_python_module(path: &Path) -> bool {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("md" | "rst") => true,
        Some("py" | "pyi") => path.with_file_name("__init__.py").exists(),
        _ => false,
    }
}
