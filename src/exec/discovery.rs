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
        Discovery::Stdout(paths_in) => {
            files.extend(
                stdout
                    .lines()
                    .filter_map(|line| paths_in(line).into_iter().find_map(find)),
            );
        }
        Discovery::JsonList(path) => {
            let names: Vec<String> = serde_json::from_slice(&fs_err::read(path)?)?;
            files.extend(names.iter().filter_map(|name| find(name)));
        }
        Discovery::Depfile(path) => {
            let text = fs_err::read(path).context("the command did not say which files it read")?;
            for line in depfile::prerequisite_lines(&String::from_utf8_lossy(&text)) {
                // Some releases of SWIG escape blanks, and nothing else.
                if let Some((file, name)) = find(&line.trim().replace("\\ ", " ")) {
                    files.insert(file, name);
                    continue;
                }
                for word in depfile::words(line)
                    .iter()
                    .filter(|word| *word != "/dev/null")
                {
                    files.extend([find(word).ok_or_else(|| {
                        let message = format!(
                            "{} read `{word}`, which cannot be found now",
                            node.step.description
                        );
                        failure(message, "if it was moved during the build, build again")
                    })?]);
                }
            }
        }
    }
    for input in &node.step.inputs {
        files.remove(input);
    }
    if let Some(dir) = node
        .step
        .optional_input
        .as_ref()
        .and_then(|shortcut| shortcut.dir.parent())
    {
        files.retain(|file, _| !file.starts_with(dir));
    }
    Ok(files)
}

/// An existing file and its portable name. One that was reached by climbing out of a root keeps that way,
/// since from another checkout it leads to another file.
pub fn named(path: &Path, roots: &Roots) -> Option<(PathBuf, String)> {
    let file = locate(path)?;
    let (as_reached, direct) = (roots.portable(path), roots.portable(&file));
    let root = |name: &str| name.split('/').next().map(str::to_owned);
    Some((
        file,
        if root(&as_reached) == root(&direct) {
            direct
        } else {
            as_reached
        },
    ))
}

/// An existing file, under a name without `..`.
pub fn locate(path: &Path) -> Option<PathBuf> {
    let found = std::fs::metadata(path)
        .ok()
        .filter(std::fs::Metadata::is_file)?;
    let plain = normalize(path);
    // Behind a symbolic link, `..` leads elsewhere than the text suggests.
    let is_same =
        |other: std::fs::Metadata| (other.dev(), other.ino()) == (found.dev(), found.ino());
    if plain == path || std::fs::metadata(&plain).is_ok_and(is_same) {
        Some(plain)
    } else {
        path.canonicalize().ok()
    }
}
