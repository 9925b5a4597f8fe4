//! Lists and clears the files of CMake's build tree.

use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::{DirEntry, WalkDir};

use super::reuse::Reuse;
use crate::exec::remove;
use crate::sys::digest::{Digest, Hasher};

/// The logs in which ninja keeps each object's command and headers.
const NINJA_LOGS: [&str; 2] = [".ninja_log", ".ninja_deps"];

/// Removes from the build tree what may not be reused.
pub fn clear(tree: &Path, reuse: Reuse) -> Result<()> {
    match reuse {
        Reuse::Everything => {}
        Reuse::Objects => remove_all_but_objects(tree)?,
        Reuse::Nothing => remove(tree)?,
    }
    Ok(())
}

/// Leaves the objects, and what ninja needs to tell which of them are still up to date.
fn remove_all_but_objects(tree: &Path) -> Result<()> {
    let logs = NINJA_LOGS.map(|name| tree.join(name));
    for entry in WalkDir::new(tree).min_depth(1).contents_first(true) {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type().is_dir() {
            // This fails for a directory that still holds objects, which has to stay.
            let _ = std::fs::remove_dir(path);
        } else if !is_compiler_output(path) && !logs.iter().any(|log| log == path) {
            fs_err::remove_file(path)?;
        }
    }
    Ok(())
}

/// Whether `path` is an object or a depfile from one of CMake's own compile rules.
fn is_compiler_output(path: &Path) -> bool {
    let is_object = path.extension().is_some_and(|extension| extension == "o");
    (is_object || is_depfile(path)) && path.iter().any(|part| part == "CMakeFiles")
}

/// Whether `path` is a compiler's list of the headers of one object.
pub fn is_depfile(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b".o.d")
}

/// The digest of the names of all files that the tree's ninja or make rules can build.
pub fn digest_of_output_names(tree: &Path) -> Result<Digest> {
    let ninja_file = tree.join("build.ninja");
    let rule_files =
        files_below(tree).filter(|path| *path == ninja_file || path.ends_with("build.make"));

    let mut hasher = Hasher::default();
    for file in rule_files {
        for outputs in read_lossy(&file)?.lines().filter_map(outputs_of_rule) {
            hasher.update(outputs.as_bytes());
        }
    }
    Ok(hasher.finish())
}

/// The text before the colon, if `line` starts a ninja or make rule that builds files.
fn outputs_of_rule(line: &str) -> Option<&str> {
    if line.starts_with([' ', '\t', '#']) || line.ends_with(": phony") {
        return None;
    }
    let (outputs, _inputs) = line.split_once(": ")?;
    Some(outputs)
}

/// The text of a generated file, which may name paths that are not UTF-8.
pub fn read_lossy(path: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&fs_err::read(path)?).into_owned())
}

/// The files and symbolic links below a directory, in a fixed order.
pub fn files_below(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(dir).sort_by_file_name().into_iter().flatten();
    entries
        .filter(|entry| !entry.file_type().is_dir())
        .map(DirEntry::into_path)
}
