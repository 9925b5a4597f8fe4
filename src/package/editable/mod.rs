//! An editable install: a tree in the build directory that is laid out like the wheel, and an
//! import hook that leads to it.
//!
//! The tree holds what was built, among links to the sources. So a module finds a library beside
//! its own `__file__`, `$ORIGIN` means what it does in the wheel, and nothing is written into the
//! source tree. `layout` decides what the tree holds, and `sync` makes it so. `neighbours` lists
//! the other installed packages that binaries reach through `$ORIGIN`, for the hook to link. The
//! hook also links the sources that are newer than the last build.
//!
//! `hook.py` is copied into each install, so any edit to it changes the bytes of editable wheels.

mod layout;
mod neighbours;
mod sync;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use self::layout::TreeLayout;
use super::tree::{leftover_patterns, utf8_file_name, utf8_part};
use super::{Member, Members};
use crate::spec::name::Name;
use crate::sys::atomic::AtomicFile;
use crate::sys::fingerprints::Fingerprints;

/// What an editable install is made from.
pub struct Editable<'a> {
    /// The directory that stands in for site-packages.
    pub tree: &'a Path,
    /// The package directories and single modules in the source tree.
    pub packages: &'a [PathBuf],
    /// All else that the wheel would put into site-packages.
    pub built: &'a Members,
}

impl Editable<'_> {
    /// The files that stand for the project in site-packages: the hook's module, and the `.pth`
    /// file that imports it.
    pub fn hook(&self, name: &Name) -> Result<[Member; 2]> {
        let sources = self.sources_by_import_name()?;
        let tree = utf8_part(self.tree, self.tree)?;
        let module = format!("_{}_editable", name.escaped());
        // JSON's strings and objects are Python's too.
        let arguments = [json!(tree), json!(sources), json!(leftover_patterns())];
        let call = format!("install({})", arguments.map(|it| it.to_string()).join(", "));
        let code = format!("{}\n\n{call}\n", include_str!("hook.py"));
        let path_file = format!("{tree}\nimport {module}\n");
        Ok([
            Member::bytes(format!("{module}.py"), code),
            Member::bytes(format!("{module}.pth"), path_file),
        ])
    }

    /// Each top-level name that the hook answers for, with the path of its source. The path is
    /// empty for a name that is only built.
    fn sources_by_import_name(&self) -> Result<BTreeMap<&str, &str>> {
        let mut sources = BTreeMap::new();
        for member in self.built.iter() {
            let name = member.path.split(['/', '.']).next().unwrap_or_default();
            if !name.is_empty() {
                sources.insert(name, "");
            }
        }
        for package in self.packages {
            let name = utf8_file_name(package)?.trim_end_matches(".py");
            sources.insert(name, utf8_part(package, package)?);
        }
        Ok(sources)
    }

    /// Makes the tree hold exactly this build. A member for whose file `is_source` holds is linked,
    /// so that edits to it show at once, unless it is a binary.
    pub fn update_tree(
        &self,
        is_source: impl Fn(&Path) -> bool,
        fingerprints: &Fingerprints,
    ) -> Result<()> {
        let layout = TreeLayout::new(self.packages, self.built, is_source)?;

        // This file is never committed. Its lock makes runs for different variants take turns.
        let _lock = AtomicFile::create(&self.tree.with_extension("lock"))?;
        sync::update(self.tree, &layout, fingerprints)?;
        neighbours::update(self.tree, &layout)
    }
}
