//! Decides which links and copies the tree of an editable install holds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::package::tree::{is_build_product, is_tool_state, utf8_file_name};
use crate::package::{Member, MemberContent, Members};
use crate::sys::paths::member_path;

/// What stands at one path of the tree.
pub enum TreeEntry<'a> {
    /// A symbolic link to this file or directory of the source tree.
    Link(PathBuf),
    Copy(&'a Member),
}

/// What the tree should hold.
pub struct TreeLayout<'a> {
    /// The links and copies, by their path in the tree.
    pub entries: BTreeMap<String, TreeEntry<'a>>,
    pub built: &'a Members,
}

impl<'a> TreeLayout<'a> {
    pub fn new(
        packages: &[PathBuf],
        built: &'a Members,
        is_source: impl Fn(&Path) -> bool,
    ) -> Result<Self> {
        let mut entries = BTreeMap::new();
        for member in built.iter() {
            let entry = match &member.content {
                // A binary is copied, so that its `$ORIGIN` is in the tree.
                MemberContent::File { path, .. }
                    if is_source(path) && member.content.binary_format()?.is_none() =>
                {
                    TreeEntry::Link(path.clone())
                }
                _ => TreeEntry::Copy(member),
            };
            entries.insert(member.path.clone(), entry);
        }

        let mut layout = Self { entries, built };
        for package in packages {
            layout.link_sources(package, utf8_file_name(package)?)?;
        }
        Ok(layout)
    }

    /// Whether `path` is a real directory in the tree, because something built lies below it.
    pub fn has_directory(&self, path: &str) -> bool {
        self.built.under(path).next().is_some()
    }

    /// Whether `path` is a top-level name that the project does not use, and so a neighbour can.
    pub fn is_unused_top_level(&self, path: &str) -> bool {
        !path.contains('/') && !self.entries.contains_key(path) && !self.has_directory(path)
    }

    /// Adds the links that make `source` appear at `path`. A directory that gets nothing built is
    /// linked whole, so that files added to it later show too.
    fn link_sources(&mut self, source: &Path, path: &str) -> Result<()> {
        if !self.has_directory(path) {
            self.entries
                .entry(path.to_owned())
                .or_insert_with(|| TreeEntry::Link(source.to_owned()));
            return Ok(());
        }
        for child in fs_err::read_dir(source)? {
            let child = child?.path();
            let name = utf8_file_name(&child)?;
            if !is_tool_state(name) && !is_build_product(name) {
                self.link_sources(&child, &member_path(path, name))?;
            }
        }
        Ok(())
    }
}
