//! What a library offers the loader: its symbols, with their versions.

use anyhow::{Result, ensure};
use object::elf::DT_VERDEF;

use super::file::Elf;
use super::structs::Verdef;
use super::symbols::is_exported;

const MAX_VERSIONS: usize = 1 << 15;
/// The most bytes that the names of all versions may add up to.
const MAX_VERSION_TEXT: u64 = 2 << 20;
const VERDEF_TABLE: &str = "version-definitions table";
/// The index of a library's oldest version. The one before it stands for the library itself.
const OLDEST_VERSION: u16 = 2;

/// One definition of a symbol. A library may have several, each with another version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Definition {
    /// The index of its version among [`Elf::defined_versions`]. `None` if it has no version.
    pub version_index: Option<u16>,
    /// Whether a reference without a version can bind to it.
    pub serves_unversioned: bool,
}

impl Elf<'_> {
    /// Calls `visit` with the name and definition of each symbol that other files can use.
    pub(crate) fn scan_definitions(&self, mut visit: impl FnMut(&str, Definition)) -> Result<()> {
        if !self.is_dynamic() {
            return Ok(());
        }
        let mut exported = Vec::new();
        let mut index = 0;
        self.scan_symbols(|symbol| {
            if is_exported(&symbol) {
                exported.push((symbol.name, index));
            }
            index += 1;
            Ok(())
        })?;
        // In this order, the string table is read once from start to end.
        exported.sort_unstable();

        let versions = self.versym_table()?;
        let mut strings = self.dynamic_strings()?;
        for (name, index) in exported {
            let versions = versions.as_ref();
            let version_index = versions.and_then(|it| it.version_of(index, self.encoding()));
            let entry = versions.and_then(|it| it.entry(index, self.encoding()));
            let is_default = entry.is_none_or(|entry| !entry.is_hidden());
            let definition = Definition {
                version_index,
                serves_unversioned: is_default || version_index == Some(OLDEST_VERSION),
            };
            visit(&strings.get(name)?, definition);
        }
        Ok(())
    }

    /// The symbol versions that the file defines, each with its index.
    pub(crate) fn defined_versions(&self) -> Result<Vec<(u16, String)>> {
        let Some(address) = self.dynamic_value(DT_VERDEF) else {
            return Ok(Vec::new());
        };
        let row_size = self.encoding().size_of::<Verdef>();
        let mut offset = self.offset_of(address, row_size, VERDEF_TABLE)?;
        let mut strings = self.dynamic_strings()?.with_text_limit(MAX_VERSION_TEXT);
        let mut versions = Vec::new();
        loop {
            ensure!(
                versions.len() < MAX_VERSIONS,
                "its {VERDEF_TABLE} passes the limit of {MAX_VERSIONS} entries"
            );
            let row: Verdef = self.read_struct(offset, VERDEF_TABLE)?;
            let name: u32 = self.read_struct(offset + row.first_name, VERDEF_TABLE)?;
            versions.push((row.index, strings.get(name.into())?.into_owned()));
            if row.next == 0 {
                return Ok(versions);
            }
            offset += row.next;
        }
    }

    /// Whether `text` is part of the name of any dynamic symbol, version or needed library.
    pub(crate) fn mentions(&self, text: &str) -> Result<bool> {
        Ok(self.is_dynamic() && self.dynamic_strings()?.holds(text)?)
    }
}
