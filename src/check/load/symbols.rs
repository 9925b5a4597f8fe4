//! Finds the imports that will not resolve, and says how sure that is.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;

use super::Evidence;
use super::allowed::AllowedSymbols;
use super::locate::{FileId, Home};
use super::lookup::{Lookup, Scope, SymbolIndex, Wanted};
use super::process::Load;
use super::promise::Pythons;
use super::stable_abi::{self, is_python_symbol};
use crate::binary::demangle::is_mangled;
use crate::binary::elf::Binding;
use crate::loader::outside::{OutsideReason, never_copied};
use crate::target::Libc;

/// The libraries that are often absent from the machine that builds, and how their symbols begin.
const KNOWN_PREFIXES: [(&str, &[&str]); 3] = [
    ("libcuda.so", &["cu"]),
    ("libcudart.so", &["cuda", "__cuda"]),
    ("libnvidia-ml.so", &["nvml"]),
];

/// Why an import cannot be relied on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lack {
    Undefined,
    /// Only a library that this particular Python happens to be linked with defines it.
    OnlyWithThisPython,
    OutsideStableAbi,
    /// It joined the stable ABI in this version, after the wheel's oldest Python.
    StableSince((u32, u32)),
}

/// An import that cannot be relied on.
#[derive(Clone, Copy)]
pub struct Unresolved<'a> {
    pub symbol: &'a str,
    pub lack: Lack,
    /// A root under which that is so: an essential one, if there is any.
    pub load: &'a Load,
    /// The loader stops at it, whichever root loads the file.
    pub always_stops_loading: bool,
}

/// The unresolved imports of each file.
pub fn unresolved<'a>(
    evidence: &Evidence<'a>,
    index: &'a SymbolIndex<'a>,
    allowed: &AllowedSymbols,
) -> Result<BTreeMap<FileId, Vec<Unresolved<'a>>>> {
    let process = evidence.process;
    let mut resolver = Resolver {
        evidence,
        index,
        lookup: Lookup::new(index),
        python: process.python.iter().copied().collect(),
        bindings: HashMap::new(),
    };
    let mut load_counts = HashMap::<_, usize>::new();
    // For each file and symbol: what is wrong, and under how many roots.
    let mut found = BTreeMap::<_, (Unresolved, usize)>::new();
    for load in &process.loads {
        // Inside Python, the interpreter's symbols come before those of a libpython.
        let is_provider =
            |id: &FileId| !load.is_in_python() || process.files()[*id].home != Home::Python;
        let scope: Scope = load.scope.iter().copied().filter(is_provider).collect();
        for id in process.judged_files(load) {
            *load_counts.entry(id).or_default() += 1;
            let lacks = resolver.lacks(id, load, &scope)?;
            if lacks.is_empty() {
                continue;
            }
            let exemption =
                allowed.exemption(&process.binary(id).path, &process.binary(load.root).path)?;
            for (symbol, lack) in lacks.into_iter().filter(|(it, _)| !exemption.covers(it)) {
                let Some(binding) = resolver.binding(id, symbol)? else {
                    continue;
                };
                let new = Unresolved {
                    symbol,
                    lack,
                    load,
                    // Python opens modules with RTLD_NOW.
                    always_stops_loading: load.is_in_python() || binding == Binding::AtLoad,
                };
                let (known, count) = found.entry((id, symbol)).or_insert((new, 0));
                *count += 1;
                if load.is_essential() && !(known.load.is_essential() && known.always_stops_loading)
                {
                    *known = new;
                }
            }
        }
    }

    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    for ((id, _), (mut unresolved, count)) in found {
        // A library stays loaded, so the root that has the symbol may well come first.
        if unresolved.lack == Lack::Undefined {
            unresolved.always_stops_loading &= count == load_counts[&id];
        }
        by_file.entry(id).or_default().push(unresolved);
    }
    Ok(by_file)
}

struct Resolver<'a, 'e> {
    evidence: &'e Evidence<'a>,
    index: &'a SymbolIndex<'a>,
    lookup: Lookup<'a>,
    python: Scope,
    bindings: HashMap<FileId, HashMap<String, Binding>>,
}

