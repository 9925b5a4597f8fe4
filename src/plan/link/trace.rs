//! Which files a linker read, and which others it would have taken in their place.

use std::path::{Path, PathBuf};

use crate::detect::linker_words;
use crate::plan::Step;

/// The extensions of the files that `-lname` can stand for, in the linker's order of preference.
const LIBRARY_EXTENSIONS: [&str; 3] = ["so", "dylib", "a"];

const MOLD_PREFIX: &str = "trace: ";

/// The paths that a line of a linker's trace may stand for, most likely first.
pub fn traced_paths(line: &str) -> Vec<&str> {
    let line = line.strip_prefix(MOLD_PREFIX).unwrap_or(line);
    let mut paths = vec![line];
    // Most linkers print an archive's member as `/lib/libc.a(member.o)`.
    if let Some((archive, _)) = line.rsplit_once('(') {
        paths.push(archive);
    }
    // Older GNU ld prints `-lm (/lib/libm.so)` and `(/lib/libc.a)member.o`.
    if let Some((_, rest)) = line.split_once('(')
        && let Some((in_parentheses, _)) = rest.rsplit_once(')')
    {
        paths.push(in_parentheses);
    }
    paths
}

/// The file names that a linker would have taken in place of `file`: for `libx.so`, also `libx.a`.
pub fn interchangeable_names(file: &Path) -> Vec<String> {
    let extension = file.extension().unwrap_or_default();
    let paths = if LIBRARY_EXTENSIONS.iter().any(|known| extension == *known) {
        LIBRARY_EXTENSIONS
            .map(|it| file.with_extension(it))
            .to_vec()
    } else {
        vec![file.to_owned()]
    };
    paths
        .iter()
        .filter_map(|path| Some(path.file_name()?.display().to_string()))
        .collect()
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_linkers_trace() {
        for line in [
            "/l/libz.a",
            "/l/libz.a(crc.o)",
            "(/l/libz.a)crc.o",
            "-lz (/l/libz.a)",
            "trace: /l/libz.a(crc.o)",
        ] {
            assert!(traced_paths(line).contains(&"/l/libz.a"), "{line}");
        }
    }
}
