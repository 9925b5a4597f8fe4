//! Headers and libraries in an installation directory.

use std::path::{Path, PathBuf};

use super::Version;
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

/// Those that exist, each once.
pub(super) fn real_dirs(dirs: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    unique(
        dirs.into_iter()
            .filter(|dir| dir.is_dir())
            .map(|dir| real(&dir)),
    )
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
    let own = [
        root.join("include"),
        root.join("include").join(platform.multiarch()),
    ];
    cuda_target_dirs(root, platform)
        .into_iter()
        .map(|dir| dir.join("include"))
        .chain(own)
        .collect()
}

/// Where the libraries of something installed in `root` may be.
pub(super) fn library_candidates(root: &Path, platform: Platform) -> Vec<PathBuf> {
    let own = [
        root.join("lib").join(platform.multiarch()),
        root.join("lib64"),
        root.join("lib"),
    ];
    cuda_target_dirs(root, platform)
        .into_iter()
        .map(|dir| dir.join("lib"))
        .chain(own)
        .collect()
}

/// The file that links `name`: the plain one, else that with the shortest version, which is its soname.
pub(super) fn shared_library(dir: &Path, name: &str) -> Option<PathBuf> {
    let plain = ["so", "dylib"]
        .into_iter()
        .map(|suffix| dir.join(format!("lib{name}.{suffix}")));
    plain.into_iter().find(|path| path.is_file()).or_else(|| {
        let start = format!("lib{name}.so.");
        let versioned = entries(dir)
            .into_iter()
            .filter(|path| file_name(path).starts_with(&start) && path.is_file());
        versioned.min_by_key(|path| file_name(path).len())
    })
}

/// The argument that links a library in a `-L` directory.
pub(super) fn link_arg(library: &Path) -> String {
    let name = file_name(library);
    let stem = name
        .strip_prefix("lib")
        .and_then(|rest| rest.strip_suffix(".so").or(rest.strip_suffix(".dylib")));
    stem.map_or_else(|| format!("-l:{name}"), |stem| format!("-l{stem}"))
}

/// The text of a file, or none if it cannot be read.
pub(super) fn text_of(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

/// The first word that a header gives as a macro's value, without quotes.
pub(super) fn macro_value<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    memchr::memmem::find_iter(header.as_bytes(), name).find_map(|at| {
        let rest = header[at + name.len()..]
            .strip_prefix([' ', '\t'])?
            .lines()
            .next()?;
        let is_definition = header[..at]
            .strip_suffix([' ', '\t'])?
            .trim_end()
            .ends_with("define");
        is_definition
            .then(|| rest.split_whitespace().next())?
            .map(|word| word.trim_matches('"'))
    })
}

pub(super) fn version_from_macros(header: &str, names: [&str; 3]) -> Option<Version> {
    let numbers: Option<Vec<_>> = names.iter().map(|name| macro_value(header, name)).collect();
    Some(Version::new(&numbers?.join(".")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_macro_is_read_from_its_definition_alone() {
        let header = "#if A_MAJOR > 1\n#define XA_MAJOR 7\n#define A_MAJOR_X 8\n#  define\tA_MAJOR  9 // nine\r\n";
        assert_eq!(macro_value(header, "A_MAJOR"), Some("9"));
        assert_eq!(macro_value(header, "A_MINOR"), None);
    }
}
