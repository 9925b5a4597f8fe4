//! The files that a command says it read.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::depfile;
use crate::exec::graph::StepNode;
use crate::plan::{Discovery, Roots};
use crate::sys::error::failure;
use crate::sys::paths::normalize;

/// For each file that a command read, its real path and the portable path that is stored for it.
pub type ReadFiles = BTreeMap<PathBuf, String>;

/// The files that the step's command reported, apart from those that its key already covers.
pub fn reported_files(node: &StepNode) -> Result<ReadFiles> {
    let StepNode { step, roots, .. } = node;
    let mut files = match &step.discovery {
        Discovery::Nothing | Discovery::Observed | Discovery::ObservesItself(_) => ReadFiles::new(),
        Discovery::Depfile(path) => read_depfile(path, node)?,
        Discovery::JsonList(path) => {
            let names: Vec<String> = serde_json::from_slice(&fs_err::read(path)?)?;
            names
                .iter()
                .filter_map(|name| identify_reported(name, roots))
                .collect()
        }
    };

    for input in &step.inputs {
        files.remove(input);
    }
    if let Some(optional_step_dir) = step.optional_input.as_ref().and_then(|it| it.dir.parent()) {
        files.retain(|file, _| !file.starts_with(optional_step_dir));
    }
    Ok(files)
}

fn read_depfile(path: &Path, node: &StepNode) -> Result<ReadFiles> {
    let bytes = fs_err::read(path).context("the command did not say which files it read")?;
    let mut files = ReadFiles::new();
    for line in depfile::prerequisite_lines(&String::from_utf8_lossy(&bytes)) {
        // Some tools put one name on each line, and escape its blanks at most.
        let as_one_name = line.trim().replace("\\ ", " ");
        if let Some((file, portable)) = identify_reported(&as_one_name, node.roots) {
            files.insert(file, portable);
            continue;
        }

        for name in depfile::words(line)
            .iter()
            .filter(|name| *name != "/dev/null")
        {
            let Some((file, portable)) = identify_reported(name, node.roots) else {
                let step = &node.step.description;
                return Err(failure(
                    format!("{step} read `{name}`, which cannot be found now"),
                    "if it was moved during the build, build again",
                ));
            };
            files.insert(file, portable);
        }
    }
    Ok(files)
}

/// Identifies a file by the name that a command gave, which starts from the project's root.
fn identify_reported(name: &str, roots: &Roots) -> Option<(PathBuf, String)> {
    identify(&roots.source.join(name), roots)
}

/// The real and the portable path of the file at `path`, or `None` if there is no such file.
///
/// A path that climbs out of a root, such as `<source>/../shared.h`, keeps its `..` in the portable
/// form, since from another checkout it leads to another file.
pub fn identify(path: &Path, roots: &Roots) -> Option<(PathBuf, String)> {
    let file = locate(path)?;
    let as_reached = roots.portable(path);
    let direct = roots.portable(&file);
    let stays_in_its_root = as_reached.split('/').next() == direct.split('/').next();
    Some((
        file,
        if stays_in_its_root {
            direct
        } else {
            as_reached
        },
    ))
}

/// The file at `path` under a name without `..`, or `None` if there is no such file.
pub fn locate(path: &Path) -> Option<PathBuf> {
    let found = std::fs::metadata(path).ok().filter(Metadata::is_file)?;
    let plain = normalize(path);
    // Behind a symbolic link, `..` leads elsewhere than the text suggests.
    let is_same_file = |other: Metadata| other.dev() == found.dev() && other.ino() == found.ino();
    if plain == path || std::fs::metadata(&plain).is_ok_and(is_same_file) {
        Some(plain)
    } else {
        path.canonicalize().ok()
    }
}
