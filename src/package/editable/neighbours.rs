//! Lists the neighbours of an editable install: the directories of other packages in site-packages,
//! such as `torch` or `nvidia`, that its binaries reach through `$ORIGIN`.
//!
//! Only the Python that imports the project knows where those are, so the hook makes the links.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::layout::TreeLayout;
use crate::binary::Format;
use crate::binary::elf::Elf;
use crate::sys::atomic;
use crate::sys::paths::normalize;

/// The file in the tree that names one neighbour on each line. `hook.py` reads it.
pub const LIST_FILE: &str = ".neighbours";

/// Writes the list, and removes the links to former neighbours. The tree must hold the binaries.
pub fn update(tree: &Path, layout: &TreeLayout) -> Result<()> {
    let neighbours = find_neighbours(tree, layout)?;
    for entry in fs_err::read_dir(tree)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_wanted = layout.entries.contains_key(&name) || neighbours.contains(&name);
        if entry.file_type()?.is_symlink() && !is_wanted {
            fs_err::remove_file(entry.path())?;
        }
    }

    let lines: String = neighbours.iter().map(|name| format!("{name}\n")).collect();
    Ok(atomic::write_if_changed(&tree.join(LIST_FILE), lines)?)
}

fn find_neighbours(tree: &Path, layout: &TreeLayout) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for member in layout.built.iter() {
        if member.content.binary_format()? != Some(Format::Elf) {
            continue;
        }
        let file = fs_err::File::open(tree.join(&member.path))?;
        let linking = Elf::parse(&file)?.linking()?;
        for directory in linking.search_path() {
            if let Some(name) = top_level_name(&member.path, directory)
                && layout.is_unused_top_level(&name)
            {
                names.insert(name);
            }
        }
    }
    Ok(names)
}

/// The top-level name in the tree under which the binary at `member_path` finds `search_directory`.
/// `None` unless that directory is relative to `$ORIGIN` and stays inside the tree.
fn top_level_name(member_path: &str, search_directory: &str) -> Option<String> {
    let from_origin = search_directory.strip_prefix("$ORIGIN/")?;
    let from_tree = normalize(&Path::new(member_path).with_file_name(from_origin));
    let name = from_tree.iter().next()?.to_str()?;
    (name != "..").then(|| name.to_owned())
}
