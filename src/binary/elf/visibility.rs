//! Makes symbols protected: other files can still use them, and the loader binds the file's own
//! uses to them even if the process has others of the same names.

use anyhow::Result;
use object::elf::{DT_SYMTAB, STB_GLOBAL, STT_FUNC, STT_OBJECT, STV_PROTECTED};

use super::file::Elf;
use super::patched::{Overwrites, Patch};
use super::structs::Symbol;
use super::symbols::is_exported;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SymbolKind {
    Function,
    Variable,
}

impl Elf<'_> {
    /// The patch that protects each exported function and variable that is not weak and that
    /// `wanted` accepts. `None` if there is none.
    pub(crate) fn protect_symbols(
        &self,
        wanted: impl Fn(&str, SymbolKind) -> bool,
    ) -> Result<Option<Patch>> {
        let Some(address) = self.dynamic_value(DT_SYMTAB) else {
            return Ok(None);
        };
        let mut names = self.dynamic_strings()?.preloaded()?;
        let mut symbols: Vec<Symbol> = Vec::new();
        let mut is_edited = false;
        self.scan_symbols(|mut symbol| {
            if let Some(kind) = kind_of_strong_export(&symbol)
                && symbol.other.visibility() != STV_PROTECTED
                && wanted(&names.get(symbol.name)?, kind)
            {
                symbol.other = symbol.other.with_visibility(STV_PROTECTED);
                is_edited = true;
            }
            symbols.push(symbol);
            Ok(())
        })?;
        if !is_edited {
            return Ok(None);
        }

        let table = self.encoding().encode(&symbols);
        let offset = self.offset_of(address, table.len() as u64, "symbol table")?;
        let mut overwrites = Overwrites::default();
        overwrites.add(offset, table)?;
        Ok(Some(overwrites.apply_to(0..self.size)))
    }
}

fn kind_of_strong_export(symbol: &Symbol) -> Option<SymbolKind> {
    if !is_exported(symbol) || symbol.info.st_bind() != STB_GLOBAL {
        return None;
    }
    match symbol.info.st_type() {
        STT_FUNC => Some(SymbolKind::Function),
        STT_OBJECT => Some(SymbolKind::Variable),
        _ => None,
    }
}
