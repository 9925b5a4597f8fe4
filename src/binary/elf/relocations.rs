//! Which imports the loader has to resolve, and when. An import that no relocation uses, as
//! `--gc-sections` can leave behind, is never looked up.

use std::collections::HashMap;

use anyhow::Result;
use object::elf::{
    DF_1_NOW, DF_BIND_NOW, DT_BIND_NOW, DT_FLAGS, DT_FLAGS_1, DT_JMPREL, DT_PLTREL, DT_PLTRELSZ,
    DT_REL, DT_RELA, DT_RELASZ, DT_RELSZ, DynamicFlags, DynamicFlags1, DynamicTag,
};

use super::file::Elf;
use super::structs::{Relocation, RelocationWithAddend};

const TABLE: &str = "relocation table";

/// When the loader resolves an import, unless its caller asks for `RTLD_NOW` as Python does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Binding {
    AtLoad,
    AtFirstCall,
}

/// The dynamic entries that describe one table of relocations.
struct RelocationTable {
    address: DynamicTag,
    size: DynamicTag,
    has_addends: bool,
    binding: Binding,
}

impl Elf<'_> {
    /// The imports that a relocation uses, by name.
    pub(crate) fn bindings(&self) -> Result<HashMap<String, Binding>> {
        let mut undefined = self.undefined_symbols()?;
        let mut by_index: HashMap<u64, Option<Binding>> = HashMap::new();
        by_index.extend(undefined.iter().map(|(index, _)| (*index as u64, None)));
        for table in self.relocation_tables() {
            self.scan_relocated_symbols(&table, |index| {
                if let Some(binding) = by_index.get_mut(&index) {
                    *binding = Some(table.binding);
                }
            })?;
        }

        undefined.sort_by_key(|(_, symbol)| symbol.name);
        let mut bindings = HashMap::new();
        let mut strings = self.dynamic_strings()?;
        for (index, symbol) in undefined {
            if let Some(binding) = by_index[&(index as u64)] {
                bindings.insert(strings.get(symbol.name)?.into_owned(), binding);
            }
        }
        Ok(bindings)
    }

    /// The table of calls comes first, so that any other use of a function overrides its binding.
    fn relocation_tables(&self) -> [RelocationTable; 3] {
        let flags = |tag| self.dynamic_value(tag).unwrap_or(0);
        let binds_now = self.dynamic_value(DT_BIND_NOW).is_some()
            || DynamicFlags(flags(DT_FLAGS)).contains(DF_BIND_NOW)
            || DynamicFlags1(flags(DT_FLAGS_1)).contains(DF_1_NOW);
        let calls = RelocationTable {
            address: DT_JMPREL,
            size: DT_PLTRELSZ,
            has_addends: self.dynamic_value(DT_PLTREL) == Some(DT_RELA.0 as u64),
            binding: if binds_now {
                Binding::AtLoad
            } else {
                Binding::AtFirstCall
            },
        };
        let of_data = |address, size, has_addends| RelocationTable {
            address,
            size,
            has_addends,
            binding: Binding::AtLoad,
        };
        [
            calls,
            of_data(DT_RELA, DT_RELASZ, true),
            of_data(DT_REL, DT_RELSZ, false),
        ]
    }

    /// Calls `visit` with the symbol index of each relocation in `table`.
    fn scan_relocated_symbols(
        &self,
        table: &RelocationTable,
        mut visit: impl FnMut(u64),
    ) -> Result<()> {
        let size = self.dynamic_value(table.size).unwrap_or(0);
        let Some(address) = self.dynamic_value(table.address).filter(|_| size > 0) else {
            return Ok(());
        };
        let offset = self.offset_of(address, size, TABLE)?;
        let type_bits = if self.encoding().is_64_bit { 32 } else { 8 };
        let mut visit_info = |info: u64| {
            visit(info >> type_bits);
            Ok(())
        };
        if table.has_addends {
            let count = size / self.encoding().size_of::<RelocationWithAddend>();
            self.scan_table(offset, count, TABLE, |it: RelocationWithAddend| {
                visit_info(it.info)
            })
        } else {
            let count = size / self.encoding().size_of::<Relocation>();
            self.scan_table(offset, count, TABLE, |it: Relocation| visit_info(it.info))
        }
    }
}
