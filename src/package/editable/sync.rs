//! Makes the tree on disk match its layout, and touches only what differs.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use walkdir::{DirEntry, WalkDir};

use super::layout::{TreeEntry, TreeLayout};
use super::neighbours;
use crate::package::{Member, MemberContent};
use crate::sys::atomic::AtomicFile;
use crate::sys::fingerprints::Fingerprints;

pub fn update(tree: &Path, layout: &TreeLayout, fingerprints: &Fingerprints) -> Result<()> {
    fs_err::create_dir_all(tree)?;
    // Removal comes first, or a write could go through an old link into the source tree.
    remove_stale_entries(tree, layout)?;

    for (path, entry) in &layout.entries {
        let path = tree.join(path);
        match entry {
            // A link that is still there has the right target.
            TreeEntry::Link(_) if path.is_symlink() => {}
            TreeEntry::Link(target) => {
                fs_err::create_dir_all(path.parent().unwrap_or(tree))?;
                fs_err::os::unix::fs::symlink(target, path)?;
            }
            TreeEntry::Copy(member) => copy_if_changed(member, &path, fingerprints)?,
        }
    }
    Ok(())
}

fn remove_stale_entries(tree: &Path, layout: &TreeLayout) -> Result<()> {
    let walk = WalkDir::new(tree).min_depth(1).contents_first(true);
    let on_disk = walk.into_iter().collect::<Result<Vec<_>, _>>()?;
    for entry in on_disk {
        if fits_layout(&entry, layout) {
            continue;
        }
        if entry.file_type().is_dir() {
            fs_err::remove_dir_all(entry.path())?;
        } else {
            fs_err::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// Whether something in the tree may stay. The bytes of a copy are compared later.
fn fits_layout(on_disk: &DirEntry, layout: &TreeLayout) -> bool {
    let path = on_disk.relative_path().to_string_lossy();
    let kind = on_disk.file_type();
    match layout.entries.get(&*path) {
        Some(TreeEntry::Link(target)) => {
            std::fs::read_link(on_disk.path()).is_ok_and(|found| found == *target)
        }
        Some(TreeEntry::Copy(_)) => kind.is_file(),
        None if kind.is_dir() => layout.has_directory(&path),
        None => {
            let may_be_neighbour = kind.is_symlink() && layout.is_unused_top_level(&path);
            may_be_neighbour || path == neighbours::LIST_FILE
        }
    }
}

/// Copies a member to `path`, unless its bytes and mode are there already. A new file takes the old
/// one's place, so that a running process keeps the library that it has loaded.
fn copy_if_changed(member: &Member, path: &Path, fingerprints: &Fingerprints) -> Result<()> {
    let wanted = match &member.content {
        MemberContent::File { path: source, .. } => fingerprints.digest(source)?,
        content => content.digest()?,
    };
    let exists_with_mode = path
        .metadata()
        .is_ok_and(|metadata| metadata.permissions().mode() & 0o777 == member.mode());
    if exists_with_mode && fingerprints.digest(path)? == wanted {
        return Ok(());
    }

    let mut pending = AtomicFile::create(path)?;
    io::copy(&mut member.content.open()?, pending.file())?;
    let permissions = PermissionsExt::from_mode(member.mode());
    pending.file().set_permissions(permissions)?;
    Ok(pending.commit()?)
}
