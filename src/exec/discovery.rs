//! The files that a command says it read.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::depfile;
use super::edges::Node;
use crate::plan::{Discovery, Roots};
use crate::sys::error::failure;
use crate::sys::paths::normalize;

/// Each file, apart from the step's declared inputs, with its portable name.
pub fn files_read(node: &Node, stdout: &str) -> Result<BTreeMap<PathBuf, String>> {
    let roots = &node.graph.roots;
    let find = |name: &str| named(&roots.source.join(name), roots);
    let mut files = BTreeMap::new();
    match &node.step.discovery {
        Discovery::Nothing => {}
        Discovery::LinkerTrace => {
            files.extend(stdout.lines().filter_map(|line| depfile::traced_paths(line).find_map(find)));
        }
        Discovery::JsonList(path) => {
            let names: Vec<String> = serde_json::from_slice(&fs_err::read(path)?)?;
            files.extend(names.iter().filter_map(|name| find(name)));
        }
        Discovery::Depfile(path) => {
            let text = fs_err::read(path).context("the command did not say which files it read")?;
            let names = depfile::prerequisites(&String::from_utf8_lossy(&text));
            // SWIG and protoc do not escape blanks, so a name may arrive in pieces.
            let mut pieces = Vec::new();
            for piece in names.into_iter().filter(|name| name != "/dev/null") {
                pieces.push(piece);
                if let Some((file, name)) = find(&pieces.join(" ")) {
                    files.insert(file, name);
                    pieces.clear();
                }
            }
            if let Some(name) = pieces.first() {
                let message = format!("{} read `{name}`, which cannot be found now", node.step.label);
                return Err(failure(message, "if it was moved during the build, build again"));
            }
        }
    }
    for input in &node.step.inputs {
        files.remove(input);
    }
    Ok(files)
}

/// An existing file and its portable name. One that was reached by climbing out of a root keeps that way,
/// since from another checkout it leads to another file.
pub fn named(path: &Path, roots: &Roots) -> Option<(PathBuf, String)> {
    let file = locate(path)?;
    let (as_reached, direct) = (roots.portable(path), roots.portable(&file));
    let root = |name: &str| name.split('/').next().map(str::to_owned);
    Some((file, if root(&as_reached) == root(&direct) { direct } else { as_reached }))
}

/// An existing file, under a name without `..`.
pub fn locate(path: &Path) -> Option<PathBuf> {
    let found = std::fs::metadata(path).ok().filter(std::fs::Metadata::is_file)?;
    let plain = normalize(path);
    // Behind a symbolic link, `..` leads elsewhere than the text suggests.
    let is_same = |other: std::fs::Metadata| (other.dev(), other.ino()) == (found.dev(), found.ino());
    if plain == path || std::fs::metadata(&plain).is_ok_and(is_same) { Some(plain) } else { path.canonicalize().ok() }
}
