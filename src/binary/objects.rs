//! The symbols of an object file, as the linker sees them.

use std::path::Path;

use anyhow::Result;
use object::{Object, ObjectSymbol, ReadCache, SymbolScope};

/// The names of an object's global symbols.
#[derive(Default)]
pub struct ObjectSymbols {
    pub defined: Vec<String>,
    /// Those of `defined` that a shared library would not export.
    pub hidden: Vec<String>,
    pub undefined: Vec<String>,
}

impl ObjectSymbols {
    /// An object that holds only a compiler's bytecode, as with `-flto`, shows no symbols.
    pub fn of_file(path: &Path) -> Result<Self> {
        let cache = ReadCache::new(fs_err::File::open(path)?.into_file());
        let mut symbols = Self::default();
        for symbol in object::File::parse(&cache)?.symbols() {
            if symbol.is_undefined() {
                symbols.undefined.push(symbol.name()?.to_owned());
            } else if symbol.is_global() {
                symbols.defined.push(symbol.name()?.to_owned());
                if symbol.scope() == SymbolScope::Linkage {
                    symbols.hidden.push(symbol.name()?.to_owned());
                }
            }
        }
        Ok(symbols)
    }
}
