//! The dynamic symbols: what a file imports and exports.

use anyhow::{Result, bail, ensure};
use object::elf::{
    DT_GNU_HASH, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_VERNEED, DT_VERSYM, SHN_UNDEF, SHT_DYNSYM,
    STB_LOCAL, STB_WEAK, STV_HIDDEN, STV_INTERNAL, VersymIndex,
};

use super::encoding::Encoding;
use super::file::Elf;
use super::structs::Symbol;

const MAX_SYMBOLS: u64 = 1 << 22;
const MAX_IMPORTS: usize = 1 << 18;
/// The most bytes that the names of all imports may add up to.
const MAX_IMPORT_TEXT: u64 = 32 << 20;
const MAX_HASH_CHAIN_LENGTH: u64 = 1 << 16;
const HASH_TABLE: &str = "hash table";
pub(super) const VERSYM_SIZE: usize = size_of::<VersymIndex>();

/// A symbol that another file must provide.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Import {
    pub name: String,
    /// The `VersionNeed::index` of the symbol's version, if it has one.
    pub version_index: Option<u16>,
    /// The file loads even if no library provides the symbol.
    pub is_weak: bool,
}

/// The table that gives the version of each dynamic symbol, as the file stores it.
pub(super) struct VersymTable {
    /// Where the table is in the file.
    pub offset: u64,
    pub bytes: Vec<u8>,
}

impl VersymTable {
    /// The entry of the symbol at `symbol_index`.
    pub fn entry(&self, symbol_index: usize, encoding: Encoding) -> Option<VersymIndex> {
        let bytes = self.bytes.chunks_exact(VERSYM_SIZE).nth(symbol_index)?;
        Some(encoding.decode(bytes))
    }

    /// The version index of the symbol at `symbol_index`, unless that symbol is unversioned.
    pub fn version_of(&self, symbol_index: usize, encoding: Encoding) -> Option<u16> {
        let version = self.entry(symbol_index, encoding)?;
        if version.is_local() || version.is_global() {
            return None;
        }
        Some(version.index().0)
    }
}

