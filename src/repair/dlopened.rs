//! The libraries that NVRTC and cuDNN open by name at run time, which no dynamic section lists.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::context::RepairContext;
use crate::loader::Binary;
use crate::run_path::is_nvrtc;
use crate::sys::glob;

const NVRTC_BUILTINS: &str = "libnvrtc-builtins";
const CUDNN_PART: &str = "libcudnn_";
/// What cuDNN's engines open when an operation calls for it.
const CUDNN_HELPERS: [&str; 2] = ["libcublasLt.so.", "libnvrtc.so."];
const LONGEST_NAME: usize = 64;
const CHUNK_SIZE: usize = 256 << 10;

/// A library that another opens with `dlopen`.
pub struct Dlopened {
    pub name: String,
    pub necessity: Necessity,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Necessity {
    Required,
    /// The library's name does not tell its release, so only the one beside the opener will do.
    RequiredFromSameDirectory,
    /// Only some operations need the library.
    Optional,
}

/// Whether a copy of this library must keep its name.
pub fn is_opened_by_name(name: &str) -> bool {
    name.starts_with(NVRTC_BUILTINS) || name.starts_with(CUDNN_PART)
}

/// What `opener`, a library in `dir` on this machine, opens at run time.
pub fn opened_by(opener: &Binary, dir: &Path, context: &RepairContext) -> Result<Vec<Dlopened>> {
    let name = opener.library_name();
    let Some((stem, version)) = name.split_once(".so") else {
        return Ok(Vec::new());
    };
    // `.so.9` for `libcudnn.so.9.1`.
    let suffix = match version.split('.').nth(1) {
        Some(major) => format!(".so.{major}"),
        None => ".so".to_owned(),
    };

    if is_nvrtc(name) {
        let mentioned = names_in_bytes(opener, context)?;
        Ok(nvrtc_builtins(mentioned, stem, &suffix, dir))
    } else if stem == "libcudnn" || stem.starts_with(CUDNN_PART) {
        let mentioned = names_in_bytes(opener, context)?;
        Ok(cudnn_libraries(opener, &mentioned, &suffix, dir))
    } else {
        Ok(Vec::new())
    }
}

fn nvrtc_builtins(
    mut names: BTreeSet<String>,
    stem: &str,
    suffix: &str,
    dir: &Path,
) -> Vec<Dlopened> {
    names.retain(|name| name.starts_with(NVRTC_BUILTINS));
    if names.is_empty() {
        // Such a release puts the name together from its own major and minor version.
        let variant = stem.trim_start_matches("libnvrtc");
        names = names_in_dir(dir, &format!("{NVRTC_BUILTINS}{variant}{suffix}.*"));
        names.retain(|name| {
            let version = name.split(".so.").nth(1);
            version.is_some_and(|it| it.split('.').count() == 2)
        });
    }
    with_necessity(names, Necessity::Required)
}

fn cudnn_libraries(
    opener: &Binary,
    mentioned: &BTreeSet<String>,
    suffix: &str,
    dir: &Path,
) -> Vec<Dlopened> {
    let mut parts = names_in_dir(dir, &format!("{CUDNN_PART}*{suffix}"));
    let mut helpers = BTreeSet::new();
    for name in mentioned {
        let is_helper = CUDNN_HELPERS.iter().any(|start| name.starts_with(start));
        if is_helper && !opener.linking.needed.contains(name) {
            helpers.insert(name.clone());
        } else if name.starts_with(CUDNN_PART)
            && let Some((part, _)) = name.split_once(".so")
        {
            parts.insert(format!("{part}{suffix}"));
        }
    }
    let mut libraries = with_necessity(parts, Necessity::RequiredFromSameDirectory);
    libraries.extend(with_necessity(helpers, Necessity::Optional));
    libraries
}

fn with_necessity(names: BTreeSet<String>, necessity: Necessity) -> Vec<Dlopened> {
    let libraries = names.into_iter().map(|name| Dlopened { name, necessity });
    libraries.collect()
}

fn names_in_dir(dir: &Path, pattern: &str) -> BTreeSet<String> {
    glob::expand(dir, pattern)
        .iter()
        .filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()))
        .collect()
}

/// The names of NVIDIA's libraries that occur in a file's bytes.
fn names_in_bytes(binary: &Binary, context: &RepairContext) -> Result<BTreeSet<String>> {
    const KIND: &str = "library-names";
    let key = binary.blob.original_digest(context.fingerprints)?;
    if let Some(names) = context.cache.get(KIND, key) {
        return Ok(names);
    }

    let source = binary.blob.open()?;
    let size = binary.blob.size();
    let finders = ["libcu", "libnvrtc"].map(memchr::memmem::Finder::new);
    let mut names = BTreeSet::new();
    // Chunks overlap, so that every name lies whole in one of them.
    let mut buffer = vec![0; CHUNK_SIZE + LONGEST_NAME];
    for offset in (0..size).step_by(CHUNK_SIZE) {
        let length = (size - offset).min(buffer.len() as u64) as usize;
        let chunk = &mut buffer[..length];
        source.fill(offset, chunk)?;
        for start in finders.iter().flat_map(|finder| finder.find_iter(chunk)) {
            if let Some(name) = library_name(&chunk[start..length.min(start + LONGEST_NAME)]) {
                names.insert(name.to_owned());
            }
        }
    }

    context.cache.put(KIND, key, &names);
    Ok(names)
}

/// The C string that `bytes` starts with, if it is a shared library's whole name.
fn library_name(bytes: &[u8]) -> Option<&str> {
    let string = std::ffi::CStr::from_bytes_until_nul(bytes).ok()?;
    let name = string.to_str().ok()?;
    let (stem, version) = name.split_once(".so")?;
    let is_stem = stem
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    let is_version = version.is_empty()
        || version
            .strip_prefix('.')?
            .split('.')
            .all(|part| part.parse::<u32>().is_ok());
    (is_stem && is_version).then_some(name)
}