impl<'a> Resolver<'a, '_> {
    /// The imports of the file `id` that `load` does not safely supply.
    fn lacks(&mut self, id: FileId, load: &Load, scope: &Scope) -> Result<Vec<(&'a str, Lack)>> {
        let index = self.index;
        let mut wanted: Vec<_> = index.wanted_by(id).iter().collect();
        if load.is_in_python() {
            // Settling Python's symbols first spares reading every library of the scope for them.
            wanted = self.without_those_of_python(id, wanted)?;
        }
        let mut missing = self.lookup.missing(id, wanted, scope)?;
        missing.retain(|it| !self.may_be_in_unread_library(id, it, load));
        if !load.is_in_python() {
            return Ok(missing
                .iter()
                .map(|it| (index.name(it), Lack::Undefined))
                .collect());
        }

        let not_in_python = self.lookup.missing(id, missing.clone(), &self.python)?;
        let not_in_python: HashSet<_> = not_in_python.iter().map(|it| index.name(it)).collect();
        let names = missing.iter().map(|it| index.name(it));
        Ok(names
            .map(|name| {
                (
                    name,
                    self.lack_in_python(name, !not_in_python.contains(name)),
                )
            })
            .collect())
    }

    /// `wanted` without the symbols that every Python of the wheel has.
    fn without_those_of_python(
        &mut self,
        id: FileId,
        wanted: Vec<&'a Wanted>,
    ) -> Result<Vec<&'a Wanted>> {
        let index = self.index;
        let (mut of_python, mut others): (Vec<_>, Vec<_>) = wanted
            .into_iter()
            .partition(|it| is_python_symbol(index.name(it)));
        match self.evidence.promise.pythons {
            Pythons::One(_) if self.evidence.knows_python() => {
                of_python = self.lookup.missing(id, of_python, &self.python)?;
            }
            Pythons::StableAbi { oldest, .. } => {
                of_python.retain(|it| {
                    stable_abi::added_in(index.name(it)).is_none_or(|since| since > oldest)
                });
            }
            Pythons::One(_) | Pythons::Any => of_python.clear(),
        }
        others.extend(of_python);
        Ok(others)
    }

    /// What is wrong with an import that no library of the scope defines.
    fn lack_in_python(&self, symbol: &str, python_has_it: bool) -> Lack {
        let is_abi3 = matches!(self.evidence.promise.pythons, Pythons::StableAbi { .. });
        if is_abi3 && is_python_symbol(symbol) {
            if let Some(since) = stable_abi::added_in(symbol) {
                return Lack::StableSince(since);
            }
            if python_has_it || self.evidence.process.python.is_empty() {
                return Lack::OutsideStableAbi;
            }
        }
        if python_has_it {
            Lack::OnlyWithThisPython
        } else {
            Lack::Undefined
        }
    }

    fn may_be_in_unread_library(&self, id: FileId, wanted: &Wanted, load: &Load) -> bool {
        let symbol = self.index.name(wanted);
        if let Some(position) = wanted.version {
            let need = &self.evidence.process.binary(id).linking.version_needs[position];
            return load.file_named(&need.library).is_none();
        }
        let is_stable_abi = matches!(self.evidence.promise.pythons, Pythons::StableAbi { .. });
        if is_stable_abi && stable_abi::added_in(symbol).is_some() && load.is_in_python() {
            return false;
        }
        let mut unread = load.unread_libraries();
        unread.any(|library| may_define(library, symbol, load))
    }

    /// When the loader resolves an import. `None` if it never does.
    fn binding(&mut self, id: FileId, symbol: &str) -> Result<Option<Binding>> {
        let bindings = match self.bindings.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(
                self.evidence
                    .process
                    .binary(id)
                    .with_elf(|elf| elf.bindings())?,
            ),
        };
        Ok(bindings.get(symbol).copied())
    }
}

/// Whether a library that is not here could define a symbol, to judge by their names.
fn may_define(library: &str, symbol: &str, load: &Load) -> bool {
    if let Some((_, prefixes)) = KNOWN_PREFIXES
        .iter()
        .find(|(name, _)| library.starts_with(name))
    {
        return prefixes.iter().any(|prefix| symbol.starts_with(prefix));
    }
    if never_copied(library) == Some(OutsideReason::Python) {
        return is_python_symbol(symbol) && !load.is_in_python();
    }
    match Libc::of_library(library) {
        Some(Libc::Glibc) if library.starts_with("ld") => false,
        Some(_) => !is_mangled(symbol) && !is_python_symbol(symbol),
        None => true,
    }
}
