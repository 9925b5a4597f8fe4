//! Keeps the table of needed symbol versions in step with the needed libraries.
//!
//! The loader aborts on a row whose library is not among the needed ones. So a row is renamed or
//! removed with its library.

use std::collections::BTreeSet;

use anyhow::Result;
use object::elf::{
    DT_VERDEF, DT_VERNEED, DT_VERNEEDNUM, DT_VERSYM, SHT_GNU_VERNEED, SHT_GNU_VERSYM, SHT_PROGBITS,
    VER_NDX_GLOBAL, VersionIndex, VersymIndex,
};

use super::Patcher;
use crate::binary::elf::edits::Edits;
use crate::binary::elf::linking::VerneedRow;
use crate::binary::elf::structs::Verneed;
use crate::binary::elf::symbols::VERSYM_SIZE;

impl Patcher<'_> {
    pub(super) fn edit_version_needs(&mut self, edits: &Edits) -> Result<()> {
        let mut old_strings = self.elf.dynamic_strings()?;
        let rows = self.elf.verneed_rows()?;
        let Some(table_offset) = rows.first().map(|row| row.offset) else {
            return Ok(());
        };

        let mut kept = Vec::new();
        let mut removed_versions = BTreeSet::new();
        for mut row in rows {
            let library = old_strings.get(row.verneed.name)?;
            if edits.remove.contains(&*library) {
                removed_versions.extend(row.versions.iter().map(|version| version.index.index()));
                continue;
            }
            if let Some(new_name) = edits.rename.get(&*library) {
                row.verneed.name = self.strings.intern(new_name);
            }
            kept.push(row);
        }

        self.relink_rows(&kept, table_offset)?;
        if !removed_versions.is_empty() {
            self.unversion_symbols(&removed_versions)?;
            self.set_row_count(kept.len() as u64);
        }
        Ok(())
    }

    /// Writes `rows` so that each links to the next, past any that were removed. Each stays where
    /// it is, except that the first moves to `table_offset`, where the loader starts.
    fn relink_rows(&mut self, rows: &[VerneedRow], table_offset: u64) -> Result<()> {
        for (index, row) in rows.iter().enumerate() {
            let offset = if index == 0 { table_offset } else { row.offset };
            let verneed = Verneed {
                first_version: row.offset + row.verneed.first_version - offset,
                next: rows.get(index + 1).map_or(0, |next| next.offset - offset),
                ..row.verneed
            };
            let bytes = self.elf.encoding().encode(&[verneed]);
            self.overwrites.add(offset, bytes)?;
        }
        Ok(())
    }

    /// Makes the symbols that have one of `versions` unversioned.
    fn unversion_symbols(&mut self, versions: &BTreeSet<VersionIndex>) -> Result<()> {
        let Some(mut table) = self.elf.versym_table()? else {
            return Ok(());
        };
        let encoding = self.elf.encoding();
        let unversioned = encoding.encode(&[VersymIndex::from(VER_NDX_GLOBAL)]);
        for entry in table.bytes.chunks_exact_mut(VERSYM_SIZE) {
            if versions.contains(&encoding.decode::<VersymIndex>(entry).index()) {
                entry.copy_from_slice(&unversioned);
            }
        }
        self.overwrites.add(table.offset, table.bytes)
    }

    /// States the new number of rows, and retires the tables that are left with no use.
    fn set_row_count(&mut self, count: u64) {
        let keeps_verneed = count > 0;
        // glibc crashes on symbol versions in a file that neither needs nor defines a version.
        let keeps_versym = keeps_verneed || self.elf.dynamic_value(DT_VERDEF).is_some();

        self.set_dynamic_value(DT_VERNEEDNUM, count);
        self.dynamic.retain(|entry| match entry.tag {
            DT_VERNEED | DT_VERNEEDNUM => keeps_verneed,
            DT_VERSYM => keeps_versym,
            _ => true,
        });

        for section in &mut self.sections {
            if section.kind == SHT_GNU_VERNEED {
                section.info = count;
            }
            let is_retired = match section.kind {
                SHT_GNU_VERNEED => !keeps_verneed,
                SHT_GNU_VERSYM => !keeps_versym,
                _ => false,
            };
            if is_retired {
                section.kind = SHT_PROGBITS;
                section.link = 0;
            }
        }
    }
}
