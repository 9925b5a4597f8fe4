//! Dynamic symbols.

use anyhow::{Result, bail, ensure};

use super::file::Elf;
use super::records::*;

const MAX_SYMBOLS: u64 = 1 << 22;
const MAX_IMPORTS: usize = 1 << 18;
const MAX_IMPORT_TEXT: u64 = 32 << 20;
const STB_LOCAL: u64 = 0;
const STB_WEAK: u64 = 2;
/// The rest of a version index marks the version as hidden.
pub const VERSION_INDEX_BITS: u64 = 0x7fff;
pub const UNVERSIONED: u64 = 1;

/// A symbol that another file must provide.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Import {
    pub name: String,
    /// The `VersionNeed::index` of its version, if it has one.
    pub version_index: Option<u16>,
    /// The file loads without it.
    pub is_weak: bool,
}

impl Elf<'_> {
    pub fn imports(&self) -> Result<Vec<Import>> {
        let mut undefined = Vec::new();
        self.for_each_symbol(|index, symbol| {
            if symbol.section == 0 && symbol.name != 0 {
                ensure!(
                    undefined.len() < MAX_IMPORTS,
                    "it imports more than the limit of {MAX_IMPORTS} symbols"
                );
                undefined.push((index, symbol));
            }
            Ok(())
        })?;
        if undefined.is_empty() {
            return Ok(Vec::new());
        }
        let versions = self
            .symbol_versions()?
            .map(|(_, bytes)| bytes)
            .unwrap_or_default();
        let mut strings = self.dynamic_strings()?.at_most(MAX_IMPORT_TEXT);
        // In table order, most names are in the window that the one before them loaded.
        undefined.sort_by_key(|(_, symbol)| symbol.name);
        let import = |(index, symbol): (usize, Symbol)| {
            let version = versions
                .get(index * 2..index * 2 + 2)
                .map(|bytes| self.encoding().number(bytes));
            let version = version
                .map(|version| version & VERSION_INDEX_BITS)
                .filter(|index| *index > UNVERSIONED);
            Ok(Import {
                name: strings.get(symbol.name)?.into_owned(),
                version_index: version.map(|index| index as u16),
                is_weak: symbol.info >> 4 == STB_WEAK,
            })
        };
        undefined.into_iter().map(import).collect()
    }

    /// The symbols that other files can use, among those that `wanted` accepts.
    pub fn exports(&self, mut wanted: impl FnMut(&str) -> bool) -> Result<Vec<String>> {
        const HIDDEN_OR_INTERNAL: [u64; 2] = [1, 2];
        if !self.is_dynamic() {
            return Ok(Vec::new());
        }
        let (mut strings, mut names) = (self.dynamic_strings()?.expect_many()?, Vec::new());
        self.for_each_symbol(|_, symbol| {
            if symbol.section != 0
                && symbol.info >> 4 != STB_LOCAL
                && !HIDDEN_OR_INTERNAL.contains(&(symbol.other & 3))
            {
                names.extend(
                    Some(strings.get(symbol.name)?)
                        .filter(|name| wanted(name))
                        .map(String::from),
                );
            }
            Ok(())
        })?;
        Ok(names)
    }

    /// The offset and bytes of the table that gives each symbol's version.
    pub(super) fn symbol_versions(&self) -> Result<Option<(u64, Vec<u8>)>> {
        const WHAT: &str = "symbol version table";
        let Some(address) = self.value(DT_VERSYM) else {
            return Ok(None);
        };
        let length = self.symbol_count()? * 2;
        let offset = self.offset_of(address, length, WHAT)?;
        Ok(Some((offset, self.bytes(offset, length, WHAT)?)))
    }

    fn for_each_symbol(&self, mut visit: impl FnMut(usize, Symbol) -> Result<()>) -> Result<()> {
        let Some(address) = self.value(DT_SYMTAB) else {
            return Ok(());
        };
        let count = self.symbol_count()?;
        let offset = self.offset_of(
            address,
            count * self.encoding().size_of::<Symbol>(),
            "symbol table",
        )?;
        let mut index = 0;
        self.for_each_record(offset, count, "symbol table", |symbol| {
            index += 1;
            visit(index - 1, symbol)
        })
    }

    /// The dynamic section does not state the count. Without section headers, a hash table implies it.
    fn symbol_count(&self) -> Result<u64> {
        let Some(table) = self.value(DT_SYMTAB) else {
            return Ok(0);
        };
        let symbol_size = self.encoding().size_of::<Symbol>();
        let section = self
            .sections
            .iter()
            .find(|section| (section.kind, section.address) == (SHT_DYNSYM, table));
        let count = match (section, self.value(DT_GNU_HASH), self.value(DT_HASH)) {
            (Some(section), ..) => section.size / symbol_size,
            (None, Some(address), _) => match self.count_by_gnu_hash(address)? {
                Some(count) => count,
                // Nothing is exported, so nothing is hashed. The symbols end where the next table starts.
                None => {
                    let tables = [DT_STRTAB, DT_VERSYM, DT_VERNEED, DT_GNU_HASH, DT_HASH];
                    let distances = tables
                        .iter()
                        .filter_map(|tag| self.value(*tag)?.checked_sub(table));
                    distances.min().unwrap_or(0) / symbol_size
                }
            },
            (None, None, Some(address)) => {
                self.records::<Word>(self.offset_of(address, 8, "hash table")?, 2, "hash table")?[1]
                    .value
            }
            (None, None, None) => 0,
        };
        ensure!(
            count <= MAX_SYMBOLS,
            "it has {count} dynamic symbols, and the limit is {MAX_SYMBOLS}"
        );
        Ok(count)
    }

    fn count_by_gnu_hash(&self, address: u64) -> Result<Option<u64>> {
        const WHAT: &str = "hash table";
        const LONGEST_CHAIN: u64 = 1 << 16;
        let offset = self.offset_of(address, 16, WHAT)?;
        let head: Vec<Word> = self.records(offset, 4, WHAT)?;
        let (bucket_count, first_hashed, filter_words) =
            (head[0].value, head[1].value, head[2].value);
        ensure!(
            bucket_count <= MAX_SYMBOLS,
            "its {WHAT} passes the limit of {MAX_SYMBOLS} buckets"
        );
        let buckets = offset + 16 + filter_words * self.encoding().word() as u64;
        let mut last_chain = 0;
        self.for_each_record(buckets, bucket_count, WHAT, |bucket: Word| {
            last_chain = last_chain.max(bucket.value);
            Ok(())
        })?;
        if last_chain == 0 || last_chain < first_hashed {
            return Ok(None);
        }
        for index in last_chain..last_chain + LONGEST_CHAIN {
            if self
                .record::<Word>(buckets + (bucket_count + index - first_hashed) * 4, WHAT)?
                .value
                & 1
                == 1
            {
                return Ok(Some(index + 1));
            }
        }
        bail!("a chain of its {WHAT} does not end")
    }
}
