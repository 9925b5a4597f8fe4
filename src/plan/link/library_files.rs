//! The files that the libraries in a link stand for.

use std::path::PathBuf;

use crate::detect::linker_words;
use crate::plan::Step;

/// The extensions of the files that `-lname` can stand for, in the linker's order of preference.
const LIBRARY_EXTENSIONS: [&str; 3] = ["so", "dylib", "a"];

/// The file names that the linker looks for when it is given `-l<name>`.
pub fn library_file_names(name: &str) -> Vec<String> {
    match name.strip_prefix(':') {
        Some(exact) => vec![exact.to_owned()],
        None => LIBRARY_EXTENSIONS
            .map(|extension| format!("lib{name}.{extension}"))
            .to_vec(),
    }
}

/// The files that a link names with `-l` or by an absolute path, as far as they exist now.
pub fn named_libraries(step: &Step) -> Vec<PathBuf> {
    let file_for = |word: &str| {
        let Some(name) = word.strip_prefix("-l") else {
            return Some(PathBuf::from(word)).filter(|path| path.is_absolute() && path.is_file());
        };
        let names = library_file_names(name);
        let dirs = step.search.iter();
        dirs.flat_map(|dir| names.iter().map(|name| dir.join(name)))
            .find(|path| path.is_file())
    };
    linker_words(&step.command).filter_map(file_for).collect()
}
