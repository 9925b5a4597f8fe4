//! Which imports the loader has to resolve, and when. An import that no relocation uses, as
//! `--gc-sections` can leave behind, is never looked up.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use object::elf::{
    DF_1_NOW, DF_BIND_NOW, DT_BIND_NOW, DT_FLAGS, DT_FLAGS_1, DT_JMPREL, DT_PLTREL, DT_PLTRELSZ,
    DT_REL, DT_RELA, DT_RELASZ, DT_RELSZ, DynamicFlags, DynamicFlags1, DynamicTag, EM_AARCH64,
    EM_X86_64, PT_TLS, R_AARCH64_TLS_TPREL, R_X86_64_TPOFF64,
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
            self.scan_relocations(&table, |_kind, index| {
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

    /// How many bytes of the file's thread-local variables must lie at a fixed distance from the
    /// thread pointer. One variable with the initial-exec model makes that so for all of them.
    pub(crate) fn static_tls_size(&self) -> Result<u64> {
        let offset_from_thread_pointer = match self.target.machine {
            machine if machine == EM_X86_64.0 => R_X86_64_TPOFF64,
            machine if machine == EM_AARCH64.0 => R_AARCH64_TLS_TPREL,
            _ => return Ok(0),
        };
        let Some(variables) = self.segment(PT_TLS) else {
            return Ok(0);
        };
        let imports = self.undefined_symbols()?;
        let imports: HashSet<_> = imports.iter().map(|(index, _)| *index as u64).collect();
        let mut is_static = false;
        for table in self.relocation_tables() {
            self.scan_relocations(&table, |kind, index| {
                is_static |=
                    kind == u64::from(offset_from_thread_pointer.0) && !imports.contains(&index);
            })?;
        }
        Ok(if is_static { variables.memory_size } else { 0 })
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

    /// Calls `visit` with the kind and the symbol index of each relocation in `table`.
    fn scan_relocations(
        &self,
        table: &RelocationTable,
        mut visit: impl FnMut(u64, u64),
    ) -> Result<()> {
        let size = self.dynamic_value(table.size).unwrap_or(0);
        let Some(address) = self.dynamic_value(table.address).filter(|_| size > 0) else {
            return Ok(());
        };
        let offset = self.offset_of(address, size, TABLE)?;
        let type_bits = if self.encoding().is_64_bit { 32 } else { 8 };
        let mut visit_info = |info: u64| {
            visit(info & ((1 << type_bits) - 1), info >> type_bits);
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