impl Elf<'_> {
    /// The symbols that other files must provide, in the order of the string table.
    pub fn imports(&self) -> Result<Vec<Import>> {
        let mut undefined = self.undefined_symbols()?;
        if undefined.is_empty() {
            return Ok(Vec::new());
        }
        let versions = self.versym_table()?;
        let mut strings = self.dynamic_strings()?.with_text_limit(MAX_IMPORT_TEXT);
        // In this order, most names were already read along with the name before them.
        undefined.sort_by_key(|(_, symbol)| symbol.name);

        let mut imports = Vec::with_capacity(undefined.len());
        for (index, symbol) in undefined {
            imports.push(Import {
                name: strings.get(symbol.name)?.into_owned(),
                version_index: versions
                    .as_ref()
                    .and_then(|table| table.version_of(index, self.encoding())),
                is_weak: symbol.info.st_bind() == STB_WEAK,
            });
        }
        Ok(imports)
    }

    /// The symbols that other files can use, among those that `wanted` accepts.
    pub fn exports(&self, mut wanted: impl FnMut(&str) -> bool) -> Result<Vec<String>> {
        if !self.is_dynamic() {
            return Ok(Vec::new());
        }
        let mut strings = self.dynamic_strings()?.preloaded()?;
        let mut names = Vec::new();
        self.scan_symbols(|symbol| {
            if is_exported(&symbol) {
                let name = strings.get(symbol.name)?;
                if wanted(&name) {
                    names.push(name.into_owned());
                }
            }
            Ok(())
        })?;
        Ok(names)
    }

    pub(super) fn versym_table(&self) -> Result<Option<VersymTable>> {
        const WHAT: &str = "symbol version table";
        let Some(address) = self.dynamic_value(DT_VERSYM) else {
            return Ok(None);
        };
        let length = self.symbol_count()? * VERSYM_SIZE as u64;
        let offset = self.offset_of(address, length, WHAT)?;
        let bytes = self.read_bytes(offset, length, WHAT)?;
        Ok(Some(VersymTable { offset, bytes }))
    }

    /// The named symbols that the file does not define, each with its index in the symbol table.
    pub(super) fn undefined_symbols(&self) -> Result<Vec<(usize, Symbol)>> {
        let mut undefined = Vec::new();
        let mut index = 0;
        self.scan_symbols(|symbol| {
            if symbol.section == SHN_UNDEF && symbol.name != 0 {
                ensure!(
                    undefined.len() < MAX_IMPORTS,
                    "it imports more than the limit of {MAX_IMPORTS} symbols"
                );
                undefined.push((index, symbol));
            }
            index += 1;
            Ok(())
        })?;
        Ok(undefined)
    }

    /// Calls `visit` with each dynamic symbol, in order.
    pub(super) fn scan_symbols(&self, visit: impl FnMut(Symbol) -> Result<()>) -> Result<()> {
        const WHAT: &str = "symbol table";
        let Some(address) = self.dynamic_value(DT_SYMTAB) else {
            return Ok(());
        };
        let count = self.symbol_count()?;
        let offset = self.offset_of(address, count * self.encoding().size_of::<Symbol>(), WHAT)?;
        self.scan_table(offset, count, WHAT, visit)
    }

    /// The number of dynamic symbols, which the dynamic section does not state. It comes from the
    /// section header if there is one, and otherwise from a hash table.
    fn symbol_count(&self) -> Result<u64> {
        let Some(table_address) = self.dynamic_value(DT_SYMTAB) else {
            return Ok(0);
        };
        let symbol_size = self.encoding().size_of::<Symbol>();
        let section = self
            .sections
            .iter()
            .find(|section| section.kind == SHT_DYNSYM && section.address == table_address);

        let count = if let Some(section) = section {
            section.size / symbol_size
        } else if let Some(address) = self.dynamic_value(DT_GNU_HASH) {
            // A file that exports nothing hashes nothing. Its symbols end at the next table.
            self.end_of_gnu_hashed_symbols(address)?
                .unwrap_or_else(|| self.distance_to_next_table(table_address) / symbol_size)
        } else if let Some(address) = self.dynamic_value(DT_HASH) {
            let (_, [_bucket_count, symbol_count]) = self.hash_table_header(address)?;
            symbol_count
        } else {
            0
        };
        ensure!(
            count <= MAX_SYMBOLS,
            "it has {count} dynamic symbols, and the limit is {MAX_SYMBOLS}"
        );
        Ok(count)
    }

    /// The distance from `address` to the nearest dynamic table that can follow the symbols.
    fn distance_to_next_table(&self, address: u64) -> u64 {
        [DT_STRTAB, DT_VERSYM, DT_VERNEED, DT_GNU_HASH, DT_HASH]
            .into_iter()
            .filter_map(|tag| self.dynamic_value(tag)?.checked_sub(address))
            .min()
            .unwrap_or(0)
    }

    /// Reads the header of the hash table at `address`. Returns the file offset at which the header
    /// ends, and its `N` numbers.
    fn hash_table_header<const N: usize>(&self, address: u64) -> Result<(u64, [u64; N])> {
        let size = N as u64 * self.encoding().size_of::<u32>();
        let offset = self.offset_of(address, size, HASH_TABLE)?;
        let numbers: Vec<u32> = self.read_table(offset, N as u64, HASH_TABLE)?;
        let numbers = std::array::from_fn(|index| numbers[index].into());
        Ok((offset + size, numbers))
    }

    /// The index after the last symbol in the GNU hash table at `address`, unless it is empty.
    ///
    /// The table is a header, a Bloom filter, buckets and chains. A bucket holds the index of its
    /// first symbol. The chains have an entry for each hashed symbol, which is odd if the symbol is
    /// its bucket's last.
    fn end_of_gnu_hashed_symbols(&self, address: u64) -> Result<Option<u64>> {
        let (filter_offset, header) = self.hash_table_header(address)?;
        let [bucket_count, first_hashed, filter_length, _filter_shift] = header;
        ensure!(
            bucket_count <= MAX_SYMBOLS,
            "its {HASH_TABLE} passes the limit of {MAX_SYMBOLS} buckets"
        );
        let entry_size = self.encoding().size_of::<u32>();
        let buckets_offset = filter_offset + filter_length * self.encoding().address_size();
        let chains_offset = buckets_offset + bucket_count * entry_size;

        let mut last_chain_start = 0;
        self.scan_table(buckets_offset, bucket_count, HASH_TABLE, |bucket: u32| {
            last_chain_start = last_chain_start.max(u64::from(bucket));
            Ok(())
        })?;
        if last_chain_start == 0 || last_chain_start < first_hashed {
            return Ok(None);
        }

        for index in last_chain_start..last_chain_start + MAX_HASH_CHAIN_LENGTH {
            let offset = chains_offset + (index - first_hashed) * entry_size;
            let entry: u32 = self.read_struct(offset, HASH_TABLE)?;
            if entry & 1 == 1 {
                return Ok(Some(index + 1));
            }
        }
        bail!("a chain of its {HASH_TABLE} does not end")
    }
}

pub(super) fn is_exported(symbol: &Symbol) -> bool {
    symbol.section != SHN_UNDEF
        && symbol.info.st_bind() != STB_LOCAL
        && !matches!(symbol.other.visibility(), STV_HIDDEN | STV_INTERNAL)
}
