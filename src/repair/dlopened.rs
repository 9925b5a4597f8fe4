//! The libraries that NVRTC and cuDNN open by name at run time, which no dynamic section lists.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::binary::Binary;
use super::options::Host;
use super::search::file_name;
use crate::sys::glob;

const BUILTINS: &str = "libnvrtc-builtins";
const CUDNN_PART: &str = "libcudnn_";
/// What cuDNN's engines open when an operation calls for it.
const CUDNN_HELPERS: [&str; 2] = ["libcublasLt.so.", "libnvrtc.so."];
const LONGEST_NAME: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tie {
    /// Its name does not tell its release, so only the one beside the opener will do.
    Family,
    Required,
    Optional,
}

pub struct Companion {
    pub name: String,
    pub tie: Tie,
}

pub fn is_opened_by_name(name: &str) -> bool {
    name.starts_with(BUILTINS) || name.starts_with(CUDNN_PART)
}

/// NVRTC 13 has no search path, and finds its builtins through the RPATH that it inherits. A RUNPATH will not do.
pub fn is_nvrtc(name: &str) -> bool {
    name.starts_with("libnvrtc.")
}

pub fn opened_by(opener: &Binary, real_path: &Path, host: &Host) -> Result<Vec<Companion>> {
    let name = opener
        .linking
        .soname
        .as_deref()
        .unwrap_or(file_name(&opener.label));
    let Some((stem, version)) = name.split_once(".so") else {
        return Ok(Vec::new());
    };
    let major = version
        .split('.')
        .nth(1)
        .map(|major| format!(".{major}"))
        .unwrap_or_default();
    let beside = |pattern: String| {
        let paths = glob::expand(real_path.parent().unwrap_or(real_path), &pattern).into_iter();
        paths.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()))
    };
    let tied =
        |names: BTreeSet<String>, tie| names.into_iter().map(move |name| Companion { name, tie });
    if is_nvrtc(name) {
        let mut names = mentioned(opener, host)?;
        names.retain(|name| name.starts_with(BUILTINS));
        if names.is_empty() {
            // This one puts the name together from its version, which has two parts.
            let variant = stem.trim_start_matches("libnvrtc");
            let is_two_parts = |name: &String| {
                name.split(".so.")
                    .nth(1)
                    .is_some_and(|it| it.split('.').count() == 2)
            };
            names = beside(format!("{BUILTINS}{variant}.so{major}.*"))
                .filter(is_two_parts)
                .collect();
        }
        return Ok(tied(names, Tie::Required).collect());
    }
    if stem != "libcudnn" && !stem.starts_with(CUDNN_PART) {
        return Ok(Vec::new());
    }
    let mentioned = mentioned(opener, host)?;
    let parts = mentioned
        .iter()
        .filter(|name| name.starts_with(CUDNN_PART))
        .filter_map(|name| name.split_once(".so"));
    let parts = parts
        .map(|(part, _)| format!("{part}.so{major}"))
        .chain(beside(format!("{CUDNN_PART}*.so{major}")));
    let helpers = mentioned
        .iter()
        .filter(|name| CUDNN_HELPERS.iter().any(|start| name.starts_with(start)));
    let helpers = helpers.filter(|name| !opener.linking.needed.contains(name));
    Ok(tied(parts.collect(), Tie::Family)
        .chain(tied(helpers.cloned().collect(), Tie::Optional))
        .collect())
}

/// The names of NVIDIA's libraries that stand in a file's bytes.
fn mentioned(binary: &Binary, host: &Host) -> Result<BTreeSet<String>> {
    const KIND: &str = "library-names";
    let key = binary.blob.original_digest(host.fingerprints)?;
    if let Some(names) = host.cache.get(KIND, key) {
        return Ok(names);
    }
    let (source, size) = (binary.blob.open()?, binary.blob.size());
    let finders = ["libcu", "libnvrtc"].map(memchr::memmem::Finder::new);
    let (mut names, mut buffer) = (BTreeSet::new(), vec![0; (256 << 10) + LONGEST_NAME]);
    for offset in (0..size).step_by(buffer.len() - LONGEST_NAME) {
        let length = (size - offset).min(buffer.len() as u64) as usize;
        source.fill(offset, &mut buffer[..length])?;
        let starts = finders
            .iter()
            .flat_map(|finder| finder.find_iter(&buffer[..length]));
        names
            .extend(starts.filter_map(|start| {
                library_name(&buffer[start..length.min(start + LONGEST_NAME)])
            }));
    }
    host.cache.put(KIND, key, &names);
    Ok(names)
}

/// The C string that `bytes` starts with, if it is a shared library's whole name.
fn library_name(bytes: &[u8]) -> Option<String> {
    let name = std::ffi::CStr::from_bytes_until_nul(bytes)
        .ok()?
        .to_str()
        .ok()?;
    let (stem, version) = name.split_once(".so")?;
    let is_stem = stem
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    let is_version = version.is_empty()
        || version
            .strip_prefix('.')?
            .split('.')
            .all(|part| part.parse::<u32>().is_ok());
    (is_stem && is_version).then(|| name.to_owned())
}
