//! Looks imports up in the files of a scope, as the loader does.
//!
//! A file's definitions are read only when an import is still missing, and only those that some
//! file imports are kept. So an extension of torch does not pay for all of torch's libraries.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::locate::FileId;
use super::process::Process;
use super::promise::Promise;
use crate::sys::error::failure;
use crate::target::Libc;

/// How many times an import may be held against a definition. The largest real wheels take 30 million.
const MAX_COMPARISONS: usize = 1 << 29;
/// How many imports all binaries may have between them, and how long their names may be.
const MAX_IMPORTS: usize = 1 << 22;
const MAX_IMPORT_TEXT: usize = 256 << 20;

/// An index into the names that are imported.
type NameId = usize;

/// An import without which a file does not load.
pub struct Wanted {
    name: NameId,
    /// The index of its version among the file's `version_needs`.
    pub version: Option<usize>,
}

struct Offer {
    file: FileId,
    version: Option<u16>,
    serves_unversioned: bool,
}

pub struct SymbolIndex<'a> {
    process: &'a Process<'a>,
    names: indexmap::IndexSet<String>,
    wanted: HashMap<FileId, Vec<Wanted>>,
}

/// The definitions that have been read so far.
pub struct Lookup<'a> {
    index: &'a SymbolIndex<'a>,
    offers: Vec<Vec<Offer>>,
    /// The versions of each file that has been read, by their indexes.
    versions: HashMap<FileId, HashMap<u16, String>>,
    comparisons: usize,
}

impl<'a> SymbolIndex<'a> {
    /// Reads the imports of every file that is judged.
    pub fn new(process: &'a Process<'a>, promise: &Promise) -> Result<Self> {
        let mut index = Self {
            process,
            names: Default::default(),
            wanted: HashMap::new(),
        };
        let (mut count, mut text) = (0, 0);
        for id in process
            .loads
            .iter()
            .flat_map(|load| process.judged_files(load))
        {
            if index.wanted.contains_key(&id) {
                continue;
            }
            let known = index.names.len();
            let wanted = index.read_imports(id, promise)?;
            count += wanted.len();
            text += index.names[known..].iter().map(String::len).sum::<usize>();
            if count > MAX_IMPORTS || text > MAX_IMPORT_TEXT {
                return Err(too_much(format!(
                    "its binaries import over {MAX_IMPORTS} symbols, or over {} MiB of names",
                    MAX_IMPORT_TEXT >> 20
                )));
            }
            index.wanted.insert(id, wanted);
        }
        Ok(index)
    }

    fn read_imports(&mut self, id: FileId, promise: &Promise) -> Result<Vec<Wanted>> {
        let binary = self.process.binary(id);
        let needs = &binary.linking.version_needs;
        let position_of: HashMap<_, _> = needs.iter().map(|need| need.index).zip(0..).collect();
        let has_versions = promise.platform.libc == Some(Libc::Glibc);
        let mut wanted = Vec::new();
        for import in binary.with_elf(|elf| elf.imports())? {
            let version = import
                .version_index
                .and_then(|it| position_of.get(&it).copied());
            // The linker saw such a symbol in a system library, and `versions` judges its version.
            let is_of_system =
                version.is_some_and(|it: usize| promise.is_system_library(&needs[it].library));
            if !import.is_weak && !is_of_system {
                wanted.push(Wanted {
                    name: self.names.insert_full(import.name).0,
                    version: version.filter(|_| has_versions),
                });
            }
        }
        Ok(wanted)
    }

    pub fn wanted_by(&self, id: FileId) -> &[Wanted] {
        self.wanted.get(&id).map_or(&[], Vec::as_slice)
    }

    pub fn name(&self, wanted: &Wanted) -> &str {
        &self.names[wanted.name]
    }
}

/// Files in which symbols are looked up.
pub struct Scope {
    in_order: Vec<FileId>,
    files: HashSet<FileId>,
}

impl FromIterator<FileId> for Scope {
    fn from_iter<I: IntoIterator<Item = FileId>>(files: I) -> Self {
        let in_order = Vec::from_iter(files);
        let files = in_order.iter().copied().collect();
        Self { in_order, files }
    }
}

impl<'a> Lookup<'a> {
    pub fn new(index: &'a SymbolIndex<'a>) -> Self {
        Self {
            index,
            offers: index.names.iter().map(|_| Vec::new()).collect(),
            versions: HashMap::new(),
            comparisons: 0,
        }
    }

    /// Those imports of `by` among `wanted` that no file of `scope` defines.
    pub fn missing(
        &mut self,
        by: FileId,
        mut wanted: Vec<&'a Wanted>,
        scope: &Scope,
    ) -> Result<Vec<&'a Wanted>> {
        self.drop_defined(by, &mut wanted, scope)?;
        for &file in &scope.in_order {
            if wanted.is_empty() {
                break;
            }
            self.comparisons += 1;
            if !self.versions.contains_key(&file) {
                self.read_definitions(file)?;
                self.drop_defined(by, &mut wanted, scope)?;
            }
        }
        Ok(wanted)
    }

    fn drop_defined(&mut self, by: FileId, wanted: &mut Vec<&Wanted>, scope: &Scope) -> Result<()> {
        self.comparisons += wanted
            .iter()
            .map(|it| self.offers[it.name].len() + 1)
            .sum::<usize>();
        if self.comparisons > MAX_COMPARISONS {
            return Err(too_much(format!(
                "looking its symbols up takes more than the limit of {MAX_COMPARISONS} steps"
            )));
        }
        let needs = &self.index.process.binary(by).linking.version_needs;
        wanted.retain(|it| {
            let version = it.version.map(|position| &needs[position].version);
            let mut offers = self.offers[it.name].iter();
            !offers.any(|offer| scope.files.contains(&offer.file) && self.suits(offer, version))
        });
        Ok(())
    }

    fn suits(&self, offer: &Offer, version: Option<&String>) -> bool {
        match (version, offer.version) {
            (None, _) => offer.serves_unversioned,
            (Some(_), None) => true,
            (Some(wanted), Some(index)) => self.versions[&offer.file].get(&index) == Some(wanted),
        }
    }

    fn read_definitions(&mut self, file: FileId) -> Result<()> {
        let index = self.index;
        let versions = index.process.binary(file).with_elf(|elf| {
            elf.scan_definitions(|name, definition| {
                if let Some(name) = index.names.get_index_of(name) {
                    self.offers[name].push(Offer {
                        file,
                        version: definition.version_index,
                        serves_unversioned: definition.serves_unversioned,
                    });
                }
            })?;
            elf.defined_versions()
        })?;
        self.versions.insert(file, versions.into_iter().collect());
        Ok(())
    }
}

fn too_much(message: String) -> anyhow::Error {
    failure(message, "split the project into several wheels")
}
