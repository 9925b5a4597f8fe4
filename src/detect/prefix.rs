//! Headers and libraries in an installation directory.

use std::path::{Path, PathBuf};

use super::LooseVersion;
use crate::sys::lists::unique;
use crate::target::{Arch, Platform};

/// A directory's entries in order, or none if it cannot be read.
pub fn entries(dir: &Path) -> Vec<PathBuf> {
    let mut found: Vec<_> = std::fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    found.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    found
}

/// The last part of a path. It is empty if there is none, or if it is not UTF-8.
pub fn file_name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

/// The path without symbolic links, or as it is if it does not exist.
pub(super) fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// The directory above the `bin` that really holds a program.
pub(super) fn prefix_of(program: &Path) -> PathBuf {
    real(program)
        .ancestors()
        .nth(2)
        .map(Path::to_owned)
        .unwrap_or_default()
}

/// The directories among `dirs` that exist, without symbolic links and each once.
pub(super) fn real_dirs(dirs: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    unique(
        dirs.into_iter()
            .filter(|dir| dir.is_dir())
            .map(|dir| real(&dir)),
    )
}

/// The file `name` in the first of `dirs` that has it.
pub(super) fn find_file(dirs: &[PathBuf], name: &str) -> Option<PathBuf> {
    dirs.iter()
        .map(|dir| dir.join(name))
        .find(|path| path.is_file())
}

/// The directories below `targets` in which NVIDIA's installer and conda keep a platform's files.
pub(super) fn cuda_target_dirs(root: &Path, platform: Platform) -> Vec<PathBuf> {
    let mut names = vec![format!("{}-linux", platform.arch)];
    if platform.arch == Arch::Aarch64 {
        // NVIDIA's name for Arm servers. Plain `aarch64` is Jetson's.
        names.insert(0, "sbsa-linux".to_owned());
    }
    names
        .iter()
        .map(|name| root.join("targets").join(name))
        .collect()
}

/// Where the headers of something installed in `root` may be.
pub(super) fn include_candidates(root: &Path, platform: Platform) -> Vec<PathBuf> {
    let mut dirs = Vec::new();
    for target_dir in cuda_target_dirs(root, platform) {
        dirs.push(target_dir.join("include"));
    }
    dirs.push(root.join("include"));
    dirs.push(root.join("include").join(platform.multiarch()));
    dirs
}

/// Where the libraries of something installed in `root` may be.
pub(super) fn library_candidates(root: &Path, platform: Platform) -> Vec<PathBuf> {
    let mut dirs = Vec::new();
    for target_dir in cuda_target_dirs(root, platform) {
        dirs.push(target_dir.join("lib"));
    }
    dirs.push(root.join("lib").join(platform.multiarch()));
    dirs.push(root.join("lib64"));
    dirs.push(root.join("lib"));
    dirs
}

/// The shared library `name` in `dir`: the file with no version, else the one with the shortest,
/// which is its soname.
pub(super) fn shared_library(dir: &Path, name: &str) -> Option<PathBuf> {
    for extension in ["so", "dylib"] {
        let path = dir.join(format!("lib{name}.{extension}"));
        if path.is_file() {
            return Some(path);
        }
    }

    let versioned = format!("lib{name}.so.");
    entries(dir)
        .into_iter()
        .filter(|path| file_name(path).starts_with(&versioned) && path.is_file())
        .min_by_key(|path| file_name(path).len())
}

/// The shared library `name` in the first of `dirs` that has it.
pub(super) fn find_shared_library(dirs: &[PathBuf], name: &str) -> Option<PathBuf> {
    dirs.iter().find_map(|dir| shared_library(dir, name))
}

/// The argument that links a library in a `-L` directory.
pub(super) fn link_arg(library: &Path) -> String {
    let name = file_name(library);
    let stem = name
        .strip_prefix("lib")
        .and_then(|rest| rest.strip_suffix(".so").or(rest.strip_suffix(".dylib")));
    match stem {
        Some(stem) => format!("-l{stem}"),
        None => format!("-l:{name}"),
    }
}

/// The text of a file. It is empty if the file cannot be read.
pub(super) fn text_of(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

/// The first word that a header gives as a macro's value, without quotes.
pub fn macro_value<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    memchr::memmem::find_iter(header.as_bytes(), name).find_map(|at| {
        let before = header[..at].strip_suffix([' ', '\t'])?;
        let after = header[at + name.len()..].strip_prefix([' ', '\t'])?;
        if !before.trim_end().ends_with("define") {
            return None;
        }
        let word = after.lines().next()?.split_whitespace().next()?;
        Some(word.trim_matches('"'))
    })
}

/// The version whose major, minor and patch numbers a header defines as the macros `names`.
pub(super) fn version_from_macros(header: &str, names: [&str; 3]) -> Option<LooseVersion> {
    let numbers: Option<Vec<_>> = names.iter().map(|name| macro_value(header, name)).collect();
    Some(LooseVersion::new(&numbers?.join(".")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_macro_is_read_from_its_definition_alone() {
        let header = "#if A_MAJOR > 1\n#define XA_MAJOR 7\n#define A_MAJOR_X 8\n\
                      #  define\tA_MAJOR  9 // nine\r\n";
        assert_eq!(macro_value(header, "A_MAJOR"), Some("9"));
        assert_eq!(macro_value(header, "A_MINOR"), None);
    }
}
