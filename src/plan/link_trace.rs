//! Which files a linker read, and which others it would have taken in their place.

use std::path::Path;

/// The paths that a line of a linker's `-t` output may stand for, most likely first.
pub fn traced_paths(line: &str) -> Vec<&str> {
    // `-lm (/lib/libm.so)` and `(/lib/libc.a)member.o` come from older GNU ld, `/lib/libc.a(member.o)` from the rest.
    let inside = line
        .split_once('(')
        .and_then(|(_, rest)| rest.rsplit_once(')'))
        .map(|(path, _)| path);
    [
        Some(line),
        line.rsplit_once('(').map(|(path, _)| path),
        inside,
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// The names that would have served in place of this file. To `-lx`, that is a library of either kind.
pub fn library_spellings(file: &Path) -> Vec<String> {
    const KINDS: [&str; 3] = ["a", "so", "dylib"];
    let is_plain = file
        .extension()
        .is_some_and(|end| KINDS.iter().any(|kind| end == *kind));
    let paths = if is_plain {
        KINDS.map(|kind| file.with_extension(kind)).to_vec()
    } else {
        vec![file.to_owned()]
    };
    paths
        .iter()
        .filter_map(|path| Some(path.file_name()?.display().to_string()))
        .collect()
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
        ] {
            assert!(traced_paths(line).contains(&"/l/libz.a"), "{line}");
        }
    }
}
