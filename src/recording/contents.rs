//! What a binary holds, in a form that stripping leaves alone, so that other edits of it show.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use object::{Object as _, ObjectSection as _, SectionKind};
use serde::{Deserialize, Serialize};

use crate::binary::elf::Elf;
use crate::sys::digest::Digest;

#[derive(Serialize, Deserialize)]
pub struct Contents {
    /// Of the code and data that are loaded, without the loader's own tables.
    pub code: Digest,
    /// All else that acts on the loader or that the binary may read, each as a phrase.
    features: BTreeSet<String>,
    /// The directories of the run path that are relative to the binary.
    pub run_path: BTreeSet<String>,
}

impl Contents {
    /// `None` for a file that is not ELF.
    pub fn of(path: &Path) -> Option<Self> {
        Self::read(path).ok()
    }

    fn read(path: &Path) -> Result<Self> {
        let file = fs_err::File::open(path)?;
        let elf = Elf::parse(&file)?;
        let linking = elf.linking()?;
        let needs = linking.needed.iter();
        let mut features = BTreeSet::from_iter(needs.map(|it| format!("the need for {it}")));
        let exports = elf.exports(|_| true)?.into_iter();
        features.extend(exports.map(|it| format!("the export {it}")));

        let bytes = fs_err::read(path)?;
        let mut code = Vec::new();
        for section in object::File::parse(&*bytes)?.sections() {
            let name = section.name()?;
            match section.kind() {
                SectionKind::Text
                | SectionKind::Data
                | SectionKind::ReadOnlyData
                | SectionKind::ReadOnlyString => {
                    code.push(format!("{name} {}", Digest::of(section.data()?)));
                }
                SectionKind::Other if !name.contains("debug") && name != ".gdb_index" => {
                    features.insert(format!("the section {name}"));
                }
                _ => {}
            }
        }
        // patchelf puts the sections in another order, and pads the file with zeros.
        code.sort();
        let appended = bytes.get(elf.content_end() as usize..).unwrap_or_default();
        if appended.iter().any(|&byte| byte != 0) {
            features.insert(format!("{} bytes at the end", appended.len()));
        }

        let dirs = linking.search_path().into_iter();
        let relative = dirs.filter(|it| it.starts_with('$'));
        Ok(Self {
            code: Digest::of(code.join("\n").as_bytes()),
            features,
            run_path: relative
                .map(|it| it.replace("${ORIGIN}", "$ORIGIN"))
                .map(|it| it.trim_end_matches('/').to_owned())
                .collect(),
        })
    }

    /// What it takes to turn this into `edited`, apart from the run path.
    pub fn edits_to(&self, edited: &Self) -> BTreeSet<String> {
        let added = edited.features.difference(&self.features);
        let removed = self.features.difference(&edited.features);
        let mut edits = BTreeSet::from_iter(added.map(|it| format!("adds {it}")));
        edits.extend(removed.map(|it| format!("removes {it}")));
        if self.code != edited.code {
            edits.insert("changes the code or data".to_owned());
        }
        edits
    }
}
